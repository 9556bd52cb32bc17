"""The fields of an Arrow schema, by pointer. Pointers have `*` for the items of a list and the values of a map."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from cdm_jsonl._native import LABEL_KEY, RETYPED_KEY, join_pointer


def label_of(field: pa.Field) -> str:
    """The JSON Schema type behind it, such as `string (date)`, or `json` for JSON text."""
    return str((field.metadata or {}).get(LABEL_KEY.encode(), b"").decode())


def holds_json(field: pa.Field) -> bool:
    return label_of(field) == "json"


def is_retyped(field: pa.Field) -> bool:
    """Whether the user chose its type."""
    return RETYPED_KEY.encode() in (field.metadata or {})


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(kind)


def children_of(kind: pa.DataType, pointer: str) -> Iterator[tuple[pa.Field, str]]:
    """The fields directly inside a type, each with its pointer. A map's keys are none."""
    if pa.types.is_struct(kind):
        yield from ((child, join_pointer(pointer, child.name)) for child in kind)
    elif pa.types.is_map(kind):
        yield kind.item_field, f"{pointer}/*"
    elif is_list(kind):
        yield kind.value_field, f"{pointer}/*"


def walk_fields(fields: Iterable[pa.Field]) -> Iterator[tuple[pa.Field, str]]:
    """At every depth, each before those inside it."""

    def within(kind: pa.DataType, pointer: str) -> Iterator[tuple[pa.Field, str]]:
        for child, own in children_of(kind, pointer):
            yield child, own
            yield from within(child.type, own)

    return within(pa.struct(fields), "")


def map_children(kind: pa.DataType, pointer: str, change: Callable[[pa.Field, str], pa.Field]) -> pa.DataType:
    """The type with `change` applied to each of `children_of`."""
    children = [change(child, own) for child, own in children_of(kind, pointer)]
    if pa.types.is_struct(kind):
        return pa.struct(children)
    if pa.types.is_map(kind):
        return pa.map_(kind.key_field, *children)
    if pa.types.is_large_list(kind):
        return pa.large_list(*children)
    return pa.list_(*children, getattr(kind, "list_size", -1)) if children else kind
