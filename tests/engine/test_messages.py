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
from engine.random_schemas import NUMBERED_DRAFTS, random_document, random_schema


def python_details(values, schema):
    validator = jsonschema.validators.validator_for(schema)(schema, format_checker=jsonschema.FormatChecker())
    # Sorting by message gives the order that sorting by `str(error)` does, far sooner.
    found = (sorted(error.message for error in validator.iter_errors(value)) for value in values)
    return {line: json.dumps(messages) for line, messages in enumerate(found, 1) if messages}


def schema_details(values, schema):
    result = check(values, schema, framing="lines")
    found = codes(result)
    return {line: detail for line, detail in details(result).items() if found[line] == "schema"}


@pytest.mark.parametrize("draft", NUMBERED_DRAFTS)
def test_random_schemas(draft):
    rng = Random(draft)
    invalid = 0
    for _ in range(200):
        schema = random_document(rng, draft, random_schema(rng, draft, 2))
        values = [random_json.value(rng) for _ in range(20)]
        expected, found = python_details(values, schema), schema_details(values, schema)
        for line, value in enumerate(values, 1):
            assert found.get(line) == expected.get(line), (schema, value)
        invalid += len(expected)
    assert 1500 < invalid < 3500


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
