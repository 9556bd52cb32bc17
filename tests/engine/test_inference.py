"""Inferred schemas: readable, and true of every line that they were inferred from."""

import io
import json
from random import Random

import jsonschema
import pyarrow as pa
import pytest

import cdm_jsonl as cj
from engine import random_json
from engine.loading import DRAFTS, INTEGER, NUMBER, STRING, array, codes, jsonl, public_data, read, record
from engine.round_trip import assert_nothing_lost


def infer(records, **options):
    return cj.infer_schema(io.BytesIO(records if isinstance(records, bytes) else jsonl(records)), **options)


def assert_loads_against_its_own_schema(records):
    schema = infer(records)
    result = read(records, schema).raise_if_rejected()
    assert result.undeclared == {}
    assert assert_nothing_lost(records, result.table) == 0
    return schema


def test_a_plain_schema():
    records = [
        {"id": 1, "x": 1, "day": "2024-02-29", "note": None, "tags": [], "site": {"name": "a"}},
        {"id": 2, "x": 1.5, "day": "2024-03-01", "note": "b", "tags": ["t"]},
    ]
    assert infer(records) == {"$schema": DRAFTS["draft2020-12"]} | record(
        ["id", "x", "day", "note", "tags"],
        id=INTEGER,
        x=NUMBER,
        day=STRING | {"format": "date"},
        note={"type": ["string", "null"]},
        tags=array(STRING),
        site=record(["name"], name=STRING),
    )


def test_every_line_counts_whatever_the_thread_count():
    content = b'{"id": 1, "day": "2024-02-29"}\n' * 1_000_000 + b'{"day": "2024-02-30", "late": true}'
    schema = infer(content, threads=1)
    assert schema["properties"] == {"id": INTEGER, "day": STRING, "late": {"type": "boolean"}}
    assert schema["required"] == ["day"]
    assert json.dumps(infer(content, threads=3)) == json.dumps(schema)


def test_objects_keyed_by_data_become_maps():
    records = [{"depths": {f"site-{number}-{part}": 0.5 for part in range(3)}} for number in range(500)]
    layout = cj.convert_schema_to_pyarrow(assert_loads_against_its_own_schema(records))
    assert pa.types.is_map(layout.field("depths").type)


def test_bad_lines_leave_no_mark():
    content = b'{"id": 1}\n{"id": "a", oops}\n[1]\n{"id": "a", "id": "b"}\n\xff\n\n{"id": 2}'
    schema = infer(content)
    assert schema == infer([{"id": 1}])
    assert list(codes(read(content, schema))) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "values",
    [
        [None],
        [[]],
        [{}],
        [[None], [[]]],
        [{}, {"a": 1}],
        [1, 2**63],
        [0.5, 10**400],
        [1, 1e19],
        [1.0, 2],
        [float("inf"), 1],
        ["2024-02-29", 5],
        ["2024-02-29", "0000-01-01"],
        [{"a": 1}, "pending", None],
        [{"_value": 1}, "pending"],
        [{"a": 1}, [1], 1],
        [{"$ref": "#/x", "properties": 1, "pattern": "(", "": 1}],
        [json.loads('{"a":' * 150 + "1" + "}" * 150)],
        [json.loads("[" * 199 + "]" * 199)],
        [{f"k{number}": [1, "a", {"b": 1}, [2]][number % 4]} for number in range(3000)],
    ],
    ids=lambda values: json.dumps(values)[:40],
)
def test_awkward_values(values):
    assert_loads_against_its_own_schema([{"x": value} for value in values])


def test_an_integer_past_int64_keeps_its_digits():
    records = [{"id": 1}, {"id": 2**64 - 1}]
    assert [int(value) for value in read(records, infer(records)).table["id"].to_pylist()] == [1, 2**64 - 1]


def test_records_whose_own_keys_are_data():
    assert_loads_against_its_own_schema([{f"key{number}": number} for number in range(1500)])


def test_random_records():
    rng = Random(0)
    for _ in range(300):
        records = [{"id": 1} | random_json.an_object(rng, 4) for _ in range(rng.choice([1, 2, 5, 30]))]
        validator = jsonschema.Draft202012Validator(assert_loads_against_its_own_schema(records))
        assert all(map(validator.is_valid, records))


@pytest.mark.parametrize(
    "name",
    [
        "real/nmdc_biosample/data.jsonl",
        "real/geojson_earthquakes/data.jsonl",
        "real/github_webhooks/data.jsonl",
        "real/singer_countries/data.jsonl",
        "ncbi/dataset_report.jsonl",
        "ncbi/annotation_report.jsonl",
    ],
)
def test_public_data(name):
    assert_loads_against_its_own_schema([json.loads(line) for line in public_data(name).read_bytes().splitlines()])
