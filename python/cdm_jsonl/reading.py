"""`read`, `check` and `infer_schema`: one table, with the answer in memory."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from cdm_jsonl.errors import RejectedError
from cdm_jsonl.inputs import Inputs, SourceLike
from cdm_jsonl.result import Result, TableLoader
from cdm_jsonl.schemas import SchemaLike
from cdm_jsonl.table_plan import TABLE, SourceOptions, TableOptions, TablePlan, infer, refuse_unknown_options
from cdm_jsonl.wording import describe_failed_file

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl._native import ArrowTable, Outcome


class TableResult(Result):
    """A result with one table. Polars, DuckDB, pandas and pyarrow take it directly, as an Arrow stream."""

    @property
    def table(self) -> pa.Table:
        """The good rows. Raises `RejectedError` if the run was blocked."""
        self._refuse_if_blocked()
        return self.tables[TABLE]

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        self._refuse_if_blocked()
        return self._loaders[TABLE]().__arrow_c_stream__(requested_schema)

    def _refuse_if_blocked(self) -> None:
        if self.blocked_reasons:
            raise RejectedError(f"A blocked run has no table.\n{self.summary()}")


class CheckResult(Result):
    """Verdicts, with no table. `ok` says whether every line was good."""

    loaded_label = "valid"


def read(source: SourceLike, schema: SchemaLike | None = None, **options: Unpack[TableOptions]) -> TableResult:
    """Load JSON Lines into `result.table`. Bad lines go to `result.rejected`; print the result to see why.

    Args:
        source: A path, glob, folder, fsspec URL or binary file object, or a list of those. It may be compressed.
        schema: A dict, a JSON or YAML file, `api.yaml#/components/schemas/X`, or a pydantic model.
            Without one, it is inferred from every line.

    Keyword Args:
        encoding: The text encoding, if not UTF-8 or UTF-16 with a BOM.
        framing: "lines", or "values" for a JSON array, pretty-printed objects or several on a line.
        max_line_bytes: A longer line is rejected; 256 MiB by default.
        match_keys: "exact", or "loose" to ignore case, `_` and `-` in keys.
        undeclared_fields: "drop" (counted in `result.undeclared`), "keep" (in `_undeclared`) or "reject".
        ignore_formats: Formats not to check, such as `["date-time"]`.
        json_fallback: Store unions and cycles that have no column type as JSON text; true by default.
        provenance: Add `_source_file` and `_line_no` to each row.
        unique_key: Fields that identify a record. All records that share a key are rejected.
        max_rejected, max_rejected_fraction: Past either, the status is "blocked" and there is no table.
        prune: Field names that mark a broken part of a record. Such parts move to `result.pruned`.
        prune_invalid: Prune the array element or map entry around each schema error.
        column, keep_columns: Read JSON from this column of a Parquet file or Arrow table, and carry these along.
        storage_options: Passed to fsspec for a URL.
        threads: All cores by default.
        progress: True or False; by default a bar appears during long work in a terminal or notebook.
    """
    refuse_unknown_options("read", options, TableOptions)
    plan = TablePlan(source, schema, options)
    with plan.progress() as progress:
        outcome, tables = plan.job.collect(plan.inputs.take(), progress=progress)
    if blocked_reasons := plan.gate.reasons_to_block(outcome["files"]):
        del tables[TABLE]
    return plan.result(TableResult, outcome, _in_memory(tables), blocked_reasons=blocked_reasons)


def check(source: SourceLike, schema: SchemaLike | None = None, **options: Unpack[TableOptions]) -> CheckResult:
    """The verdicts that `read` would give, without keeping the rows. The arguments are those of `read`.

    In a test, `check(path, schema).raise_if_rejected()` fails with a readable summary.
    A schema with no table layout, such as one for an array, gives the JSON Schema verdict alone.
    """
    refuse_unknown_options("check", options, TableOptions)
    plan = TablePlan(source, schema, options, needs_table=False)
    with plan.progress() as progress:
        outcome, tables = plan.job.collect(plan.inputs.take(), keep_rows=False, progress=progress)
    blocked_reasons = plan.gate.reasons_to_block(outcome["files"])
    return plan.result(CheckResult, outcome, _in_memory(tables), blocked_reasons=blocked_reasons)


def infer_schema(source: SourceLike, **options: Unpack[SourceOptions]) -> dict[str, Any]:
    """A JSON Schema (2020-12) that every JSON object in `source` satisfies. All lines are read, not a sample.

    Other lines are passed over, for `read` to report; a file that cannot be read gives a warning. Of `read`'s
    options it takes `encoding`, `framing`, `max_line_bytes`, `column`, `storage_options`, `threads` and `progress`.
    """
    outcome, schema = infer_with_counts(source, options)
    for file in outcome["files"]:
        if file["error"] is not None:
            warnings.warn(describe_failed_file(file), stacklevel=2)
    return schema


def infer_with_counts(source: SourceLike, options: SourceOptions) -> tuple[Outcome, dict[str, Any]]:
    refuse_unknown_options("infer_schema", options, SourceOptions)
    return infer(Inputs(source, storage_options=options.get("storage_options"), column=options.get("column")), options)


def _in_memory(tables: Mapping[str, ArrowTable]) -> dict[str, TableLoader]:
    return {name: _HeldTable(table) for name, table in tables.items() if name == TABLE or table.num_rows}


class _HeldTable:
    def __init__(self, table: ArrowTable) -> None:
        self._table = table

    def __call__(self) -> ArrowTable:
        return self._table

    def __reduce__(self) -> tuple[Any, ...]:
        import pyarrow as pa

        return _HeldTable, (pa.table(self._table),)
