"""Types and required fields through dlt: a value is stored exactly, or the load fails."""

import gzip
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from integration.lakes import on


def typed(project, kind, name, value):
    project.hooks(f"OUTPUT_SCHEMAS = {{'events': pa.schema({{'x': {kind}}})}}")
    project.put(f"events/{name}.jsonl", f'{{"x": {value}}}')
    return project.run()


@on("duckdb")
def test_a_decimal_that_the_stored_column_would_round_is_refused(project, lake):
    typed(project, "pa.decimal128(5, 1)", "a", "1.2")
    with pytest.raises(cj.PipelineError, match=r"x was decimal\(5, 1\) and is now decimal\(7, 3\)"):
        typed(project, "pa.decimal128(7, 3)", "b", "1.267")
    typed(project, "pa.decimal128(3, 0)", "b", "7")
    assert lake.rows() == [{"x": Decimal("1.2")}, {"x": 7}]


@pytest.mark.parametrize(
    ("lake", "kind", "value"),
    [
        ("duckdb", "pa.timestamp('ns', 'UTC')", '"2024-01-01T00:00:00.123456789Z"'),
        ("duckdb", "pa.list_(pa.time64('ns'))", '["00:00:00.123456789"]'),
        ("duckdb", "pa.decimal256(50, 1)", "1" * 45),
        ("sqlite", "pa.decimal128(20, 1)", "1" * 19),
    ],
    indirect=["lake"],
)
def test_a_type_that_the_database_would_round_is_refused(project, lake, kind, value):
    with pytest.raises(cj.PipelineError, match="would round"):
        typed(project, kind, "a", value)


def test_a_folder_keeps_nanoseconds_or_refuses_them(project, lake):
    typed(project, "pa.timestamp('ns', 'UTC')", "a", '"1970-01-01T00:00:00.123456789Z"')
    with pytest.raises(cj.PipelineError, match="would lose data"):  # dlt writes it again, to give it a zone
        typed(project, "pa.timestamp('ns')", "b", '"1970-01-01T00:00:00.123456789"')
    assert pq.read_table(lake.root / "lab/events")["x"].cast(pa.int64()).to_pylist() == [123456789]


@on("duckdb")
@pytest.mark.parametrize("disposition", ["incremental", "append"])
def test_a_failed_job_fails_the_run_whatever_dlt_is_told(project, lake, monkeypatch, disposition):
    monkeypatch.setenv("LOAD__RAISE_ON_FAILED_JOBS", "false")
    project.options["write_disposition"] = disposition
    with pytest.raises(cj.PipelineError, match="out of range"):
        typed(project, "pa.uint64()", "a", 2**64 - 1)
    assert typed(project, "pa.uint64()", "a", 1).ingested_files == ["events/a.jsonl"]


@on("jsonl")
def test_renaming_a_key_leaves_every_value_as_written(project, lake):
    rest = '"x":0.12345678901234567890123,"n":9007199254740993.0,"s":"é\\",\\"a\\":","in":{"keptAsIs":[1e2,{}]}}'
    project.put("events/a.jsonl", '{ "taxId" : 1 ,' + rest, '{"id":1}')
    project.run()
    [part] = (lake.root / "lab/events").iterdir()
    assert gzip.decompress(part.read_bytes()).decode().splitlines() == ['{"tax_id":1,' + rest, '{"id":1}']


@on("folder", "duckdb", "postgres", "sqlite", "iceberg")
def test_a_required_field_may_come_go_or_become_optional(project, lake):
    steps = [
        (["id", "a"], ["id", "a"]),
        (["id", "a", "b"], ["id", "b"]),
        (["id", "a"], ["id"]),
        (["id", "b"], ["id", "b"]),
    ]
    for number, (fields, required) in enumerate(steps):
        project.schemas = {"events": project.schema(**dict.fromkeys(fields, "integer")) | {"required": required}}
        project.put(f"events/{number}.jsonl", dict.fromkeys(required, number))
        project.run()
    rows = sorted((row["id"], row.get("a"), row.get("b")) for row in lake.rows())
    assert rows == [(0, 0, None), (1, None, 1), (2, None, None), (3, None, 3)]


@on("duckdb", "postgres", "iceberg")
def test_so_may_one_in_a_table_that_dlt_alone_created(project, lake):
    import dlt

    rows = pa.table({"id": [1], "a": [1]}, pa.schema([pa.field(name, pa.int64(), False) for name in ("id", "a")]))
    earlier = dlt.pipeline("jsonlines_jsonschema", str(project.root / "state"), destination="lake", dataset_name="lab")
    earlier.run(rows, table_name="events", table_format="iceberg" if lake.kind == "iceberg" else None)
    project.put("events/a.jsonl", {"note": "x"})
    project.run()
    assert {(row["id"], row["a"], row["note"]) for row in lake.rows()} == {(1, 1, None), (None, None, "x")}


@on("iceberg")
def test_iceberg_refuses_a_merge_that_would_empty_null_lists(project, lake):
    items = {"type": "object", "properties": {"n": {"type": "integer"}}}
    project.schemas = {"events": project.schema(id="integer", taxa={"type": "array", "items": items})}
    with pytest.raises(ValueError, match="null list or map of structs"):
        project.run(merge_keys={"events": ["id"]})


@on("iceberg")
@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [("pa.decimal128(5, 1)", "1.5", Decimal("1.5")), ("pa.int8()", "-3", -3), ("pa.decimal256(50, 0)", "7", "7")],
)
def test_iceberg_takes_other_types(project, lake, kind, value, stored):
    typed(project, kind, "a", value)
    assert lake.rows() == [{"x": stored}]
