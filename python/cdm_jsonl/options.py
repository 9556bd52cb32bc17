"""The engine's options, which have one name and one meaning in every entry point."""

import json
from collections.abc import Collection
from typing import Literal, TypedDict

from cdm_jsonl import _native

Compression = Literal["snappy", "zstd", "gzip", "lz4", "none"]
Framing = Literal["lines", "values"]
MatchKeys = Literal["exact", "loose"]
UndeclaredFields = Literal["drop", "keep", "reject"]

DEFAULT_MAX_LINE_BYTES = _native.DEFAULT_MAX_LINE_BYTES


class InputOptions(TypedDict, total=False):
    """How bytes become records. A missing key, or None, means the default."""

    encoding: str | None
    framing: Framing
    max_line_bytes: int
    threads: int | None


class RecordOptions(InputOptions, total=False):
    """How records become rows."""

    match_keys: MatchKeys
    undeclared_fields: UndeclaredFields
    prune: Collection[str]
    prune_invalid: bool
    provenance: bool


class EngineOptions(RecordOptions, total=False):
    """Everything that the engine accepts."""

    chunk_bytes: int | None


def as_names(names: Collection[str] | None) -> list[str]:
    """A list of names. As one string, it is a JSON array or names with commas between."""
    if not isinstance(names, str):
        return list(names or ())
    if names.lstrip().startswith("["):
        return list(map(str, json.loads(names)))
    return [name.strip() for name in names.split(",") if name.strip()]
