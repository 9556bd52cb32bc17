"""A schema as the user gives it, to a JSON Schema document, to the engine's compiled form."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from cdm_jsonl import _native
from cdm_jsonl.disk import absolute_path, user_path
from cdm_jsonl.errors import InvalidJsonlEntitySchemaError
from cdm_jsonl.options import as_names
from cdm_jsonl.storage import is_url, public_name

if TYPE_CHECKING:
    import pyarrow as pa
    import pydantic

SchemaLike: TypeAlias = "Mapping[str, Any] | str | os.PathLike[str] | type[pydantic.BaseModel]"


class LoadedSchema(NamedTuple):
    document: Any
    """The JSON Schema, as `json.loads` would give it."""
    compiled: _native.Schema


def load_schema(
    schema: SchemaLike,
    *,
    require_dialect: bool = False,
    ignore_formats: Collection[str] = (),
    references: dict[str, Any] | None = None,
) -> LoadedSchema:
    """Check and compile a dict, a JSON or YAML file, `file#/pointer` or a pydantic model. Raises E2 to E4.

    `references`, if given, is filled with each neighbouring file that a `$ref` led to, by URI.
    """
    neighbours = {} if references is None else references

    def read_neighbour(uri: str) -> Any:
        neighbours[uri] = _read_uri(uri)
        return neighbours[uri]

    path = None
    if isinstance(schema, str | os.PathLike):
        document, path = _read_location(os.fspath(schema))
    elif isinstance(schema, Mapping):
        document = dict(schema)
    elif hasattr(schema, "model_json_schema"):
        document = schema.model_json_schema()
    else:
        raise TypeError(
            f"A schema is a dict, the path of a JSON or YAML file, or a pydantic model, not {type(schema).__name__}"
        )
    compiled = _native.Schema(
        _to_json(document),
        require_dialect=require_dialect,
        ignore_formats=as_names(ignore_formats),
        base_uri=path.as_uri() if path else None,
        read_reference=(lambda uri: _to_json(read_neighbour(uri))) if path else None,
    )
    return LoadedSchema(document, compiled)


def convert_schema_to_pyarrow(
    schema: SchemaLike, *, json_fallback: bool = True, prune: Collection[str] = (), prune_invalid: bool = False
) -> pa.Schema:
    """The columns that `schema` gives. Raises E4 or E5 if it has no table layout."""
    import pyarrow as pa

    compiled = load_schema(schema).compiled
    return pa.schema(compiled.layout(json_fallback=json_fallback, prune=as_names(prune), prune_invalid=prune_invalid))


def _read_location(location: str) -> tuple[Any, Path]:
    if is_url(location):
        raise ValueError(f"Schemas are never fetched: download {public_name(location)} and give its path")
    if location.lstrip().startswith(('{"', "{\n", "{ ")):
        raise ValueError("The schema is JSON text, but a string must be a path: save it to a file, or give a dict")
    file, pointer = location, ""
    if "#" in location and not Path(location).is_file():
        file, _, pointer = location.rpartition("#")
    path = Path(absolute_path(str(user_path(file))))  # its neighbours are those of a link, not of the target
    if not path.exists():
        raise FileNotFoundError(f"No such schema file: {file}")
    document = _read_file(path)
    if not isinstance(document, dict | bool):
        raise InvalidJsonlEntitySchemaError(f"{file} is not a JSON Schema: it holds a {type(document).__name__}")
    if pointer or (isinstance(document, dict) and ("openapi" in document or "swagger" in document)):
        from cdm_jsonl.openapi import extract_schema

        try:
            document = extract_schema(document, path.as_uri(), pointer, _read_uri)
        except RecursionError:
            raise InvalidJsonlEntitySchemaError(f"{file} nests without end: use $ref, not a YAML alias") from None
    return document, path


def _read_uri(uri: str) -> Any:
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    return _read_file(Path(url2pathname(urlsplit(uri).path)))


def _read_file(path: Path) -> Any:
    content = path.read_bytes()
    try:
        if path.suffix.lower() in {".yaml", ".yml"}:
            from cdm_jsonl.yaml_documents import load_yaml

            return load_yaml(content)
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidJsonlEntitySchemaError(f"Cannot parse the schema file {path}: {error}") from None


def _to_json(document: Any) -> str:
    try:
        return json.dumps(document, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidJsonlEntitySchemaError(f"The schema is not JSON: {error}") from None
