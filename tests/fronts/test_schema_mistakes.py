"""A schema that checks less than its author thinks is refused, or the summary says so."""

from pathlib import Path

import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli
from fronts.support import SCHEMA, ids, write

SLIPS = {
    "properties": {
        "id": {"type": "integer", "minumum": 0},
        "at": {"type": "string", "format": "datetime", "nullable": True},
        "n": {"minumum": 1},
    }
}
NAMED = [
    "`minumum` at /properties/id and in 1 other place is not a keyword; did you mean `minimum`?",
    "The format `datetime` at /properties/at is unknown; did you mean `date-time`?",
    "`nullable` at /properties/at works only in an OpenAPI file",
]


@pytest.fixture(autouse=True)
def data(in_tmp_path):
    write("a.jsonl", {"id": 1})


def unchecked(schema):
    return [(word.name, word.near_miss) for word in cj.check("a.jsonl", schema).unchecked["records"]]


@pytest.mark.parametrize(
    "schema", [{"id": "integer"}, {"title": "Dune", "year": 1965, "format": "paper"}, {"propertys": {"id": {}}}]
)
def test_what_is_no_schema_is_refused(schema):
    for given in (schema, write("record.json", schema)):
        with pytest.raises(cj.InvalidJsonlEntitySchemaError, match=r'pass every record.*"properties".*infer'):
            cj.check("a.jsonl", given)


@pytest.mark.parametrize("records", [[{"id": 1}, {"id": 2}], [[{"id": 1}]]])
def test_a_data_file_as_the_schema_is_told_how_to_make_one(records):
    with pytest.raises(cj.InvalidJsonlEntitySchemaError, match="cdm-jsonl infer"):
        cj.check("a.jsonl", write("data.json", *records))


def test_a_pointer_that_stops_short_is_refused():
    write("api.json", {"openapi": "3.0.3", "components": {"schemas": {"Row": SCHEMA}}})
    with pytest.raises(cj.InvalidJsonlEntitySchemaError, match="only 'Row'"):
        cj.check("a.jsonl", "api.json#/components/schemas")


@pytest.mark.parametrize(
    "schema",
    [{}, {"title": "Any", "x-owner": "me"}, {"$schema": "http://json-schema.org/draft-07/schema#", "owner": "me"}],
)
def test_a_schema_may_check_nothing_on_purpose(schema):
    assert cj.check("a.jsonl", schema).counts["loaded"] == 1


def test_slips_are_named_in_every_summary(capsys):
    scan = cj.scan("a.jsonl", SLIPS)
    list(scan)
    results = [cj.read("a.jsonl", SLIPS), cj.check("a.jsonl", SLIPS), scan.result]
    results += [cj.convert("a.jsonl", SLIPS, "a.parquet"), cj.stage_batch("a.jsonl", SLIPS, "batch")]
    cli.run(["schema", write("schema.json", SLIPS)])
    shown = [capsys.readouterr().out, *map(repr, results), *(result._repr_html_() for result in results)]
    assert [line for text in shown for line in NAMED if line not in text] == []


def test_annotations_and_names_make_no_noise():
    field = {"type": "integer", "format": "int64", "x-unit": {"minumum": 1}, "example": {"nullable": True}}
    other = {"description": "d", "nullable": False, "default": {"format": "x"}, "$ref": "#/components/schemas/A"}
    properties = {"id": field, "minumum": other, "format": {"$ref": "shared.json#/B"}}
    write("shared.json", {"B": {"type": "string"}, "Unused": {}})
    schema = write("schema.json", {"properties": properties, "components": {"schemas": {"A": {}}}})
    assert cj.check("a.jsonl", schema).summary() == "completed: 1 line in 1 file: 1 valid, 0 rejected"


def test_slips_are_found_wherever_a_reference_leads():
    write("whole.json", {"type": "string", "max_length": 1})
    write("shared.json", {"B": {"regex": "a"}})
    properties = {"a": {"$ref": "whole.json"}, "b": {"$ref": "shared.json#/B"}, "c": {"$ref": "#/parts/C"}}
    schema = write("schema.json", {"properties": properties, "parts": {"C": {"format": "url"}}})
    assert sorted(unchecked(schema)) == [("max_length", "maxLength"), ("regex", "pattern"), ("url", "uri")]


def test_a_keyword_of_another_draft_is_named():
    schema = {"prefixItems": [{}], "dependencies": {"id": ["name"]}}
    assert unchecked(schema) == [("dependencies", None)]
    assert unchecked({"$schema": "http://json-schema.org/draft-07/schema#", **schema}) == [("prefixItems", None)]


def test_nullable_is_no_slip_in_openapi():
    write("api.json", {"openapi": "3.0.3", "components": {"schemas": {"Row": SLIPS}}})
    assert unchecked("api.json#/components/schemas/Row") == [("minumum", "minimum"), ("datetime", "date-time")]


def test_a_near_miss_is_shown_among_many_unknown_words_and_stays_text():
    result = cj.check("a.jsonl", {**SCHEMA, **{f"<b>\x1b{n}": 1 for n in range(40)}, "requierd": []})
    assert "did you mean `required`?" in result.summary()
    assert ("\x1b" in result.summary(), "<b>\\x1b" in result._repr_html_()) == (False, False)


@pytest.mark.parametrize("schema", [SCHEMA, None])
def test_a_format_to_ignore_must_be_one(schema):
    with pytest.raises(ValueError, match=r"'datetime'.*Did you mean 'date-time'"):
        cj.read("a.jsonl", schema, ignore_formats=["datetime"])
    assert ids(cj.read("a.jsonl", schema, ignore_formats=["date-time", "int64"])) == [1]


@pytest.mark.parametrize("level", ["{allOf: [*, *, *, *]}", "{<<: [*, *, *, *]}"])
@pytest.mark.parametrize("pointer", ["", "#/a20"])
def test_nested_yaml_aliases_are_refused(level, pointer):
    lines = [f"a{n}: &a{n} {level.replace('*', f'*a{n - 1}')}" for n in range(1, 21)]
    Path("schema.yaml").write_text("\n".join(["a0: &a0 {type: object}", *lines]))
    with pytest.raises(cj.InvalidJsonlEntitySchemaError, match=r"aliases.*\$ref"):
        cj.check("a.jsonl", f"schema.yaml{pointer}")


def test_dicts_shared_by_shared_dicts_are_refused():
    schema = {"type": "object"}
    for _ in range(60):
        schema = {"allOf": [schema, schema]}
    with pytest.raises(cj.InvalidJsonlEntitySchemaError, match="shared dicts"):
        cj.check("a.jsonl", schema)


def test_ordinary_sharing_loads():
    Path("schema.yaml").write_text("properties: {id: &n {type: integer}, a: *n, b: {<<: *n, minimum: 0}}")
    assert cj.read("a.jsonl", "schema.yaml").table.to_pylist() == [{"id": 1, "a": None, "b": None}]
    assert len(cj.convert_schema_to_pyarrow({"properties": dict.fromkeys(map(str, range(5000)), SCHEMA)})) == 5000
