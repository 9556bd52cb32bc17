"""What `cdm-jsonl history` prints."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import pyarrow as pa

from cdm_jsonl.results.wording import excerpt, first_few, path_excerpt, plural, printable

_SHOWN = 3


def describe_runs(history: pa.Table, *, as_json: bool) -> Iterator[str]:
    for run in history.to_pylist():
        yield json.dumps(run, default=datetime.isoformat) if as_json else "\n  ".join(map(printable, _lines(run)))


def _lines(run: Mapping[str, Any]) -> Iterator[str]:
    """A run of format 1 has only its files and counts."""
    what = {"undo": f"took back {run['undoes']}", "compact": "compacted"}.get(run["operation"])
    counts = f"{run['loaded']:,} loaded, {run['rejected']:,} rejected"
    what = what or f"{run['write_disposition']} load, {run['status']}: {counts}"
    yield f"{run['load_id']}  {run['started_at']:%Y-%m-%d %H:%M:%S} UTC  {what}"
    if run["files"]:
        yield f"{plural(len(run['files']), 'file')}: {first_few(list(map(path_excerpt, run['files'])), _SHOWN)}"
    for table in run["tables"] or ():
        changes = [f"{table[name]:,} {name}" for name in ("added", "removed", "displaced") if table[name]]
        yield f"{excerpt(table['table'])}: {', '.join(changes)}"
    yield from (run["load_errors"] or [])[:_SHOWN]
    yield from (cause["description"] for cause in (run["causes"] or [])[:_SHOWN])
    if run["undeclared_fields"]:
        yield f"Undeclared: {first_few([path_excerpt(each['pointer']) for each in run['undeclared_fields']], _SHOWN)}"
