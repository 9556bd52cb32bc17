"""What only sets in on larger inputs: ranges, dictionaries of strings, and a schema guessed from a sample."""

import gc
import gzip
import json
import threading
from random import Random

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

import cdm_jsonl as cj
from cdm_jsonl import _native
from engine.loading import INTEGER, STRING, array, collect, column, jsonl, native_job, record

NAME = {"type": ["string", "integer", "null"], "pattern": "^[^!]"}
SCHEMA = record(["id"], id=INTEGER, name=NAME, tags=array(STRING), inner=record(["name"], name=STRING))


def records(rng, count):
    """Strings whose variety changes as the file goes on, and records that are rejected after some were stored."""
    for number in range(count):
        if number % 1500 == 0:
            variety, longest = rng.choice([1, 30, 3000, 10**9]), rng.choice([1, 1, 20, 300])

        def text(variety=variety, longest=longest):
            value = rng.randrange(variety)
            return str(value) + "é\n"[value % 2] * (value % longest)

        row = {"name": rng.choice([text(), text(), None, "!"]) if rng.random() < 0.999 else 7}
        row |= {"tags": [text() for _ in range(rng.randrange(3))]} if rng.random() < 0.8 else {}
        row |= {"inner": {"name": text()}} if number % 4000 < 50 else {}
        yield row | {"id": number if rng.random() < 0.95 else "bad"}


def text_hash(text):
    """As specs/formats.md defines it."""
    chain = None
    for start in range(0, len(text), 2**16):
        block = xxhash.xxh3_128_digest(text[start : start + 2**16])
        chain = block if chain is None else xxhash.xxh3_128_digest(chain + block)
    return chain.hex()


@pytest.mark.parametrize("seed", range(6))
def test_a_file_read_in_ranges_gives_the_records_that_were_written(tmp_path, seed):
    rng = Random(seed)
    written = list(records(rng, 12_000))
    path = tmp_path / "a.jsonl"
    path.write_bytes(jsonl(written).replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"])))
    job = native_job(SCHEMA, provenance=True, threads=rng.randint(1, 6), chunk_bytes=rng.choice([5000, 200_000]))
    sources = [_native.Source("0.jsonl", path=path)]

    counts, tables = job.collect(sources)
    loaded = job.load(sources, tmp_path, compression="snappy", run_breaks="files", shared_keys=(), stored_keys=())
    parts = loaded["parts"]

    expected = [
        {"tags": None, "inner": None, "_source_file": "0.jsonl", "_line_no": line} | row | {"name": name and str(name)}
        for line, row in enumerate(written, 1)
        if (name := row["name"]) != "!" and row["id"] != "bad"
    ]
    assert pa.table(tables["t"]).to_pylist() == expected
    assert pq.read_table(next(part["path"] for part in parts if part["table"] == "t")).to_pylist() == expected
    assert loaded["texts"][0][:2] == (path.stat().st_size, text_hash(path.read_bytes()))
    assert loaded["runs"]["t"] == [(0, 1, len(expected))]
    streamed_counts, streamed = collect(job, path.read_bytes())
    assert (counts, pa.table(tables["_errors"])) == (streamed_counts, streamed["_errors"])


class Store(AbstractFileSystem):
    """One object, and a list of the requests for it."""

    protocol = "teststore"
    cachable = False

    def __init__(self, content, details, requests, **options):
        super().__init__(**options)
        self.content, self.details, self.requests = content, details, requests

    def info(self, path, **_):
        return {"name": path, "type": "file", "size": len(self.content)} | self.details

    def ls(self, path, detail=True, **_):
        return [self.info("a.jsonl")]

    def _open(self, path, mode="rb", block_size=None, **_):
        return StoreFile(self, path, mode, block_size or "default")


class StoreFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.requests.append((start, end, threading.get_ident()))
        if len(self.fs.requests) == self.fs.details.get("replaced_at_request"):
            self.fs.details["ETag"] = "new"
        return self.fs.content[start:end]


fsspec.register_implementation(Store.protocol, Store, clobber=True)


@pytest.mark.parametrize("details", [{}, {"contentEncoding": "gzip"}])
def test_a_store_is_read_in_ranges_unless_it_may_decode_what_it_sends(details):
    content, requests = jsonl({"id": number, "name": "x" * 1000} for number in range(9000)), []
    options = {"content": content, "details": details, "requests": requests}

    result = cj.read("teststore://a.jsonl", SCHEMA, storage_options=options, threads=4)

    assert column(result.table, "id") == list(range(9000))
    assert (len({thread for *_, thread in requests}) > 1) == (not details)
    assert sum(end - start for start, end, _ in requests) < 1.01 * len(content) or details


@pytest.mark.parametrize("threads", [1, 4])
def test_an_object_that_is_replaced_between_its_ranges_fails(threads):
    content = jsonl({"id": number, "name": "x" * 1000} for number in range(9000))
    options = {"content": content, "details": {"ETag": "old", "replaced_at_request": 3}, "requests": []}

    result = cj.read("teststore://a.jsonl", SCHEMA, storage_options=options, threads=threads)

    assert result.table.num_rows == 0
    assert result.files[0]["error"].endswith("it changed while it was being read")


# fsspec leaves the file of its block cache for the garbage collector to close.
@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")
def test_a_cache_in_front_of_a_store_is_used(tmp_path):
    content, requests = jsonl({"id": number, "name": "x" * 1000} for number in range(9000)), []
    store = {"content": content, "details": {}, "requests": requests}
    options = {"teststore": store, "blockcache": {"cache_storage": str(tmp_path), "skip_instance_cache": True}}
    for is_first in (True, False):
        requests.clear()
        assert cj.read("blockcache::teststore://a.jsonl", SCHEMA, storage_options=options).table.num_rows == 9000
        assert bool(requests) == is_first
        gc.collect()


USUAL = {"id": 1, "size": 0.5, "day": "2024-01-01", "tags": [], "inner": {"a": True}, "note": "n" * 200, "gap": None}
LATE_LINES = {
    "nothing new": USUAL | {"size": 2},
    "not JSON": "{",
    "not an object": [1],
    "a new key": USUAL | {"new": 1},
    "a new inner key": USUAL | {"inner": {"a": True, "b": 1}},
    "a missing key": {"id": 1},
    "a null": USUAL | {"note": None},
    "a value for the nulls": USUAL | {"gap": 1},
    "a float among integers": USUAL | {"id": 1.0},
    "a vast integer": USUAL | {"id": 2**64},
    "a long integer among floats": USUAL | {"size": 2**53 + 1},
    "text among dates": USUAL | {"day": "soon"},
    "a first item": USUAL | {"tags": ["a"]},
}


@pytest.mark.parametrize("late", LATE_LINES)
def test_with_no_schema_a_late_line_counts_as_much_as_an_early_one(tmp_path, late):
    line = LATE_LINES[late]
    path = tmp_path / "a.jsonl"
    path.write_bytes(jsonl([USUAL] * 10_000) + (line if isinstance(line, str) else json.dumps(line)).encode())
    expected = cj.read(path, cj.infer_schema(path))

    for result in (cj.read(path), cj.convert(path, output=tmp_path / "out.parquet")):
        assert result.table.equals(expected.table)
        assert (result.errors, result.causes, result.files) == (expected.errors, expected.causes, expected.files)
    assert cj.read(path).table.schema.equals(expected.table.schema, check_metadata=True)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("first", [{"mixed": [{"a": 1}, [1]]}, {"_line_no": 1}, {"other": 1}])
def test_a_sample_from_a_file_that_fails_later_counts_for_nothing(tmp_path, first):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(jsonl([first | {"note": "n" * 100}] * 40_000))[:-20])
    (tmp_path / "b.jsonl").write_bytes(jsonl([{"id": 1}] * 250_000))

    result = cj.read(tmp_path, json_fallback=False, provenance=True)

    assert (result.table.column_names, result.table.num_rows) == (["id", "_source_file", "_line_no"], 250_000)


def test_a_schema_that_the_rest_bears_out_saves_a_pass():
    content, requests = jsonl([USUAL] * 400_000), []
    options = {"content": content, "details": {}, "requests": requests}

    assert cj.check("teststore://a.jsonl", storage_options=options, threads=2).counts["loaded"] == 400_000
    assert sum(end - start for start, end, _ in requests) < 1.6 * len(content)
