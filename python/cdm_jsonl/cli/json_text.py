"""JSON laid out for a person to edit: what fits on one line stays on one line."""

import json
from typing import Any

WIDTH = 100


def format_json(value: Any, indent: str = "", prefix: str = "") -> str:
    flat = _flat(value)
    fits = len(indent + prefix + flat) < WIDTH and not (isinstance(value, dict) and "properties" in value)
    if fits or not value or not isinstance(value, dict | list):
        return indent + prefix + flat
    if isinstance(value, dict):
        members = [format_json(item, f"{indent}  ", f"{_flat(key)}: ") for key, item in value.items()]
    else:
        members = [format_json(item, f"{indent}  ") for item in value]
    return f"{indent}{prefix}{flat[0]}\n" + ",\n".join(members) + f"\n{indent}{flat[-1]}"


def _flat(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
