import gzip
import io
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import cdm_jsonl as cj
from common import jsonl
from fronts.support import SCHEMA, write


class Endless(io.RawIOBase):
    line = b'{"id": 1, "name": "padding"}\n'
    bytes_read = 0

    def read(self, size):
        block = self.line * (size // len(self.line))
        self.bytes_read += len(block)
        return block


def test_the_first_rejected_line_raises():
    samples = cj.scan(write("a.jsonl", {"id": 1}, {"id": "x"}, b"{"), SCHEMA)
    with pytest.raises(cj.RejectedError, match=r"a.jsonl:2: /id: 'x' is not of type 'integer'\n.*on_reject"):
        list(samples)
    with pytest.raises(duckdb.Error, match=r"a.jsonl:2"):
        duckdb.sql("SELECT count(*) FROM samples").fetchall()


def test_callbacks_get_the_rejected_and_pruned_rows():
    schema = {"properties": {"values": {"type": "array", "items": {"type": "integer"}}}}
    rejected, pruned = [], []
    write("a.jsonl", {"values": [1, "x"], "other": 1}, b"{")
    samples = cj.scan("a.jsonl", schema, prune_invalid=True, on_reject=rejected.append, on_prune=pruned.append)
    read = cj.read("a.jsonl", schema, prune_invalid=True)
    assert pa.table(samples) == read.table
    assert (pa.concat_tables(rejected), pa.concat_tables(pruned)) == (read.rejected, read.pruned)
    assert (samples.result.causes, samples.result.undeclared) == (read.causes, {"/other": 1})
    with pytest.raises(ValueError, match="on_reject"):
        samples.result.to_lintol()


def test_a_damaged_file_raises_even_with_on_reject():
    Path("a.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": "x"}, {"id": 1}))[:-4])
    with pytest.raises(cj.RejectedError, match=r"^a.jsonl.gz: "):
        list(cj.scan("a.jsonl.gz", SCHEMA, on_reject=len))


def test_each_use_reads_the_path_afresh():
    samples = cj.scan(write("a.jsonl", {"id": 1}), SCHEMA)
    assert pa.table(samples).num_rows == 1
    write("a.jsonl", {"id": 1}, {"id": 2})
    assert pa.table(samples).num_rows == 2


@pytest.mark.parametrize("schema", [SCHEMA, None])
def test_a_file_object_serves_one_query_and_then_raises(schema):
    samples = cj.scan(io.BytesIO(jsonl({"id": 1}, {"id": 2})), schema)
    assert duckdb.sql("SELECT sum(id) FROM samples").fetchall() == [(3,)]
    with pytest.raises(ValueError, match="already been read"):
        pa.table(samples)


@pytest.mark.parametrize("consume", [iter, pa.RecordBatchReader.from_stream])
def test_it_reads_a_bounded_way_ahead_and_stops_when_dropped(consume):
    source = Endless()
    batches = consume(cj.scan(source, SCHEMA, threads=2))
    assert next(batches).num_rows
    time.sleep(0.5)
    assert source.bytes_read < 100_000_000
    del batches
    stopped_at = source.bytes_read
    time.sleep(0.1)
    assert source.bytes_read == stopped_at


@pytest.mark.parametrize("options", [{"unique_key": ["id"]}, {"max_rejected": 0}])
def test_options_that_take_rows_back_are_refused(options):
    with pytest.raises(TypeError, match="cannot take rows back"):
        cj.scan(write("a.jsonl"), SCHEMA, **options)
