"""Records with little or no nesting: small events, long articles and very wide, sparse rows."""

from collections.abc import Iterator
from itertools import count, islice
from random import Random
from typing import Any

import orjson

from benchmarks.shapes.vocabulary import DAYS, Vocabulary

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_KINDS = ["view", "click", "search", "add_to_cart", "purchase", "refund"]
_COUNTRIES = ["US", "IN", "DE", "GB", "BR", "FR", "JP", "CA", "MX", "ES", "IT", "AU", "NL", "SE", "PL", "KE"]
_LANGUAGES = ["en", "de", "fr", "es", "pt"]

EVENT_SCHEMA: dict[str, Any] = {
    "$schema": _DIALECT,
    "type": "object",
    "required": ["id", "user_id", "kind", "day", "amount"],
    "properties": {
        "id": {"type": "string", "pattern": "^evt-[0-9a-f]{12}$"},
        "user_id": {"type": "integer", "minimum": 1},
        "kind": {"type": "string", "enum": _KINDS},
        "day": {"type": "string", "format": "date"},
        "amount": {"type": "number", "minimum": 0},
        "mobile": {"type": "boolean"},
        "country": {"type": ["string", "null"], "maxLength": 2},
        "page": {"type": "string"},
    },
}

ARTICLE_SCHEMA: dict[str, Any] = {
    "$schema": _DIALECT,
    "type": "object",
    "required": ["id", "title", "text"],
    "properties": {
        "id": {"type": "integer"},
        "title": {"type": "string", "minLength": 1},
        "language": {"type": "string", "enum": _LANGUAGES},
        "score": {"type": "number"},
        "text": {"type": "string"},
    },
}

_SPARSE_TYPES = ["integer", "number", "string", "boolean"]
SPARSE_SCHEMA: dict[str, Any] = {
    "$schema": _DIALECT,
    "type": "object",
    "properties": {f"field_{index:03}": {"type": _SPARSE_TYPES[index % 4]} for index in range(1000)},
}


WIDE_SCHEMA: dict[str, Any] = {**SPARSE_SCHEMA, "properties": dict(islice(SPARSE_SCHEMA["properties"].items(), 200))}
GAPPY_SCHEMA: dict[str, Any] = {
    **EVENT_SCHEMA,
    "properties": EVENT_SCHEMA["properties"] | {"amount": {"type": ["number", "null"], "minimum": 0}},
}


def events(rng: Random) -> Iterator[dict[str, Any]]:
    """About 160 bytes each, with unique ids."""
    vocabulary = Vocabulary(rng)
    pages = ["/" + name.replace(" ", "/") for name in vocabulary.names(5000, 3)]
    common, random = vocabulary.common, rng.random
    for number in count(1):
        yield {
            # An odd multiplier scrambles the numbers and repeats none.
            "id": f"evt-{number * 0x9E3779B97F4B % 16**12:012x}",
            "user_id": 1 + int(random() * 2_000_000),
            "kind": common(_KINDS),
            "day": DAYS[int(random() * 730)],
            "amount": int(random() * 100_000) / 100,
            "mobile": random() < 0.6,
            "country": common(_COUNTRIES) if random() < 0.95 else None,
            "page": common(pages),
        }


def respelled_events(rng: Random) -> Iterator[dict[str, Any]]:
    """The same events with no key as the schema spells it: `UserId` for `user_id`."""
    spellings = {name: name.title().replace("_", "") for name in EVENT_SCHEMA["properties"]}
    for event in events(rng):
        yield {spellings[name]: value for name, value in event.items()}


def quoted_events(rng: Random) -> Iterator[dict[str, Any]]:
    """The same events with each number and boolean in quotes."""
    for event in events(rng):
        yield event | {name: orjson.dumps(event[name]).decode() for name in ("user_id", "amount", "mobile")}


def gappy_events(rng: Random) -> Iterator[dict[str, Any]]:
    """The same events with `NA` for one amount in three."""
    for number, event in enumerate(events(rng)):
        yield event if number % 3 else event | {"amount": "NA"}


def spoil(event: dict[str, Any], rng: Random) -> bytes:
    """The event as a line with one of five ordinary faults."""
    match rng.randrange(5):
        case 0:
            event["user_id"] = str(event["user_id"])
        case 1:
            event["kind"] = event["kind"].upper()
        case 2:
            event["day"] = event["day"].replace("-", "/")
        case 3:
            del event["amount"]
        case _:
            return orjson.dumps(event)[: -rng.randint(1, 40)]
    return orjson.dumps(event)


def articles(rng: Random) -> Iterator[dict[str, Any]]:
    """About 2 kB each, with the line breaks, quotes and accents that prose has."""
    vocabulary = Vocabulary(rng)
    for number in count(1):
        paragraphs = [vocabulary.phrase(40, 150).capitalize() + "." for _ in range(rng.randint(3, 8))]
        if rng.random() < 0.3:
            paragraphs.append(f'"{vocabulary.phrase(3, 9)}" \N{EM DASH} café {vocabulary.phrase(1, 2)}')
        yield {
            "id": number,
            "title": vocabulary.phrase(3, 9).title(),
            "language": vocabulary.common(_LANGUAGES),
            "score": round(rng.random(), 4),
            "text": "\n\n".join(paragraphs),
        }


def sparse_rows(rng: Random, of: int = 1000, fields: int = 20) -> Iterator[dict[str, Any]]:
    """Each has some `fields` of the first `of`."""
    names = list(SPARSE_SCHEMA["properties"])[:of]
    labels = Vocabulary(rng).names(2000, 2)
    values = [
        lambda: rng.randrange(100_000),
        lambda: round(rng.random() * 1000, 3),
        lambda: rng.choice(labels),
        lambda: rng.random() < 0.5,
    ]
    while True:
        yield {names[index]: values[index % 4]() for index in sorted(rng.sample(range(of), fields))}
