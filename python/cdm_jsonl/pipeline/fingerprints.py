"""Hashes of the rules that decide an entity's rows, by which a run knows that they have changed.

Stored datasets hold these hashes, so the same rules must give the same hash in every release.
"""

import hashlib
import json
from typing import Any

from cdm_jsonl.dataset.log import Fingerprint
from cdm_jsonl.options import SETTINGS
from cdm_jsonl.pipeline.plan import Plan

# Format 1 hashed these even at their defaults. Never add to them: any other option counts only once it is set.
_FORMAT_1_DEFAULTS: dict[str, object] = {
    "encoding": None,
    "framing": "lines",
    "ignore_formats": [],
    "json_fallback": False,
    "match_keys": "exact",
    "max_line_bytes": 2**28,
    "provenance": False,
    "prune": [],
    "prune_invalid": False,
    "threads": None,
    "undeclared_fields": "drop",
}


def fingerprint(plan: Plan, table: str) -> Fingerprint:
    entity, settings = plan.entities[table], plan.settings
    outputs = {
        name: [(column.name, str(column.type), column.nullable) for column in schema]
        for name, schema in plan.output_schemas.items()
        if name == table or table in plan.transforms
    }
    options = {
        **_FORMAT_1_DEFAULTS,
        **_set_options(plan),
        "format": settings.loader_file_format,
        "unique_key": settings.unique_keys.get(table),
    }
    code = [source.replace(b"\r\n", b"\n").hex() for source in plan.transform_sources.get(table, ())]
    return Fingerprint(table, _hash([entity.jsonschema, entity.referenced, outputs]), _hash(options), _hash(code))


def _set_options(plan: Plan) -> dict[str, Any]:
    """Those that shape rows and are not at their defaults."""
    found = {}
    for name, option in SETTINGS.items():
        value = getattr(plan.settings, name)
        if option.shapes_rows and value != option.resolve(None):
            found[name] = sorted(value) if option.is_list else value
    return found


def _hash(value: object) -> str:
    # Through JSON first, which makes every key a string, so that they can be sorted.
    return hashlib.sha256(json.dumps(json.loads(json.dumps(value)), sort_keys=True).encode()).hexdigest()[:32]
