import gzip
import os
import resource
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from common import jsonl
from fronts.support import SCHEMA, ids, names_in, run_process, write


@pytest.fixture
def earlier():
    """The output of an earlier run, which had a reject."""
    cj.convert(write("old.jsonl", {"id": 1}, {"id": "x"}), SCHEMA, "out/a.parquet")
    return contents()


def contents():
    return {str(path.relative_to("out")): path.is_file() and path.read_bytes() for path in Path("out").rglob("*")}


def test_the_files_hold_what_read_gives():
    result = cj.convert(write("a.jsonl", {"id": 1}, b'{"name": "\xff"}'), SCHEMA, "out/a.parquet", compression="zstd")
    read = cj.read("a.jsonl", SCHEMA)
    assert names_in("out") == ["_errors", "_rejected", "a.parquet"]
    assert pq.read_table("out/a.parquet") == result.table == read.table
    assert pq.read_table("out/_rejected/a.parquet") == result.rejected == read.rejected
    assert result.errors["raw"].to_pylist() == [b'{"name": "\xff"}']
    assert pq.read_metadata("out/a.parquet").row_group(0).column(0).compression == "ZSTD"


def test_readers_of_the_folder_see_only_rows():
    schema = {"properties": {"id": {"type": "integer"}, "tags": {"items": {"type": "string"}}}}
    for number in (1, 2):
        source = write("a.jsonl", {"id": number, "tags": ["a", 5]}, {"id": "x"})
        result = cj.convert(source, schema, f"out/{number}.parquet", prune_invalid=True)
    assert list(result.artifacts.values()) == [
        f"out/{side}2.parquet" for side in ("", "_rejected/", "_errors/", "_pruned/")
    ]
    assert pd.read_parquet("out")["id"].tolist() == [1, 2]
    assert duckdb.sql("SELECT id FROM 'out/*.parquet' ORDER BY id").fetchall() == [(1,), (2,)]
    assert pd.read_parquet("out/_rejected")["line_no"].tolist() == [2, 2]


@pytest.mark.parametrize("name", ["clean.CSV", "clean.json.gz", "clean.gz", "clean.arrow", "clean.xlsx"])
def test_the_name_of_another_format_is_refused(name):
    with pytest.raises(ValueError, match=r"writes Parquet.*name the output clean\.parquet"):
        cj.convert(write("a.jsonl", {"id": 1}), SCHEMA, f"out/{name}")
    assert names_in() == ["a.jsonl"]


@pytest.mark.parametrize("name", ["clean", "clean.pq", "clean.jsonl.parquet", "clean.parquet.gz", "clean.2025"])
def test_any_other_name_is_kept(name):
    cj.convert(write("a.jsonl", {"id": 1}, {}), SCHEMA, name)
    assert (pq.read_metadata(name).num_rows, names_in("_rejected")) == (1, [name])


def test_a_file_in_the_place_of_a_side_folder_is_refused():
    write("_errors", b"mine")
    with pytest.raises(FileExistsError, match="_errors for a folder"):
        cj.convert(write("a.jsonl", {"id": 1}), SCHEMA, "a.parquet")


def test_no_rows_still_give_a_file_with_the_columns():
    cj.convert(write("a.jsonl"), SCHEMA, "a.parquet")
    assert pq.read_table("a.parquet").column_names == ["id", "name"]


def test_a_clean_run_removes_the_earlier_rejects_and_keeps_the_permissions(earlier):
    Path("out/a.parquet").chmod(0o600)
    assert ids(cj.convert(write("a.jsonl", {"id": 2}), SCHEMA, "out/a.parquet")) == [2]
    assert names_in("out") == ["a.parquet"]
    assert Path("out/a.parquet").stat().st_mode & 0o777 == 0o600


def test_a_damaged_input_does_not_replace_a_good_file(earlier):
    Path("cut.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": 2}))[:-4])
    result = cj.convert("cut.jsonl.gz", SCHEMA, "out/a.parquet")
    assert (result.status, contents()["a.parquet"]) == ("blocked", earlier["a.parquet"])
    assert cj.convert(["cut.jsonl.gz", "old.jsonl"], SCHEMA, "new.parquet").status == "completed with errors"


def test_a_blocked_run_writes_its_rejects_but_no_table():
    result = cj.convert(write("a.jsonl", {"id": 1}, {}), SCHEMA, "out/a.parquet", max_rejected=0)
    assert names_in("out") == ["_errors", "_rejected"]
    assert (result.status, result.rejected.num_rows) == ("blocked", 1)


def test_a_write_that_fails_part_way_changes_nothing(earlier):
    write("big.jsonl", *({"id": n * 7919} for n in range(50_000)))
    done = run_process(
        *("convert", "big.jsonl", "-o", "out/a.parquet"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (1, False)
    assert contents() == earlier


@pytest.mark.parametrize("output", ["a.jsonl", "link.parquet", "schema.json", "mine.parquet", ".", "new/"])
def test_an_output_that_would_destroy_something_is_refused(output):
    write("a.jsonl", {"id": 1})
    write("schema.json", SCHEMA)
    write("_rejected/mine.parquet", b"someone else's")
    Path("link.parquet").symlink_to("a.jsonl")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    with pytest.raises((FileExistsError, ValueError)):
        cj.convert("a.jsonl", "schema.json", output)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_an_old_result_does_not_show_a_later_run():
    first = cj.convert(write("a.jsonl", {"id": 1}), SCHEMA, "a.parquet")
    cj.convert(write("a.jsonl", {"id": 2}), SCHEMA, "a.parquet")
    with pytest.raises(OSError, match="replaced"):
        ids(first)


@pytest.mark.parametrize(
    ("function", "target", "last_file"),
    [(cj.convert, "new/out/a.parquet", "new/out/a.parquet"), (cj.stage_batch, "new/out", "new/out/manifest.json")],
)
def test_the_folders_of_a_finished_output_are_synced(function, target, last_file, monkeypatch):
    synced, fsync = [], os.fsync

    def recording_fsync(descriptor):
        synced.append((os.fstat(descriptor).st_ino, Path(last_file).exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", recording_fsync)
    function(write("a.jsonl", {"id": 1}), SCHEMA, target)
    assert (Path("new/out").stat().st_ino, True) in synced
    assert {Path(folder).stat().st_ino for folder in (".", "new")} <= {inode for inode, _ in synced}
