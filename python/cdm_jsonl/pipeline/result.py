"""What a pipeline run returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cdm_jsonl.pipeline.compat import ResultMembers
from cdm_jsonl.results.result import Result
from cdm_jsonl.results.wording import excerpt, first_few, path_excerpt, plural

_SHOWN = 3


@dataclass(kw_only=True, eq=False, repr=False)
class PipelineResult(Result, ResultMembers):
    """One run. `tables` and `row_counts` cover the rows that it added; `open_dataset` gives those of every run."""

    dataset_name: str
    """As stored."""
    load_errors: list[str]
    """A line for each file that failed or is held back, for each entity held back, and one if a transform failed."""
    ingested_files: list[str]
    """The files that were read to the end."""
    grown_files: Sequence[str] = ()
    """Those of which only the new lines were read."""
    swapped_files: Sequence[str] = ()
    """Those whose rows took the place of their earlier ones."""
    duplicate_files: Mapping[str, str] = field(default_factory=dict)
    """Each file that was skipped under a new name, with the name under which its text was loaded."""
    held_files: Sequence[str] = ()
    held_entities: Sequence[str] = ()
    missing_files: Sequence[str] = ()
    """Files loaded earlier that the input lacks, among those to reload or in a `replace`."""
    outdated_files: int = 0
    """How many of the dataset's files were loaded under earlier rules."""
    unmatched_reload: str | None = None
    """The value of `reload`, if no file was swapped."""
    retried_lines: int = 0
    lines_not_retried: int = 0
    removed_rows: Mapping[str, int] = field(default_factory=dict)
    """By table, the rows that a swap or a `replace` took out."""
    displaced_rows: Mapping[str, int] = field(default_factory=dict)
    """By table, the rows, stored or new, that lost a merge."""
    loads_ids: list[str] = field(default_factory=list)
    """The load's id, in a list."""
    dlt_pipeline: Any = None
    load_info: Any = None
    """dlt's `LoadInfo` with `use_destination`."""
    load_info_error: str | None = None
    report: Mapping[str, Any] = field(default_factory=dict)
    """What report.txt holds."""
    reported: bool = False
    """Whether report.txt, errors.parquet and any Lintol report were written."""

    def dataset_notes(self) -> Iterator[str]:
        if self.grown_files:
            yield f"Read only the new lines of {_files(self.grown_files)}"
        if self.swapped_files and self.dlt_pipeline:
            yield f"Read again, having given no rows: {_files(self.swapped_files)}"
        elif self.swapped_files:
            yield f"Swapped the rows of {_files(self.swapped_files)}"
        if self.unmatched_reload:
            yield f"reload={excerpt(self.unmatched_reload)} swapped no file"
        if self.retried_lines:
            yield f"Judged {plural(self.retried_lines, 'rejected line')} again"
        if self.lines_not_retried:
            yield f"Only reload can judge {plural(self.lines_not_retried, 'other line')} again"
        if self.removed_rows:
            yield f"Removed {_rows(self.removed_rows)}. `cdm-jsonl undo` takes this load back."
        if self.displaced_rows:
            yield f"Displaced by merging: {_rows(self.displaced_rows)}"
        if self.missing_files:
            yield f"Loaded earlier, but not in the input now: {_files(self.missing_files)}"
        if self.duplicate_files:
            pairs = [f"{path_excerpt(new)} (as {path_excerpt(old)})" for new, old in self.duplicate_files.items()]
            yield f"Loaded earlier under another name: {first_few(pairs, _SHOWN)}"
        if self.outdated_files:
            were = "was" if self.outdated_files == 1 else "were"
            files = plural(self.outdated_files, "file")
            advice = "" if self.dlt_pipeline else ": reload=outdated reads those that are still there again"
            yield f"{files} {were} loaded under earlier rules{advice}"
        yield from self.held_back[:_SHOWN]
        if self.held_back[_SHOWN:]:
            yield f"and {len(self.held_back) - _SHOWN:,} more held back: see load_errors"


def _files(names: Sequence[str]) -> str:
    return first_few(list(map(path_excerpt, names)), _SHOWN)


def _rows(counts: Mapping[str, int]) -> str:
    return first_few([f"{plural(rows, 'row')} of {excerpt(table)}" for table, rows in counts.items()], 4 * _SHOWN)
