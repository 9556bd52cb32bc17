"""A table's columns as Delta declares them. Parts are registered as they are, so a type must need no conversion."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from cdm_jsonl.dataset.names import DELTA_LOG

_PRIMITIVES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.large_string(): "string",
    pa.binary(): "binary",
    pa.large_binary(): "binary",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "timestamp_ntz",
}
# Spark takes these only with column mapping, under which the parts would need other names.
_NOT_IN_NAMES = re.compile(r"[ ,;{}()\n\t=]")
_RETYPE = (
    "Give it another type in OUTPUT_SCHEMAS, such as string, int64, decimal128 or a timestamp in microseconds, "
    "or use loader_file_format=parquet."
)
_RENAME = "Rename it with a transform, or use loader_file_format=parquet."


def delta_schema(table: str, schema: pa.Schema) -> dict[str, Any]:
    """ValueError if Delta cannot hold one of its types or names."""
    if table == DELTA_LOG:
        raise ValueError(f"Delta cannot hold a table named {table!r}. {_RENAME}")
    return _Converter(table).struct(schema, "")


class _Converter:
    def __init__(self, table: str) -> None:
        self._table = table

    def struct(self, fields: Iterable[pa.Field], path: str) -> dict[str, Any]:
        declared, names = [], dict[str, str]()
        for field in fields:
            place = f"{path}/{field.name}"
            if not field.name or _NOT_IN_NAMES.search(field.name):
                raise self._refusal(place, "a name cannot be empty, or have white space or any of ,;{}()=", _RENAME)
            if (other := names.setdefault(field.name.lower(), field.name)) != field.name:
                raise self._refusal(place, f"its name differs from {other!r} only in case", _RENAME)
            kind = self._type(field.type, place)
            declared.append({"name": field.name, "type": kind, "nullable": field.nullable, "metadata": {}})
        return {"type": "struct", "fields": declared}

    def _type(self, kind: pa.DataType, path: str) -> str | dict[str, Any]:
        if kind in _PRIMITIVES:
            return _PRIMITIVES[kind]
        if pa.types.is_decimal128(kind) and 0 <= kind.scale <= kind.precision:
            return f"decimal({kind.precision},{kind.scale})"
        if pa.types.is_struct(kind):
            return self.struct(kind, path)
        if pa.types.is_map(kind):
            key, value = (self._type(each, f"{path}/*") for each in (kind.key_type, kind.item_type))
            return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": kind.item_field.nullable}
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            element = self._type(kind.value_type, f"{path}/*")
            return {"type": "array", "elementType": element, "containsNull": kind.value_field.nullable}
        raise self._refusal(path, f"it has no type for {kind}", _RETYPE)

    def _refusal(self, path: str, reason: str, advice: str) -> ValueError:
        return ValueError(f"Delta cannot hold the column {path!r} of {self._table!r}: {reason}. {advice}")
