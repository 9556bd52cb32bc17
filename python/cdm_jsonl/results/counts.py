"""The dicts in which the engine reports a run."""

from typing import Literal, TypedDict


class FileCounts(TypedDict):
    """One source, in the order given. `lines = loaded + rejected + filtered + blank`."""

    path: str  # the source's name
    table_name: str
    lines: int
    loaded: int
    rejected: int
    filtered: int
    blank: int
    error: str | None  # why the file failed; its counts are then 0
    size: int  # stored bytes read


class CauseCounts(TypedDict):
    """Errors alike, most frequent first. A failed `anyOf` or `oneOf` counts as its closest branch's error."""

    table_name: str
    code: str
    path: str  # a JSON pointer, with `*` for array indices
    keyword: str | None
    expected: str | None  # the keyword's value as JSON; for `required`, the missing name as JSON
    count: int  # errors
    lines: int
    files: int
    sample: str | None  # the first value as Python's repr, or the text of an unparsed line; at most 200 bytes
    sample_keys: list[str]  # the first 20 keys of that value, if it is an object with the wrong keys
    suggests_values_framing: bool  # the first line looks like a part of an array or of pretty-printed JSON
    message: str  # the first message, in Python's wording; at most 500 bytes
    source_file: str
    line_no: int | None


class TypeCount(TypedDict):
    name: str  # a JSON type, or `long number` for one that a double would round
    count: int
    source_file: str  # this and `line_no` are of the first such value
    line_no: int


class MixedColumn(TypedDict):
    """An inferred column whose values are of several types, so that it became text, JSON text or a union."""

    path: str  # a JSON pointer, with `*` for array indices and map keys
    types: list[TypeCount]  # most frequent first


class FieldCounts(TypedDict):
    """What `describe` found at one place."""

    path: str  # a JSON pointer, with `*` for array indices and map keys
    present: int  # nulls included
    nulls: int
    objects: int | None  # those that could have had it; None for the items of arrays and the values of maps
    types: list[TypeCount]  # most frequent first
    distinct: int | None  # of its scalars
    is_estimate: bool
    is_tuple: bool  # inference gives each of its positions a column
    min: str | None
    max: str | None
    examples: list[str]  # as JSON
    forms: list[str]  # of its strings: integer, number, boolean, date, date-time, timestamp, nanoseconds or text
    words: list[str]  # the strings that are text, if there are at most three


class Sightings(TypedDict):
    count: int
    source_file: str  # this and `line_no` are of the first
    line_no: int | None  # None for a row of a batch transform


class Part(TypedDict):
    """A finished, synced file. Within a table, parts are listed in row order."""

    table: str
    path: str
    format: Literal["parquet", "jsonl", "jsonl.gz"]
    rows: int


class Counts(TypedDict):
    files: list[FileCounts]
    causes: list[CauseCounts]
    row_counts: dict[str, int]  # tables that have rows, the side tables included
    undeclared: dict[str, dict[str, Sightings]]  # table, then pointer (`*` for array indices and map keys)
    converted: dict[str, dict[str, int]]  # likewise
    reason_counts: dict[str, int]  # lines per code
    transform_failures: int  # lines on which a transform raised or returned a bad shape
