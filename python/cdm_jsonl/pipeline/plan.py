"""What settings resolve to: the hooks loaded, the schemas compiled and the engine's job."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from cdm_jsonl import errors
from cdm_jsonl._native import Entity, Job
from cdm_jsonl.dataset.delta.schema import delta_schema
from cdm_jsonl.dataset.merging import check_merge_columns
from cdm_jsonl.files.folders import Folder, open_folder
from cdm_jsonl.files.partitions import Partition, partition_columns, partition_keys, partition_values
from cdm_jsonl.files.user_modules import UserModules, source_code
from cdm_jsonl.job import ColumnName, build_job
from cdm_jsonl.options import FileFormat, JobOptions, PipelineSettings
from cdm_jsonl.pipeline import registries
from cdm_jsonl.pipeline.transforms import inputs_of
from cdm_jsonl.results.data import SIDE_TABLES
from cdm_jsonl.schema.column_types import ColumnTypes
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

        self.tables: dict[str, pa.Schema] = {}
        self._batch_columns: dict[str, pa.Schema] = {}
        self._lay_out(failures)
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

    def with_options(self, options: JobOptions) -> Plan:
        """For options that shape no schema or table, so that neither these nor the hooks are loaded again."""
        plan = object.__new__(Plan)  # `copy.copy` would go through `__reduce__`
        vars(plan).update(vars(self), options=self.options | options)
        plan.job = plan.new_job()
        return plan

    def with_stored(self, schemas: Mapping[str, pa.Schema]) -> Plan:
        """For a run that adds to these tables. Only JSON text and tables with no schema depend on what is stored."""
        matters = schemas and (self.options["json_fallback"] or self.transforms)
        return self.with_options({"stored_columns": schemas}) if matters else self

    def partition_of(self, entity: str, file_name: str) -> Partition:
        return partition_values(file_name.removeprefix(f"{entity}/")) if self.options["hive_partitioning"] else {}

    def with_partitions(self, files: Iterable[tuple[str, str]]) -> Plan:
        """For a run that reads these files, each given by its entity and its name."""
        found = defaultdict(list)
        for entity, name in files:
            if partition := self.partition_of(entity, name):
                found[entity].append(partition)
        columns = {entity: partition_columns(partition_keys(each)) for entity, each in found.items()}
        return self.with_options({"partitions": columns}) if columns else self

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

    def _lay_out(self, failures: _Failures) -> None:
        """Find the columns of each table that has them, and those that each batch transform is given."""
        settings = self.settings
        names = [*self.output_schemas, *self.entities, *settings.column_types]
        types = {name: ColumnTypes(self.options, settings.column_types.get(name)) for name in names}
        self.tables |= {name: types[name].apply(given) for name, given in self.output_schemas.items()}
        for name, schema in self.entities.items():
            given = self.output_schemas.get(name)
            # An output schema that only repeats the entity's layout, as a preset's does, loses pruned fields with it.
            follows_pruning = given is not None and self.options["prune"] and _is_layout_of(schema, given)
            try:
                if settings.use_pyarrow and (follows_pruning or (given is None and name not in self.transforms)):
                    self.tables[name] = pa.schema(schema.layout(self.options, types[name]))
                if self._takes_batches(name):
                    options = self.options | {"json_fallback": True}
                    self._batch_columns[name] = pa.schema(schema.layout(options, types[name]))
            except errors.JsonlJsonschemaError as error:
                failures[name] = error
        if failures:
            raise _conversion_error(failures)
        for name in settings.column_types:
            if name not in self.tables and name not in self._batch_columns:
                raise ValueError(
                    f"column_types names {name!r}, which has no schema or OUTPUT_SCHEMAS entry to override"
                )
            types[name].refuse_unused(name)

    def _takes_batches(self, name: str) -> bool:
        settings, options, inputs = self.settings, self.options, inputs_of(self.transforms.get(name))
        if not settings.use_pyarrow and "records" not in inputs:
            raise ValueError(
                f"The batch transform of {name!r} makes Arrow tables, so loader_file_format cannot be jsonl"
            )
        # A batch does not say which line each row came from, nor hold the fields that have no column.
        needs_records = not settings.use_pyarrow or options["provenance"] or options["undeclared_fields"] != "drop"
        return "batches" in inputs and not (needs_records and "records" in inputs)

    def entity(self, name: str) -> Entity:
        schema, unique_key = self.entities[name], self.settings.unique_keys.get(name, ())
        transform, batch_columns = self.transforms.get(name), self._batch_columns.get(name)
        return Entity(
            name,
            schema.compiled,
            unique_key=unique_key,
            transform=transform,
            batch_columns=batch_columns,
            record_check=schema.record_check,
        )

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
