"""Copying parts: without some of their rows, in a wider schema, or several into one. A row group at a time."""

import gzip
import io
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import Source
from cdm_jsonl.dataset.part_files import PartFile, cast_values
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.disk import sync_file
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.job import build_copy_job
from cdm_jsonl.options import Compression
from cdm_jsonl.results.counts import Counts, Part

KEPT, MOVED = "kept", "moved"
# Smaller row groups are joined up to these sizes. The first counts bytes as encoded, before compression.
_GROUP_BYTES = 2**23
_GROUP_ROWS = 2**18

ReadRows = Callable[[], Mapping[str, pa.Table]]


class Copier(NamedTuple):
    """How and where a run writes copies."""

    scratch: Path
    compression: Compression = "snappy"
    threads: int | None = None

    def write(
        self, reads: Sequence[ReadRows], tables: Mapping[str, pa.Schema], *, single_part: bool = False
    ) -> tuple[Counts, list[Part]]:
        """What each read gives goes in as a transform's output, so the engine encodes one while the next is read."""
        errors: list[Exception] = []

        def read(order: dict[str, int]) -> Mapping[str, pa.Table]:
            try:
                return {} if errors else reads[order["read"]]()
            except Exception as error:  # the engine would only reject the order
                errors.append(error)
                return {}

        orders = "\n".join(json.dumps({"read": index}) for index in range(len(reads))).encode()
        job = build_copy_job(tables, {"threads": self.threads, "chunk_bytes": 1}, transform=read)
        source = Source("copy", open=lambda: io.BytesIO(orders))
        folder = tempfile.mkdtemp(dir=self.scratch)
        written = job.write([source], folder, compression=self.compression, single_part=single_part)
        if errors:
            raise errors[0]
        return written


class _Stretch(NamedTuple):
    """One row group of a part."""

    file: PartFile
    group: int
    rows: slice
    size: int


def rewrite(files: Sequence[PartFile], dataset: Folder, schema: pa.Schema | None, copier: Copier) -> dict[str, Part]:
    """At most one part of the rows that are `KEPT`, and one of those that are `MOVED`. With no schema, JSON Lines.

    ArrowInvalid if the schema would change a value.
    """
    if schema is None:
        return {KEPT: _rewrite_lines(files, dataset, copier.scratch)}
    with _Reader(dataset, schema) as reader:
        reads = [partial(reader.read, group) for group in _grouped(reader.stretches(files))]
        counts, parts = copier.write(reads, {KEPT: schema, MOVED: schema}, single_part=True)
    if counts["causes"]:
        raise PipelineError(f"Cannot copy {files[0].part.path}: {counts['causes'][0]['message']}")
    return {part["table"]: part for part in parts}


def staying(file: PartFile) -> pa.BooleanArray | None:
    """The rows that are neither removed nor moved. None for all."""
    import pyarrow.compute as pc

    leaving = [mask for mask in (file.removed, file.moved) if mask is not None]
    return pc.invert(pc.or_(leaving[0], leaving[-1])) if leaving else None


class _Reader(ExitStack):
    """It keeps one part open at a time."""

    def __init__(self, dataset: Folder, schema: pa.Schema) -> None:
        super().__init__()
        self._dataset, self._schema = dataset, schema
        self._file: PartFile | None = None

    def _open(self, file: PartFile) -> pq.ParquetFile:
        if file is not self._file:
            self.close()
            self._parquet = pq.ParquetFile(self.enter_context(file.open(self._dataset)), pre_buffer=True)
            self._file, self._staying = file, staying(file)
        return self._parquet

    def stretches(self, files: Sequence[PartFile]) -> Iterator[_Stretch]:
        for file in files:
            metadata, start = self._open(file).metadata, 0
            if metadata.num_rows != file.part.rows:
                raise PipelineError(f"{file.part.path} is not the part that was loaded. Put the original back.")
            for index in range(metadata.num_row_groups):
                group = metadata.row_group(index)
                yield _Stretch(file, index, slice(start, start + group.num_rows), group.total_byte_size)
                start += group.num_rows

    def read(self, stretches: Sequence[_Stretch]) -> dict[str, pa.Table]:
        pieces: dict[str, list[pa.Table]] = {KEPT: [], MOVED: []}
        for file, group, rows, _ in stretches:
            table = self._open(file).read_row_group(group)
            kept = table if self._staying is None else table.filter(self._staying[rows])
            pieces[KEPT].append(self._conformed(kept))
            if file.moved is not None:
                pieces[MOVED].append(self._conformed(table.filter(file.moved[rows])))
        return {name: pa.concat_tables(tables) for name, tables in pieces.items() if tables}

    def _conformed(self, table: pa.Table) -> pa.Table:
        names, columns = set(table.column_names), []
        for column in self._schema:
            values = table[column.name] if column.name in names else pa.nulls(len(table), column.type)
            columns.append(cast_values(values, column.type))
        return pa.Table.from_arrays(columns, schema=self._schema)


def _grouped(stretches: Iterator[_Stretch]) -> list[list[_Stretch]]:
    groups: list[list[_Stretch]] = []
    size = rows = 0
    for stretch in stretches:
        own_rows = stretch.rows.stop - stretch.rows.start
        size, rows = size + stretch.size, rows + own_rows
        if not groups or size > _GROUP_BYTES or rows > _GROUP_ROWS:
            groups.append([])
            size, rows = stretch.size, own_rows
        groups[-1].append(stretch)
    return groups


def _rewrite_lines(files: Sequence[PartFile], dataset: Folder, scratch: Path) -> Part:
    path, rows = Path(tempfile.mkdtemp(dir=scratch), "part.jsonl.gz"), 0
    with gzip.open(path, "wb", compresslevel=2) as copy, io.BufferedWriter(copy) as buffered:
        for file in files:
            mask = staying(file)
            with file.open(dataset) as stored, gzip.open(stored) as lines:
                flags = None if mask is None else mask.cast(pa.uint8()).buffers()[1].to_pybytes()
                buffered.writelines(lines if flags is None else compress(lines, flags))
            rows += file.part.rows if mask is None else mask.true_count
    sync_file(path)
    return {"table": KEPT, "path": str(path), "format": "jsonl.gz", "rows": rows}
