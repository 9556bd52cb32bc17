"""`describe`, against a plain walk of what `json.loads` gives."""

import json
import random
from collections import Counter, defaultdict
from html.parser import HTMLParser

import duckdb
import pyarrow as pa
import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli
from fronts.support import write

NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
NAMES |= {list: "array", dict: "object"}


def walk(value, path=""):
    if path:
        yield path, value
    if isinstance(value, dict):
        for key, member in value.items():
            yield from walk(member, f"{path}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list):
        for item in value:
            yield from walk(item, f"{path}/*")


def assert_describes(path, records, **options):
    values, first_lines = defaultdict(list), {}
    for number, record in enumerate(records, 1):
        for pointer, value in walk(record):
            values[pointer].append(value)
            first_lines.setdefault((pointer, NAMES[type(value)]), number)
    rows = {row["path"]: row for row in cj.describe(path, **options).table.to_pylist()}
    assert rows.keys() == values.keys()
    for pointer, seen in values.items():
        row, types = rows[pointer], Counter(NAMES[type(value)] for value in seen)
        assert (row["present"], row["nulls"]) == (len(seen), types["null"])
        found = {each["type"]: (each["count"], each["line_no"]) for each in row["types"]}
        assert found == {name: (count, first_lines[pointer, name]) for name, count in types.items()}
        if types.keys() - {"null"} in ({"integer"}, {"string"}):
            assert row["distinct"] == pytest.approx(len(set(seen) - {None}), rel=0.05)
        if types.keys() - {"null"} == {"integer"}:
            assert (int(row["min"]), int(row["max"])) == (min(set(seen) - {None}), max(set(seen) - {None}))


def random_value(rng, depth):
    match rng.randrange(7 if depth else 5):
        case 5:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
        case 6:
            return {key: random_value(rng, depth - 1) for key in rng.sample(["a", "b/", "é"], rng.randrange(3))}
        case kind:
            return [None, True, rng.randrange(-(2**70), 2**70), rng.random(), f"t\n{rng.randrange(9)}"][kind]


@pytest.mark.parametrize("threads", [1, 3])
def test_every_field_at_every_depth(threads):
    rng = random.Random(threads)
    records = [{"id": n, "x": random_value(rng, 3), "text": "y" * 99 + str(n % 7)} for n in range(30_000)]
    records[-1]["late"] = [{"deep": 1}]
    assert_describes(write("a.jsonl", *records), records, threads=threads)


def test_real_reports(shared_data):
    path = shared_data / "ncbi" / "dataset_report.jsonl"
    assert_describes(path, list(map(json.loads, path.read_bytes().splitlines())))
    description = cj.describe(path)
    pointer = "/assembly_stats/total_sequence_length"
    assert [row["max"] for row in description.to_pylist() if row["path"] == pointer] == ["3657511227"]
    assert {"column_types": {pointer: "int64"}} in [finding.options for finding in description.findings]


def test_it_agrees_with_duckdbs_summary():
    rng = random.Random(1)
    write("a.jsonl", *({"x": rng.uniform(-9, 9), "s": rng.choice(["b", "é", "Z", None])} for _ in range(999)))
    theirs = duckdb.sql("SELECT '/' || column_name, min, max FROM (SUMMARIZE 'a.jsonl')").fetchall()
    ours = cj.describe("a.jsonl")
    assert duckdb.sql("SELECT path, min, max FROM ours").fetchall() == theirs
    assert ours.to_pylist()[1]["distinct"] == 3


@pytest.mark.parametrize(
    ("values", "problem", "column_type", "rejected"),
    [
        ([1, 2, "3"], "has 1 string among 2 numbers, at a.jsonl:3", pa.int64(), 0),
        ([1.5, "NA", "2"], "has 2 strings among 1 number", pa.float64(), 0),
        ([1, 2, "many"], "has 1 string among 2 numbers", pa.int64(), 1),
        ([True, "false"], "has 1 string among 1 boolean", pa.bool_(), 0),
        (["9", "10", ""], "holds quoted numbers", pa.int64(), 0),
        (["9", str(2**64)], "holds quoted numbers", pa.decimal128(38, 0), 0),
        (["2024-01-01T00:00:00+01:00", "NA"], "holds timestamps as text", pa.timestamp("us", "UTC"), 0),
        (["2024-01-01 00:00:00 UTC"], "holds timestamps as text", pa.timestamp("us", "UTC"), 0),
        (["2024-01-01", "soon"], "holds dates, but also 'soon'", pa.date32(), 1),
        ([1_700_000_000_123], "looks like times since 1970", pa.timestamp("us", "UTC"), 0),
        (["2024-01-01T00:00:00.123456789Z"], "holds timestamps as text", pa.timestamp("ns", "UTC"), 0),
        (["2024-01-01T00:00:00Z", 1_700_000_000], "has 1 string among 1 number", pa.timestamp("us", "UTC"), 0),
        (["a", "b", 1], "has 2 strings among 1 number", pa.string(), 0),
        ([1.5, "9007199254740993"], "has 1 string among 1 number", pa.decimal128(38, 18), 0),
        ([1, [2], {"a": "3"}], "has several types", pa.string(), 0),
    ],
)
def test_the_option_that_a_finding_names_deals_with_it(values, problem, column_type, rejected):
    write("a.jsonl", *({"created": value} for value in values))
    [finding] = cj.describe("a.jsonl").findings
    assert (finding.path, finding.problem[: len(problem)]) == ("/created", problem)
    result = cj.read("a.jsonl", **finding.options)
    assert (result.schema.field("created").type, result.counts["rejected"]) == (column_type, rejected)


def test_keys_that_differ_in_case():
    [finding] = cj.describe(write("a.jsonl", {"s": {"taxId": 1}}, {"s": {"tax_id": 2}})).findings
    assert cj.read("a.jsonl", **finding.options).table["s"].to_pylist() == [{"taxId": 1}, {"taxId": 2}]


def test_codes_words_tuples_and_times_too_fine_for_a_column_get_no_advice():
    first = {"zip": "01234", "n": 1, "w": "NA", "pair": [1, "a"], "ts": 1700000000.1234567}
    assert cj.describe([first, {"zip": "99999", "n": 1.5}]).findings == []


def test_times_are_ordered_as_times():
    times = ["2020-01-01T01:00:00+02:00", "2020-01-01T00:00:00Z", "2020-01-01T00:00:00.5Z"]
    [row] = cj.describe([{"at": time} for time in times]).to_pylist()
    assert (row["min"], row["max"]) == (times[0], times[2])


def test_bad_lines_and_files_are_counted_and_left_out(capsys):
    write("in/a.jsonl", {"id": 1}, b'{"id": "x", "other": 1', [1])
    write("in/b.jsonl.gz", b"\x1f\x8b\x08")
    description = cj.describe("in")
    assert [(row["path"], row["present"]) for row in description.to_pylist()] == [("/id", 1)]
    assert "Passed over 2 bad lines" in repr(description)
    assert cli.run(["describe", "in"]) == 3
    assert "b.jsonl.gz" in capsys.readouterr().out


def test_keys_without_end_are_one_map():
    write("a.jsonl", *({"by_id": {f"k{n}": n}} for n in range(50_000)))
    rows = cj.describe("a.jsonl").to_pylist()
    assert [(row["path"], row["present"]) for row in rows] == [("/by_id", 50_000), ("/by_id/*", 50_000)]


def test_users_text_stays_text():
    text = "<img src=x>\x1b[2J\n\u202e\"'" + "long" * 5000
    description = cj.describe(write("<b>\x1b.jsonl", {text: text}, {text: 1}, {text: "1"}))
    assert len(repr(description)) < 1500
    assert all(line.isprintable() for line in repr(description).split("\n"))
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(description._repr_html_())
    assert not {"img", "src"} & set(tags)
    assert "&lt;img src=x&gt;" in description._repr_html_()


def test_the_command_names_flags(capsys):
    assert cli.run(["describe", write("a.jsonl", {"n": 1}, {"n": "2"})]) == 0
    assert "--coerce makes it a column of numbers" in capsys.readouterr().out
