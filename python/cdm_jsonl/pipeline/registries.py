"""The four registries that settings name, loaded from the user's modules and checked for their form."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from cdm_jsonl._native import REJECTED, check_table_name
from cdm_jsonl.errors import InvalidEntitySchemasRegistryError
from cdm_jsonl.files.user_modules import UserModules, names_a_path
from cdm_jsonl.pipeline.preprocessors import FilePreprocessFn

_KEYWORDS_OF_A_DEFINITIONS_FILE = {"$schema", "$id", "id", "$comment", "title", "description", "$defs", "definitions"}


def _named_entries(kind: str, origin: str, entries: object) -> dict[str, Any]:
    if not isinstance(entries, Mapping):
        raise TypeError(f"{origin} must be a dictionary, not {type(entries).__name__}")
    if not entries:
        raise ValueError(f"{origin} should have at least 1 item")
    named = {}
    for key, entry in entries.items():
        if not isinstance(key, str) or not key.strip():
            raise ValueError(f"{kind} keys must be non-empty table names, not {key!r}")
        name = key.strip()
        if name == REJECTED:
            raise ValueError(
                f"{kind} cannot use reserved table name '_rejected'; "
                "'_rejected' is reserved for pipeline error records."
            )
        if name in named:
            raise ValueError(f"{origin} names the table {name!r} twice")
        check_table_name(name)
        named[name] = entry
    return named


def _require(kind: str, entries: Mapping[str, Any], is_valid: Callable[[Any], bool], expected: str) -> None:
    for name, entry in entries.items():
        if not is_valid(entry):
            raise ValueError(f"{kind} entry {name!r} must be {expected}, not {type(entry).__name__}")


def load_transforms(modules: UserModules, location: str | None) -> dict[str, Callable[[Any], Any]]:
    if location is None:
        return {}
    entries = modules.attribute(location, "TABLE_TRANSFORMS")
    transforms = _named_entries("TransformRegistry", f"{location}.TABLE_TRANSFORMS", entries)
    _require("TransformRegistry", transforms, callable, "callable")
    return transforms


def load_output_schemas(modules: UserModules, location: str | None) -> dict[str, pa.Schema]:
    if location is None:
        return {}
    entries = modules.attribute(location, "OUTPUT_SCHEMAS")
    schemas = _named_entries("ArrowSchemaRegistry", f"{location}.OUTPUT_SCHEMAS", entries)
    _require("ArrowSchemaRegistry", schemas, lambda schema: isinstance(schema, pa.Schema), "a pyarrow.Schema")
    return schemas


def load_preprocessors(
    modules: UserModules, location: str | None
) -> tuple[FilePreprocessFn, ...] | dict[str, tuple[FilePreprocessFn, ...]]:
    """One chain for all entities, or a chain for each of some."""
    if location is None:
        return {}
    origin = f"{location}.FILE_PREPROCESSORS"
    entries = modules.attribute(location, "FILE_PREPROCESSORS")
    if isinstance(entries, Mapping):
        return {name: _chain(chain) for name, chain in _named_entries("PreprocessorRegistry", origin, entries).items()}
    if not isinstance(entries, Sequence) or isinstance(entries, str | bytes):
        raise TypeError(f"{origin} must be a dictionary or a sequence of callables, not {type(entries).__name__}")
    return _chain(entries)


def _chain(entry: Any) -> tuple[FilePreprocessFn, ...]:
    chain = tuple(entry) if isinstance(entry, Sequence) else (entry,)
    if not chain:
        raise ValueError("PreprocessorRegistry: a sequence of pre-processors should have at least 1 item")
    if not all(map(callable, chain)):
        raise ValueError(f"PreprocessorRegistry entries must be callable, not {entry!r}")
    return chain


def load_entity_documents(modules: UserModules, location: str | Mapping[str, Any]) -> dict[str, Any]:
    """In name order, which is the order of loading."""
    entries: object
    try:
        if isinstance(location, Mapping):
            origin, entries = "entity_schemas", location
            if isinstance(location.get("$schema"), str):
                raise ValueError("entity_schemas is one schema: give a dict of table name to schema")
        elif names_a_path(location) and not location.endswith(".py"):
            origin, entries = f"The folder of <table>.json schemas, {location},", _schema_files(Path(location))
        else:
            origin, entries = f"{location}.ENTITY_SCHEMAS", modules.attribute(location, "ENTITY_SCHEMAS")
    except Exception as error:  # a user's module can raise anything
        subject = "the entity schemas" if isinstance(location, Mapping) else location
        raise InvalidEntitySchemasRegistryError(f"Cannot load {subject}: {type(error).__name__}: {error}") from error
    try:
        return dict(sorted(_named_entries("SchemaRegistry", origin, entries).items()))
    except (TypeError, ValueError) as error:
        raise InvalidEntitySchemasRegistryError(str(error)) from None


def _schema_files(folder: Path) -> dict[str, Path]:
    if folder.is_file():
        raise NotADirectoryError("give the folder that holds <table>.json, not the file")
    paths = [path for path in folder.iterdir() if path.suffix.lower() == ".json" and not path.name.startswith(".")]
    return {path.stem: path for path in paths if not _holds_only_definitions(path)}


def _holds_only_definitions(path: Path) -> bool:
    try:
        keywords = set(json.loads(path.read_bytes()))
    except TypeError, ValueError, RecursionError:
        return False  # compiling it gives the better message
    return bool(keywords & {"$defs", "definitions"}) and keywords <= _KEYWORDS_OF_A_DEFINITIONS_FILE
