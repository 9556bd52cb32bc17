"""A run from end to end: plan, work, publish, report."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cdm_jsonl._native import ERRORS
from cdm_jsonl.dataset.commit import DatasetDestination
from cdm_jsonl.dataset.destination import Destination, Transaction
from cdm_jsonl.dataset.state import is_published_alone
from cdm_jsonl.errors import JsonlJsonschemaError, PipelineError
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.records import collector_paused
from cdm_jsonl.files.urls import is_url
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.loading import HoldBackError, Loading, Worker
from cdm_jsonl.pipeline.outcome import account_of, result_of
from cdm_jsonl.pipeline.output_folder import OutputFolder, join_errors
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.report import describe_failure, describe_run
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.selection import Selection
from cdm_jsonl.pipeline.settings import plan_for
from cdm_jsonl.pipeline.work import Target, Work, process_files
from cdm_jsonl.results.lintol import write_report
from cdm_jsonl.results.progress import Progress
from cdm_jsonl.results.wording import plural

logger = logging.getLogger(__name__)


class ReportedError(PipelineError):
    """A failure that report.txt records."""

    report: Mapping[str, Any] = {}


def run_jsonlines_pipeline(settings: object) -> PipelineResult:
    """Load every entity's files into the dataset. Bad lines and files are set aside, and never end the run.

    `settings` is a `JsonlJsonschemaIngestSettings`, or the object of that name from `cdm_data_loaders`.
    Raises PipelineError, having published nothing, if writing fails or the dataset cannot take the files.
    """
    return Run(plan_for(settings)).execute(_work_here)


def _work_here(plan: Plan, files: Sequence[InputFile], scratch: Path, target: Target) -> Work:
    with Progress(sum(file.size or 0 for file in files), plan.options["progress"]) as progress:
        return process_files(plan, files, scratch, target, progress=progress)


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
        with collector_paused() if self._runs_only_our_code() else nullcontext():
            return self._execute(worker)

    def _execute(self, worker: Worker) -> PipelineResult:
        with ExitStack() as until_reported:
            try:
                transaction = until_reported.enter_context(self._destination.begin())
                selection = Selection(self._plan, transaction.state)
                loading, held = self._load(transaction, selection, worker)
                errors = [part for work in loading.works for part in work.parts if part["table"] == ERRORS]
                errors_file = join_errors(errors, transaction.scratch)
                result = result_of(self._plan, loading, held, self._destination.dataset_name, errors_file)
                self._publish(transaction, loading, result)
            except (JsonlJsonschemaError, OSError, PipelineError, ValueError) as error:
                raise self._failure(error) from error
            # The load is committed, so nothing from here on may raise PipelineError.
            result.report = describe_run(result, self._started)
            result.reported = self._output.record(result.report, errors_file, transaction.scratch)
            result.reported &= self._write_lintol(result)
        logger.info("Load %s %s: %s", ", ".join(result.loads_ids), result.status, result.row_counts)
        return result

    def _runs_only_our_code(self) -> bool:
        """Hooks, models and the clients of stores may leave cycles of garbage."""
        plan, settings = self._plan, self._plan.settings
        has_hooks = plan.transforms or plan.preprocessors or any(each.record_check for each in plan.entities.values())
        has_clients = settings.use_destination or is_url(settings.input_dir) or is_url(str(settings.output_dir))
        return not has_hooks and not has_clients

    def _failure(self, error: Exception) -> PipelineError:
        message = str(error).encode(errors="backslashreplace").decode()
        report = describe_failure(self._destination.dataset_name, self._started, message)
        if not self._output.record(report, None):
            return PipelineError(message)
        reported = ReportedError(message)
        reported.report = report
        return reported

    def _load(self, transaction: Transaction, selection: Selection, worker: Worker) -> tuple[Loading, dict[str, str]]:
        """An entity that cannot be loaded is left out, and the work is done again. Gives each with its reason."""
        held: dict[str, str] = {}
        while True:
            loading = Loading(self._plan, self._destination, transaction, selection, held)
            files = plural(len(loading.decisions.reads), "file")
            logger.info("Loading %s into %s", files, self._destination.dataset_name)
            try:
                loading.run(worker)
            except HoldBackError as error:
                if error.entities <= held.keys():
                    raise PipelineError(str(error)) from None
                held |= {entity: f"The entity {entity!r} is held back. {error}" for entity in sorted(error.entities)}
            else:
                return loading, held

    def _publish(self, transaction: Transaction, loading: Loading, result: PipelineResult) -> None:
        load = account_of(result, self._plan, loading, self._started)
        if result.blocked_reasons:
            parts = [part for part in loading.works[0].parts if is_published_alone(part["table"])]
            home, loaders = self._output.set_aside(transaction.load_id, parts, loading.schemas)
            publication = replace(transaction.publish(load, loading.update), location=home, loaders=loaders)
        else:
            publication = transaction.publish(load, loading.update)
        result.loaders = {**publication.loaders, **result.loaders}
        result.location, result.loads_ids = publication.location, publication.load_ids
        result.artifacts = {"report": self._output.report_location, "dataset": publication.location}
        result.dlt_pipeline, result.load_info = publication.pipeline, publication.load_info
        result.load_info_error = publication.load_info_error
        result.load_errors += publication.errors
        result.held_back = [*result.held_back, *publication.errors]
        result.seconds = (datetime.now(UTC) - self._started).total_seconds()

    def _write_lintol(self, result: PipelineResult) -> bool:
        if self._plan.settings.lintol is None:
            return True
        try:
            write_report(result.to_lintol(), self._plan.settings.lintol)
        except OSError as error:
            logger.error("Cannot write the Lintol report %s: %s", self._plan.settings.lintol, error)
            return False
        return True
