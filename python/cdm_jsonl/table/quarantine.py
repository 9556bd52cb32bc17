"""A staged batch's `quarantine.jsonl`, read back as the `rejected` and `errors` tables that every result has."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdm_jsonl._native import REJECTED
from cdm_jsonl.results.data import TABLE

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl._native import ArrowSchema

BATCH_ROWS = 4096


class QuarantineTable:
    """A loader of one of the two tables."""

    def __init__(self, path: Path, source_file: str, table: str, schema: ArrowSchema) -> None:
        self._path, self._source_file, self._table, self._schema = path, source_file, table, schema

    def __call__(self) -> pa.RecordBatchReader:
        import pyarrow as pa

        columns = pa.schema(self._schema)
        return pa.RecordBatchReader.from_batches(
            columns, (pa.RecordBatch.from_pylist(rows, schema=columns) for rows in self._batches())
        )

    def __reduce__(self) -> tuple[Any, ...]:
        import pyarrow as pa

        return QuarantineTable, (self._path, self._source_file, self._table, pa.schema(self._schema))

    def _batches(self) -> Iterator[list[dict[str, Any]]]:
        with self._path.open("rb") as file:
            rows = (row for line in file for row in _rows(json.loads(line), self._source_file, self._table))
            while batch := list(islice(rows, BATCH_ROWS)):
                yield batch


def _rows(entry: dict[str, Any], source_file: str, table: str) -> list[dict[str, Any]]:
    place = {"table_name": TABLE, "source_file": source_file, "line_no": entry["source_line"]}
    raw = base64.b64decode(entry["raw_base64"])
    text = raw.decode(errors="replace")
    if table == REJECTED:
        details = json.dumps([reason["detail"] for reason in entry["reasons"]])
        return [{**place, "raw_record": text.strip(), "error_detail": details}]
    lost_bytes = raw if text.encode() != raw else None
    return [{**place, **reason, "message": reason["detail"], "raw": lost_bytes} for reason in entry["reasons"]]
