"""Stored rejected lines: reading them to be judged again, and taking them out of `_rejected` and `_errors`.

A line is known by one integer, made of its file's id and its number.
"""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cdm_jsonl._native import ERRORS, OWN_ROW, REJECTED
from cdm_jsonl.dataset.part_files import PartFile, as_mask, mask_of
from cdm_jsonl.dataset.state import KnownFile, owner_ids
from cdm_jsonl.dataset.update import Update

_LINE_BITS = 36
_LINES = pa.schema({"text": pa.binary(), "line_no": pa.int64()})
_NOT_UTF8 = "Invalid UTF-8: byte"
# Format 1 kept no codes. These start the messages of a line that failed its schema, or its transform.
_FORMAT_1_RETRIES = r'^(\["|The transform raised)'


class Lines(NamedTuple):
    """Of one file, under the name that it had when they were rejected."""

    file: int
    source_file: str
    batches: Sequence[pa.RecordBatch]


class RejectedLines:
    def __init__(self, update: Update, files: Collection[KnownFile]) -> None:
        """Only the lines of these files are looked at."""
        self._update, self._files = update, files
        owners = owner_ids(files)
        self._parts = {
            table: [
                file
                for file in update.files_of(table)
                if file.new_path is None and any(run[0] in owners for run in file.part.runs)
            ]
            for table in (REJECTED, ERRORS)
        }

    def remove_half_lines(self) -> None:
        """The last row of each file's last line, which was cut short and has now been read again."""
        last_lines = pa.array([_key(file.id, file.resume[1]) for file in self._files if file.resume], pa.int64())
        for files in self._parts.values():
            left = set(last_lines.to_pylist())
            for file in reversed(files):
                keys = self._keys(file)
                flags = bytearray(len(keys))
                for row in reversed(pc.indices_nonzero(pc.is_in(keys, last_lines)).to_pylist()):
                    flags[row] = keys[row].as_py() in left
                    left.discard(keys[row].as_py())
                file.remove(as_mask(flags))

    def take(self, *, only_raised: bool) -> tuple[list[Lines], int]:
        """Remove the lines that can be judged again, and give them, with the number of those that cannot."""
        final, raised, undecoded = self._classify()
        path = Path(tempfile.mkdtemp(dir=self._update.copier.scratch), "lines.arrow")
        origins: list[tuple[int, str]] = []
        left = 0
        with pa.ipc.new_file(str(path), _LINES) as writer:
            for table, file in [(table, file) for table, files in self._parts.items() for file in files]:
                keys = self._keys(file)
                is_wanted = pc.is_in(keys, raised) if only_raised else pc.is_valid(keys)
                goes = pc.and_not(is_wanted, pc.is_in(keys, final))
                if table == REJECTED:
                    goes = pc.and_not(goes, self._final_in_format_1(file))
                    left += is_wanted.true_count - goes.true_count
                is_undecoded, start = pc.is_in(keys, undecoded), 0
                for batch in file.batches(self._update.dataset):
                    rows = slice(start, start + len(batch))
                    text, has_text = _texts(table, batch, is_undecoded[rows])
                    origins += _write_lines(writer, batch, keys[rows], text, pc.and_(goes[rows], has_text))
                    start += len(batch)
                file.remove(goes)
        return _read_lines(path, origins), left

    def _final_in_format_1(self, file: PartFile) -> pa.BooleanArray:
        """For a part of `_rejected`, which after compaction may hold rows of both formats."""
        is_old = mask_of(file.part.runs, self._names.__contains__)
        if not is_old.true_count:
            return is_old
        details = (batch["error_detail"] for batch in file.batches(self._update.dataset, ["error_detail"]))
        may_pass = [pc.match_substring_regex(each, _FORMAT_1_RETRIES).fill_null(False) for each in details]
        return pc.and_not(is_old, pa.concat_arrays(may_pass))

    def _classify(self) -> list[pa.Array]:
        """The lines that must stay, those whose transform raised, and those whose bytes only `_errors` has."""
        found: list[list[pa.Array]] = [[pa.array([], pa.int64())] for _ in range(3)]
        for file in self._parts[ERRORS]:
            keys, start = self._keys(file), 0
            for batch in file.batches(self._update.dataset, ["code", "keyword"]):
                code, keyword = batch["code"], batch["keyword"]
                is_transform = pc.equal(code, "transform")
                is_own_row = pc.and_(is_transform, pc.equal(keyword, OWN_ROW).fill_null(False))
                masks = [
                    pc.or_(pc.equal(code, "line_too_large"), is_own_row),
                    pc.and_(is_transform, pc.is_null(keyword)),
                    pc.equal(code, "invalid_utf8"),
                ]
                for chosen, mask in zip(found, masks, strict=True):
                    chosen.append(keys[start : start + len(batch)].filter(mask).drop_null())
                start += len(batch)
        return list(map(pa.concat_arrays, found))

    def _keys(self, file: PartFile) -> pa.Array:
        """Null for a row that is no line of these files, or is on its way out already."""
        columns = ["line_no", "source_file"] if self._names else ["line_no"]
        origin = pa.Table.from_batches(file.batches(self._update.dataset, columns))
        owners, start = [], 0
        for owner, _, rows in file.part.runs:
            if owner in self._names:
                names, ids = (pa.array(values) for values in zip(*self._names[owner].items(), strict=True))
                owners += ids.take(pc.index_in(origin["source_file"][start : start + rows], names)).chunks
            else:
                owners.append(pa.repeat(pa.scalar(owner if owner in self._ids else None, pa.int64()), rows))
            start += rows
        keys = pc.add(pc.shift_left(pa.concat_arrays(owners), _LINE_BITS), origin["line_no"].combine_chunks())
        return keys if file.removed is None else pc.if_else(file.removed, None, keys)

    @cached_property
    def _ids(self) -> set[int]:
        return {file.id for file in self._files}

    @cached_property
    def _names(self) -> Mapping[int, Mapping[str, int]]:
        """For each load of format 1, its files' ids by the names that their rows show."""
        names: dict[int, dict[str, int]] = defaultdict(dict)
        for file in self._files:
            if file.load is not None:
                names[file.load][file.first_name] = file.id
        return dict(names)


def _key(file: int, line: int) -> int:
    return (file << _LINE_BITS) + line


def _texts(table: str, batch: pa.RecordBatch, is_undecoded: pa.BooleanArray) -> tuple[pa.Array, pa.BooleanArray]:
    """Each row's line, and whether it is the true one. Only `_errors` has that of a line that is not UTF-8."""
    if table == ERRORS:
        return batch["raw"], pc.is_valid(batch["raw"])
    is_escaped = pc.and_(is_undecoded, pc.starts_with(batch["error_detail"], _NOT_UTF8))
    return batch["raw_record"].cast(pa.binary()), pc.invert(is_escaped)


def _write_lines(
    writer: pa.RecordBatchFileWriter, batch: pa.RecordBatch, keys: pa.Array, text: pa.Array, is_line: pa.BooleanArray
) -> Iterator[tuple[int, str]]:
    """One batch for each stretch of lines that have the same file and name, which this gives."""
    lines = pa.RecordBatch.from_arrays([text, batch["line_no"]], schema=_LINES).filter(is_line)
    files, names = pc.shift_right(keys.filter(is_line), _LINE_BITS), batch["source_file"].filter(is_line)
    ends = {end for column in (files, names) for end in pc.run_end_encode(column).run_ends.to_pylist()}
    start = 0
    for end in sorted(ends):
        writer.write_batch(lines[start:end])
        yield files[start].as_py(), names[start].as_py()
        start = end


def _read_lines(path: Path, origins: Sequence[tuple[int, str]]) -> list[Lines]:
    """They are mapped, not held in memory."""
    with pa.memory_map(str(path)) as file:
        reader = pa.ipc.open_file(file.read_buffer())
    in_order = sorted(range(len(origins)), key=lambda index: origins[index][0])
    return [
        Lines(*origin, [reader.get_batch(index) for index in indices])
        for origin, indices in groupby(in_order, origins.__getitem__)
    ]
