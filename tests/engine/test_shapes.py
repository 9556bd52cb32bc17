"""Maps stay maps, and records stay records: in the layout, in pruning and in inference."""

import io
import uuid

import pytest

import cdm_jsonl as cj
from engine.loading import INTEGER, STRING, array, column, jsonl, read, record

COUNTS = {"type": "object", "additionalProperties": INTEGER}


@pytest.mark.parametrize(
    ("schema", "value", "stored"),
    [
        ({"allOf": [COUNTS, {"properties": {"a": {"minimum": 1}}}]}, {"a": 1, "b": 2}, [("a", 1), ("b", 2)]),
        (array(INTEGER) | {"allOf": [{"prefixItems": [{"minimum": 0}]}]}, [1, 2, 3], [1, 2, 3]),
    ],
)
def test_a_branch_that_only_constrains_leaves_a_map_or_list_whole(schema, value, stored):
    assert column(read([{"x": value}], record(x=schema)).table, "x") == [stored]


def test_an_ignored_date_format_takes_any_text():
    result = read([{"day": "2020-1-1"}], record(day=STRING | {"format": "date"}), ignore_formats=["date"])
    assert column(result.table, "day") == ["2020-1-1"]


def test_pruning_takes_one_entry_of_a_map_that_is_in_a_union():
    entries = {"type": ["object", "string"], "additionalProperties": record(v=INTEGER, error=STRING)}
    lines = [{"id": 1, "m": {"a": {"v": 1}, "b": {"error": "x"}}}, {"id": 2, "m": "pending"}]
    result = read(lines, record(id=INTEGER, m=entries), prune={"error", "m__string"})
    assert result.table.to_pylist() == [{"id": 1, "m": [("a", {"v": 1})]}]
    assert column(result.pruned, "path") == ['["m","b"]', "[]"]


def test_a_string_is_pruned_only_where_an_object_is_declared():
    assert column(read([{"c": "text"}], record(c={}), prune={"c__string"}).table, "c") == ['"text"']


@pytest.mark.parametrize(
    ("values", "is_map"),
    [
        ([{str(uuid.UUID(int=n)): {"v": 1} if n else "pending"} for n in range(100)], True),
        ([{"total": 1, "w" * (n + 1): 1} for n in range(200)], True),
        ([{"pop2010": 1, "pop2020": 2}] * 5, False),
        ([{"2010": 1, "2020": 2}] * 5, True),
    ],
)
def test_inference_tells_maps_from_records(values, is_map):
    inferred = cj.infer_schema(io.BytesIO(jsonl({"x": value} for value in values)))["properties"]["x"]
    assert ("additionalProperties" in inferred, "properties" in inferred) == (is_map, not is_map)


def test_a_key_that_cannot_name_a_column_does_not_stop_inference():
    result = read([{"id": 1}, {"id": 2, "a\0b": 3}], None)
    assert (column(result.table, "id"), result.undeclared) == ([1, 2], {"/a\0b": 1})
