"""A dataset as users open it: the committed parts, and nothing else that lies in its folders."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from cdm_jsonl._native import ERRORS, LOAD_INFO
from cdm_jsonl.dataset import maintenance
from cdm_jsonl.dataset.load_info import LOAD_INFO_SCHEMA
from cdm_jsonl.dataset.loaders import locate, parquet_dataset, table_loaders
from cdm_jsonl.dataset.log import Log, list_commits
from cdm_jsonl.dataset.state import count_rows
from cdm_jsonl.files.folders import Folder, open_folder
from cdm_jsonl.files.urls import join_url, resolve_folder
from cdm_jsonl.options import OPTIONS, Compression
from cdm_jsonl.results.data import COUNTS
from cdm_jsonl.results.result import Tables

_HISTORY = ["load_id", "operation", "status", "write_disposition", "undoes", "started_at", "finished_at", "sources"]
_HISTORY += [*COUNTS, "tables", "load_errors", "causes", "undeclared_fields"]


class Dataset(Tables):
    """Table name to `pyarrow.Table`, each read when first asked for. It shows the commits made before it was opened.

    As in a result, `_errors` is not listed among the tables. It can be asked for by name.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._open()

    def _open(self) -> None:
        folder = self._folder
        log = Log(folder, list_commits(folder))
        if not log.commits:
            raise FileNotFoundError(f"No dataset at {folder.location}: give the folder that holds {LOAD_INFO}")
        self._commits, self._state = log.commits, log.state
        parts = sorted(log.state.parts.values(), key=lambda part: (part.table.startswith("_"), part.table))
        super().__init__(table_loaders(folder, parts, log.state.schema_of))
        # Known without reading any.
        self.row_counts = {
            table: rows for table, rows in count_rows(parts).items() if table in self and table != ERRORS
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self.row_counts)

    def __len__(self) -> int:
        return len(self.row_counts)

    @property
    def load_info(self) -> pa.Table:
        """One row for each run, oldest first, as it is stored."""
        return parquet_dataset(self._folder, self._commits, LOAD_INFO_SCHEMA).to_table()

    @property
    def history(self) -> pa.Table:
        """One row for each run, oldest first: its files, counts, causes and undeclared fields."""
        import pyarrow.compute as pc

        runs = parquet_dataset(self._folder, self._commits, LOAD_INFO_SCHEMA).to_table(_HISTORY)
        runs = runs.set_column(_HISTORY.index("operation"), "operation", runs["operation"].fill_null("load"))
        sources = runs["sources"].combine_chunks()
        files = pa.ListArray.from_arrays(sources.offsets, pc.struct_field(sources.values, "relative_path"))
        return runs.set_column(_HISTORY.index("sources"), "files", files)

    def paths(self, table: str) -> list[str]:
        """The paths or URLs of a table's parts, in row order, for another tool to read."""
        return [join_url(self._folder.location, name) for name in self._part_names(table)]

    def arrow_dataset(self, table: str) -> Any:
        """A Parquet table as a `pyarrow.dataset.Dataset`, which DuckDB and Polars can query without loading it."""
        names, schema = self._part_names(table), self._state.schema_of(table)
        if schema is None:
            raise ValueError(f"{table!r} is stored as JSON Lines: read it with dataset[{table!r}], or use paths()")
        return parquet_dataset(self._folder, names, schema)

    def undo(self) -> maintenance.Change:
        """Take back the latest load that changed anything, as a new commit. This object then shows the result.

        The next run takes that load's files for new ones. Raises PipelineError, having changed nothing, if it cannot.
        """
        change = maintenance.undo(self._folder)
        self._open()
        return change

    def compact(self, *, compression: Compression = "snappy") -> maintenance.Change:
        """Join small parts, and give every part its table's present columns. This object then shows the result."""
        change = maintenance.compact(self._folder, OPTIONS["compression"].resolve(compression))
        self._open()
        return change

    def _part_names(self, table: str) -> list[str]:
        if table not in self:
            raise KeyError(table)
        return locate(self._folder, table, [part.path for part in self._state.parts_of(table)])

    def __repr__(self) -> str:
        return f"Dataset({self._folder.location!r}, row_counts={self.row_counts})"


def open_dataset(location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Dataset:
    """Open `<output_dir>/<dataset_name>`, a path or an fsspec URL. FileNotFoundError if no run has committed there."""
    return Dataset(open_folder(resolve_folder(location), storage_options))
