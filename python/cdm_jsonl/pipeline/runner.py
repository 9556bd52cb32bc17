"""A run from end to end: plan, work, publish, report."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import ERRORS
from cdm_jsonl.dataset.commit import DatasetDestination
from cdm_jsonl.dataset.destination import Destination, Transaction
from cdm_jsonl.dataset.inferred_tables import convert_to_parquet
from cdm_jsonl.dataset.log import Load
from cdm_jsonl.dataset.reader import pinned_loader, table_loaders
from cdm_jsonl.errors import JsonlJsonschemaError, PipelineError
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.urls import is_url
from cdm_jsonl.job import ColumnName
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.output_folder import OutputFolder, join_errors
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.report import describe_failure, describe_run
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.selection import Selection
from cdm_jsonl.pipeline.settings import plan_for
from cdm_jsonl.pipeline.work import Work, process_files
from cdm_jsonl.results.counts import Part
from cdm_jsonl.results.data import RunData
from cdm_jsonl.results.gate import reasons_to_block
from cdm_jsonl.results.lintol import write_report
from cdm_jsonl.results.progress import Progress
from cdm_jsonl.results.wording import plural

logger = logging.getLogger(__name__)

Worker = Callable[[Plan, Sequence[InputFile], Path, ColumnName | None], Work]
"""The middle step: the plan, files, a scratch folder and the destination's `column_name`."""


class ReportedError(PipelineError):
    """A failure that report.txt records."""


def run_jsonlines_pipeline(settings: object) -> PipelineResult:
    """Load every entity's files into the dataset. Bad lines and files are set aside, and never end the run.

    `settings` is a `JsonlJsonschemaIngestSettings`, or the object of that name from `cdm_data_loaders`.
    Raises PipelineError, having published nothing, if writing fails or the dataset cannot take the files.
    """
    return Run(plan_for(settings)).execute(_work_here)


def _work_here(plan: Plan, files: Sequence[InputFile], scratch: Path, column_name: ColumnName | None) -> Work:
    with Progress(sum(file.size or 0 for file in files), plan.options["progress"]) as progress:
        return process_files(plan, files, scratch, column_name=column_name, progress=progress)


def _choose_destination(plan: Plan, output: Folder) -> Destination:
    if plan.settings.use_destination is None:
        return DatasetDestination(plan.settings, output)
    from cdm_jsonl.integrations.dlt_destination import DltDestination

    destination = DltDestination(plan.settings, output)
    destination.declare(plan.new_job(destination.column_name).schemas, set(plan.entities) - set(plan.transforms))
    return destination


def _with_source_credentials(plan: Plan) -> Plan:
    """Those who publish with dlt keep the credentials of an input URL in its configuration too."""
    settings = plan.settings
    if settings.use_destination is None or plan.options["storage_options"] or not is_url(settings.input_dir):
        return plan
    from cdm_jsonl.integrations.dlt_destination import source_options

    return plan.with_options({"storage_options": source_options(settings.input_dir)})


class Run:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan = _with_source_credentials(plan)
        self._started = datetime.now(UTC)
        try:
            self._output = OutputFolder(plan)
            self._destination = _choose_destination(plan, self._output.folder)
            self._output.prepare(self._destination.dataset_name)
        except OSError as error:
            raise PipelineError(f"Cannot use the output folder: {error}") from error

    def execute(self, worker: Worker) -> PipelineResult:
        with ExitStack() as until_reported:
            try:
                transaction = until_reported.enter_context(self._destination.begin())
                if self._plan.settings.write_disposition != "replace":
                    self._plan = self._plan.with_stored(transaction.history.schemas)
                selection = Selection(self._plan, transaction.history)
                logger.info("Loading %s into %s", plural(len(selection.files), "file"), self._destination.dataset_name)
                work = worker(self._plan, selection.files, transaction.scratch, self._destination.column_name)
                errors_file = join_errors([part for part in work.parts if part["table"] == ERRORS], transaction.scratch)
                result = self._publish(transaction, selection, work, errors_file)
            except (JsonlJsonschemaError, OSError, PipelineError, ValueError) as error:
                raise self._failure(error) from error
            # The load is committed, so nothing from here on may raise PipelineError.
            result.reported = self._output.record(describe_run(result, self._started), errors_file, transaction.scratch)
            result.reported &= self._write_lintol(result)
        logger.info("Load %s %s: %s", ", ".join(result.loads_ids), result.status, result.row_counts)
        return result

    def _failure(self, error: Exception) -> PipelineError:
        message = str(error).encode(errors="backslashreplace").decode()
        report = describe_failure(self._destination.dataset_name, self._started, message)
        return ReportedError(message) if self._output.record(report, None) else PipelineError(message)

    def _publish(self, transaction: Transaction, selection: Selection, work: Work, errors_file: str) -> PipelineResult:
        settings, options, column_name = self._plan.settings, self._plan.options, self._destination.column_name
        errors = {ERRORS: pinned_loader([errors_file])} if work.counts["row_counts"].get(ERRORS) else {}
        parts = [part for part in work.parts if part["table"] != ERRORS]
        declared = {name: pa.schema(schema) for name, schema in self._plan.job.schemas.items()}
        if settings.use_pyarrow:
            stored = transaction.stored_columns
            parts = convert_to_parquet(options, parts, declared, transaction.scratch, stored, column_name)
        written = _written_schemas(parts, declared if column_name is None else {})

        blocked_reasons = self._reasons_to_block(selection, work)
        run = RunData(operation="load", engine_counts=work.counts, schemas=declared, blocked_reasons=blocked_reasons)
        load = Load(run.status, settings.write_disposition, self._started, run.counts)
        if blocked_reasons:
            home, kept = self._output.set_aside(transaction.load_id, parts)
            loaders = table_loaders(self._output.folder, kept, written)
            publication = replace(transaction.publish(load, []), location=home, loaders=loaders)
        else:
            loaded = {source.table for source in work.sources}
            fingerprints = [fingerprint for table, fingerprint in selection.fingerprints.items() if table in loaded]
            merged = selection.admit(loaded, {part["table"]: part["format"] for part in parts}, written)
            load = replace(load, sources=work.sources, fingerprints=fingerprints, schemas=merged)
            publication = transaction.publish(load, parts)

        load_errors = list(work.load_errors)
        if failures := work.counts["transform_failures"]:
            load_errors.append(f"A transform failed on {plural(failures, 'line')}: see _rejected")
        globs = [f"{table}/{settings.file_glob}" for table in self._plan.entities]
        return PipelineResult(
            operation="load",
            engine_counts=work.counts,
            loaders={**publication.loaders, **errors},
            schemas=written | declared,
            blocked_reasons=blocked_reasons,
            skipped_files=selection.copies,
            artifacts={"report": self._output.report_location, "dataset": publication.location},
            seconds=(datetime.now(UTC) - self._started).total_seconds(),
            encoding=options["encoding"],
            keeps_undeclared=options["undeclared_fields"] == "keep",
            location=publication.location,
            already_loaded=selection.already_loaded,
            missed_files=selection.missed,
            unmatched_globs=[] if selection.files or selection.already_loaded else globs,
            unchecked=self._plan.unchecked,
            dataset_name=self._destination.dataset_name,
            loads_ids=publication.load_ids,
            load_errors=load_errors,
            dlt_pipeline=publication.pipeline,
            load_info=publication.load_info,
            load_info_error=publication.load_info_error,
        )

    def _reasons_to_block(self, selection: Selection, work: Work) -> list[str]:
        settings, files = self._plan.settings, work.counts["files"]
        if selection.already_loaded and not files:
            return []
        reasons = reasons_to_block(files, self._plan.options)
        if settings.write_disposition == "replace" and not files:
            reasons.append("there is no input file, so replace would empty the dataset")
        elif settings.write_disposition == "replace" and work.load_errors:
            reasons.append(f"replace would lose the rows of {plural(len(work.load_errors), 'failed file')}")
        return reasons

    def _write_lintol(self, result: PipelineResult) -> bool:
        if self._plan.settings.lintol is None:
            return True
        try:
            write_report(result.to_lintol(), self._plan.settings.lintol)
        except OSError as error:
            logger.error("Cannot write the Lintol report %s: %s", self._plan.settings.lintol, error)
            return False
        return True


def _written_schemas(parts: Sequence[Part], declared: Mapping[str, pa.Schema]) -> dict[str, pa.Schema]:
    paths = {part["table"]: part["path"] for part in parts if part["format"] == "parquet"}
    return {table: declared[table] if table in declared else pq.read_schema(path) for table, path in paths.items()}
