"""Reading a table's parts as Arrow."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import Source
from cdm_jsonl.dataset.inferred_tables import read_json_lines
from cdm_jsonl.dataset.names import RETIRED_FOLDER, format_of, is_hidden_table, part_name, retired_name
from cdm_jsonl.dataset.state import StoredPart, count_rows
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.results.counts import Part
from cdm_jsonl.results.result import TableLoader


def table_loaders(
    folder: Folder, parts: Iterable[StoredPart], schema_of: Callable[[str], pa.Schema | None]
) -> dict[str, TableLoader]:
    names = defaultdict(list)
    for part in parts:
        if not is_hidden_table(part.table):
            names[part.table].append(part.path)
    return {table: partial(_read_table, folder, table, sorted(names[table]), schema_of(table)) for table in names}


def place_parts(folder: Folder, prefix: str, load_id: str, parts: Iterable[Part]) -> list[StoredPart]:
    """Move parts that no commit will list into a folder, under the names that a dataset would give them."""
    numbers, placed, paths = Counter[str](), [], {}
    for part in parts:
        table = part["table"]
        name = prefix + part_name(table, load_id, numbers[table], part["format"])
        numbers[table] += 1
        placed.append(StoredPart(name, table, part["rows"], ()))
        paths[name] = part["path"]
    try:
        folder.move_in(paths)
    except BaseException:
        with suppress(OSError):
            folder.remove(paths)
        raise
    return placed


def _read_table(folder: Folder, table: str, names: Sequence[str], schema: pa.Schema | None) -> Any:
    if not names[0].endswith(".parquet"):
        return read_json_lines(table, [folder.source(name) for name in locate(folder, table, names)])
    return parquet_dataset(folder, locate(folder, table, names), schema).scanner().to_reader()


def locate(folder: Folder, table: str, names: Sequence[str]) -> list[str]:
    """Where a table's parts are now. A later run may have retired some."""
    retired = set()
    with suppress(FileNotFoundError):
        retired = {entry.name for entry in folder.entries(f"{RETIRED_FOLDER}/{table}")}
    return [retired_name(name) if retired_name(name) in retired else name for name in names]


def parquet_dataset(folder: Folder, names: Sequence[str], schema: pa.Schema | None) -> Any:
    import pyarrow.dataset

    from cdm_jsonl.files.arrow_files import arrow_file_system

    paths = list(map(folder.path, names))
    return pyarrow.dataset.dataset(paths, schema, "parquet", filesystem=arrow_file_system(folder))


def pinned_loader(paths: Sequence[str]) -> TableLoader:
    """A loader for local Parquet files that still works once they are moved or deleted. It reads nothing yet."""
    return partial(_read_buffers, _mapped(paths))


def pinned_loaders(folder: Folder, parts: Sequence[StoredPart]) -> dict[str, TableLoader]:
    """As `pinned_loader`, for each table of these local parts."""
    loaders: dict[str, TableLoader] = {}
    for table in count_rows(parts):
        paths = [folder.path(part.path) for part in parts if part.table == table]
        if format_of(paths[0]) == "parquet":
            loaders[table] = pinned_loader(paths)
        else:
            loaders[table] = partial(_read_line_buffers, table, _mapped(paths))
    return loaders


def _mapped(paths: Sequence[str]) -> list[pa.Buffer]:
    buffers = []
    for path in paths:
        with pa.memory_map(path) as file:
            buffers.append(file.read_buffer())
    return buffers


def _read_line_buffers(table: str, buffers: Sequence[pa.Buffer]) -> pa.Table:
    return read_json_lines(table, [Source(table, open=partial(pa.BufferReader, buffer)) for buffer in buffers])


def _read_buffers(buffers: Sequence[pa.Buffer]) -> pa.RecordBatchReader:
    files = [pq.ParquetFile(pa.BufferReader(buffer)) for buffer in buffers]
    batches = (batch for file in files for batch in file.iter_batches())
    return pa.RecordBatchReader.from_batches(files[0].schema_arrow, batches)
