import json

import pytest

import cdm_jsonl as cj
from fronts.support import write


def objects(**properties):
    return {"type": "object", "properties": properties}


def list_of(items):
    return {"type": "array", "items": items}


INTEGER = {"type": "integer"}
READING = objects(v=INTEGER, error={"type": ["string", "null"]}, inner=objects(w=INTEGER, error={"type": "string"}))
SCHEMA = {
    **objects(
        id=INTEGER,
        readings=list_of(READING),
        grid=list_of(list_of(READING)),
        by_name={"type": "object", "additionalProperties": READING},
        one=READING,
    ),
    "required": ["id"],
}
GOOD, BAD = {"v": 1}, {"error": "x"}
STORED = {"v": 1, "inner": None}


@pytest.mark.parametrize(
    ("field", "value", "stored", "paths"),
    [
        ("readings", [GOOD, BAD, GOOD], [STORED, STORED], [["readings", 1]]),
        ("readings", [{"v": 1, "error": None}], [STORED], []),
        ("readings", [{"v": 2, "inner": BAD}, GOOD], [STORED], [["readings", 0]]),
        ("readings", [{"v": 2, "inner": "text"}, GOOD], [STORED], [["readings", 0]]),
        ("readings", [{"v": 2, "inner": 7}, GOOD], [STORED], [["readings", 0]]),
        ("readings", [BAD, BAD], None, [["readings", 0], ["readings", 1]]),
        ("readings", [], [], []),
        ("grid", [[BAD], [], [BAD, GOOD]], [[], [STORED]], [["grid", 0, 0], ["grid", 2, 0]]),
        ("by_name", {"a": BAD, "b": GOOD}, [("b", STORED)], [["by_name", "a"]]),
        ("by_name", {"a": BAD}, None, [["by_name", "a"]]),
    ],
)
def test_what_gets_removed(field, value, stored, paths):
    result = cj.read(
        write("a.jsonl", {"id": 1, field: value}), SCHEMA, prune={"error", "inner__string", "inner__integer"}
    )
    assert result.raise_if_rejected().table[field].to_pylist() == [stored]
    assert [json.loads(path) for path in result.pruned["path"].to_pylist()] == paths
    assert result.undeclared == {}


@pytest.mark.parametrize("record", [{"id": 1, "error": "x"}, {"id": 1, "one": {"inner": BAD}}])
def test_a_cascade_that_reaches_the_root_filters_the_line(record):
    result = cj.read(write("a.jsonl", record), SCHEMA, prune="error")
    assert (result.counts["filtered"], result.counts["rejected"], result.table.num_rows) == (1, 0, 0)
    assert [(row["path"], json.loads(row["value"])) for row in result.pruned.to_pylist()] == [("[]", record)]


def test_the_value_keeps_its_key_order_and_digits():
    result = cj.read(
        write("a.jsonl", b'{"id": 1, "readings": [{"error":"\\u0078",  "v": 1.50}]}'), SCHEMA, prune=["error"]
    )
    assert result.pruned["value"].to_pylist() == ['{"error":"x","v":1.50}']


@pytest.mark.parametrize("options", [{"prune": ["error"]}, {"prune_invalid": True}])
def test_a_required_field_that_pruning_empties_is_null(options):
    schema = {**objects(readings={**list_of({**READING, "required": ["v"]}), "minItems": 1}), "required": ["readings"]}
    result = cj.convert(write("a.jsonl", {"readings": [BAD]}, {"readings": None}), schema, "a.parquet", **options)
    assert result.table.to_pylist() == [{"readings": None}]
    assert result.rejected["line_no"].to_pylist() == [2]
    assert result.table.schema == cj.convert_schema_to_pyarrow(schema, **options)


def test_prune_invalid_removes_the_smallest_element_or_entry():
    record = {"id": 1, "grid": [[GOOD, {"v": "x"}]], "by_name": {"a": {"inner": {"w": "x"}}, "b": GOOD}}
    result = cj.read(write("a.jsonl", record), SCHEMA, prune_invalid=True)
    assert result.pruned["path"].to_pylist() == ['["grid",0,1]', '["by_name","a"]']
    assert "Pruned 2 values" in repr(result)


def test_a_record_that_stays_invalid_is_rejected_whole():
    record = {"id": "x", "readings": [GOOD, {"v": "x"}]}
    result = cj.read(write("a.jsonl", record), SCHEMA, prune_invalid=True)
    assert result.rejected == cj.read("a.jsonl", SCHEMA).rejected
    assert result.pruned.num_rows == 0
