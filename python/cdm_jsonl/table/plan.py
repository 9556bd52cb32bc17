"""What a single-table function resolves its arguments to: the inputs, the schema and the job."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any, TypeVar

from cdm_jsonl._native import ERRORS, Job, WrongGuessError, guess, infer
from cdm_jsonl.errors import JsonlJsonschemaError, UnresolvableJsonlSchemaRefError, UnsupportedJsonlArrowSchemaError
from cdm_jsonl.files.sources import Inputs, SourceLike
from cdm_jsonl.job import Entity, build_job
from cdm_jsonl.options import Options, resolve
from cdm_jsonl.results.case_twins import may_have_case_twins
from cdm_jsonl.results.counts import Counts, MixedColumn
from cdm_jsonl.results.data import TABLE, Operation
from cdm_jsonl.results.gate import reasons_to_block
from cdm_jsonl.results.progress import Progress
from cdm_jsonl.results.result import Result, TableLoader
from cdm_jsonl.results.wording import describe_error, describe_failed_file, plural
from cdm_jsonl.schema.documents import LoadedSchema, SchemaLike, load_inferred, load_schema
from cdm_jsonl.schema.unchecked import check_ignore_formats

AnyResult = TypeVar("AnyResult", bound=Result)
T = TypeVar("T")

# A smaller input is hardly more than its sample.
_LEAST_GUESSED_BYTES = 2**21
_ANY_RECORD = '{"type": "object"}'


class NoRecordsError(ValueError):
    """The input has no record to infer a schema from."""


def infer_from(inputs: Inputs, options: Options) -> tuple[Counts, str, list[MixedColumn]]:
    """The schema is JSON text. Raises NoRecordsError."""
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


class TablePlan:
    """Everything checked and resolved, ready to run."""

    def __init__(
        self, operation: Operation, source: SourceLike, schema: SchemaLike | None, given: Mapping[str, Any]
    ) -> None:
        self._operation = operation
        self._mixed: list[MixedColumn] = []
        self._started = time.monotonic()
        self.options = options = resolve(given)

        # A given schema is checked first, so that a mistake in it does not use up a stream.
        check_ignore_formats(options["ignore_formats"])
        loaded = None if schema is None else load_schema(schema, options["ignore_formats"])
        self.inputs = Inputs(source, options, rereads=bool(options["unique_key"]) or loaded is None)
        self._job = None if loaded is None else self._build(loaded)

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
            if self._operation == "check":  # it needs no columns to report each line
                return _ANY_RECORD
            raise NoRecordsError(f"{error}{self._first_bad_line()}") from None

    def _first_bad_line(self) -> str:
        import pyarrow as pa

        job = build_job([Entity(TABLE, load_inferred(_ANY_RECORD).compiled)], {}, self.options)
        with closing(job.stream(self.inputs.sources, keep_rows=False)) as chunks:
            errors = next((chunk[ERRORS] for chunk in chunks if ERRORS in chunk), None)
        first = None if errors is None else pa.table(errors).slice(0, 1).to_pylist()[0]
        if first is None or first["line_no"] is None:
            return ""
        return f". The first is {describe_error(first['source_file'], first['line_no'], '', first['message'])}"

    def run(self, work: Callable[[Job], T]) -> T:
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
        if changes_records or options["unique_key"] or (self.inputs.total_bytes or 0) < _LEAST_GUESSED_BYTES:
            return None
        # The sample may come from a file that goes on to fail, so what is wrong with it need not be an error.
        with suppress(JsonlJsonschemaError, ValueError):
            if found := guess(self.inputs.sources, options):
                inferred, confirming = found
                return self._build(load_inferred(inferred, options["ignore_formats"]), load_inferred(confirming))
        return None

    def _build(self, schema: LoadedSchema, confirming: LoadedSchema | None = None) -> Job:
        self._schema = schema
        tables = {}
        try:
            tables[TABLE] = schema.layout(self.options)
        except (UnresolvableJsonlSchemaRefError, UnsupportedJsonlArrowSchemaError):
            if self._operation != "check":
                raise
        entity = Entity(
            TABLE, (confirming or schema).compiled, self.options["unique_key"], record_check=schema.record_check
        )
        keep_columns = self.inputs.keep_columns
        return build_job([entity], tables, self.options, keep_columns=keep_columns, is_guess=confirming is not None)

    def progress(self) -> Progress:
        return Progress(self.inputs.total_bytes, self.options["progress"])

    def result(self, kind: type[AnyResult], counts: Counts, loaders: Mapping[str, TableLoader]) -> AnyResult:
        """A blocked result has no table."""
        blocked_reasons = reasons_to_block(counts["files"], self.options)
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
            unchecked={TABLE: self._schema.unchecked},
            mixed_columns=self._mixed,
            may_have_case_twins=bool(self.options["keep_columns"]) or may_have_case_twins(self._schema),
        )
