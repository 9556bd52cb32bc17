"""Schemas that are refused, and `$ref`: cycles, neighbouring files and runaway expansion."""

import json
import socket
import subprocess
import sys

import pytest

import cdm_jsonl as cj
from engine.loading import DRAFTS, INTEGER, STRING, array, check, codes, read, record

TREE = record(name=STRING, children=array({"$ref": "#"}))


@pytest.mark.parametrize(
    "uri", ["http://json-schema.org/draft-03/schema#", "https://json-schema.org/draft-07/schema#", "urn:mine", 7]
)
def test_an_unsupported_dialect(uri):
    with pytest.raises(cj.UnsupportedJsonlSchemaDialectError):
        check([], {"$schema": uri})


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize(
    "fault", [{"type": "text"}, {"required": "a"}, {"minLength": -1}, {"description": 5}, {"enum": 1}]
)
@pytest.mark.parametrize("place", ["properties", "definitions"])
def test_a_schema_that_fails_its_metaschema(draft, fault, place):
    with pytest.raises(cj.InvalidJsonlEntitySchemaError):
        check([], {"$schema": DRAFTS[draft], place: {"x": fault}})


def test_a_pattern_that_cannot_be_compiled_is_named():
    with pytest.raises(cj.InvalidJsonlEntitySchemaError, match=r"'\(oops'"):
        check([], record(x={"pattern": "(oops"}))


@pytest.mark.parametrize("reference", ["#/$defs/missing", "#missing", "missing.json"])
def test_a_dangling_ref_is_found_before_any_record_reaches_it(reference):
    with pytest.raises(cj.UnresolvableJsonlSchemaRefError, match="missing"):
        check([], record(x={"$ref": reference}))


def test_nothing_is_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = record(x={"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/x.json"})
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        for given in (schema, tmp_path / "schema.json"):
            with pytest.raises(cj.UnresolvableJsonlSchemaRefError):
                check([], given)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_schema_given_as_a_dict_reads_no_files(tmp_path):
    (tmp_path / "x.json").write_text(json.dumps(INTEGER))
    with pytest.raises(cj.UnresolvableJsonlSchemaRefError):
        check([], record(x={"$ref": (tmp_path / "x.json").as_uri()}))


@pytest.mark.parametrize("identity", [{}, {"$id": "https://example.org/schemas/main.json"}])
def test_neighbouring_files(tmp_path, identity):
    folder = tmp_path / "my schémas"
    (folder / "parts").mkdir(parents=True)
    (folder / "main.json").write_text(json.dumps(identity | record(site={"$ref": "parts/site.json#/$defs/site"})))
    (folder / "parts/site.json").write_text(json.dumps({"$defs": {"site": record(depth={"$ref": "../depth.json"})}}))
    (folder / "depth.json").write_text(json.dumps(INTEGER | {"minimum": 0}))
    result = read([{"site": {"depth": 1}}, {"site": {"depth": -1}}], folder / "main.json")
    assert result.table.to_pylist() == [{"site": {"depth": 1}}]
    assert result.errors["message"].to_pylist() == ["-1 is less than the minimum of 0"]


def test_a_cycle_is_refused_without_the_fallback():
    with pytest.raises(cj.UnresolvableJsonlSchemaRefError, match=r"(?s)children.*json_fallback"):
        cj.convert_schema_to_pyarrow(TREE, json_fallback=False)


def test_a_cycle_is_stored_as_json_text_and_validated_to_any_depth():
    def tree(leaf):
        return {"name": "a", "children": [{"children": [{"children": [{"name": leaf}]}]}]}

    result = read([tree("z"), tree(5)], TREE)
    assert codes(result) == {2: "schema"}
    assert [json.loads(child) for child in result.table.to_pylist()[0]["children"]] == tree("z")["children"]


def test_a_definition_used_twice_is_no_cycle():
    schema = record(a={"$ref": "#/$defs/p"}, b=array({"$ref": "#/$defs/p"})) | {"$defs": {"p": record(n=INTEGER)}}
    row = {"a": {"n": 1}, "b": [{"n": 2}]}
    assert read([row], schema, json_fallback=False).table.to_pylist() == [row]


def chain(link, length):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)} | {f"d{length}": INTEGER}
    return record(x={"$ref": "#/$defs/d0"}) | {"$defs": definitions}


def all_refer_to_all(count):
    links = {f"to{n}": {"$ref": f"#/$defs/d{n}"} for n in range(count)}
    return record(**links) | {"$defs": {f"d{n}": record(**links) for n in range(count)}}


RUNAWAYS = {
    "doubling properties": chain(lambda link: record(a=link, b=link), 60),
    "doubling allOf": chain(lambda link: {"allOf": [link, link]}, 60),
    "doubling anyOf": chain(lambda link: {"anyOf": [link, link]}, 60),
    "long chain": chain(lambda link: link, 5000),
    "deep chain": chain(lambda link: record(a=link), 5000),
    "dense cycles": all_refer_to_all(25),
    "ref to itself": record(x={"$ref": "#/properties/x"}),
    "allOf loop": record(x={"$ref": "#/$defs/a"}) | {"$defs": {"a": {"allOf": [{"$ref": "#/$defs/a"}]}}},
}
LOAD = """
import io, sys, cdm_jsonl as cj
try:
    source = io.BytesIO(b'{"x": 1}\\n{"x": "a"}')
    print(cj.read(source, sys.argv[1], json_fallback=sys.argv[2] == "True").counts["lines"])
except cj.JsonlJsonschemaError as error:
    print(error.code)
"""


@pytest.mark.parametrize("schema", RUNAWAYS.values(), ids=RUNAWAYS)
@pytest.mark.parametrize("json_fallback", [False, True])
def test_a_runaway_schema_neither_hangs_nor_crashes(tmp_path, schema, json_fallback):
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    command = [sys.executable, "-c", LOAD, tmp_path / "schema.json", str(json_fallback)]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.strip()
    # Only cycles have a finite layout, as JSON text, and it may still be too large.
    assert answer in (["E4", "2"] if json_fallback and schema is RUNAWAYS["dense cycles"] else ["E4"])
