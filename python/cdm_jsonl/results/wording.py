"""Friendly wording for summaries. `error_detail`, `errors` and schema exceptions keep python-jsonschema's."""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cdm_jsonl._native import join_pointer
from cdm_jsonl.options import flag_of
from cdm_jsonl.results.counts import CauseCounts, FileCounts, MixedColumn, Sightings, TypeCount
from cdm_jsonl.schema.unchecked import Unchecked

MIXED_TITLE = "Columns of mixed types, stored as text or as a union"
_MIXED_SHOWN = 8
_BAR_WIDTH = 10

_BY_CODE = {
    "invalid_utf8": "The line is not valid Unicode text",
    "malformed_json": "The line is not valid JSON",
    "duplicate_json_key": "An object repeats a key",
    "line_too_large": "The line is too long",
    "too_deep": "The line is nested too deeply",
    "no_declared_fields": "The record has none of the schema's fields",
    "duplicate_id": "The unique key is shared with another record",
    "blank_record": "The line is blank",
    "nonstandard_json_constant": "The line holds NaN or Infinity",
    "record_must_be_object": "The line is not a JSON object",
    "transform": "The transform failed",
    "record_check": "The record check failed",
    "file": "The file could not be read",
}
# For these, the engine's message says more than the start of the line would.
_EXPLAINED_BY_MESSAGE = {
    *("invalid_utf8", "duplicate_json_key", "line_too_large", "too_deep", "duplicate_id"),
    *("transform", "record_check", "file"),
}
_BY_KEYWORD = {
    "const": "is not {}",
    "enum": "is not one of {}",
    "format": "is not a valid {}",
    "pattern": "does not match {}",
    "minimum": "is less than {}",
    "maximum": "is greater than {}",
    "exclusiveMinimum": "is not greater than {}",
    "exclusiveMaximum": "is not less than {}",
    "multipleOf": "is not a multiple of {}",
    "minLength": "is shorter than the minimum length of {}",
    "maxLength": "is longer than the maximum length of {}",
    "minItems": "has too few items (the minimum is {})",
    "maxItems": "has too many items (the maximum is {})",
    "minProperties": "has too few fields (the minimum is {})",
    "maxProperties": "has too many fields (the maximum is {})",
    "uniqueItems": "repeats an item",
    "anyOf": "matches none of its alternatives",
    "oneOf": "does not match exactly one of its alternatives",
    "not": "matches what the schema forbids",
}
_BY_KEYWORD_WITH_MESSAGE = {
    "additionalProperties": "has a field that is not allowed",
    "unevaluatedProperties": "has a field that is not allowed",
    "dependentRequired": "lacks a field that another depends on",
    "dependencies": "lacks a field that another depends on",
}
_UNCHECKED = {
    "keyword": "`{}`{} is not a keyword",
    "other draft": "`{}`{} belongs to another draft than the one that $schema names, or 2020-12 by default",
    "nullable": '`{}`{} works only in an OpenAPI file; add "null" to the type, as in ["string", "null"]',
    "format": "The format `{}`{} is unknown",
}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[str], limit: int) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive a terminal or fake a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def excerpt(text: str, limit: int = 80) -> str:
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def path_excerpt(path: str, limit: int = 80) -> str:
    """Cut at the start, since the end of a path is what tells it from others."""
    path = printable(path[-limit - 1 :])
    return path if len(path) <= limit else f"…{path[1 - limit :]}"


def percent(fraction: float) -> str:
    return "<1%" if fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def bar(fraction: float) -> str:
    return ("█" * max(1, round(fraction * _BAR_WIDTH))).ljust(_BAR_WIDTH, "░")


def first_place(found: Sightings | TypeCount) -> str:
    """Such as `first at a.jsonl:7`."""
    file, first = path_excerpt(found["source_file"]), "first " if found["count"] > 1 else ""
    return f"{first}in {file}" if found["line_no"] is None else f"{first}at {file}:{found['line_no']}"


def spell_option(name: str, value: Any, *, as_flag: bool) -> str:
    """As it is typed in Python, or on the command line."""
    as_json = json.dumps(value, ensure_ascii=False)
    if not as_flag:
        return printable(f"{name}={value if value is True else as_json}")
    if value is True:
        return flag_of(name)
    if isinstance(value, Mapping):
        [(key, item)] = value.items()
        value = as_json if set(key) & set(',="([<') else f"{key}={item}"
    elif isinstance(value, list):
        value = ",".join(value) if all(item[:1].isalnum() and "," not in item for item in value) else as_json
    return printable(f"{flag_of(name)} {shlex.quote(value)}")


def describe_error(file: str, line_no: int | None, pointer: str | None, message: str) -> str:
    """One row of `errors` as `file:line: pointer: message`, in Python's wording."""
    if len(message) > 400:  # the offending value comes first and the reason last
        message = f"{message[:200]} … {message[-200:]}"
    return printable(f"{file}: {message}" if line_no is None else f"{file}:{line_no}: {pointer or '/'}: {message}")


def describe_failed_file(file: FileCounts) -> str:
    return printable(f"{file['path']} could not be read: {file['error']}")


def describe_unused_partition(key: str) -> str:
    return (
        f"The column `{excerpt(key)}` has the records' values, not those of the folders {excerpt(key)}=…, since the "
        "schema declares it. To have the folders', give a schema without it."
    )


def describe_skipped(files: Sequence[str]) -> str:
    return f"Not read: {first_few(list(map(path_excerpt, files)), 3)}"


def describe_unchecked(word: Unchecked) -> str:
    """Such as: `minumum` at /properties/ph is not a keyword; did you mean `minimum`?"""
    others = f" and in {plural(word.places - 1, 'other place')}" if word.places > 1 else ""
    place = f" at {path_excerpt(word.pointer) or 'the root'}{others}"
    guess = f"; did you mean `{near_miss}`?" if (near_miss := word.near_miss) else ""
    return _UNCHECKED[word.kind].format(excerpt(word.name), place) + guess


def describe_mixed_columns(columns: Sequence[MixedColumn]) -> list[str]:
    """Such as: `/n`: 99 numbers; 1 string, at a.jsonl:3."""
    lines = []
    for column in columns[:_MIXED_SHOWN]:
        types: list[str] = []
        for each in column["types"]:
            is_usual = not types and len(column["types"]) > 1
            types.append(plural(each["count"], each["name"]) + ("" if is_usual else f", {first_place(each)}"))
        lines.append(f"`{path_excerpt(column['path'])}`: {'; '.join(types)}")
    if rest := [f"`{path_excerpt(column['path'])}`" for column in columns[_MIXED_SHOWN:]]:
        lines.append(f"Also {first_few(rest, 20)}")
    return lines


def expected_value(cause: CauseCounts) -> Any:
    return json.loads(cause["expected"] or "null")


class CauseText(NamedTuple):
    """A cause in words, all safe to print."""

    pointer: str
    """Empty for a whole line."""
    problem: str
    example: str = ""
    """The first offending value."""
    detail: str = ""
    """The first message, where that says more than a value would."""


def cause_text(cause: CauseCounts) -> CauseText:
    code, pointer, keyword, expected = cause["code"], cause["path"], cause["keyword"] or "", expected_value(cause)
    example, detail = excerpt(cause["sample"] or ""), excerpt(cause["message"], 120)
    if code in _BY_CODE:
        return CauseText("", _BY_CODE[code], *(("", detail) if code in _EXPLAINED_BY_MESSAGE else (example, "")))
    if code == "does_not_fit":
        problem, example = "cannot be stored", ""
    elif keyword == "required" and isinstance(expected, str):
        return CauseText(path_excerpt(join_pointer(pointer, expected)), "is missing")
    elif keyword == "type" and expected:
        problem = "is not " + " or ".join(map(_type_name, expected if isinstance(expected, list) else [expected]))
    elif keyword in _BY_KEYWORD:
        value = expected if keyword in {"format", "pattern"} else repr(expected)
        problem = _BY_KEYWORD[keyword].format(excerpt(str(value), 60))
    else:
        fallback = f"breaks the rule {excerpt(keyword)}" if keyword else "is not allowed"
        problem, example = _BY_KEYWORD_WITH_MESSAGE.get(keyword, fallback), ""
    problem = problem if pointer else f"The record {problem}"
    return CauseText(path_excerpt(pointer), problem, example, "" if example else detail)


def _type_name(name: str) -> str:
    return name if name == "null" else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def cause_extent(cause: CauseCounts) -> str:
    """`31 lines in 2 files, first at a.jsonl:7`."""
    first = path_excerpt(cause["source_file"])
    if cause["line_no"] is None:
        return f"{plural(cause['files'], 'file')}, {'first ' if cause['files'] > 1 else ''}{first}"
    files = f" in {plural(cause['files'], 'file')}" if cause["files"] > 1 else ""
    at = "first at" if cause["lines"] > 1 else "at"
    return f"{plural(cause['lines'], 'line')}{files}, {at} {first}:{cause['line_no']}"


def describe_cause(cause: CauseCounts) -> str:
    """Such as: `/tax_id` is not an integer: 31 lines in 2 files, first at a.jsonl:7, for example '562'."""
    pointer, problem, example, detail = cause_text(cause)
    subject = f"`{pointer}` " if pointer else ""
    evidence = f", for example {example}" if example else f" ({detail})" if detail else ""
    return f"{subject}{problem}: {cause_extent(cause)}{evidence}"
