"""What a result says about itself: counts, top causes, undeclared fields and advice. Here as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from cdm_jsonl._native import fold_key
from cdm_jsonl.pointers import escape
from cdm_jsonl.wording import describe_cause, excerpt, expected_value, option, path_excerpt, plural, printable

if TYPE_CHECKING:
    from cdm_jsonl._native import ArrowSchema, CauseCounts
    from cdm_jsonl.result import Result

TOP = 8
BAR_WIDTH = 10


class Share(NamedTuple):
    cause: CauseCounts
    fraction: float
    """Of the rejected lines and failed files. A line can have several causes, so shares may add up past 1."""


class UndeclaredField(NamedTuple):
    table: str
    pointer: str
    occurrences: int
    suggestion: str | None


class Summary:
    """The content that the text and the HTML both show."""

    def __init__(self, result: Result, *, flags: bool = False) -> None:
        self.status = result.status
        self.counts = result.counts
        self._loaded_label, self._rejected_label = result.loaded_label, result.rejected_label
        if result.blocked_reasons and result.loaded_label == "loaded":
            self._loaded_label = "held back"
        self.extent = f"{plural(self.counts['lines'], 'line')} in {plural(len(result.files), 'file')}"
        self.failed_files = len(result.failed_files)
        self.blocked_reasons = result.blocked_reasons
        self.names_tables = len({file["table_name"] for file in result.files}) > 1
        self.notes = [printable(note) for note in result.notes()]

        rejections = max(1, self.counts["rejected"] + self.failed_files)
        self.shares = [
            Share(cause, min(1.0, (cause["files"] if cause["line_no"] is None else cause["lines"]) / rejections))
            for cause in result.causes[:TOP]
        ]
        self.more_causes = len(result.causes[TOP:])

        fields = [(table, *field) for table, found in result.undeclared_by_table.items() for field in found.items()]
        fields.sort(key=lambda field: -field[2])
        self.undeclared = [
            UndeclaredField(table, pointer, count, suggest_field(pointer, result.schemas.get(table)))
            for table, pointer, count in fields[:TOP]
        ]
        self.more_undeclared = len(fields[TOP:])
        self.undeclared_title = (
            "Undeclared fields, kept in _undeclared" if result.keeps_undeclared else "Undeclared fields, left out"
        )
        self.advice = list(dict.fromkeys(self._advice(result, flags))) if result.takes_advice else []

    def table_label(self, table: str) -> str:
        return f"{excerpt(table)}: " if self.names_tables else ""

    def _advice(self, result: Result, flags: bool) -> Iterator[str]:
        for cause in result.causes:
            if cause["suggests_values_framing"]:
                yield (
                    "Some input is a JSON array, pretty-printed, or has several objects on a line: "
                    f"{option('framing', 'values', as_flag=flags)} loads it."
                )
            elif cause["code"] == "invalid_utf8":
                example = option("encoding", "cp1252", as_flag=flags)
                yield f"If the text is not UTF-8, name its encoding, as in {example}."
        for cause, fraction in self.shares:
            if cause["keyword"] == "format" and fraction >= 0.5 and cause["lines"] > self.counts["loaded"]:
                switch = option("ignore_formats", [expected_value(cause)], as_flag=flags)
                yield f"If the format is stricter than you meant, {excerpt(switch)} switches it off."
        near_misses = [(field.pointer, field.suggestion) for field in self.undeclared] + [
            (pointer, suggest_field(pointer, result.schemas.get(cause["table_name"])))
            for cause, _ in self.shares
            for pointer in (f"{cause['path']}/{escape(key)}" for key in cause["sample_keys"])
        ]
        if any(near and near != pointer and fold_key(near) == fold_key(pointer) for pointer, near in near_misses):
            yield f"{option('match_keys', 'loose', as_flag=flags)} reads keys that differ only in case, _ and -."

    def text(self) -> str:
        tally = [f"{count:,} {name}" for name, count in self.shown_counts()]
        lines = [f"{self.status}: {self.extent}: {', '.join(tally)}"]
        lines += [f"Blocked: {printable(reason)}" for reason in self.blocked_reasons]
        lines += self.notes
        if self.shares:
            lines += ["", "Top causes"]
        for cause, fraction in self.shares:
            bar = ("█" * max(1, round(fraction * BAR_WIDTH))).ljust(BAR_WIDTH, "░")
            lines.append(
                f"  {bar} {percent(fraction):>4}  {self.table_label(cause['table_name'])}{describe_cause(cause)}"
            )
        if self.more_causes:
            lines.append(f"  and {plural(self.more_causes, 'more cause')}")
        if self.undeclared:
            lines += ["", self.undeclared_title]
        for table, pointer, count, suggestion in self.undeclared:
            guess = f"; did you mean `{path_excerpt(suggestion)}`?" if suggestion else ""
            lines.append(f"  {self.table_label(table)}`{path_excerpt(pointer)}`: {plural(count, 'time')}{guess}")
        if self.more_undeclared:
            lines.append(f"  and {plural(self.more_undeclared, 'more field')}")
        if self.advice:
            lines += ["", *self.advice]
        return "\n".join(lines)

    def shown_counts(self) -> list[tuple[str, int]]:
        rare = {name: self.counts[name] for name in ("filtered", "blank")}
        rare["file failed" if self.failed_files == 1 else "files failed"] = self.failed_files
        shown = [(self._loaded_label, self.counts["loaded"]), (self._rejected_label, self.counts["rejected"])]
        return shown + [(name, count) for name, count in rare.items() if count]


def percent(fraction: float) -> str:
    return "<1%" if fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def suggest_field(pointer: str, schema: ArrowSchema | None) -> str | None:
    """The declared neighbour that an undeclared field most resembles, if any is close."""
    if schema is None:
        return None
    from difflib import get_close_matches

    import pyarrow as pa

    *parents, key = pointer.split("/")[1:]
    node: Any = pa.struct(pa.schema(schema))
    for step in parents:
        if pa.types.is_struct(node):
            node = next((field.type for field in node if escape(field.name) == step), pa.null())
        else:
            node = node.item_type if pa.types.is_map(node) else getattr(node, "value_type", pa.null())
    if not pa.types.is_struct(node):
        return None
    neighbours = {fold_key(field.name): escape(field.name) for field in node}
    closest = get_close_matches(fold_key(key[:200]), neighbours, n=1, cutoff=0.8)
    return "/".join(["", *parents, neighbours[closest[0]]]) if closest else None
