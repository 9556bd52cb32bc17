"""Polars, given the column types, on every core."""

from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.contenders.columns import columns
from benchmarks.inputs import Stored
from benchmarks.shapes import Shape


@cache
def _schema(shape: Shape) -> pl.Schema:
    return pl.DataFrame(columns(shape).empty_table()).schema


def _frame(data: Stored, infer: bool = False) -> pl.LazyFrame:
    return pl.scan_ndjson(data.files, schema=None if infer else _schema(data.shape))


def convert_streaming(data: Stored, out: Path, infer: bool = False) -> Path:
    _frame(data, infer).sink_parquet(out / "table.parquet", compression="snappy")
    return out / "table.parquet"


def convert_in_memory(data: Stored, out: Path, infer: bool = False) -> Path:
    _frame(data, infer).collect().write_parquet(out / "table.parquet", compression="snappy")
    return out / "table.parquet"


def read(data: Stored, out: Path) -> int:
    return _frame(data).collect().height


def stream(data: Stored) -> object:
    return _frame(data).collect_batches()


def scan(data: Stored, out: Path) -> int:
    return sum(batch.height for batch in _frame(data).collect_batches())
