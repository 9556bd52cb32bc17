"""The unique keys that an entity already has.

The engine writes their hashes to a hidden table, whose rows come and go with their files like any others. Where that
table is missing, as after an upgrade or when a key is first set, the hashes are made from the entity's own table.
"""

import tempfile
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import KEYS_PREFIX, hash_keys, side_table_schema, steps_of
from cdm_jsonl.dataset.part_files import PartFile, by_runs, field_at, values_at
from cdm_jsonl.dataset.state import Run, State, TableInfo
from cdm_jsonl.dataset.update import Update
from cdm_jsonl.files.disk import sync_file
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.results.counts import Part
from cdm_jsonl.schema.fields import holds_json, is_retyped, label_of

KEY_SCHEMA = pa.schema(side_table_schema(KEYS_PREFIX))
# The column types that give a record's value back as it came, and how the engine takes each.
_EXACT = {pa.string(): pa.string(), pa.date32(): pa.string()}
_EXACT |= {kind: kind for kind in (pa.int64(), pa.float64(), pa.bool_())}


class StoredKeys(NamedTuple):
    """It can be pickled, for any process that sees the dataset."""

    files: Sequence[PartFile]
    columns: dict[str, pa.DataType] | None = None
    """The key's columns, if `files` are parts of the entity's own table."""

    def read(self, dataset: Folder, gone: Collection[int]) -> Iterator[tuple[int | None, Any]]:
        """Batches of hashes. One whose stored rows are `gone` comes with their id."""
        for file in self.files:
            going = () if file.new_path else gone
            yield from self.read_part(file, dataset, lambda owner, going=going: owner if owner in going else None)  # type: ignore[misc]

    def read_part[Label: Hashable](
        self, file: PartFile, dataset: Folder, label: Callable[[int], Label]
    ) -> Iterator[tuple[Label, Any]]:
        """Batches of hashes, each with the label of the file or files that they came from."""
        columns = [steps_of(column)[0] for column in self.columns] if self.columns else None
        for name, batch in by_runs(file.batches(dataset, columns), file.part.runs, label):
            yield name, self._hashes(batch)

    def _hashes(self, batch: pa.RecordBatch) -> Any:
        if self.columns is None:
            return batch
        values = [values_at(batch, column, kind).cast(_EXACT[kind]) for column, kind in self.columns.items()]
        return hash_keys(pa.RecordBatch.from_arrays(values, list(self.columns)))


def has_key_table(state: State, entity: str, key: Sequence[str]) -> bool:
    """Whether it holds this key for all the entity's rows."""
    info = state.tables.get(KEYS_PREFIX + entity)
    return info is not None and info.keys == list(key)


def keys_in_table(state: State, entity: str, key: Sequence[str]) -> StoredKeys | None:
    if not has_key_table(state, entity, key):
        return None
    return StoredKeys([PartFile(part) for part in state.parts_of(KEYS_PREFIX + entity)])


def keys_in_rows(state: State, entity: str, key: Sequence[str]) -> StoredKeys | None:
    """For an entity whose rows are its records. None unless its columns hold the key exactly."""
    schema = state.schema_of(entity)
    fields = [None if schema is None else field_at(schema, column) for column in key]
    if not all(each is not None and _is_exact(each) for each in fields):
        return None
    columns = {column: each.type for column, each in zip(key, fields, strict=True) if each}
    return StoredKeys([PartFile(part) for part in state.parts_of(entity)], columns)


def _is_exact(column: pa.Field) -> bool:
    """JSON text, a union that is stored as text, and a column of a chosen type have lost the types of their values."""
    is_text = holds_json(column) or ("|" in label_of(column) and column.type == pa.string())
    return column.type in _EXACT and not is_text and not is_retyped(column)


def start_key_table(update: Update, entity: str, key: Sequence[str] | None, stored: StoredKeys | None) -> None:
    """Drop the entity's table of keys. Given both a `key` and its `stored` keys, begin another of those that stay."""
    table = KEYS_PREFIX + entity
    for part in update.state.parts_of(table) if table in update.state.tables else ():
        update.drop(part)
    update.state.tables.pop(table, None)
    if key is None or stored is None:
        return
    update.state.tables[table] = TableInfo(table, None, list(key))
    for file in stored.files:
        batches = stored.read_part(file, update.dataset, lambda owner: owner)
        staying = ((owner, pa.record_batch(keys)) for owner, keys in batches if owner not in update.taken_out)
        path, runs = write_keys(update.copier.scratch, staying)
        if runs:
            sync_file(path)
            written = Part(table=table, path=str(path), format="parquet", rows=sum(run[2] for run in runs))
            update.add([written], {table: runs}, {table: KEY_SCHEMA})


def write_keys(scratch: Path, batches: Iterable[tuple[int, pa.RecordBatch]]) -> tuple[Path, list[Run]]:
    """A new file of hashes, and its runs. Each batch comes with the id of its file."""
    path = Path(tempfile.mkdtemp(dir=scratch), "keys.parquet")
    runs: list[Run] = []
    with pq.ParquetWriter(path, KEY_SCHEMA, compression="none", use_dictionary=False) as writer:
        for owner, batch in batches:
            if len(batch):
                writer.write_batch(batch)
                runs.append([owner, 0, len(batch)])
    return path, runs
