import gzip
import re
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj


def assert_refused(project, message, **options):
    before = project.snapshot()
    with pytest.raises(cj.PipelineError, match=message) as raised:
        project.run(**options)
    assert project.snapshot() == before
    assert project.report()["status"] == "error"
    return str(raised.value)


def test_layout_and_load_info(project):
    project.schemas["My Table"] = project.schemas["unused"] = project.schemas["events"]
    source = project.put("events/a.jsonl", 1, "{", "")
    project.put("My Table/a.jsonl", 2)
    [load_id] = project.run().loads_ids

    parts = [f"{table}/{load_id}.00000.parquet" for table in ("My Table", "_errors", "_rejected", "events")]
    files = {name for name, content in project.snapshot(project.output).items() if content}
    assert files == {
        "report.txt",
        "errors.parquet",
        f"lab/_load_info/{load_id}.parquet",
        *(f"lab/{part}" for part in parts),
    }
    [row] = pq.read_table(project.dataset / "_load_info").to_pylist()
    assert (row["format_version"], row["status"], row["superseded"]) == (2, "completed", [])
    assert [row[key] for key in ("lines", "loaded", "rejected", "filtered", "blank")] == [4, 2, 1, 0, 1]
    assert sorted(part["path"] for part in row["parts"]) == parts
    assert re.fullmatch("[0-9a-f]{16,}", row["sources"][1].pop("hash"))
    assert row["sources"][1] == {
        "table": "events",
        "url": source.as_uri(),
        "relative_path": "events/a.jsonl",
        "size": source.stat().st_size,
    }
    assert row["started_at"] <= row["finished_at"]


@pytest.mark.parametrize(("options", "codec"), [({}, "SNAPPY"), ({"compression": "zstd"}, "ZSTD")])
def test_many_small_inputs_make_one_part(project, options, codec):
    for number in range(300):
        project.put(f"events/{number:03}.jsonl", number)
    project.run(**options)

    [part] = (project.dataset / "events").iterdir()
    metadata = pq.read_metadata(part)
    assert (metadata.num_row_groups, metadata.row_group(0).column(0).compression) == (1, codec)
    assert project.ids() == list(range(300))


def test_a_commit_can_list_megabytes_of_sources(project):
    folder = "/".join(["x" * 200] * 4)
    for number in range(1500):
        project.put(f"events/{folder}/{number:04}.jsonl", number)
    project.run(file_glob="**/*.jsonl")
    assert len(project.run(file_glob="**/*.jsonl").already_loaded) == 1500


def test_incremental_adds_only_new_files_and_names_sort_in_load_order(project):
    for number in range(12):
        project.put(f"events/{20 - number}.jsonl", number)
        result = project.run()
        assert (result.row_counts, len(result.already_loaded)) == ({"events": 1}, number)
    again = project.run(threads=1, compression="zstd", buffer_size=5)

    assert (again.status, again.row_counts) == ("completed", {})
    assert "Skipped 12 files already loaded" in repr(again)
    assert project.report()["counts"]["files_already_loaded"] == 12
    assert project.ids() == pq.read_table(project.dataset / "events")["id"].to_pylist() == list(range(12))


def test_incremental_knows_a_moved_input_folder_from_a_new_delivery(project):
    project.put("events/a.jsonl", 1)
    project.run()
    project.input = project.input.rename(project.root / "moved")
    assert project.run().already_loaded == ["events/a.jsonl"]
    project.input = project.root / "tuesday"
    project.put("events/a.jsonl", 2)
    project.run()
    assert project.ids() == [1, 2]


def test_append_adds_everything_and_columns_may_come_and_go(project):
    def listed(**fields):
        return {"type": "array", "items": project.schema(**fields)}

    project.put("events/a.jsonl", {"id": 1, "note": "n", "parts": [{"a": 1, "b": 2}], "new": True})
    project.schemas = {
        "events": project.schema(id="integer", note="string", parts=listed(a="integer")) | {"required": ["note"]}
    }
    project.run(write_disposition="append")
    project.schemas = {"events": project.schema(new="boolean", id="integer", parts=listed(b="integer"))}
    project.run(write_disposition="append")

    assert project.rows() == [
        {"id": 1, "note": "n", "parts": [{"a": 1, "b": None}], "new": None},
        {"id": 1, "note": None, "parts": [{"a": None, "b": 2}], "new": True},
    ]
    for changed, message in [
        ({"note": "integer"}, "/note was string and is now int64"),
        ({"note": {}}, "/note was string and is now JSON text"),
        ({"parts": listed(a="string")}, r"/parts/\*/a was int64 and is now string"),
    ]:
        assert_refused(
            project, message, write_disposition="append", entity_schemas={"events": project.schema(**changed)}
        )


def test_replace_rebuilds_and_keeps_the_audit_trail(project):
    project.schemas["gone"] = project.schemas["events"]
    project.put("events/a.jsonl", 1, "{")
    project.put("gone/a.jsonl", 1)
    project.run()
    old_parts = {name for name in project.snapshot() if name.endswith(".00000.parquet")}
    (project.dataset / "README.md").write_text("mine")
    project.schemas = {"events": project.schema(id="string")}
    project.put("events/a.jsonl", {"id": "x"})
    before = project.snapshot()
    assert project.run(write_disposition="replace").blocked_reasons == [
        "replace would leave no rows in 'gone' (1 row), and allow_empty_tables is not set"
    ]
    assert before.items() <= project.snapshot().items()
    result = project.run(write_disposition="replace", allow_empty_tables=True)
    assert (result.removed_rows, result.missing_files) == ({"events": 1, "gone": 1}, ["gone/a.jsonl"])
    assert "Removed 1 row of events, 1 row of gone" in repr(result)

    dataset = cj.open_dataset(project.dataset)
    assert (dataset.row_counts, project.ids()) == ({"events": 1}, ["x"])
    assert {path.name for path in project.dataset.iterdir()} == {"events", "_load_info", "README.md", ".cdm_jsonl"}
    assert set(dataset.load_info["superseded"][2].as_py()) == old_parts
    assert project.run().already_loaded == ["events/a.jsonl"]


def test_replace_is_blocked_by_no_input_or_a_failed_file(project):
    path = project.put("events/a.jsonl", 1)
    project.run()
    path.unlink()
    assert project.run(write_disposition="replace").status == "blocked"
    project.put("events/b.jsonl", 2)
    project.put_bytes("events/c.jsonl.gz", gzip.compress(project.lines(3))[:-4])
    assert project.run(write_disposition="replace").status == "blocked"
    assert project.ids() == [1]


def test_a_deleted_table_is_not_taken_for_loaded(project):
    project.put("events/a.jsonl", 1)
    project.run()
    shutil.rmtree(project.dataset / "events")
    assert_refused(project, "was loaded but is gone")
    project.run(write_disposition="replace")
    assert project.ids() == [1]


def test_dev_mode_loads_into_a_new_dataset_each_time(project):
    project.put("events/a.jsonl", 1)
    names = {project.run(dlt_dev_mode=True).dataset_name for _ in range(2)}
    assert len(names) == 2
    for name in names:
        assert re.fullmatch(r"lab_\d{14}", name)
        assert cj.open_dataset(project.output / name).row_counts == {"events": 1}


def test_open_dataset_reads_committed_parts_only(project):
    project.put("events/a.jsonl", 1, 2)
    project.run()
    [part] = (project.dataset / "events").iterdir()
    shutil.copy(part, part.with_name("00000002-0123abcd.00000.parquet"))
    dataset = cj.open_dataset(project.dataset)

    assert (list(dataset), dataset["events"].num_rows, dataset.paths("events")) == (["events"], 2, [str(part)])
    assert duckdb.from_arrow(dataset.arrow_dataset("events")).sum("id").fetchall() == [(3,)]
    with pytest.raises(FileNotFoundError, match="No dataset"):
        cj.open_dataset(project.output)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("format_version", 3, "Upgrade"),
        ("changes", "{", "damaged"),
        ("changes", None, "damaged"),
        (
            "changes",
            '{"next_id":1,"latest_change":1,"retired":{"put":[["../../in/events/a.jsonl",0]],"drop":[]}}',
            "damaged",
        ),
    ],
)
def test_a_commit_that_cannot_be_trusted(project, column, value, message):
    project.put("events/a.jsonl", 1)
    project.run()
    [commit] = (project.dataset / "_load_info").iterdir()
    table = pq.read_table(commit)
    pq.write_table(pa.Table.from_pylist([table.to_pylist()[0] | {column: value}], table.schema), commit)
    assert_refused(project, message, write_disposition="replace")


def test_a_result_keeps_its_errors_after_the_next_run(project):
    project.put("events/a.jsonl", {"id": "x"})
    first = project.run()
    assert pq.read_table(project.output / "errors.parquet")["pointer"].to_pylist() == ["/id"]
    second = project.run()

    assert pq.read_table(project.output / "errors.parquet").num_rows == second.errors.num_rows == 0
    assert first.errors["message"].to_pylist() == ["'x' is not of type 'integer'"]
    assert cj.open_dataset(project.dataset)["_errors"].equals(first.errors)
