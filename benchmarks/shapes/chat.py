"""Conversations with a language model, whose messages are a `oneOf` tagged by their role."""

from collections.abc import Iterator
from random import Random
from typing import Any

import orjson

from benchmarks.shapes.vocabulary import Vocabulary

_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": required | optional}


_TOOL_CALL = _object(
    {"id": _TEXT, "type": {"const": "function"}, "function": _object({"name": _TEXT, "arguments": _TEXT})}
)
_MESSAGES = [
    _object({"role": {"const": "system"}, "content": _TEXT}),
    _object({"role": {"const": "user"}, "content": _TEXT}, name=_TEXT),
    _object(
        {"role": {"const": "assistant"}, "content": {"type": ["string", "null"]}},
        tool_calls={"type": "array", "items": _TOOL_CALL},
    ),
    _object({"role": {"const": "tool"}, "tool_call_id": _TEXT, "content": _TEXT}),
]
SCHEMA: dict[str, Any] = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    **_object(
        {"id": _TEXT, "model": _TEXT, "messages": {"type": "array", "minItems": 1, "items": {"oneOf": _MESSAGES}}},
        usage=_object({"prompt_tokens": _COUNT, "completion_tokens": _COUNT}),
    ),
}


def conversations(rng: Random) -> Iterator[dict[str, Any]]:
    """Mostly 1 to 3 kB each. Tools take and give JSON in a string, which is full of escaped quotes."""
    vocabulary = Vocabulary(rng)
    common, phrase = vocabulary.common, vocabulary.phrase
    models, users = vocabulary.names(8, 1), vocabulary.names(5000, 1)
    tools = [name.replace(" ", "_") for name in vocabulary.names(60, 3)]
    prompts = [phrase(20, 60).capitalize() + "." for _ in range(200)]

    def payload() -> str:
        return orjson.dumps({"text": phrase(2, 12), "count": rng.randrange(100)}).decode()

    def turn() -> Iterator[dict[str, Any]]:
        name = {"name": common(users)} if rng.random() < 0.2 else {}
        yield {"role": "user", "content": phrase(8, 40).capitalize() + "?", **name}
        if rng.random() < 0.3:
            ids = [f"call_{rng.getrandbits(48):012x}" for _ in range(rng.randint(1, 2))]
            calls = [
                {"id": call, "type": "function", "function": {"name": common(tools), "arguments": payload()}}
                for call in ids
            ]
            yield {"role": "assistant", "content": None, "tool_calls": calls}
            yield from ({"role": "tool", "tool_call_id": call, "content": payload()} for call in ids)
        paragraphs = (phrase(40, 70).capitalize() + "." for _ in range(rng.randint(1, 2)))
        yield {"role": "assistant", "content": "\n\n".join(paragraphs)}

    while True:
        messages = [{"role": "system", "content": common(prompts)}] if rng.random() < 0.7 else []
        for _ in range(rng.randint(2, 4)):
            messages.extend(turn())
        yield {
            "id": f"chat-{rng.getrandbits(64):016x}",
            "model": common(models),
            "messages": messages,
            "usage": {"prompt_tokens": rng.randrange(4000), "completion_tokens": rng.randrange(1000)},
        }
