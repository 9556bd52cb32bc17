"""Patterns for the text that pydantic writes and reads, where JSON Schema's formats and regexes differ from it."""

import re

_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_BY_FOUR = r"(?:0[48]|[2468][048]|[13579][26])"
_DAY = r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DATE = rf"(?:{_YEAR}-{_DAY}|(?:\d\d{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
_YEARS = r"(?:\d{1,6}|2739726)Y"  # the second is `timedelta.max`
_DAYS, _HOURS, _MINUTES, _SECONDS = r"\d{1,3}D", r"\d{1,2}H", r"\d{1,2}M", r"\d{1,5}(?:\.\d+)?S"
_PART_OF_A_DAY = f"T(?:{_HOURS}(?:{_MINUTES})?(?:{_SECONDS})?|{_MINUTES}(?:{_SECONDS})?|{_SECONDS})"

NAIVE_DATETIME = f"^{_DATE}[T ]{_CLOCK}$"
NAIVE_TIME = f"^{_CLOCK}$"
OFFSET = r"(?:[Zz]|[+-]\d\d:\d\d)$"
TIMEDELTA = f"^-?P(?:(?:{_YEARS}(?:{_DAYS})?|{_DAYS})(?:{_PART_OF_A_DAY})?|{_PART_OF_A_DAY})$"
DECIMAL = r"^\s*[+-]?(?:\d[\d_]*(?:\.[\d_]*)?|\.\d[\d_]*)(?:[eE][+-]?\d{1,17})?\s*$"
PRINTABLE_ASCII = "^[ -~]*$"

_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}"
_ANYWHERE = {r"\d": r"\p{Nd}", r"\D": r"\P{Nd}", r"\s": r"\p{White_Space}", r"\S": r"\P{White_Space}"}
_IN_A_CLASS = {**_ANYWHERE, r"\w": _WORD}
_OUTSIDE = {**_ANYWHERE, r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]", ".": r"[^\n]"}
_TOKEN = re.compile(r"\\.|\[\^?\]?|.", re.DOTALL)
# Boundaries, flags, and the syntax that only Rust has.
_NO_EQUIVALENT = re.compile(r"\\[bBzU<>]|\\[pP][^{]|\\[xu]\{|\(\?[a-zA-OQ-Z-]|&&|--|~~")


def uuid_of_version(version: int) -> str:
    return f"^.{{14}}{version}.{{4}}[89abAB]"


def in_unicode(pattern: str) -> str | None:
    """A pattern as pydantic reads it, with `\\w` and `\\d` for any script. None if ECMA-262 cannot say that."""
    if _NO_EQUIVALENT.search(pattern):
        return None
    translated, in_class = [], False
    for token in _TOKEN.findall(pattern):
        if in_class and (token == r"\W" or token.startswith("[")):
            return None
        translated.append((_IN_A_CLASS if in_class else _OUTSIDE).get(token, token))
        in_class = token != "]" if in_class else token.startswith("[")
    return "".join(translated)
