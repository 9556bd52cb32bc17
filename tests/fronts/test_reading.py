import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import duckdb
import jsonschema
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cdm_jsonl as cj
from common import REPO, jsonl
from fronts.support import SCHEMA, ids, write

REAL = REPO.parent / "shared" / "data" / "real"
MIXED = [{"id": 1, "name": "a"}, b"", {"id": "2"}, b"{oops", {"id": 2**63}, {"id": 6}]


def test_good_rows_load_and_the_books_balance():
    result = cj.read(write("a.jsonl", *MIXED), SCHEMA)
    assert result.table.to_pylist() == [{"id": 1, "name": "a"}, {"id": 6, "name": None}]
    assert result.counts == {"lines": 6, "loaded": 2, "rejected": 3, "filtered": 0, "blank": 1}
    assert result.row_counts == {"records": 2, "_rejected": 3}
    assert result.rejected.schema == cj.REJECTED_PYARROW_SCHEMA
    assert result.errors["code"].to_pylist() == ["schema", "malformed_json", "does_not_fit"]
    assert result.errors["message"][0].as_py() == "'2' is not of type 'integer'"
    assert result.status == "completed"


def test_an_empty_file_gives_empty_tables_with_their_columns():
    result = cj.read(write("a.jsonl"), SCHEMA)
    assert (result.table.num_rows, result.table.column_names) == (0, ["id", "name"])
    assert result.rejected.num_rows == result.errors.num_rows == result.pruned.num_rows == 0


@pytest.mark.parametrize(
    "open_it",
    [cj.read, lambda *given: cj.convert(*given, "a.parquet"), lambda *given: cj.scan(*given, on_reject=len)],
    ids=["read", "convert", "scan"],
)
def test_other_libraries_take_it_directly_and_again(open_it):
    samples = open_it(write("a.jsonl", *MIXED), SCHEMA)
    assert pl.DataFrame(samples)["id"].to_list() == [1, 6]
    assert duckdb.sql("SELECT sum(a.id) FROM samples a JOIN samples b USING (id)").fetchall() == [(7,)]
    assert pd.DataFrame.from_arrow(samples)["id"].tolist() == [1, 6]
    assert pa.table(samples)["id"].to_pylist() == [1, 6]


@pytest.mark.parametrize(
    ("function", "output"), [(cj.read, []), (cj.convert, ["a.parquet"]), (cj.stage_batch, ["out"])]
)
def test_a_result_can_cross_to_another_process(function, output):
    result = function(write("a.jsonl", *MIXED), SCHEMA, *output)
    copy = pickle.loads(pickle.dumps(result))
    assert (repr(copy), dict(copy.tables), copy.errors) == (repr(result), dict(result.tables), result.errors)


def test_check_gives_the_verdicts_of_read():
    read, checked = cj.read(write("a.jsonl", *MIXED), SCHEMA), cj.check("a.jsonl", SCHEMA)
    assert (checked.rejected, checked.errors, checked.causes) == (read.rejected, read.errors, read.causes)
    assert "records" not in checked.tables


def test_check_takes_a_schema_with_no_table_layout():
    result = cj.check(write("a.jsonl", [1], ["x"], {}), {"type": "array", "items": {"type": "integer"}})
    assert result.rejected["line_no"].to_pylist() == [2, 3]
    assert result.to_lintol()["counts"]["errors"] == 2


def test_raise_if_rejected():
    clean = cj.check(write("clean.jsonl", {"id": 1}), SCHEMA)
    assert clean.raise_if_rejected() is clean
    with pytest.raises(cj.RejectedError, match=r"`/id` is not an integer: 1 line, at a.jsonl:3, for example '2'"):
        cj.check(write("a.jsonl", *MIXED), SCHEMA).raise_if_rejected()
    Path("cut.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": 1}))[:-4])
    with pytest.raises(cj.RejectedError, match="could not be read"):
        cj.check("cut.jsonl.gz", SCHEMA).raise_if_rejected()


def test_options_reach_the_engine():
    Path("a.json").write_text('[{"ID": 1, "name": "é", "extra": 2}]', encoding="cp1252")
    result = cj.read(
        "a.json", SCHEMA, encoding="cp1252", framing="values", match_keys="loose", undeclared_fields="keep"
    )
    [row] = result.table.to_pylist()
    assert (row["id"], row["name"], json.loads(row["_undeclared"])) == (1, "é", {"/extra": 2})


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"unique_keys": ["id"]}, TypeError, "Did you mean 'unique_key'"),
        ({"framing": "array"}, ValueError, "framing"),
        ({"encoding": "klingon"}, ValueError, "klingon"),
        ({"max_rejected_fraction": 5}, ValueError, "from 0 to 1"),
        ({"max_rejected": -1}, ValueError, "0 or more"),
        ({"keep_columns": ["a"]}, ValueError, "needs column"),
    ],
)
def test_a_bad_option(options, kind, message):
    with pytest.raises(kind, match=message):
        cj.read(write("a.jsonl", {"id": 1}), SCHEMA, **options)


def test_inference_sees_the_last_line():
    records = [{"id": n, "day": "2025-01-02", "note": "x"} for n in range(50_000)]
    schema = cj.infer_schema(
        write("a.jsonl", *records, b"{oops", {"id": "last", "day": "2025-01-03", "note": None, "new": 1})
    )
    assert schema["required"] == ["id", "day", "note"]
    assert schema["properties"]["day"] == {"type": "string", "format": "date"}
    assert set(schema["properties"]["id"]["type"]) == {"integer", "string"}
    assert set(schema["properties"]["note"]["type"]) == {"string", "null"}
    assert "new" in schema["properties"]


def test_objects_keyed_by_data_are_inferred_as_maps():
    result = cj.read(write("a.jsonl", *({"counts": {f"gene{n}": n, f"gene{n + 1}": 1}} for n in range(2000))))
    assert pa.types.is_map(result.table.schema.field("counts").type)


def test_inference_says_why_it_cannot():
    with pytest.raises(ValueError, match="no records"):
        cj.infer_schema(write("empty.jsonl"))
    with pytest.raises(ValueError, match="no line is a JSON object"):
        cj.read(write("numbers.jsonl", 1, 2))
    Path("cut.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": 1}))[:-4])
    with pytest.warns(UserWarning, match="cut.jsonl.gz could not be read"):
        cj.infer_schema([write("a.jsonl", {"id": 1}), "cut.jsonl.gz"])
    assert ids(cj.read(write("array.json", [{"id": 1}]), framing="values")) == [1]


@pytest.mark.skipif(not REAL.exists(), reason="the public data sets are not beside the repository")
@pytest.mark.parametrize("name", ["geojson_earthquakes", "github_webhooks", "nmdc_biosample", "singer_countries"])
def test_real_data_loads_whole_against_its_inferred_schema(name):
    data = REAL / name / "data.jsonl"
    schema = cj.infer_schema(data)
    result = cj.read(data, schema).raise_if_rejected()
    lines = data.read_bytes().splitlines()
    assert (result.table.num_rows, result.undeclared) == (len(lines), {})
    validator = jsonschema.Draft202012Validator(schema)
    assert all(validator.is_valid(json.loads(line)) for line in lines[::10])


def test_heavy_packages_are_not_imported_to_check_a_clean_file():
    write("a.jsonl", {"id": 1})
    write("schema.json", SCHEMA)
    script = "import sys, cdm_jsonl.cli as c; c.run(['check', 'a.jsonl', '-s', 'schema.json']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "pyarrow", "fsspec", "yaml", "tqdm", "dlt", "pyspark", "s3fs", "numpy"} & set(modules)


def test_every_public_name_exists():
    assert all(getattr(cj, name) is not None for name in cj.__all__)
