"""Tables that have no schema. The engine leaves them as JSON Lines, and their columns come from all of their rows."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from cdm_jsonl._native import Job, Schema, Source, infer
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.job import ColumnName, build_copy_job
from cdm_jsonl.options import Options
from cdm_jsonl.schema.evolution import merge_schemas

if TYPE_CHECKING:
    from cdm_jsonl._native import Counts, Part

# The engine wrote these lines itself, and a transform may have made one longer than its input.
_ANY_LINE_BYTES = 2**30


def convert_to_parquet(
    options: Options,
    parts: Sequence[Part],
    scratch: Path,
    stored_columns: Callable[[str], pa.Schema | None],
    column_name: ColumnName | None = None,
) -> list[Part]:
    """`parts`, with each JSON Lines table rewritten. A column that the dataset already has keeps its type."""
    converted = [part for part in parts if part["format"] == "parquet"]
    for table in dict.fromkeys(part["table"] for part in parts if part["format"] != "parquet"):
        sources = [Source(table, path=part["path"]) for part in parts if part["table"] == table]
        job = _inferred_job(table, sources, options["threads"], stored_columns(table), column_name)
        counts, written = job.write(sources, tempfile.mkdtemp(dir=scratch), compression=options["compression"])
        _require_every_row(table, counts)
        converted += written
    return converted


def read_json_lines(table: str, sources: Sequence[Source]) -> pa.Table:
    counts, tables = _inferred_job(table, sources).collect(sources)
    _require_every_row(table, counts)
    return pa.table(tables[table])


def infer_columns(sources: Sequence[Source], threads: int | None = None) -> pa.Schema:
    _, document = infer(sources, {"threads": threads, "max_line_bytes": _ANY_LINE_BYTES})
    return pa.schema(Schema(document).layout(json_fallback=True))


def _inferred_job(
    table: str,
    sources: Sequence[Source],
    threads: int | None = None,
    stored: pa.Schema | None = None,
    column_name: ColumnName | None = None,
) -> Job:
    columns = infer_columns(sources, threads)
    if stored is not None:
        if column_name is not None:  # the stored names are the destination's
            names = {column_name(name): name for name in columns.names}
            stored = pa.schema(column.with_name(names[column.name]) for column in stored if column.name in names)
        columns, _ = merge_schemas(stored, columns)
    return build_copy_job(table, columns, {"threads": threads, "max_line_bytes": _ANY_LINE_BYTES}, column_name)


def _require_every_row(table: str, counts: Counts) -> None:
    problems = [cause["message"] for cause in counts["causes"]]
    problems += [f"{pointer} has no column" for pointer in counts["undeclared"].get(table, ())]
    if problems:
        raise PipelineError(
            f"Some rows of {table!r} do not fit the columns inferred for it: {problems[0]}. Give the table a schema "
            "in OUTPUT_SCHEMAS, or infer its columns again from all rows: with write_disposition=replace, "
            "or under another dataset_name."
        )
