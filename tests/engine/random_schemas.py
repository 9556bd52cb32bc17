"""Seeded schemas that use every keyword of their draft."""

import json

from engine import random_json
from engine.loading import DRAFTS

NUMBERED_DRAFTS = dict(zip([4, 6, 7, 2019, 2020], DRAFTS.values(), strict=True))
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


def random_document(rng, draft, root):
    """`root`, with its dialect and the definition that random schemas refer to."""
    return {"$schema": NUMBERED_DRAFTS[draft], "definitions": {"shared": random_schema(rng, draft, 0)}} | root
