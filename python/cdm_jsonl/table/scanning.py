"""`scan`: one table as an Arrow stream, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NoReturn, Unpack, cast

from cdm_jsonl._native import ERRORS, PRUNED, REJECTED
from cdm_jsonl.errors import RejectedError
from cdm_jsonl.files.sources import SourceLike
from cdm_jsonl.options import ReadOptions, ScanOptions, takes
from cdm_jsonl.results.counts import Counts
from cdm_jsonl.results.data import SIDE_TABLES, TABLE
from cdm_jsonl.results.result import Result
from cdm_jsonl.results.wording import describe_error, plural
from cdm_jsonl.schema.documents import SchemaLike
from cdm_jsonl.table.plan import TablePlan

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl._native import ArrowTable

TableCallback = Callable[["pa.Table"], object]
_NEED_ALL_ROWS = {
    name: f"scan() cannot take rows back, so it has no {name}: use read() or convert()"
    for name in ReadOptions.__annotations__.keys() - ScanOptions.__annotations__.keys()
}


class Chunks:
    """One pass of the engine, a chunk's tables at a time. `result` is set when the last has been taken."""

    def __init__(self, plan: TablePlan, *, keep_rows: bool = True) -> None:
        self._plan = plan
        self._keep_rows = keep_rows
        self.progress = plan.progress()

    def __iter__(self) -> Iterator[dict[str, ArrowTable]]:
        stream = self._plan.job.stream(self._plan.inputs.take(), keep_rows=self._keep_rows, progress=self.progress)
        with self.progress, closing(stream):
            yield from stream
        counts = cast(Counts, stream.counts)
        self.result = self._plan.result(Result, counts, dict.fromkeys(counts["row_counts"].keys() & SIDE_TABLES, _gone))


def _gone() -> NoReturn:
    """The side tables went by with the chunks. To show them as empty would be untrue."""
    raise ValueError("A scan keeps no rows: collect them with on_reject and on_prune, or use read() or check()")


class Scan:
    """Record batches, read afresh each time it is used. Iterate over it, or hand it to Polars, DuckDB or pyarrow.

    Attributes:
        schema: The Arrow schema of the batches.
        result: The counts, causes and undeclared fields of the latest pass that reached the end, or None.
    """

    def __init__(self, plan: TablePlan, on_reject: TableCallback | None, on_prune: TableCallback | None) -> None:
        import pyarrow as pa

        self._plan = plan
        self._on_reject = on_reject
        self._on_prune = on_prune
        self.schema: pa.Schema = pa.schema(plan.job.schemas[TABLE])
        self.result: Result | None = None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._plan.inputs.refuse_if_spent()
        return self._batches()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        import pyarrow as pa

        # Nothing is read until the first batch is asked for: DuckDB opens a stream just to learn its schema.
        return pa.RecordBatchReader.from_batches(self.schema, iter(self)).__arrow_c_stream__(requested_schema)

    def _batches(self) -> Generator[pa.RecordBatch, None, None]:
        import pyarrow as pa

        self._plan.inputs.afresh()
        chunks = Chunks(self._plan)
        for chunk in chunks:
            if ERRORS in chunk:
                self._raise_if_fatal(pa.table(chunk[ERRORS]))
            for name, callback in ((REJECTED, self._on_reject), (PRUNED, self._on_prune)):
                if name in chunk and callback is not None:
                    callback(pa.table(chunk[name]))
            if TABLE in chunk:
                yield from pa.table(chunk[TABLE]).to_batches()
        self.result = chunks.result

    def _raise_if_fatal(self, errors: pa.Table) -> None:
        if self._on_reject is None and errors["code"][0].as_py() != "file":
            advice = "To go on past bad lines, give scan() an on_reject function; read() sets them all aside."
            raise RejectedError(f"{_describe(errors, 0)}\n{advice}")
        if errors["line_no"].null_count:
            raise RejectedError(_describe(errors, errors["code"].index("file").as_py()))

    def __repr__(self) -> str:
        columns = self.schema.to_string(show_field_metadata=False, show_schema_metadata=False)
        return f"Scan of {plural(len(self._plan.inputs.sources), 'source')}\n{columns}"


def _describe(errors: pa.Table, row: int) -> str:
    error: dict[str, Any] = errors.slice(row, 1).to_pylist()[0]
    return describe_error(error["source_file"], error["line_no"], error["pointer"], error["message"])


@takes(ScanOptions, why_not=_NEED_ALL_ROWS)
def scan(
    source: SourceLike,
    schema: SchemaLike | None = None,
    *,
    on_reject: TableCallback | None = None,
    on_prune: TableCallback | None = None,
    **options: Unpack[ScanOptions],
) -> Scan:
    """A stream of the good rows, for data larger than memory.

    So that a query never loses rows unseen, a rejected line raises `RejectedError` unless there is an `on_reject`,
    which gets them as `pyarrow.Table`s, a batch at a time. `on_prune` gets pruned values likewise. A stream cannot
    take rows back: a damaged file always raises, and of `read`'s options `unique_key` and the limits are absent.
    """
    for name, callback in (("on_reject", on_reject), ("on_prune", on_prune)):
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be a function that takes a pyarrow.Table, such as a list's append")
    return Scan(TablePlan("read", source, schema, options), on_reject, on_prune)
