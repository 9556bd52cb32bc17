"""What each command does. Each takes its parsed arguments by name and returns the exit code."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from cdm_jsonl import conversion, staging
from cdm_jsonl.cli.json_text import format_json
from cdm_jsonl.file_kinds import is_json_lines
from cdm_jsonl.reading import CheckResult, infer_with_counts
from cdm_jsonl.result import ERRORS, LINTOL_EXAMPLES, SIDE_TABLES, Result
from cdm_jsonl.scanning import Chunks
from cdm_jsonl.storage import require_local
from cdm_jsonl.table_plan import SourceOptions, TableOptions, TablePlan
from cdm_jsonl.terminal import EXIT_ERROR, EXIT_INCOMPLETE
from cdm_jsonl.wording import describe_error, describe_failed_file, plural

if TYPE_CHECKING:
    from cdm_jsonl._native import ArrowTable

_FINDING_COLUMNS = ["source_file", "line_no", "code", "pointer", "keyword", "message"]


def convert(sources: list[str], schema: str | None, output: str, lintol: str | None = None, **options: Any) -> int:
    _check_lintol(lintol, [*sources, schema, output])
    return _report(conversion.convert(_with_stdin(sources), schema, output, **options), lintol)


def check(
    sources: list[str],
    schema: str | None,
    *,
    json: bool = False,
    quiet: bool = False,
    lintol: str | None = None,
    **options: Unpack[TableOptions],
) -> int:
    _check_lintol(lintol, [*sources, schema])
    plan = TablePlan(_with_stdin(sources), schema, options, needs_table=False)
    if lintol is not None:
        import pyarrow as pa

        from cdm_jsonl.lintol import LintolReport, write_report

        report = LintolReport(LINTOL_EXAMPLES)

    chunks = Chunks(plan, keep_rows=False)
    for chunk in chunks:
        if ERRORS in chunk and not quiet:
            chunks.progress.clear()
            _print_findings(chunk[ERRORS], as_json=json)
        for name in SIDE_TABLES:
            if lintol is not None and name in chunk:
                report.add(name, pa.table(chunk[name]).to_batches())

    blocked_reasons = plan.gate.reasons_to_block(chunks.outcome["files"])
    result = plan.result(CheckResult, chunks.outcome, chunks.loaders(), blocked_reasons=blocked_reasons)
    if lintol is not None:
        write_report(report.finish(result), lintol)
    print(result.summary(flags=True), file=sys.stderr)
    return EXIT_ERROR if result.counts["rejected"] and not plan.gate.has_limits else result.exit_code


def _print_findings(errors: ArrowTable, *, as_json: bool) -> None:
    import pyarrow as pa

    table = pa.table(errors)
    if as_json:
        lines = map(json.dumps, table.select(_FINDING_COLUMNS).to_pylist())
    else:
        lines = map(
            describe_error, *(table[name].to_pylist() for name in ("source_file", "line_no", "pointer", "message"))
        )
    print("\n".join(lines), flush=True)


def infer(sources: list[str], output: str | None = None, **options: Unpack[SourceOptions]) -> int:
    _refuse_to_overwrite(output, sources)
    outcome, schema = infer_with_counts(_with_stdin(sources), options)
    text = format_json(schema)
    if output is None:
        sys.stdout.buffer.write(f"{text}\n".encode())
        sys.stdout.flush()
    else:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        Path(output).write_text(f"{text}\n", encoding="utf-8")

    files = outcome["files"]
    records, others = (sum(file["loaded"] for file in files), sum(file["rejected"] for file in files))
    passed_over = f"; passed over {plural(others, 'bad line')}, which 'cdm-jsonl check' explains" if others else ""
    print(f"Inferred from {plural(records, 'record')} in {plural(len(files), 'file')}{passed_over}", file=sys.stderr)
    failures = [describe_failed_file(file) for file in files if file["error"] is not None]
    for failure in failures:
        print(failure, file=sys.stderr)
    return EXIT_INCOMPLETE if failures else 0


def schema(schema: str, **options: Any) -> int:
    from cdm_jsonl.cli.column_tree import describe_layout

    print("\n".join(describe_layout(schema, **options)))
    return 0


def stage(
    source: str, schema: str, out_dir: str, record_check: str | None = None, lintol: str | None = None, **options: Any
) -> int:
    staged_files = [str(Path(out_dir, name)) for name in staging.STAGED_FILES]
    _check_lintol(lintol, [source, schema, *staged_files])
    function = None if record_check is None else _import_function(record_check)
    return _report(
        staging.stage_batch(_with_stdin([source])[0], schema, out_dir, record_check=function, **options), lintol
    )


def verify(out_dir: str) -> int:
    print(staging.verify_batch(out_dir))
    return 0


def _import_function(reference: str) -> Callable[..., object]:
    from cdm_jsonl.user_modules import UserModules, search_working_directory

    module, _, name = reference.rpartition(":")
    if not module:
        raise ValueError(f"--record-check takes FILE.py:FUNCTION or MODULE:FUNCTION, not {reference!r}")
    search_working_directory()
    try:
        function = UserModules().attribute(module, name)
    except Exception as error:
        raise ImportError(f"Cannot load {module} for --record-check: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise ImportError(f"{module} has no function {name!r}")
    return function


def _with_stdin(sources: list[str]) -> list[Any]:
    if "-" in sources and sys.stdin is None:
        raise ValueError("Standard input is closed")
    # Unbuffered: Python aborts on exit if an engine thread, left waiting for input, holds the buffer's lock.
    return [sys.stdin.buffer.raw if source == "-" else source for source in sources]  # type: ignore[union-attr]


def _refuse_to_overwrite(output: str | None, others: Iterable[str | None]) -> None:
    """Also catches a forgotten value, as in `--lintol *.jsonl`, where the shell makes the first input the output."""
    if output is None:
        return
    require_local(output, "The output", "file")
    target = os.path.realpath(output)
    if any(other and os.path.realpath(other.partition("#")[0]) == target for other in others):
        raise FileExistsError(f"{output} is already another file of this command, so it cannot be written")
    if Path(target).is_dir():
        raise IsADirectoryError(f"{output} is a folder, not a file")
    if Path(target).is_file() and is_json_lines(Path(target).name):
        raise FileExistsError(f"{output} looks like data, so it is not overwritten")


def _check_lintol(lintol: str | None, others: Iterable[str | None]) -> None:
    if lintol is not None:
        from cdm_jsonl.lintol import refuse_to_overwrite_other

        _refuse_to_overwrite(lintol, others)
        refuse_to_overwrite_other(lintol)


def _report(result: Result, lintol: str | None) -> int:
    if lintol is not None:
        from cdm_jsonl.lintol import write_report

        write_report(result.to_lintol(), lintol)
    print(result.summary(flags=True))
    return result.exit_code


COMMANDS: dict[str, Callable[..., int]] = {
    command.__name__: command for command in (convert, check, infer, schema, stage, verify)
}
