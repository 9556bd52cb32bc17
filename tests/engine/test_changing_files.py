"""A local file that changes during a run: growth is left for the next one, and any other change fails the file."""

import gzip
import json
import os

import pyarrow as pa
import pytest

import cdm_jsonl as cj
from cdm_jsonl import _native
from engine.loading import ITEM, jsonl


def lines(numbers):
    return jsonl([{"id": number, "name": "x" * 100} for number in numbers])


def grow(path):
    with path.open("ab") as file:
        file.write(gzip.compress(lines([0])) if path.suffix == ".gz" else lines([0]))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def rewrite(path):
    with path.open("r+b") as file:
        file.write(b" ")


def rewrite_longer(path):
    path.write_bytes(b"\n" + path.read_bytes())


CHANGES = [grow, truncate, rewrite, rewrite_longer]


def assert_whole_or_failed(counts, change, rows):
    (file,) = counts["files"]
    assert (file["loaded"], file["rejected"], file["error"] is None) == (
        (rows, 0, True) if change is grow else (0, 0, False)
    )


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_between_two_passes(tmp_path, name, change):
    path = tmp_path / name
    path.write_bytes(gzip.compress(lines(range(50))) if name.endswith("gz") else lines(range(50)))
    schema = _native.Schema(json.dumps(ITEM))
    job = _native.Job([_native.Entity("t", schema, unique_key=["id"])], {}, {})
    sources = [_native.Source(name, path=path)]
    job.keys(sources)
    change(path)
    assert_whole_or_failed(job.collect(sources)[0], change, 50)


@pytest.mark.parametrize("change", CHANGES)
def test_during_one_pass(tmp_path, change):
    path, pending = tmp_path / "a.jsonl", [change]
    path.write_bytes(lines(range(1000)) * 500)

    def transform(batch):
        while pending:
            pending.pop()(path)
        return {"t": batch}

    schema = _native.Schema(json.dumps(ITEM))
    columns = schema.layout(json_fallback=False)
    entity = _native.Entity("t", schema, transform=transform, batch_columns=columns)
    job = _native.Job([entity], {"t": columns}, {"threads": 1, "chunk_bytes": 2**20})
    assert_whole_or_failed(job.collect([_native.Source("a", path=path)])[0], change, 500_000)


def test_each_use_of_a_scan_sees_the_file_as_it_is(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_bytes(lines([1]))
    rows = cj.scan(path, ITEM)
    assert pa.table(rows)["id"].to_pylist() == [1]
    path.write_bytes(lines([2, 3]))
    assert pa.table(rows)["id"].to_pylist() == [2, 3]
