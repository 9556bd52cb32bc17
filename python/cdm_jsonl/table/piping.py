"""`convert` to standard output, which cannot take a line back."""

from __future__ import annotations

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.gate import has_limits
from cdm_jsonl.results.wording import plural
from cdm_jsonl.table.plan import TablePlan
from cdm_jsonl.table.result import HeldTable, TableResult
from cdm_jsonl.table.scanning import Chunks

if TYPE_CHECKING:
    from cdm_jsonl._native import ArrowTable

_BLOCK_BYTES = 2**20


def pipe_lines(plan: TablePlan, on_side_rows: Callable[[str, ArrowTable], object] | None = None) -> TableResult:
    """The side tables go to `on_side_rows` a chunk at a time, or else are kept in the result."""
    kept = defaultdict(list)
    take_side_rows = on_side_rows or (lambda table, rows: kept[table].append(rows))
    chunks, written = Chunks(plan), 0
    with ExitStack() as stack:
        # A run that may yet be blocked must show no line before its end.
        held = stack.enter_context(tempfile.TemporaryFile()) if has_limits(plan.options) else None
        for chunk in chunks:
            chunks.progress.clear()
            lines = chunk.pop(TABLE, b"")
            written += lines.count(b"\n")
            (_write_out if held is None else held.write)(lines)
            for table in sorted(chunk):  # a line's errors come before its `_rejected` row
                take_side_rows(table, chunk[table])
        if held is not None and not chunks.result.blocked_reasons:
            held.seek(0)
            while block := held.readlines(_BLOCK_BYTES):
                _write_out(b"".join(block))

    result = plan.result(TableResult, chunks.counts, {table: _joined(rows) for table, rows in kept.items()})
    if held is None and (taken_back := written - result.counts["loaded"]):
        result.notes = [*result.notes, f"Before it failed, a file had given the output {plural(taken_back, 'line')}"]
    return result


def _write_out(lines: bytes) -> None:
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(lines)
    else:  # as in a notebook
        sys.stdout.write(lines.decode())
    sys.stdout.flush()


def _joined(tables: list[ArrowTable]) -> HeldTable:
    import pyarrow as pa

    return HeldTable(pa.concat_tables(map(pa.table, tables)))
