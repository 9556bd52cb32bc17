"""ClickHouse in this process (chdb), given the column types, on every core."""

from functools import cache
from pathlib import Path

import chdb
import pyarrow as pa

from benchmarks.contenders.columns import columns
from benchmarks.inputs import Stored
from benchmarks.shapes import Shape

_SCALARS = {
    pa.bool_(): "Bool",
    pa.int64(): "Int64",
    pa.float64(): "Float64",
    pa.string(): "String",
    pa.date32(): "Date32",
}
# The default chunks and row groups are so large that they leave cores idle.
_READING = "min_chunk_bytes_for_parallel_parsing = 2000000"
_WRITING = """
    min_insert_block_size_bytes = 0,
    min_insert_block_size_rows = 0,
    output_format_parquet_row_group_size_bytes = 32000000,
    output_format_parquet_compression_method = 'snappy',
    output_format_parquet_write_bloom_filter = 0,
    output_format_parquet_write_checksums = 0
"""
_connection = chdb.connect()
_connection.query(f"SET {_WRITING}")


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return f"Tuple({_sql_fields(kind)})"
    if pa.types.is_list(kind):
        return f"Array({_sql_type(kind.value_type)})"
    if pa.types.is_map(kind):
        return f"Map(String, {_sql_type(kind.item_type)})"
    return f"Nullable({_SCALARS[kind]})"


def _sql_fields(fields: pa.Schema | pa.StructType) -> str:
    return ", ".join(f"`{field.name}` {_sql_type(field.type)}" for field in fields)


@cache
def _structure(shape: Shape) -> str:
    return _sql_fields(columns(shape))


def _select(data: Stored, infer: bool = False) -> str:
    files = data.folder / data.table / f"*{Path(data.files[0]).suffix}"
    structure = "auto" if infer else _structure(data.shape)
    return f"SELECT * FROM file('{files}', JSONEachRow, '{structure}') SETTINGS {_READING}"


def convert(data: Stored, out: Path, infer: bool = False) -> Path:
    _connection.query(f"INSERT INTO FUNCTION file('{out / 'table.parquet'}', Parquet) {_select(data, infer)}")
    return out / "table.parquet"


def read(data: Stored, out: Path) -> int:
    return _connection.query_arrow_reader(_select(data)).read_all().num_rows


def stream(data: Stored) -> pa.RecordBatchReader:
    return _connection.query_arrow_reader(_select(data))


def scan(data: Stored, out: Path) -> int:
    with chdb.query_arrow_batches(_select(data)) as batches:
        return sum(batch.num_rows for batch in batches)
