"""`column_types`, `timestamps`, and what `coerce` makes of a column: a layout's types, overridden.

The engine knows such a column by its metadata. It then takes quoted values too, and counts what it converts.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cdm_jsonl._native import LABEL_KEY, RETYPED_KEY, join_pointer
from cdm_jsonl.options import Options

if TYPE_CHECKING:
    import pyarrow as pa

_TIMESTAMP = "timestamp[us, tz=UTC]"
# Microseconds wherever they suffice, since Delta, Spark and databases hold no other unit.
_OWN_NAMES = dict.fromkeys(("epoch_s", "epoch_ms", "epoch_us"), _TIMESTAMP)
_OWN_NAMES |= {"epoch_ns": "timestamp[ns, tz=UTC]", "json": "string"}
# Protocol Buffers, and so NCBI, write 64-bit integers as strings.
_QUOTED_INTEGERS = {"string (integer)": "int64", "string (int64)": "int64", "string (uint64)": "uint64"}


class ColumnTypes:
    def __init__(self, options: Options, given: Mapping[str, Any] | None) -> None:
        """Raises ValueError or TypeError for what is not a type."""
        if not isinstance(given or {}, Mapping):
            raise TypeError('column_types is a dict of column to type, such as {"/cost": "decimal128(18, 2)"}')
        self._given = {_pointer(column): kind for column, kind in (given or {}).items()}
        if len(self._given) < len(given or ()):
            raise ValueError("column_types names one column twice, by its name and by its pointer")
        for kind in self._given.values():
            _arrow_type(kind)
        self._by_label = {"string (date-time)": _TIMESTAMP} if options["timestamps"] else {}
        self._by_label |= _QUOTED_INTEGERS if options["coerce"] else {}
        self._has_null_values = bool(options["null_values"])
        self._seen: set[str] = set()

    @property
    def pointers(self) -> list[str]:
        return list(self._given)

    def apply(self, columns: Any) -> Any:
        """To an Arrow schema. With nothing to override, it does not import pyarrow."""
        if not self._given and not self._by_label:
            return columns
        import pyarrow as pa

        columns = pa.schema(columns)
        return pa.schema([self._field(field, join_pointer("", field.name)) for field in columns], columns.metadata)

    def refuse_unused(self, table: str = "") -> None:
        """ValueError if a path has named no column of those that this was applied to."""
        for pointer in self._given:
            if pointer not in self._seen:
                from difflib import get_close_matches

                advice = [f"Did you mean {near!r}?" for near in get_close_matches(pointer, self._seen, n=1)]
                advice.append("Give a top-level name, or a pointer such as '/a/*/b'. JSON text has no columns in it.")
                where = f" of {table!r}" if table else ""
                raise ValueError(f"column_types has {pointer!r}, which names no column{where}. {advice[0]}")

    def _field(self, field: pa.Field, pointer: str) -> pa.Field:
        from cdm_jsonl.schema.fields import label_of, map_children

        self._seen.add(pointer)
        chosen = self._given.get(pointer, self._by_label.get(label_of(field)))
        if chosen is not None:
            field = self._retyped(field, _arrow_type(chosen), str(chosen))
        return field.with_type(map_children(field.type, pointer, self._field)) if field.type.num_fields else field

    def _retyped(self, field: pa.Field, kind: pa.DataType, name: str) -> pa.Field:
        import pyarrow as pa

        from cdm_jsonl.schema.fields import holds_json, map_children

        metadata = {key.decode(): value for key, value in (field.metadata or {}).items()}
        metadata.pop(RETYPED_KEY, None)
        if holds_json(field):
            del metadata[LABEL_KEY]
        if name == "json":
            return pa.field(field.name, kind, field.nullable, metadata | {LABEL_KEY: "json"})
        if kind.num_fields:
            kind = map_children(kind, "", lambda child, _: self._retyped(child, child.type, str(child.type)))
            return pa.field(field.name, kind, field.nullable, metadata)
        return pa.field(field.name, kind, field.nullable or self._has_null_values, metadata | {RETYPED_KEY: name})


def _pointer(column: object) -> str:
    if not isinstance(column, str):
        raise TypeError(f"A key of column_types is a column's name or a pointer, not {column!r}")
    return column if column.startswith("/") else join_pointer("", column)


def _arrow_type(given: object) -> pa.DataType:
    import pyarrow as pa

    from cdm_jsonl.schema.type_names import parse_type

    if isinstance(given, str):
        return parse_type(_OWN_NAMES.get(given, given))
    if not isinstance(given, pa.DataType):
        raise TypeError(f'A type in column_types is a pyarrow type or a name such as "int64", not {given!r}')
    return given
