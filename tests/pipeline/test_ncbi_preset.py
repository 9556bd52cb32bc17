import json
import re
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

import cdm_jsonl as cj
from cdm_jsonl.presets import ncbi_datasets as preset
from common import REPO
from fronts.packing import pack

PAGES = [{"total_count": 0}, {"reports": []}, {"reports": [{"row_id": "1"}]}]


def run(project, **options):
    return cj.run_jsonlines_pipeline(
        cj.NcbiDatasetsSettings(input_dir=project.input, output_dir=project.output, **options)
    )


def comparable(value):
    """Without nulls, and with keys that ignore case and underscores."""
    if isinstance(value, dict):
        return {re.sub("_", "", key).lower(): comparable(item) for key, item in value.items() if item is not None}
    return list(map(comparable, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("dataset_report.jsonl", "dataset_report"),
        ("annotation_report.jsonl", "annotation_report"),
        ("assembly_data_report.camel.jsonl", "dataset_report"),
    ],
)
def test_real_reports_read_back_unchanged(project, shared_data, name, table):
    (project.input / table).mkdir()
    source = Path(shutil.copy(shared_data / "ncbi" / name, project.input / table))
    done = project.command("-i", "in", "-o", "out", name="ncbi_datasets", check=True)

    records = list(map(json.loads, source.read_bytes().splitlines()))
    expected = comparable([record for record in records if table == "dataset_report" or record.get("reports")])
    folder = project.output / "ncbi_datasets" / table
    assert " 0 rejected" in done.stdout
    assert project.report()["undeclared_fields"] == {}
    assert pq.read_table(folder).schema == preset.SCHEMAS[table]
    assert comparable(pq.read_table(folder).to_pylist()) == expected
    rows = duckdb.read_parquet(f"{folder}/*.parquet")
    assert comparable([dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]) == expected


def test_the_script_derives_the_bundled_schemas(project, shared_data):
    openapi = shared_data / "ncbi" / "datasets.openapi.yaml"
    project.command(
        REPO / "scripts" / "derive_ncbi_schemas.py", openapi, "--output-dir", ".", name="python", check=True
    )
    for table, schema in preset.ENTITY_SCHEMAS.items():
        assert json.loads((project.root / f"{table}.schema.json").read_bytes()) == schema


def test_a_field_that_ncbi_adds_is_reported_and_can_be_kept(project):
    project.put("dataset_report/a.jsonl", {"accession": "A", "assemblyInfo": {"assemblyName": "n", "newField": 1}})
    project.put("annotation_report/a.jsonl", {"reports": [{"rowId": "1", "score": 2}]})
    result = run(project)

    assert result.tables["dataset_report"]["assembly_info"][0]["assembly_name"].as_py() == "n"
    assert sorted(result.undeclared.values()) == [1, 1]
    assert {pointer.rpartition("/")[2] for pointer in result.undeclared} == {"newField", "score"}
    kept = run(project, undeclared_fields="keep", write_disposition="replace")
    assert "score" in kept.tables["annotation_report"]["_undeclared"][0].as_py()


@pytest.mark.parametrize("options", [{}, {"loader_file_format": "jsonl"}, {"provenance": True}])
def test_pages_without_reports_are_filtered(project, options):
    project.put("annotation_report/a.jsonl", *PAGES)
    result = run(project, **options)
    assert (result.row_counts, result.counts["filtered"]) == ({"annotation_report": 1}, 2)


def test_pruned_fields_leave_the_presets_columns(project):
    project.put("annotation_report/a.jsonl", {"reports": [{"row_id": "1"}, {"row_id": "2", "errors": [{}]}]})
    result = run(project, prune={"errors"})

    assert comparable(result.tables["annotation_report"].to_pylist()) == [{"reports": [{"rowid": "1"}]}]
    assert "errors" not in result.tables["annotation_report"].schema.field("reports").type.value_type.names
    assert result.pruned["path"].to_pylist() == ['["reports",1]']


def test_the_filter_takes_a_record_or_a_batch():
    assert list(map(preset.filter_annotation_report, PAGES)) == [{}, {}, {"annotation_report": [PAGES[2]]}]
    batch = pa.RecordBatch.from_pylist(PAGES, preset.ANNOTATION_REPORT_SCHEMA)
    assert preset.filter_annotation_report(batch) == {"annotation_report": batch.slice(2)}


def test_the_engine_gives_the_filter_batches(project, monkeypatch):
    kinds = []

    def spy(pages):
        kinds.append(type(pages))
        return preset.filter_annotation_report(pages)

    vars(spy).update(vars(preset.filter_annotation_report))
    monkeypatch.setitem(preset.TABLE_TRANSFORMS, "annotation_report", spy)
    project.put("annotation_report/a.jsonl", *PAGES)
    run(project)
    assert kinds == [pa.RecordBatch]


def test_locked_settings(project, monkeypatch):
    monkeypatch.setenv("CDL_DATASET_NAME", "other")
    assert cj.NcbiDatasetsIngestSettings is cj.NcbiDatasetsSettings
    assert run(project).dataset_name == "ncbi_datasets"
    for name in ["dataset_name", "entity_schemas", "transforms_module", "output_schemas_module"]:
        with pytest.raises(ValidationError, match="Extra inputs"):
            run(project, **{name: "other"})


def test_large_integers_stay_text():
    length = preset.DATASET_REPORT_SCHEMA.field("assembly_stats").type.field("total_sequence_length")
    assert (length.type, length.metadata) == (pa.string(), {b"jsonschema_type": b"string (integer)"})


REPORT = "ncbi_dataset/data/assembly_data_report.jsonl"


def package(project, name, accession):
    """Zipped if its name says so."""
    members = {
        REPORT: project.lines({"accession": accession}),
        "ncbi_dataset/data/dataset_catalog.json": b"{}",
        f"ncbi_dataset/data/{accession}/sequence_report.jsonl": project.lines({"chrName": "1"}),
    }
    if name.endswith(".zip"):
        return pack(project.input / name, members)
    for member, content in members.items():
        project.put_bytes(f"{name}/{member}", content)
    return project.input / name


def accessions(project):
    return cj.open_dataset(project.output / "ncbi_datasets")["dataset_report"]["accession"].to_pylist()


@pytest.mark.parametrize("name", ["p", "p.zip"])
@pytest.mark.parametrize("within", ["", "dataset_report/", "the input folder"])
def test_a_data_package_is_found(project, name, within):
    path = package(project, name if within == "the input folder" else within + name, "A")
    if within == "the input folder":
        project.input = path
    assert (run(project).status, accessions(project)) == ("completed", ["A"])


def test_each_package_loads_once_however_often_it_is_unpacked(project):
    for name, accession in {"a.zip": "A", "a": "A", "b.zip": "B"}.items():
        package(project, name, accession)
    run(project)
    assert project.report()["skipped_copies"] == [f"a.zip/{REPORT}"]
    package(project, "b", "B")
    package(project, "c.zip", "C")
    assert (run(project).status, accessions(project)) == ("completed", ["A", "B", "C"])


def test_a_cut_package_is_a_failed_file(project):
    package(project, "a.zip", "A")
    project.put_bytes("b.zip", (project.input / "a.zip").read_bytes()[:-30])
    assert [error.partition(":")[0] for error in run(project).load_errors] == ["Failed to read b.zip"]
    assert accessions(project) == ["A"]
