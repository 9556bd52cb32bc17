"""Models and OpenAPI schemas as entities, and what the result says of a schema."""

import json
import pickle
import textwrap

import pytest

import cdm_jsonl as cj
from cdm_jsonl.pipeline.upgrade import old_rules_id

REGISTRY = """
    import datetime
    import pydantic

    class Event(pydantic.BaseModel):
        id: int
        seen_at: datetime.datetime | None = pydantic.Field(None, alias="seenAt")

        @pydantic.field_validator("id")
        def is_even(cls, number):
            assert number % 2 == 0, "it is odd"
            return number

    ENTITY_SCHEMAS = {"events": Event}
"""


@pytest.fixture
def with_model(project):
    (project.root / "models.py").write_text(textwrap.dedent(REGISTRY))
    project.options["entity_schemas"] = project.root / "models.py"
    project.put("events/a.jsonl", {"id": 2, "seen_at": "2025-01-02T03:04:05"}, 3)


@pytest.mark.parametrize("transform", [None, "lambda record: {'events': [record]}"])
def test_validators_run(project, with_model, transform):
    if transform:
        project.hooks(f"TABLE_TRANSFORMS = {{'events': {transform}}}")
    result = project.run()
    assert project.rows() == [{"id": 2, "seenAt": "2025-01-02T03:04:05"}]
    assert result.errors["code"].to_pylist() == ["record_check"]


def test_a_pickled_plan_still_runs_validators(project, with_model):
    plan = pickle.loads(pickle.dumps(project.settings().plan))
    counts, _ = plan.job.collect([plan.open(project.input).source("events/a.jsonl")])
    assert counts["reason_counts"] == {"record_check": 1}


def test_a_models_fingerprint_is_that_of_its_first_release(project, with_model):
    assert old_rules_id(project.settings().plan, "events").split(":")[1] == "fb6e8d14ea4613589d67489aec7781e3"


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_an_openapi_fingerprint_is_that_of_its_first_release(project, version):
    properties = {
        "id": {"$ref": "#/components/schemas/Id", "maximum": 5},
        "parent": {"$ref": "#id"},
        "secret": {"type": "string", "writeOnly": True},
    }
    event = {"$id": "https://example.org/event", "required": ["secret"], "properties": properties}
    schemas = {"Id": {"$anchor": "id", "type": "integer"}, "Event": event}
    (project.root / "api.json").write_text(json.dumps({"openapi": version, "components": {"schemas": schemas}}))
    project.schemas = {"events": f"{project.root}/api.json#/components/schemas/Event"}
    assert old_rules_id(project.settings().plan, "events").split(":")[1] == "1c64b0e4c53bda16ac02b5c5c0995f5e"


def test_a_misspelt_format_to_ignore_is_not_blamed_on_a_schema(project):
    with pytest.raises(ValueError, match="Did you mean 'date-time'"):
        project.settings(ignore_formats=["datetime"])


def test_the_plan_knows_what_each_schema_leaves_unchecked(project):
    project.schemas["sites"] = project.schema(ph={"type": "number", "minumum": 0})
    unchecked = project.settings().plan.unchecked
    assert {table: [word.near_miss for word in words] for table, words in unchecked.items()} == {
        "events": [],
        "sites": ["minimum"],
    }


def test_the_preset_leaves_nothing_unchecked(project):
    plan = cj.NcbiDatasetsSettings(input_dir=project.input, output_dir=project.output).plan
    assert plan.unchecked == {"annotation_report": [], "dataset_report": []}


def test_columns_that_differ_only_in_case_are_named_with_their_table(project):
    project.schemas["events"] = project.schema(id="integer", ID="string")
    project.put("events/a.jsonl", 1)
    assert "`/id` and `/ID` in events" in project.run().summary()


def test_lintol_reports_an_undeclared_field_of_a_transforms_table(project):
    project.hooks("""
        TABLE_TRANSFORMS = {"events": lambda record: {"notes": [{"id": record["id"], "extra": 1}]}}
        OUTPUT_SCHEMAS = {"notes": pa.schema({"id": pa.int64()})}
    """)
    project.put("events/a.jsonl", 1, 2)
    project.run(lintol=project.root / "lintol.json")
    [table] = json.loads((project.root / "lintol.json").read_bytes())["tables"]
    assert [issue["message"] for issue in table["warnings"]] == [
        "/extra is not declared in the schema of notes: 2 times"
    ]
