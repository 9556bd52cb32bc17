"""DuckDB, given the column types, on every core, and free to reorder rows."""

from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa

from benchmarks.contenders.columns import columns
from benchmarks.inputs import Stored
from benchmarks.shapes import Shape

_SCALARS = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
    pa.date32(): "DATE",
}
_connection = duckdb.connect(config={"preserve_insertion_order": False, "autoinstall_known_extensions": False})


def _sql_type(field: pa.Field) -> str:
    if pa.types.is_struct(field.type):
        return "STRUCT({})".format(", ".join(f'"{child.name}" {_sql_type(child)}' for child in field.type))
    if pa.types.is_list(field.type):
        return _sql_type(field.type.value_field) + "[]"
    if pa.types.is_map(field.type):
        return f"MAP(VARCHAR, {_sql_type(field.type.item_field)})"
    return "JSON" if field.metadata else _SCALARS[field.type]


@cache
def _sql_columns(shape: Shape) -> dict[str, str]:
    return {field.name: _sql_type(field) for field in columns(shape)}


def _relation(data: Stored, infer: bool = False) -> duckdb.DuckDBPyRelation:
    types = None if infer else _sql_columns(data.shape)
    return _connection.read_json(data.files, columns=types, format="newline_delimited")


def convert(data: Stored, out: Path, infer: bool = False) -> Path:
    _relation(data, infer).write_parquet(str(out / "table.parquet"), compression="snappy")
    return out / "table.parquet"


def read(data: Stored, out: Path) -> int:
    return _relation(data).to_arrow_table().num_rows


def summarize(data: Stored, out: Path) -> int:
    return _connection.execute("SUMMARIZE FROM read_json(?)", [data.files]).to_arrow_table()["count"][0].as_py()


def stream(data: Stored) -> pa.RecordBatchReader:
    return _relation(data).to_arrow_reader(122_880)


def scan(data: Stored, out: Path) -> int:
    return sum(batch.num_rows for batch in stream(data))
