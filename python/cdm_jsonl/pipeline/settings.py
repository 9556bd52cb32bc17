"""The pipeline's settings: what the user typed, tidied and checked. Their fields come from `options.SETTINGS`."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, cast

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    StringConstraints,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cdm_jsonl._native import check_table_name, steps_of
from cdm_jsonl.dataset.names import OUTPUT_NAMES
from cdm_jsonl.errors import needs_extra
from cdm_jsonl.files.archives import is_local_folder
from cdm_jsonl.files.disk import as_text, user_path
from cdm_jsonl.files.urls import public_name, require_local, resolve_folder
from cdm_jsonl.files.user_modules import names_a_path
from cdm_jsonl.integrations import USE_DELTA
from cdm_jsonl.options import SETTINGS, FileFormat, MatchKeys, Option, PipelineSettings, as_mapping, as_names
from cdm_jsonl.pipeline import compat
from cdm_jsonl.pipeline.plan import Plan

NCBI_PRESET = "cdm_jsonl.presets.ncbi_datasets"


def _input_dir(value: object) -> str:
    folder = resolve_folder(value)
    if isinstance(folder, Path) and not is_local_folder(folder):
        raise ValueError(f"Path does not point to a directory: {folder}")
    return str(folder)


def _output_dir(value: object) -> Path | str:
    """The run creates it."""
    folder = resolve_folder(value)
    if isinstance(folder, Path) and not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ValueError(f"Cannot create directory {str(folder)!r}: {nearest} is not a writable folder")
    return folder


def _dataset_name(name: str) -> str:
    if name.lower() in OUTPUT_NAMES:
        raise ValueError(f"{name!r} is taken: a run writes its own {name.lower()} in output_dir")
    try:
        check_table_name(name)
    except ValueError:
        raise ValueError(f"dataset_name must be a plain folder name, not {name!r}") from None
    return name


def _module(value: object) -> str:
    """A dotted name, or an absolute path, which a change of working directory cannot affect."""
    location = as_text(value)
    if not location:
        raise ValueError("String should have at least 1 character")
    return str(user_path(location).absolute()) if names_a_path(location) else location


def _entity_schemas(value: object) -> str | dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    location = as_text(value)
    is_package = any(Path(location).glob("__init__.py"))
    is_folder = location and not is_package and any(Path(location).glob("*.json"))
    if is_folder or (location.endswith(".json") and Path(location).is_file()):
        return str(Path(location).absolute())
    return _module(location)


def _file_glob(value: object) -> str:
    steps = [step for step in compat.expand_glob_tokens(as_text(value)).split("/") if step != "."]
    if not steps or {"", ".."} & set(steps):
        raise ValueError("file_glob must match files inside an entity's folder, as *.jsonl and **/*.jsonl do")
    if any("**" in step and step != "**" for step in steps):
        raise ValueError("** must stand alone between slashes, as in **/*.jsonl")
    return "/".join(steps)


def _reload(value: object) -> str:
    glob = compat.expand_glob_tokens(as_text(value))
    if {"", ".."} & set(glob.rstrip("/").split("/")):
        raise ValueError("reload must be outdated, or a glob within input_dir such as events/2026-*.jsonl")
    return glob


def _names(value: Any, *, keeps_empty: bool = False) -> Any:
    return as_names(value, keeps_empty=keeps_empty) if isinstance(value, str | set | frozenset) else value


def _column_types(value: Any) -> Any:
    """Text gives `table/column` for a key. Types are kept by name, as the log keeps them."""
    if not isinstance(value, Mapping):
        return value
    by_table: dict[str, dict[str, str]] = {}
    for key, given in value.items():
        table, slash, rest = str(key).partition("/")
        if not isinstance(given, Mapping) and not (table and slash):
            raise ValueError(f'in the pipeline it goes by table, as in {{"table": {{"{key}": "{given}"}}}}')
        types = given if isinstance(given, Mapping) else {slash + rest: given}
        by_table.setdefault(table, {}).update({column: str(kind) for column, kind in types.items()})
    return by_table


def _lintol(value: object) -> Path:
    require_local(location := as_text(value), "The Lintol report", "file")
    return user_path(location).resolve()


_Name = Annotated[str, Field(min_length=1)]
_AsGiven = Annotated[str, StringConstraints(strip_whitespace=False)]
_Names = Annotated[list[_Name], BeforeValidator(_names)]
_Module = Annotated[str, PlainValidator(_module, str)] | None
# The settings that need more than their option's type says.
_TYPES: dict[str, Any] = {
    "input_dir": Annotated[str, PlainValidator(_input_dir, str)],
    "output_dir": Annotated[Path | str, PlainValidator(_output_dir)],
    "dataset_name": _Name,
    "entity_schemas": Annotated[Any, PlainValidator(_entity_schemas)],
    "file_glob": Annotated[str, BeforeValidator(_file_glob)],
    **dict.fromkeys(("preprocessors_module", "transforms_module", "output_schemas_module"), _Module),
    **dict.fromkeys(("unique_keys", "merge_keys"), dict[_Name, Annotated[_Names, Field(min_length=1)]]),
    "column_types": Annotated[dict[_Name, dict[_AsGiven, _Name]], BeforeValidator(_column_types)],
    "null_values": Annotated[list[_AsGiven], BeforeValidator(partial(_names, keeps_empty=True))],
    "merge_order_by": dict[_Name, _Name],
    "reload": Annotated[str, BeforeValidator(_reload)] | None,
    "use_destination": _Name | None,
    "lintol": Annotated[Path, BeforeValidator(_lintol)] | None,
    "log_config_file": Annotated[_Name, BeforeValidator(as_text)] | None,
    "storage_options": Annotated[dict[str, Any], Field(repr=False, exclude=True)],
}


def _field(option: Option) -> Any:
    """A list or a mapping may be text, which is read as a flag's is."""
    annotation, default = _TYPES.get(option.name, option.type), option.default
    if option.is_list:
        annotation, default = Annotated[_TYPES.get(option.name, _Names), NoDecode], []
    elif option.is_mapping:
        parse = BeforeValidator(lambda value: as_mapping(option, value) if isinstance(value, str) else value)
        annotation, default = Annotated[annotation, NoDecode, parse], {}
    return annotation, Field(default, description=option.help, gt=option.gt, ge=option.ge, le=option.le)


if TYPE_CHECKING:

    class _Fields(BaseSettings, compat.SettingsMembers):
        def __getattr__(self, name: str) -> Any: ...

else:
    _fields = {name: _field(option) for name, option in SETTINGS.items()}
    _Fields = create_model("_Fields", __base__=(BaseSettings, compat.SettingsMembers), **_fields)


class JsonlJsonschemaIngestSettings(_Fields):
    __doc__ = PipelineSettings.__doc__
    # The input may hold credentials, so errors hide it.
    model_config = SettingsConfigDict(
        frozen=True, str_strip_whitespace=True, hide_input_in_errors=True, env_prefix="CDL_"
    )
    # Not a field or a private attribute, so it is never compared, copied or pickled.
    __slots__ = ("_plan",)
    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...

    _check_dataset_name = field_validator("dataset_name", check_fields=False)(_dataset_name)  # a subclass's too

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """Looking through a .env file takes milliseconds even when none is named."""
        dotenv = [sources["dotenv_settings"]] if sources["dotenv_settings"].env_file else []
        return sources["init_settings"], sources["env_settings"], *dotenv, sources["file_secret_settings"]

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        """Now rather than in the run, so that E1 to E5 show when the settings are built."""
        if self.use_destination is None and self.loader_file_format is FileFormat.iceberg:
            raise ValueError("dlt writes Iceberg tables, so loader_file_format=iceberg needs use_destination")
        if self.undeclared_fields == "reject" and self.loader_file_format is FileFormat.jsonl:
            raise ValueError(
                "loader_file_format=jsonl stores records whole, so undeclared_fields cannot be reject. "
                "To reject such records, set additionalProperties to false in the schema."
            )
        if (self.column_types or self.timestamps) and not self.use_pyarrow:
            raise ValueError("loader_file_format=jsonl has no columns, so it cannot have column_types or timestamps")
        self._check_operations()
        if self.use_destination is not None:
            self._check_dlt()
        elif self.loader_file_format is FileFormat.delta:
            with needs_extra("delta", "loader_file_format=delta"):
                import_module("deltalake")
        _ = self.plan
        return self

    def _check_operations(self) -> None:
        if self.reload is not None and self.write_disposition != "incremental":
            raise ValueError(f"{self.write_disposition} reads every file, so it cannot have reload")
        if self.merge_keys and not self.use_pyarrow:
            raise ValueError("merge_keys compares columns, so loader_file_format cannot be jsonl")
        if unmerged := sorted(self.merge_order_by.keys() - self.merge_keys.keys()):
            raise ValueError(f"merge_order_by names {unmerged[0]!r}, which has no merge_keys")

    def _check_dlt(self) -> None:
        if self.loader_file_format is FileFormat.delta:
            raise ValueError("Delta tables are written without dlt. Leave use_destination out, and give output_dir.")
        asked = {
            "write_disposition=replace": self.write_disposition == "replace",
            "on_changed_file=replace": self.on_changed_file == "replace" and self.write_disposition == "incremental",
            "reload": self.reload,
            "retry_rejected": self.retry_rejected,
            "merge_order_by": self.merge_order_by,
            "a nested column in merge_keys": any(
                steps_of(key)[1:] for keys in self.merge_keys.values() for key in keys
            ),
        }
        if refused := [name for name, is_asked in asked.items() if is_asked]:
            raise ValueError(f"use_destination only appends and merges, so it cannot have {refused[0]}. {USE_DELTA}")
        if self.merge_keys:
            from cdm_jsonl.integrations.dlt_destination import refuse_merge_without_support

            refuse_merge_without_support(self)

    @property
    def plan(self) -> Plan:
        """A copy resolves its own when first asked."""
        if not hasattr(self, "_plan"):
            object.__setattr__(self, "_plan", Plan(self))
        return cast(Plan, self._plan)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Unlike pydantic's, this checks `update`."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**given | dict(update)) if update else super().model_copy(deep=deep)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            yield name, public_name(value) if name in {"input_dir", "output_dir"} and isinstance(value, str) else value


class NcbiDatasetsSettings(JsonlJsonschemaIngestSettings):
    """Load NCBI Datasets genome reports from <input_dir>/dataset_report/, <input_dir>/annotation_report/ and any data
    packages in <input_dir>, zipped or not, into <output_dir>/ncbi_datasets/. Bad lines go to the table _rejected.
    """

    dataset_name: ClassVar[str] = "ncbi_datasets"  # type: ignore[misc]
    entity_schemas: ClassVar[str] = NCBI_PRESET  # type: ignore[misc]
    transforms_module: ClassVar[str] = NCBI_PRESET  # type: ignore[misc]
    output_schemas_module: ClassVar[str] = NCBI_PRESET  # type: ignore[misc]

    match_keys: MatchKeys = "loose"  # NCBI's API writes snake_case keys, and its data packages camelCase
    if TYPE_CHECKING:

        def __init__(self, **settings: Any) -> None: ...

    @property
    def package_files(self) -> Mapping[str, str]:
        return {"dataset_report": "assembly_data_report.jsonl"}


def plan_for(settings: object) -> Plan:
    """From our settings, or those of `cdm_data_loaders`."""
    if not isinstance(settings, JsonlJsonschemaIngestSettings):
        settings = JsonlJsonschemaIngestSettings(**compat.read_their_settings(settings, SETTINGS))
    return settings.plan
