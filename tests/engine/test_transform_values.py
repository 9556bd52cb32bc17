"""What transforms return, from pandas, NumPy and Arrow, is stored exactly or refused."""

import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from cdm_jsonl import _native
from engine.loading import ITEM, collect, column, native_job

MOMENT = np.datetime64("2020-01-02T03:04:05", "ns")


def store(value, data_type):
    job = native_job(columns=pa.schema([("x", data_type)]), transform=lambda _: {"t": [{"x": value}]})
    return collect(job, [{"id": 1}])[1]


@pytest.mark.parametrize(
    ("value", "data_type", "expected"),
    [
        (pd.NaT, pa.string(), None),
        (pd.NA, pa.int64(), None),
        (np.datetime64("NaT", "ns"), pa.timestamp("us"), None),
        (MOMENT, pa.timestamp("us"), datetime(2020, 1, 2, 3, 4, 5)),
        (np.array([MOMENT]), pa.list_(pa.timestamp("us")), [datetime(2020, 1, 2, 3, 4, 5)]),
        (np.array([1, 2], np.int8), pa.list_(pa.int64()), [1, 2]),
        ([Decimal("0.10000000000000000001")], pa.string(), "[0.10000000000000000001]"),
    ],
)
def test_stored(value, data_type, expected):
    assert column(store(value, data_type)["t"], "x") == [expected]


@pytest.mark.parametrize("value", [MOMENT, np.timedelta64(5, "ns"), Decimal("1e400")])
def test_not_taken_for_a_float(value):
    assert column(store(value, pa.float64())["_errors"], "code") == ["does_not_fit"]


def run_batches(transform, records, tables, **options):
    schema = _native.Schema(json.dumps(ITEM))
    entity = _native.Entity("t", schema, transform=transform, batch_columns=schema.layout(json_fallback=False))
    return collect(_native.Job([entity], tables, options), records)


def test_kept_undeclared_fields_survive_a_batch_that_needs_converting():
    narrow = pa.schema([("id", pa.int8()), ("name", pa.string())])
    _, tables = run_batches(lambda b: {"t": b}, [{"id": 1, "z": 2}, {"id": 2}], {"t": narrow}, undeclared_fields="keep")
    assert column(tables["t"], "_undeclared") == ['{"/z":2}', None]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("id", pa.array([5])), "two columns named 'id'"),
        (("at", pa.array([1234567891], pa.time64("ns"))), "time64[ns]"),
    ],
)
def test_a_batch_that_converting_would_alter_is_refused(extra, message):
    columns = pa.schema([("id", pa.int8()), ("at", pa.time64("ns"))])
    _, tables = run_batches(lambda batch: {"t": batch.append_column(*extra)}, [{"id": 1}], {"t": columns})
    assert tables["t"].num_rows == 0
    assert message in column(tables["_rejected"], "error_detail")[0]


@pytest.mark.parametrize("chunk_bytes", [1, 10_000])
def test_counts_do_not_depend_on_where_batches_fall(chunk_bytes):
    def split(batch):
        return {"t": batch.filter(pc.greater(batch["id"], 2)), "all": batch}

    columns = pa.schema([("id", pa.int64()), ("name", pa.string())])
    records = [{"id": 1}, {"id": 2}, {"id": 3}]
    outcome, _ = run_batches(split, records, {"t": columns, "all": columns}, chunk_bytes=chunk_bytes)
    assert (outcome["files"][0]["loaded"], outcome["files"][0]["filtered"]) == (1, 2)
