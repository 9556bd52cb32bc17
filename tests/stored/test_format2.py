"""Datasets in format 2 open whole, and remember all that they knew. format2_runs.py says how they were made."""

import gzip
import shutil

import fsspec
import pytest

import cdm_jsonl as cj
from stored.format2_runs import FOLDER, INPUT, LAST_FILES, LOG, SETTINGS, run, upload

BOTH = [(1, 1), (3, 3), (3, 6), (5, 5)]
ROWS = {"plain": BOTH, "jsonl": BOTH, "merged": [(1, 1), (3, 6), (5, 5)], "unique": [(1, 1), (3, 3), (5, 5)]}

pytestmark = pytest.mark.parametrize("name", SETTINGS)


@pytest.fixture
def output(tmp_path):
    upload(LAST_FILES)
    yield shutil.copytree(FOLDER / "datasets", tmp_path / "out")
    fsspec.filesystem("memory").rm(INPUT, recursive=True)


def rows(folder):
    return sorted((row["id"], row["ph"]) for row in cj.open_dataset(folder)["samples"].to_pylist())


def test_it_opens_whole(name):
    dataset = cj.open_dataset(FOLDER / "datasets" / name)
    assert rows(FOLDER / "datasets" / name) == ROWS[name]
    codes = ["file", "malformed_json", "schema", *["duplicate_id"] * (name == "unique")]
    assert (sorted(dataset["_errors"]["code"].to_pylist()), dataset.row_counts["_rejected"]) == (
        sorted(codes),
        len(codes),
    )
    assert dataset.history["files"][-1].as_py() == ["samples/fix.jsonl"]


def test_its_files_and_rules_are_known(name, output):
    upload({"renamed.jsonl": LOG, "stale.jsonl": LOG[:30], "fix.jsonl": LAST_FILES["fix.jsonl"]})
    result = run(name, output)
    assert (result.status, result.counts["lines"], result.outdated_files) == ("completed", 0, 0)


def test_it_takes_growth_a_repaired_file_a_swap_and_a_retry(name, output):
    repaired = gzip.compress(b'{"id": 6, "ph": 6}\n')
    upload({"log.jsonl.2": LOG + b'h": 4}\n{"id": 1, "ph": 0}\n', "fix.jsonl": b"\n", "cut.jsonl.gz": repaired})
    run(name, output, maximum=20, on_changed_file="replace", retry_rejected=True)
    assert rows(output / name) == [*[(1, 0)] * (ROWS[name] is BOTH), (1, 1), (2, 20), (3, 3), (4, 4), (6, 6)]
    assert cj.open_dataset(output / name).row_counts.get("_rejected", 0) == (name == "unique")


def test_its_loads_can_be_taken_back(name, output):
    dataset = cj.open_dataset(output / name)
    dataset.compact()
    for expected in ([(1, 1), (3, 3), (9, 9)], [(1, 1)]):
        dataset.undo()
        assert rows(output / name) == expected
