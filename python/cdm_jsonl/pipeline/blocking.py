"""Whether a load may be published: the limits on rejected lines, and what a `replace` would lose."""

from cdm_jsonl.dataset.state import State, count_rows, is_cut_short, is_users_table
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.planner import Decisions
from cdm_jsonl.pipeline.work import Work
from cdm_jsonl.results.counts import FileCounts
from cdm_jsonl.results.gate import reasons_to_block
from cdm_jsonl.results.wording import first_few, plural


def reasons_to_block_load(plan: Plan, state: State, decisions: Decisions, work: Work) -> list[str]:
    files, disposition = _finished_lines(decisions, work), plan.settings.write_disposition
    has_news = any(file["error"] is not None or file["lines"] > file["blank"] for file in files)
    if disposition == "incremental" and state.files and not has_news:
        return []
    reasons = reasons_to_block(files, plan.options)
    if disposition == "replace" and (loss := _loss_by_replacing(state, work, plan.settings.allow_empty_tables)):
        reasons.append(loss)
    return reasons


def _finished_lines(decisions: Decisions, work: Work) -> list[FileCounts]:
    """The counts of the files, less the half line that a growing log's writer has yet to finish."""
    growing = {read.file.id for read in decisions.reads if read.kind == "grown"}
    files = list(work.counts["files"])
    for index, (file, text) in enumerate(work.texts.items()) if growing else ():
        counts = files[index]
        if file in growing and text and is_cut_short(text) and counts["rejected"]:
            files[index] = {**counts, "lines": counts["lines"] - 1, "rejected": counts["rejected"] - 1}
    return files


def _loss_by_replacing(state: State, work: Work, allows_empty_tables: bool) -> str | None:
    if work.load_errors:
        return f"replace would lose the rows of {plural(len(work.load_errors), 'failed file')}"
    if allows_empty_tables:
        return None
    if not work.texts:
        return "there is no input file, so replace would empty the dataset"
    stored = count_rows(state.parts.values())
    emptied = sorted(filter(is_users_table, stored.keys() - work.runs.keys()))
    tables = [f"{table!r} ({plural(stored[table], 'row')})" for table in emptied]
    return (
        f"replace would leave no rows in {first_few(tables, 3)}, and allow_empty_tables is not set" if tables else None
    )
