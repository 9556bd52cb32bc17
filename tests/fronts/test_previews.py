"""Part of a table: `head`, `n_rows` and `columns`."""

import itertools
import random

import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli
from fronts.support import SCHEMA, ids, write


@pytest.mark.parametrize("output", [None, "a.parquet"])
def test_a_result_shows_its_columns_and_first_rows(output):
    write("a.jsonl", *({"id": n, "name": f"name{n}"} for n in range(9)), {})
    result = cj.convert("a.jsonl", SCHEMA, output) if output else cj.read("a.jsonl", SCHEMA)
    assert (len(result), result.schema.names, result.head(2)["id"].to_pylist()) == (9, ["id", "name"], [0, 1])
    for shown in (repr(result), result._repr_html_()):
        assert all(text in shown for text in ("Top causes", "int64", "name4"))
        assert "name5" not in shown


@pytest.mark.parametrize("n_rows", [0, 1, 7, 5000, 39_999, 10**9])
def test_n_rows_gives_the_start_of_the_whole_result(n_rows):
    for name in ("in/a.jsonl", "in/b.jsonl"):
        write(name, *({"id": n if n % 3 else "bad", "name": "x" * 99} for n in range(30_000)))
    whole, part = cj.read("in", SCHEMA), cj.read("in", SCHEMA, n_rows=n_rows)
    assert part.table == whole.table[:n_rows]
    assert part.counts["rejected"] == min((n_rows + 1) // 2, 20_000)
    assert part.counts["lines"] == part.counts["loaded"] + part.counts["rejected"]


def test_n_rows_infers_from_what_it_read_and_stops():
    endless = ({"id": n} if n < 3 else {"id": "text", "late": 1} for n in itertools.count())
    assert cj.read(endless, n_rows=3).table.to_pydict() == {"id": [0, 1, 2]}
    assert cj.describe(({"id": n} for n in itertools.count()), n_rows=3).to_pylist()[0]["max"] == "2"


def test_n_rows_opens_no_later_file():
    write("in/a.jsonl", {"id": 1}, {"id": 2})
    write("in/b.jsonl.gz", b"\x1f\x8b\x08")
    result = cj.convert("in", SCHEMA, "a.parquet", n_rows=2)
    assert (result.ok, ids(result)) == (True, [1, 2])


def test_the_head_command(capsys):
    write("a.jsonl", b"oops", *({"id": n, "name": f"name{n}"} for n in range(99)))
    cli.run(["head", "a.jsonl", "-n", "2", "--columns", "name"])
    shown = capsys.readouterr()
    assert ("name1" in shown.out, "name2" in shown.out, "int64" in shown.out) == (True, False, False)
    assert "not valid JSON" in shown.out + shown.err


NESTED = {
    "properties": {
        "id": {"type": "integer"},
        "size": {"type": "number", "minimum": 0},
        "day": {"type": "string", "format": "date"},
        "name": {"type": "string", "maxLength": 3},
        "sites": {"type": "array", "items": {"properties": {"a": {"type": "integer"}, "b": {"type": "boolean"}}}},
    }
}
VALUES = {
    "id": [1, 2, 2**63, "1"],
    "size": [0.5, 2, -1, 2**53 + 1],
    "day": ["2024-01-01", "2024-02-30"],
    "name": ["é\n", "", "\ud800", "long"],
    "sites": [[], [{"a": 1, "b": True}, {}], [{"a": 2, "c": 1}], [{"a": 2**64}], [{"b": 1}]],
}


@pytest.mark.parametrize("columns", [["name", "id"], ["/size"], ["/sites/*/b", "day"]])
def test_columns_changes_no_verdict(columns):
    rng = random.Random(0)
    records = [{key: rng.choice(each) for key, each in VALUES.items() if rng.random() < 0.5} for _ in range(3000)]
    whole, part = (cj.read(write("a.jsonl", *records), NESTED, columns=each) for each in ([], columns))
    assert (part.rejected, part.errors, part.undeclared) == (whole.rejected, whole.errors, whole.undeclared)
    expected = whole.table.select([column.strip("/").partition("/")[0] for column in columns]).to_pylist()
    for site in (site for row in expected for site in row.get("sites") or ()):
        del site["a"]
    assert [list(row.items()) for row in part.table.to_pylist()] == [list(row.items()) for row in expected]


def test_a_column_that_is_not_there_is_an_error():
    with pytest.raises(ValueError, match=r"nmae.*name"):
        cj.read(b"", SCHEMA, columns=["nmae"])
