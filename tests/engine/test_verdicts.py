"""Formats, patterns and numbers: where verdicts follow the standard rather than Python, and where they bend."""

import re
import warnings
from random import Random

import pytest

import cdm_jsonl as cj
from engine.loading import DRAFTS, NUMBER, STRING, check, codes, details, read, record, verdicts

FORMATS = {
    "date": (["2024-02-29", "0001-01-01"], ["2023-02-29", "0000-01-01", "2024-2-9", "20240229", "2024-02-29\n", ""]),
    "date-time": (["2024-01-01T00:00:00Z", "2024-01-01t00:00:00.5+01:00"], ["2024-01-01T00:00:00", "2024-01-01"]),
    "time": (["12:00:00", "12:00:00Z", "12:00:00.5-05:00"], ["1:2:3", "24:00:00", "12:00", "noon"]),
    "duration": (["P1DT2H"], ["PT0.5S", "-P1D", "1 day"]),
    "email": (["a@b.org", "josé@bücher.de", "a@ab--c.org"], ["@", "a b@c.org", "a..b@c.org", "A B <a@b.org>", "a"]),
    "idn-email": (["josé@bücher.de"], ["josé"]),
    "hostname": (["example.org", "r3---sn-abc.example.com"], ["-a.org", "a_b.org", "example.org."]),
    "idn-hostname": (["bücher.de"], ["-bücher.de"]),
    "ipv4": (["10.0.0.1"], ["10.0.0.256", "10.0.0.01"]),
    "ipv6": (["::1"], ["::g"]),
    "uri": (["https://example.org/a?b#c"], ["www.example.org", "https://example.org/a b", "https://example.org/é"]),
    "uri-reference": (["../a"], ["a b"]),
    "iri": (["https://example.org/é"], ["é"]),
    "iri-reference": (["é"], ["\\é"]),
    "uri-template": (["/a/{b}"], ["/a/{b"]),
    "json-pointer": (["/a/~0"], ["a"]),
    "relative-json-pointer": (["100/a"], ["/a"]),
    "regex": (["^a+$"], ["(a"]),
    "uuid": (["123e4567-e89b-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
}


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_checked_alike_in_every_draft(draft, name):
    good, bad = FORMATS[name]
    found = verdicts([*good, 5, *bad], {"$schema": DRAFTS[draft], "format": name})
    assert found == [True] * (len(good) + 1) + [False] * len(bad)


def test_unknown_formats_are_ignored():
    assert verdicts(["x"], {"format": "uint64"}) == [True]


def test_ignore_formats_switches_off_only_those_named():
    schema = record(at=STRING | {"format": "date-time"}, link=STRING | {"format": "uri"})
    result = read([{"at": "2024-01-01 00:00"}, {"link": "no link"}], schema, ignore_formats=["date-time"])
    assert codes(result) == {2: "schema"}


SUBJECTS = [
    "",
    "a",
    "aa",
    "aaa",
    "A",
    "ab",
    "a b",
    "abab",
    "a\nb",
    "]",
    "[",
    "{",
    "a{x}",
    "<a>",
    "&",
    "-",
    "~",
    "_",
    ":",
]


def python_verdicts(pattern):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return [re.search(pattern, subject) is not None for subject in SUBJECTS]


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"\Aa\Z", r"^a{,2}$", r"^a{,}$", r"a{x}", r"{", r"^a{}", r"(?P<n>ab)(?P=n)", r"(ab)\1", r"a(?#why)b"],
        *[r"(?i)^A$", r"(?s)a.b", r"(?m)^b$", r"(?x) a  b # why", r"(?i:A)b", r"(?a)\w", r"(?is)A.B", r"^a++$"],
        *[r"[]a]", r"[^]]", r"\<a\>", r"\-|\_|\~|\&|\:|\ ", r"[a\-z]", r"[\w-]", r"a(?=b)", r"(?<!a)b", r"\bb"],
    ],
)
def test_patterns_written_for_python_keep_their_meaning(pattern):
    assert verdicts(SUBJECTS, {"pattern": pattern}) == python_verdicts(pattern)


def assert_pythons_meaning_or_refused(pattern):
    try:
        found = verdicts(SUBJECTS, {"pattern": pattern})
    except cj.InvalidJsonlEntitySchemaError as error:
        assert repr(pattern) in str(error)
        return False
    assert found == python_verdicts(pattern), pattern
    return True


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"(?>a+)a", r"\N{LATIN SMALL LETTER A}", r"(?u)\w", r"a(?s:.)b", r"(?i)(?s)a.b", r"\141", r"[\141]", r"\0"],
        *[r"[[:alpha:]]", r"[a&&b]", r"[a~~b]", r"[[a]", r"[a[b]]", r"[+--]", r"[][]", r"[\b]", r"(a)?(?(1)b|-)"],
        *[r"(?x)a[ ]b", r"(?x)a\ b", r"(?x)[#a]", r"(?x)a{1, 2}", r"\U00000061", r"\b{a}", r"(a)|\1b", r"[^][]"],
    ],
)
def test_rarer_python_syntax_works_or_is_refused_by_name(pattern):
    assert_pythons_meaning_or_refused(pattern)


def test_random_patterns_never_change_their_meaning():
    rng = Random(0)
    pieces = [*"aab[[]]^$.*+?|(){},-&~:<> 12", r"\w", r"\W", r"\d", r"\s", r"\b", r"\Z", r"\]", r"\-", "(?:", "(?!"]
    accepted = 0
    for _ in range(2500):
        pattern = rng.choice(["", "", "", "(?i)", "(?s)", "(?m)"]) + "".join(rng.choices(pieces, k=rng.randint(1, 6)))
        try:
            python_verdicts(pattern)
        except re.error:
            continue
        accepted += assert_pythons_meaning_or_refused(pattern)
    assert accepted > 700


@pytest.mark.parametrize(
    ("pattern", "subject", "valid"),
    [
        ("^abc$", "abc\n", False),
        (r"^\d$", "\u0663", False),
        (r"^\w+$", "José", False),
        (r"^\p{L}+$", "José", True),
        ("^.$", "\r", False),
        (r"^(?=.)\w+$", "José", False),
        (r"^(?!x)\d$", "\u0663", False),
    ],
)
def test_patterns_follow_the_standard_where_python_differs(pattern, subject, valid):
    assert verdicts([subject], {"pattern": pattern}) == [valid]


def test_messages_show_the_pattern_as_it_was_written():
    schema = {"pattern": r"^a{,2}\Z", "patternProperties": {r"^x\Z": True}, "additionalProperties": False}
    assert details(check(["aaa", {"y": 1}], schema)) == {
        1: r"""["'aaa' does not match '^a{,2}\\\\Z'"]""",
        2: r"""["'y' does not match any of the regexes: '^x\\\\Z'"]""",
    }


def test_a_look_ahead_over_a_long_string():
    assert verdicts(["a" * 500_000, "a" * 500_000 + "x"], {"pattern": "^(?:(?!x).)*$"}) == [True, False]


def test_a_pattern_that_gives_up_is_not_reported_as_a_mismatch():
    [detail] = details(check(["a" * 60 + "b"], {"pattern": r"^(?:(a|aa)+\1?(?=c)|a+b)"})).values()
    assert "does not match" not in detail


def test_multiple_of_is_decimal():
    prices = [cents / 100 for cents in range(10_000)]
    assert all(verdicts(prices, {"multipleOf": 0.01}))
    assert verdicts([0.3, 0.7000000000000001, 0.35], {"multipleOf": 0.1}) == [True, False, False]


def test_large_integers_are_compared_exactly():
    assert verdicts([2**53, 2**53 + 1], {"maximum": 2**53}) == [True, False]
    assert verdicts([2**64 - 1, 2**64], {"maximum": 2**64 - 1}) == [True, False]
    assert verdicts([[10**30, 10**30 + 1], [10**30, 10**30]], {"uniqueItems": True}) == [True, False]


def test_a_float_is_judged_as_the_double_that_is_stored():
    assert read('{"x": 0.10000000000000001}', record(x=NUMBER | {"maximum": 0.1})).ok


def test_equality_is_by_json_value():
    assert verdicts([1.0, True, "1", -0.0, False], {"enum": [1, 0]}) == [True, False, False, True, False]
    many = list(range(2, 100))
    lists = [[1, 1.0], [1, True], [[1], [True], [1]], [*many, 0, -0.0], [*many, {"a": 1, "b": 2}, {"b": 2, "a": 1.0}]]
    assert verdicts(lists, {"uniqueItems": True}) == [False, True, False, False, False]


def test_only_draft_4_minds_how_an_integer_is_written():
    found = [verdicts([1.0], {"$schema": uri, "type": "integer"}) for uri in DRAFTS.values()]
    assert found == [[False], [True], [True], [True], [True]]
