"""deltalake, which takes its rows as Arrow."""

import time
from importlib import import_module
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

import cdm_jsonl as cj
from benchmarks.contenders.nights import apart, expect, write_new_versions
from benchmarks.inputs import Stored


def write(data: Stored, out: Path, reader: str) -> Path:
    """From another contender's stream of batches."""
    write_deltalake(out / "table", import_module(f"benchmarks.contenders.{reader}").stream(data))
    return out / "table"


def _first_load(stored: Path, out: Path) -> None:
    data = Stored(stored)
    write_deltalake(out / "table", pa.RecordBatchReader.from_stream(cj.scan(data.files[0], data.schema)))


def merge(data: Stored, out: Path) -> float:
    """The new rows are read outside the time that is measured."""
    apart(_first_load, data.folder, out)
    count = write_new_versions(data, out / "second.jsonl")
    rows = cj.read(out / "second.jsonl", data.schema).table
    start = time.perf_counter()
    merger = DeltaTable(out / "table").merge(rows, "old.id = new.id", source_alias="new", target_alias="old")
    metrics = merger.when_matched_update_all().when_not_matched_insert_all().execute()
    seconds = time.perf_counter() - start
    expect("rows updated", metrics["num_target_rows_updated"], count)
    return seconds
