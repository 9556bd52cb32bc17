"""What a pipeline run returns."""

from dataclasses import dataclass
from typing import Any

from cdm_jsonl.pipeline.compat import ResultMembers
from cdm_jsonl.results.result import Result


@dataclass(kw_only=True, eq=False, repr=False)
class PipelineResult(Result, ResultMembers):
    """One run. `tables` and `row_counts` cover the rows that it added; `open_dataset` gives those of every run."""

    dataset_name: str
    """As stored."""
    loads_ids: list[str]
    """The load's id, in a list."""
    load_errors: list[str]
    """A line for each failed file, and one if a transform failed."""
    dlt_pipeline: Any
    load_info: Any
    """dlt's `LoadInfo` with `use_destination`."""
    load_info_error: str | None
    reported: bool = False
    """Whether report.txt, errors.parquet and any Lintol report were written."""

    @property
    def ingested_files(self) -> list[str]:
        """The files that were read to the end."""
        return [file["path"] for file in self.files if file["error"] is None]
