"""What exists only so that programs written for `cdm_data_loaders` keep running. See docs/migration.md."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

from pydantic import computed_field

from cdm_jsonl.dataset.names import METADATA_FOLDER, PIPELINE_NAME, REPORT
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.options import PipelineSettings
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.preprocessors import FilePreprocessFn

# For job runners whose arguments cannot hold these characters.
_GLOB_TOKENS = {
    "__GLOBSTAR__": "**",
    "__STAR__": "*",
    "__QMARK__": "?",
    "__LBRACK__": "[",
    "__RBRACK__": "]",
    "__BANG__": "!",
}


def expand_glob_tokens(glob: str) -> str:
    for token, wildcard in _GLOB_TOKENS.items():
        glob = glob.replace(token, wildcard)
    return glob


def read_their_settings(theirs: object, names: Iterable[str]) -> dict[str, Any]:
    """The values of those of our settings that their settings object has too."""
    if not hasattr(theirs, "input_dir"):
        raise TypeError(f"Expected a JsonlJsonschemaIngestSettings, not {type(theirs).__name__}")
    return {name: getattr(theirs, name) for name in names if hasattr(theirs, name)}


class Registry(NamedTuple):
    """Table name to entry, in a read-only `registry`."""

    registry: Mapping[str, Any]


def _unless_empty(entries: Mapping[str, Any]) -> Registry | None:
    return Registry(MappingProxyType(entries)) if entries else None


class SettingsMembers(PipelineSettings):
    """Their settings expose what was loaded, so ours show the plan under the same names."""

    @property
    @abstractmethod
    def plan(self) -> Plan: ...

    @property
    def schema_registry(self) -> Registry:
        return Registry(MappingProxyType(self.plan.entities))

    @property
    def schema_map(self) -> Registry | None:
        """OUTPUT_SCHEMAS and the converted entities. None if there are neither, or the format is jsonl."""
        return _unless_empty(self.plan.tables)

    @property
    def table_transforms(self) -> Registry | None:
        return _unless_empty(self.plan.transforms)

    @property
    def file_preprocessors(self) -> Registry | None:
        return _unless_empty(self.plan.preprocessors)

    def get_table_transform(self, name: str) -> Callable[[Any], Any] | None:
        return self.plan.transforms.get(name)

    def get_file_preprocessors(self, name: str | None = None) -> tuple[FilePreprocessFn, ...]:
        """An entity's chain. With no name, the chain that all entities share."""
        return self.plan.preprocessors.get(name or "", self.plan.shared_preprocessors)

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


class ResultMembers:
    """Their run returns dlt's `LoadInfo`."""

    dlt_pipeline: Any
    has_failed_jobs = False
    """A load that fails raises PipelineError instead."""

    @property
    def pipeline(self) -> Any:
        """dlt's pipeline with `use_destination`; otherwise it has only `pipeline_name`."""
        return SimpleNamespace(pipeline_name=PIPELINE_NAME) if self.dlt_pipeline is None else self.dlt_pipeline
