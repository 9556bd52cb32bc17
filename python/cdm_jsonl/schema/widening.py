"""One set of columns for batches that differ, as if they had come as one."""

from collections.abc import Collection, Iterable

import pyarrow as pa

from cdm_jsonl._native import join_pointer
from cdm_jsonl.schema.evolution import NO_TYPE_YET, join_fields
from cdm_jsonl.schema.fields import is_list, map_children


def widen(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """Scalars with no common type become text. TypeError for a list or a struct beside anything else."""
    return pa.schema(_widen_fields(first, second, ""), first.metadata)


def _widen_fields(first: Iterable[pa.Field], second: Iterable[pa.Field], path: str) -> list[pa.Field]:
    return join_fields(first, second, lambda one, other: _widen_field(one, other, join_pointer(path, one.name)))


def _widen_field(first: pa.Field, second: pa.Field, path: str) -> pa.Field:
    if second.metadata == NO_TYPE_YET:
        return first.with_nullable(True)
    if first.metadata == NO_TYPE_YET:
        return second.with_name(first.name).with_nullable(True)
    kind = _widen_type(first.type, second.type, path)
    metadata = first.metadata if kind == first.type or kind.num_fields else None
    return pa.field(first.name, kind, first.nullable or second.nullable, metadata)


def _widen_type(first: pa.DataType, second: pa.DataType, path: str) -> pa.DataType:
    kinds = first, second
    if all(map(pa.types.is_struct, kinds)):
        return pa.struct(_widen_fields(first, second, path))
    if all(map(pa.types.is_map, kinds)):
        key = _widen_field(first.key_field, second.key_field, f"{path}/*")
        return pa.map_(key, _widen_field(first.item_field, second.item_field, f"{path}/*"))
    if all(map(is_list, kinds)):
        item = _widen_field(first.value_field, second.value_field, f"{path}/*")
        list_of = pa.large_list if any(map(pa.types.is_large_list, kinds)) else pa.list_
        return first if first == second and item.equals(first.value_field, check_metadata=True) else list_of(item)
    if first.num_fields or second.num_fields:
        raise TypeError(f"{path} is {first} in some rows and {second} in others")
    if first == second:
        return first
    # Arrow would make these a float, which rounds the decimal, and these bytes, which hides the text.
    for one, other in (kinds, kinds[::-1]):
        if pa.types.is_decimal(one) and pa.types.is_floating(other):
            return pa.string()
        if _is_bytes(one) and not _is_bytes(other):
            raise TypeError(f"{path} is {first} in some rows and {second} in others")
    try:
        schemas = [pa.schema({"value": getattr(kind, "value_type", kind)}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind))


def with_text_at(schema: pa.Schema, paths: Collection[str]) -> pa.Schema:
    """`paths` are pointers to scalars, with `*` for list items and map keys."""

    def change(field: pa.Field, path: str) -> pa.Field:
        if field.type.num_fields:
            return field.with_type(map_children(field.type, path, change))
        return pa.field(field.name, pa.string(), field.nullable) if path in paths else field

    return pa.schema([change(field, join_pointer("", field.name)) for field in schema], schema.metadata)
