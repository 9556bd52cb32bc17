"""`column_types`, `timestamps`, `coerce`, `null_values`, partition folders, and Arrow schemas."""

import json
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli
from common import jsonl
from fronts.support import SCHEMA, write

REJECTED = object()
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_value(text, rule, **options):
    """As the first line and as a later one, which the direct reader takes."""
    line = b'{"x": %s}' % text.encode()
    result = cj.read(jsonl(line, {}, {}, line), rule and {"properties": {"x": rule}}, **options)
    if result.counts["rejected"]:
        assert (result.rejected["raw_record"].to_pylist(), result.converted) == ([line.decode()] * 2, {})
        return REJECTED
    first, _, _, last = result.table["x"].to_pylist()
    assert first == last
    return first


@pytest.mark.parametrize(
    ("column_type", "text", "expected"),
    [
        ("int64", '"3657511227"', 3657511227),
        ("int64", '"9223372036854775807"', 2**63 - 1),
        ("int64", '"9223372036854775808"', REJECTED),
        ("int64", '"007"', REJECTED),
        ("int64", '" 7"', REJECTED),
        ("int64", '"1.5"', REJECTED),
        ("int8", "128", REJECTED),
        (pa.uint64(), str(2**64 - 1), 2**64 - 1),
        ("double", '"1e-3"', 0.001),
        ("double", '"9007199254740993"', REJECTED),
        ("float32", "1e-50", REJECTED),
        ("float32", "0.0", 0),
        ("halffloat", "0.000000001", REJECTED),
        ("decimal128(18, 2)", "19.99", Decimal("19.99")),
        ("decimal128(18, 2)", '"19.9"', Decimal("19.90")),
        ("decimal128(18, 2)", "19.999", REJECTED),
        ("date32", '"2024-02-29"', date(2024, 2, 29)),
        ("date32", '"2023-02-29"', REJECTED),
        ("timestamp[us, tz=UTC]", '"1970-01-01 00:00:01 UTC"', EPOCH + timedelta(seconds=1)),
        ("timestamp[ms, tz=UTC]", '"1970-01-01T00:00:01.0005Z"', REJECTED),
        ("epoch_s", "1700000000.123456", EPOCH + timedelta(seconds=1700000000, microseconds=123456)),
        ("epoch_s", "1.0000001", REJECTED),
        ("epoch_s", "1700000000123000", REJECTED),
        ("epoch_ms", '"-1"', EPOCH - timedelta(milliseconds=1)),
        ("epoch_us", "5", EPOCH + timedelta(microseconds=5)),
        ("json", '{"a":[1.10]}', '{"a":[1.10]}'),
        ("list<int8>", '["1", 2]', [1, 2]),
    ],
)
def test_a_chosen_type_is_exact_or_the_line_is_rejected(column_type, text, expected):
    assert read_value(text, None, column_types={"x": column_type}) == expected


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        ({"type": "integer"}, '"562"', 562),
        ({"type": "integer"}, '"\\u0035"', 5),
        ({"type": "integer", "maximum": 9}, '"562"', REJECTED),
        ({"type": "integer"}, '"007"', REJECTED),
        ({"type": "integer"}, '"true"', REJECTED),
        ({"type": "number"}, '"1.5"', 1.5),
        ({"type": "number"}, '"1,5"', REJECTED),
        ({"type": "number"}, '"NaN"', REJECTED),
        ({"type": "boolean"}, '"true"', True),
        ({"type": "boolean"}, '"1"', REJECTED),
        ({"type": "string"}, '"562"', "562"),
        ({"type": "string", "format": "uint64"}, '"562"', 562),
        ({"enum": [1, 2]}, '"2"', 2),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, '"2"', 2),
        ({"type": "array", "items": {"type": "integer"}, "uniqueItems": True}, '["1", 1]', REJECTED),
    ],
)
def test_coerce(rule, text, expected):
    assert read_value(text, rule, coerce=True) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"type": ["integer", "null"]}, None),
        ({"type": "integer"}, REJECTED),
        ({"type": ["string", "null"], "format": "date"}, None),
        ({"type": ["string", "null"]}, "NA"),
    ],
)
def test_null_values(rule, expected):
    assert read_value('"NA"', rule, null_values=["", "NA"]) == expected


def test_inference_leaves_text_alone():
    write("a.jsonl", {"n": 1, "country": "DE", "zip": "1"}, {"n": "NA", "country": "NA", "zip": "2"}, {"n": "3"})
    result = cj.read("a.jsonl", coerce=True, null_values=["NA"])
    assert result.table.to_pydict() == {"n": [1, None, 3], "country": ["DE", "NA", None], "zip": ["1", "2", None]}
    assert result.converted == {"/n": 2}


def test_timestamps_agree_with_python():
    rng = random.Random(0)
    zones = [timezone(timedelta(minutes=15 * rng.randrange(-48, 48))) for _ in range(500)]
    times = [(EPOCH + timedelta(microseconds=rng.randrange(-(10**16), 10**17))).astimezone(zone) for zone in zones]
    result = cj.read([{"at": [time.isoformat()]} for time in times], timestamps=True)
    assert result.table["at"].to_pylist() == [[time] for time in times]
    assert result.converted == {"/at/*": 500}


def test_only_loaded_lines_count_and_the_summary_shows_them(capsys):
    schema = {"properties": {"n": {"type": "integer"}, "cost": {"type": ["string", "number"]}}, "required": ["n"]}
    write("a.jsonl", *[{"n": "1", "cost": "2.5"}, {"n": 1, "cost": 2}, {"cost": "1"}, {"n": "1", "cost": "x"}] * 3)
    write("schema.json", schema)
    options = {"coerce": True, "column_types": {"cost": "decimal128(9, 2)"}}
    for result in (cj.read("a.jsonl", schema, **options), cj.check("a.jsonl", schema, **options)):
        assert (result.converted, result.counts["rejected"]) == ({"/n": 3, "/cost": 3}, 6)
    cli.run(["convert", "a.jsonl", "-s", "schema.json", "-o", "a.pq", "--coerce", "--column-types=cost=decimal(9, 2)"])
    assert "`/cost`: 3" in capsys.readouterr().out
    assert duckdb.sql("SELECT sum(cost), sum(n) FROM read_parquet('a.pq')").fetchall() == [(Decimal("13.50"), 6)]


@pytest.mark.parametrize(
    ("column_types", "message"),
    [
        ({"nmae": "int8"}, "nmae"),
        ({"/id/*": "int8"}, "/id/*"),
        ({"id": "integr"}, "is not a type"),
        ({"id": "timestamp[us, tz=Nope]"}, "is not a type"),
    ],
)
def test_a_mistake_in_column_types_is_an_error(column_types, message):
    with pytest.raises(ValueError, match=message):
        cj.read(b"", SCHEMA, column_types=column_types)


def test_ncbis_quoted_lengths(shared_data):
    source, schema = shared_data / "ncbi" / "dataset_report.jsonl", shared_data / "ncbi" / "datasets.openapi.yaml"
    result = cj.read(source, f"{schema}#/components/schemas/v2reportsAssemblyDataReport", coerce=True)
    assert result.ok
    assert duckdb.sql("SELECT max(assembly_stats.total_sequence_length) FROM result").fetchall() == [(3657511227,)]


def test_partition_folders_are_columns_as_in_duckdb():
    write("set=x/in/year=2024/site=a%20b/1.jsonl", {"id": 1})
    write("set=x/in/year=2025/site=__HIVE_DEFAULT_PARTITION__/1.jsonl", {"id": 2})
    expected = [(1, "2024", "a b"), (2, "2025", None)]
    query = "SELECT id, year, site FROM read_json('set=x/in/**', hive_types_autocast=false) ORDER BY id"
    assert duckdb.sql(query).fetchall()[0] == expected[0]
    for source in ("set=x/in", "set=x/in/**/*.jsonl"):
        assert [tuple(row.values()) for row in cj.read(source).table.to_pylist()] == expected
    assert cj.read("set=x/in", hive_partitioning=False).schema.names == ["id"]
    assert cj.read("set=x/in", column_types={"year": "int16"}).table["year"].to_pylist() == [2024, 2025]
    declaring = cj.read("set=x/in", pa.schema({"id": pa.int8(), "year": pa.int8()}))
    assert (declaring.table["year"].null_count, "not those of the folders year=" in declaring.summary()) == (2, True)


COLUMNS = pa.schema(
    [
        pa.field("id", pa.int32(), nullable=False),
        ("cost", pa.decimal128(6, 2)),
        ("at", pa.timestamp("ms", "UTC")),
        ("tags", pa.list_(pa.large_string())),
        ("site", pa.struct({"day": pa.date32(), "by": pa.map_(pa.string(), pa.float32())})),
    ]
)


def test_an_arrow_schema_gives_just_those_columns():
    full = {"id": 1, "cost": 1.5, "at": "1970-01-01T00:00:00Z", "tags": ["a"], "site": {"by": {"k": 0.5}}}
    write("a.jsonl", full, {"id": 2, "other": 1}, {}, {"id": 2**31}, {"id": 3, "tags": [1]}, {"id": "4"})
    result = cj.convert("a.jsonl", COLUMNS, "a.parquet")
    assert cj.read("a.jsonl", COLUMNS).schema.equals(COLUMNS)
    assert pq.read_table("a.parquet").to_pylist()[0] == full | {"at": EPOCH, "site": {"day": None, "by": [("k", 0.5)]}}
    assert (result.rejected["line_no"].to_pylist(), result.undeclared) == ([3, 4, 5, 6], {"/other": 1})
    assert cj.read("a.jsonl", COLUMNS, coerce=True).table["id"].to_pylist() == [1, 2, 4]


@pytest.mark.parametrize("name", ["dataset_report.jsonl", "annotation_report.jsonl"])
def test_a_results_schema_reads_the_same_rows(shared_data, name):
    first = cj.read(shared_data / "ncbi" / name)
    again = cj.read(shared_data / "ncbi" / name, first.schema)
    assert (again.ok, again.table) == (True, first.table)


def test_infer_prints_a_schema_that_the_converted_records_fit(capsys):
    write("a.jsonl", {"n": 1}, {"n": "2"}, {"n": ""})
    assert cli.run(["infer", "a.jsonl", "--coerce", "--null-values", ""]) == 0
    schema = json.loads(capsys.readouterr().out)
    assert cj.read("a.jsonl", schema, coerce=True, null_values=[""]).table["n"].to_pylist() == [1, 2, None]


@pytest.mark.parametrize(
    ("column_type", "values"),
    [
        ("int64", ["1", 1.0, 2]),
        ("string", ["1", 1, 1.0]),
        ("decimal128(30, 2)", ["12345678901234567.80", "12345678901234567.8", "12345678901234567.81"]),
        ("epoch_s", ["1970-01-01T01:00:01+01:00", 1, 2]),
    ],
)
def test_values_that_are_stored_alike_are_one_key(column_type, values):
    records = [{"in": {"key": value}} for value in values]
    result = cj.read(records, column_types={"/in/key": column_type}, unique_key=["/in/key"])
    assert result.rejected["line_no"].to_pylist() == [1, 2]


def test_a_pruned_value_is_kept_as_it_came():
    item = {"properties": {"n": {"type": ["number", "null"]}, "m": {"type": "integer"}}}
    record = {"list": [{"n": "NA", "m": "1", "error": 1}, {"n": "2"}]}
    result = cj.read([record], {"properties": {"list": {"items": item}}}, coerce=True, null_values="NA", prune="error")
    assert list(map(json.loads, result.pruned["value"].to_pylist())) == record["list"][:1]


@pytest.mark.parametrize("kind", [datetime, date, timedelta, Decimal, int])
def test_null_values_in_a_model(kind):
    model = pydantic.create_model("Row", x=(kind | None, None))
    assert cj.read([{"x": "NA"}], model, null_values=["NA"]).table.to_pylist() == [{"x": None}]
