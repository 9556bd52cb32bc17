"""Sharing files out among tasks, large plain ones in slices, and joining what the tasks made of them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from cdm_jsonl._native import merge_counts
from cdm_jsonl.dataset.state import Run, Text
from cdm_jsonl.files.remote_files import CHANGED
from cdm_jsonl.pipeline.discovery import InputFile, Slice
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.work import Work

if TYPE_CHECKING:
    from cdm_jsonl._native import Survey

# Opening a file costs about as much as reading this many bytes of it.
_OPENING_BYTES = 64 * 1024
# A smaller slice takes less time than starting its task.
_LEAST_SLICE_BYTES = 2**24

Done = tuple[InputFile | None, Work]
"""The work on one slice, or with None, on a run of whole files."""


def slice_counts(plan: Plan, files: Sequence[InputFile], tasks: int) -> dict[InputFile, int]:
    """The files that hold work for several tasks, and for how many."""
    share = max(sum(map(_weight, files)) / tasks, _LEAST_SLICE_BYTES)
    counts = {file: round((file.size or 0) / share) for file in files if _can_be_cut(plan, file)}
    return {file: count for file, count in counts.items() if count > 1}


def _can_be_cut(plan: Plan, file: InputFile) -> bool:
    """A pre-processor needs a whole file, and so does telling which of its stored keys a file still has."""
    needs_whole = file.table in plan.preprocessors or (file.replaces and file.table in plan.settings.unique_keys)
    return file.error is None and not file.archive and not file.resume and not needs_whole


def cut(file: InputFile, count: int, survey: Survey) -> list[InputFile]:
    """Up to `count` slices of about equal size, or the file itself if it cannot be cut."""
    if not survey["cuts"] or survey["text"] is None:
        return [file]
    cuts = [(0, 0), *survey["cuts"]]
    size = cuts[-1][0]
    chosen = {cuts[bisect_left(cuts, (size * number // count,))] for number in range(count + 1)}
    return [
        file._replace(slice=Slice(start, end, before + 1, lines - before, Text(*survey["text"][:4])))
        for (start, before), (end, lines) in pairwise(sorted(chosen))
    ]


def share_out(files: Sequence[InputFile], count: int) -> list[list[InputFile]]:
    """At most `count` runs of neighbouring files, of about equal size. Neighbours keep the rows in order."""
    total, before = sum(map(_weight, files)), 0
    shares = defaultdict(list)
    for file in files:
        shares[(before + _weight(file) // 2) * count // total].append(file)
        before += _weight(file)
    return list(shares.values())


def _weight(file: InputFile) -> int:
    return (
        file.slice.end - file.slice.start if file.slice else max(0, (file.size or 0) - (file.resume or [0])[0])
    ) + _OPENING_BYTES


def runs(share: Sequence[InputFile]) -> Iterator[tuple[InputFile | None, list[InputFile]]]:
    """A slice has parts of its own, so that they can be left out if another slice of its file fails."""
    for sliced, files in groupby(share, key=lambda file: file if file.slice else None):
        yield sliced, list(files)


def join(done: Sequence[Done], load: Callable[[InputFile], Work]) -> Work:
    """`load` is for a file that turns out to have failed, and is given it with its error."""
    works: list[Work] = []
    for whole, group in groupby(done, key=lambda each: each[0] and each[0]._replace(slice=None)):
        pieces = list(group)
        works += [work for _, work in pieces] if whole is None else [_join_slices(whole, pieces, load)]
    return _joined(works)


def _joined(works: Sequence[Work], *, of_one_file: bool = False) -> Work:
    table_runs: dict[str, list[Run]] = defaultdict(list)
    for work in works:
        for table, own in work.runs.items():
            table_runs[table] += own
    return Work(
        merge_counts([work.counts for work in works], of_one_file=of_one_file),
        [part for work in works for part in work.parts],
        dict(table_runs),
        {file: text for work in works for file, text in work.texts.items()},
        [error for work in works for error in work.load_errors],
    )


def _join_slices(file: InputFile, done: Sequence[Done], load: Callable[[InputFile], Work]) -> Work:
    slices = [each.slice for each, _ in done if each and each.slice]
    works = [work for _, work in done]
    for piece, work in zip(slices, works, strict=True):
        (read,) = work.counts["files"]
        if read["error"] is not None or read["lines"] != piece.lines:
            changed = f"Cannot read {read['path']}: {CHANGED}"
            return load(file._replace(error=read["error"] or changed))
    return _joined(works, of_one_file=True)
