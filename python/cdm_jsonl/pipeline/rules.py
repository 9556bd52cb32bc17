"""The rules that decide an entity's rows, as the log keeps them. A file is outdated once they are no longer in force.

The same rules must get the same id in every release, so an option counts only when it is not at its default.
"""

import ast
import hashlib
import json
from typing import Any

from cdm_jsonl.dataset.state import Rules
from cdm_jsonl.options import SETTINGS
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.schema.keywords import COMMENTARY, subschemas


def rules_of(plan: Plan, table: str) -> Rules:
    entity, settings = plan.entities[table], plan.settings
    options = set_options(plan)
    if not settings.use_pyarrow:  # the other formats all have the same parts
        options["loader_file_format"] = settings.loader_file_format
    by_table = options.pop("column_types", {})
    if own := {name: types for name, types in by_table.items() if name == table or table in plan.transforms}:
        options["column_types"] = own
    if table in settings.unique_keys:
        options["unique_key"] = settings.unique_keys[table]
    code = [_without_layout(source) for source in plan.transform_sources.get(table, ())]
    content = {
        "schemas": [entity.jsonschema, *entity.referenced],
        "output_schemas": output_columns(plan, table),
        "options": options,
        "transform": hash_of(code) if code else None,
    }
    significant = json.loads(json.dumps(content))
    for document in significant["schemas"]:
        for _, schema in subschemas(document):
            for keyword in [word for word in schema if word in COMMENTARY or word.startswith("x-")]:
                del schema[keyword]
    return Rules(hash_of(significant)[:16], content)


def output_columns(plan: Plan, table: str) -> dict[str, Any]:
    """Of the entries in OUTPUT_SCHEMAS that the entity can write to."""
    return {
        name: [(column.name, str(column.type), column.nullable) for column in schema]
        for name, schema in plan.output_schemas.items()
        if name == table or table in plan.transforms
    }


def set_options(plan: Plan) -> dict[str, Any]:
    """Those that shape rows and are not at their defaults."""
    found = {}
    for name, option in SETTINGS.items():
        value = getattr(plan.settings, name)
        if option.shapes_rows and value != option.resolve(None):
            found[name] = sorted(value) if option.is_list else value
    return found


def hash_of(value: object) -> str:
    # Through JSON first, which makes every key a string, so that they can be sorted.
    return hashlib.sha256(json.dumps(json.loads(json.dumps(value)), sort_keys=True).encode()).hexdigest()[:32]


def _without_layout(source: bytes) -> str:
    """Python code without its comments and docstrings, spelt in one way."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # a notebook's function has only its instructions
        return source.hex()
    for node in ast.walk(tree):
        has_body = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        if has_body and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return ast.unparse(tree)
