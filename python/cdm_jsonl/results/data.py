"""What a run found, as plain data. The summary, the HTML and the Lintol report read nothing else."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from cdm_jsonl._native import ERRORS, PRUNED, REJECTED
from cdm_jsonl.results.counts import CauseCounts, Counts, FileCounts, MixedColumn
from cdm_jsonl.schema.documents import ArrowSchema
from cdm_jsonl.schema.unchecked import Unchecked

COUNTS = ("lines", "loaded", "rejected", "filtered", "blank")
TABLE = "records"
"""What the single-table functions call their one table."""
SIDE_TABLES = (ERRORS, REJECTED, PRUNED)  # in the order that a Lintol report needs them

Operation = Literal["read", "check", "convert", "stage", "load"]


@dataclass(kw_only=True, eq=False, repr=False)
class RunData:
    operation: Operation
    engine_counts: Counts
    schemas: Mapping[str, ArrowSchema]
    """Of every table, the side tables included."""
    blocked_reasons: Sequence[str] = field(default_factory=list)
    skipped_files: Sequence[str] = field(default_factory=list)
    """Files beside the data that were not read, such as backup copies."""
    artifacts: Mapping[str, str] = field(default_factory=dict)
    """The files that the run wrote, by name."""
    seconds: float = 0.0
    encoding: str | None = None
    keeps_undeclared: bool = False
    copies_lines: bool = False
    """Whether the output is the valid lines as they came."""
    notes: Sequence[str] = ()
    """For the summary."""
    location: str = ""
    """Where the tables went: the dataset, the folder of a blocked load, or that of a staged batch."""
    already_loaded: Sequence[str] = field(default_factory=list)
    """The files that an incremental load passed over."""
    held_back: Sequence[str] = field(default_factory=list)
    """Why a load held back each file or entity that it did."""
    missed_files: Sequence[str] = field(default_factory=list)
    """Files in an entity's folder that the glob did not match, and data outside those folders."""
    unmatched_globs: Sequence[str] = field(default_factory=list)
    """What a load looked for, if it found nothing at all."""
    unchecked: Mapping[str, Sequence[Unchecked]] = field(default_factory=dict)
    """By entity, the words in its schema that check nothing."""
    mixed_columns: Sequence[MixedColumn] = field(default_factory=list)
    """Of a schema that was inferred."""
    may_have_case_twins: bool = True
    """False if no two columns can differ only in case. The summary then need not import pyarrow to look."""

    def dataset_notes(self) -> Iterator[str]:
        """For the summary: what a load did about the files and rows that its dataset had."""
        yield from ()

    @property
    def status(self) -> str:
        """`completed`, `blocked`, or `completed with errors` if some input has to wait. A batch is `ready`."""
        if self.blocked_reasons:
            return "blocked"
        if self.failed_files or self.engine_counts["transform_failures"] or self.held_back:
            return "completed with errors"
        return "ready" if self.operation == "stage" else "completed"

    @property
    def exit_code(self) -> int:
        """What a command exits with: 1 if blocked, 3 if completed with errors, else 0."""
        return {"blocked": 1, "completed with errors": 3}.get(self.status, 0)

    @property
    def ok(self) -> bool:
        """No line was rejected, no file failed, and the run was not blocked."""
        return self.exit_code == 0 and not self.counts["rejected"]

    @property
    def files(self) -> list[FileCounts]:
        """Per file, a dict of `path`, `lines`, `loaded`, `rejected`, `filtered`, `blank` and `error`."""
        return self.engine_counts["files"]

    @property
    def failed_files(self) -> list[FileCounts]:
        return [file for file in self.files if file["error"] is not None]

    @property
    def counts(self) -> dict[str, int]:
        """Over all files: `lines = loaded + rejected + filtered + blank`."""
        return {name: sum(file[name] for file in self.files) for name in COUNTS}  # type: ignore[literal-required]

    @property
    def row_counts(self) -> dict[str, int]:
        """Rows per table, for the tables that have any."""
        return {name: rows for name, rows in self.engine_counts["row_counts"].items() if name != ERRORS}

    @property
    def causes(self) -> list[CauseCounts]:
        """Errors alike, most frequent first, as dicts with a `count`, a `sample` and the first place seen."""
        return self.engine_counts["causes"]

    @property
    def undeclared_by_table(self) -> dict[str, dict[str, int]]:
        tables = self.engine_counts["undeclared"].items()
        return {table: {pointer: found["count"] for pointer, found in fields.items()} for table, fields in tables}

    @property
    def undeclared(self) -> dict[str, int]:
        """JSON pointer to count, for fields that the schema allows but gives no column."""
        return _over_tables(self.undeclared_by_table)

    @property
    def converted(self) -> dict[str, int]:
        """JSON pointer to count, for values that `coerce`, `null_values`, `timestamps` or `column_types` changed."""
        return _over_tables(self.engine_counts["converted"])


def _over_tables(counts: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts.values()), Counter[str]()).most_common())
