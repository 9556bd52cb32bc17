"""What a result says about itself: counts, top causes, undeclared fields and advice. Here as text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cdm_jsonl._native import PRUNED, fold_key, join_pointer, split_pointer
from cdm_jsonl.files.kinds import matches_default_glob
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.results.case_twins import find_case_twins
from cdm_jsonl.results.counts import CauseCounts
from cdm_jsonl.results.data import SIDE_TABLES, RunData
from cdm_jsonl.results.wording import (
    MIXED_TITLE,
    bar,
    describe_cause,
    describe_mixed_columns,
    describe_skipped,
    describe_unchecked,
    excerpt,
    expected_value,
    first_few,
    first_place,
    path_excerpt,
    percent,
    plural,
    printable,
    spell_option,
)
from cdm_jsonl.schema.documents import ArrowSchema

TOP = 8
TABLES_SHOWN = 12
UNCHECKED_TITLE = "In the schema, but not checked"


class Share(NamedTuple):
    cause: CauseCounts
    fraction: float
    """Of the rejected lines and failed files. A line can have several causes, so shares may add up past 1."""


class UndeclaredField(NamedTuple):
    table: str
    pointer: str
    extent: str
    """Such as `6 times, first at a.jsonl:7`."""
    suggestion: str | None


class Summary:
    """The content that the text and the HTML both show."""

    def __init__(self, result: RunData, *, flags: bool = False) -> None:
        self.status = result.status
        self.counts = result.counts
        loaded = "held back" if result.blocked_reasons else "loaded"
        labels = {"check": ("valid", "rejected"), "stage": ("accepted", "quarantined")}
        self._loaded_label, self._rejected_label = labels.get(result.operation, (loaded, "rejected"))
        self.extent = f"{plural(self.counts['lines'], 'line')} in {plural(len(result.files), 'file')}"
        self.failed_files = len(result.failed_files)
        self.blocked_reasons = result.blocked_reasons
        self.names_tables = len({file["table_name"] for file in result.files}) > 1
        self.notes = [printable(note) for note in _notes(result)]

        rejections = max(1, self.counts["rejected"] + self.failed_files)
        self.shares = [
            Share(cause, min(1.0, (cause["files"] if cause["line_no"] is None else cause["lines"]) / rejections))
            for cause in result.causes[:TOP]
        ]
        self.more_causes = len(result.causes[TOP:])

        undeclared = result.engine_counts["undeclared"].items()
        fields = [(table, pointer, found) for table, own in undeclared for pointer, found in own.items()]
        fields.sort(key=lambda field: -field[2]["count"])
        self.undeclared = [
            UndeclaredField(
                table,
                pointer,
                f"{plural(found['count'], 'time')}, {first_place(found)}",
                suggest_field(pointer, result.schemas.get(table)),
            )
            for table, pointer, found in fields[:TOP]
        ]
        self.more_undeclared = len(fields[TOP:])
        fate = "kept in _undeclared" if result.keeps_undeclared else "left out"
        self.undeclared_title = f"Undeclared fields, {'kept in their lines' if result.copies_lines else fate}"

        converted = result.engine_counts["converted"].items()
        counted = [(table, pointer, count) for table, own in converted for pointer, count in own.items()]
        counted.sort(key=lambda field: -field[2])
        self.converted = counted[:TOP]
        self.more_converted = len(counted[TOP:])
        self.converted_title = (
            "Converted for the check, and written as they came" if result.copies_lines else "Converted"
        )
        self.mixed = describe_mixed_columns(result.mixed_columns)
        self.unchecked = _unchecked(result)
        # Staging is strict, and lacks the options that the advice would name.
        self.advice = [] if result.operation == "stage" else list(dict.fromkeys(self._advice(result, flags)))

    def table_label(self, table: str) -> str:
        return f"{excerpt(table)}: " if self.names_tables else ""

    def _advice(self, result: RunData, flags: bool) -> Iterator[str]:
        for cause in result.causes:
            if cause["suggests_values_framing"]:
                yield (
                    "Some input is a JSON array, pretty-printed, or has several objects on a line: "
                    f"{spell_option('framing', 'values', as_flag=flags)} loads it."
                )
            elif cause["code"] == "invalid_utf8":
                example = spell_option("encoding", "cp1252", as_flag=flags)
                yield f"If the text is not UTF-8, name its encoding, as in {example}."
        for cause, fraction in self.shares:
            if cause["keyword"] == "format" and fraction >= 0.5 and cause["lines"] > self.counts["loaded"]:
                switch = spell_option("ignore_formats", [expected_value(cause)], as_flag=flags)
                yield f"If the format is stricter than you meant, {excerpt(switch)} switches it off."
        near_misses = [(field.pointer, field.suggestion) for field in self.undeclared]
        for cause, _ in self.shares:
            for key in cause["sample_keys"]:
                pointer = join_pointer(cause["path"], key)
                near_misses.append((pointer, suggest_field(pointer, result.schemas.get(cause["table_name"]))))
        if any(near and near != pointer and fold_key(near) == fold_key(pointer) for pointer, near in near_misses):
            yield f"{spell_option('match_keys', 'loose', as_flag=flags)} reads keys that differ only in case, _ and -."
        if result.may_have_case_twins:
            yield from _case_advice(result, flags)

    def text(self) -> str:
        totals = [f"{count:,} {name}" for name, count in self.shown_counts()]
        lines = [f"{self.status}: {self.extent}: {', '.join(totals)}"]
        lines += [f"Blocked: {printable(reason)}" for reason in self.blocked_reasons]
        lines += self.notes
        if self.shares:
            lines += ["", "Top causes"]
        for cause, fraction in self.shares:
            label = self.table_label(cause["table_name"])
            lines.append(f"  {bar(fraction)} {percent(fraction):>4}  {label}{describe_cause(cause)}")
        if self.more_causes:
            lines.append(f"  and {plural(self.more_causes, 'more cause')}")
        if self.undeclared:
            lines += ["", self.undeclared_title]
        for table, pointer, extent, suggestion in self.undeclared:
            guess = f"; did you mean `{path_excerpt(suggestion)}`?" if suggestion else ""
            lines.append(f"  {self.table_label(table)}`{path_excerpt(pointer)}`: {extent}{guess}")
        if self.more_undeclared:
            lines.append(f"  and {plural(self.more_undeclared, 'more field')}")
        if self.converted:
            lines += ["", self.converted_title]
        for table, pointer, count in self.converted:
            lines.append(f"  {self.table_label(table)}`{path_excerpt(pointer)}`: {plural(count, 'value')}")
        if self.more_converted:
            lines.append(f"  and {plural(self.more_converted, 'more field')}")
        if self.mixed:
            lines += ["", MIXED_TITLE, *(f"  {line}" for line in self.mixed)]
        if self.unchecked:
            lines += ["", UNCHECKED_TITLE, *(f"  {line}" for line in self.unchecked)]
        if self.advice:
            lines += ["", *self.advice]
        return "\n".join(lines)

    def shown_counts(self) -> list[tuple[str, int]]:
        rare = {name: self.counts[name] for name in ("filtered", "blank")}
        rare["file failed" if self.failed_files == 1 else "files failed"] = self.failed_files
        shown = [(self._loaded_label, self.counts["loaded"]), (self._rejected_label, self.counts["rejected"])]
        return shown + [(name, count) for name, count in rare.items() if count]


def _notes(result: RunData) -> Iterator[str]:
    """What was written and what was not read."""
    if result.operation == "convert" and result.artifacts:
        yield f"Wrote {', '.join(map(public_name, result.artifacts.values()))}"
    if result.operation == "stage":
        yield f"Staged in {result.location}"
    if result.operation == "load" and result.row_counts:
        shown = first_few([f"{excerpt(name)} {rows:,}" for name, rows in result.row_counts.items()], TABLES_SHOWN)
        yield f"Rows {'set aside in' if result.blocked_reasons else 'written to'} {result.location}: {shown}"
    if result.already_loaded:
        yield f"Skipped {plural(len(result.already_loaded), 'file')} already loaded"
    yield from result.notes
    yield from result.dataset_notes()
    if result.unmatched_globs:
        yield f"Nothing in the input folder matches {first_few(result.unmatched_globs, 3)}"
    if result.missed_files:
        missed = first_few(list(map(path_excerpt, result.missed_files)), 3)
        yield f"Not matched by <table>/<file_glob>, so not read: {missed}"
        if any(path.count("/") > 1 and matches_default_glob(path) for path in result.missed_files):
            yield "The glob **/*.jsonl* includes subfolders"
    if pruned := result.row_counts.get(PRUNED):
        yield f"Pruned {plural(pruned, 'value')}"
    if result.skipped_files:
        yield describe_skipped(result.skipped_files)


def _unchecked(result: RunData) -> list[str]:
    words = [(table, word) for table, found in result.unchecked.items() for word in found]
    # A near miss is the likeliest slip, so it must not be among those left out.
    words.sort(key=lambda entry: entry[1].kind in ("keyword", "format") and entry[1].near_miss is None)
    names_tables = len(result.unchecked) > 1
    lines = [(f"{excerpt(table)}: " if names_tables else "") + describe_unchecked(word) for table, word in words[:TOP]]
    if rest := [f"`{excerpt(word.name)}`" for _, word in words[TOP:]]:
        lines.append(f"Also {first_few(rest, 20)}")
    return lines


def _case_advice(result: RunData, flags: bool) -> Iterator[str]:
    tables = {name: schema for name, schema in result.schemas.items() if name not in SIDE_TABLES}
    twins = [
        " and ".join(f"`{path_excerpt(pointer)}`" for pointer in pointers)
        + (f" in {excerpt(name)}" if result.operation == "load" else "")
        for name, schema in tables.items()
        for pointers in find_case_twins(schema)
    ]
    if twins:
        loose = spell_option("match_keys", "loose", as_flag=flags)
        yield (
            f"DuckDB and Spark cannot tell apart columns that differ only in case: {first_few(twins, 3)}. If they are "
            f"one field, give a schema that declares one spelling, and {loose} reads both into it. "
            "If not, rename one before those tools read the table."
        )


def suggest_field(pointer: str, schema: ArrowSchema | None) -> str | None:
    """The declared neighbour that an undeclared field most resembles, if any is close."""
    if schema is None:
        return None
    from difflib import get_close_matches

    import pyarrow as pa

    *parents, key = split_pointer(pointer)
    node: Any = pa.struct(pa.schema(schema))
    for step in parents:
        if pa.types.is_struct(node):
            node = next((field.type for field in node if field.name == step), pa.null())
        else:
            node = node.item_type if pa.types.is_map(node) else getattr(node, "value_type", pa.null())
    if not pa.types.is_struct(node):
        return None
    neighbours = {fold_key(field.name): field.name for field in node if field.name != key}
    closest = get_close_matches(fold_key(key[:200]), neighbours, n=1, cutoff=0.8)
    return join_pointer(pointer.rpartition("/")[0], neighbours[closest[0]]) if closest else None
