"""Files that hold JSON but not one record to a line."""

import gzip
import json
from random import Random

import pytest

from engine import random_json
from engine.loading import codes, collect, column, ids, jsonl, native_job, read, record

RECORDS = [{"id": 1, "name": 'a "}] \\'}, {"id": 2, "name": "[{,\n"}, {"id": 3, "name": "é"}]
LAYOUTS = {
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps(RECORDS, indent=2),
    "array, a record to a line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
    "pretty objects": "\n".join(json.dumps(item, indent=2) for item in RECORDS),
    "run together": "".join(map(json.dumps, RECORDS)),
    "spaced": " ".join(map(json.dumps, RECORDS)),
    "two arrays": json.dumps(RECORDS[:2]) + "\n" + json.dumps(RECORDS[2:]),
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_as_lines_they_are_rejected_and_the_summary_gives_the_way_out(content):
    result = read(content, framing="lines")
    assert result.counts["rejected"]
    assert repr(result).count('framing="values"') == 1


@pytest.mark.parametrize(
    "first", ['[{"id": 0}]', "[1, 2]", '{"id":', '{"id": 0', '{"id": 0}{"id": 0}', '{"name": "cut', "{", "[{"]
)
def test_a_bad_first_line_does_not_change_the_framing(first):
    result = read(f"{first}\n{jsonl(RECORDS).decode()}")
    assert (result.table.to_pylist(), list(codes(result))) == (RECORDS, [1])


def test_an_array_is_known_by_its_start_however_long_its_first_record():
    records = [{"id": number, "name": "x" * 50_000} for number in range(100)]
    for text in (json.dumps(records), json.dumps(records, indent=2), json.dumps(records[0], indent=2)):
        assert read(text).table.to_pylist() == (records if text[0] == "[" else records[:1])


@pytest.mark.parametrize("framing", ["auto", "values"])
@pytest.mark.parametrize("content", [*LAYOUTS.values(), jsonl(RECORDS).decode()], ids=[*LAYOUTS, "lines"])
def test_they_load(content, framing):
    windows = "\ufeff" + content.replace("\n", "\r\n")
    for stored in (content, gzip.compress(content.encode()), windows, windows.encode("utf-16-le")):
        result = read(stored, framing=framing)
        assert result.ok
        assert result.table.to_pylist() == RECORDS


@pytest.mark.parametrize("content", ["", "[]", " [\n ]\n"])
def test_no_values(content):
    result = read(content, framing="values")
    assert result.ok
    assert ids(result) == []


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_bad_value_is_reported_at_the_line_where_it_starts(ending):
    content = json.dumps([{"id": 1}, {"id": "two"}, 7, {"id": 4}], indent=1).replace("\n", ending)
    result = read(content, framing="values")
    assert (ids(result), codes(result)) == ([1, 4], {5: "schema", 8: "schema"})
    assert json.loads(column(result.rejected, "raw_record")[0]) == {"id": "two"}


def test_a_malformed_value_with_balanced_brackets_costs_only_itself():
    result = read('[{"id": 1},\n{"id": oops},\n{"id": 3}]', framing="values")
    assert (ids(result), codes(result)) == ([1, 3], {2: "malformed_json"})


def test_a_file_cut_anywhere_is_never_taken_for_whole():
    content = json.dumps(RECORDS)
    assert [length for length in range(1, len(content)) if read(content[:length], framing="values").ok] == []


def test_the_line_limit_applies_to_each_value_not_to_the_array():
    content = json.dumps([{"id": 1}] * 50 + [{"id": 2, "name": "]}" * 500}, {"id": 3}])
    result = read(content, framing="values", max_line_bytes=100)
    assert (ids(result), codes(result)) == ([1] * 50 + [3], {1: "line_too_large"})


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1000])
@pytest.mark.parametrize("indent", [None, 1])
def test_random_values_come_back_whatever_the_chunk_size(chunk_bytes, indent):
    rng = Random(chunk_bytes)
    records = [{"any": [random_json.value(rng)]} for _ in range(300)]
    job = native_job(record(any={}), framing="values", chunk_bytes=chunk_bytes, threads=3)
    _, tables = collect(job, json.dumps(records, indent=indent, ensure_ascii=False))
    assert [{"any": json.loads(text)} for text in column(tables["t"], "any")] == records
