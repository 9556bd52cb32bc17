"""`scan`: one table as an Arrow stream, in bounded memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Unpack, cast

from cdm_jsonl._native import ERRORS, PRUNED, REJECTED, join_pointer, split_pointer
from cdm_jsonl.errors import RejectedError
from cdm_jsonl.files.sources import SourceLike
from cdm_jsonl.files.urls import is_url
from cdm_jsonl.options import ReadOptions, ScanOptions, takes
from cdm_jsonl.results.counts import Counts
from cdm_jsonl.results.data import SIDE_TABLES, TABLE
from cdm_jsonl.results.result import Result
from cdm_jsonl.results.wording import describe_error, plural
from cdm_jsonl.schema.documents import SchemaLike, schema_files
from cdm_jsonl.table.plan import TablePlan
from cdm_jsonl.table.result import HEAD_ROWS, first_rows

if TYPE_CHECKING:
    import pyarrow as pa

TableCallback = Callable[["pa.Table"], object]
_NEED_ALL_ROWS = {
    name: f"scan() cannot take rows back, so it has no {name}: use read() or convert()"
    for name in ReadOptions.__annotations__.keys() - ScanOptions.__annotations__.keys()
}


class Chunks:
    """One pass of the engine, a chunk's tables at a time. `counts` and `result` are set after the last."""

    def __init__(self, plan: TablePlan, *, keep_rows: bool = True) -> None:
        self._plan = plan
        self._keep_rows = keep_rows
        self.progress = plan.progress()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        stream = self._plan.job.stream(self._plan.inputs.take(), keep_rows=self._keep_rows, progress=self.progress)
        with self.progress, closing(stream):
            yield from stream
        self.counts = counts = cast(Counts, stream.counts)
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

    def __init__(
        self,
        plan: TablePlan,
        schema: SchemaLike | None,
        on_reject: TableCallback | None,
        on_prune: TableCallback | None,
    ) -> None:
        import pyarrow as pa

        self._plan = plan
        self._given_schema = schema
        self._folder = Path.cwd()
        self._on_reject = on_reject
        self._on_prune = on_prune
        self.schema: pa.Schema = pa.schema(plan.job.schemas[TABLE])
        self.result: Result | None = None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._plan.inputs.refuse_if_spent()
        return self._batches(self._plan)

    def head(self, n: int = HEAD_ROWS) -> pa.Table:
        """The first `n` rows. It reads no further."""
        return first_rows(self._narrowed(None, n), self.schema, n)

    def to_polars(self) -> Any:
        """A `polars.LazyFrame`. Each query reads afresh, builds only the columns it needs, and stops at its limit."""
        import polars as pl  # type: ignore[import-not-found,unused-ignore]
        from polars.io.plugins import register_io_source  # type: ignore[import-not-found,unused-ignore]

        def frames(columns: list[str] | None, predicate: Any, n_rows: int | None, _: int | None) -> Iterator[Any]:
            for batch in self._narrowed(columns, n_rows):
                frame = pl.DataFrame(batch.select(columns) if columns else batch)
                yield frame if predicate is None else frame.filter(predicate)

        return register_io_source(frames, schema=pl.DataFrame(self.schema.empty_table()).schema)

    def _narrowed(self, names: Sequence[str] | None, n_rows: int | None) -> Iterator[pa.RecordBatch]:
        """It has at least these top-level columns."""
        own = self._plan.options
        columns = own["columns"]
        if names is not None:
            # The scan's own pointers may have left only some of a column's fields.
            within = [each for each in columns if each.startswith("/") and split_pointer(each)[0] in names]
            narrow = {split_pointer(each)[0] for each in within} - set(columns)
            whole = [join_pointer("", name) for name in names if name not in narrow]
            columns = [*within, *whole] or columns[:1] or [join_pointer("", self.schema.names[0])]
        limits = [limit for limit in (own["n_rows"], n_rows) if limit is not None]
        self._plan.inputs.refuse_if_spent()
        return self._batches(self._plan.narrowed({"columns": columns, "n_rows": min(limits, default=None)}))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process lists the files for itself, and takes an inferred schema as it stands."""
        plan = self._plan
        if plan.inputs.locations is None:
            raise TypeError("Only a scan of paths, URLs or bytes can be pickled")
        schema = plan.schema.jsonschema if self._given_schema is None else self._given_schema
        options = {name: value for name, value in plan.options.items() if name in ScanOptions.__annotations__}
        callbacks = {"on_reject": self._on_reject, "on_prune": self._on_prune}
        return _scan_from, (self._folder, plan.inputs.locations, schema, options | callbacks)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        import pyarrow as pa

        # Nothing is read until the first batch is asked for: DuckDB opens a stream just to learn its schema.
        return pa.RecordBatchReader.from_batches(self.schema, iter(self)).__arrow_c_stream__(requested_schema)

    def _batches(self, plan: TablePlan) -> Generator[pa.RecordBatch]:
        import pyarrow as pa

        plan.inputs.afresh()
        chunks = Chunks(plan)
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


def _scan_from(folder: Path, locations: list[str | bytes], schema: SchemaLike, options: dict[str, Any]) -> Scan:
    """Relative paths start at `folder`."""

    def moved(location: Any) -> Any:
        is_path = isinstance(location, str | os.PathLike) and not is_url(os.fspath(location))
        return os.path.join(folder, os.path.expanduser(location)) if is_path else location  # noqa: PTH111, PTH118

    if folder != Path.cwd():
        locations = list(map(moved, locations))
        is_in_file = any((folder / file).is_file() for file in schema_files(schema))
        schema = moved(schema) if is_in_file else schema
    return scan(locations, schema, **options)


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
    return Scan(TablePlan("read", source, schema, options), schema, on_reject, on_prune)
