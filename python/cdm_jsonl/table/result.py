"""The result of `read` and `convert`, which has one table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cdm_jsonl.errors import RejectedError
from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.result import Result
from cdm_jsonl.results.wording import plural

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl._native import ArrowTable

HEAD_ROWS = 5


class TableResult(Result):
    """A result with one table. Polars, DuckDB and pyarrow take it directly, as an Arrow stream."""

    _has_warned = False

    @property
    def table(self) -> pa.Table:
        """The good rows. Raises `RejectedError` if the run was blocked."""
        self._require_table()
        return self.tables[TABLE]

    @property
    def schema(self) -> pa.Schema:
        """The table's columns."""
        import pyarrow as pa

        return pa.schema(self.schemas.get(TABLE, []))

    def __len__(self) -> int:
        return 0 if self.blocked_reasons else self.counts["loaded"]

    def __bool__(self) -> bool:
        """A result with no rows is still a result. `ok` says whether all went well."""
        return True

    def head(self, n: int = HEAD_ROWS) -> pa.Table:
        """The first `n` rows. It reads no more of a Parquet file than it has to."""
        import pyarrow as pa

        self._require_table()
        return first_rows(pa.RecordBatchReader.from_stream(self.loaders[TABLE]()), self.schema, n)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`. Integers and booleans that may be null get pandas' nullable types, and stay exact."""
        import pandas as pd  # type: ignore[import-untyped,import-not-found,unused-ignore]
        import pyarrow as pa

        table = self.table
        self._warn_of_missing_rows()
        nullable = {pa.bool_(): pd.BooleanDtype()}
        for name in ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"):
            nullable[pa.type_for_alias(name.lower())] = pd.api.types.pandas_dtype(name)
        # Within a list or a struct, pyarrow would otherwise make floats of integers that stand beside a null.
        return table.to_pandas(types_mapper=nullable.get, integer_object_nulls=True, maps_as_pydicts="strict")

    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
        import polars as pl  # type: ignore[import-not-found,unused-ignore]

        table = self.table
        self._warn_of_missing_rows()
        return pl.DataFrame(table.to_reader())

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        self._require_table()
        self._warn_of_missing_rows()
        return self.loaders[TABLE]().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        from cdm_jsonl.results.preview import preview_text

        head = self._head_to_show()
        return self.summary() + ("" if head is None else f"\n\n{preview_text(head, len(self))}")

    def _html_blocks(self) -> Iterator[str]:
        from cdm_jsonl.results.preview import preview_blocks

        yield from super()._html_blocks()
        if (head := self._head_to_show()) is not None:
            yield from preview_blocks(head, len(self))

    def _head_to_show(self) -> pa.Table | None:
        if TABLE not in self.loaders:
            return None
        with suppress(OSError):  # the output has been moved or replaced since
            return self.head()
        return self.schema.empty_table()

    def _warn_of_missing_rows(self) -> None:
        """`pl.DataFrame(read(...))` never shows the summary. Once is enough, and DuckDB asks several times."""
        if self._has_warned or self.ok:
            return
        import logging

        self._has_warned = True
        counts = {"rejected line": self.counts["rejected"], "failed file": len(self.failed_files)}
        missing = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
        logging.getLogger(__name__).warning(
            "The table leaves out %s. Print the result to see why, or look at its .rejected.", missing
        )

    def _require_table(self) -> None:
        if self.blocked_reasons:
            raise RejectedError(f"A blocked run has no table.\n{self.summary()}")
        if self.copies_lines:
            raise ValueError("This run wrote JSON Lines, not a table. To get one, read() its output.")


def first_rows(batches: Iterable[pa.RecordBatch], schema: pa.Schema, n: int) -> pa.Table:
    import pyarrow as pa

    if n < 0:
        raise ValueError(f"n must be 0 or more, not {n}")
    taken, wanted = [], n
    for batch in batches if n else ():
        taken.append(batch.slice(0, wanted))
        if not (wanted := wanted - len(taken[-1])):
            break
    return pa.Table.from_batches(taken) if taken else schema.empty_table()


class HeldTable:
    """A loader for a table in memory."""

    def __init__(self, table: ArrowTable) -> None:
        self._table = table

    def __call__(self) -> ArrowTable:
        return self._table

    def __reduce__(self) -> tuple[Any, ...]:
        import pyarrow as pa

        return HeldTable, (pa.table(self._table),)
