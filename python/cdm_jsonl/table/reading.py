"""`read`, `check` and `infer_schema`: one table, with the answer in memory."""

from __future__ import annotations

import json
import warnings
from typing import TYPE_CHECKING, Any, Unpack

from cdm_jsonl.errors import RejectedError
from cdm_jsonl.files.sources import Inputs, SourceLike
from cdm_jsonl.options import InferOptions, ReadOptions, resolve, takes
from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.result import Result
from cdm_jsonl.results.wording import describe_failed_file, plural
from cdm_jsonl.schema.documents import SchemaLike
from cdm_jsonl.table.plan import AnyResult, TablePlan, infer_from

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl._native import ArrowTable, Job
    from cdm_jsonl.results.counts import Counts


class TableResult(Result):
    """A result with one table. Polars, DuckDB, pandas and pyarrow take it directly, as an Arrow stream."""

    _has_warned = False

    @property
    def table(self) -> pa.Table:
        """The good rows. Raises `RejectedError` if the run was blocked."""
        self._refuse_if_blocked()
        return self.tables[TABLE]

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        self._refuse_if_blocked()
        self._warn_of_missing_rows()
        return self.loaders[TABLE]().__arrow_c_stream__(requested_schema)

    def _warn_of_missing_rows(self) -> None:
        """`pl.DataFrame(read(...))` never shows the summary. Once is enough, and DuckDB asks several times."""
        if self._has_warned or self.ok:
            return
        import logging

        self._has_warned = True
        counts = {"rejected line": self.counts["rejected"], "failed file": len(self.failed_files)}
        missing = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
        logging.getLogger(__name__).warning(
            "The table leaves out %s. Print the result to see why, or look at its .rejected.", missing
        )

    def _refuse_if_blocked(self) -> None:
        if self.blocked_reasons:
            raise RejectedError(f"A blocked run has no table.\n{self.summary()}")


@takes(ReadOptions)
def read(source: SourceLike, schema: SchemaLike | None = None, **options: Unpack[ReadOptions]) -> TableResult:
    """Load JSON Lines into `result.table`. Bad lines go to `result.rejected`; print the result to see why.

    Args:
        source: A path, glob, folder, fsspec URL or binary file object, or a list of those. It may be compressed.
        schema: A dict, a JSON or YAML file, `api.yaml#/components/schemas/X`, or a pydantic model.
            Without one, it is inferred from every line.
    """
    return _collect(TablePlan("read", source, schema, options), TableResult, keep_rows=True)


@takes(ReadOptions)
def check(source: SourceLike, schema: SchemaLike | None = None, **options: Unpack[ReadOptions]) -> Result:
    """The verdicts that `read` would give, without keeping the rows. The arguments are those of `read`.

    In a test, `check(path, schema).raise_if_rejected()` fails with a readable summary.
    A schema with no table layout, such as one for an array, gives the JSON Schema verdict alone.
    """
    return _collect(TablePlan("check", source, schema, options), Result, keep_rows=False)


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


def _collect(plan: TablePlan, kind: type[AnyResult], *, keep_rows: bool) -> AnyResult:
    sources = plan.inputs.take()

    def collect(job: Job) -> tuple[Counts, dict[str, ArrowTable]]:
        with plan.progress() as progress:
            return job.collect(sources, keep_rows=keep_rows, progress=progress)

    counts, tables = plan.run(collect)
    loaders = {name: _HeldTable(table) for name, table in tables.items() if name == TABLE or table.num_rows}
    return plan.result(kind, counts, loaders)


class _HeldTable:
    def __init__(self, table: ArrowTable) -> None:
        self._table = table

    def __call__(self) -> ArrowTable:
        return self._table

    def __reduce__(self) -> tuple[Any, ...]:
        import pyarrow as pa

        return _HeldTable, (pa.table(self._table),)
