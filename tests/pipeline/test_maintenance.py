"""`undo`, `compact`, `history`, retired parts and checkpoints."""

import json
import time

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli
from cdm_jsonl.dataset.log import Log


def tables(project):
    return {name: table.to_pylist() for name, table in cj.open_dataset(project.dataset).items()}


def test_undo_takes_back_each_kind_of_load_in_turn(project):
    states = [{}]
    nights = [
        ("a", [1, 2, "{"], {}),
        ("a", [1, 2, "{", 3], {}),
        ("b", [{"id": 2, "note": "new"}], {"merge_keys": {"events": "id"}}),
        ("c", [{"id": 0.5}], {"entity_schemas": {"events": project.schema(id="number")}}),
        ("a", [4], {"on_changed_file": "replace", "entity_schemas": {"events": project.schema(id="number")}}),
        ("c", [5], {"write_disposition": "replace"}),
    ]
    for name, records, options in nights:
        project.put(f"events/{name}.jsonl", *records)
        assert project.run(**options).status == "completed"
        states.append(tables(project))
    project.run()
    project.put("events/d.jsonl", "{")
    assert project.run(max_rejected=0).status == "blocked"
    dataset = cj.open_dataset(project.dataset)
    dataset.compact()

    for number in reversed(range(len(nights))):
        assert dataset.undo().undone.startswith(f"{number + 1:08}")
        assert repr(tables(project)) == repr(states[number])
        assert dataset.row_counts == {name: len(rows) for name, rows in states[number].items()}
    with pytest.raises(cj.PipelineError, match="no load left"):
        dataset.undo()
    project.run()
    assert project.ids() == [4, 2, 5]


def test_retired_parts_are_out_of_sight_and_then_deleted(project, monkeypatch):
    project.put("events/a.jsonl", 1)
    first = project.run()
    opened_before = cj.open_dataset(project.dataset)
    project.put("events/a.jsonl", 2)
    project.run(on_changed_file="replace")
    assert duckdb.sql(f"select id from '{project.dataset}/**/events/*.parquet'").fetchall() == [(2,)]
    assert opened_before["events"]["id"].to_pylist() == first.tables["events"]["id"].to_pylist() == [1]

    now = time.time()
    for days, kept in [(6, 1), (8, 0)]:
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        project.run()
        assert len(list(project.dataset.rglob("*.retired"))) == kept
    before = project.snapshot()
    with pytest.raises(cj.PipelineError, match="has since been deleted"):
        cj.open_dataset(project.dataset).undo()
    assert project.snapshot() == before


@pytest.mark.parametrize("file_format", ["parquet", "jsonl"])
def test_compact_keeps_the_rows_their_order_and_their_files(project, file_format):
    project.options["loader_file_format"] = file_format
    for number in range(5):
        project.put(f"events/{number}.jsonl", number, "{")
        project.run()
    before = tables(project)
    dataset = cj.open_dataset(project.dataset)
    assert repr(dataset.compact()) == "Compacted 15 parts into 3"
    assert (tables(project), len(dataset.paths("events")), dataset.compact().parts) == (before, 1, (3, 3))
    project.put("events/2.jsonl", 9)
    project.run(on_changed_file="replace")
    assert (project.ids(), len(project.rows("_rejected"))) == ([0, 1, 3, 4, 9], 4)


def test_what_a_plain_glob_sees_after_a_column_is_added(project):
    """docs/output.md says this."""
    project.put("events/a.jsonl", 1)
    project.run()
    project.put("events/b.jsonl", {"id": 2, "site": "x"})
    project.run(entity_schemas={"events": project.schema(id="integer", note="string", site="string")})
    glob = f"{project.dataset}/events/*.parquet"
    assert "site" not in duckdb.read_parquet(glob).columns + pq.read_table(project.dataset / "events").column_names
    with pytest.raises(pl.exceptions.SchemaError):
        pl.read_parquet(glob)
    assert "site" in duckdb.read_parquet(glob, union_by_name=True).columns

    cj.open_dataset(project.dataset).compact()
    assert pl.read_parquet(glob)["site"].to_list() == [None, "x"]


def test_history_and_the_commands(project, capsys):
    project.put("events/a.jsonl", {"id": 1, "\x1b[31m": 1}, {"id": "x"})
    assert cli.run(["load", "--json", *project.flags()]) == 0
    out, summary = capsys.readouterr()
    report = json.loads(out)
    assert summary.startswith("completed: 2 lines") and report.keys() == project.report().keys()
    assert report["row_counts"] == {"events": 1, "_rejected": 1}

    assert [cli.run([command, str(project.dataset)]) for command in ("compact", "undo", "undo", "history")] == [
        0,
        0,
        1,
        0,
    ]
    out, errors = capsys.readouterr()
    assert f"Took back load {report['load_ids'][0]}" in out and "no load left" in errors and "\x1b" not in out
    assert "incremental load, completed: 1 loaded, 1 rejected\n  1 file: events/a.jsonl" in out
    assert cli.run(["history", "--json", str(project.dataset)]) == 0
    load, compact, undo = map(json.loads, capsys.readouterr().out.splitlines())
    assert (load["files"], load["causes"][0]["code"]) == (["events/a.jsonl"], "schema")
    assert load["undeclared_fields"] == [{"table": "events", "pointer": "/\x1b[31m", "count": 1}]
    assert (compact["operation"], compact["tables"], undo["undoes"]) == ("compact", [], load["load_id"])
    assert {"table": "events", "added": 0, "removed": 1, "displaced": 0} in undo["tables"]
    assert cli.run(["undo", str(project.output)]) == 2

    (project.dataset / "theirs.parquet").touch()
    assert cli.run(["load", "--json", *project.flags()]) == 1
    assert json.loads(capsys.readouterr().out)["status"] == "error"


@pytest.mark.parametrize("damage", [None, "", "[]", "another dataset's"])
def test_a_checkpoint_spares_a_run_the_commits_before_it_and_may_be_lost(project, monkeypatch, damage):
    checkpoint = project.dataset / ".cdm_jsonl" / "checkpoint"
    for number in range(23):
        project.put(f"events/{number}.jsonl", number)
        project.run()
    if damage == "another dataset's":
        checkpoint.write_text(json.dumps(json.loads(checkpoint.read_text()) | {"load_id": "00000020-00000000"}))
    elif damage is not None:
        checkpoint.write_text(damage)
    opened, original = [], Log._opened
    monkeypatch.setattr(Log, "_opened", lambda log, name: opened.append(name) or original(log, name))

    assert (len(project.run().already_loaded), len(set(opened))) == (23, 4 if damage is None else 23)
    opened.clear()
    assert (project.ids(), len(opened)) == (list(range(23)), 5 if damage is None else 1)
