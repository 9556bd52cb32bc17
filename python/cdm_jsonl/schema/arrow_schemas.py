"""The JSON Schema that an Arrow schema stands for: each column's type, and `required` for one that is not nullable."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from cdm_jsonl.schema.fields import is_list, is_retyped, label_of

_JSON_TYPES = {"boolean", "integer", "number", "string"}
# The formats are unknown, so the column judges them. They tell `null_values` that the field is not plain text.
_SCALARS = [
    (pa.types.is_boolean, ["boolean"], None),
    (pa.types.is_integer, ["integer"], None),
    (pa.types.is_floating, ["number"], None),
    (pa.types.is_decimal, ["number", "string"], "decimal"),
    (pa.types.is_date, ["string"], "date"),
    (pa.types.is_temporal, ["string"], "iso-8601"),
]


def rules_for(columns: pa.Schema) -> dict[str, Any]:
    return {"type": "object", **_members(columns)}


def _members(fields: Iterable[pa.Field]) -> dict[str, Any]:
    rules: dict[str, Any] = {"properties": {}, "required": []}
    for field in fields:
        if label_of(field) == "additionalProperties":
            rules["additionalProperties"] = _value(field.type.item_field)
        else:
            rules["properties"][field.name] = _value(field)
            rules["required"] += [] if field.nullable or field.name in rules["required"] else [field.name]
    return rules


def _value(field: pa.Field) -> dict[str, Any]:
    rules = _nested(field.type) if field.type.num_fields else _scalar(field)
    if "type" in rules:
        rules["type"] = sorted({*rules["type"], *(["null"] if field.nullable else [])})
    return rules


def _scalar(field: pa.Field) -> dict[str, Any]:
    """A column of a table that this package made says which JSON types it was made from."""
    labelled = {part.partition(" ")[0] for part in label_of(field).split(" | ") if part}
    if not labelled <= _JSON_TYPES or (is_retyped(field) and not labelled):
        return {}
    types, own_format = next(((types, name) for test, types, name in _SCALARS if test(field.type)), (["string"], None))
    return {"type": labelled or types, **({"format": own_format} if own_format else {})}


def _nested(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_map(kind):
        return {"type": ["object"], "additionalProperties": _value(kind.item_field)}
    if is_list(kind):
        return {"type": ["array"], "items": _value(kind.value_field)}
    if not pa.types.is_struct(kind):  # the engine names a type that it cannot store
        return {}
    if kind.names == [f"item_{index}" for index in range(kind.num_fields)]:
        return {"type": ["array", "object"], "prefixItems": list(map(_value, kind)), **_members(kind)}
    # `_value` and `_items` take the scalars and the list of a union.
    rules = {"type": ["object"], **_members(kind)}
    for branch in (_value(field) for field in kind if field.name in ("_value", "_items")):
        rules = branch | rules | {"type": [*rules["type"], *branch.get("type", ())]}
    return rules
