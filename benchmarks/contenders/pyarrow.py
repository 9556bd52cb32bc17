"""pyarrow, given the column types, on every core."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.json as pj
import pyarrow.parquet as pq

from benchmarks.contenders.columns import columns
from benchmarks.inputs import Stored

_ROW_GROUP_BYTES = 32 * 2**20


def _parse_options(data: Stored) -> pj.ParseOptions:
    # The JSON reader parses dates only as timestamps, which are then cast.
    schema = columns(data.shape, dates_as=pa.timestamp("s"))
    return pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")


def _dataset(data: Stored) -> ds.Dataset:
    options = _parse_options(data)
    return ds.dataset(data.files, schema=options.explicit_schema, format=ds.JsonFileFormat(parse_options=options))


def _typed(data: Stored, rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    schema = columns(data.shape)
    return rows if rows.schema == schema else rows.cast(schema)


def _table(data: Stored) -> pa.Table:
    if len(data.files) > 1:
        return _typed(data, _dataset(data).to_table())
    return _typed(data, pj.read_json(data.files[0], parse_options=_parse_options(data)))


def _batches(data: Stored) -> Iterator[pa.RecordBatch]:
    if len(data.files) > 1:
        batches = _dataset(data).to_batches()
    else:
        batches = pj.open_json(data.files[0], parse_options=_parse_options(data))
    return (_typed(data, batch) for batch in batches)


def convert_streaming(data: Stored, out: Path) -> Path:
    schema = columns(data.shape)
    rows_per_group = _ROW_GROUP_BYTES * data.lines // data.size
    with pq.ParquetWriter(out / "table.parquet", schema, compression="snappy") as writer:
        group, rows = [], 0
        for batch in _batches(data):
            group.append(batch)
            rows += batch.num_rows
            if rows >= rows_per_group:
                writer.write_table(pa.Table.from_batches(group))
                group, rows = [], 0
        writer.write_table(pa.Table.from_batches(group, schema))
    return out / "table.parquet"


def convert_in_memory(data: Stored, out: Path) -> Path:
    pq.write_table(_table(data), out / "table.parquet", compression="snappy")
    return out / "table.parquet"


def read(data: Stored, out: Path) -> int:
    return _table(data).num_rows


def scan(data: Stored, out: Path) -> int:
    return sum(batch.num_rows for batch in _batches(data))
