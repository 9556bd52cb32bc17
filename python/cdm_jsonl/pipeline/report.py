"""The report of a run: report.txt, which is YAML, and the same as JSON."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import yaml

from cdm_jsonl.dataset.names import PIPELINE_NAME
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.results.wording import describe_cause

FIRST_LINE = f"pipeline: {PIPELINE_NAME}\n"
TOP_CAUSES = 20
TOP_UNDECLARED = 100

# Members of the result that the report has only when they are not empty.
_EVENTS = ["grown_files", "swapped_files", "duplicate_files", "held_files", "held_entities", "missing_files"]
_EVENTS += ["outdated_files", "retried_lines", "lines_not_retried", "removed_rows", "displaced_rows"]
_PLAIN_PATH = re.compile(r"\w[\w.-]*/[\w./-]*", re.ASCII)


def describe_run(result: PipelineResult, started: datetime) -> dict[str, Any]:
    counts = {"files": len(result.files), "files_already_loaded": len(result.already_loaded)}
    events = {name: getattr(result, name) for name in _EVENTS}
    return {
        **_heading(result.dataset_name, started, result.status),
        "load_ids": result.loads_ids,
        "ingested_files": result.ingested_files,
        "load_errors": result.load_errors,
        "pipeline_load_info_errs": result.load_info_error,
        **({"blocked_reasons": result.blocked_reasons} if result.blocked_reasons else {}),
        "location": result.location,
        "counts": result.counts | counts,
        "row_counts": result.row_counts,
        "top_causes": [
            {key: cause[key] for key in ("table_name", "code", "count")} | {"description": describe_cause(cause)}
            for cause in result.causes[:TOP_CAUSES]
        ],
        "undeclared_fields": top_undeclared(result),
        **({"converted": converted} if (converted := result.engine_counts["converted"]) else {}),
        "missed_files": result.missed_files,
        "skipped_copies": result.skipped_files,
        **{name: value for name, value in events.items() if value},
    }


def top_undeclared(result: PipelineResult) -> dict[str, dict[str, int]]:
    return {
        table: dict(sorted(fields.items(), key=lambda field: (-field[1], field[0]))[:TOP_UNDECLARED])
        for table, fields in result.undeclared_by_table.items()
        if fields
    }


def describe_failure(dataset_name: str, started: datetime, message: str) -> dict[str, Any]:
    return {
        **_heading(dataset_name, started, "error"),
        "pipeline_err_msg": f"Pipeline failed: {message}",
        "ingested_files": [],
        "load_errors": [message],
        "pipeline_load_info_errs": None,
    }


def _heading(dataset_name: str, started: datetime, status: str) -> dict[str, Any]:
    times = {"started": started.replace(microsecond=0), "finished": datetime.now(UTC).replace(microsecond=0)}
    return {"pipeline": PIPELINE_NAME, "dataset": dataset_name, **times, "status": status}


def to_json(report: Mapping[str, Any]) -> str:
    return json.dumps(report, default=datetime.isoformat)


def to_yaml(report: Mapping[str, Any]) -> str:
    return "".join(_entry(key, value) for key, value in report.items())


def _entry(key: str, value: Any) -> str:
    if key == "ingested_files" and value and all(map(_PLAIN_PATH.fullmatch, value)):
        # The same text as PyYAML's, which takes as long to list 10,000 small files as the engine does to read them.
        return f"{key}:\n" + "".join(f"- {path}\n" for path in value)
    return yaml.dump({key: value}, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=2**30)
