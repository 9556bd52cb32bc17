"""`read`, `check`, `describe` and `infer_schema`: one table, with the answer in memory."""

from __future__ import annotations

import json
import warnings
from typing import TYPE_CHECKING, Any, Unpack

from cdm_jsonl._native import describe as profile_fields
from cdm_jsonl.files.sources import Inputs, SourceLike
from cdm_jsonl.options import DescribeOptions, InferOptions, ReadOptions, resolve, takes
from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.description import Description
from cdm_jsonl.results.progress import Progress
from cdm_jsonl.results.result import Result
from cdm_jsonl.results.wording import describe_failed_file
from cdm_jsonl.schema.documents import SchemaLike
from cdm_jsonl.table.plan import TablePlan, infer_from
from cdm_jsonl.table.result import HeldTable, TableResult

if TYPE_CHECKING:
    from cdm_jsonl._native import ArrowTable, Job
    from cdm_jsonl.results.counts import Counts


@takes(ReadOptions)
def read(source: SourceLike, schema: SchemaLike | None = None, **options: Unpack[ReadOptions]) -> TableResult:
    """Load JSON Lines into `result.table`. Bad lines go to `result.rejected`; print the result to see why.

    Args:
        source: A path, glob, folder, fsspec URL, file object or bytes, a list of those, or an iterable of dicts.
            It may be compressed.
        schema: A dict, a JSON or YAML file, `api.yaml#/components/schemas/X`, a `pyarrow.Schema`, or a pydantic model
            or other type. Without one, it is inferred from every line.
    """
    return _collect(TablePlan("read", source, schema, options), TableResult, keep_rows=True)


@takes(ReadOptions)
def check(source: SourceLike, schema: SchemaLike | None = None, **options: Unpack[ReadOptions]) -> Result:
    """The verdicts that `read` would give, without keeping the rows. The arguments are those of `read`.

    In a test, `check(path, schema).raise_if_rejected()` fails with a readable summary.
    A schema with no table layout, such as one for an array, gives the JSON Schema verdict alone.
    """
    return _collect(TablePlan("check", source, schema, options), Result, keep_rows=False)


@takes(DescribeOptions)
def describe(source: SourceLike, **options: Unpack[DescribeOptions]) -> Description:
    """Profile every field at every depth, in one pass and with no schema. Print the result to see what needs attention.

    Its `table` has a row for each field.
    """
    resolved = resolve(options)
    inputs = Inputs(source, resolved)
    with Progress(inputs.total_bytes, resolved["progress"]) as progress:
        counts, fields = profile_fields(inputs.sources, resolved, progress=progress)
    return Description(fields, counts["files"], inputs.skipped_files)


@takes(InferOptions)
def infer_schema(source: SourceLike, **options: Unpack[InferOptions]) -> dict[str, Any]:
    """A JSON Schema (2020-12) that every JSON object in `source` satisfies. All lines are read, not a sample.

    Other lines are passed over, for `read` to report; a file that cannot be read gives a warning.
    """
    resolved = resolve(options)
    counts, schema, _ = infer_from(Inputs(source, resolved), resolved)
    for file in counts["files"]:
        if file["error"] is not None:
            warnings.warn(describe_failed_file(file), stacklevel=3)
    document: dict[str, Any] = json.loads(schema)
    return document


def _collect[AnyResult: Result](plan: TablePlan, kind: type[AnyResult], *, keep_rows: bool) -> AnyResult:
    sources = plan.inputs.take()

    def collect(job: Job) -> tuple[Counts, dict[str, ArrowTable]]:
        with plan.progress() as progress:
            return job.collect(sources, keep_rows=keep_rows, progress=progress)

    counts, tables = plan.run(collect)
    loaders = {name: HeldTable(table) for name, table in tables.items() if name == TABLE or table.num_rows}
    return plan.result(kind, counts, loaders)
