"""Cutting a run's files into shares for several processes, and joining their work as if one had done it all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.work import Work, in_report_order

if TYPE_CHECKING:
    from cdm_jsonl._native import CauseCounts, Outcome

# Opening a file costs about as much as reading this many bytes of it.
_OPENING_BYTES = 64 * 1024


def share_out(files: Sequence[InputFile], count: int) -> list[list[InputFile]]:
    """At most `count` runs of neighbouring files, of about equal size. Neighbours keep the rows in order."""
    weights = [(file.size or 0) + _OPENING_BYTES for file in files]
    total, before = sum(weights), 0
    shares = defaultdict(list)
    for file, weight in zip(files, weights, strict=True):
        shares[(before + weight // 2) * count // total].append(file)
        before += weight
    return list(shares.values())


def join_work(shares: Sequence[Work]) -> Work:
    outcomes = [share.outcome for share in shares]
    tables = dict.fromkeys(table for outcome in outcomes for table in outcome["undeclared"])
    joined: Outcome = {
        "files": [file for outcome in outcomes for file in outcome["files"]],
        "causes": _join_causes(cause for outcome in outcomes for cause in outcome["causes"]),
        "row_counts": _add(outcome["row_counts"] for outcome in outcomes),
        "undeclared": {table: _add(outcome["undeclared"].get(table, {}) for outcome in outcomes) for table in tables},
        "reason_counts": _add(outcome["reason_counts"] for outcome in outcomes),
        "transform_failures": sum(outcome["transform_failures"] for outcome in outcomes),
    }
    return Work(
        in_report_order(joined),
        [part for share in shares for part in share.parts],
        [source for share in shares for source in share.sources],
        [error for share in shares for error in share.load_errors],
    )


def _add(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for more in counts:
        total.update(more)
    return dict(total)


def _join_causes(causes: Iterable[CauseCounts]) -> list[CauseCounts]:
    """Grouped as the engine groups them. The first of a group gives its sample and its place."""
    groups: dict[object, CauseCounts] = {}
    for cause in causes:
        missing = cause["expected"] if cause["keyword"] == "required" else None
        first = groups.setdefault((cause["table_name"], cause["code"], cause["path"], cause["keyword"], missing), cause)
        if first is not cause:
            first["count"] += cause["count"]
            first["lines"] += cause["lines"]
            first["files"] += cause["files"]
    return list(groups.values())
