"""Conversions and partition folders in a dataset."""

import shutil
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import cdm_jsonl as cj


def test_each_conversion(project):
    at = {"type": ["string", "null"], "format": "date-time"}
    project.schemas = {"events": project.schema(id="integer", at=at, cost="string")}
    project.put("events/a.jsonl", {"id": "1", "at": "2024-01-01T01:00:00+01:00", "cost": "1.5"}, {"id": 2, "at": "NA"})
    flags = ["--coerce", "--timestamps", "--null-values=NA", "--column-types=events/cost=decimal128(9, 2)"]
    project.command(*project.flags(*flags), check=True)
    assert project.rows() == [
        {"id": 1, "at": datetime(2024, 1, 1, tzinfo=UTC), "cost": Decimal("1.50")},
        {"id": 2, "at": None, "cost": None},
    ]


def test_a_retry_with_coerce_loads_the_rejected_lines_with_their_partition(project):
    project.put("events/day=1/a.jsonl", {"id": "1"}, 2)
    project.run()
    result = project.run(coerce=True, retry_rejected=True)
    assert sorted((row["id"], row["day"]) for row in project.rows()) == [(1, "1"), (2, "1")]
    assert result.converted == {"/id": 1}


def test_a_partition_that_comes_later_is_a_new_column(project):
    for number, folder in enumerate(["", "day=1/", "", "site=a/"]):
        project.put(f"events/{folder}{number}.jsonl", number)
        project.run().raise_if_rejected()
    assert [(row["day"], row["site"]) for row in project.rows()] == [
        (None, None),
        ("1", None),
        (None, None),
        (None, "a"),
    ]


@pytest.mark.parametrize("marker", ["", "@cj.batch_transform"])
def test_a_transform_sees_converted_values(project, marker):
    project.put("events/day=1/a.jsonl", {"id": "1"})
    rows = "given" if marker else "[given | {'id': given['id'] + 0}]"
    project.hooks(f"{marker}\ndef same(given): return {{'events': {rows}}}\nTABLE_TRANSFORMS = {{'events': same}}")
    project.run(coerce=True).raise_if_rejected()
    assert project.ids() == [1]


def test_another_type_for_a_stored_column_changes_nothing(project):
    project.put("events/a.jsonl", {"id": 1, "note": "5"})
    project.run()
    project.put("events/b.jsonl", {"id": 2, "note": "6"})
    result = project.run(column_types={"events": {"note": "int64"}})
    assert (result.status, project.ids()) == ("completed with errors", [1])
    assert "/note was string and is now int64" in result.summary()


def test_an_arrow_schema_for_an_entity(project):
    project.schemas = {"events": pa.schema({"id": pa.int8()})}
    project.put("events/a.jsonl", 1, 999)
    assert project.run().counts["rejected"] == 1
    assert cj.open_dataset(project.dataset)["events"].schema.types == [pa.int8()]


def test_the_ncbi_preset_gives_the_true_maximum(project, shared_data):
    (project.input / "dataset_report").mkdir()
    shutil.copy(shared_data / "ncbi" / "dataset_report.jsonl", project.input / "dataset_report")
    result = cj.run_jsonlines_pipeline(
        cj.NcbiDatasetsSettings(input_dir=project.input, output_dir=project.output, coerce=True)
    )
    statistics = result.tables["dataset_report"]["assembly_stats"]
    assert (result.ok, pc.max(pc.struct_field(statistics, "total_sequence_length")).as_py()) == (True, 3657511227)
