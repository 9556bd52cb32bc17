"""What needs attention among the fields that `describe` found, and the options that deal with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cdm_jsonl._native import fold_key
from cdm_jsonl.results.case_twins import alike_siblings
from cdm_jsonl.results.counts import FieldCounts
from cdm_jsonl.results.wording import excerpt, first_place, path_excerpt, plural, spell_option

_NUMBERS = {"integer", "number"}
_TIMES = {"date", "date-time", "timestamp", "nanoseconds"}
_MISSING = {"", "-", "--", ".", "?", "\\n", "na", "n/a", "n.a.", "#n/a", "nan", "nd", "nil", "none", "null"}
_MISSING |= {"missing", "not applicable", "not available", "not collected", "not provided", "undefined", "unknown"}
_NAMED_FOR_TIME = re.compile(r"(?i:time(stamp)?|date|created|updated|modified|epoch|(\b|_)(ts|at))(_[mun]?s)?$|At$")
# The seconds of the years 1990 to 2100.
_LIKELY_SECONDS = (6.3e8, 4.1e9)
# Their ticks in a second, and the decimals that their columns hold.
_EPOCHS = {"epoch_s": (1, 6), "epoch_ms": (1e3, 3), "epoch_us": (1e6, 0), "epoch_ns": (1e9, 0)}


class Finding(NamedTuple):
    path: str
    problem: str
    options: Mapping[str, Any]
    """Keywords for `read`."""
    effect: str

    def advice(self, *, flags: bool = False) -> str:
        spelled = [spell_option(name, value, as_flag=flags) for name, value in self.options.items()]
        return excerpt((" " if flags else ", ").join(spelled), 300)


def find_problems(fields: Sequence[FieldCounts]) -> list[Finding]:
    findings: list[Finding] = []
    union = None
    for field in fields:
        # What lies in a union or a tuple has other pointers as a column, or none.
        if union is None or not field["path"].startswith(f"{union}/"):
            findings += _problems_of(field)
            union = field["path"] if len(_kinds(field)) > 1 or field["is_tuple"] else None
    for first, *others in alike_siblings((field["path"] for field in fields), fold_key):
        problem = f"differs only in case, _ or - from {' and '.join(map(path_excerpt, others[:3]))}"
        findings.append(Finding(first, problem, {"match_keys": "loose"}, "reads them as one field"))
    return findings


def _kinds(field: FieldCounts) -> set[str]:
    return {"number" if each["name"] in _NUMBERS else each["name"] for each in field["types"]} - {"null"}


def _problems_of(field: FieldCounts) -> Iterator[Finding]:
    kinds = _kinds(field)
    if kinds in ({"string", "number"}, {"string", "boolean"}):
        yield _strings_among(field, "number" if "number" in kinds else "boolean")
    elif len(kinds) > 1:
        rarest = next(each for each in reversed(field["types"]) if each["name"] != "null")
        problem = f"has several types, with {plural(rarest['count'], rarest['name'])} {first_place(rarest)}"
        yield Finding(field["path"], problem, _typed(field, "json"), "stores it as JSON text")
    elif kinds == {"string"}:
        yield from _typed_strings(field)
    elif kinds == {"number"} and _NAMED_FOR_TIME.search(field["path"]) and (epoch := _epoch_type(field)):
        yield Finding(field["path"], "looks like times since 1970", _typed(field, epoch), "makes it a timestamp")


def _epoch_type(field: FieldCounts) -> str | None:
    """None also where the numbers in view have digits that such a column would reject."""
    least, most = _range(field)
    numbers = [text for text in (field["min"], field["max"], *field["examples"]) if text and text[0].isdigit()]
    decimals = max((len(text.partition(".")[2]) for text in numbers), default=0)
    for name, (unit, most_decimals) in _EPOCHS.items():
        if _LIKELY_SECONDS[0] < least / unit and most / unit < _LIKELY_SECONDS[1] and decimals <= most_decimals:
            return name
    return None


def _strings_among(field: FieldCounts, kind: str) -> Finding:
    [strings] = (each for each in field["types"] if each["name"] == "string")
    others = field["present"] - field["nulls"] - strings["count"]
    path, nulls = field["path"], _null_values(field)
    problem = f"has {plural(strings['count'], 'string')} among {plural(others, kind)}, {first_place(strings)}"
    column_type = "bool" if kind == "boolean" else _number_type(field)
    spelled = set(field["forms"]) - ({"text"} if nulls else set())
    if spelled <= (_NUMBERS if kind == "number" else {"boolean"}):
        options: dict[str, Any] = {"coerce": True} if spelled else {}
        if column_type.startswith("decimal"):  # inference would keep numbers this long as text
            options = _typed(field, column_type)
        return Finding(path, problem, options | nulls, f"makes it a column of {kind}s")
    if spelled <= _TIMES and kind == "number" and (epoch := _epoch_type(field)):
        return Finding(path, problem, _typed(field, epoch) | nulls, "makes both timestamps")
    if strings["count"] > others:
        return Finding(path, problem, _typed(field, "string"), "keeps both, as text")
    return Finding(path, problem, _typed(field, column_type) | nulls, f"rejects the lines where it is no {kind}")


def _typed_strings(field: FieldCounts) -> Iterator[Finding]:
    path, nulls = field["path"], _null_values(field)
    forms = set(field["forms"]) - {"text"}
    timestamp = f"timestamp[{'ns' if 'nanoseconds' in forms else 'us'}, tz=UTC]"
    has_other_words = "text" in field["forms"] and not nulls
    if forms and forms <= _NUMBERS and not has_other_words:
        options = _typed(field, _number_type(field)) | nulls
        yield Finding(path, "holds quoted numbers, which sort as text", options, "makes them numbers")
    elif forms and forms <= _TIMES and has_other_words:
        kind = "date" if forms == {"date"} else "timestamp"
        options = _typed(field, "date32" if kind == "date" else timestamp)
        yield Finding(
            path, f"holds {kind}s, but also {excerpt(repr(field['words'][0]))}", options, "rejects such lines"
        )
    elif forms == {"date"} and nulls:
        yield Finding(path, "holds dates, and words for a missing one", nulls, "makes it a column of dates")
    elif forms == {"date-time"}:
        yield Finding(path, "holds timestamps as text", {"timestamps": True} | nulls, "makes it a timestamp")
    elif forms - {"date"} and forms <= _TIMES:
        options = _typed(field, timestamp) | nulls
        yield Finding(path, "holds timestamps as text", options, "makes it a timestamp, in UTC if it has no offset")


def _typed(field: FieldCounts, column_type: str) -> dict[str, Any]:
    return {"column_types": {field["path"]: column_type}}


def _null_values(field: FieldCounts) -> dict[str, Any]:
    """If its only text is words that usually stand for a missing value."""
    words = field["words"]
    return {"null_values": words} if words and all(word.strip().lower() in _MISSING for word in words) else {}


def _range(field: FieldCounts) -> tuple[float, float]:
    try:
        return float(field["min"] or ""), float(field["max"] or "")
    except ValueError:  # it is too long to have been kept whole, or every number is NaN
        return -float("inf"), float("inf")


def _number_type(field: FieldCounts) -> str:
    largest = max(map(abs, _range(field)))
    if "number" in field["forms"] or any(each["name"] == "number" for each in field["types"]):
        return "decimal128(38, 18)" if 2**53 <= largest < 1e20 else "double"
    return "int64" if largest < 2**63 else "decimal128(38, 0)"
