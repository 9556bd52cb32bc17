import json
from pathlib import Path

import pytest

import cdm_jsonl as cj
from cdm_jsonl.schema.documents import load_schema
from fronts.support import write

TEXT = {"type": "string"}


def to(name):
    return {"$ref": f"#/components/schemas/{name}"}


def api(version, **schemas):
    write("api.json", {"openapi": version, "components": {"schemas": schemas}})
    return "api.json#/components/schemas/Row"


def valid(schema, *records):
    rejected = cj.check(write("a.jsonl", *records), schema).rejected["line_no"].to_pylist()
    return [record for line_no, record in enumerate(records, 1) if line_no not in rejected]


@pytest.mark.parametrize(
    "row",
    [
        {"required": ["id", "key"], "properties": {"id": TEXT, "key": {**TEXT, "writeOnly": True}}},
        {"required": ["id", "key"], "properties": {"id": {**TEXT, "readOnly": True}, "key": to("Key")}},
        {"allOf": [to("Base"), {"required": ["id", "key"]}]},
    ],
)
@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_only_3_0_excuses_a_write_only_property(row, version):
    schema = api(version, Row=row, Key={**TEXT, "writeOnly": True}, Base={"properties": {"id": TEXT, "key": to("Key")}})
    whole, response = {"id": "a", "key": "k"}, {"id": "a"}
    expected = [whole, response] if version == "3.0.3" else [whole]
    assert valid(schema, whole, response, {"key": "k"}, {"id": "a", "key": 1}) == expected


@pytest.mark.parametrize(("version", "expected"), [("3.0.3", ["a", "abc"]), ("3.1.0", ["a"])])
def test_keywords_beside_a_reference_count_from_3_1(version, expected):
    schema = api(version, Row={"properties": {"x": {**to("Text"), "maxLength": 1}}}, Text=TEXT)
    assert valid(schema, {"x": "a"}, {"x": "abc"}, {"x": 1}) == [{"x": value} for value in expected]


@pytest.mark.parametrize(
    "reference",
    ["#/$defs/own", "#own", "text", "https://example.org/text", "text#/$defs/inner", "text#inner", "urn:a:b"],
)
def test_identifiers_are_followed(reference):
    own = {"own": {"$anchor": "own", **TEXT}}
    schema = api(
        "3.1.0",
        Decoy={"$id": "https://example.org/decoy", "$anchor": "own", "type": "integer"},
        Row={"$id": "https://example.org/row", "$defs": own, "properties": {"x": {"$ref": reference}}},
        Text={"$id": "https://example.org/text", "$ref": "#inner", "$defs": {"inner": {"$anchor": "inner", **TEXT}}},
        Named={"$id": "urn:a:b", "$ref": "#/$defs/own", "$defs": own | {"own": TEXT}},
    )
    assert valid(schema, {"x": "a"}, {"x": 1}) == [{"x": "a"}]


def test_an_anchor_in_a_neighbour_is_followed_and_hashed():
    schema, hashed = api("3.1.0", Row={"properties": {"x": {"$ref": "shared.json#code"}}}), set()
    for kind, value in (("string", "a"), ("integer", 1)):
        Path("shared.json").write_text(json.dumps({"Code": {"$anchor": "code", "type": kind}}))
        assert valid(schema, {"x": "a"}, {"x": 1}) == [{"x": value}]
        hashed.add(json.dumps(load_schema(schema).jsonschema))
    assert len(hashed) == 2


def test_an_unknown_anchor_is_refused():
    with pytest.raises(cj.UnresolvableJsonlSchemaRefError, match="nowhere"):
        load_schema(api("3.1.0", Row={"properties": {"x": {"$ref": "#nowhere"}}}))
