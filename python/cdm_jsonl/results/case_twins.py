"""Columns whose names differ only in case, which DuckDB and Spark take for one."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from cdm_jsonl.schema.documents import ArrowSchema, LoadedSchema


def may_have_case_twins(schema: LoadedSchema) -> bool:
    """A first look, which needs no pyarrow. The columns that the engine adds start with `_` and are in lower case."""
    names = schema.property_names()
    names |= {name.lower() for name in names if name.startswith("_")}
    return len({name.lower() for name in names}) < len(names)


def find_case_twins(schema: ArrowSchema) -> list[list[str]]:
    """The pointers of each set of twins, at any depth."""
    import pyarrow as pa

    from cdm_jsonl.schema.fields import walk_fields

    return alike_siblings((pointer for _, pointer in walk_fields(pa.schema(schema))), str.lower)


def alike_siblings(pointers: Iterable[str], fold: Callable[[str], str]) -> list[list[str]]:
    """Each set of pointers with one parent, whose last keys `fold` makes equal."""
    alike = defaultdict(list)
    for pointer in pointers:
        parent, _, key = pointer.rpartition("/")
        alike[parent, fold(key)].append(pointer)
    return [twins for twins in alike.values() if len(twins) > 1]
