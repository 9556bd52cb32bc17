"""A part as a run works on it: stored or new, whole or with rows on their way out, and how to read it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import steps_of
from cdm_jsonl.dataset.names import retired_name
from cdm_jsonl.dataset.state import Run, StoredPart
from cdm_jsonl.files.folders import Folder, RemoteFolder
from cdm_jsonl.files.urls import is_url

_BATCH_ROWS = 2**17


@dataclass(eq=False)
class PartFile:
    part: StoredPart
    """Under its name in the dataset."""
    new_path: str | None = None
    """Where it lies until the commit, if this run wrote it: a local path, or a `copy_source` in the dataset's store."""
    removed: pa.BooleanArray | None = None
    moved: pa.BooleanArray | None = None
    """The rows that a merge sends from a table to its displaced rows, or back."""

    def open(self, dataset: Folder) -> IO[bytes]:
        if self.new_path is not None and not is_url(self.new_path):
            return Path(self.new_path).open("rb")
        if self.new_path is not None and isinstance(dataset, RemoteFolder):
            return RemoteFolder(dataset.storage, "").open_to_seek(self.new_path)
        try:
            return dataset.open_to_seek(self.part.path)
        except FileNotFoundError:  # with no lock, another run may have committed meanwhile
            return dataset.open_to_seek(retired_name(self.part.path))

    def batches(self, dataset: Folder, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Of those of these columns that it has."""
        with self.open(dataset) as file:
            parquet = pq.ParquetFile(file, pre_buffer=False)
            present = columns and [name for name in dict.fromkeys(columns) if name in parquet.schema_arrow.names]
            yield from parquet.iter_batches(_BATCH_ROWS, columns=present, use_threads=False)

    def remove(self, rows: pa.BooleanArray) -> None:
        import pyarrow.compute as pc

        if rows.true_count:
            self.removed = rows if self.removed is None else pc.or_(self.removed, rows)


def mask_of(runs: Sequence[Run], is_chosen: Callable[[int], bool]) -> pa.BooleanArray:
    """For each row, whether its file is chosen."""
    return as_mask(b"".join((b"\1" if is_chosen(file) else b"\0") * rows for file, _, rows in runs))


def as_mask(flags: bytes | bytearray) -> pa.BooleanArray:
    return pa.Array.from_buffers(pa.uint8(), len(flags), [None, pa.py_buffer(flags)]).cast(pa.bool_())


def runs_within(runs: Sequence[Run], mask: pa.BooleanArray) -> list[Run]:
    """The runs of the rows that the mask chooses."""
    chosen: list[Run] = []
    start = 0
    for file, line, rows in runs:
        if count := mask.slice(start, rows).true_count:
            chosen.append([file, line, count])
        start += rows
    return chosen


def by_runs[Label: Hashable](
    batches: Iterable[pa.RecordBatch], runs: Sequence[Run], label: Callable[[int], Label]
) -> Iterator[tuple[Label, pa.RecordBatch]]:
    """A part's rows, cut wherever the label of their file changes."""
    stretches = ((name, sum(run[2] for run in alike)) for name, alike in groupby(runs, lambda run: label(run[0])))
    left = 0
    for batch in batches:
        while len(batch):
            if not left:
                name, left = next(stretches)
            piece, batch = batch.slice(0, left), batch.slice(min(left, len(batch)))
            left -= len(piece)
            yield name, piece


def field_at(schema: pa.Schema, column: str) -> pa.Field | None:
    found: Any = pa.field("", pa.struct(schema))
    for step in steps_of(column):
        if not pa.types.is_struct(found.type) or found.type.get_field_index(step) < 0:
            return None
        found = found.type.field(step)
    return found


def values_at(batch: pa.RecordBatch, column: str, kind: pa.DataType) -> pa.Array:
    """They are null in a part that was written before the column was added."""
    if field_at(batch.schema, column) is None:
        return pa.nulls(len(batch), kind)
    first, *inner = steps_of(column)
    values = batch[first]
    for step in inner:
        values = values.flatten()[values.type.get_field_index(step)]
    return cast_values(values, kind)


def cast_values(values: Any, kind: pa.DataType) -> Any:
    """ArrowInvalid if a value would change."""
    if values.type == kind:
        return values
    return pa.nulls(len(values), kind) if values.null_count == len(values) else values.cast(kind)
