"""`use_destination`, against real dlt: a local folder, DuckDB, Iceberg and S3."""

import gc
import gzip
import http.server
import json
import logging
import re
import sqlite3
import sys
import threading
from contextlib import closing
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from pipeline.conftest import Project

GENOMES = Project.schema(
    genomeId="string",
    GCContent="number",
    sequencedOn={"type": "string", "format": "date"},
    taxa={"type": "array", "items": {"type": "object", "properties": {"taxId": {"type": "integer"}}}},
) | {"required": ["genomeId"]}
RECORDS = [
    {"genomeId": "a", "GCContent": 0.5, "sequencedOn": "2024-02-29", "taxa": [{"taxId": 562}]},
    {"genomeId": "é"},
]
ROWS = [
    {"genome_id": "a", "gc_content": 0.5, "sequenced_on": date(2024, 2, 29), "taxa": [{"taxId": 562}]},
    {"genome_id": "é", "gc_content": None, "sequenced_on": None, "taxa": None},
]


@pytest.fixture
def genomes(project):
    project.schemas = {"GenomeReports": GENOMES}
    project.options["dataset_name"] = "My-DataSet"
    project.put("GenomeReports/a.jsonl", *RECORDS, {"genomeId": 3})
    return project


@pytest.fixture
def lake(project, destination, tmp_path):
    project.options |= destination("filesystem", bucket_url=tmp_path / "lake")
    return tmp_path / "lake"


@pytest.fixture
def query(project, destination, tmp_path):
    project.options |= destination("duckdb", credentials=tmp_path / "base.duckdb")

    def run(statement):
        with duckdb.connect(tmp_path / "base.duckdb") as connection:
            return connection.execute(statement).fetchall()

    return run


def json_lines(folder):
    return [json.loads(line) for path in sorted(folder.iterdir()) for line in gzip.open(path)]


def test_a_folder_gets_dlts_layout_and_names(genomes, lake):
    import dlt.common.pipeline

    result = genomes.run()

    dataset = lake / "my_data_set"
    assert pq.read_table(dataset / "genome_reports").to_pylist() == ROWS == result.tables["GenomeReports"].to_pylist()
    assert pq.read_table(dataset / "_rejected") == result.rejected
    assert result.rejected["table_name"].to_pylist() == ["GenomeReports"]
    [part] = (dataset / "genome_reports").iterdir()
    assert re.fullmatch(rf"{result.loads_ids[0]}\.[0-9a-f]{{10}}\.parquet", part.name)
    assert [row["loads_ids"] for row in json_lines(dataset / "_load_info")] == [result.loads_ids]
    tables = {"genome_reports", "_rejected", "_load_info", "_dlt_loads", "_dlt_version", "_dlt_pipeline_state", "init"}
    assert {path.name for path in dataset.iterdir()} == tables

    assert (result.dataset_name, result.has_failed_jobs) == ("my_data_set", False)
    assert isinstance(result.load_info, dlt.common.pipeline.LoadInfo)
    assert result.pipeline.pipeline_name == "jsonlines_jsonschema"
    assert Path(result.pipeline.destination_client().dataset_path) == dataset
    assert "gc_content" in result.pipeline.default_schema.tables["genome_reports"]["columns"]
    report = genomes.report()
    assert (report["dataset"], report["load_ids"]) == ("my_data_set", result.loads_ids)
    assert (report["status"], report["pipeline_load_info_errs"]) == ("completed", None)
    assert {path.name for path in genomes.output.iterdir()} == {"report.txt", "errors.parquet"}


def test_parts_are_not_encoded_again_and_later_runs_append(genomes, lake):
    genomes.run(compression="zstd")
    genomes.run(compression="zstd", write_disposition="append")

    parts = [pq.read_metadata(path) for table in ("genome_reports", "_rejected") for path in lake.glob(f"*/{table}/*")]
    assert [part.created_by.split()[0] for part in parts] == ["parquet-rs"] * 4
    assert pq.read_table(lake / "my_data_set" / "genome_reports").to_pylist() == ROWS * 2


def test_duckdb(genomes, query):
    genomes.run()
    genomes.run(write_disposition="append")

    rows = query("select genome_id, gc_content, sequenced_on, taxa->>'$[0].taxId' from my_data_set.genome_reports")
    assert rows == [("a", 0.5, date(2024, 2, 29), "562"), ("é", None, None, None)] * 2
    assert query("select line_no from my_data_set._rejected") == [(3,), (3,)]
    assert query("select count(*) from my_data_set._load_info") == [(2,)]


def test_dlts_own_columns_can_be_turned_on(genomes, query, monkeypatch):
    monkeypatch.setenv("NORMALIZE__PARQUET_NORMALIZER__ADD_DLT_ID", "true")
    monkeypatch.setenv("NORMALIZE__PARQUET_NORMALIZER__ADD_DLT_LOAD_ID", "true")

    [load_id] = genomes.run().loads_ids

    assert query("select _dlt_load_id, count(distinct _dlt_id) from my_data_set.genome_reports group by all") == [
        (load_id, 2)
    ]


def test_it_adds_to_tables_that_dlt_made_from_rows(project, query, monkeypatch):
    import dlt

    rows = [{"id": 1, "at": "2020-01-01T00:00:00Z", "deep": {"a": 1}}]
    earlier = dlt.pipeline("jsonlines_jsonschema", str(project.root / "state"), destination="lake", dataset_name="lab")
    earlier.run(dlt.resource(rows, name="made", max_table_nesting=0))
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'made': [record]}}")
    project.put("events/a.jsonl", {"at": "2021-01-01T00:00:00Z", "deep": {"a": 2}})

    with pytest.raises(cj.PipelineError, match=r"NOT NULL constraint failed: made\._dlt_"):
        project.run()
    monkeypatch.setenv("NORMALIZE__PARQUET_NORMALIZER__ADD_DLT_ID", "true")
    monkeypatch.setenv("NORMALIZE__PARQUET_NORMALIZER__ADD_DLT_LOAD_ID", "true")
    project.run()

    assert query("""select id, epoch("at"), deep->>'a' from lab.made""") == [
        (1, 1577836800, "1"),
        (None, 1609459200, "2"),
    ]


def test_any_other_destination(project, destination, tmp_path):
    project.put("events/a.jsonl", 1)

    result = project.run(**destination("sqlalchemy", credentials=f"sqlite:///{tmp_path}/base.db"))

    assert result.load_info_error is None
    with closing(sqlite3.connect(tmp_path / "base__lab.db")) as connection:
        assert connection.execute("select id, note from events").fetchall() == [(1, None)]


def test_s3(genomes, bucket, destination, caplog):
    caplog.set_level(logging.DEBUG, "cdm_jsonl")

    result = genomes.run(**destination("filesystem", **bucket.dlt_keys()), use_output_dir_for_pipeline_metadata=True)

    table = pq.read_table(f"{bucket.name}/lake/my_data_set/genome_reports", filesystem=bucket.fs)
    assert (table.to_pylist(), result.location) == (ROWS, f"{bucket.url}/lake/my_data_set")
    stored = [bucket.read(name) for name in bucket.names("lake")] + list(
        filter(None, genomes.snapshot(genomes.output).values())
    )
    stored = [gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content for content in stored]
    shown = repr([stored, result, result.load_info, str(result.load_info), result.pipeline, caplog.text])
    assert "loads_ids" in shown and bucket.secret not in shown and bucket.key not in shown


def test_s3_input_uses_the_credentials_in_dlts_configuration(genomes, lake, bucket, monkeypatch):
    for key, value in bucket.dlt_keys().items():
        if key.startswith("credentials"):
            monkeypatch.setenv(f"SOURCES__FILESYSTEM__{key.upper()}", value)
    # Were the configuration ignored, the request would still stay on this machine.
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.options()["endpoint_url"])

    genomes.run(input_dir=bucket.upload(genomes.input, "in"))

    assert pq.read_table(lake / "my_data_set" / "genome_reports").to_pylist() == ROWS


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_iceberg(genomes, lake, bucket, destination, place):
    from dlt.common.libs.pyiceberg import get_iceberg_tables

    if place == "s3":
        destination("filesystem", **bucket.dlt_keys())
    genomes.run(loader_file_format="iceberg")
    result = genomes.run(loader_file_format="iceberg", write_disposition="append")

    tables = get_iceberg_tables(result.pipeline)
    assert set(tables) == {"genome_reports", "_rejected"}
    parts = [
        tables["genome_reports"].io.new_input(task.file.file_path)
        for task in tables["genome_reports"].scan().plan_files()
    ]
    assert [row for part in parts for row in pq.read_table(part.open()).to_pylist()] == ROWS * 2
    # pyiceberg's own reader shows a null list of structs as an empty one.
    rows = [row | {"taxa": row["taxa"] or None} for row in tables["genome_reports"].scan().to_arrow().to_pylist()]
    assert rows == ROWS * 2
    assert tables["_rejected"].scan().to_arrow()["line_no"].to_pylist() == [3, 3]
    assert len(tables["genome_reports"].snapshots()) == 2
    assert tables["genome_reports"].location().startswith(bucket.url if place == "s3" else lake.as_uri())


def test_it_is_pyiceberg_that_empties_a_null_list_of_structs(tmp_path):
    """With no part of this package involved. Once it fails, `refuse_altering_rewrite` can go."""
    from pyiceberg.catalog.sql import SqlCatalog

    rows = pa.table({"structs": [[{"n": 1}], None], "numbers": [[1], None]})
    catalog = SqlCatalog("local", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("lab")
    catalog.create_table("lab.lists", rows.schema).append(rows)

    [stored] = tmp_path.rglob("*.parquet")
    assert pq.read_table(stored).to_pylist()[1] == {"structs": [], "numbers": None}


def test_a_table_that_can_have_no_columns_is_a_reported_error(project, lake):
    project.put("events/a.jsonl", {})
    with pytest.raises(cj.PipelineError, match="no properties"):
        project.run(loader_file_format="jsonl")
    assert project.report()["status"] == "error"


def test_iceberg_names_its_extra(project, lake, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiceberg", None)

    with pytest.raises(ImportError, match=re.escape("pip install 'cdm_jsonl[iceberg]'")):
        project.run(loader_file_format="iceberg")


def test_jsonl_keeps_records_whole_under_dlts_names(genomes, lake):
    genomes.put("GenomeReports/a.jsonl", {"genomeId": "a", "notDeclared": {"keptAsIs": 1}, "n": 1}, "{")
    genomes.run(loader_file_format="jsonl")
    genomes.put("GenomeReports/b.jsonl", {"genomeId": "b", "n": "one"}, {"genomeId": "c", "n": 1.5})
    genomes.run(loader_file_format="jsonl")

    assert json_lines(lake / "my_data_set" / "genome_reports") == [
        {"genome_id": "a", "not_declared": {"keptAsIs": 1}, "n": 1},
        {"genome_id": "b", "n": "one"},
        {"genome_id": "c", "n": 1.5},
    ]
    assert [row["raw_record"] for row in json_lines(lake / "my_data_set" / "_rejected")] == ["{"]


def test_jsonl_into_a_database_loses_no_value(project, query):
    project.put("events/a.jsonl", {"id": 1, "mixedUp": 1, "n": 1.5}, {"id": 2, "mixedUp": "x", "deep": {"a": [1]}})
    project.run(loader_file_format="jsonl")
    project.put("events/b.jsonl", {"id": 3, "n": 2, "count": 1})
    project.run(loader_file_format="jsonl")

    assert query("select id, mixed_up, n, deep->>'$.a[0]' from lab.events") == [
        (1, "1", 1.5, None),
        (2, "x", None, "1"),
        (3, None, 2.0, None),
    ]
    project.put("events/c.jsonl", {"id": 4, "count": 1.5})
    with pytest.raises(cj.PipelineError, match=r"1\.5 does not fit the int64 column '/count'"):
        project.run(loader_file_format="jsonl")


def test_a_table_with_no_schema_keeps_every_row_and_its_types(project, query):
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'Readings': [record]}}")
    project.put("events/a.jsonl", {"meanValue": 1, "label": 1}, {"meanValue": 1.5, "label": "x"})
    project.run()
    project.put("events/b.jsonl", {"meanValue": 2, "label": 7})
    project.run()

    assert query("select mean_value, label from lab.readings") == [(1.0, "1"), (1.5, "x"), (2.0, "7")]


def test_columns_may_come_and_go_but_not_change_type(project, query):
    project.put("events/a.jsonl", {"id": 1, "note": "a"})
    project.run()
    project.schemas = {"events": project.schema(size="number", id="integer")}
    project.put("events/b.jsonl", {"id": 2, "size": 0.5})
    project.run()
    project.schemas = {"events": project.schema(id="number")}
    project.put("events/c.jsonl", {"id": 2.5})

    with pytest.raises(cj.PipelineError, match="id was bigint and is now double"):
        project.run()
    assert query("select id, note, size from lab.events") == [(1, "a", None), (2, None, 0.5)]


@pytest.mark.parametrize(
    ("schemas", "message"),
    [
        ({"events": Project.schema(taxId="integer", tax_id="integer")}, "'taxId' and 'tax_id' would both be named"),
        ({"events": GENOMES, "Events": GENOMES}, "'Events' and 'events' would both be named 'events'"),
        ({"events": GENOMES, "$rejected": GENOMES}, "would both be named '_rejected'"),
        ({"events": GENOMES, "_dltLoads": GENOMES}, "would both be named '_dlt_loads'"),
    ],
)
def test_names_that_collide_are_refused_before_any_file_is_read(project, lake, schemas, message):
    project.schemas = schemas
    project.put("events/a.jsonl", 1)
    project.hooks("FILE_PREPROCESSORS = [lambda item: open(__file__ + '.called', 'w').close()]")

    with pytest.raises(ValueError, match=message):
        project.run()
    assert not lake.exists() and not list(project.root.glob("*.called"))


def test_tables_that_a_transform_names_cannot_collide_either(project, lake):
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'myRows': [record], 'my_rows': [record]}}")
    project.put("events/a.jsonl", 1)

    with pytest.raises(cj.PipelineError, match="would both be named 'my_rows'"):
        project.run()
    assert not lake.exists()


@pytest.mark.parametrize("keeps_state", [False, True])
@pytest.mark.parametrize("dlt_raises", ["true", "false"])
def test_a_failed_load_is_an_error_and_is_never_loaded_later(project, query, monkeypatch, keeps_state, dlt_raises):
    monkeypatch.setenv("LOAD__RAISE_ON_FAILED_JOBS", dlt_raises)
    project.options["use_output_dir_for_pipeline_metadata"] = keeps_state
    project.put("events/a.jsonl", 1)
    project.run()
    query("create unique index one_of_each on lab.events (id)")
    project.put("events/b.jsonl", 2, 1)

    with pytest.raises(cj.PipelineError, match=r"(?i)duplicate key") as raised:
        project.run()
    assert "File " not in str(raised.value)
    assert project.report()["status"] == "error"

    query("drop index lab.one_of_each")
    project.put("events/b.jsonl", 3)
    project.run()
    assert query("select id from lab.events") == [(1,), (3,)]


def test_a_cut_upload_is_an_error_and_shows_no_credentials(project, bucket, proxy, destination, capfd):
    project.options |= destination("filesystem", **bucket.dlt_keys(proxy.port))
    project.put("events/a.jsonl", 1)
    proxy.cut("PUT", ".parquet", "request", after=100)

    with pytest.raises(cj.PipelineError) as raised:
        project.run()
    assert not [name for name in bucket.names("lake") if name.endswith(".parquet")]
    assert bucket.secret not in f"{raised.value}{project.report()}{capfd.readouterr()}"

    proxy.allowance = lambda head: None
    project.put("events/a.jsonl", 2)
    project.run()
    [part] = [name for name in bucket.names("lake") if name.endswith(".parquet")]
    assert pq.read_table(pa.BufferReader(bucket.read(part)))["id"].to_pylist() == [2]


def test_a_load_info_row_that_fails_is_reported_but_fails_nothing(project, query):
    project.put("events/a.jsonl", 1)
    project.run()
    query("create unique index one_of_each on lab._load_info (dataset_name)")

    assert project.run(write_disposition="append").status == "completed"
    assert project.report()["pipeline_load_info_errs"].startswith("Loading pipeline load info failed: ")
    assert query("select id from lab.events") == [(1,), (1,)]


def test_a_blocked_run_gives_dlt_nothing(genomes, lake):
    result = genomes.run(max_rejected=0)

    assert (result.status, result.tables["GenomeReports"].num_rows) == ("blocked", 2)
    assert not lake.exists()


def test_every_run_with_no_input_is_still_a_load(project, lake):
    load_ids = [project.run().loads_ids for _ in range(2)]

    assert [len(ids) for ids in load_ids] == [1, 1]
    assert [row["loads_ids"] for row in json_lines(lake / "lab" / "_load_info")] == load_ids


def test_dev_mode_and_pipeline_metadata(genomes, lake):
    import dlt

    result = genomes.run(dlt_dev_mode=True, use_output_dir_for_pipeline_metadata=True)

    assert re.fullmatch(r"my_data_set_\d{14}", result.dataset_name)
    assert [path.name for path in lake.iterdir()] == [result.dataset_name]
    copy = dlt.attach("jsonlines_jsonschema", pipelines_dir=str(genomes.output / "pipeline_metadata"))
    assert "genome_reports" in copy.default_schema.tables
    copy.deactivate()


def test_the_tables_outlast_the_parts_and_the_working_folder(genomes, lake, temporary):
    result = genomes.run()
    assert list(temporary.iterdir()) and not list(temporary.rglob("*.parquet"))

    tables = result.tables
    del result
    gc.collect()
    assert list(temporary.iterdir()) == []
    assert tables["GenomeReports"].to_pylist() == ROWS


def test_the_command_reads_dlts_configuration_files(genomes, bucket):
    keys = bucket.dlt_keys()
    (genomes.root / ".dlt").mkdir()
    (genomes.root / ".dlt" / "config.toml").write_text(
        f'[schema]\nnaming = "direct"\n[destination.mine]\ndestination_type = "filesystem"\n'
        f'bucket_url = "{keys.pop("bucket_url")}"\nlayout = "{{table_name}}/part-{{file_id}}.{{ext}}"\n'
    )
    secrets = "".join(f'{key.replace("__", ".")} = "{value}"\n' for key, value in keys.items())
    (genomes.root / ".dlt" / "secrets.toml").write_text(f"[destination.mine]\n{secrets}")

    done = genomes.command(*genomes.flags("-d", "mine"))

    assert done.returncode == 0, done.stderr
    [part] = bucket.names("lake/My-DataSet/GenomeReports")
    assert "/part-" in part
    assert pq.read_schema(pa.BufferReader(bucket.read(part))).names == list(GENOMES["properties"])


@pytest.mark.parametrize("name", ["nowhere", "filesystem"])
def test_an_unknown_or_unconfigured_destination_is_a_mistake_in_the_settings(project, name):
    done = project.command(*project.flags("-d", name))

    assert done.returncode == 2
    assert done.stderr.startswith(f"jsonlines_jsonschema: Invalid destination configuration for {name}")
    assert not (project.output / "report.txt").exists()


@pytest.mark.parametrize(("configured", "turned_off"), [(None, True), ("false", True), ("true", False)])
def test_telemetry_is_turned_off_before_the_first_event_unless_asked_for(
    project, lake, monkeypatch, configured, turned_off
):
    import dlt
    from dlt.common.runtime import anon_tracker, telemetry

    # dlt starts its telemetry once in a process. It has done so with the tracker off, so no case here can send.
    assert dlt.config.get("runtime.dlthub_telemetry", bool) is False
    assert telemetry.is_telemetry_started() and anon_tracker._ANON_TRACKER_ENDPOINT is None
    calls = []
    monkeypatch.setattr(anon_tracker, "before_send", lambda event: calls.append("event"))
    monkeypatch.setattr("cdm_jsonl.integrations.dlt_destination.disable_anon_tracker", lambda: calls.append("off"))
    monkeypatch.delenv("RUNTIME__DLTHUB_TELEMETRY")
    if configured:
        monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", configured)

    project.run()

    assert list(dict.fromkeys(calls)) == (["off", "event"] if turned_off else ["event"])


def test_a_slack_hook_hears_how_each_run_ended(project, lake, monkeypatch):
    messages = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("RUNTIME__SLACK_INCOMING_HOOK", f"http://127.0.0.1:{server.server_port}/hook")
        project.put("events/a.jsonl", 1)
        project.run()
        project.put_bytes("events/b.jsonl.gz", gzip.compress(project.lines(2))[:-5])
        project.run()
        project.put("events/b.jsonl", 2)
        with pytest.raises(cj.PipelineError) as raised:
            project.run()
        server.shutdown()

    ends = ["Pipeline completed successfully!", "Pipeline completed with errors", f"Pipeline failed: {raised.value}"]
    assert messages == ends


def test_any_table_name_that_we_allow_reaches_the_destination(project, lake):
    stored = {"a.b c": "a_b_c", "schema": "schema", "x__Y": "x__y", "1{é}": "_1x", "state": "state"}
    project.schemas = dict.fromkeys(stored, project.schemas["events"])
    for number, name in enumerate(stored):
        project.put(f"{name}/a.jsonl", number)

    project.run()

    assert [pq.read_table(lake / "lab" / name)["id"].to_pylist() for name in stored.values()] == [
        [0],
        [1],
        [2],
        [3],
        [4],
    ]
