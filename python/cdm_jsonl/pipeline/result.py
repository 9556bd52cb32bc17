"""What a pipeline run returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cdm_jsonl.file_kinds import matches_default_glob
from cdm_jsonl.result import Result, TableLoader
from cdm_jsonl.wording import excerpt, first_few, path_excerpt, plural

if TYPE_CHECKING:
    from cdm_jsonl.pipeline.destination import Publication
    from cdm_jsonl.pipeline.load_plan import LoadPlan
    from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings
    from cdm_jsonl.pipeline.work import Work

_TABLES_SHOWN = 12


class PipelineResult(Result):
    """One run. `tables` and `row_counts` cover the rows that it added; `open_dataset` gives those of every run.

    Attributes:
        dataset_name: As stored.
        loads_ids: The load's id, in a list.
        location: Where the tables went: the dataset, or the folder of a blocked run.
        ingested_files: The files that were read to the end.
        already_loaded: The files that an incremental run passed over.
        missed_files: Files in an entity's folder that the glob did not match, and data outside those folders.
        load_errors: A line for each failed file, and one if a transform failed.
        reported: Whether report.txt, errors.parquet and any Lintol report were written.
        pipeline: dlt's pipeline with `use_destination`; otherwise it has only `pipeline_name`.
        load_info: dlt's `LoadInfo` with `use_destination`.
    """

    has_failed_jobs = False
    """A load that fails raises PipelineError instead."""

    def __init__(
        self,
        settings: JsonlJsonschemaIngestSettings,
        plan: LoadPlan,
        work: Work,
        publication: Publication,
        *,
        dataset_name: str,
        loaders: Mapping[str, TableLoader],
        schemas: Mapping[str, Any],
        blocked_reasons: Sequence[str],
        seconds: float,
    ) -> None:
        super().__init__(
            work.outcome,
            loaders,
            schemas,
            blocked_reasons=blocked_reasons,
            skipped_files=plan.discovery.copies,
            artifacts={"report": str(settings.report_path), "dataset": publication.location},
            seconds=seconds,
            encoding=settings.encoding,
            keeps_undeclared=settings.undeclared_fields == "keep",
        )
        self.dataset_name = dataset_name
        self.loads_ids = publication.load_ids
        self.location = publication.location
        self.pipeline = publication.pipeline
        self.load_info = publication.load_info
        self.load_info_error = publication.load_info_error
        self.ingested_files = [file["path"] for file in self.files if file["error"] is None]
        self.already_loaded = plan.already_loaded
        self.reported = False
        self.missed_files = plan.discovery.missed
        self.load_errors = list(work.load_errors)
        if failures := work.outcome["transform_failures"]:
            self.load_errors.append(f"A transform failed on {plural(failures, 'line')}: see _rejected")
        self._searched = None
        if not plan.discovery.files:
            self._searched = [f"{table}/{settings.file_glob}" for table in settings.registries.entities]

    def notes(self) -> list[str]:
        notes = []
        if self.row_counts:
            tables = sorted(self.row_counts, key=lambda name: (name.startswith("_"), name))
            shown = first_few([f"{excerpt(name)} {self.row_counts[name]:,}" for name in tables], _TABLES_SHOWN)
            verb = "set aside in" if self.blocked_reasons else "written to"
            notes.append(f"Rows {verb} {self.location}: {shown}")
        if self.already_loaded:
            notes.append(f"Skipped {plural(len(self.already_loaded), 'file')} already loaded")
        if self._searched:
            notes.append(f"Nothing in the input folder matches {first_few(self._searched, 3)}")
        if self.missed_files:
            missed = first_few(list(map(path_excerpt, self.missed_files)), 3)
            notes.append(f"Not matched by <table>/<file_glob>, so not read: {missed}")
            if any(path.count("/") > 1 and matches_default_glob(path) for path in self.missed_files):
                notes.append("The glob **/*.jsonl* includes subfolders")
        return notes + super().notes()
