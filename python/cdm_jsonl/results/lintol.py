"""A result as a Lintol report: one table per input file, and a bounded number of examples of each code."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from cdm_jsonl._native import ERRORS, PRUNED, REJECTED, join_pointer, split_pointer
from cdm_jsonl.files.outputs import FileKind, Output
from cdm_jsonl.files.urls import is_url
from cdm_jsonl.results.data import RunData
from cdm_jsonl.results.summary import suggest_field
from cdm_jsonl.results.wording import plural

PROCESSOR = "cdm_jsonl/validate:1"
KINDS = ("errors", "warnings", "informations")
MAX_TEXT = 2000

_MEDIA_TYPES = {
    ".parquet": "application/vnd.apache.parquet",
    ".json": "application/json",
    ".jsonl": "application/jsonl",
    ".txt": "text/plain",
}
_REPORT_START = re.compile(rb'\{\s*"version":\s*1,\s*"item-count":')
_REPORT = FileKind("a Lintol report", lambda file: _REPORT_START.match(file.read(100)))

Row = dict[str, Any]


class LintolReport:
    """Fed the side tables a batch at a time, a line's errors before its `_rejected` row. It keeps only the examples."""

    def __init__(self, max_examples: int | None) -> None:
        if max_examples is not None and max_examples < 0:
            raise ValueError(f"max_examples must be 0 or more, not {max_examples}")
        self._max_examples = max_examples
        self._totals = Counter[str]()
        self._errors: list[Row] = []
        self._pruned: list[Row] = []
        self._raw_records: dict[tuple[str, int], str | None] = {}
        self._awaiting_record: set[tuple[str, int]] = set()

    def add(self, table: str, stream: object) -> None:
        add_batch = {ERRORS: self._add_errors, REJECTED: self._add_rejected, PRUNED: self._add_pruned}[table]
        for batch in pa.RecordBatchReader.from_stream(stream):
            add_batch(batch)

    def _admit(self, code: str, count: int) -> int:
        """Count issues, and say how many of them may be shown."""
        room = count if self._max_examples is None else max(0, self._max_examples - self._totals[code])
        self._totals[code] += count
        return min(room, count)

    def _add_errors(self, batch: pa.RecordBatch) -> None:
        import pyarrow.compute as pc

        for group in batch["code"].value_counts().to_pylist():
            if room := self._admit(group["values"], group["counts"]):
                rows = batch.filter(pc.equal(batch["code"], group["values"])).slice(0, room).to_pylist()
                self._errors += rows
                self._awaiting_record.update((row["source_file"], row["line_no"]) for row in rows if row["line_no"])

    def _add_rejected(self, batch: pa.RecordBatch) -> None:
        if not self._awaiting_record:
            return
        for index, line in enumerate(zip(batch["source_file"].to_pylist(), batch["line_no"].to_pylist(), strict=True)):
            if line in self._awaiting_record:
                self._awaiting_record.remove(line)
                self._raw_records[line] = batch["raw_record"][index].as_py()

    def _add_pruned(self, batch: pa.RecordBatch) -> None:
        columns = batch.select(["table_name", "source_file", "line_no", "path", "value"])
        self._pruned += columns.slice(0, self._admit("pruned_value", batch.num_rows)).to_pylist()

    def finish(self, result: RunData) -> dict[str, Any]:
        headers = defaultdict(list, {name: pa.schema(schema).names for name, schema in result.schemas.items()})
        issues: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in sorted(self._errors, key=lambda row: row["line_no"] or 0):
            raw_record = self._raw_records.get((row["source_file"], row["line_no"]))
            issues[row["source_file"], "errors"].append(_error(row, raw_record, headers[row["table_name"]]))
        for row in self._pruned:
            issues[row["source_file"], "informations"].append(_information(row, headers[row["table_name"]]))
        for table, fields in result.undeclared_by_table.items():
            # Undeclared fields are counted per table, not per file, so they are listed under its first file.
            # A table that only a transform fills has no file of its own, so it takes the run's first.
            files = [file["path"] for file in result.files if file["table_name"] == table]
            for pointer, count in Counter(fields).most_common(self._admit("undeclared_field", len(fields))):
                suggestion = suggest_field(pointer, result.schemas.get(table))
                warning = _warning(table, pointer, count, len(files), suggestion)
                issues[files[0] if files else result.files[0]["path"], "warnings"].append(warning)

        tables = []
        for file in result.files:
            own = {kind: issues.pop((file["path"], kind), []) for kind in KINDS}
            tables.append(_table(file, own, headers[file["table_name"]], result))
        counts = {kind: sum(len(table[kind]) for table in tables) for kind in KINDS}
        shown = Counter(issue["code"] for table in tables for kind in KINDS for issue in table[kind])
        return {
            "version": 1,
            "item-count": sum(table["item-count"] for table in tables),
            "error-count": counts["errors"],
            "counts": counts,
            "valid": result.ok,
            "issues-skipped": {
                f"{PROCESSOR}|{code}": [total - shown[code], shown[code], total]
                for code, total in sorted(self._totals.items())
                if total > shown[code]
            },
            "artifacts": dict(_artifact(name, path) for name, path in result.artifacts.items()),
            "tables": tables,
            "filename": _common_name([file["path"] for file in result.files]),
            "preset": "tabular",
            "warnings": [],
            "table-count": len(tables),
            "time": round(result.seconds, 3),
            "supplementary": [],
        }


def report_output(path: str | os.PathLike[str]) -> Output:
    return Output.local(path, _REPORT)


def write_report(report: dict[str, Any], path: str | os.PathLike[str]) -> None:
    output = report_output(path)
    output.refuse_to_overwrite()  # the run itself may have put a table there
    output.write(f"{json.dumps(report, indent=2)}\n".encode())


def _table(file: Any, issues: dict[str, list[Row]], headers: list[str], result: RunData) -> Row:
    return {
        "format": "jsonl",
        **issues,
        "row-count": file["lines"] - file["blank"],
        "headers": headers,
        "source": file["path"],
        "time": round(result.seconds, 3) if len(result.files) == 1 else 0,  # files are read together, not in turn
        "valid": file["error"] is None and not file["rejected"],
        "scheme": file["path"].partition(":")[0] if is_url(file["path"]) else "file",
        "encoding": result.encoding or "utf-8",
        "schema": None,
        "item-count": file["lines"] - file["blank"],
        **{f"{kind.removesuffix('s')}-count": len(issues[kind]) for kind in KINDS},
    }


def _error(row: Row, raw_record: str | None, headers: list[str]) -> Row:
    line_no, pointer = row["line_no"], row["pointer"] or ""
    item = _item("Cell" if pointer else "Row" if line_no else "Global", line_no, pointer, headers)
    context = [_item("Row", line_no, content=raw_record)] if line_no else []
    data = {"table": row["table_name"], "pointer": row["pointer"], "keyword": row["keyword"]}
    return _issue(row["code"], row["message"], item, context, data)


def _warning(table: str, pointer: str, count: int, files: int, suggestion: str | None) -> Row:
    extent = plural(count, "time") + (f" across {plural(files, 'file')}" if files > 1 else "")
    guess = f"; did you mean {suggestion}?" if suggestion else ""
    message = f"{pointer} is not declared in the schema{'' if files else f' of {table}'}: {extent}{guess}"
    data = {"table": table, "pointer": pointer, "count": count, "suggestion": suggestion}
    return _issue("undeclared_field", message, _item("Column", None, pointer), [], data)


def _information(row: Row, headers: list[str]) -> Row:
    path = json.loads(row["path"])
    pointer = "".join(join_pointer("", str(step)) for step in path)
    item = _item("Cell" if path else "Row", row["line_no"], pointer, headers, row["value"])
    data = {"table": row["table_name"], "path": path}
    return _issue("pruned_value", f"Pruned {pointer or 'the whole record'}", item, [_item("Row", row["line_no"])], data)


def _issue(code: str, message: str, item: Row, context: list[Row], data: Row) -> Row:
    return {
        "processor": PROCESSOR,
        "code": code,
        "message": _cut(message),
        "item": item,
        "context": context,
        "error-data": data,
    }


def _item(
    kind: str, row: int | None, pointer: str = "", headers: Iterable[str] = (), content: str | None = None
) -> Row:
    field = split_pointer(pointer)[:1]
    column = next((number for number, header in enumerate(headers, 1) if [header] == field), None)
    return {
        "entity": {"type": kind, "location": {"row": row, "column": column}, "definition": pointer},
        "properties": None if content is None else {"_content": _cut(content)},
    }


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT // 2]} … {text[-MAX_TEXT // 2 :]}"


def _artifact(name: str, path: str) -> tuple[str, Row]:
    suffix = Path(path).suffix.lower()
    is_text = suffix in {".json", ".jsonl", ".txt"}
    return f"{PROCESSOR}#{Path(name).stem.lstrip('_')}:{suffix.lstrip('.') or 'parquet'}", {
        "uri": path,
        "is_bytes": not is_text,
        "mime": _MEDIA_TYPES.get(suffix, "application/octet-stream"),
        "encoding": "utf-8" if is_text else None,
    }


def _common_name(paths: list[str]) -> str:
    """The one file, or the folder that holds them all."""
    if len(paths) == 1:
        return paths[0]
    return os.path.commonprefix(paths).rpartition("/")[0] or "."  # noqa: RUF071 (commonpath would mangle a URL)
