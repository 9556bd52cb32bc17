"""The first pass of a unique key sees what the load will store."""

import io

from cdm_jsonl import _native
from engine.loading import ITEM, codes, jsonl, native_sources, read


def test_keys_that_are_stored_alike_are_duplicates():
    result = read('{"id": 9007199254740993.0}\n{"id": 9007199254740993}\n{"id": 9007199254740992}', unique_key=["id"])
    assert codes(result) == {1: "duplicate_id", 2: "duplicate_id"}


def test_a_file_whose_keys_could_not_be_read_is_not_loaded():
    attempts = []

    def open_on_second_try():
        attempts.append(None)
        if len(attempts) == 1:
            raise OSError("connection reset")
        return io.BytesIO(jsonl([{"id": 1}]))

    schema = _native.Schema(jsonl([ITEM]).decode())
    job = _native.Job([_native.Entity("t", schema, unique_key=["id"])], {"t": schema.layout(json_fallback=True)}, {})
    outcome, tables = job.collect([*native_sources([{"id": 1}]), _native.Source("b", open=open_on_second_try)])
    assert tables["t"].num_rows == 1
    assert [file["error"] for file in outcome["files"]] == [None, "Cannot read b: connection reset"]
