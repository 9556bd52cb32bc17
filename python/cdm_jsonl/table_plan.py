"""The options of the single-table functions, and the engine job that they resolve to."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cdm_jsonl import _native
from cdm_jsonl.errors import UnresolvableJsonlSchemaRefError, UnsupportedJsonlArrowSchemaError
from cdm_jsonl.gate import Gate
from cdm_jsonl.inputs import Inputs, SourceLike
from cdm_jsonl.options import EngineOptions, InputOptions, RecordOptions, as_names
from cdm_jsonl.progress import Progress
from cdm_jsonl.result import Result, TableLoader
from cdm_jsonl.schemas import SchemaLike, load_schema
from cdm_jsonl.wording import describe_failed_file, plural

if TYPE_CHECKING:
    from cdm_jsonl._native import Outcome

TABLE = "records"

AnyResult = TypeVar("AnyResult", bound=Result)


class SourceOptions(InputOptions, total=False):
    """What `infer_schema` takes."""

    column: str | None
    storage_options: Mapping[str, Any] | None
    progress: bool | None


class ScanOptions(SourceOptions, RecordOptions, total=False):
    """What `scan` takes."""

    ignore_formats: Collection[str]
    json_fallback: bool
    keep_columns: Collection[str]
    chunk_bytes: int | None


class TableOptions(ScanOptions, total=False):
    """What `read`, `convert` and `check` take."""

    unique_key: Sequence[str]
    max_rejected: int | None
    max_rejected_fraction: float | None


def refuse_unknown_options(function: str, options: Mapping[str, Any], known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        if name in TableOptions.__annotations__ and known is ScanOptions:
            raise TypeError(f"scan() cannot take rows back, so it has no {name}: use read() or convert()")
        from difflib import get_close_matches

        advice = "".join(f" Did you mean {guess!r}?" for guess in get_close_matches(name, known.__annotations__, n=1))
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}.{advice}")


def _among(options: Mapping[str, Any], kind: type) -> Any:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def infer(inputs: Inputs, options: SourceOptions) -> tuple[Outcome, dict[str, Any]]:
    """ValueError if the input has no field to make a column of."""
    with Progress(inputs.total_bytes, options.get("progress"), label="inferring") as progress:
        outcome, text = _native.infer(inputs.sources, _among(options, InputOptions), progress=progress)
    files = outcome["files"]
    if not any(file["loaded"] for file in files):
        if failed := next((file for file in files if file["error"]), None):
            reason = describe_failed_file(failed)
        elif rejected := sum(file["rejected"] for file in files):
            reason = (
                f"no line is a JSON object, of {plural(rejected, 'line')}. For a JSON array or pretty-printed "
                'objects, set framing to "values"; for text that is not UTF-8, set encoding'
            )
        else:
            reason = "the input has no records"
        raise ValueError(f"Cannot infer a schema: {reason}")
    return outcome, json.loads(text)


class TablePlan:
    """Everything checked and resolved, ready to run. Without a schema, one is inferred first."""

    def __init__(
        self, source: SourceLike, schema: SchemaLike | None, options: TableOptions, *, needs_table: bool = True
    ) -> None:
        self._started = time.monotonic()
        self._options = options = cast(
            TableOptions, {name: value for name, value in options.items() if value is not None}
        )
        self.gate = Gate(options.get("max_rejected"), options.get("max_rejected_fraction"))
        unique_key, prune = as_names(options.get("unique_key")), as_names(options.get("prune"))
        ignore_formats = options.get("ignore_formats", ())

        # A given schema is checked first, so that a mistake in it does not use up a stream.
        loaded = None if schema is None else load_schema(schema, ignore_formats=ignore_formats)
        self.inputs = Inputs(
            source,
            storage_options=options.get("storage_options"),
            column=options.get("column"),
            keep_columns=options.get("keep_columns", ()),
            rereads=bool(unique_key) or loaded is None,
        )
        self.schema = loaded or load_schema(infer(self.inputs, options)[1], ignore_formats=ignore_formats)

        tables = {}
        try:
            tables[TABLE] = self.schema.compiled.layout(
                json_fallback=options.get("json_fallback", True),
                prune=prune,
                prune_invalid=options.get("prune_invalid", False),
            )
        except (UnresolvableJsonlSchemaRefError, UnsupportedJsonlArrowSchemaError):
            if needs_table:
                raise
        self.job = _native.Job(
            [_native.Entity(TABLE, self.schema.compiled, unique_key=unique_key)],
            tables,
            cast(EngineOptions, {**_among(options, EngineOptions), "prune": prune}),
            keep_columns=self.inputs.keep_columns,
        )

    def progress(self) -> Progress:
        return Progress(self.inputs.total_bytes, self._options.get("progress"))

    def result(
        self,
        kind: type[AnyResult],
        outcome: Outcome,
        loaders: Mapping[str, TableLoader],
        *,
        blocked_reasons: Sequence[str] = (),
        artifacts: Mapping[str, str] | None = None,
    ) -> AnyResult:
        return kind(
            outcome,
            loaders,
            self.job.schemas,
            blocked_reasons=blocked_reasons,
            skipped_files=self.inputs.skipped_files,
            artifacts=artifacts,
            seconds=time.monotonic() - self._started,
            encoding=self._options.get("encoding"),
            keeps_undeclared=self._options.get("undeclared_fields") == "keep",
        )
