"""Schema errors against python-jsonschema: the same verdicts, messages and order."""

import json
import math
import struct
import unicodedata
from random import Random

import jsonschema
import pytest

from engine import random_json
from engine.loading import DRAFTS, NULL, check, codes, column, details, record

TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]
PATTERNS = ["^a", "b", "[0-9]", "^[a-z]+$", "'"]
BOUNDS = [0, 1, 2, 2.0, 2.5, -1, 100, 1e16, 2**53, 2**63]


def random_keyword(rng, draft, depth):
    """`unevaluated*` is left out: its messages differ, as docs/schemas.md says."""

    def sub():
        return rng.random() < 0.5 if draft > 4 and rng.random() < 0.1 else random_schema(rng, draft, depth - 1)

    def subs():
        return [sub() for _ in range(rng.randint(1, 3))]

    def keys():
        return rng.sample(random_json.KEYS, rng.randint(1, 3))

    def literal(value):
        # A schema's integers past 64 bits are read as doubles.
        return json.loads(json.dumps(value), parse_int=lambda digits: int(digits) if abs(int(digits)) <= 2**63 else 7)

    def exclusive(side):
        bound = rng.choice(BOUNDS)
        return {f"exclusive{side}": bound} if draft > 4 else {side.lower(): bound, f"exclusive{side}": True}

    tuple_items, rest = ("prefixItems", "items") if draft == 2020 else ("items", "additionalItems")
    dependent_keys, dependent_schemas = ("dependentRequired", "dependentSchemas") if draft > 7 else ["dependencies"] * 2
    makers = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": rng.sample(TYPES, rng.randint(1, 3))},
        lambda: {
            "enum": literal([random_json.scalar(rng), [random_json.value(rng, 1)], random_json.an_object(rng, 1)])
        },
        lambda: {"const": literal(random_json.value(rng, 2))},
        lambda: {rng.choice(["minimum", "maximum"]): rng.choice(BOUNDS)},
        lambda: exclusive(rng.choice(["Minimum", "Maximum"])),
        lambda: {"multipleOf": rng.choice([1, 2]), "maximum": 1000},
        lambda: {rng.choice(["min", "max"]) + rng.choice(["Length", "Items", "Properties"]): rng.randrange(4)},
        lambda: {"pattern": rng.choice(PATTERNS)},
        lambda: {"format": rng.choice(["date", "ipv4", "uuid"])},
        lambda: {"required": keys()},
        lambda: {dependent_keys: {key: keys() for key in keys()}},
    ]
    if depth:
        makers += [
            lambda: {"properties": {key: sub() for key in keys()}},
            lambda: {"properties": {key: sub() for key in keys()}, "additionalProperties": False},
            lambda: {"patternProperties": {pattern: sub() for pattern in rng.sample(PATTERNS, rng.randrange(3))}},
            lambda: {"additionalProperties": rng.choice([False, sub()])},
            lambda: {"propertyNames": sub()},
            lambda: {dependent_schemas: {key: sub() for key in keys()}},
            lambda: {"items": sub()},
            lambda: {tuple_items: subs(), rest: rng.choice([False, sub()])},
            lambda: {"contains": sub()},
            lambda: {"contains": sub(), rng.choice(["minContains", "maxContains"]): rng.randrange(3)},
            lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): subs()},
            lambda: {"oneOf": subs()},
            lambda: {"not": sub()},
            lambda: {"if": sub(), "then": sub(), "else": sub()},
            lambda: {"$ref": "#/definitions/shared"},
        ]
    return rng.choice(makers)()


def random_schema(rng, draft, depth):
    schema = {}
    for _ in range(rng.randint(1, 3)):
        schema |= random_keyword(rng, draft, depth)
    if not isinstance(schema.get("items"), list):
        schema.pop("additionalItems", None)  # python-jsonschema raises on it beside a boolean `items`
    return schema


def python_details(values, schema):
    validator = jsonschema.validators.validator_for(schema)(schema, format_checker=jsonschema.FormatChecker())
    # Sorting by message gives the order that sorting by `str(error)` does, far sooner.
    found = (sorted(error.message for error in validator.iter_errors(value)) for value in values)
    return {line: json.dumps(messages) for line, messages in enumerate(found, 1) if messages}


def schema_details(values, schema):
    result = check(values, schema)
    found = codes(result)
    return {line: detail for line, detail in details(result).items() if found[line] == "schema"}


@pytest.mark.parametrize(("draft", "uri"), list(zip([4, 6, 7, 2019, 2020], DRAFTS.values(), strict=True)))
def test_random_schemas(draft, uri):
    rng = Random(draft)
    invalid = 0
    for _ in range(300):
        schema = {"$schema": uri, "definitions": {"shared": random_schema(rng, draft, 0)}} | random_schema(
            rng, draft, 2
        )
        values = [random_json.value(rng) for _ in range(20)]
        expected, found = python_details(values, schema), schema_details(values, schema)
        for line, value in enumerate(values, 1):
            assert found.get(line) == expected.get(line), (schema, value)
        invalid += len(expected)
    assert 2000 < invalid < 5000


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"uniqueItems": True}, [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]),
        ({"multipleOf": 2.0}, 3),
        ({"multipleOf": 0.5}, 0.75),
        ({"properties": {"a": True}, "unevaluatedProperties": False}, {"c": 1, "a": 1, "b": 1}),
        ({"unevaluatedProperties": NULL}, {"c": 1, "a": None, "b": 1}),
        ({"prefixItems": [True], "unevaluatedItems": False}, [1, {"b": 1, "a": "é"}, 2.0]),
        ({"$defs": {"n": {"$id": "urn:n", "type": ["string", "null"]}}, "items": {"$ref": "urn:n"}}, [1]),
        ({"$defs": {"a b[é]": {"enum": [{"z": 1, "a": 2}]}}, "$ref": "#/$defs/a b[é]"}, 1),
        ({"properties": {"100%": {"const": 1}, "~/": {"const": 2}, "": {"const": 3}}}, {"100%": 0, "~/": 0, "": 0}),
        ({"$defs": {"a": {"$anchor": "here", "minimum": 5}}, "$ref": "#here"}, 1),
        ({"$dynamicAnchor": "node", "maxItems": 1, "items": {"$dynamicRef": "#node"}}, [[1, 2]]),
        ({"not": {"pattern": r"a{,2}\Z"}}, "a"),
        ({"$ref": DRAFTS["draft7"]}, {"minLength": -1}),
    ],
    ids=lambda value: json.dumps(value)[:50],
)
def test_cases_that_random_schemas_miss(schema, value):
    expected = python_details([value], schema)
    assert expected
    assert schema_details([value], schema) == expected


def shown(values):
    messages = column(check([{"x": value} for value in values], record(x=NULL)).errors, "message")
    return [message.removesuffix(" is not of type 'null'") for message in messages]


def test_floats_are_shown_as_python_shows_them():
    rng = Random(0)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(10_000)]
    floats += [rng.random() * 10 ** rng.randint(-7, 18) for _ in range(10_000)]
    floats += [2.0**power for power in range(-1074, 1024)] + [*random_json.FLOATS, math.inf, -math.inf, math.nan]
    assert shown(floats) == list(map(repr, floats))


def test_every_character_is_shown_as_python_shows_it():
    # Which characters are assigned depends on the Unicode version.
    assigned = [chr(point) for point in range(0x110000) if unicodedata.category(chr(point)) not in ("Cs", "Cn")]
    texts = ["".join(assigned[start : start + 50]) for start in range(0, len(assigned), 50)] + ["\uffff\U0010ffff"]
    assert shown(texts) == list(map(repr, texts))
