"""Cutting a run's files into shares for several processes, and joining their work as if one had done it all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from cdm_jsonl._native import merge_counts
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.work import Work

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
    return Work(
        merge_counts([share.counts for share in shares]),
        [part for share in shares for part in share.parts],
        [source for share in shares for source in share.sources],
        [error for share in shares for error in share.load_errors],
    )
