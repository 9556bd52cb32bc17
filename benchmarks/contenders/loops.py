"""Python loops that validate: the quickest one that can be written, and the usual one."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import jsonschema
import jsonschema_rs
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import hooks
from benchmarks.contenders.columns import columns
from benchmarks.inputs import Stored
from benchmarks.shapes import Shape

_BATCH_BYTES = 2 * 2**20

_Check = Callable[[Any], bool]


@cache
def _rust_validator(shape: Shape) -> _Check:
    return jsonschema_rs.validator_for(shape.schema(), validate_formats=True).is_valid


@cache
def _python_validator(shape: Shape) -> _Check:
    return jsonschema.Draft202012Validator(shape.schema(), format_checker=jsonschema.FormatChecker()).is_valid


def _valid_records(data: Stored, loads: Callable[[bytes], Any], is_valid: _Check) -> Iterator[dict[str, Any]]:
    with Path(data.files[0]).open("rb") as lines:
        yield from filter(is_valid, map(loads, lines))


def _write(data: Stored, rows: Iterator[dict[str, Any]], schema: pa.Schema, out: Path) -> Path:
    # pyarrow takes no text for a date, but casts it far sooner than Python could parse it.
    as_read = pa.schema(field.with_type(pa.string()) if pa.types.is_date(field.type) else field for field in schema)
    rows_per_batch = max(1, _BATCH_BYTES * data.lines // data.size)
    with pq.ParquetWriter(out / "table.parquet", schema, compression="snappy") as writer:
        while batch := list(islice(rows, rows_per_batch)):
            writer.write_batch(pa.RecordBatch.from_struct_array(pa.array(batch, pa.struct(as_read))).cast(schema))
    return out / "table.parquet"


def orjson_check(data: Stored, out: Path) -> int:
    return sum(1 for _ in _valid_records(data, orjson.loads, _rust_validator(data.shape)))


def orjson_convert(data: Stored, out: Path) -> Path:
    return _write(data, _valid_records(data, orjson.loads, _rust_validator(data.shape)), columns(data.shape), out)


def orjson_transform(data: Stored, out: Path) -> Path:
    records = _valid_records(data, orjson.loads, _rust_validator(data.shape))
    rows = (row for record in records for row in hooks.add_cents(record)[data.table])
    return _write(data, rows, hooks.OUTPUT_SCHEMAS[data.table], out)


def stdlib_convert(data: Stored, out: Path) -> Path:
    return _write(data, _valid_records(data, json.loads, _python_validator(data.shape)), columns(data.shape), out)
