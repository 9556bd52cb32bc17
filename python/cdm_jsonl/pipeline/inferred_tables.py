"""Tables that have no schema. The engine leaves them as JSON Lines, and their columns come from all of their rows."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from cdm_jsonl import _native
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.pipeline.evolution import merge_schemas

if TYPE_CHECKING:
    from cdm_jsonl._native import Outcome, Part
    from cdm_jsonl.options import EngineOptions
    from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings

# The engine wrote these lines itself, and a transform may have made one longer than its input.
_ANY_LINE_BYTES = 2**30


def convert_to_parquet(
    settings: JsonlJsonschemaIngestSettings,
    parts: Sequence[Part],
    scratch: Path,
    stored_columns: Callable[[str], pa.Schema | None],
    column_name: Callable[[str], str] | None = None,
) -> list[Part]:
    """`parts`, with each JSON Lines table rewritten. A column that the dataset already has keeps its type."""
    converted = [part for part in parts if part["format"] == "parquet"]
    for table in dict.fromkeys(part["table"] for part in parts if part["format"] != "parquet"):
        sources = [_native.Source(table, path=part["path"]) for part in parts if part["table"] == table]
        job = _inferred_job(table, sources, settings.threads, stored_columns(table), column_name)
        outcome, written = job.write(sources, tempfile.mkdtemp(dir=scratch), compression=settings.compression)
        _require_every_row(table, outcome)
        converted += written
    return converted


def read_json_lines(table: str, sources: Sequence[_native.Source]) -> pa.Table:
    outcome, tables = _inferred_job(table, sources).collect(sources)
    _require_every_row(table, outcome)
    return pa.table(tables[table])


def infer_columns(sources: Sequence[_native.Source], threads: int | None = None) -> pa.Schema:
    _, document = _native.infer(sources, {"threads": threads, "max_line_bytes": _ANY_LINE_BYTES})
    return pa.schema(_native.Schema(document).layout(json_fallback=True))


def _inferred_job(
    table: str,
    sources: Sequence[_native.Source],
    threads: int | None = None,
    stored: pa.Schema | None = None,
    column_name: Callable[[str], str] | None = None,
) -> _native.Job:
    options: EngineOptions = {"threads": threads, "max_line_bytes": _ANY_LINE_BYTES}
    columns = infer_columns(sources, threads)
    if stored is not None:
        if column_name is not None:  # the stored names are the destination's
            names = {column_name(name): name for name in columns.names}
            stored = pa.schema(column.with_name(names[column.name]) for column in stored if column.name in names)
        columns, _ = merge_schemas(stored, columns)
    any_record = _native.Schema(json.dumps({"type": "object"}))
    return _native.Job([_native.Entity(table, any_record)], {table: columns}, options, column_name=column_name)


def _require_every_row(table: str, outcome: Outcome) -> None:
    problems = [cause["message"] for cause in outcome["causes"]]
    problems += [f"{pointer} has no column" for pointer in outcome["undeclared"].get(table, ())]
    if problems:
        raise PipelineError(
            f"Some rows of {table!r} do not fit the columns inferred for it: {problems[0]}. Give the table a schema "
            "in OUTPUT_SCHEMAS, or infer its columns again from all rows: with write_disposition=replace, "
            "or under another dataset_name."
        )
