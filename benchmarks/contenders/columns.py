"""The column types that the other tools are given: ours, with every field nullable, as they enforce nothing."""

from functools import cache

import pyarrow as pa

import cdm_jsonl as cj
from benchmarks.shapes import Shape


@cache
def columns(shape: Shape, *, dates_as: pa.DataType | None = None) -> pa.Schema:
    def relax(field: pa.Field) -> pa.Field:
        kind = field.type
        if pa.types.is_struct(kind) and "_value" in kind.names:
            # An object or a scalar, which the others can hold only as JSON text.
            return pa.field(field.name, pa.string(), metadata={"json": "true"})
        if pa.types.is_struct(kind):
            kind = pa.struct(map(relax, kind))
        elif pa.types.is_list(kind):
            kind = pa.list_(relax(kind.value_field))
        elif pa.types.is_map(kind):
            kind = pa.map_(kind.key_type, relax(kind.item_field))
        elif dates_as is not None and pa.types.is_date(kind):
            kind = dates_as
        return pa.field(field.name, kind, metadata={"json": "true"} if is_json_text(field) else None)

    def is_json_text(field: pa.Field) -> bool:
        return (field.metadata or {}).get(b"jsonschema_type") == b"json"

    fields = cj.convert_schema_to_pyarrow(shape.schema())
    return pa.schema(relax(field) for field in fields if not shape.wanted or field.name in shape.wanted)
