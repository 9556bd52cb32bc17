"""What a user is told, unasked, about rows that are missing and columns that other tools confuse."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

import cdm_jsonl as cj
from fronts.support import SCHEMA, ids, run_process, write


@pytest.mark.parametrize(
    "take", [pl.DataFrame, pd.DataFrame.from_arrow, lambda rows: duckdb.from_arrow(rows).fetchall()]
)
def test_handing_over_a_result_with_rejects_warns_once(take, caplog):
    result = cj.read(write("a.jsonl", {"id": 1}, {}, {}), SCHEMA)
    assert (len(take(result)), len(take(result))) == (1, 1)
    assert [(record.levelname, "leaves out 2 rejected lines." in record.message) for record in caplog.records] == [
        ("WARNING", True)
    ]


def test_the_warning_counts_failed_files(caplog):
    Path("cut.jsonl.gz").write_bytes(b"\x1f\x8b\x08")
    pl.DataFrame(cj.convert([write("a.jsonl", {"id": 1}), "cut.jsonl.gz"], SCHEMA, "a.parquet"))
    assert "leaves out 1 failed file." in caplog.text


def test_a_clean_result_and_the_table_itself_give_no_warning(caplog):
    assert len(pl.DataFrame(cj.read(write("a.jsonl", {"id": 1}), SCHEMA))) == 1
    assert ids(cj.read(write("a.jsonl", {"id": 1}, {}), SCHEMA)) == [1]
    assert caplog.records == []


def test_columns_that_differ_only_in_case_are_named_at_any_depth():
    result = cj.read(write("a.jsonl", {"id": 1, "ID": 2, "sites": [{"Name": "a", "name": "b", "Id": 3}]}))
    assert "only in case: `/id` and `/ID`, `/sites/*/Name` and `/sites/*/name`. " in result.summary()
    assert "DuckDB and Spark" in result._repr_html_()
    assert "--match-keys loose" in result.summary(flags=True)


def test_the_advice_on_case_works():
    source = write("a.jsonl", {"id": 1}, {"ID": 2})
    assert 'declares one spelling, and match_keys="loose"' in cj.convert(source, output="a.parquet").summary()
    result = cj.convert(source, SCHEMA, "a.parquet", match_keys="loose")
    assert (duckdb.sql("SELECT id FROM 'a.parquet'").fetchall(), "DuckDB" in result.summary()) == ([(1,), (2,)], False)


def test_a_twin_of_an_added_column_is_named():
    assert "`/_LINE_NO` and `/_line_no`" in cj.read(write("a.jsonl", {"_LINE_NO": 1}), provenance=True).summary()


def test_a_plain_summary_imports_no_pyarrow():
    script = (
        "import sys, cdm_jsonl as cj; cj.convert('a.jsonl', None, 'a.pq').summary(); print('pyarrow' in sys.modules)"
    )
    write("a.jsonl", {"id": 1})
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_check_needs_no_good_record_to_report_a_line():
    done = run_process("check", "-", input=b"{bad\n")
    assert (done.returncode, done.stdout.startswith(b"<stdin>:1: /: Expecting property name")) == (1, True)


def test_check_without_a_schema_gives_each_verdict():
    Path("cut.jsonl.gz").write_bytes(b"\x1f\x8b\x08")
    result = cj.check([write("a.jsonl", b"{bad", b"5"), "cut.jsonl.gz"])
    assert result.errors["code"].to_pylist() == ["malformed_json", "schema", "file"]
    assert cj.check(write("empty.jsonl"), max_rejected=0).blocked_reasons == ["the input has no records"]


@pytest.mark.parametrize("load", [cj.read, cj.scan, lambda source: cj.convert(source, output="a.parquet")])
def test_a_load_with_no_good_record_names_the_first_bad_line(load):
    with pytest.raises(ValueError, match=r"Cannot infer.*a\.jsonl:2: /: Expecting property name"):
        load(write("a.jsonl", b"", b"{bad"))
