"""What `describe` returns: every field as a table, and as a tree in text and in HTML."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cdm_jsonl._native import split_pointer
from cdm_jsonl.results.counts import FieldCounts, FileCounts
from cdm_jsonl.results.wording import (
    bar,
    describe_failed_file,
    describe_skipped,
    excerpt,
    path_excerpt,
    percent,
    plural,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from cdm_jsonl.results.findings import Finding

_FIELDS_SHOWN = 300
_FINDINGS_SHOWN = 20
_HEADER = ("field", "present", "types", "distinct", "values")
_ATTENTION = "Needs attention"
_SHADES = "█▓▒"


class Description:
    """Every field of the records. Print it, or end a notebook cell with it, for a tree.

    Attributes:
        files: As in a result. A line that is not a JSON object counts as rejected.
    """

    def __init__(self, fields: Sequence[FieldCounts], files: Sequence[FileCounts], skipped: Sequence[str]) -> None:
        self._fields, self.files, self.skipped_files = fields, files, skipped

    @property
    def records(self) -> int:
        return sum(file["loaded"] for file in self.files)

    @cached_property
    def findings(self) -> list[Finding]:
        """What needs attention: each has a `path`, a `problem`, and the `options` of `read` that deal with it."""
        from cdm_jsonl.results.findings import find_problems

        return find_problems(self._fields)

    def to_pylist(self) -> list[dict[str, Any]]:
        """The rows of `table`."""
        return [
            {
                **{name: field[name] for name in ("path", "present", "nulls")},
                "types": [
                    {"type": each["name"], **{name: each[name] for name in ("count", "source_file", "line_no")}}
                    for each in field["types"]
                ],
                **{name: field[name] for name in ("distinct", "min", "max", "examples")},
            }
            for field in self._fields
        ]

    @cached_property
    def table(self) -> pa.Table:
        """A row for each `path`, with `present`, `nulls`, `types`, `distinct`, `min`, `max` and `examples`."""
        import pyarrow as pa

        text, count = pa.string(), pa.int64()
        types = pa.list_(pa.struct({"type": text, "count": count, "source_file": text, "line_no": count}))
        columns = {"path": text, "present": count, "nulls": count, "types": types, "distinct": count}
        columns |= {"min": text, "max": text, "examples": pa.list_(text)}
        return pa.Table.from_pylist(self.to_pylist(), pa.schema(columns))

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def _headline(self) -> str:
        files, fields = plural(len(self.files), "file"), plural(len(self._fields), "field")
        return f"{plural(self.records, 'record')} in {files}, with {fields}"

    def notes(self, *, flags: bool = False) -> Iterator[str]:
        """What was not described."""
        if others := sum(file["rejected"] for file in self.files):
            check = "cdm-jsonl check" if flags else "check()"
            yield f"Passed over {plural(others, 'bad line')}, which {check} explains"
        yield from (describe_failed_file(file) for file in self.files if file["error"] is not None)
        if self.skipped_files:
            yield describe_skipped(self.skipped_files)

    def summary(self, *, flags: bool = False, whole: bool = True) -> str:
        """The tree and the findings, as text. With `flags`, advice names command-line options."""
        fields = self._fields if whole else self._fields[:_FIELDS_SHOWN]
        findings = self.findings if whole else self.findings[:_FINDINGS_SHOWN]
        rows = [_HEADER, *map(_text_row, fields)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [self._headline(), *self.notes(flags=flags)]
        if fields:
            lines += ["", *("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)]
        lines += _more(self._fields, fields, "field", "table")
        if findings:
            lines += ["", _ATTENTION]
        for finding in findings:
            lines.append(f"  `{path_excerpt(finding.path)}` {finding.problem}")
            lines.append(f"    {finding.advice(flags=flags)} {finding.effect}")
        return "\n".join(lines + _more(self.findings, findings, "finding", "findings"))

    def __repr__(self) -> str:
        return self.summary(whole=False)

    def _repr_html_(self) -> str:
        from html import escape

        from cdm_jsonl.results import markup

        fields, findings = self._fields[:_FIELDS_SHOWN], self.findings[:_FINDINGS_SHOWN]
        flagged = {finding.path for finding in self.findings}
        blocks = [markup.heading(self._headline()), *map(markup.aside, self.notes())]
        blocks.append(markup.table(_HEADER, (_html_row(field, field["path"] in flagged) for field in fields)))
        blocks += map(markup.aside, _more(self._fields, fields, "field", "table"))
        if findings:
            blocks.append(markup.heading(_ATTENTION))
        for finding in findings:
            problem = f"{markup.code(path_excerpt(finding.path))} {escape(finding.problem)}"
            advice = f"{markup.code(finding.advice())} {markup.span(finding.effect, markup.MUTED)}"
            blocks.append(markup.row(f"<div>{problem}<br>{advice}</div>"))
        blocks += map(markup.aside, _more(self.findings, findings, "finding", "findings"))
        return markup.page(blocks)


def _more(items: Sequence[object], shown: Sequence[object], noun: str, member: str) -> list[str]:
    rest = len(items) - len(shown)
    return [f"and {plural(rest, f'more {noun}')}, in .{member}"] if rest else []


def _text_row(field: FieldCounts) -> tuple[str, ...]:
    share = _presence(field)
    present = f"{field['present']:,}" if share is None else f"{bar(share)} {percent(share):>4}"
    return _name(field), present, f"{_type_bar(field)} {_types(field)}", _distinct(field), _values(field)


def _html_row(field: FieldCounts, is_flagged: bool) -> tuple[str, ...]:
    from cdm_jsonl.results import markup

    share = _presence(field)
    present = markup.span(plural(field["present"], "value"), markup.MUTED)
    if share is not None:
        present = f"{markup.bar([(share, markup.GREY)])} {markup.span(percent(share), '')}"
    shares = [(each["count"] / field["present"], markup.TYPE_COLOURS[each["name"]]) for each in field["types"]]
    flag = markup.span(" ●", f"color:rgb({markup.AMBER})") if is_flagged else ""
    return (
        markup.span(_name(field), markup.MONOSPACE) + flag,
        present,
        f"{markup.bar(shares)} {markup.span(_types(field), '')}",
        _distinct(field),
        markup.span(_values(field), f"{markup.MONOSPACE};{markup.MUTED}"),
    )


def _name(field: FieldCounts) -> str:
    *parents, key = split_pointer(field["path"])
    return "  " * len(parents) + (excerpt(key, 40) or '""')


def _presence(field: FieldCounts) -> float | None:
    return field["present"] / field["objects"] if field["objects"] else None


def _type_bar(field: FieldCounts) -> str:
    """Each type has a shade, and at least one cell. Null is the lightest."""
    width, (first, *others) = len(bar(1)), field["types"]
    shades = iter(_SHADES.ljust(len(field["types"]), _SHADES[-1]))
    shade = {each["name"]: "░" if each["name"] == "null" else next(shades) for each in field["types"]}
    rest = "".join(shade[each["name"]] * max(1, width * each["count"] // field["present"]) for each in others)
    return (shade[first["name"]] * max(1, width - len(rest)) + rest)[:width]


def _types(field: FieldCounts) -> str:
    if len(field["types"]) == 1:
        return field["types"][0]["name"]
    return ", ".join(f"{each['name']} {percent(each['count'] / field['present'])}" for each in field["types"])


def _distinct(field: FieldCounts) -> str:
    return "" if field["distinct"] is None else f"{'~' if field['is_estimate'] else ''}{field['distinct']:,}"


def _values(field: FieldCounts) -> str:
    """A range says little of text, and nothing more of a few values than they do themselves."""
    is_text = field["forms"] == ["text"] and field["types"][0]["name"] not in ("integer", "number")
    if is_text or field["min"] is None or field["max"] is None or field["distinct"] == len(field["examples"]):
        return excerpt(", ".join(field["examples"]), 50)
    return f"{excerpt(field['min'], 24)} to {excerpt(field['max'], 24)}"
