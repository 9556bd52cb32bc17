"""`cdm-jsonl schema`: the columns that a schema gives, as a tree."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from cdm_jsonl._native import join_pointer
from cdm_jsonl.options import Options
from cdm_jsonl.results.preview import type_name
from cdm_jsonl.results.summary import UNCHECKED_TITLE
from cdm_jsonl.results.wording import describe_unchecked, excerpt, path_excerpt, plural
from cdm_jsonl.schema.documents import load_schema
from cdm_jsonl.schema.fields import children_of, label_of

_LISTED = 20


class _Column(NamedTuple):
    depth: int
    name: str
    pointer: str
    type_name: str
    nullable: bool


def describe_layout(schema: str, depth: int | None, options: Options) -> Iterator[str]:
    loaded = load_schema(schema)
    layout = pa.schema(loaded.layout(options))
    columns = list(_walk(layout, 0, ""))
    shown = [column for column in columns if depth is None or column.depth < depth]
    labels = ["  " * column.depth + excerpt(column.name) for column in shown]
    width = min(max(map(len, labels), default=0), 48)
    for label, column in zip(labels, shown, strict=True):
        yield f"{label:{width}}  {column.type_name}{'' if column.nullable else ', required'}"

    nested = f", with {plural(len(columns) - len(layout), 'nested field')}" if len(columns) > len(layout) else ""
    yield f"\n{plural(len(layout), 'column')}{nested}"
    if json_text := [column.pointer for column in columns if "JSON text" in column.type_name]:
        yield f"\nStored as JSON text, since the schema gives no single shape ({len(json_text):,}):"
        yield from (f"  {path_excerpt(pointer)}" for pointer in json_text[:_LISTED])
        if len(json_text) > _LISTED:
            yield f"  and {len(json_text) - _LISTED:,} more"
    if loaded.unchecked:
        yield f"\n{UNCHECKED_TITLE}:"
        yield from (f"  {describe_unchecked(word)}" for word in loaded.unchecked)


def _walk(fields: pa.Schema | pa.StructType, depth: int, parent: str) -> Iterator[_Column]:
    for field in fields:
        pointer, inner = join_pointer(parent, field.name), field
        while inner.type.num_fields and not pa.types.is_struct(inner.type):
            [(inner, pointer)] = children_of(inner.type, pointer)
        origin = f" (from {excerpt(label_of(inner))})" if "|" in label_of(inner) else ""
        yield _Column(depth, field.name, pointer, type_name(field) + origin, field.nullable)
        if pa.types.is_struct(inner.type):
            yield from _walk(inner.type, depth + 1, pointer)
