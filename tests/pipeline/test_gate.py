"""Limits, unique keys, pruning and Lintol reports, through the pipeline."""

import json

import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj

KEYED = {"unique_keys": {"events": ["id"]}}


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ({"max_rejected": 1}, "completed"),
        ({"max_rejected": 0}, "blocked"),
        ({"max_rejected_fraction": 0.25}, "completed"),
        ({"max_rejected_fraction": 0.24}, "blocked"),
    ],
)
def test_limits(project, limit, status):
    project.put("events/a.jsonl", 1, 2, 3, "", "{")
    assert project.run(**limit).status == project.report()["status"] == status


def test_a_blocked_run_sets_its_tables_aside_and_loads_nothing(project):
    project.put("events/a.jsonl", 1, "{")
    result = project.run(max_rejected=0)

    aside = project.output / "blocked" / result.loads_ids[0]
    assert pq.read_table(aside / "events")["id"].to_pylist() == [1]
    assert pq.read_table(aside / "_rejected").equals(result.rejected)
    assert project.report()["blocked_reasons"] == ["1 line rejected, and max_rejected is 0"]
    dataset = cj.open_dataset(project.dataset)
    assert (list(dataset), dataset.load_info["status"].to_pylist()) == ([], ["blocked"])
    assert [path.name for path in project.dataset.iterdir()] == ["_load_info"]

    project.put("events/a.jsonl", 1, 2)
    assert project.run(max_rejected=0).row_counts == {"events": 2}
    assert project.run(max_rejected=0).status == "completed"


@pytest.mark.parametrize("content", [None, b"\n", b"\x1f\x8b\x08 cut short"])
def test_with_a_limit_no_records_or_a_failed_file_blocks(project, content):
    if content:
        project.put_bytes("events/a.jsonl", content)
    assert project.run(max_rejected=100).status == "blocked"


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("split", [0, 2, 5])
def test_every_record_that_shares_a_key_is_rejected_whatever_the_order(project, step, split):
    records = [1, 2, '{"id": 1.0}', 3, {"id": 3, "note": 0}, 4][::step]
    project.put("events/a.jsonl", *records[:split])
    project.put("events/b.jsonl", *records[split:])
    result = project.run(**KEYED)

    assert sorted(project.ids()) == [2, 4]
    assert result.errors["code"].to_pylist().count("duplicate_id") == 4


def test_a_key_of_several_fields_applies_to_its_own_entity(project):
    project.schemas["other"] = project.schemas["events"]
    records = [{"id": 1, "note": note} for note in "aab"]
    project.put("events/a.jsonl", *records)
    project.put("other/a.jsonl", *records)
    assert project.run(unique_keys={"events": ["id", "note"]}).row_counts == {"events": 1, "other": 3, "_rejected": 2}


@pytest.mark.parametrize(
    "hooks", ["", "FILE_PREPROCESSORS = [lambda item: None if 'skip' in item['file_name'] else item]"]
)
def test_a_stored_key_rejects_a_new_record(project, hooks):
    project.hooks(hooks)
    project.put("events/a.jsonl", {"id": 1, "note": "first"}, {"id": 2, "note": 2})
    project.put("events/skip.jsonl")
    project.run(**KEYED)
    project.put("events/b.jsonl", '{"id": 1.0}', 2, 3)
    result = project.run(**KEYED)

    assert result.errors.select(["line_no", "code"]).to_pylist() == [{"line_no": 1, "code": "duplicate_id"}]
    assert (project.ids(), project.rows()[0]["note"]) == ([1, 2, 3], "first")


def test_the_rejected_fraction_holds_for_each_entity(project):
    project.schemas["sites"] = project.schemas["events"]
    project.put("events/a.jsonl", *range(1000))
    project.put("sites/a.jsonl", 1, "{")
    assert project.run(max_rejected_fraction=0.01).blocked_reasons == [
        "1 of 2 records rejected in 'sites' (0.5), and max_rejected_fraction is 0.01"
    ]
    assert project.run(max_rejected_fraction=0.5).status == "completed"


@pytest.mark.parametrize(
    ("option", "columns"), [({"prune": {"error"}}, ["t"]), ({"prune_invalid": True}, ["t", "error"])]
)
def test_pruning(project, option, columns):
    reading = project.schema(t="integer", error="boolean")
    project.schemas = {"events": project.schema(id="integer", readings={"type": "array", "items": reading})}
    project.put("events/a.jsonl", 0, '{"id": 1, "readings": [{"t": 1}, {"t":2,"error":"timeout"}]}')
    result = project.run(**option)

    assert result.row_counts == {"events": 2, "_pruned": 1}
    assert project.rows()[1]["readings"] == [dict.fromkeys(columns) | {"t": 1}]
    assert project.rows("_pruned") == result.pruned.to_pylist()
    assert result.pruned.to_pylist() == [
        {
            "table_name": "events",
            "source_file": "events/a.jsonl",
            "line_no": 2,
            "path": '["readings",1]',
            "value": '{"t":2,"error":"timeout"}',
        }
    ]


def test_lintol(project):
    project.put("events/a.jsonl", {"id": 1, "extra": 1}, {"id": "x"})
    path = project.root / "reports" / "lintol.json"
    done = project.command(*project.flags("--lintol", path, "--max-rejected", 0))

    report = json.loads(path.read_bytes())
    assert (done.returncode, report["valid"]) == (1, False)
    assert report["counts"] == {"errors": 1, "warnings": 1, "informations": 0}
    [error] = report["tables"][0]["errors"]
    assert (error["code"], error["item"]["entity"]["location"]["row"]) == ("schema", 2)
    assert report["artifacts"]
