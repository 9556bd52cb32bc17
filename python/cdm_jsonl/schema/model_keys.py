"""The other keys under which a model's field may be written: its name, and each of its aliases."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from cdm_jsonl.schema.keywords import subschemas

ALIASES = "x-cdm-aliases"
"""The engine reads these keys as the property whose schema lists them."""


def keys_of(name: str, field: Mapping[str, Any]) -> list[str]:
    """Of a field in a core schema, in the order in which pydantic picks the property's name."""
    alias = field.get("validation_alias", name)
    paths = [[alias]] if isinstance(alias, str) else [path for path in alias if isinstance(path, list)]
    keys = [path[0] for path in paths if len(path) == 1]
    return list(dict.fromkeys([*keys, name, field.get("serialization_alias", name)]))


def note_aliases(properties: dict[str, Any], keys: list[str]) -> None:
    declared = next((key for key in keys if key in properties), None)
    if declared is not None and (others := [key for key in keys if key not in properties]):
        properties[declared] = {**properties[declared], ALIASES: others}


def accept_aliases_in_text(document: Any) -> None:
    """Keys in a JSON text column stay as they were written, so a model that may land in one must take any of them."""
    definitions = {f"#/$defs/{name}": schema for name, schema in document.get("$defs", {}).items()}
    if not any(ALIASES in schema for _, schema in subschemas(document)):
        return
    edges = {reference: _references([schema]) for reference, schema in definitions.items()}
    recursive = {reference for reference in edges if reference in _reachable(edges[reference], edges)}
    unions = [schema for _, schema in subschemas(document) if _is_union(schema)]
    for reference in _reachable(recursive | _references(unions), edges) & definitions.keys():
        _accept_aliases(definitions[reference])


def _is_union(schema: dict[str, Any]) -> bool:
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return sum(branch != {"type": "null"} for branch in branches) > 1


def _references(schemas: Iterable[Any]) -> set[str]:
    return {each["$ref"] for schema in schemas for _, each in subschemas(schema) if "$ref" in each}


def _reachable(start: set[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = edges.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def _accept_aliases(model: dict[str, Any]) -> None:
    for name, schema in model.get("properties", {}).items():
        if not isinstance(schema, dict) or ALIASES not in schema:
            continue
        # As properties, they would be fields of their own.
        pattern = f"^(?:{'|'.join(map(re.escape, schema[ALIASES]))})$"
        model.setdefault("patternProperties", {})[pattern] = {key: schema[key] for key in schema if key != ALIASES}
        if name in model.get("required", ()):
            model["required"].remove(name)
            has_alias = {"anyOf": [{"required": [alias]} for alias in schema[ALIASES]]}
            model.setdefault("allOf", []).append({"if": has_alias, "else": {"required": [name]}})
