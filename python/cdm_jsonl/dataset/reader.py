"""Reading a dataset back: the committed parts, and nothing else that lies in its folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import LOAD_INFO
from cdm_jsonl.dataset.inferred_tables import read_json_lines
from cdm_jsonl.dataset.log import LOAD_INFO_SCHEMA, History
from cdm_jsonl.dataset.names import PublishedPart
from cdm_jsonl.files.folders import Folder, open_folder
from cdm_jsonl.files.urls import join_url, resolve_folder
from cdm_jsonl.results.result import TableLoader, Tables


class Dataset(Tables):
    """Table name to `pyarrow.Table`, each read when first asked for. It shows the commits made before it was opened."""

    def __init__(self, folder: Folder, history: History) -> None:
        super().__init__(table_loaders(folder, history.parts, history.schemas))
        self._folder = folder
        self._history = history
        row_counts = Counter[str]()
        for part in history.parts:
            row_counts[part.table] += part.rows
        self.row_counts = dict(row_counts)  # known without reading any

    @property
    def load_info(self) -> pa.Table:
        """One row for each run, oldest first."""
        return _parquet_dataset(self._folder, self._history.commits, LOAD_INFO_SCHEMA).to_table()

    def paths(self, table: str) -> list[str]:
        """The paths or URLs of a table's parts, in row order, for another tool to read."""
        return [join_url(self._folder.location, name) for name in self._part_names(table)]

    def arrow_dataset(self, table: str) -> Any:
        """A Parquet table as a `pyarrow.dataset.Dataset`, which DuckDB and Polars can query without loading it."""
        names = self._part_names(table)
        if table not in self._history.schemas:
            raise ValueError(f"{table!r} is stored as JSON Lines: read it with dataset[{table!r}], or use paths()")
        return _parquet_dataset(self._folder, names, self._history.schemas[table])

    def _part_names(self, table: str) -> list[str]:
        if table not in self:
            raise KeyError(table)
        return [part.path for part in self._history.parts if part.table == table]

    def __repr__(self) -> str:
        return f"Dataset({self._folder.location!r}, row_counts={self.row_counts})"


def open_dataset(location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Dataset:
    """Open `<output_dir>/<dataset_name>`, a path or an fsspec URL. FileNotFoundError if no run has committed there."""
    folder = open_folder(resolve_folder(location), storage_options)
    history = History.read(folder, (f"{LOAD_INFO}/{entry.name}" for entry in folder.child(LOAD_INFO).walk()))
    if not history.commits:
        raise FileNotFoundError(f"No dataset at {folder.location}: give the folder that holds {LOAD_INFO}")
    return Dataset(folder, history)


def table_loaders(
    folder: Folder, parts: Iterable[PublishedPart], schemas: Mapping[str, pa.Schema]
) -> dict[str, TableLoader]:
    names = defaultdict(list)
    for part in parts:
        names[part.table].append(part.path)
    return {table: partial(_read_table, folder, table, names[table], schemas.get(table)) for table in names}


def _read_table(folder: Folder, table: str, names: Sequence[str], schema: pa.Schema | None) -> Any:
    if not names[0].endswith(".parquet"):
        return read_json_lines(table, [folder.source(name) for name in names])
    return _parquet_dataset(folder, names, schema).scanner().to_reader()


def _parquet_dataset(folder: Folder, names: Sequence[str], schema: pa.Schema | None) -> Any:
    import pyarrow.dataset

    from cdm_jsonl.files.arrow_files import arrow_file_system

    paths = list(map(folder.path, names))
    return pyarrow.dataset.dataset(paths, schema, "parquet", filesystem=arrow_file_system(folder))


def pinned_loader(paths: Sequence[str]) -> TableLoader:
    """A loader for local Parquet files that still works once they are moved or deleted. It reads nothing yet."""
    buffers = []
    for path in paths:
        with pa.memory_map(path) as file:
            buffers.append(file.read_buffer())

    def load() -> pa.RecordBatchReader:
        files = [pq.ParquetFile(pa.BufferReader(buffer)) for buffer in buffers]
        batches = (batch for file in files for batch in file.iter_batches())
        return pa.RecordBatchReader.from_batches(files[0].schema_arrow, batches)

    return load
