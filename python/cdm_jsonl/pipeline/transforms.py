"""What a transforms module needs: the two kinds of transform, and a row for `_rejected`."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

RecordTransformFn = Callable[[dict[str, Any]], Mapping[str, Sequence[dict[str, Any]]]]

_TAKES = "_cdm_jsonl_takes"


def batch_transform[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a transform as taking a `pa.RecordBatch` and returning `{table: batch}`.

    No Python object is made for a record. The rows by which the batch shrinks count as filtered.
    """
    setattr(function, _TAKES, {"batches"})
    return function


def batch_or_record_transform[Function: Callable[..., Any]](function: Function) -> Function:
    """As `batch_transform`, for a function that also takes one record, which JSON Lines output needs."""
    setattr(function, _TAKES, {"batches", "records"})
    return function


def inputs_of(transform: object) -> set[str]:
    return getattr(transform, _TAKES, {"records"})


def make_rejected_row(
    table_name: str | None,
    error_detail: str,
    *,
    source_file: str | None = None,
    line_no: int | None = None,
    raw_record: str | None = None,
) -> dict[str, Any]:
    """A row that a transform can return under `"_rejected"`."""
    return {
        "table_name": table_name,
        "source_file": source_file,
        "line_no": line_no,
        "raw_record": raw_record,
        "error_detail": error_detail,
    }


def make_rejected_table_result(
    table_name: str | None,
    raw_record_obj: object,
    error_detail: str,
    *,
    source_file: str | None = None,
    line_no: int | None = None,
) -> dict[str, list[dict[str, Any]]]:
    """A transform's whole result for a record that it turns down."""
    raw_record = json.dumps(raw_record_obj, default=str)
    row = make_rejected_row(table_name, error_detail, source_file=source_file, line_no=line_no, raw_record=raw_record)
    return {"_rejected": [row]}
