import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

import cdm_jsonl as cj
from fronts.support import SCHEMA, write


def test_counts_then_causes_then_undeclared_fields():
    schema = {"properties": {"tax_id": {"type": "integer"}, "site": {"properties": {"depth": {"type": "number"}}}}}
    write("a.jsonl", *[{"tax_id": 1, "site": {"depht": 2}, "zzz": 0}] * 6, *[{"tax_id": "562"}] * 30)
    write("b.jsonl", {"tax_id": "9"}, b"", *[b"oops"] * 9, {"tax_id": 1, "site": {"depht": 2}})
    assert cj.read("*.jsonl", schema).summary().splitlines() == [
        "completed: 48 lines in 2 files: 7 loaded, 40 rejected, 1 blank",
        "",
        "Top causes",
        "  ████████░░  78%  `/tax_id` is not an integer: 31 lines in 2 files, first at a.jsonl:7, for example '562'",
        "  ██░░░░░░░░  22%  The line is not valid JSON: 9 lines, first at b.jsonl:3, for example oops",
        "",
        "Undeclared fields, left out",
        "  `/site/depht`: 7 times, first at a.jsonl:1; did you mean `/site/depth`?",
        "  `/zzz`: 6 times, first at a.jsonl:1",
    ]


@pytest.mark.parametrize(
    ("rule", "value", "wording"),
    [
        ({"type": ["string", "null"]}, 1, "`/x` is not a string or null"),
        ({"enum": ["a", "b"]}, "c", "`/x` is not one of ['a', 'b']"),
        ({"format": "date"}, "soon", "`/x` is not a valid date"),
        ({"pattern": "^S"}, "t", "`/x` does not match ^S"),
        ({"maximum": 14}, 66, "`/x` is greater than 14"),
        ({"items": {"required": ["a/b"]}}, [{}], "`/x/*/a~1b` is missing"),
        ({"additionalProperties": False}, {"y": 1}, "'y' was unexpected"),
        ({"contains": {"const": 1}}, [2], "`/x` breaks the rule contains"),
        ({"type": "integer"}, 2**70, "`/x` cannot be stored"),
        (False, 1, "`/x` is not allowed"),
    ],
)
def test_wording(rule, value, wording):
    assert wording in repr(cj.check(write("a.jsonl", {"x": value}), {"properties": {"x": rule}}))


def test_a_failed_union_points_at_the_closest_branch_in_the_summary_only():
    point = {"required": ["kind", "x"], "properties": {"kind": {"const": "point"}, "x": {"type": "number"}}}
    line = {"required": ["kind", "ends"], "properties": {"kind": {"const": "line"}, "ends": {"type": "array"}}}
    write("a.jsonl", {"shape": {"kind": "point", "x": "left"}})
    result = cj.check("a.jsonl", {"properties": {"shape": {"anyOf": [line, point]}}})
    assert "`/shape/x` is not a number" in repr(result)
    assert result.errors["message"][0].as_py().endswith("is not valid under any of the given schemas")


def test_the_closest_branch_is_the_one_whose_shape_fits_even_if_it_has_more_errors():
    times = {"properties": {name: {"format": "date"} for name in "abc"}}
    run = {"required": ["action", "run"], "properties": {"action": {"enum": ["rerun"]}, "run": times}}
    ping = {"properties": {"sender": {}}, "additionalProperties": False}
    write("a.jsonl", {"action": "rerun", "run": dict.fromkeys("abc", "soon")})
    assert "is not a valid date" in repr(cj.check("a.jsonl", {"anyOf": [ping, run]}))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([{"id": 1}, {"id": 2}]),
        json.dumps([{"id": n} for n in range(500)]),
        json.dumps([{"id": 1}, {"id": 2}], indent=2),
        json.dumps({"id": 1}, indent=2),
        '[{"id": 1},\n{"id": 2}]',
        '{"id": 1}{"id": 2}',
        json.dumps({"id": 1, "name": "long " * 100}) * 2,
    ],
    ids=range(7),
)
def test_other_framing_is_named_once_and_the_advice_works(text):
    Path("a.json").write_text(text)
    assert repr(cj.read("a.json", SCHEMA, framing="lines")).count('framing="values"') == 1
    assert cj.read("a.json", SCHEMA, framing="values").ok


def test_advice_is_given_only_where_it_applies():
    assert "framing" not in repr(cj.read(write("a.jsonl", b'{"id": 1', [1]), SCHEMA))
    assert 'match_keys="loose"' in repr(cj.read(write("a.jsonl", {"id": 1, "Name": "x"}), SCHEMA))
    assert 'match_keys="loose"' in repr(cj.read(write("a.jsonl", {"ID": 1, "Name": "x"}), SCHEMA))
    assert "--encoding" in cj.read(write("a.jsonl", b'{"name": "\xe9"}'), SCHEMA).summary(flags=True)


def test_users_text_is_escaped_and_cut_short():
    text = "<img src=x>\x1b[2J\n\u202e" + "long" * 5000
    schema = {"properties": {"id": {"type": "integer"}, text: {"enum": [text]}}}
    write("<b>\x1b.jsonl", {"id": text}, {text: 1}, {"id": 1, f"{text}!": 1}, b"<i>\x1b\x07" * 999)
    result = cj.read("*.jsonl", schema)

    assert len(repr(result)) < 1500
    assert all(line.isprintable() for line in repr(result).split("\n"))
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(result._repr_html_())
    assert tags == {"div", "span", "b", "br", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert "&lt;img src=x&gt;" in result._repr_html_()
    assert "&lt;b&gt;\\x1b.jsonl" in result._repr_html_()


def test_a_cause_holds_what_the_advice_needs_however_long_the_sample():
    write("a.jsonl", {"padding": "x" * 500, "Id": 1}, b'{"id": 1, "name": "%s"} {"id": 2}' % (b"x" * 500))
    result = cj.read("a.jsonl", SCHEMA)
    assert [(cause["sample_keys"], cause["suggests_values_framing"]) for cause in result.causes] == [
        (["padding", "Id"], False),
        ([], True),
    ]
    assert 'match_keys="loose"' in repr(result)
