"""`merge_keys`: one row for each key.

Displaced rows are kept out of sight, so that the next best version comes back if the winner's file is swapped.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from cdm_jsonl._native import Merge, steps_of
from cdm_jsonl.dataset.names import DISPLACED_PREFIX
from cdm_jsonl.dataset.part_files import PartFile, field_at, values_at
from cdm_jsonl.dataset.update import Update
from cdm_jsonl.job import ColumnName
from cdm_jsonl.schema.fields import holds_json

_TYPES = pa.types


def check_merge_columns(table: str, schema: pa.Schema, keys: Sequence[str], order_by: str | None) -> None:
    """ValueError unless the table can be merged by them."""
    for setting, column in [*(("merge_keys", key) for key in keys), ("merge_order_by", order_by)]:
        if column is None:
            continue
        found = field_at(schema, column)
        if found is None:
            raise ValueError(f"{setting} names {column!r}, which is not a column of {table!r}")
        is_json = holds_json(found)
        if is_json or _TYPES.is_nested(found.type) or "binary" in str(found.type):
            kind = "JSON text" if is_json else found.type
            raise ValueError(f"{setting} cannot use {column!r} of {table!r}, which holds {kind}. Name a plain column.")


def renamed_keys(keys: Sequence[str], column_name: ColumnName) -> list[str]:
    """Top-level keys, under the names that a destination gives their columns."""
    return [column_name(steps_of(key)[0]) for key in keys]


def merge(update: Update, table: str, keys: Sequence[str], order_by: str | None) -> None:
    """Mark the rows that are displaced, and those that come back."""
    schema, info = update.state.schema_of(table), update.state.tables.get(table)
    if info is None or not update.keeps_rows(table):
        return
    if schema is None:
        raise ValueError(f"merge_keys needs Parquet, and {table!r} is stored as JSON Lines")
    check_merge_columns(table, schema, keys, order_by)
    definition = [list(keys), order_by]
    is_first = info.keys != definition
    update.state.tables[table] = info._replace(keys=definition)

    live, displaced = update.files_of(table), update.files_of(DISPLACED_PREFIX + table)
    emptier = update.losing_rows(table) if displaced else []
    arriving = live + displaced if is_first else [file for file in live if file.new_path is not None]
    if not arriving and not emptier:
        return
    reader, contest = _Columns(update, schema, keys, order_by), Merge()
    for file in arriving:
        for key_values, _ in reader.read(file):
            contest.contest(key_values)
    for file in emptier:
        start = 0
        for key_values, _ in reader.read(file):
            contest.contest(key_values.filter(file.removed[start : start + len(key_values)]))  # type: ignore[index]
            start += len(key_values)

    # A displaced row can only come back if a better one goes. It must come first, to lose a tie.
    files = (displaced if is_first or emptier else []) + live
    for file in files:
        gone = () if file.new_path else update.taken_out
        runs = [(None if owner in gone else (owner, line), rows) for owner, line, rows in file.part.runs]
        contest.begin_part(runs, file.part.table != table)
        for key_values, order in reader.read(file):
            contest.add(key_values, order)
    for file, moves in zip(files, contest.finish(), strict=True):
        file.moved = None if moves is None else pa.array(moves)


class _Columns:
    """Reads a part's keys and order, in the few types that the engine compares."""

    def __init__(self, update: Update, schema: pa.Schema, keys: Sequence[str], order_by: str | None) -> None:
        self._dataset, self._keys, self._order_by = update.dataset, keys, order_by
        columns = [*keys, order_by] if order_by else keys
        self._types = {column: found.type for column in columns if (found := field_at(schema, column))}

    def read(self, file: PartFile) -> Iterator[tuple[pa.RecordBatch, pa.Array | None]]:
        for batch in file.batches(self._dataset, [steps_of(column)[0] for column in self._types]):
            values = {column: _plain(values_at(batch, column, kind)) for column, kind in self._types.items()}
            keys = [
                values[key].cast(pa.string()) if _TYPES.is_decimal(values[key].type) else values[key]
                for key in self._keys
            ]
            yield pa.RecordBatch.from_arrays(keys, list(self._keys)), values.get(self._order_by or "")


def _plain(values: pa.Array) -> pa.Array:
    kind = values.type
    if _TYPES.is_dictionary(kind):
        return _plain(values.dictionary_decode())
    if _TYPES.is_temporal(kind):
        return values.view(pa.int64() if kind.bit_width == 64 else pa.int32()).cast(pa.int64())
    if _TYPES.is_decimal(kind) or _TYPES.is_uint64(kind):
        return values.cast(pa.decimal128(38, getattr(kind, "scale", 0)))
    if _TYPES.is_integer(kind) or _TYPES.is_boolean(kind):
        return values if kind == pa.int64() else values.cast(pa.int64())
    plain = pa.float64() if _TYPES.is_floating(kind) else pa.string()
    return values if kind == plain else values.cast(plain)
