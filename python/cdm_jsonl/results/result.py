"""What every run returns: the counts, the rejected lines and why, and the tables, loaded when first asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from cdm_jsonl._native import ERRORS, PRUNED, REJECTED
from cdm_jsonl.errors import RejectedError
from cdm_jsonl.results.data import SIDE_TABLES, RunData
from cdm_jsonl.results.summary import Summary

if TYPE_CHECKING:
    import pyarrow as pa

LINTOL_EXAMPLES = 100

TableLoader = Callable[[], Any]
"""Gives a table's rows afresh, as anything with `__arrow_c_stream__`. A stream keeps `to_lintol` in bounded memory."""


class Tables(Mapping[str, "pa.Table"]):
    """Tables by name, each read when first asked for."""

    def __init__(self, loaders: Mapping[str, TableLoader]) -> None:
        self._loaders = loaders
        self._loaded: dict[str, pa.Table] = {}

    def __getitem__(self, name: str) -> pa.Table:
        import pyarrow as pa

        if name not in self._loaded:
            self._loaded[name] = pa.RecordBatchReader.from_stream(self._loaders[name]()).read_all()
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)

    def __repr__(self) -> str:
        return f"Tables({list(self)})"


@dataclass(kw_only=True, eq=False, repr=False)
class Result(RunData):
    """What a run found, and its tables. Print it, or end a notebook cell with it, for a summary."""

    loaders: Mapping[str, TableLoader]
    """A side table with no loader is empty."""

    @cached_property
    def tables(self) -> Tables:
        """Table name to `pyarrow.Table`."""
        return Tables({name: load for name, load in self.loaders.items() if name != ERRORS})

    @cached_property
    def rejected(self) -> pa.Table:
        """One row per rejected line or failed file."""
        return self._side_table(REJECTED)

    @cached_property
    def errors(self) -> pa.Table:
        """One row per message of `rejected.error_detail`, with its code, pointer and keyword."""
        return self._side_table(ERRORS)

    @cached_property
    def pruned(self) -> pa.Table:
        """One row per value that pruning removed."""
        return self._side_table(PRUNED)

    def _side_table(self, name: str) -> pa.Table:
        import pyarrow as pa

        tables = Tables(self.loaders) if name == ERRORS else self.tables
        return tables[name] if name in tables else pa.schema(self.schemas[name]).empty_table()

    def raise_if_rejected(self) -> Self:
        """Raise `RejectedError`, with the summary as its message, unless the result is `ok`."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        if not self.ok:
            raise RejectedError(self.summary())
        return self

    def to_lintol(self, max_examples: int | None = LINTOL_EXAMPLES) -> dict[str, Any]:
        """A Lintol report, with at most `max_examples` issues of each code and a true count of the rest."""
        from cdm_jsonl.results.lintol import LintolReport

        report = LintolReport(max_examples)
        for name in SIDE_TABLES:
            if name in self.loaders:
                report.add(name, self.loaders[name]())
        return report.finish(self)

    def summary(self, *, flags: bool = False) -> str:
        """Counts, top causes and undeclared fields, as text. With `flags`, advice names command-line options."""
        return Summary(self, flags=flags).text()

    def __getstate__(self) -> dict[str, Any]:
        """A result can come back from a worker process. The engine's own schemas cannot be pickled."""
        import pyarrow as pa

        return {**vars(self), "schemas": {name: pa.schema(schema) for name, schema in self.schemas.items()}}

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from cdm_jsonl.results.markup import page

        return page(self._html_blocks())

    def _html_blocks(self) -> Iterator[str]:
        from cdm_jsonl.results.summary_html import summary_blocks

        return summary_blocks(Summary(self))
