"""The pipeline's settings. Each is also a flag and a `CDL_` environment variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import pyarrow as pa
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    SkipValidation,
    computed_field,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cdm_jsonl import _native
from cdm_jsonl.file_kinds import DEFAULT_GLOB
from cdm_jsonl.options import DEFAULT_MAX_LINE_BYTES, Compression, EngineOptions, Framing, MatchKeys, UndeclaredFields
from cdm_jsonl.pipeline import setting_values
from cdm_jsonl.pipeline.output_names import METADATA_FOLDER, OUTPUT_NAMES, REPORT
from cdm_jsonl.pipeline.preprocessors import FilePreprocessFn
from cdm_jsonl.pipeline.registries import Registries, Registry, ValidatedSchema
from cdm_jsonl.storage import public_name

NCBI_PRESET = "cdm_jsonl.presets.ncbi_datasets"

Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(setting_values.names)]
Module = Annotated[str, SkipValidation, BeforeValidator(setting_values.module)]
WriteDisposition = Literal["incremental", "append", "replace"]


class LoaderFileFormat(StrEnum):
    parquet = "parquet"
    jsonl = "jsonl"
    iceberg = "iceberg"


class JsonlJsonschemaIngestSettings(BaseSettings):
    """Load <input_dir>/<table>/*.jsonl* into <output_dir>/<dataset_name>/<table>/, checking every line against its
    table's JSON Schema. Bad lines go to the table _rejected.
    """

    model_config = SettingsConfigDict(
        frozen=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,  # the input may hold credentials
        use_attribute_docstrings=True,
        env_prefix="CDL_",
        cli_kebab_case=True,
        cli_hide_none_type=True,
        cli_exit_on_error=False,
        cli_shortcuts={
            "input-dir": "i",
            "output-dir": "o",
            "use-destination": "d",
            "entity-schemas": "m",
            "file-glob": "g",
            "loader-file-format": "f",
            "use-output-dir-for-pipeline-metadata": "p",
        },
    )

    input_dir: Annotated[str, SkipValidation, BeforeValidator(setting_values.input_folder)]
    """The folder or URL that holds one folder for each entity."""
    output_dir: Annotated[Path | str, PlainValidator(setting_values.folder)]
    """The folder or URL for the dataset and the report."""
    dataset_name: Name
    """The dataset's folder in output_dir."""
    entity_schemas: Annotated[Any, PlainValidator(setting_values.entity_schemas)]
    """A dotted module or .py file with ENTITY_SCHEMAS, or a folder of <table>.json files. In Python, also a dict."""
    file_glob: Annotated[Name, AfterValidator(setting_values.file_glob)] = DEFAULT_GLOB
    """The files to read in each entity's folder. Start it with **/ to include subfolders."""
    preprocessors_module: Module | None = None
    """A dotted module or .py file with FILE_PREPROCESSORS."""
    transforms_module: Module | None = None
    """A dotted module or .py file with TABLE_TRANSFORMS."""
    output_schemas_module: Module | None = None
    """A dotted module or .py file with OUTPUT_SCHEMAS."""

    write_disposition: WriteDisposition = "incremental"
    """Add only new files, add every file, or rebuild the dataset. With use_destination, always append."""
    loader_file_format: LoaderFileFormat = LoaderFileFormat.parquet
    """jsonl keeps valid records whole. iceberg needs use_destination."""
    compression: Compression = "snappy"
    """Of the Parquet parts."""
    use_destination: Name | None = None
    """Publish to this dlt destination, not to output_dir."""
    storage_options: dict[str, Any] = Field(default={}, repr=False, exclude=True)
    """fsspec's options for URLs, as JSON."""

    encoding: Name | None = None
    """Of the input, if it is neither UTF-8 nor UTF-16 with a BOM."""
    framing: Framing = "lines"
    """values also reads JSON arrays and pretty-printed objects."""
    max_line_bytes: int = Field(default=DEFAULT_MAX_LINE_BYTES, gt=0)
    """Reject longer lines."""
    match_keys: MatchKeys = "exact"
    """loose ignores case, _ and - in keys."""
    undeclared_fields: UndeclaredFields = "drop"
    """For fields that have no column: count them, keep them in _undeclared, or reject the line."""
    ignore_formats: Annotated[Names, NoDecode] = Field(default=[])
    """JSON Schema formats not to check."""
    json_fallback: bool = False
    """Store unions and cycles that no column can hold as JSON text."""
    provenance: bool = False
    """Add _source_file and _line_no to every row."""

    unique_keys: dict[Name, Annotated[Names, Field(min_length=1)]] = Field(default={})
    """Table to key fields, as in events=id or {"events": ["site", "id"]}. All records that share a key are rejected."""
    max_rejected: int | None = Field(default=None, ge=0)
    """Publish nothing if more lines are rejected."""
    max_rejected_fraction: float | None = Field(default=None, ge=0, le=1)
    """Publish nothing if a larger share of the records is rejected."""
    prune: Annotated[Names, NoDecode] = Field(default=[])
    """Move array elements and map entries that hold one of these fields to _pruned."""
    prune_invalid: bool = False
    """Move array elements and map entries that break the schema to _pruned, and keep their record."""
    lintol: Annotated[Path, BeforeValidator(setting_values.lintol)] | None = None
    """Write a Lintol report to this file."""

    threads: int | None = Field(default=None, gt=0)
    """The default is one for each core."""
    progress: bool | None = None
    """Whether to draw a progress bar. The default is to do so in a terminal or Jupyter."""
    exit_zero: bool = False
    """Make the command exit with 0 once the report is written, whatever the status."""
    use_output_dir_for_pipeline_metadata: bool = False
    """Also write the report, and any dlt state, to <output_dir>/pipeline_metadata."""
    dlt_dev_mode: bool = False
    """Load into a new dataset, whose name ends in _YYYYMMDDhhmmss."""
    log_config_file: Annotated[Name, BeforeValidator(setting_values.text)] | None = None
    """A logging dictConfig in .json or .yaml, which the command applies."""
    buffer_size: int = Field(default=100, gt=0)
    """The most records held as Python objects. Only one ever is."""
    log_interval: int = Field(default=1000, gt=0)
    """Accepted, with no effect."""

    _registries: Registries = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _append_to_destinations(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"write_disposition": "append", **values} if values.get("use_destination") else values

    @field_validator("dataset_name", check_fields=False)
    @classmethod
    def _check_dataset_name(cls, name: str) -> str:
        if name.lower() in OUTPUT_NAMES:
            raise ValueError(f"{name!r} is taken: a run writes its own {name.lower()} in output_dir")
        try:
            _native.check_table_name(name)
        except ValueError:
            raise ValueError(f"dataset_name must be a plain folder name, not {name!r}") from None
        return name

    def model_post_init(self, context: object, /) -> None:
        if self.use_destination is None and self.loader_file_format is LoaderFileFormat.iceberg:
            raise ValueError("dlt writes Iceberg tables, so loader_file_format=iceberg needs use_destination")
        if self.use_destination is not None and self.write_disposition != "append":
            raise ValueError(f"use_destination only appends, so write_disposition cannot be {self.write_disposition}")
        self._registries = Registries(self)

    @model_validator(mode="after")
    def _create_output_dir(self) -> Self:
        if isinstance(self.output_dir, Path):
            try:
                self.output_dir.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ValueError(f"Cannot create directory {str(self.output_dir)!r}: {error}") from None
        return self

    @property
    def registries(self) -> Registries:
        return self._registries

    @property
    def schema_registry(self) -> Registry[ValidatedSchema]:
        return Registry.read_only(self._registries.entities)

    @property
    def schema_map(self) -> Registry[pa.Schema] | None:
        """OUTPUT_SCHEMAS and the converted entities. None if there are neither, or the format is jsonl."""
        return Registry.unless_empty(self._registries.tables)

    @property
    def table_transforms(self) -> Registry[Callable[[Any], Any]] | None:
        return Registry.unless_empty(self._registries.transforms)

    @property
    def file_preprocessors(self) -> Registry[tuple[FilePreprocessFn, ...]] | None:
        return Registry.unless_empty(self._registries.preprocessors)

    def get_table_transform(self, name: str) -> Callable[[Any], Any] | None:
        return self._registries.transforms.get(name)

    def get_file_preprocessors(self, name: str | None = None) -> tuple[FilePreprocessFn, ...]:
        """An entity's chain. With no name, the chain that all entities share."""
        return self._registries.preprocessors.get(name or "", self._registries.shared_preprocessors)

    @property
    def use_pyarrow(self) -> bool:
        return self.loader_file_format is not LoaderFileFormat.jsonl

    @property
    def engine_options(self) -> EngineOptions:
        return {
            "encoding": self.encoding,
            "framing": self.framing,
            "max_line_bytes": self.max_line_bytes,
            "threads": self.threads,
            "match_keys": self.match_keys,
            "undeclared_fields": self.undeclared_fields,
            "prune": sorted(self.prune),
            "prune_invalid": self.prune_invalid,
            "provenance": self.provenance,
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pipeline_dir(self) -> Path | str | None:
        return self._in_output_dir(METADATA_FOLDER) if self.use_output_dir_for_pipeline_metadata else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def report_path(self) -> Path | str:
        return self._in_output_dir(f"{METADATA_FOLDER}/{REPORT}" if self.pipeline_dir else REPORT)

    def _in_output_dir(self, name: str) -> Path | str:
        return self.output_dir / name if isinstance(self.output_dir, Path) else f"{public_name(self.output_dir)}/{name}"

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            yield name, public_name(value) if name in {"input_dir", "output_dir"} and isinstance(value, str) else value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled schemas cannot be pickled: the receiving process loads the registries for itself.
        return partial(type(self).model_construct, self.model_fields_set, **self.__dict__), ()

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Unlike pydantic's, this validates `update`, so that the registries cannot go stale."""
        if not update:
            return super().model_copy(deep=deep)
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | dict(update))


class NcbiDatasetsSettings(JsonlJsonschemaIngestSettings):
    """Load NCBI Datasets genome reports from <input_dir>/dataset_report/ and <input_dir>/annotation_report/ into
    <output_dir>/ncbi_datasets/. Bad lines go to the table _rejected.
    """

    dataset_name: ClassVar[str] = "ncbi_datasets"  # type: ignore[misc]
    entity_schemas: ClassVar[str] = NCBI_PRESET  # type: ignore[misc]
    transforms_module: ClassVar[str] = NCBI_PRESET  # type: ignore[misc]
    output_schemas_module: ClassVar[str] = NCBI_PRESET  # type: ignore[misc]

    match_keys: MatchKeys = "loose"
    """NCBI's API writes snake_case keys and its data packages write camelCase. loose reads both."""


NcbiDatasetsIngestSettings = NcbiDatasetsSettings


def as_settings(settings: object) -> JsonlJsonschemaIngestSettings:
    """Our settings as they are, or those of `cdm_data_loaders` read by their attributes."""
    if isinstance(settings, JsonlJsonschemaIngestSettings):
        return settings
    if not hasattr(settings, "input_dir"):
        raise TypeError(f"Expected a JsonlJsonschemaIngestSettings, not {type(settings).__name__}")
    names = [name for name in JsonlJsonschemaIngestSettings.model_fields if hasattr(settings, name)]
    return JsonlJsonschemaIngestSettings(**{name: getattr(settings, name) for name in names})
