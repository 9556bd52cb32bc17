"""Stored values against pyarrow's own conversion, on random schemas with misfits mixed in."""

import json
from datetime import date
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from engine import random_json, random_schemas
from engine.loading import BOOLEAN, INTEGER, NUMBER, STRING, array, check, codes, jsonl, read, record
from engine.round_trip import assert_nothing_lost

TOO_LARGE = 2**70


def random_schema(rng, depth):
    kind = rng.randrange(9 if depth else 5)
    if kind < 5:
        schema = [BOOLEAN, INTEGER, NUMBER, STRING, STRING | {"format": "date"}][kind]
    elif kind == 5:
        schema = array(random_schema(rng, depth - 1))
    elif kind == 6:
        schema = {"type": "object", "additionalProperties": random_schema(rng, depth - 1)}
    else:
        schema = random_record(rng, depth)
    return schema | {"type": [schema["type"], "null"]} if rng.random() < 0.3 else schema


def random_record(rng, depth):
    names = rng.sample("abcdefgh", rng.randint(1, 6))
    return record([name for name in names if rng.random() < 0.3], **{n: random_schema(rng, depth - 1) for n in names})


def random_value(rng, schema, presence):
    kind = schema["type"]
    if isinstance(kind, list):
        return None if rng.random() < 0.2 else random_value(rng, schema | {"type": kind[0]}, presence)
    if "properties" in schema:
        names = [name for name in schema["properties"] if name in schema.get("required", ()) or rng.random() < presence]
        return {name: random_value(rng, schema["properties"][name], presence) for name in rng.sample(names, len(names))}
    if kind == "object":
        keys = rng.sample(random_json.KEYS, rng.randrange(3))
        return {key: random_value(rng, schema["additionalProperties"], presence) for key in keys}
    if kind == "array":
        return [random_value(rng, schema["items"], presence) for _ in range(rng.randrange(4))]
    if "format" in schema:
        return date.fromordinal(rng.randint(1, date.max.toordinal()))
    if kind == "integer":
        return TOO_LARGE if rng.random() < 0.03 else rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64)
    return rng.choice({"boolean": [True, False], "number": random_json.FLOATS, "string": random_json.TEXTS}[kind])


@pytest.mark.parametrize("seed", range(40))
def test_random_records(tmp_path, seed):
    rng = Random(seed)
    schema = random_record(rng, 4)
    presence = rng.choice([0.02, 0.5, 0.98])
    records = [random_value(rng, schema, presence) for _ in range(400)]
    lines = [json.dumps(item, default=str, ensure_ascii=rng.random() < 0.5) for item in records]
    misfits = {number for number, line in enumerate(lines, 1) if str(TOO_LARGE) in line}
    layout = cj.convert_schema_to_pyarrow(schema)
    expected = pa.Table.from_pylist([item for n, item in enumerate(records, 1) if n not in misfits], layout).to_pylist()

    result = read("\n".join(lines), schema)
    assert codes(result) == dict.fromkeys(misfits, "does_not_fit")
    assert result.table.schema.equals(layout, check_metadata=True)
    assert repr(result.table.to_pylist()) == repr(expected)

    (tmp_path / "in.jsonl").write_text("\n".join(lines), encoding="utf-8")
    cj.convert(tmp_path / "in.jsonl", schema, tmp_path / "out.parquet")
    assert repr(pq.read_table(tmp_path / "out.parquet").to_pylist()) == repr(expected)
    assert duckdb.read_parquet(str(tmp_path / "out.parquet")).to_arrow_table().to_pylist() == expected


@pytest.mark.parametrize("draft", random_schemas.NUMBERED_DRAFTS)
def test_under_any_schema_a_value_is_stored_whole_or_rejected(draft):
    rng = Random(draft)
    loaded = 0
    for _ in range(60):
        schema = random_schemas.random_document(rng, draft, record(x=random_schemas.random_schema(rng, draft, 3)))
        records = [{"x": random_json.value(rng)} for _ in range(40)]
        result = read(records, schema)
        rejected = codes(result)
        kept = [item for line, item in enumerate(records, 1) if line not in rejected]
        assert assert_nothing_lost(kept, result.table) == sum(result.undeclared.values()), schema
        assert codes(check(records, schema)) == rejected, schema
        loaded += len(kept)
    assert loaded > 500


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "lz4", "none"])
def test_large_columns_of_each_cardinality_read_back_and_filter_correctly(tmp_path, compression):
    rng = Random(0)
    schema = record(unique=STRING, few=STRING, turning=STRING, n=INTEGER, x=NUMBER, rare=INTEGER)
    rows = [
        {
            "unique": "é" * 40 + rng.randbytes(8).hex(),
            "few": rng.choice("abc"),
            "turning": "same" if number < 20_000 else str(number),
            "n": number - 1000,
            "x": rng.random(),
            "rare": 1 if number == 39_999 else None,
        }
        for number in range(40_000)
    ]
    (tmp_path / "in.jsonl").write_bytes(jsonl({k: v for k, v in row.items() if v is not None} for row in rows))
    cj.convert(tmp_path / "in.jsonl", schema, tmp_path / "out.parquet", compression=compression)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows
    # A reader skips row groups by their statistics, so wrong ones would hide these rows.
    stored = duckdb.read_parquet(str(tmp_path / "out.parquet"))
    for name in schema["properties"]:
        values = [row[name] for row in rows if row[name] is not None]
        for extreme in (min(values), max(values)):
            matches = stored.filter(duckdb.ColumnExpression(name) == duckdb.ConstantExpression(extreme))
            assert len(matches) == values.count(extreme)
