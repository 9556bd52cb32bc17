"""What a single-table function resolves its arguments to: the inputs, the schema and the job."""

import copy
import json
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any, cast

from cdm_jsonl._native import ERRORS, Entity, Job, WrongGuessError, guess, infer
from cdm_jsonl.errors import JsonlJsonschemaError, UnresolvableJsonlSchemaRefError, UnsupportedJsonlArrowSchemaError
from cdm_jsonl.files.partitions import declared_keys, partition_columns
from cdm_jsonl.files.sources import Inputs, SourceLike
from cdm_jsonl.job import ANY_RECORD, build_job
from cdm_jsonl.options import JobOptions, Options, RecordCheck, resolve
from cdm_jsonl.results.case_twins import may_have_case_twins
from cdm_jsonl.results.counts import Counts, MixedColumn
from cdm_jsonl.results.data import TABLE, Operation
from cdm_jsonl.results.gate import reasons_to_block
from cdm_jsonl.results.progress import Progress
from cdm_jsonl.results.result import Result, TableLoader
from cdm_jsonl.results.wording import describe_error, describe_failed_file, describe_unused_partition, plural
from cdm_jsonl.schema.column_types import ColumnTypes
from cdm_jsonl.schema.documents import LoadedSchema, SchemaLike, load_inferred, load_schema
from cdm_jsonl.schema.unchecked import check_ignore_formats

# A smaller input is hardly more than its sample.
_LEAST_GUESSED_BYTES = 2**21


class NoRecordsError(ValueError):
    """The input has no record to infer a schema from."""


def infer_from(inputs: Inputs, options: Options) -> tuple[Counts, str, list[MixedColumn]]:
    """The schema is JSON text. Raises NoRecordsError."""
    if options["n_rows"] == 0:  # no rows are wanted, but their columns are
        options = options | {"n_rows": 1}
    with Progress(inputs.total_bytes, options["progress"], label="inferring") as progress:
        counts, text, mixed = infer(inputs.sources, options, progress=progress)
    files = counts["files"]
    if not any(file["loaded"] for file in files):
        if failed := next((file for file in files if file["error"]), None):
            reason = describe_failed_file(failed)
        elif rejected := sum(file["rejected"] for file in files):
            reason = f"no line is a JSON object, of {plural(rejected, 'line')}. check() or 'cdm-jsonl check' says why"
        else:
            reason = "the input has no records"
        raise NoRecordsError(f"Cannot infer a schema: {reason}")
    return counts, text, mixed


def _depends_on_schema(options: Options) -> bool:
    """Whether the verdicts under an inferred schema could differ from those under none."""
    converts = options["coerce"] or options["null_values"] or options["timestamps"] or options["column_types"]
    return bool(converts or options["unique_key"] or options["match_keys"] != "exact")


def text_check(schema: LoadedSchema, record_check: RecordCheck | None) -> Callable[[str], object] | None:
    """For the engine: a model's validators, and then the user's function."""
    if record_check is None:
        return schema.record_check
    if not callable(record_check):
        raise TypeError(f"record_check must be a function, not {type(record_check).__name__}")

    def check(text: str) -> object:
        if schema.record_check is not None and (problem := schema.record_check(text)):
            return problem
        return record_check(json.loads(text))

    return check


class TablePlan:
    """Everything checked and resolved, ready to run."""

    def __init__(
        self,
        operation: Operation,
        source: SourceLike,
        schema: SchemaLike | None,
        given: Mapping[str, Any],
        copies_lines: str | None = None,
    ) -> None:
        """`copies_lines` is the codec of an output that takes the valid lines as they came."""
        self._operation = operation
        self._mixed: list[MixedColumn] = []
        self._unused_keys: list[str] = []
        self._started = time.monotonic()
        self.options = options = cast(JobOptions, resolve(given))
        if copies_lines is not None:
            options["copies_lines"] = copies_lines
        self._needs_columns = operation != "check" and copies_lines is None

        # The schema and the types are checked first, so that a mistake in them does not use up a stream.
        check_ignore_formats(options["ignore_formats"])
        ColumnTypes(options, options["column_types"])
        loaded = None if schema is None else load_schema(schema, options["ignore_formats"])
        if loaded is None and copies_lines is not None and not _depends_on_schema(options):
            loaded = load_inferred(ANY_RECORD)  # an inferred schema would accept the same lines
        self.inputs = Inputs(source, options, rereads=bool(options["unique_key"]) or loaded is None)
        self._job = None if loaded is None else self._build(loaded)

    def narrowed(self, options: JobOptions) -> TablePlan:
        """With the same schema, for options such as `columns` and `n_rows`."""
        _ = self.job
        plan = copy.copy(self)
        plan.options = self.options | options
        plan._job = plan._build(self.schema)
        return plan

    @property
    def job(self) -> Job:
        """Without a schema, one is inferred from every line first."""
        if self._job is None:
            self._job = self._build(load_inferred(self._infer(), self.options["ignore_formats"]))
        return self._job

    def _infer(self) -> str:
        try:
            _, text, self._mixed = infer_from(self.inputs, self.options)
            return text
        except NoRecordsError as error:
            if not self._needs_columns:  # each line can still be reported
                return ANY_RECORD
            raise NoRecordsError(f"{error}{self._first_bad_line()}") from None

    def _first_bad_line(self) -> str:
        import pyarrow as pa

        job = build_job([Entity(TABLE, load_inferred(ANY_RECORD).compiled)], {}, self.options)
        with closing(job.stream(self.inputs.sources, keep_rows=False)) as chunks:
            errors = next((chunk[ERRORS] for chunk in chunks if ERRORS in chunk), None)
        first = None if errors is None else pa.table(errors).slice(0, 1).to_pylist()[0]
        if first is None or first["line_no"] is None:
            return ""
        return f". The first is {describe_error(first['source_file'], first['line_no'], '', first['message'])}"

    def run[T](self, work: Callable[[Job], T]) -> T:
        """The same as `work(self.job)`. Without a schema, it tries that of the first lines, to save a pass."""
        if self._job is None and (guessed := self._guess()):
            with suppress(WrongGuessError):
                outcome = work(guessed)
                self._job = guessed
                return outcome
        return work(self.job)

    def _guess(self) -> Job | None:
        options = self.options
        # These would let a record pass that adds to the schema.
        changes_records = options["prune"] or options["prune_invalid"] or options["match_keys"] != "exact"
        # A user's check would see some records twice.
        needs_one_try = options["unique_key"] or options["record_check"] or options["n_rows"] is not None
        if changes_records or needs_one_try or (self.inputs.total_bytes or 0) < _LEAST_GUESSED_BYTES:
            return None
        # The sample may come from a file that goes on to fail, so what is wrong with it need not be an error.
        with suppress(JsonlJsonschemaError, ValueError):
            if found := guess(self.inputs.sources, options):
                inferred, confirming = found
                return self._build(load_inferred(inferred, options["ignore_formats"]), load_inferred(confirming))
        return None

    def _build(self, schema: LoadedSchema, confirming: LoadedSchema | None = None) -> Job:
        self.schema = schema
        options, tables = self.options, {}
        types = ColumnTypes(options, options["column_types"])
        if keys := self.inputs.partition_keys:
            options = options | {"partitions": {TABLE: types.apply(partition_columns(keys))}}
        try:
            tables[TABLE] = schema.layout(options, types)
        except UnresolvableJsonlSchemaRefError, UnsupportedJsonlArrowSchemaError:
            if self._needs_columns:
                raise
        else:
            types.refuse_unused()
            self._unused_keys = declared_keys(keys, tables[TABLE])
        record_check = text_check(schema, options["record_check"])
        entity = Entity(
            TABLE, (confirming or schema).compiled, unique_key=options["unique_key"], record_check=record_check
        )
        keep_columns = self.inputs.keep_columns
        return build_job([entity], tables, options, keep_columns=keep_columns, is_guess=confirming is not None)

    def progress(self) -> Progress:
        return Progress(self.inputs.total_bytes, self.options["progress"])

    def result[AnyResult: Result](
        self, kind: type[AnyResult], counts: Counts, loaders: Mapping[str, TableLoader]
    ) -> AnyResult:
        """A blocked result has no table."""
        blocked_reasons = reasons_to_block(counts["files"], self.options)
        rows = sum(file["loaded"] for file in counts["files"])
        notes = [f"Stopped reading after {plural(rows, 'row')}"] if rows == self.options["n_rows"] else []
        notes += map(describe_unused_partition, self._unused_keys)
        has_other_columns = bool(self.options["keep_columns"] or self.inputs.partition_keys)
        return kind(
            operation=self._operation,
            engine_counts=counts,
            loaders={name: load for name, load in loaders.items() if name != TABLE or not blocked_reasons},
            schemas=self.job.schemas,
            blocked_reasons=blocked_reasons,
            skipped_files=self.inputs.skipped_files,
            seconds=time.monotonic() - self._started,
            encoding=self.options["encoding"],
            keeps_undeclared=self.options["undeclared_fields"] == "keep",
            copies_lines="copies_lines" in self.options,
            notes=notes,
            unchecked={TABLE: self.schema.unchecked},
            mixed_columns=self._mixed,
            may_have_case_twins=has_other_columns or may_have_case_twins(self.schema),
        )
