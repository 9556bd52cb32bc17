"""Repeated, failed and killed loads through dlt: each line lands once."""

import gzip
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cdm_jsonl as cj
from integration.lakes import on


@on("folder", "jsonl", "duckdb", "postgres", "sqlite", "iceberg")
def test_known_files_are_skipped_grown_ones_add_and_changed_ones_are_held(project, lake):
    project.put("events/a.jsonl", 1, "{")
    project.put("events/b.jsonl", 2)
    project.run()
    shutil.rmtree(project.output)  # the destination alone has the record
    result = project.run()
    assert (result.already_loaded, result.counts["lines"]) == (["events/a.jsonl", "events/b.jsonl"], 0)

    project.put("events/a.jsonl", 1, "{", 3, "[")
    project.put("events/b.jsonl", 4)
    project.put_bytes("events/copy.jsonl.gz", gzip.compress(project.lines(1, "{", 3, "[")))
    result = project.run()
    assert (result.grown_files, result.held_files, result.exit_code) == (["events/a.jsonl"], ["events/b.jsonl"], 3)
    assert "Delta" in result.load_errors[0] and "=replace" not in result.load_errors[0]
    assert (lake.ids(), sorted(row["line_no"] for row in lake.rows("_rejected"))) == ([1, 2, 3], [2, 4])

    project.run(on_changed_file="append")
    assert (project.run().status, lake.ids(), lake.leftovers()) == ("completed", [1, 2, 3, 4], [])


@on("folder", "duckdb")
def test_append_adds_every_file_and_still_records_it(project, lake):
    project.put("events/a.jsonl", 1)
    project.run(write_disposition="append")
    project.put("events/b.jsonl", 2)
    project.run(write_disposition="append")
    project.put("events/b.jsonl", 2, 3)
    project.run()
    project.put("events/a.jsonl", 5)

    assert (project.run().held_files, lake.ids()) == (["events/a.jsonl"], [1, 1, 2, 3])


@on("folder", "duckdb", "iceberg")
@pytest.mark.parametrize(("is_first", "stride"), [(True, 3), (False, 1)])
def test_a_kill_at_any_step_and_a_second_run_leave_each_row_once(project, lake, killer, temporary, is_first, stride):
    project.put("events/a.jsonl", 1)
    if not is_first:
        project.run()
    shutil.copytree(lake.root, project.root / "before")
    project.put("events/a.jsonl", 1, 2, "{")
    was_committed = set()
    for step in itertools.count(step=stride):
        shutil.rmtree(lake.root)
        shutil.copytree(project.root / "before", lake.root)
        if not killer.run(project.values(), step, lake.root):
            break
        if lake.kind == "duckdb":
            assert (lake.ids(), len(lake.rows("_rejected"))) in [([] if is_first else [1], 0), ([1, 2], 1)], step
        was_committed.add(not project.run().ingested_files)
        assert (lake.ids(), len(lake.rows("_rejected")), lake.leftovers()) == ([1, 2], 1, []), step
        assert not list(temporary.rglob("*.parquet")), step
    assert was_committed == {False, True}


@on("duckdb")
def test_a_table_that_refuses_its_rows_keeps_the_others_from_getting_theirs(project, lake, temporary):
    project.put("events/a.jsonl", 1, "{")
    project.run()
    lake.sql("create unique index one_of_each on lab.events (id)")
    project.put("events/b.jsonl", 2, 1, "{")
    with pytest.raises(cj.PipelineError, match=r"(?i)duplicate key"):
        project.run()
    assert (lake.ids(), len(lake.rows("_rejected")), lake.leftovers()) == ([1], 1, [])
    assert not list(temporary.rglob("*.parquet"))

    lake.sql("drop index lab.one_of_each")
    project.run()
    assert (lake.ids(), len(lake.rows("_rejected"))) == ([1, 1, 2], 2)


@pytest.mark.parametrize(
    ("word", "side"),
    [("lab/events/", "request"), (".record", "request"), (".record", "response"), ("_dlt_loads/", "request")],
)
def test_a_cut_connection_to_a_bucket_and_a_second_run_leave_each_row_once(
    project, bucket, proxy, destination, word, side
):
    project.options |= destination("filesystem", **bucket.dlt_keys(proxy.port))
    project.put("events/a.jsonl", 1, "{")
    proxy.cut("PUT", word, side, 0)
    with pytest.raises(cj.PipelineError, match="will double none"):
        project.run()
    proxy.allowance = lambda head: None
    project.run()

    assert [len(bucket.names(f"lake/lab/{table}")) for table in ("events", "_rejected")] == [1, 1]
    [part] = bucket.names("lake/lab/events")
    assert any(part.split("/")[-1].rsplit(".", 2)[0] in name for name in bucket.names("lake/lab/_dlt_loads"))


@on("folder", "duckdb", "postgres", "sqlite", "iceberg")
def test_of_two_runs_at_once_one_publishes(project, lake):
    project.put("events/a.jsonl", 1)
    project.run()
    project.put("events/b.jsonl", 2)
    rival = project.flags()
    project.hooks(f"""
        import os, subprocess, sys
        def rival(item):
            subprocess.run([os.path.dirname(sys.executable) + "/jsonlines_jsonschema", *{rival!r}], check=True)
            return item
        FILE_PREPROCESSORS = [rival]
    """)
    with pytest.raises(cj.PipelineError, match="Another run loaded"):
        project.run()
    assert (lake.ids(), lake.leftovers()) == ([1, 2], [])


@on("folder", "postgres")
def test_runs_that_start_together_leave_each_row_once(project, lake):
    project.schemas = {"events": project.schema(id="integer", tags={"type": "array", "items": {"type": "string"}})}
    project.run()
    for night in range(2):
        project.put(f"events/{night}.jsonl", {"id": night, "tags": ["a'b"]})
        commands = [project.flags(f"--output-dir=out{number}") for number in range(3)]
        with ThreadPoolExecutor(3) as pool:
            done = list(pool.map(lambda flags: project.command(*flags), commands))
        assert all(each.returncode in (0, 1) for each in done), done
        project.run()
    assert (lake.rows(), lake.leftovers()) == ([{"id": 0, "tags": ["a'b"]}, {"id": 1, "tags": ["a'b"]}], [])


def test_a_run_that_starts_during_an_upload_takes_its_place(project, bucket, proxy, destination):
    project.options |= destination("filesystem", **bucket.dlt_keys(proxy.port))
    project.put("events/a.jsonl", 1)
    pending = [lambda: project.command(*project.flags()).check_returncode()]
    proxy.allowance = lambda head: (
        (head.startswith("PUT") and ".parquet" in head and pending and pending.pop()()) or None
    )
    with pytest.raises(cj.PipelineError, match="Another run loaded"):
        project.run()
    assert len(bucket.names("lake/lab/events")) == 1


@on("duckdb", "postgres", "sqlite", "iceberg")
@pytest.mark.parametrize("keys", [["sampleId"], ["sampleId", "site"]])
def test_merge_keeps_the_latest_row_for_each_key_and_every_row_with_none(project, lake, keys):
    project.schemas = {"events": project.schema(id="integer", sampleId="string", site="string")}
    project.options["merge_keys"] = {"events": keys}

    def put(name, *pairs):
        project.put(
            f"events/{name}", *({"id": id, "site": "x"} | ({"sampleId": key} if key else {}) for id, key in pairs)
        )

    put("a.jsonl", (1, "a"), (2, "b"), (3, "a"), (4, None))
    project.run()
    put("b.jsonl", (5, "b"), (6, None), (7, None), (8, "c"), (9, "b"))
    project.run()
    assert lake.ids() == [3, 4, 6, 7, 8, 9]
    put("c.jsonl", (10, "c"))
    project.run(write_disposition="append", file_glob="c.jsonl")
    project.run()
    assert lake.ids() == [3, 4, 6, 7, 9, 10]


@on("folder", "jsonl", "duckdb", "iceberg")
def test_unique_keys_hold_across_runs(project, lake):
    project.options["unique_keys"] = {"events": ["id"]}
    for name, records in [("a", [1, 2]), ("b", [2, 3]), ("c", [1, 3, 4])]:
        project.put(f"events/{name}.jsonl", *records)
        result = project.run()
    assert (lake.ids(), len(lake.rows("_rejected")), list(result.tables)) == ([1, 2, 3, 4], 3, ["_rejected", "events"])

    project.put("events/d.jsonl", {"id": 5, "note": "a"})
    result = project.run(unique_keys={"events": ["note"]})
    assert result.held_entities == ["events"] and "write_disposition=append" in result.load_errors[0]
    assert project.run().row_counts == {"events": 1}


def test_a_record_in_format_1_is_read(project, lake):
    project.put("events/earlier.jsonl", 0)
    project.run()
    [path] = lake.root.rglob("*.record")
    path.write_bytes(b"\n" + gzip.compress((Path(__file__).parents[1] / "stored/dlt_record1.json").read_bytes()))
    project.put("events/a.jsonl", 1, 2)

    result = project.run(file_glob="a.jsonl")
    assert (result.grown_files, result.outdated_files, lake.ids()) == (["events/a.jsonl"], 0, [0, 2])


def test_idle_runs_store_no_record_and_old_records_go(project, lake):
    for night in range(7):
        project.put(f"events/{night}.jsonl", night)
        project.run()
    project.run()
    records = sorted(path.name for path in lake.root.glob("lab/_dlt_pipeline_state/.cdm_jsonl/*"))
    assert records == [f"{number:08}.record" for number in range(3, 8)]


def test_a_file_that_gave_no_rows_is_read_again_once_that_may_change(project, lake):
    project.hooks("import os\nTABLE_TRANSFORMS = {'events': lambda r: {'events': [r | {'at': os.environ['READY']}]}}")
    project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", {"id": 2, "note": 2})
    assert project.run().exit_code == 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "READY", "yes")
        assert "events/a.jsonl" in project.run().ingested_files
        assert project.run().ingested_files == []
        project.schemas = {"events": project.schema(id="integer")}
        result = project.run()
    assert (result.ingested_files, len(lake.rows())) == (["events/b.jsonl"], 2)
    assert "reload" not in str(result)


@on("folder", "duckdb")
@pytest.mark.parametrize("next_run", ["fails", "appends"])
def test_the_files_of_a_table_that_dlt_dropped_load_again(project, lake, monkeypatch, next_run):
    from dlt.load import Load
    from dlt.pipeline.helpers import pipeline_drop

    project.schemas["others"] = project.schemas["events"]
    project.put("events/a.jsonl", 1)
    project.put("others/a.jsonl", 2)
    pipeline = project.run().pipeline
    pipeline.activate()
    pipeline_drop(pipeline, resources=["events"])()
    pipeline.deactivate()
    assert lake.rows() == []

    project.put("events/b.jsonl", 3)
    if next_run == "appends":
        project.run(write_disposition="append", file_glob="b.jsonl")
    else:
        with monkeypatch.context() as patch, pytest.raises(cj.PipelineError):
            patch.setattr(Load, "complete_package", None)
            project.run()
    project.run()
    assert (lake.ids(), lake.ids("others")) == ([1, 3], [2])


@on("duckdb", "postgres")
@pytest.mark.parametrize(("table", "ids"), [("events", [1]), ("_dlt_loaded_files", [1, 1])])
def test_so_do_they_after_sql_drops_their_table_or_the_record(project, lake, table, ids):
    project.put("events/a.jsonl", 1)
    project.run()
    lake.sql(f"drop table lab.{table}")
    project.run()
    project.run()
    assert lake.ids() == ids


def test_files_that_a_consumer_took_are_not_loaded_again_but_missing_keys_are_noticed(project, lake):
    project.options["unique_keys"] = {"events": ["id"]}
    project.put("events/a.jsonl", 1)
    project.run()
    for path in lake.root.rglob("*.parquet"):
        path.unlink()
    assert project.run().ingested_files == []
    project.put("events/b.jsonl", 2, 1)
    with pytest.raises(cj.PipelineError, match="has 0 of the 1 unique keys"):
        project.run()


@pytest.mark.parametrize(("lake", "other"), [("folder", "iceberg"), ("iceberg", "jsonl")], indirect=["lake"])
def test_a_format_that_would_not_show_the_earlier_rows_is_refused(project, lake, other):
    project.put("events/a.jsonl", 1)
    project.run()
    with pytest.raises(cj.PipelineError, match="Keep loader_file_format="):
        project.run(loader_file_format=other)


def test_a_log_that_a_preprocessor_rewrote_is_held_when_it_grows(project, lake):
    project.hooks("FILE_PREPROCESSORS = [lambda item: {**item, 'file_content': item.read_bytes().lower()}]")
    project.put("events/a.jsonl", '{"ID": 1}')
    project.run()
    project.put("events/a.jsonl", '{"ID": 1}', '{"ID": 2}')
    assert "has grown" in project.run(on_changed_file="append").load_errors[0]
    assert lake.ids() == [1]


@on("folder", "postgres", "iceberg")
def test_appends_side_by_side_lose_no_row_and_are_all_recorded(project, lake):
    project.put("events/first.jsonl", 9)
    project.run()
    commands = []
    for number in range(4):
        project.put(f"events/{number}.jsonl", number)
        commands.append(project.flags("--write-disposition=append", f"-g{number}.jsonl", f"-oout{number}"))
    with ThreadPoolExecutor(4) as pool:
        codes = [done.returncode for done in pool.map(lambda flags: project.command(*flags), commands)]
    assert lake.kind == "iceberg" or codes == [0] * 4  # with no catalog, they take turns or fail

    project.run()
    assert lake.ids() == [0, 1, 2, 3, 9]


@pytest.mark.parametrize(
    "options",
    [
        {"write_disposition": "replace"},
        {"on_changed_file": "replace"},
        {"reload": "outdated"},
        {"retry_rejected": True},
        {"merge_keys": {"events": ["id"]}},
        {"merge_keys": {"events": ["id"]}, "merge_order_by": {"events": "note"}, "loader_file_format": "iceberg"},
        {"merge_keys": {"events": ["/a/b"]}, "loader_file_format": "iceberg"},
        {"loader_file_format": "delta"},
    ],
)
def test_what_dlt_cannot_do_is_refused_with_the_settings(project, lake, options):
    with pytest.raises(ValueError, match="Delta tables"):
        project.settings(**options)


def test_a_destination_with_no_transactions_only_appends(project, monkeypatch):
    sink = "import dlt\nrows = []\n@dlt.destination\ndef take(items, table):\n    rows.append(table['name'])"
    (project.root / "sink_module.py").write_text(sink)
    monkeypatch.syspath_prepend(project.root)
    project.options["use_destination"] = "sink_module.take"
    project.put("events/a.jsonl", 1)

    with pytest.raises(ValueError, match=r"no transactions.*Delta.*write_disposition=append"):
        project.run()
    project.run(write_disposition="append")
    assert "events" in __import__("sink_module").rows


def test_a_layout_in_which_parts_overwrite_each_other_is_refused(project, destination, lake):
    destination("filesystem", layout="{table_name}/data.{ext}")
    with pytest.raises(ValueError, match=r"needs \{file_id\}"):
        project.run()
