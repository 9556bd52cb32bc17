"""The JSON Schema Test Suite: required, optional and format tests."""

import json

import pytest

import cdm_jsonl as cj
from engine.loading import DRAFTS, public_data, verdicts

# Every deliberate difference, as (file, start of the group's or the test's description): why.
# The test fails if an entry excuses nothing.
DIFFERENCES = {
    ("format.json", "invalid "): "formats are checked in every draft",
    ("optional/format/time.json", "no time offset"): "HH:MM:SS is the only time that python-jsonschema takes",
    ("optional/content.json", ""): "content keywords are annotations, as in python-jsonschema",
    ("optional/dependencies-compatibility.json", ""): "`dependencies` ends with draft 7, as in python-jsonschema",
}


def _needs_the_network(error, schema):
    return "localhost:1234" in json.dumps(schema) and error.code in ("E2", "E4")


def _disagreements(draft):
    folder = public_data(f"json-schema-test-suite/{draft}")
    agreed = 0
    for path in sorted(folder.rglob("*.json")):
        name = path.relative_to(folder).as_posix()
        for group in json.loads(path.read_bytes()):
            schema = group["schema"]
            schema = {"allOf": [schema]} if isinstance(schema, bool) else schema
            try:
                found = verdicts([test["data"] for test in group["tests"]], {"$schema": DRAFTS[draft]} | schema)
            except cj.JsonlJsonschemaError as error:
                if not _needs_the_network(error, schema):
                    yield name, group["description"], str(error)
                continue
            for test, verdict in zip(group["tests"], found, strict=True):
                agreed += verdict == test["valid"]
                if verdict != test["valid"]:
                    yield name, group["description"], test["description"]
    assert agreed > 900


@pytest.mark.parametrize("draft", ["draft4", "draft7", "draft2020-12"])
def test_a_verdict_is_the_same_in_a_column_as_for_a_whole_record(draft):
    """A column's value is read directly, and a record that is not an object never is."""
    compared = 0
    for path in sorted(public_data(f"json-schema-test-suite/{draft}").glob("*.json")):
        for group in json.loads(path.read_bytes()):
            schema, values = group["schema"], [test["data"] for test in group["tests"]]
            if not isinstance(schema, dict) or "localhost:1234" in json.dumps(schema):
                continue
            schema = {"$schema": DRAFTS[draft]} | schema
            own_id = {"id" if draft == "draft4" else "$id": "https://example.org/inner"}
            outer = {"$schema": DRAFTS[draft], "properties": {"value": own_id | schema}}
            try:
                found = verdicts([{"value": value} for value in values], outer)
            except cj.JsonlJsonschemaError:  # its references do not survive the move
                continue
            assert found == verdicts(values, schema), (path.name, group["description"])
            compared += len(values)
    assert compared > 500


def test_every_verdict_but_the_listed_differences():
    unexcused, used = [], set()
    for draft in ("draft4", "draft7", "draft2020-12"):
        for name, *descriptions in _disagreements(draft):
            excuses = {key for key in DIFFERENCES if key[0] == name and any(d.startswith(key[1]) for d in descriptions)}
            used |= excuses
            if not excuses:
                unexcused.append((draft, name, *descriptions))
    if unexcused:
        pytest.fail("\n".join(map(repr, unexcused)))
    assert used == set(DIFFERENCES)
