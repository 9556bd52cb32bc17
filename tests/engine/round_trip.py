"""Compares stored rows with the records that they came from."""

import base64
import json

import pyarrow as pa


def assert_nothing_lost(records, table):
    """Every value under a column is in the table, unaltered. Returns how many values had no column."""
    row = pa.field("", pa.struct(table.schema))
    return sum(_compare(item, stored, row, "") for item, stored in zip(records, table.to_pylist(), strict=True))


def _compare(value, stored, field, path):
    kind = field.type
    if value is None:
        assert stored is None, path
    elif (field.metadata or {}).get(b"jsonschema_type") == b"json":
        assert json.dumps(json.loads(stored)) == json.dumps(value), path
    elif pa.types.is_struct(kind):
        if isinstance(value, list) and "_items" not in stored:
            value = {f"item_{n}": item for n, item in enumerate(value)}
            assert value.keys() <= stored.keys(), path
        elif not isinstance(value, dict):
            value = {"_items" if isinstance(value, list) else "_value": value}
            assert value.keys() <= stored.keys(), path
        elif stored.get("_additional") is not None:
            others = {key: value[key] for key, _ in stored["_additional"]}
            value = {key: item for key, item in value.items() if key not in others} | {"_additional": others}
        # A field that only another branch of a union declares is null, and is counted with those that have no column.
        held = [child for child in kind if stored[child.name] is not None or value.get(child.name) is None]
        below = (_compare(value.get(child.name), stored[child.name], child, f"{path}/{child.name}") for child in held)
        return sum(below) + len(value.keys() - {child.name for child in held})
    elif pa.types.is_map(kind):
        assert [key for key, _ in stored] == list(value), path
        return sum(_compare(value[key], item, kind.item_field, f"{path}/{key}") for key, item in stored)
    elif pa.types.is_list(kind):
        return sum(_compare(*pair, kind.value_field, f"{path}/*") for pair in zip(value, stored, strict=True))
    elif pa.types.is_date(kind):
        assert stored.isoformat() == value, path
    elif pa.types.is_binary(kind):
        assert stored == base64.b64decode(value), path
    elif pa.types.is_string(kind) and not isinstance(value, str):
        assert stored == json.dumps(value), path
    else:
        assert stored == (float(value) if pa.types.is_floating(kind) else value), path
        assert isinstance(stored, bool) == isinstance(value, bool), path
    return 0
