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


def _is_dataset(data: Stored) -> bool:
    # A dataset does not take `.zst` for compressed, as the readers of one file do.
    return len(data.files) > 1 and not data.files[0].endswith(".zst")


def _dataset(data: Stored) -> ds.Dataset:
    options = _parse_options(data)
    return ds.dataset(data.files, schema=options.explicit_schema, format=ds.JsonFileFormat(parse_options=options))


def _typed(data: Stored, rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    schema = columns(data.shape)
    return rows if rows.schema == schema else rows.cast(schema)


def _table(data: Stored) -> pa.Table:
    if _is_dataset(data):
        return _typed(data, _dataset(data).to_table())
    return _typed(data, pa.concat_tables(pj.read_json(file, parse_options=_parse_options(data)) for file in data.files))


def _batches(data: Stored) -> Iterator[pa.RecordBatch]:
    if _is_dataset(data):
        batches = _dataset(data).to_batches()
    else:
        batches = (batch for file in data.files for batch in pj.open_json(file, parse_options=_parse_options(data)))
    return (_typed(data, batch) for batch in batches)


def convert_streaming(data: Stored, out: Path, infer: bool = False) -> Path:
    batches = pj.open_json(data.files[0]) if infer else _batches(data)
    schema = batches.schema if infer else columns(data.shape)
    rows_per_group = _ROW_GROUP_BYTES * data.lines // data.size
    with pq.ParquetWriter(out / "table.parquet", schema, compression="snappy") as writer:
        group, rows = [], 0
        for batch in batches:
            group.append(batch)
            rows += batch.num_rows
            if rows >= rows_per_group:
                writer.write_table(pa.Table.from_batches(group))
                group, rows = [], 0
        writer.write_table(pa.Table.from_batches(group, schema))
    return out / "table.parquet"


def convert_in_memory(data: Stored, out: Path, infer: bool = False) -> Path:
    pq.write_table(pj.read_json(data.files[0]) if infer else _table(data), out / "table.parquet", compression="snappy")
    return out / "table.parquet"


def read(data: Stored, out: Path) -> int:
    return _table(data).num_rows


def stream(data: Stored) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(columns(data.shape), _batches(data))


def scan(data: Stored, out: Path) -> int:
    return sum(batch.num_rows for batch in _batches(data))
