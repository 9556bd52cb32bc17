"""How a table's columns may change from one load to the next: they may come and go, and numbers may widen."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from cdm_jsonl._native import LABEL_KEY
from cdm_jsonl.schema.fields import holds_json

NO_TYPE_YET = {LABEL_KEY.encode(): b"null"}
"""The metadata of a column that has held nothing but nulls."""


def merge_schemas(stored: pa.Schema, incoming: pa.Schema, *, widens: bool = False) -> tuple[pa.Schema, list[str]]:
    """A schema that reads the parts of both, and a line for each column whose type differs.

    Such a column keeps its stored type. If this `widens`, it takes a new type that may hold its values exactly.
    """
    if stored.equals(incoming, check_metadata=True):
        return stored, []
    merger = _Merger(widens)
    return pa.schema(merger.fields(list(stored), list(incoming), ""), stored.metadata), merger.conflicts


def join_fields(
    first: Iterable[pa.Field], second: Iterable[pa.Field], join: Callable[[pa.Field, pa.Field], pa.Field]
) -> list[pa.Field]:
    """The fields of both, in order. Namesakes are joined, and any other becomes nullable."""
    unmatched = {field.name: field for field in second}
    joined = [
        join(field, unmatched.pop(field.name)) if field.name in unmatched else field.with_nullable(True)
        for field in first
    ]
    return joined + [field.with_nullable(True) for field in unmatched.values()]


class _Merger:
    def __init__(self, widens: bool) -> None:
        self._widens = widens
        self.conflicts: list[str] = []

    def fields(self, stored: list[pa.Field], incoming: list[pa.Field], path: str) -> list[pa.Field]:
        return join_fields(stored, incoming, lambda old, new: self._field(old, new, f"{path}/{old.name}"))

    def _field(self, stored: pa.Field, incoming: pa.Field, path: str) -> pa.Field:
        old, new = stored.type, incoming.type
        merged = stored
        if pa.types.is_struct(old) and pa.types.is_struct(new):
            merged = stored.with_type(pa.struct(self.fields(list(old), list(new), path)))
        elif pa.types.is_map(old) and pa.types.is_map(new) and old.key_type == new.key_type:
            merged = stored.with_type(pa.map_(old.key_field, self._field(old.item_field, new.item_field, f"{path}/*")))
        elif old.id == new.id and (pa.types.is_list(old) or pa.types.is_large_list(old)):
            list_of = pa.list_ if pa.types.is_list(old) else pa.large_list
            merged = stored.with_type(list_of(self._field(old.value_field, new.value_field, f"{path}/*")))
        elif self._widens and (stored.metadata == NO_TYPE_YET or _is_wider(new, old)):
            merged = incoming.with_name(stored.name)
        elif old != new or holds_json(stored) != holds_json(incoming):
            self.conflicts.append(f"{path} was {_describe(stored)} and is now {_describe(incoming)}")
        return merged.with_nullable(stored.nullable or incoming.nullable)


def _is_wider(new: pa.DataType, old: pa.DataType) -> bool:
    """Whether each stored value does fit shows when the parts are rewritten."""
    kinds = pa.types
    if kinds.is_decimal(old):
        return bool(kinds.is_decimal(new) and new != old and new.precision >= old.precision and new.scale >= old.scale)
    if kinds.is_integer(old) and (kinds.is_float64(new) or kinds.is_decimal(new)):
        return True
    are_alike = any(is_kind(old) and is_kind(new) for is_kind in (kinds.is_integer, kinds.is_floating))
    return are_alike and bool(new.bit_width > old.bit_width)


def types_within(fields: Iterable[pa.Field]) -> Iterator[pa.DataType]:
    """Their types, and those at every depth in them."""
    for field in fields:
        yield field.type
        yield from types_within(map(field.type.field, range(field.type.num_fields)))


def _describe(field: pa.Field) -> str:
    return "JSON text" if holds_json(field) else str(field.type)
