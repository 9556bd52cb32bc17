"""The engine's options, which have one name and one meaning in every entry point."""

from collections.abc import Collection
from typing import Literal, TypedDict

Compression = Literal["snappy", "zstd", "gzip", "lz4", "none"]
Framing = Literal["lines", "values"]
MatchKeys = Literal["exact", "loose"]
UndeclaredFields = Literal["drop", "keep", "reject"]

DEFAULT_MAX_LINE_BYTES = 256 * 1024 * 1024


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
