"""How a table's columns may change from one load to the next: they may come and go, but keep their type."""

from collections.abc import Callable, Iterable

import pyarrow as pa


def merge_schemas(stored: pa.Schema, incoming: pa.Schema) -> tuple[pa.Schema, list[str]]:
    """A schema that reads the parts of both, and a line for each column whose type differs.

    Such a column keeps its stored type.
    """
    if stored.equals(incoming, check_metadata=True):
        return stored, []
    conflicts: list[str] = []
    return pa.schema(_merge_fields(list(stored), list(incoming), "", conflicts), stored.metadata), conflicts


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


def _merge_fields(stored: list[pa.Field], incoming: list[pa.Field], path: str, conflicts: list[str]) -> list[pa.Field]:
    return join_fields(stored, incoming, lambda old, new: _merge_field(old, new, f"{path}/{old.name}", conflicts))


def _merge_field(stored: pa.Field, incoming: pa.Field, path: str, conflicts: list[str]) -> pa.Field:
    old, new = stored.type, incoming.type
    kind = old
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        kind = pa.struct(_merge_fields(list(old), list(new), path, conflicts))
    elif pa.types.is_map(old) and pa.types.is_map(new) and old.key_type == new.key_type:
        kind = pa.map_(old.key_field, _merge_field(old.item_field, new.item_field, f"{path}/*", conflicts))
    elif old.id == new.id and (pa.types.is_list(old) or pa.types.is_large_list(old)):
        list_of = pa.list_ if pa.types.is_list(old) else pa.large_list
        kind = list_of(_merge_field(old.value_field, new.value_field, f"{path}/*", conflicts))
    elif old != new or _holds_json(stored) != _holds_json(incoming):
        conflicts.append(f"{path} was {_describe(stored)} and is now {_describe(incoming)}")
    return stored.with_type(kind).with_nullable(stored.nullable or incoming.nullable)


def _holds_json(field: pa.Field) -> bool:
    return bool((field.metadata or {}).get(b"jsonschema_type") == b"json")


def _describe(field: pa.Field) -> str:
    return "JSON text" if _holds_json(field) else str(field.type)
