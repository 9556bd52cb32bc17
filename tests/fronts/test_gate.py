import base64
import gzip
import io
import json
import random
from collections import Counter
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest

import cdm_jsonl as cj
from cdm_jsonl import _native, job
from common import jsonl
from fronts.support import SCHEMA, ids, names_in, write


def test_a_key_may_have_several_fields_and_compares_as_json():
    schema = {"properties": {"id": {"type": "integer"}, "a": {}, "b": {}}}
    keys = [("1", '"x"'), ("1.0", '"\\u0078"'), ('"1"', '"x"'), ("true", '"x"'), ("1", '"y"')]
    keys += [('{"p": 1, "q": 2}', "0"), ('{"q": 2, "p": 1}', "0")]
    lines = [f'{{"id": {n}, "a": {a}, "b": {b}}}'.encode() for n, (a, b) in enumerate(keys)]
    result = cj.read(write("a.jsonl", *lines), schema, unique_key=["a", "b"])
    assert ids(result) == [2, 3, 4]
    assert set(result.errors["code"].to_pylist()) == {"duplicate_id"}


def test_a_record_without_the_key_shares_it_with_none_but_null_is_a_value():
    schema = {"properties": {"id": {"type": "integer"}, "key": {}}}
    write("a.jsonl", {"id": 1}, {"id": 2}, {"id": 3, "key": None}, {"id": 4, "key": None})
    assert ids(cj.read("a.jsonl", schema, unique_key=["key"])) == [1, 2]
    with pytest.raises(ValueError, match="'kye' is not a field"):
        cj.read("a.jsonl", schema, unique_key=["kye"])


def job_with_chunks_of(size, entities, tables, options, **more):
    return _native.Job(entities, tables, options | {"chunk_bytes": size}, **more)


@pytest.mark.parametrize("seed", range(6))
def test_order_and_splitting_never_change_what_is_accepted(seed, monkeypatch):
    chance = random.Random(seed)
    records = [{"id": chance.randrange(600), "name": n if chance.random() < 0.2 else f"r{n}"} for n in range(400)]
    uses = Counter(record["id"] for record in records)  # an invalid record still spoils its key
    expected = {record["name"] for record in records if uses[record["id"]] == 1 and isinstance(record["name"], str)}

    for attempt, order in enumerate([records, records[::-1], chance.sample(records, len(records))]):
        cuts = [0, *sorted(chance.sample(range(len(order)), attempt * 3)), len(order)]
        for part in range(len(cuts) - 1):
            write(f"{attempt}/{part}.jsonl", *order[cuts[part] : cuts[part + 1]])
        options = {"unique_key": ["id"], "threads": 1 + attempt}
        monkeypatch.setattr(job, "Job", partial(job_with_chunks_of, chance.choice([64, 1000, None])))
        for result in (
            cj.read(str(attempt), SCHEMA, **options),
            cj.convert(str(attempt), SCHEMA, "a.parquet", **options),
        ):
            assert sorted(result.table["name"].to_pylist()) == sorted(expected)
        cj.stage_batch(io.BytesIO(jsonl(*order)), SCHEMA, f"staged{attempt}", unique_key=["id"])
        accepted = Path(f"staged{attempt}/accepted.jsonl").read_bytes().splitlines()
        assert {json.loads(line)["name"] for line in accepted} == expected


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        ({"max_rejected": 1}, "completed"),
        ({"max_rejected": 0}, "blocked"),
        ({"max_rejected_fraction": 0.25}, "completed"),
        ({"max_rejected_fraction": 0.24}, "blocked"),
        ({"max_rejected": 5, "max_rejected_fraction": 0}, "blocked"),
    ],
)
def test_limits(limits, status):
    write("a.jsonl", {"id": 1}, {"id": 2}, {"id": 3}, b"", b"", {})
    assert cj.read("a.jsonl", SCHEMA, **limits).status == cj.check("a.jsonl", SCHEMA, **limits).status == status


def test_a_blocked_run_gives_its_rejects_but_no_table():
    result = cj.read(write("a.jsonl", {"id": 1}, {}), SCHEMA, max_rejected=0)
    assert list(result.tables) == ["_rejected"]
    for use in (ids, pa.table):
        with pytest.raises(cj.RejectedError, match="1 line rejected, and max_rejected is 0"):
            use(result)


def test_with_a_limit_a_failed_file_or_no_records_blocks():
    Path("cut.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": 2}))[:-4])
    damaged = cj.read([write("a.jsonl", {"id": 1}), "cut.jsonl.gz"], SCHEMA, max_rejected=9)
    assert damaged.blocked_reasons == ["1 file could not be read"]
    assert cj.read(write("blank.jsonl", b""), SCHEMA, max_rejected=9).blocked_reasons == ["the input has no records"]


@pytest.mark.parametrize("seed", range(8))
def test_the_staged_lines_rebuild_the_source(seed):
    chance = random.Random(seed)
    pieces = [
        b'{"id": 1}',
        b'{"id": 1}\n',
        b"\n",
        b"\r\n",
        b"\r",
        b"\xef\xbb\xbf",
        b"\xff",
        b"\0",
        b" " * 40,
        b"\x1f\x8b",
    ]
    source = b"".join(chance.choices(pieces, k=300))
    manifest = cj.stage_batch(io.BytesIO(source), SCHEMA, "out", max_line_bytes=48).manifest
    lines = dict(
        zip(manifest["accepted_source_lines"], io.BytesIO(Path("out/accepted.jsonl").read_bytes()), strict=True)
    )
    for entry in map(json.loads, Path("out/quarantine.jsonl").read_bytes().splitlines()):
        lines[entry["source_line"]] = base64.b64decode(entry["raw_base64"])
    assert [lines[number] for number in sorted(lines)] == list(io.BytesIO(source))


def test_the_line_limit_counts_the_newline():
    batch = cj.stage_batch(io.BytesIO(b'{"id": 1}\n{"id": 22}\n{"id": 33}'), SCHEMA, "out", max_line_bytes=10)
    assert batch.manifest["accepted_source_lines"] == [1, 3]


def test_a_record_check_fails_by_raising_or_by_what_it_returns():
    def record_check(record):
        return {1: None, 2: True, 3: False, 4: "too big"}[record["id"]]

    batch = cj.stage_batch(
        write("a.jsonl", *({"id": n} for n in range(1, 6))), SCHEMA, "out", record_check=record_check
    )
    assert batch.manifest["accepted_source_lines"] == [1, 2]
    assert batch.errors["code"].to_pylist() == ["record_check"] * 3
    assert "too big" in batch.to_lintol()["tables"][0]["errors"][1]["message"]
    assert "first at a.jsonl:3" in repr(batch)


def test_an_empty_batch_is_blocked():
    batch = cj.stage_batch(write("a.jsonl"), SCHEMA, "out")
    assert (batch.status, batch.manifest["batch_reasons"], batch.training_file) == ("blocked", ["empty_batch"], None)


def test_an_existing_folder_is_refused_and_left_alone():
    write("out/mine.txt", b"mine")
    with pytest.raises(FileExistsError, match="new folder"):
        cj.stage_batch(write("a.jsonl", {"id": 1}), SCHEMA, "out")
    assert names_in("out") == ["mine.txt"]


def test_interrupted_staging_leaves_nothing():
    def interrupt(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cj.stage_batch(write("a.jsonl", {"id": 1}), SCHEMA, "out", record_check=interrupt)
    assert names_in() == ["a.jsonl"]


@pytest.mark.parametrize("name", ["source.bin", "accepted.jsonl", "quarantine.jsonl", "manifest.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: write(path, {"id": 2})], ids=["removed", "changed"])
def test_verify_notices_any_change(name, damage):
    batch = cj.stage_batch(write("a.jsonl", {"id": 1}), SCHEMA, "out")
    assert cj.verify_batch("out") == batch.training_file == Path("out/accepted.jsonl")
    damage(Path("out", name))
    with pytest.raises(cj.BatchNotReadyError, match=name):
        cj.verify_batch("out")


def test_verify_refuses_a_blocked_batch_even_if_relabelled():
    manifest = cj.stage_batch(write("a.jsonl", {"id": 1}, {}), SCHEMA, "out").manifest
    with pytest.raises(cj.BatchNotReadyError, match=r"blocked \(invalid_records\)"):
        cj.verify_batch("out")
    write("out/manifest.json", {**manifest, "status": "ready"})
    with pytest.raises(cj.BatchNotReadyError, match="not wholly accepted"):
        cj.verify_batch("out")
