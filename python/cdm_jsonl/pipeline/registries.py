"""The four registries that settings name, loaded and checked before any data is read."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import pyarrow as pa

from cdm_jsonl import _native
from cdm_jsonl.errors import (
    InvalidEntitySchemasRegistryError,
    JsonlJsonschemaError,
    UnresolvableJsonlSchemaRefError,
    UnsupportedJsonlArrowSchemaError,
)
from cdm_jsonl.pipeline.transforms import takes_batches, takes_records
from cdm_jsonl.result import REJECTED
from cdm_jsonl.schemas import load_schema
from cdm_jsonl.user_modules import UserModules, names_a_path, source_code

if TYPE_CHECKING:
    from cdm_jsonl.pipeline.preprocessors import FilePreprocessFn
    from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings

T = TypeVar("T")

_KEYWORDS_OF_A_DEFINITIONS_FILE = {"$schema", "$id", "id", "$comment", "title", "description", "$defs", "definitions"}


@dataclass(frozen=True)
class Registry(Generic[T]):
    """Table name to entry, in a read-only `registry`."""

    registry: Mapping[str, T]

    @classmethod
    def read_only(cls, entries: Mapping[str, T]) -> Self:
        return cls(MappingProxyType(entries))

    @classmethod
    def unless_empty(cls, entries: Mapping[str, T]) -> Self | None:
        return cls.read_only(entries) if entries else None


@dataclass(frozen=True)
class ValidatedSchema:
    jsonschema: dict[str, Any]
    referenced: list[Any]
    """The neighbouring files that it refers to."""
    compiled: _native.Schema


class Registries:
    """Raises E1 to E5 for the entity schemas; ImportError, TypeError or ValueError for the other three."""

    def __init__(self, settings: JsonlJsonschemaIngestSettings) -> None:
        modules = UserModules()
        chains = _load_preprocessors(modules, settings.preprocessors_module)
        self.transforms = _load_transforms(modules, settings.transforms_module)
        self.output_schemas = _load_output_schemas(
            modules, settings.output_schemas_module if settings.use_pyarrow else None
        )
        documents = _load_entity_documents(modules, settings.entity_schemas)

        failures: dict[str, JsonlJsonschemaError] = {}
        self.entities = _compile(documents, settings.ignore_formats, failures)
        self.shared_preprocessors = chains if isinstance(chains, tuple) else ()
        self.preprocessors = dict.fromkeys(documents, chains) if isinstance(chains, tuple) else chains
        named_in: dict[str, Mapping[str, object]] = {
            "preprocessors_module": self.preprocessors,
            "transforms_module": self.transforms,
            "unique_keys": settings.unique_keys,
        }
        for setting, names in named_in.items():
            if unknown := sorted(set(names) - set(documents)):
                raise ValueError(f"Unknown table names in {setting}: {', '.join(unknown)}")

        self.tables = (self.output_schemas | self._lay_out(settings, failures)) if settings.use_pyarrow else {}
        if failures:
            raise _conversion_error(failures)
        self.transform_sources = {
            name: source_code(modules.load(settings.transforms_module or ""), transform)
            for name, transform in self.transforms.items()
        }
        self._engine_options = settings.engine_options
        self._engine_entities = [self._engine_entity(name, settings) for name in self.entities]
        self.job = self.new_job()

    def new_job(self, column_name: Callable[[str], str] | None = None) -> _native.Job:
        """A job whose entities are in the order of `entities`."""
        return _native.Job(self._engine_entities, self.tables, self._engine_options, column_name=column_name)

    def _lay_out(
        self, settings: JsonlJsonschemaIngestSettings, failures: dict[str, JsonlJsonschemaError]
    ) -> dict[str, pa.Schema]:
        layouts = {}
        for name, schema in self.entities.items():
            given = self.output_schemas.get(name)
            # An output schema that only repeats the entity's layout, as a preset's does, loses pruned fields with it.
            follows_pruning = given is not None and settings.prune and _is_layout_of(schema, given)
            if (name in self.transforms or given is not None) and not follows_pruning:
                continue
            try:
                layout = schema.compiled.layout(
                    json_fallback=settings.json_fallback, prune=settings.prune, prune_invalid=settings.prune_invalid
                )
                layouts[name] = pa.schema(layout)
            except JsonlJsonschemaError as error:
                failures[name] = error
        return layouts

    def _engine_entity(self, name: str, settings: JsonlJsonschemaIngestSettings) -> _native.Entity:
        transform = self.transforms.get(name)
        if not settings.use_pyarrow and not takes_records(transform):
            raise ValueError(
                f"The batch transform of {name!r} makes Arrow tables, so loader_file_format cannot be jsonl"
            )
        # A batch does not say which line each row came from, nor hold the fields that have no column.
        needs_records = not settings.use_pyarrow or settings.provenance or settings.undeclared_fields != "drop"
        by_batch = takes_batches(transform) and not (needs_records and takes_records(transform))
        return _native.Entity(
            name,
            self.entities[name].compiled,
            unique_key=settings.unique_keys.get(name, ()),
            transform=None if by_batch else transform,
            batch_transform=transform if by_batch else None,
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _is_layout_of(schema: ValidatedSchema, columns: pa.Schema) -> bool:
    try:
        return bool(columns.equals(pa.schema(schema.compiled.layout(json_fallback=False)), check_metadata=True))
    except JsonlJsonschemaError:
        return False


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
        _native.check_table_name(name)
        named[name] = entry
    return named


def _require(kind: str, entries: Mapping[str, Any], is_valid: Callable[[Any], bool], expected: str) -> None:
    for name, entry in entries.items():
        if not is_valid(entry):
            raise ValueError(f"{kind} entry {name!r} must be {expected}, not {type(entry).__name__}")


def _load_transforms(modules: UserModules, location: str | None) -> dict[str, Callable[[Any], Any]]:
    if location is None:
        return {}
    entries = modules.attribute(location, "TABLE_TRANSFORMS")
    transforms = _named_entries("TransformRegistry", f"{location}.TABLE_TRANSFORMS", entries)
    _require("TransformRegistry", transforms, callable, "callable")
    return transforms


def _load_output_schemas(modules: UserModules, location: str | None) -> dict[str, pa.Schema]:
    if location is None:
        return {}
    entries = modules.attribute(location, "OUTPUT_SCHEMAS")
    schemas = _named_entries("ArrowSchemaRegistry", f"{location}.OUTPUT_SCHEMAS", entries)
    _require("ArrowSchemaRegistry", schemas, lambda schema: isinstance(schema, pa.Schema), "a pyarrow.Schema")
    return schemas


def _load_preprocessors(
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


def _load_entity_documents(modules: UserModules, location: str | Mapping[str, Any]) -> dict[str, Any]:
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
    except (TypeError, ValueError, RecursionError):
        return False  # compiling it gives the better message
    return bool(keywords & {"$defs", "definitions"}) and keywords <= _KEYWORDS_OF_A_DEFINITIONS_FILE


def _compile(
    documents: Mapping[str, Any], ignore_formats: Sequence[str], failures: dict[str, JsonlJsonschemaError]
) -> dict[str, ValidatedSchema]:
    entities = {}
    for name, schema in documents.items():
        references: dict[str, Any] = {}
        try:
            # A pydantic model's schema is 2020-12 but does not say so.
            loaded = load_schema(
                schema,
                require_dialect=not isinstance(schema, type),
                ignore_formats=ignore_formats,
                references=references,
            )
        except UnresolvableJsonlSchemaRefError as error:
            failures[name] = error
        except JsonlJsonschemaError as error:
            raise type(error)(f"{name}: {error}") from None
        except (OSError, TypeError, ValueError) as error:
            raise InvalidEntitySchemasRegistryError(f"{name}: {error}") from None
        else:
            referenced = [references[uri] for uri in sorted(references)]
            entities[name] = ValidatedSchema(loaded.document, referenced, loaded.compiled)
    return entities


def _conversion_error(failures: Mapping[str, JsonlJsonschemaError]) -> JsonlJsonschemaError:
    only_references = all(isinstance(error, UnresolvableJsonlSchemaRefError) for error in failures.values())
    kind = UnresolvableJsonlSchemaRefError if only_references else UnsupportedJsonlArrowSchemaError
    reasons = "".join(f"{name}: {failures[name]}\n" for name in sorted(failures))
    return kind(f"The following errors were found when converting schemas to PyArrow:\n{reasons}")
