"""What settings resolve to: the hooks loaded, the schemas compiled and the engine's job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from cdm_jsonl import errors
from cdm_jsonl._native import Job
from cdm_jsonl.dataset.delta.schema import delta_schema
from cdm_jsonl.dataset.merging import check_merge_columns
from cdm_jsonl.files.folders import Folder, open_folder
from cdm_jsonl.files.user_modules import UserModules, source_code
from cdm_jsonl.job import ColumnName, Entity, build_job
from cdm_jsonl.options import FileFormat, JobOptions, PipelineSettings
from cdm_jsonl.pipeline import registries
from cdm_jsonl.pipeline.transforms import inputs_of
from cdm_jsonl.results.data import SIDE_TABLES
from cdm_jsonl.schema.documents import LoadedSchema, load_schema
from cdm_jsonl.schema.unchecked import Unchecked, check_ignore_formats

_Failures = dict[str, errors.JsonlJsonschemaError]


class Plan:
    """Raises E1 to E5 for the entity schemas; ImportError, TypeError or ValueError for the hooks. It writes nothing."""

    def __init__(self, settings: PipelineSettings, options: JobOptions | None = None) -> None:
        """`options`, if given, stand in for those of the settings."""
        self.settings = settings
        self.options = options or cast(JobOptions, {**settings.options, "marks_lines": settings.use_pyarrow})
        check_ignore_formats(self.options["ignore_formats"])
        modules = UserModules()
        chains = registries.load_preprocessors(modules, settings.preprocessors_module)
        self.transforms = registries.load_transforms(modules, settings.transforms_module)
        output_schemas_module = settings.output_schemas_module if settings.use_pyarrow else None
        self.output_schemas = registries.load_output_schemas(modules, output_schemas_module)
        documents = registries.load_entity_documents(modules, settings.entity_schemas)

        failures: _Failures = {}
        self.entities = self._compile(documents, failures)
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

        self.tables = (self.output_schemas | self._lay_out(failures)) if settings.use_pyarrow else {}
        if failures:
            raise _conversion_error(failures)
        self.transform_sources = {
            name: source_code(modules.load(settings.transforms_module or ""), transform)
            for name, transform in self.transforms.items()
        }
        self.job = self.new_job()
        self._check_merge_keys()
        if settings.loader_file_format == FileFormat.delta:
            for table, columns in self.columns.items():
                delta_schema(table, columns)

    def _check_merge_keys(self) -> None:
        """A transform's table with no schema is checked when it has rows."""
        declared = self.columns if self.settings.merge_keys else {}
        for table, keys in self.settings.merge_keys.items():
            if table in SIDE_TABLES or (table not in declared and not self.transforms):
                raise ValueError(f"Unknown table names in merge_keys: {table}")
            if table in declared:
                check_merge_columns(table, declared[table], keys, self.settings.merge_order_by.get(table))

    def with_options(self, options: JobOptions) -> "Plan":
        """For options that shape no schema or table, so that neither these nor the hooks are loaded again."""
        plan = object.__new__(Plan)  # `copy.copy` would go through `__reduce__`
        vars(plan).update(vars(self), options=self.options | options)
        plan.job = plan.new_job()
        return plan

    def with_stored(self, schemas: Mapping[str, pa.Schema]) -> "Plan":
        """For a run that adds to these tables. Only JSON text and tables with no schema depend on what is stored."""
        matters = schemas and (self.options["json_fallback"] or self.transforms)
        return self.with_options({"stored_columns": schemas}) if matters else self

    @property
    def unchecked(self) -> dict[str, Sequence[Unchecked]]:
        """For the summary."""
        return {name: schema.unchecked for name, schema in self.entities.items()}

    @property
    def columns(self) -> dict[str, pa.Schema]:
        """Of each table that has a schema, as stored, the side tables included."""
        return {name: pa.schema(schema) for name, schema in self.job.schemas.items()}

    def open(self, folder: Path | str) -> Folder:
        return open_folder(folder, self.options["storage_options"])

    def new_job(self, column_name: ColumnName | None = None) -> Job:
        """A job whose entities are in the order of `entities`."""
        return build_job(map(self.entity, self.entities), self.tables, self.options, column_name=column_name)

    def _compile(self, documents: Mapping[str, Any], failures: _Failures) -> dict[str, LoadedSchema]:
        entities = {}
        for name, schema in documents.items():
            try:
                entities[name] = load_schema(schema, self.options["ignore_formats"], require_dialect=True)
            except errors.UnresolvableJsonlSchemaRefError as error:
                failures[name] = error
            except errors.JsonlJsonschemaError as error:
                raise type(error)(f"{name}: {error}") from None
            except (OSError, TypeError, ValueError) as error:
                raise errors.InvalidEntitySchemasRegistryError(f"{name}: {error}") from None
        return entities

    def _lay_out(self, failures: _Failures) -> dict[str, pa.Schema]:
        layouts = {}
        for name, schema in self.entities.items():
            given = self.output_schemas.get(name)
            # An output schema that only repeats the entity's layout, as a preset's does, loses pruned fields with it.
            follows_pruning = given is not None and self.options["prune"] and _is_layout_of(schema, given)
            if (name in self.transforms or given is not None) and not follows_pruning:
                continue
            try:
                layouts[name] = pa.schema(schema.layout(self.options))
            except errors.JsonlJsonschemaError as error:
                failures[name] = error
        return layouts

    def entity(self, name: str) -> Entity:
        settings, options, transform = self.settings, self.options, self.transforms.get(name)
        inputs = inputs_of(transform)
        if not settings.use_pyarrow and "records" not in inputs:
            raise ValueError(
                f"The batch transform of {name!r} makes Arrow tables, so loader_file_format cannot be jsonl"
            )
        # A batch does not say which line each row came from, nor hold the fields that have no column.
        needs_records = not settings.use_pyarrow or options["provenance"] or options["undeclared_fields"] != "drop"
        by_batch = "batches" in inputs and not (needs_records and "records" in inputs)
        schema, unique_key = self.entities[name], settings.unique_keys.get(name, ())
        return Entity(name, schema.compiled, unique_key, transform, by_batch, schema.record_check)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process resolves the settings for itself."""
        return Plan, (self.settings, self.options)


def _is_layout_of(schema: LoadedSchema, columns: pa.Schema) -> bool:
    try:
        return bool(columns.equals(pa.schema(schema.columns.layout(json_fallback=False)), check_metadata=True))
    except errors.JsonlJsonschemaError:
        return False


def _conversion_error(failures: _Failures) -> errors.JsonlJsonschemaError:
    only_references = {error.code for error in failures.values()} == {"E4"}
    kind = errors.UnresolvableJsonlSchemaRefError if only_references else errors.UnsupportedJsonlArrowSchemaError
    reasons = "".join(f"{name}: {failures[name]}\n" for name in sorted(failures))
    return kind(f"The following errors were found when converting schemas to PyArrow:\n{reasons}")
