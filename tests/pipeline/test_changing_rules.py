"""Schemas, options and transforms that change between runs; `reload` and `retry_rejected`."""

import json
import pickle
import sys
import types

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj

ADD_ONE = """
def add(record):
    return {'events': [{'id': record['id'] + 1}]}
TABLE_TRANSFORMS = {'events': add}
"""


def test_annotations_and_layout_are_no_change(project):
    project.put("events/a.jsonl", 1)
    project.schemas = {"events": project.schema(id="integer", description="string")}
    project.hooks(ADD_ONE)
    project.run()
    project.schemas = {"events": project.schema(description="string", id={"type": "integer", "title": "Id", "x-a": 1})}
    project.hooks(ADD_ONE.replace("(record):", '( record ):  # why\n\n    """What."""').replace("'", '"'))
    assert project.run(threads=1, compression="zstd").outdated_files == 0
    project.schemas = {"events": project.schema(id="integer")}
    assert project.run().outdated_files == 1


def test_new_rules_apply_to_new_lines_until_the_old_are_reloaded(project):
    project.put("events/a.jsonl", 10)
    gone = project.put("events/b.jsonl", 20)
    project.hooks(ADD_ONE)
    project.run()
    gone.unlink()
    project.hooks(ADD_ONE.replace("+ 1", "+ 2"))
    project.put("events/a.jsonl", 10, 30)
    project.put("events/c.jsonl", 40)
    assert "2 files were loaded under earlier rules" in repr(project.run())
    assert project.ids() == [11, 21, 32, 42]

    result = project.run(reload="outdated")
    assert (result.swapped_files, result.missing_files) == (["events/a.jsonl"], ["events/b.jsonl"])
    assert (sorted(project.ids()), result.outdated_files) == ([12, 21, 32, 42], 1)
    assert project.run(reload="outdated").row_counts == {}


def test_a_transform_with_no_file_and_a_referenced_schema_count_as_rules(project, monkeypatch):
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    folder = project.options["entity_schemas"] = project.root / "schemas"
    (folder / "shared").mkdir(parents=True)
    (folder / "events.json").write_text(json.dumps(project.schema(id={"$ref": "shared/id.json"})))
    project.put("events/a.jsonl", 1)
    for step, minimum, outdated in [(1, 0, 0), (1, 0, 0), (2, 0, 1), (1, 1, 1)]:
        exec(ADD_ONE.replace("+ 1", f"+ {step}"), vars(notebook))
        (folder / "shared" / "id.json").write_text(json.dumps({"type": "integer", "minimum": minimum}))
        assert project.run(transforms_module="notebook").outdated_files == outdated


def test_the_log_keeps_the_rules_themselves(project):
    project.put("events/a.jsonl", 1)
    project.run(match_keys="loose", storage_options={"secret": "hunter2"})
    changes = cj.open_dataset(project.dataset).load_info["changes"][0].as_py()
    [[_, rules]] = json.loads(changes)["rules"]["put"]
    assert (rules["schemas"], rules["options"]) == ([project.schemas["events"]], {"match_keys": "loose"})
    assert "hunter2" not in changes


def test_a_glob_reloads_the_files_that_it_names_and_fills_a_new_column(project):
    for name in ("2025-12", "2026-01"):
        project.put(f"events/{name}.jsonl", {"id": int(name[-2:]), "site": name})
    project.run()
    project.schemas = {"events": project.schema(id="integer", site="string")}
    assert "reload=2026-* swapped no file" in repr(project.run(reload="2026-*"))
    project.run(reload="events/2026-*")
    assert project.rows() == [{"id": 12, "note": None, "site": None}, {"id": 1, "note": None, "site": "2026-01"}]
    project.run(reload="events")
    assert project.rows() == [{"id": 12, "site": "2025-12"}, {"id": 1, "site": "2026-01"}]


def listed(project, kind):
    return {"events": project.schema(id=kind, parts={"type": "array", "items": project.schema(size=kind)})}


def test_stored_integers_are_widened(project):
    project.put("events/a.jsonl", {"id": 2**53, "parts": [{"size": 1}, {}]})
    project.run(entity_schemas=listed(project, "integer"))
    project.put("events/b.jsonl", {"id": 0.5})
    assert project.run(entity_schemas=listed(project, "number")).row_counts == {"events": 1}

    assert {pq.read_schema(part).field("id").type for part in (project.dataset / "events").iterdir()} == {pa.float64()}
    assert project.rows() == [{"id": 2**53, "parts": [{"size": 1}, {"size": None}]}, {"id": 0.5, "parts": None}]


@pytest.mark.parametrize(("kind", "value"), [("string", "x"), ("number", 0.5)])
def test_any_other_change_of_type_holds_back_that_entity_alone(project, kind, value):
    project.schemas["sites"] = project.schemas["events"]
    project.put("events/a.jsonl", 2**53 + 1)
    project.run()
    project.schemas["events"] = project.schema(id=kind)
    project.put("events/b.jsonl", {"id": value})
    project.put("sites/a.jsonl", 5)
    result = project.run()

    assert (result.exit_code, result.held_entities, result.row_counts) == (3, ["events"], {"sites": 1})
    assert "reload=outdated" in result.load_errors[0] and project.ids() == [2**53 + 1]
    moved = (project.input / "events/a.jsonl").rename(project.root / "a.jsonl")
    result = project.run(reload="outdated")
    assert (result.held_entities, result.missing_files) == (["events"], ["events/a.jsonl"])
    moved.rename(project.input / "events/a.jsonl")
    assert (project.run(reload="outdated").counts["rejected"], project.ids()) == (1, [value])


def test_rejected_lines_load_without_their_files_and_keep_their_place(project):
    project.options["provenance"] = True
    project.schemas = {"events": project.schema(id={"type": "integer", "maximum": 5})}
    path = project.put("events/a.jsonl", 1, 7, "{", 9, {"id": 6, "note": "x" * 2000})
    project.run(max_line_bytes=100)
    path.unlink()
    project.schemas = {"events": project.schema(id={"type": "integer", "maximum": 8})}
    result = project.run(retry_rejected=True, max_rejected=0)

    assert (result.status, result.retried_lines, result.lines_not_retried) == ("completed", 3, 1)
    assert project.rows()[1:] == [{"id": 7, "_source_file": "events/a.jsonl", "_line_no": 2}]
    errors = cj.open_dataset(project.dataset)["_errors"].sort_by("line_no")
    assert errors["code"].to_pylist() == ["malformed_json", "schema", "line_too_large"]
    assert errors["message"][1].as_py() == "9 is greater than the maximum of 8"
    assert sorted(row["line_no"] for row in project.rows("_rejected")) == [3, 4, 5]


@pytest.mark.parametrize("marker", ["", "@cj.batch_transform"])
def test_lines_whose_transform_raised_are_tried_again(project, monkeypatch, marker):
    project.hooks(f"""
        import os
        {marker}
        def enrich(given):
            os.environ["SERVICE_IS_UP"]
            return {{"events": {"given" if marker else "[given]"}}}
        TABLE_TRANSFORMS = {{"events": enrich}}
    """)
    path = project.put("events/a.jsonl", 1, "{", 2)
    assert [project.run().exit_code for _ in range(2)] == [3, 3]
    assert len(project.rows("_rejected")) == 3
    path.unlink()
    monkeypatch.setenv("SERVICE_IS_UP", "yes")
    assert (project.run().exit_code, project.ids(), len(project.rows("_rejected"))) == (0, [1, 2], 1)
    assert project.run().retried_lines == 0


def test_lines_that_wait_for_their_transform_are_not_overwritten(project, monkeypatch):
    project.hooks("import os\nTABLE_TRANSFORMS = {'events': lambda record: {os.environ['TABLE']: [record]}}")
    project.put("events/today.jsonl", 1)
    project.run()
    monkeypatch.setenv("TABLE", "events")
    project.put("events/today.jsonl", 2)
    assert (project.run().held_files, project.ids()) == (["events/today.jsonl"], [1])


def test_old_parts_can_be_rewritten_after_an_object_with_a_required_member_is_added(project):
    project.options["merge_keys"] = {"events": "id"}
    project.put("events/a.jsonl", 1, 2)
    project.run()
    site = project.schema(x="integer") | {"required": ["x"]}
    project.schemas = {"events": project.schema(id="integer", site=site, sites={"type": "array", "items": site})}
    project.put("events/b.jsonl", {"id": 2, "site": {"x": 5}}, "{")
    result = pickle.loads(pickle.dumps(project.run()))
    cj.open_dataset(project.dataset).compact()
    assert [(row["id"], row["site"]) for row in project.rows()] == [(1, None), (2, {"x": 5})]
    assert (result.tables["events"].num_rows, result.errors.num_rows) == (1, 1)


def test_only_a_line_that_a_transform_set_aside_whole_is_judged_again(project):
    project.hooks("""
        def judge(record):
            row = cj.make_rejected_row("events", "no")
            made_up = cj.make_rejected_row("events", "no", raw_record='{"id": 99}')
            outputs = [{"_rejected": [row]}, {"_rejected": [row], "events": [record]}, {"_rejected": [made_up]}]
            return outputs[record["id"]]
        TABLE_TRANSFORMS = {"events": judge}
    """)
    project.put("events/a.jsonl", 0, 1, 2)
    assert project.run().errors["keyword"].to_pylist() == ["whole_line", "own_row", "own_row"]
    assert project.run().retried_lines == 0
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [record]}}")
    assert (project.run(retry_rejected=True).lines_not_retried, project.ids()) == (2, [1, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reload": "../*"}, "within input_dir"),
        ({"reload": "outdated", "write_disposition": "append"}, "cannot have reload"),
        ({"retry_rejected": True, "use_destination": "duckdb"}, "cannot have retry_rejected"),
        ({"merge_keys": {"event": "id"}}, "Unknown table names in merge_keys: event"),
        ({"merge_keys": {"events": "key"}}, "'key', which is not a column"),
        ({"merge_keys": {"events": "id"}, "merge_order_by": {"events": "/note/a"}}, "not a column"),
        ({"merge_order_by": {"events": "id"}}, "has no merge_keys"),
        ({"merge_keys": {"events": "id"}, "loader_file_format": "jsonl"}, "cannot be jsonl"),
        ({"keep_retired_days": -1}, "greater than or equal to 0"),
    ],
)
def test_a_mistake_shows_in_the_settings(project, options, message):
    with pytest.raises(ValueError, match=message):
        project.settings(**options)
