"""What a dataset holds and knows, as plain records. A commit stores the difference between two states.

The records are stored as JSON arrays, so their fields keep their order. specs/formats.md lists them.
"""

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, Self

import pyarrow as pa

from cdm_jsonl._native import ERRORS
from cdm_jsonl.dataset.names import DISPLACED_PREFIX, check_part_names, is_hidden_table
from cdm_jsonl.files.records import as_records
from cdm_jsonl.results.data import SIDE_TABLES

Run = Sequence[int]
"""Rows that follow each other in a part: the id of their file, the line of the first, and their number."""
Resume = Sequence[Any]
"""Where to go on in a text that has grown: an offset, its line, and whether the text holds values, not lines."""


class Text(NamedTuple):
    """A file's content, decompressed and decoded."""

    length: int
    hash: str
    start: str
    """A hash of its first bytes, by which it is found."""
    resume: Resume | None


class StoredPart(NamedTuple):
    path: str
    table: str
    rows: int
    runs: Sequence[Run]
    copy_of: str = ""
    """The first path of a part that `undo` has brought back."""


class KnownFile(NamedTuple):
    """A text that has been loaded, whatever its names."""

    id: int
    """Ids rise in the order of arrival."""
    table: str
    name: str
    url: str
    """With `name`, where it was last loaded from or has moved to."""
    length: int
    hash: str
    start: str | None
    """None for a file of format 1 that has not been seen since. `length` and `hash` are then of its stored bytes."""
    resume: Resume | None
    """None if a pre-processor had something else read in its place."""
    rules: str
    """The id of those that judged its lines. Empty if they were not all judged alike."""
    earlier: Sequence[Sequence[Any]] = ()
    """The length and hash that it had before each time that it grew, oldest first."""
    may_have_raised: bool = False
    """Whether a transform may have raised on some of its lines."""
    load: int | None = None
    """Format 1 did not say which file a row came from. The rows of a whole load then share this id."""
    first_name: str = ""
    """With `load`: the name that its rejected lines show."""


class Place(NamedTuple):
    """What was last seen under one name in one input folder."""

    url: str
    name: str
    stamp: str | None
    """While this stays the same, the file is not read again."""
    file: int
    hash: str | None


class Failure(NamedTuple):
    """A file that could not be read, and the id under which its `_rejected` row is kept."""

    url: str
    id: int


class Rules(NamedTuple):
    id: str
    content: Mapping[str, Any]


class TableInfo(NamedTuple):
    name: str
    arrow_schema: str | None = None
    """It reads all the table's parts. In base64, or None for JSON Lines."""
    keys: Any = None
    """The `merge_keys` and order by which all its rows are merged. For an entity's keys, how they were all made."""


class Retired(NamedTuple):
    path: str
    time: float


_RECORDS: dict[str, Any] = {
    "parts": StoredPart,
    "files": KnownFile,
    "places": Place,
    "failures": Failure,
    "rules": Rules,
    "tables": TableInfo,
    "retired": Retired,
}


@dataclass
class State:
    """Each kind of record, by its first field."""

    parts: dict[str, StoredPart] = field(default_factory=dict)
    files: dict[int, KnownFile] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    rules: dict[str, Rules] = field(default_factory=dict)
    tables: dict[str, TableInfo] = field(default_factory=dict)
    retired: dict[str, Retired] = field(default_factory=dict)
    next_id: int = 1
    latest_change: int | None = None
    """The sequence number of the load that `undo` would take back."""

    def copy(self) -> Self:
        return replace(self, **{kind: getattr(self, kind).copy() for kind in _RECORDS})

    def changes_since(self, earlier: State) -> dict[str, Any]:
        changes: dict[str, Any] = {"next_id": self.next_id, "latest_change": self.latest_change}
        for kind in _RECORDS:
            old, new = getattr(earlier, kind), getattr(self, kind)
            if old != new:
                put = [record for key, record in new.items() if record != old.get(key)]
                changes[kind] = {"put": put, "drop": sorted(old.keys() - new.keys())}
        return changes

    def apply(self, changes: Mapping[str, Any]) -> None:
        """KeyError, TypeError or ValueError if they are damaged."""
        self.next_id, self.latest_change = changes["next_id"], changes["latest_change"]
        for kind in _RECORDS.keys() & changes.keys():
            records, record_type, put = getattr(self, kind), _RECORDS[kind], changes[kind]["put"]
            if set(map(len, put)) - {len(record_type._fields)}:
                raise ValueError(f"some of its {kind} have the wrong number of fields")
            if record_type in (StoredPart, Retired):
                check_part_names(map(itemgetter(0), put))
            for key in changes[kind]["drop"]:
                records.pop(key, None)
            records.update(zip(map(itemgetter(0), put), as_records(record_type, put), strict=True))

    def parts_of(self, table: str) -> list[StoredPart]:
        """In row order."""
        return sorted(part for part in self.parts.values() if part.table == table)

    def schema_of(self, table: str) -> pa.Schema | None:
        info = self.tables.get(table.removeprefix(DISPLACED_PREFIX))
        return _decode_schema(info.arrow_schema) if info and info.arrow_schema else None

    def owners_of_rows(self) -> set[int]:
        """The ids that have rows in the user's tables, or rows that a merge displaced."""
        parts = (part for part in self.parts.values() if is_users_table(part.table.removeprefix(DISPLACED_PREFIX)))
        return {run[0] for part in parts for run in part.runs}


def count_rows(parts: Iterable[StoredPart]) -> Counter[str]:
    rows = Counter[str]()
    for part in parts:
        rows[part.table] += part.rows
    return rows


def is_users_table(table: str) -> bool:
    return table not in SIDE_TABLES and not is_hidden_table(table)


def is_published_alone(table: str) -> bool:
    """Whether its parts mean anything without the log, as for a blocked run or in a dlt destination."""
    return table != ERRORS and not is_hidden_table(table)


def is_cut_short(text: Text | KnownFile) -> bool:
    """Whether it ends in half a line."""
    return text.resume is not None and text.resume[0] < text.length


def owner_ids(files: Iterable[KnownFile]) -> set[int]:
    """The ids under which runs list the rows of these files."""
    return {owner for file in files for owner in (file.id, file.load) if owner is not None}


def place_url(folder_url: str, name: str) -> str:
    """It only tells places apart, so the name is not quoted."""
    return f"{folder_url}/{name}"


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


@lru_cache(maxsize=64)
def _decode_schema(encoded: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
