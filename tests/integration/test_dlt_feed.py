"""Repeated, failed and killed loads through dlt: each line lands once."""

import gzip
import itertools
import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from integration import postgres


class Lake:
    """A destination, read without dlt."""

    def __init__(self, kind, project, destination, url):
        self.kind, self.root, self.url = kind, project.root / "lake", url
        self.root.mkdir()
        keys = {
            "duckdb": {"destination_type": "duckdb", "credentials": self.root / "base.duckdb"},
            "postgres": {"destination_type": "postgres", "credentials": url},
            "sqlite": {"destination_type": "sqlalchemy", "credentials": f"sqlite:///{self.root}/base.db"},
        }
        project.options |= destination(**keys.get(kind, {"destination_type": "filesystem", "bucket_url": self.root}))
        project.options["loader_file_format"] = kind if kind in ("iceberg", "jsonl") else "parquet"

    def sql(self, statement):
        if self.kind == "postgres":
            return postgres.execute(self.url, statement)
        with duckdb.connect(self.root / "base.duckdb") as connection:
            result = connection.sql(statement)
            return None if result is None else result.to_arrow_table().to_pylist()

    def rows(self, table="events"):
        folder = self.root / "lab" / table
        if self.kind in ("duckdb", "postgres"):
            names = self.sql("select table_name from information_schema.tables where table_schema = 'lab'")
            return self.sql(f"select * from lab.{table}") if {"table_name": table} in names else []
        if self.kind == "sqlite":
            with closing(sqlite3.connect(self.root / "base__lab.db")) as connection:
                connection.row_factory = sqlite3.Row
                return list(map(dict, connection.execute(f"select * from {table}")))
        if self.kind == "iceberg":
            from pyiceberg.table import StaticTable

            metadata = sorted(folder.glob("metadata/*.json"))
            return StaticTable.from_metadata(metadata[-1].as_uri()).scan().to_arrow().to_pylist() if metadata else []
        if self.kind == "jsonl":
            return [json.loads(line) for path in sorted(folder.iterdir()) for line in gzip.open(path)]
        return [row for path in sorted(folder.glob("*")) for row in pq.read_table(path).to_pylist()]

    def ids(self, table="events"):
        return sorted(row["id"] for row in self.rows(table))

    def leftovers(self):
        if self.kind in ("duckdb", "postgres"):
            return self.sql("select schema_name from information_schema.schemata where schema_name like '%staging%'")
        return [*self.root.glob("*staging*"), *self.root.rglob("*.parquet.tmp")]


@pytest.fixture
def lake(request, project, destination):
    kind = getattr(request, "param", "folder")
    url = postgres.new_database(request.getfixturevalue("postgres_server")) if kind == "postgres" else None
    return Lake(kind, project, destination, url)


def on(*kinds):
    return pytest.mark.parametrize("lake", kinds, indirect=True)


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


def typed(project, kind, name, value):
    project.hooks(f"OUTPUT_SCHEMAS = {{'events': pa.schema({{'x': {kind}}})}}")
    project.put(f"events/{name}.jsonl", f'{{"x": {value}}}')
    return project.run()


@on("duckdb")
def test_a_decimal_that_the_stored_column_would_round_is_refused(project, lake):
    typed(project, "pa.decimal128(5, 1)", "a", "1.2")
    with pytest.raises(cj.PipelineError, match=r"x was decimal\(5, 1\) and is now decimal\(7, 3\)"):
        typed(project, "pa.decimal128(7, 3)", "b", "1.267")
    typed(project, "pa.decimal128(3, 0)", "b", "7")
    assert lake.rows() == [{"x": Decimal("1.2")}, {"x": 7}]


@pytest.mark.parametrize(
    ("lake", "kind", "value"),
    [
        ("duckdb", "pa.timestamp('ns', 'UTC')", '"2024-01-01T00:00:00.123456789Z"'),
        ("duckdb", "pa.list_(pa.time64('ns'))", '["00:00:00.123456789"]'),
        ("duckdb", "pa.decimal256(50, 1)", "1" * 45),
        ("sqlite", "pa.decimal128(20, 1)", "1" * 19),
    ],
    indirect=["lake"],
)
def test_a_type_that_the_database_would_round_is_refused(project, lake, kind, value):
    with pytest.raises(cj.PipelineError, match="would round"):
        typed(project, kind, "a", value)


def test_a_folder_keeps_nanoseconds_or_refuses_them(project, lake):
    typed(project, "pa.timestamp('ns', 'UTC')", "a", '"1970-01-01T00:00:00.123456789Z"')
    with pytest.raises(cj.PipelineError, match="would lose data"):  # dlt writes it again, to give it a zone
        typed(project, "pa.timestamp('ns')", "b", '"1970-01-01T00:00:00.123456789"')
    assert pq.read_table(lake.root / "lab/events")["x"].cast(pa.int64()).to_pylist() == [123456789]


@on("duckdb")
@pytest.mark.parametrize("disposition", ["incremental", "append"])
def test_a_failed_job_fails_the_run_whatever_dlt_is_told(project, lake, monkeypatch, disposition):
    monkeypatch.setenv("LOAD__RAISE_ON_FAILED_JOBS", "false")
    project.options["write_disposition"] = disposition
    with pytest.raises(cj.PipelineError, match="out of range"):
        typed(project, "pa.uint64()", "a", 2**64 - 1)
    assert typed(project, "pa.uint64()", "a", 1).ingested_files == ["events/a.jsonl"]


@on("jsonl")
def test_renaming_a_key_leaves_every_value_as_written(project, lake):
    rest = '"x":0.12345678901234567890123,"n":9007199254740993.0,"s":"é\\",\\"a\\":","in":{"keptAsIs":[1e2,{}]}}'
    project.put("events/a.jsonl", '{ "taxId" : 1 ,' + rest, '{"id":1}')
    project.run()
    [part] = (lake.root / "lab/events").iterdir()
    assert gzip.decompress(part.read_bytes()).decode().splitlines() == ['{"tax_id":1,' + rest, '{"id":1}']


@on("folder", "duckdb", "postgres", "sqlite", "iceberg")
def test_a_required_field_may_come_go_or_become_optional(project, lake):
    steps = [
        (["id", "a"], ["id", "a"]),
        (["id", "a", "b"], ["id", "b"]),
        (["id", "a"], ["id"]),
        (["id", "b"], ["id", "b"]),
    ]
    for number, (fields, required) in enumerate(steps):
        project.schemas = {"events": project.schema(**dict.fromkeys(fields, "integer")) | {"required": required}}
        project.put(f"events/{number}.jsonl", dict.fromkeys(required, number))
        project.run()
    rows = sorted((row["id"], row.get("a"), row.get("b")) for row in lake.rows())
    assert rows == [(0, 0, None), (1, None, 1), (2, None, None), (3, None, 3)]


@on("duckdb", "postgres", "iceberg")
def test_so_may_one_in_a_table_that_dlt_alone_created(project, lake):
    import dlt

    rows = pa.table({"id": [1], "a": [1]}, pa.schema([pa.field(name, pa.int64(), False) for name in ("id", "a")]))
    earlier = dlt.pipeline("jsonlines_jsonschema", str(project.root / "state"), destination="lake", dataset_name="lab")
    earlier.run(rows, table_name="events", table_format="iceberg" if lake.kind == "iceberg" else None)
    project.put("events/a.jsonl", {"note": "x"})
    project.run()
    assert {(row["id"], row["a"], row["note"]) for row in lake.rows()} == {(1, 1, None), (None, None, "x")}


@on("iceberg")
def test_iceberg_refuses_a_merge_that_would_empty_null_lists(project, lake):
    items = {"type": "object", "properties": {"n": {"type": "integer"}}}
    project.schemas = {"events": project.schema(id="integer", taxa={"type": "array", "items": items})}
    with pytest.raises(ValueError, match="null list or map of structs"):
        project.run(merge_keys={"events": ["id"]})


@on("iceberg")
@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [("pa.decimal128(5, 1)", "1.5", Decimal("1.5")), ("pa.int8()", "-3", -3), ("pa.decimal256(50, 0)", "7", "7")],
)
def test_iceberg_takes_other_types(project, lake, kind, value, stored):
    typed(project, kind, "a", value)
    assert lake.rows() == [{"x": stored}]
