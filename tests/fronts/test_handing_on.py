"""JSON Lines output, data frames, and sources that are not files."""

import bz2
import dataclasses
import gzip
import io
import json
import lzma
import pickle
import subprocess
import sys
from compression import zstd
from datetime import date
from pathlib import Path
from typing import TypedDict

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli
from common import jsonl
from fronts.support import SCHEMA, ids, names_in, run_process, write

GOOD = [b'{ "id":1 , "extra": 1.10e0}', '{"name": "\\u00e9 é", "id": 2}'.encode()]
DIRTY = jsonl(GOOD[0], b'{"id": "x"}', b"", GOOD[1])


@pytest.mark.parametrize(
    ("name", "decompress"),
    [
        ("out.jsonl", bytes),
        ("out.ndjson.gz", gzip.decompress),
        ("out.jsonl.bz2", bz2.decompress),
        ("out.jsonl.xz", lzma.decompress),
        ("out.jsonl.zst", zstd.decompress),
    ],
)
@pytest.mark.parametrize("times", [0, 1, 40_000])
def test_valid_lines_are_written_as_they_came(name, decompress, times):
    result = cj.convert(DIRTY * times, SCHEMA, name)
    assert decompress(Path(name).read_bytes()) == jsonl(*GOOD) * times
    assert (result.rejected.num_rows, cj.read(name, SCHEMA).counts["loaded"]) == (times, 2 * times)


def test_a_pretty_printed_record_becomes_one_line():
    cj.convert(json.dumps([{"id": 1, "name": "a\nb"}, {"id": 2}], indent=2).encode(), SCHEMA, "out.jsonl")
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == [{"id": 1, "name": "a\nb"}, {"id": 2}]


def test_no_line_of_a_failed_file_is_written():
    write("in/a.jsonl", GOOD[0])
    Path("in/b.jsonl.gz").write_bytes(gzip.compress(DIRTY * 200_000)[:-99])
    assert not cj.convert("in", SCHEMA, "out.jsonl").ok
    assert Path("out.jsonl").read_bytes() == jsonl(GOOD[0])


def test_it_sits_in_a_pipe():
    done = run_process("convert", "-", "-s", write("schema.json", SCHEMA), "-o", "-", input=DIRTY)
    assert (done.returncode, done.stdout, names_in()) == (0, jsonl(*GOOD), ["schema.json"])
    assert json.loads(done.stderr.splitlines()[0])["raw_record"] == '{"id": "x"}'


def test_a_blocked_run_gives_a_pipe_nothing(capfd):
    assert cj.convert(DIRTY, SCHEMA, "-", max_rejected=0).status == "blocked"
    assert capfd.readouterr().out == ""


def test_a_shell_glob_after_o_overwrites_nothing():
    write("a.jsonl", {"id": 1})
    write("b.jsonl", {"id": 2})
    assert cli.run(["convert", "-o", "a.jsonl", "b.jsonl"]) == 2
    assert Path("a.jsonl").read_bytes() == jsonl({"id": 1})


@pytest.mark.parametrize("options", [{"columns": ["id"]}, {"prune": ["name"]}, {"provenance": True}])
def test_options_that_would_change_a_line_are_refused(options):
    with pytest.raises(ValueError, match="keeps each line as it came"):
        cj.convert(DIRTY, SCHEMA, "out.jsonl", **options)


def test_the_output_may_be_a_url(tmp_path):
    folder, store = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    assert ids(cj.convert(DIRTY, SCHEMA, f"{folder}/a.parquet")) == [1, 2]
    assert pq.read_table(store.open(f"{folder}/_rejected/a.parquet"))["line_no"].to_pylist() == [2]
    cj.convert(jsonl(*GOOD), SCHEMA, f"{folder}/a.parquet")
    assert store.find(folder) == [f"/{tmp_path.name}/a.parquet"]


def test_data_frames_keep_large_integers():
    large = 2**63 - 1
    result = cj.read([{"id": large, "list": [large, None], "struct": {"n": large}}, {"struct": {}}])
    frame = result.to_pandas()
    assert (frame["id"].tolist(), frame["struct"].tolist()) == ([large, pd.NA], [{"n": large}, {"n": None}])
    assert list(frame["list"][0]) == [large, None]
    assert result.to_polars().to_dicts() == pl.DataFrame(result).to_dicts() == result.table.to_pylist()


@pytest.mark.parametrize(
    "query",
    [
        lambda frame: frame,
        lambda frame: frame.select("name", "id").tail(3),
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.filter(pl.col("id") % 7 == 3).select("name").head(4),
        lambda frame: frame.head(9).filter(pl.col("id") > 5),
        lambda frame: frame.slice(5, 2),
        lambda frame: frame.join(frame.head(2), on="id").sort("id"),
    ],
)
def test_a_lazy_frame_answers_as_an_eager_one_each_time(query):
    write("a.jsonl", *({"id": n, "name": str(n)} for n in range(99_999)))
    lazy = query(cj.scan("a.jsonl", SCHEMA).to_polars())
    expected = query(pl.read_ndjson("a.jsonl")).to_dicts()
    assert lazy.collect().to_dicts() == lazy.collect().to_dicts() == expected


def test_a_lazy_frame_pushes_down_columns_and_limits():
    scan = cj.scan(write("a.jsonl", {"id": 1, "name": "a"}, {"id": 2}, b"bad"), SCHEMA)
    assert scan.to_polars().select("name").head(2).collect().to_dict(as_series=False) == {"name": ["a", None]}
    assert (scan.result.counts["lines"], scan.result.schemas["records"].names) == (2, ["name"])
    with pytest.raises(Exception, match=r"a\.jsonl:3"):
        scan.to_polars().collect()


@pytest.mark.parametrize("schema", [None, "schema.json"])
def test_a_scan_goes_to_another_process(schema):
    write("schema.json", SCHEMA)
    scan = cj.scan(write("in/a.jsonl", {"id": "1"}, {"id": 2}), schema, coerce=True)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).head()['id'].to_pylist())"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(scan), cwd="in") == b"[1, 2]\n"


@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize(
    "source",
    [
        lambda records: jsonl(*records),
        lambda records: gzip.compress(jsonl(*records)),
        lambda records: io.StringIO(jsonl(*records).decode()),
        lambda records: io.TextIOWrapper(io.BytesIO(jsonl(*records).decode().encode("utf-16")), "utf-16"),
        list,
        iter,
    ],
)
def test_sources_in_memory(source, schema):
    records = [{"id": n, "name": "é" * 9} for n in range(20_000)]
    assert cj.read(source(records), schema).table.to_pylist() == records


def test_a_dict_that_json_cannot_hold_is_rejected_alone():
    result = cj.read([{"id": 1, "day": date(2024, 1, 2)}, {"id": 2, "day": object()}, {"id": 3}])
    assert result.table.to_pydict() == {"id": [1, 3], "day": [date(2024, 1, 2), None]}
    assert result.rejected["line_no"].to_pylist() == [2]


def test_an_error_in_the_users_iterable_is_no_short_table():
    def records():
        yield {"id": 1}
        raise KeyError("mine")

    try:
        result = cj.read(records(), SCHEMA)
    except KeyError:
        return
    assert (result.ok, len(result)) == (False, 0)


def is_odd(record):
    return record["id"] % 2 == 1 or "even"


def test_record_check_in_each_function():
    source, rejected = write("a.jsonl", {"id": 1}, {"id": 2}, {"id": 3}), []
    assert ids(cj.read(source, SCHEMA, record_check=is_odd)) == [1, 3]
    assert ids(cj.convert(source, None, "a.parquet", record_check=is_odd)) == [1, 3]
    assert cj.check(source, SCHEMA, record_check=is_odd).errors["message"].to_pylist() == ["even"]
    assert pa.table(cj.scan(source, record_check=is_odd, on_reject=rejected.append))["id"].to_pylist() == [1, 3]
    assert rejected[0]["line_no"].to_pylist() == [2]


@dataclasses.dataclass
class Point:
    id: int


class Row(TypedDict):
    id: int


@pytest.mark.parametrize("schema", [Point, Row])
def test_any_type_that_pydantic_takes_is_a_schema(schema):
    assert ids(cj.read([{"id": 1}, {"id": "x"}, {}], schema)) == [1]


def test_the_command_takes_a_model_from_a_file():
    Path("models.py").write_text("import pydantic\nclass Row(pydantic.BaseModel):\n    id: int\n")
    done = run_process("check", "--schema", "models.py:Row", "-", input=DIRTY)
    assert (done.returncode, done.stdout.startswith(b"<stdin>:2: /id")) == (1, True)


def test_a_generator_may_yield_one_dict_again():
    def records():
        record = {}
        for record["id"] in range(3):
            yield record

    assert ids(cj.read(records())) == [0, 1, 2]


@pytest.mark.parametrize(
    "options", [{"coerce": True, "unique_key": "id"}, {"timestamps": True}, {"match_keys": "loose", "unique_key": "id"}]
)
def test_with_no_schema_the_lines_written_are_those_that_read_loads(options):
    records = [{"id": "1"}, {"id": 1}, {"ID": 2}, {"id": 2, "at": "2024-01-01T00:00:00.123456789Z"}]
    expected = cj.read(records, **options).rejected
    assert cj.convert(records, None, "a.jsonl", **options).rejected.to_pylist() == expected.to_pylist() != []
