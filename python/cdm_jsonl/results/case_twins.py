"""Columns whose names differ only in case, which DuckDB and Spark take for one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cdm_jsonl._native import join_pointer
from cdm_jsonl.schema.documents import ArrowSchema, LoadedSchema


def may_have_case_twins(schema: LoadedSchema) -> bool:
    """A first look, which needs no pyarrow. The columns that the engine adds start with `_` and are in lower case."""
    names = schema.property_names()
    names |= {name.lower() for name in names if name.startswith("_")}
    return len({name.lower() for name in names}) < len(names)


def find_case_twins(schema: ArrowSchema) -> Iterator[list[str]]:
    """The pointers of each set of twins, at any depth."""
    import pyarrow as pa

    return _twins(pa.struct(pa.schema(schema)), "")


def _twins(kind: Any, pointer: str) -> Iterator[list[str]]:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        by_lower_case = defaultdict(list)
        for field in kind:
            by_lower_case[field.name.lower()].append(join_pointer(pointer, field.name))
        yield from (pointers for pointers in by_lower_case.values() if len(pointers) > 1)
        for field in kind:
            if field.type.num_fields:
                yield from _twins(field.type, join_pointer(pointer, field.name))
    elif kind.num_fields:
        yield from _twins(kind.item_type if pa.types.is_map(kind) else kind.value_type, f"{pointer}/*")
