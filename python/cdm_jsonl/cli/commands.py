"""What each command does. Each takes its parsed arguments by name and returns the exit code."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from cdm_jsonl._native import ERRORS, REJECTED
from cdm_jsonl.cli.json_text import format_json
from cdm_jsonl.files.outputs import Output
from cdm_jsonl.files.sources import Inputs
from cdm_jsonl.options import resolve
from cdm_jsonl.results.data import SIDE_TABLES
from cdm_jsonl.results.gate import has_limits
from cdm_jsonl.results.result import LINTOL_EXAMPLES, Result
from cdm_jsonl.results.wording import MIXED_TITLE, describe_error, describe_failed_file, describe_mixed_columns, plural
from cdm_jsonl.table import conversion, reading, staging
from cdm_jsonl.table.formats import STDOUT
from cdm_jsonl.table.piping import pipe_lines
from cdm_jsonl.table.plan import TablePlan, infer_from
from cdm_jsonl.table.publishing import side_names
from cdm_jsonl.table.scanning import Chunks
from cdm_jsonl.terminal import EXIT_ERROR, EXIT_INCOMPLETE

if TYPE_CHECKING:
    from cdm_jsonl._native import ArrowTable
    from cdm_jsonl.dataset.reader import Dataset

_FINDING_COLUMNS = ["source_file", "line_no", "code", "pointer", "keyword", "message"]
_HEAD_ROWS = 10


def describe(sources: list[str], json: bool, **options: Any) -> int:
    description = reading.describe(_with_stdin(sources), **options)
    if json:
        _print_json(description.to_pylist(), sys.stdout)
        sys.stderr.writelines(f"{note}\n" for note in description.notes(flags=True))
    else:
        print(description.summary(flags=True))
    return EXIT_INCOMPLETE if any(file["error"] is not None for file in description.files) else 0


def head(sources: list[str], schema: str | None, n_rows: int = _HEAD_ROWS, **options: Any) -> int:
    from cdm_jsonl.results.preview import preview_text

    result = reading.read(_with_stdin(sources), schema, n_rows=n_rows, **options)
    # Only a terminal wraps long lines.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    print(preview_text(result.table, len(result), width), flush=True)
    if not result.ok or result.undeclared:
        print(f"\n{result.summary(flags=True)}", file=sys.stderr)
    return result.exit_code


def convert(sources: list[str], schema: str | None, output: str, lintol: str | None, **options: Any) -> int:
    if output == STDOUT:
        return _pipe(sources, schema, lintol, options)
    side_files = [str(Path(output).parent / name) for name in side_names(Path(output).name).values()]
    _guard_lintol(lintol, sources, [output, *side_files])
    return _report(conversion.convert(_with_stdin(sources), schema, output, **options), lintol)


def _pipe(sources: list[str], schema: str | None, lintol: str | None, options: Mapping[str, Any]) -> int:
    """The input may be a pipe too, so each bad line is printed whole. There would be no other copy of it."""
    if lintol is not None:
        raise ValueError("With -o -, there is no Lintol report: write to a file, or use 'cdm-jsonl check --lintol'")

    def show_rejected(table: str, rows: ArrowTable) -> None:
        if table == REJECTED:
            import pyarrow as pa

            _print_json(pa.table(rows).drop_columns("table_name").to_pylist(), sys.stderr)

    result = pipe_lines(conversion.plan_conversion(_with_stdin(sources), schema, STDOUT, options), show_rejected)
    print(result.summary(flags=True), file=sys.stderr)
    return result.exit_code


def _print_json(rows: Iterable[object], stream: TextIO) -> None:
    stream.write("".join(f"{json.dumps(row)}\n" for row in rows))
    stream.flush()


def check(sources: list[str], schema: str | None, json: bool, quiet: bool, lintol: str | None, **options: Any) -> int:
    _guard_lintol(lintol, sources)
    plan = TablePlan("check", _with_stdin(sources), schema, options)
    if lintol is not None:
        from cdm_jsonl.results.lintol import LintolReport, write_report

        report = LintolReport(LINTOL_EXAMPLES)

    chunks = Chunks(plan, keep_rows=False)
    for chunk in chunks:
        if ERRORS in chunk and not quiet:
            chunks.progress.clear()
            _print_findings(chunk[ERRORS], as_json=json)
        for name in SIDE_TABLES:
            if lintol is not None and name in chunk:
                report.add(name, chunk[name])

    result = chunks.result
    if lintol is not None:
        write_report(report.finish(result), lintol)
    print(result.summary(flags=True), file=sys.stderr)
    return EXIT_ERROR if result.counts["rejected"] and not has_limits(plan.options) else result.exit_code


def _print_findings(errors: ArrowTable, *, as_json: bool) -> None:
    import pyarrow as pa

    table = pa.table(errors)
    if as_json:
        _print_json(table.select(_FINDING_COLUMNS).to_pylist(), sys.stdout)
    else:
        columns = table.select(["source_file", "line_no", "pointer", "message"]).to_pydict()
        print("\n".join(map(describe_error, *columns.values(), strict=False)), flush=True)


def infer(sources: list[str], output: str | None = None, **options: Any) -> int:
    resolved = resolve(options)
    inputs = Inputs(_with_stdin(sources), resolved)
    if output is not None:
        Output.local(output).refuse_to_overwrite(inputs=inputs.paths())
    counts, schema, mixed = infer_from(inputs, resolved)
    text = format_json(json.loads(schema))
    if output is None:
        sys.stdout.buffer.write(f"{text}\n".encode())
        sys.stdout.flush()
    else:
        Output.local(output).write(f"{text}\n".encode())

    files = counts["files"]
    records, others = (sum(file["loaded"] for file in files), sum(file["rejected"] for file in files))
    passed_over = f"; passed over {plural(others, 'bad line')}, which 'cdm-jsonl check' explains" if others else ""
    print(f"Inferred from {plural(records, 'record')} in {plural(len(files), 'file')}{passed_over}", file=sys.stderr)
    if mixed:
        print(MIXED_TITLE, *describe_mixed_columns(mixed), sep="\n  ", file=sys.stderr)
    failures = [describe_failed_file(file) for file in files if file["error"] is not None]
    for failure in failures:
        print(failure, file=sys.stderr)
    return EXIT_INCOMPLETE if failures else 0


def schema(schema: str, depth: int | None = None, **options: Any) -> int:
    from cdm_jsonl.cli.column_tree import describe_layout

    print("\n".join(describe_layout(schema, depth, resolve(options))))
    return 0


def stage(source: str, schema: str, out_dir: str, lintol: str | None, **options: Any) -> int:
    staged_files = [str(Path(out_dir, name)) for name in staging.STAGED_FILES]
    _guard_lintol(lintol, [source], staged_files)
    return _report(staging.stage_batch(_with_stdin([source])[0], schema, out_dir, **options), lintol)


def verify(out_dir: str) -> int:
    print(staging.verify_batch(out_dir))
    return 0


def load(**settings: Any) -> int:
    from cdm_jsonl.pipeline import commands

    return commands.load.execute(settings)


def history(dataset: str, json: bool, storage_options: Mapping[str, Any] | None = None) -> int:
    from cdm_jsonl.cli.history import describe_runs

    for text in describe_runs(_open(dataset, storage_options).history, as_json=json):
        print(text)
    return 0


def undo(dataset: str, storage_options: Mapping[str, Any] | None = None) -> int:
    print(_open(dataset, storage_options).undo())
    return 0


def compact(dataset: str, storage_options: Mapping[str, Any] | None = None, **options: Any) -> int:
    print(_open(dataset, storage_options).compact(**options))
    return 0


def _open(dataset: str, storage_options: Mapping[str, Any] | None) -> Dataset:
    from cdm_jsonl.dataset.reader import open_dataset

    return open_dataset(dataset, storage_options)


def import_user_code(arguments: dict[str, Any]) -> None:
    """Put the function in place of `--record-check`, and let that and `--schema` name a module in this folder."""
    reference = arguments.get("record_check")
    if reference is None and ":" not in (arguments.get("schema") or ""):
        return
    from cdm_jsonl.files.user_modules import load_named, search_working_directory

    search_working_directory()
    if reference is not None:
        if not reference.rpartition(":")[0]:
            raise ValueError(f"--record-check takes FILE.py:FUNCTION or MODULE:FUNCTION, not {reference!r}")
        arguments["record_check"] = load_named(reference)
        if not callable(arguments["record_check"]):
            raise ImportError(f"{reference} is not a function")


def _with_stdin(sources: list[str]) -> list[Any]:
    if "-" in sources and sys.stdin is None:
        raise ValueError("Standard input is closed")
    # Unbuffered: Python aborts on exit if an engine thread, left waiting for input, holds the buffer's lock.
    return [sys.stdin.buffer.raw if source == "-" else source for source in sources]  # type: ignore[union-attr]


def _guard_lintol(lintol: str | None, sources: Sequence[str], outputs: Sequence[str] = ()) -> None:
    if lintol is not None:
        from cdm_jsonl.results.lintol import report_output

        report_output(lintol).refuse_to_overwrite(inputs=sources, apart_from=outputs)


def _report(result: Result, lintol: str | None) -> int:
    if lintol is not None:
        from cdm_jsonl.results.lintol import write_report

        write_report(result.to_lintol(), lintol)
    print(result.summary(flags=True))
    return result.exit_code


COMMANDS: dict[str, Callable[..., int]] = {
    command.__name__: command
    for command in (describe, head, convert, check, infer, schema, stage, verify, load, history, undo, compact)
}
