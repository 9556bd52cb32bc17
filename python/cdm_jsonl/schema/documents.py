"""A schema as the user gives it, to a JSON Schema document, to the engine's compiled form."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Unpack

from cdm_jsonl._native import Schema
from cdm_jsonl.errors import InvalidJsonlEntitySchemaError
from cdm_jsonl.files.disk import absolute_path, user_path
from cdm_jsonl.files.urls import is_url, public_name
from cdm_jsonl.options import LayoutOptions, Options, resolve, takes
from cdm_jsonl.schema.column_types import ColumnTypes
from cdm_jsonl.schema.keywords import subschemas
from cdm_jsonl.schema.sharing import refuse_repetition
from cdm_jsonl.schema.unchecked import HOW_TO_WRITE, Unchecked, check_ignore_formats, find_unchecked, refuse_non_schema

if TYPE_CHECKING:
    import pyarrow as pa

type SchemaLike = Any
"""A dict, a location, a `pa.Schema`, or whatever pydantic's `TypeAdapter` takes, which no annotation can say."""

_NAMED_IN_PYTHON = re.compile(r"(.+\.py|[\w.]+):\w+")


class ArrowSchema(Protocol):
    """For `pa.schema(...)`."""

    def __arrow_c_schema__(self) -> object: ...


class LoadedSchema(NamedTuple):
    jsonschema: Any
    """The document, as `json.loads` would give it. Stored datasets hash it, so it is never adjusted."""
    compiled: Schema
    """What records are checked against."""
    columns: Schema
    """What the layout comes from. It differs from `compiled` only for a model."""
    referenced: list[Any]
    """The neighbouring files that its `$ref`s led to, in order of their URIs."""
    unchecked: Sequence[Unchecked] = ()
    record_check: Callable[[str], str | None] | None = None
    """A model's own verdict on the JSON text of a valid record, where `compiled` cannot give it."""
    given_columns: pa.Schema | None = None
    """The layout, if the schema was given as one."""

    def layout(self, options: Options, types: ColumnTypes | None = None) -> ArrowSchema:
        """The table's columns. Raises E4 or E5 if it has none.

        A caller that gives its own `types` has other columns for them too, and refuses the unused ones itself.
        """
        chosen = types or ColumnTypes(options, options["column_types"])
        columns = self.given_columns
        if columns is None:
            columns = self.columns.layout(
                json_fallback=options["json_fallback"],
                prune=options["prune"],
                prune_invalid=options["prune_invalid"],
                retyped=chosen.pointers,
            )
        typed: ArrowSchema = chosen.apply(columns)
        if types is None:
            chosen.refuse_unused()
        return typed

    def property_names(self) -> set[str]:
        """At any depth."""
        schemas = (schema for each in (self.jsonschema, *self.referenced) for _, schema in subschemas(each))
        return {str(name) for schema in schemas for name in schema.get("properties", ())}


def load_schema(
    schema: SchemaLike, ignore_formats: Collection[str] = (), *, require_dialect: bool = False
) -> LoadedSchema:
    """Check and compile any `SchemaLike`. Raises E2 to E4."""
    check_ignore_formats(ignore_formats)
    if module := _module_of(schema):
        from cdm_jsonl.files.user_modules import load_named

        schema = load_named(f"{user_path(module)}:{os.fspath(schema).rpartition(':')[2]}")
    if hasattr(schema, "__arrow_c_schema__") and not isinstance(schema, type):
        return _load_arrow(schema, ignore_formats)
    neighbours: dict[str, Any] = {}

    def read_neighbour(uri: str) -> Any:
        neighbours[uri] = _read_uri(uri)
        return neighbours[uri]

    path = None
    if isinstance(schema, str | os.PathLike):
        document, rules, path = _read_location(os.fspath(schema))
    elif isinstance(schema, Mapping):
        document = rules = dict(schema)
        try:
            refuse_repetition(document)
        except (ValueError, RecursionError) as error:
            raise InvalidJsonlEntitySchemaError(f"The schema cannot be used: {error}") from None
    else:
        return _load_model(schema, ignore_formats)
    if isinstance(rules, dict) and "$schema" not in rules and not require_dialect:
        refuse_non_schema(rules)
    compiled = Schema(
        _to_json(rules),
        require_dialect=require_dialect,
        ignore_formats=ignore_formats,
        base_uri=path.as_uri() if path else None,
        read_reference=(lambda uri: _to_json(read_neighbour(uri))) if path else None,
    )
    referenced = [neighbours[uri] for uri in sorted(neighbours)]
    return LoadedSchema(document, compiled, compiled, referenced, find_unchecked(rules, referenced))


def load_inferred(text: str, ignore_formats: Collection[str] = ()) -> LoadedSchema:
    """A schema that the engine wrote, which needs none of the care that a user's does."""
    compiled = Schema(text, ignore_formats=ignore_formats)
    return LoadedSchema(json.loads(text), compiled, compiled, [])


def _module_of(schema: SchemaLike) -> str | None:
    """For `models.py:Name`."""
    location = os.fspath(schema) if isinstance(schema, str | os.PathLike) else ""
    named = _NAMED_IN_PYTHON.fullmatch(location)
    return named[1] if named and not is_url(location) and not Path(location).exists() else None


def _load_arrow(schema: ArrowSchema, ignore_formats: Collection[str]) -> LoadedSchema:
    import pyarrow as pa

    from cdm_jsonl.schema.arrow_schemas import rules_for

    columns = pa.schema(schema)
    rules = rules_for(columns)
    compiled = Schema(_to_json(rules), ignore_formats=ignore_formats)
    document = rules | {"arrowTypes": [str(field.type) for field in columns]}
    return LoadedSchema(document, compiled, compiled, [], given_columns=columns)


def _load_model(model: Any, ignore_formats: Collection[str]) -> LoadedSchema:
    from cdm_jsonl.schema.models import read_model

    document, rules, columns, record_check = read_model(model)
    compiled = Schema(_to_json(rules), ignore_formats=ignore_formats)
    layout = compiled if columns == rules else Schema(_to_json(columns), ignore_formats=ignore_formats)
    return LoadedSchema(document, compiled, layout, [], record_check=record_check)


@takes(LayoutOptions)
def convert_schema_to_pyarrow(schema: SchemaLike, **options: Unpack[LayoutOptions]) -> pa.Schema:
    """The columns that `schema` gives. Raises E4 or E5 if it has no table layout."""
    import pyarrow as pa

    return pa.schema(load_schema(schema).layout(resolve(options)))


def schema_files(schema: SchemaLike | None) -> list[str]:
    """The file that holds it, if any, for an output to keep clear of."""
    if not isinstance(schema, str | os.PathLike):
        return []
    return [str(user_path(_module_of(schema) or _split_pointer(os.fspath(schema))[0]))]


def _split_pointer(location: str) -> tuple[str, str]:
    if "#" not in location or Path(location).is_file():
        return location, ""
    file, _, pointer = location.rpartition("#")
    return file, pointer


def _read_location(location: str) -> tuple[Any, Any, Path]:
    """The document to hash, the one to compile, and the file."""
    if is_url(location):
        raise ValueError(f"Schemas are never fetched: download {public_name(location)} and give its path")
    if location.lstrip().startswith(('{"', "{\n", "{ ")):
        raise ValueError("The schema is JSON text, but a string must be a path: save it to a file, or give a dict")
    file, pointer = _split_pointer(location)
    path = Path(absolute_path(str(user_path(file))))  # its neighbours are those of a link, not of the target
    if not path.exists():
        raise FileNotFoundError(f"No such schema file: {file}")
    document = _read_file(path)
    if not isinstance(document, dict | bool):
        raise InvalidJsonlEntitySchemaError(
            f"{file} is not a JSON Schema: it holds a {type(document).__name__}. {HOW_TO_WRITE}"
        )
    if pointer or (isinstance(document, dict) and ("openapi" in document or "swagger" in document)):
        from cdm_jsonl.schema.openapi import extract_schema

        try:
            identity, rules = extract_schema(document, path.as_uri(), pointer, _read_uri)
        except RecursionError:
            raise InvalidJsonlEntitySchemaError(f"{file} nests without end: use $ref, not a YAML alias") from None
        if isinstance(document, dict) and "$schema" not in document:
            refuse_non_schema(rules)  # as when the pointer stops a step short
        return identity, rules, path
    return document, document, path


def _read_uri(uri: str) -> Any:
    return _read_file(Path.from_uri(uri))


def _read_file(path: Path) -> Any:
    content = path.read_bytes()
    try:
        if path.suffix.lower() in {".yaml", ".yml"}:
            from cdm_jsonl.schema.yaml_documents import load_yaml

            return load_yaml(content)
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        is_data = isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"
        advice = f". It looks like JSON Lines. {HOW_TO_WRITE}" if is_data else ""
        raise InvalidJsonlEntitySchemaError(f"Cannot parse the schema file {path}: {error}{advice}") from None


def _to_json(document: Any) -> str:
    try:
        return json.dumps(document, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidJsonlEntitySchemaError(f"The schema is not JSON: {error}") from None
