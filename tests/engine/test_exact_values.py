"""Values that other readers bend: each is stored as it was written, or its line is rejected."""

import json
from random import Random

import pyarrow as pa
import pytest

import cdm_jsonl as cj
from engine.loading import INTEGER, STRING, array, check, codes, column, jsonl, read, record

WRITTEN = ["3.10", "1234567890123456.78", "9007199254740993.0", "-0", "1E+2", "1e-400"]


@pytest.mark.parametrize("kind", [{"type": ["number", "string"]}, {}, None])
def test_a_number_in_a_text_column_is_as_written(kind):
    lines = "".join(f'{{"x": {text}}}\n' for text in [*WRITTEN, '"NA"'])
    table = read(lines, None if kind is None else record(x=kind)).table
    assert column(table, "x")[:-1] == WRITTEN


def test_numbers_inside_json_text_and_undeclared_fields_are_as_written():
    numbers = f"[{','.join(WRITTEN)}]"
    row = read(f'{{"x": {numbers}, "y": {numbers}}}', record(x={}), undeclared_fields="keep").table.to_pylist()
    assert row == [{"x": numbers, "_undeclared": f'{{"/y":{numbers}}}'}]


@pytest.mark.parametrize("schema", [None, record(c={"anyOf": [STRING, array(record(text=STRING))]})])
def test_chat_content_that_is_text_or_parts(schema):
    table = read([{"c": "hi"}, {"c": [{"text": "x"}]}, {}], schema).table
    assert column(table, "c") == [{"_value": "hi", "_items": None}, {"_value": None, "_items": [{"text": "x"}]}, None]


def test_lists_that_are_always_empty():
    assert column(read([{"tags": []}] * 3, None).table, "tags") == [[]] * 3


def test_a_tuple_is_inferred():
    table = read([{"span": [0, 4, "Gene"]}, {"span": [5, 9, "Drug"]}], None).table
    assert column(table, "span")[0] == {"item_0": 0, "item_1": 4, "item_2": "Gene"}


@pytest.mark.parametrize("count", [2, 300_000])
def test_the_summary_names_a_mixed_column(count):
    result = read([{"n": 9, "id": 1}] * count + [{"n": "NA"}], None)
    line = f"`/n`: {count:,} numbers; 1 string, at <stream>:{count + 1}"
    assert line in repr(result)
    assert "1 string" in result._repr_html_()
    assert "/id" not in repr(result)


def keyed_records(count, keys, share, value):
    chance = Random(count)
    return [{"m": {key: value(key) for key in keys if chance.random() < share}} for _ in range(count)]


LANGUAGES = [first + second for first in "defnps" for second in "aeilnr"]
WORDS = [f"{first}{second}word" for first in "abcdef" for second in "ghijk"]


@pytest.mark.parametrize(
    "records",
    [
        keyed_records(5, LANGUAGES, 0.9, lambda key: {"language": key, "value": "x"}),
        keyed_records(50, [f"P{number}" for number in range(400)], 0.6, lambda key: [{"id": key}]),
        keyed_records(10, WORDS, 0.4, lambda key: [1, 2]),
    ],
    ids=["languages", "ids", "words"],
)
def test_objects_keyed_by_data_are_maps(records):
    table = read(records, None).table
    assert pa.types.is_map(table.field("m").type)
    assert table.to_pylist(maps_as_pydicts="strict") == records


def test_a_wide_object_of_named_fields_stays_a_struct():
    table = read(keyed_records(10, WORDS, 1, len), None).table
    assert pa.types.is_struct(table.field("m").type)


def test_a_field_that_only_another_branch_declares_is_undeclared():
    schema = {"anyOf": [record(["kind"], kind={"const": "a"}, n=INTEGER), record(["kind"], kind={"const": "b"})]}
    result = read([{"kind": "a", "n": 1}, {"kind": "b", "n": "one"}], schema, undeclared_fields="keep")
    assert (column(result.table, "n"), column(result.table, "_undeclared")) == ([1, None], [None, '{"/n":"one"}'])
    assert result.undeclared == {"/n": 1}


def test_typed_additional_properties_are_kept():
    schema = record(id=INTEGER) | {"additionalProperties": STRING}
    result = read([{"id": 1, "a": "x", "_additional": "y"}, {"id": 2}, {"id": 3, "a": 0}], schema)
    assert column(result.table, "_additional")[0] == [("a", "x"), ("_additional", "y")]
    assert (column(result.table, "id"), codes(result), result.undeclared) == ([1, 2], {3: "schema"}, {})


MESSAGE = {
    "oneOf": [
        record(["role"], role={"const": "system"}, text=STRING),
        record(["role"], role={"const": "user"}, text=STRING),
    ]
}


def test_an_unknown_tag_lists_the_known_ones():
    result = check([{"role": "human"}], MESSAGE)
    assert "`/role` is not one of ['system', 'user']" in repr(result)


def test_errors_give_the_closest_branch_whether_read_or_staged(tmp_path):
    records = [{"role": "user", "text": 1}]
    (tmp_path / "a.jsonl").write_bytes(jsonl(records))
    columns = ["line_no", "code", "pointer", "keyword", "message"]
    errors = check(records, MESSAGE).errors.select(columns)
    assert list(errors.to_pylist()[1].values()) == [1, "schema", "/text", "type", "1 is not of type 'string'"]
    assert cj.stage_batch(tmp_path / "a.jsonl", MESSAGE, tmp_path / "out").errors.select(columns) == errors
    assert len(json.loads(check(records, MESSAGE).rejected["error_detail"][0].as_py())) == 1
