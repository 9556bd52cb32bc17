"""Tables that have no schema. Their columns come from all of their rows, wherever batches and files were cut.

The engine leaves a record transform's rows as JSON Lines, and a batch transform's as parts with each batch's columns.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import PROVENANCE_COLUMNS, Schema, Source, infer
from cdm_jsonl.dataset.rewriting import Copier
from cdm_jsonl.dataset.update import ConflictError
from cdm_jsonl.job import ColumnName, build_copy_job
from cdm_jsonl.options import JobOptions, Options
from cdm_jsonl.results.counts import Counts, Part
from cdm_jsonl.schema.evolution import merge_schemas
from cdm_jsonl.schema.widening import widen, with_text_at

# The engine wrote these lines itself, and a transform may have made one longer than its input.
_OWN_LINES: JobOptions = {"max_line_bytes": 2**30, "framing": "lines", "reads_marks": True}


def convert_to_parquet(
    options: Options,
    parts: Sequence[Part],
    declared: Collection[str],
    scratch: Path,
    stored_columns: Callable[[str], pa.Schema | None],
    column_name: ColumnName | None = None,
) -> list[Part]:
    """`parts`, in Parquet, with one set of columns for each table. One that the dataset already has keeps its type."""
    by_table = defaultdict(list)
    for part in parts:
        by_table[part["table"]].append(part)
    converted = []
    for name, own in by_table.items():
        if name in declared and own[0]["format"] == "parquet":
            converted += own
        else:
            converted += _Table(name, stored_columns(name), options, scratch, column_name).convert(own)
    return converted


class _Table:
    def __init__(
        self, name: str, stored: pa.Schema | None, options: Options, scratch: Path, column_name: ColumnName | None
    ) -> None:
        self._name, self._stored, self._scratch, self._column_name = name, stored, scratch, column_name
        self._threads, self._compression = options["threads"], options["compression"]

    def convert(self, parts: Sequence[Part]) -> list[Part]:
        if all(part["format"] != "parquet" for part in parts):
            return self._from_lines(parts)
        converted: list[Part] = []
        for is_parquet, run in groupby(parts, key=lambda part: part["format"] == "parquet"):
            neighbours = list(run)
            converted += neighbours if is_parquet else self._from_lines(neighbours)
        return self._with_same_columns(converted)

    def _from_lines(self, parts: Sequence[Part]) -> list[Part]:
        sources = [Source(self._name, path=part["path"]) for part in parts]
        columns = _columns_for(infer_columns(sources, self._threads), self._stored, self._column_name)
        job = build_copy_job({self._name: columns}, _OWN_LINES | {"threads": self._threads}, self._column_name)
        counts, written = job.write(sources, tempfile.mkdtemp(dir=self._scratch), compression=self._compression)
        _require_every_row(self._name, counts)
        return written

    def _with_same_columns(self, parts: list[Part]) -> list[Part]:
        schemas = [pq.read_schema(part["path"]) for part in parts]
        try:
            columns = _provenance_last(pa.schema(map(self._as_stored, reduce(widen, schemas))))
        except TypeError as error:
            problem = f"The rows of {self._name!r} have no common type: {error}"
            raise ConflictError(self._name, problem) from None
        are_alike = all(schema.equals(schemas[0], check_metadata=True) for schema in schemas)
        if are_alike and not merge_schemas(columns, schemas[0])[1]:
            return parts
        while True:
            counts, written = self._rewrite(parts, columns)
            # Such as a long integer among floats. Among records, too, that makes the column text.
            wider = with_text_at(columns, [cause["path"] for cause in counts["causes"]])
            if wider == columns:
                _require_every_row(self._name, counts)
                return written
            columns = wider

    def _as_stored(self, column: pa.Field) -> pa.Field:
        """If the stored type is the wider. A column that differs otherwise is judged when the rows join the table."""
        if self._stored is not None and column.name in self._stored.names:
            stored = pa.schema([self._stored.field(column.name)])
            with suppress(TypeError):
                widened = widen(stored, pa.schema([column]))
                if not merge_schemas(stored, widened)[1]:
                    return widened.field(0)
        return column

    def _rewrite(self, parts: Sequence[Part], columns: pa.Schema) -> tuple[Counts, list[Part]]:
        """The engine's own rules convert the values."""

        def read_group(path: str, group: int) -> dict[str, pa.Table]:
            return {self._name: pq.ParquetFile(path).read_row_group(group)}

        counts = {part["path"]: pq.read_metadata(part["path"]).num_row_groups for part in parts}
        reads = [partial(read_group, path, group) for path, count in counts.items() for group in range(count)]
        return Copier(self._scratch, self._compression, self._threads).write(reads, {self._name: columns})


def read_json_lines(table: str, sources: Sequence[Source]) -> pa.Table:
    counts, tables = build_copy_job({table: infer_columns(sources)}, _OWN_LINES).collect(sources)
    _require_every_row(table, counts)
    return pa.table(tables[table])


def infer_columns(sources: Sequence[Source], threads: int | None = None) -> pa.Schema:
    _, document, _ = infer(sources, _OWN_LINES | {"threads": threads})
    return _provenance_last(pa.schema(Schema(document).layout(json_fallback=True)))


def _provenance_last(columns: pa.Schema) -> pa.Schema:
    return pa.schema(sorted(columns, key=lambda column: column.name in PROVENANCE_COLUMNS), columns.metadata)


def _columns_for(inferred: pa.Schema, stored: pa.Schema | None, column_name: ColumnName | None) -> pa.Schema:
    if stored is None:
        return inferred
    if column_name is not None:  # the stored names are the destination's
        names = {column_name(name): name for name in inferred.names}
        stored = pa.schema(column.with_name(names[column.name]) for column in stored if column.name in names)
    return merge_schemas(stored, inferred, widens=column_name is None)[0]


def _require_every_row(table: str, counts: Counts) -> None:
    problems = [cause["message"] for cause in counts["causes"]]
    problems += [f"{pointer} has no column" for pointer in counts["undeclared"].get(table, ())]
    if problems:
        problem = f"Some rows of {table!r} do not fit the columns inferred for it: {problems[0]}"
        raise ConflictError(table, problem)
