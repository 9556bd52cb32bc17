"""Tables that have no schema. The engine leaves them as JSON Lines, and their columns come from all of their rows."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from cdm_jsonl._native import Schema, Source, infer
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.job import ColumnName, build_copy_job
from cdm_jsonl.options import Options
from cdm_jsonl.results.counts import Counts, Part
from cdm_jsonl.schema.evolution import merge_schemas

# The engine wrote these lines itself, and a transform may have made one longer than its input.
_ANY_LENGTH: Options = {"max_line_bytes": 2**30}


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
        columns = _columns_for(infer_columns(sources, options["threads"]), stored_columns(table), column_name)
        job = build_copy_job(table, columns, _ANY_LENGTH | {"threads": options["threads"]}, column_name)
        counts, written = job.write(sources, tempfile.mkdtemp(dir=scratch), compression=options["compression"])
        _require_every_row(table, counts)
        converted += written
    return converted


def read_json_lines(table: str, sources: Sequence[Source]) -> pa.Table:
    counts, tables = build_copy_job(table, infer_columns(sources), _ANY_LENGTH).collect(sources)
    _require_every_row(table, counts)
    return pa.table(tables[table])


def infer_columns(sources: Sequence[Source], threads: int | None = None) -> pa.Schema:
    _, document = infer(sources, _ANY_LENGTH | {"threads": threads})
    return pa.schema(Schema(document).layout(json_fallback=True))


def _columns_for(inferred: pa.Schema, stored: pa.Schema | None, column_name: ColumnName | None) -> pa.Schema:
    if stored is None:
        return inferred
    if column_name is not None:  # the stored names are the destination's
        names = {column_name(name): name for name in inferred.names}
        stored = pa.schema(column.with_name(names[column.name]) for column in stored if column.name in names)
    return merge_schemas(stored, inferred)[0]


def _require_every_row(table: str, counts: Counts) -> None:
    problems = [cause["message"] for cause in counts["causes"]]
    problems += [f"{pointer} has no column" for pointer in counts["undeclared"].get(table, ())]
    if problems:
        raise PipelineError(
            f"Some rows of {table!r} do not fit the columns inferred for it: {problems[0]}. Give the table a schema "
            "in OUTPUT_SCHEMAS, or infer its columns again from all rows: with write_disposition=replace, "
            "or under another dataset_name."
        )
