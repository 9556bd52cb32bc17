"""What every run returns: the counts, the rejected lines and why, and the tables, loaded when first asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from cdm_jsonl.errors import RejectedError
from cdm_jsonl.summary import Summary
from cdm_jsonl.wording import first_few, path_excerpt, plural

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl._native import ArrowSchema, Outcome

REJECTED, ERRORS, PRUNED = "_rejected", "_errors", "_pruned"
SIDE_TABLES = (ERRORS, REJECTED, PRUNED)  # in the order that a Lintol report needs them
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


class Result:
    """The outcome of a run. Print it, or end a notebook cell with it, for a summary.

    Attributes:
        status: `completed`, `blocked`, or `completed with errors` after a failed file or transform.
        blocked_reasons: Why the run was blocked.
        files: Per file, a dict of `path`, `lines`, `loaded`, `rejected`, `filtered`, `blank` and `error`.
        causes: Errors alike, most frequent first, as dicts with a `count`, a `sample` and the first place seen.
        row_counts: Rows per table, for the tables that have any.
        tables: Table name to `pyarrow.Table`.
        undeclared_by_table: As `undeclared`, for each table.
        skipped_files: Files beside the data that were not read, such as backup copies.
        artifacts: The files that the run wrote, by name.
    """

    loaded_label = "loaded"
    rejected_label = "rejected"
    takes_advice = True

    def __init__(
        self,
        outcome: Outcome,
        loaders: Mapping[str, TableLoader],
        schemas: Mapping[str, ArrowSchema],
        *,
        blocked_reasons: Sequence[str] = (),
        skipped_files: Sequence[str] = (),
        artifacts: Mapping[str, str] | None = None,
        seconds: float = 0.0,
        encoding: str | None = None,
        keeps_undeclared: bool = False,
    ) -> None:
        """`schemas` is the job's. A side table with no loader is empty."""
        self.files = outcome["files"]
        self.causes = outcome["causes"]
        self.undeclared_by_table = outcome["undeclared"]
        self.row_counts = {name: rows for name, rows in outcome["row_counts"].items() if name != ERRORS}
        self.schemas = schemas
        self.blocked_reasons = list(blocked_reasons)
        self.skipped_files = list(skipped_files)
        self.artifacts = dict(artifacts or {})
        self.seconds = seconds
        self.encoding = encoding
        self.keeps_undeclared = keeps_undeclared
        self.failed_files = [file for file in self.files if file["error"] is not None]
        self.tables = Tables({name: load for name, load in loaders.items() if name != ERRORS})
        self._errors = Tables({name: load for name, load in loaders.items() if name == ERRORS})
        self._loaders = loaders
        self.status = "completed"
        if blocked_reasons:
            self.status = "blocked"
        elif self.failed_files or outcome["transform_failures"]:
            self.status = "completed with errors"

    @property
    def exit_code(self) -> int:
        """What a command exits with: 1 if blocked, 3 if completed with errors, else 0."""
        return {"blocked": 1, "completed with errors": 3}.get(self.status, 0)

    @property
    def counts(self) -> dict[str, int]:
        """Over all files: `lines = loaded + rejected + filtered + blank`."""
        names = ("lines", "loaded", "rejected", "filtered", "blank")
        return {name: sum(file[name] for file in self.files) for name in names}  # type: ignore[literal-required]

    @property
    def ok(self) -> bool:
        """No line was rejected, no file failed, and the run was not blocked."""
        return self.exit_code == 0 and not self.counts["rejected"]

    @property
    def undeclared(self) -> dict[str, int]:
        """JSON pointer to count, for fields that the schema allows but gives no column."""
        return dict(sum(map(Counter, self.undeclared_by_table.values()), Counter[str]()).most_common())

    @property
    def rejected(self) -> pa.Table:
        """One row per rejected line or failed file."""
        return self._side_table(self.tables, REJECTED)

    @property
    def errors(self) -> pa.Table:
        """One row per message of `rejected.error_detail`, with its code, pointer and keyword."""
        return self._side_table(self._errors, ERRORS)

    @property
    def pruned(self) -> pa.Table:
        """One row per value that pruning removed."""
        return self._side_table(self.tables, PRUNED)

    def _side_table(self, tables: Tables, name: str) -> pa.Table:
        import pyarrow as pa

        return tables[name] if name in tables else pa.schema(self.schemas[name]).empty_table()

    def raise_if_rejected(self) -> Self:
        """Raise `RejectedError`, with the summary as its message, unless the result is `ok`."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        if not self.ok:
            raise RejectedError(self.summary())
        return self

    def to_lintol(self, max_examples: int | None = LINTOL_EXAMPLES) -> dict[str, Any]:
        """A Lintol report, with at most `max_examples` issues of each code and a true count of the rest."""
        import pyarrow as pa

        from cdm_jsonl.lintol import LintolReport

        report = LintolReport(max_examples)
        for name in SIDE_TABLES:
            if name in self._loaders:
                report.add(name, pa.RecordBatchReader.from_stream(self._loaders[name]()))
        return report.finish(self)

    def notes(self) -> list[str]:
        """Lines for the summary, after the counts. A subclass adds its own."""
        notes = []
        if pruned := self.row_counts.get(PRUNED):
            notes.append(f"Pruned {plural(pruned, 'value')}")
        if self.skipped_files:
            notes.append(f"Not read: {first_few(list(map(path_excerpt, self.skipped_files)), 3)}")
        return notes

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
        from cdm_jsonl.summary_html import render_html

        return render_html(Summary(self))
