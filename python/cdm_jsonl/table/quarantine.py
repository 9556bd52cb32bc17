"""A staged batch's `quarantine.jsonl`, read back as the `rejected` and `errors` tables that every result has."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdm_jsonl._native import REJECTED, side_table_schema
from cdm_jsonl.results.data import TABLE

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 4096


def read_quarantine(path: Path, source_file: str, table: str) -> pa.RecordBatchReader:
    import pyarrow as pa

    columns = pa.schema(side_table_schema(table))

    def batches() -> Iterator[pa.RecordBatch]:
        with path.open("rb") as file:
            rows = (row for line in file for row in _rows(json.loads(line), source_file, table))
            for batch in batched(rows, BATCH_ROWS, strict=False):
                yield pa.RecordBatch.from_pylist(batch, schema=columns)

    return pa.RecordBatchReader.from_batches(columns, batches())


def _rows(entry: dict[str, Any], source_file: str, table: str) -> list[dict[str, Any]]:
    place = {"table_name": TABLE, "source_file": source_file, "line_no": entry["source_line"]}
    raw = base64.b64decode(entry["raw_base64"])
    text = raw.decode(errors="replace")
    if table == REJECTED:
        details = json.dumps([reason["detail"] for reason in entry["reasons"]])
        return [{**place, "raw_record": text.strip(), "error_detail": details}]
    place["raw"] = raw if text.encode() != raw else None
    rows = []
    for reason in entry["reasons"]:
        rows.append({**place, **reason, "message": reason["detail"]})
        if closest := reason.get("closest"):
            rows.append({**place, "code": reason["code"], **closest, "message": closest["detail"]})
    return rows
