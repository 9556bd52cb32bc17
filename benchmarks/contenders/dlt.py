"""dlt's own JSON Lines source, into Parquet files. It validates nothing, and keeps nested values as JSON."""

import os
from pathlib import Path

import dlt
from dlt.sources.filesystem import filesystem, read_jsonl

from benchmarks.inputs import Stored

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"


def load(data: Stored, out: Path) -> Path:
    lake = dlt.destinations.filesystem(str(out / "lake"))
    pipeline = dlt.pipeline("bench", str(out / "work"), destination=lake, dataset_name="bench")
    rows = filesystem(str(data.folder / data.table), file_glob="*.jsonl") | read_jsonl()
    rows.max_table_nesting = 0
    pipeline.run(rows, table_name=data.table, loader_file_format="parquet")
    return out / "lake" / "bench" / data.table
