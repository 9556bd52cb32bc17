"""What a load came to: as the result that its caller gets, and as the account in its `_load_info` row."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from cdm_jsonl._native import ERRORS, merge_counts
from cdm_jsonl.dataset.load_info import Load
from cdm_jsonl.dataset.loaders import pinned_loader
from cdm_jsonl.dataset.names import is_hidden_table
from cdm_jsonl.dataset.state import is_users_table
from cdm_jsonl.pipeline.loading import Loading
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.report import TOP_CAUSES, top_undeclared
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.results.wording import describe_cause, plural


def result_of(
    plan: Plan, loading: Loading, held: Mapping[str, str], dataset_name: str, errors_file: str
) -> PipelineResult:
    """All but where it was published. `held` gives the reason for each entity that was left out."""
    found, decisions = loading.selection.found, loading.decisions
    work, *retries = loading.works
    counts = merge_counts([each.counts for each in loading.works]) if retries else work.counts
    holds = [*held.values(), *decisions.held.values()]
    load_errors = [*work.load_errors, *holds]
    if failures := counts["transform_failures"]:
        load_errors.append(f"A transform failed on {plural(failures, 'line')}: see _rejected")
    written = {name: schema for name, schema in loading.schemas.items() if not is_hidden_table(name)}
    globs = [f"{table}/{plan.settings.file_glob}" for table in plan.entities]
    result = PipelineResult(
        operation="load",
        engine_counts=counts,
        loaders={ERRORS: pinned_loader([errors_file])} if counts["row_counts"].get(ERRORS) else {},
        schemas=written | plan.columns,
        blocked_reasons=loading.blocked_reasons,
        skipped_files=found.copies,
        encoding=plan.options["encoding"],
        keeps_undeclared=plan.options["undeclared_fields"] == "keep",
        already_loaded=decisions.skipped,
        missed_files=found.missed,
        unmatched_globs=[] if found.files or found.unchanged else globs,
        unchecked=plan.unchecked,
        held_back=holds,
        dataset_name=dataset_name,
        load_errors=load_errors,
        ingested_files=[file["path"] for file in work.counts["files"] if file["error"] is None],
        held_files=list(decisions.held),
        held_entities=list(held),
        duplicate_files=decisions.duplicates,
        missing_files=decisions.missing,
    )
    if not loading.blocked_reasons:
        _add_changes(result, plan, loading)
    return result


def _add_changes(result: PipelineResult, plan: Plan, loading: Loading) -> None:
    """What became of the files and rows that the dataset had."""
    selection, update = loading.selection, loading.update
    # A merge may have displaced some of the rows that the engine counted.
    added = {table: update.added_rows[table] for table in result.engine_counts["row_counts"]}
    result.engine_counts["row_counts"] = {table: rows for table, rows in added.items() if rows}
    result.grown_files = [read.file.name for read in loading.done if read.kind == "grown"]
    result.swapped_files = [read.file.name for read in loading.done if read.kind == "swapped"]
    result.retried_lines = sum(file["lines"] for retry in loading.works[1:] for file in retry.counts["files"])
    result.lines_not_retried = loading.lines_not_retried
    result.outdated_files = selection.count_outdated(update.state)
    result.removed_rows = {table: rows for table, rows in update.removed_rows.items() if is_users_table(table)}
    result.displaced_rows = dict(update.displaced_rows)
    if not result.swapped_files and not result.missing_files and not result.held_back:
        result.unmatched_reload = plan.settings.reload
    if plan.settings.write_disposition == "replace":
        loaded = {file.name for file in selection.state.files.values() if file.length}
        result.missing_files = sorted(loaded.difference(file.name for file in selection.found.files))


def account_of(result: PipelineResult, plan: Plan, loading: Loading, started: datetime) -> Load:
    return Load(
        "load",
        started,
        result.status,
        plan.settings.write_disposition,
        result.counts,
        _sources(loading),
        load_errors=[*result.blocked_reasons, *result.load_errors],
        causes=[
            {"table": cause["table_name"], "code": cause["code"], "count": cause["count"]}
            | {"description": describe_cause(cause)}
            for cause in result.causes[:TOP_CAUSES]
        ],
        undeclared_fields=[
            {"table": table, "pointer": pointer, "count": count}
            for table, fields in top_undeclared(result).items()
            for pointer, count in fields.items()
        ],
    )


def _sources(loading: Loading) -> list[dict[str, Any]]:
    work, known, url = loading.works[0], loading.update.state.files, loading.selection.folder.url
    sizes = {file: counts["size"] for file, counts in zip(work.texts, work.counts["files"], strict=True)}
    return [
        {
            "table": file.table,
            "url": url(file.relative_path),
            "relative_path": file.name,
            "size": sizes[file.id],
            "hash": known[file.id].hash,
        }
        for file in (read.file for read in loading.done)
    ]
