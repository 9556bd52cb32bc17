"""`loader_file_format="delta"`, read back by deltalake and Polars."""

import itertools
import math
import os
import shutil
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake

import cdm_jsonl as cj
from integration.delta_readers import DeltaFeed, assert_readers_agree, read

REPO = Path(__file__).parents[2]


@pytest.fixture
def lab(project):
    project.options["loader_file_format"] = "delta"
    return project


def ids(project, version=None):
    return sorted(read(project.dataset / "events", version)["id"].to_pylist())


def versions(project):
    return [ids(project, number) for number in range(DeltaTable(project.dataset / "events").version() + 1)]


@pytest.mark.parametrize("seed", range(4))
def test_a_random_month_with_time_travel(tmp_path, seed):
    DeltaFeed(seed, tmp_path).play(30)


def test_a_random_month_on_minio(tmp_path, bucket):
    DeltaFeed(1, tmp_path, bucket.url, storage_options=bucket.options(), delta_options=bucket.delta_options()).play(20)


def test_each_change_is_one_version_and_an_idle_run_is_none(lab):
    lab.put("events/a.jsonl", 1, 2)
    lab.run()
    lab.run()
    lab.schemas = {"events": lab.schema(id="integer", size="number")}
    lab.put("events/b.jsonl", {"id": 3, "size": 0.5})
    lab.run()
    lab.put("events/a.jsonl", 1, 4)
    lab.run(on_changed_file="replace")
    cj.open_dataset(lab.dataset).compact()
    cj.open_dataset(lab.dataset).undo()

    assert versions(lab) == [[1, 2], [1, 2, 3], [1, 3, 4], [1, 3, 4], [1, 2, 3]]
    assert [read(lab.dataset / "events", number).column_names for number in (0, 1)] == [
        ["id", "note"],
        ["id", "note", "size"],
    ]
    assert DeltaTable(lab.dataset / "events").transaction_version("cdm_jsonl") == 6
    compaction = (lab.dataset / "events/_delta_log" / f"{3:020}.json").read_text()
    assert '"dataChange": false' in compaction and '"dataChange": true' not in compaction


def test_ncbi_records_read_back_exactly(tmp_path):
    source = REPO / "specs/pipelines/jsonlines_jsonschema/presets/ncbi_datasets/01_valid_and_filtered/input"
    settings = cj.NcbiDatasetsSettings(input_dir=source, output_dir=tmp_path, loader_file_format="delta")
    result = cj.run_jsonlines_pipeline(settings)

    assert len(result.row_counts) == 2
    assert_readers_agree(result.location, cj.open_dataset(result.location))


def test_nested_fields_may_come_and_go(lab):
    for number, field in enumerate(["a", "b"]):
        inner = lab.schema(**{field: "integer"}) | {"required": [field]}
        del inner["$schema"]
        lab.schemas = {"events": lab.schema(id="integer", one=inner, many={"type": "array", "items": inner})}
        lab.put(f"events/{number}.jsonl", {"id": number, "one": {field: 1}, "many": [{field: 2}]}, 9)
        lab.run()

    assert_readers_agree(lab.dataset, cj.open_dataset(lab.dataset))


VALUES = {
    "pa.int8()": ([-128, 127], None),
    "pa.int64()": ([-(2**63), 2**53 + 1, 2**63 - 1], None),
    "pa.float32()": ([0.10000000149011612, 16777216.0], None),
    "pa.float64()": ([-0.0, 0.1, 1e300], None),
    "pa.bool_()": ([False, True], None),
    "pa.string()": (["", "a" * 100 + "b", "é" * 100, "\U0010ffff" * 40], None),
    "pa.large_string()": (["a", "b"], None),
    "pa.date32()": (["0001-01-01", "1969-12-31", "9999-12-31"], date.fromisoformat),
    "pa.timestamp('us', 'UTC')": (
        ["1969-12-31T23:59:59.999999Z", "2024-01-01T00:00:00.000001Z"],
        datetime.fromisoformat,
    ),
    "pa.timestamp('us')": (["2024-01-01T00:00:00.000999", "9999-12-31T23:59:59.999999"], datetime.fromisoformat),
    "pa.decimal128(38, 2)": ([1, 10**35 + 1], Decimal),
    "pa.decimal128(5, 1)": ([1, 9999], Decimal),
}


@pytest.mark.parametrize("kind", VALUES)
def test_no_statistic_hides_a_row(lab, kind):
    values, parse = VALUES[kind]
    lab.schemas = {"events": lab.schema(id="integer")}
    lab.hooks(f"OUTPUT_SCHEMAS = {{'events': pa.schema({{'v': {kind}, 'in': pa.struct({{'v': {kind}}})}})}}")
    for number, value in enumerate([*values, None]):
        lab.put(f"events/{number}.jsonl", {"v": value, "in": {"v": value}})
        assert lab.run().counts["loaded"] == 1

    location = str(lab.dataset / "events")
    arrow, frame = DeltaTable(location).to_pyarrow_dataset(), pl.scan_delta(location)
    for value in map(parse or (lambda same: same), values):
        for path in (["v"], ["in", "v"]):
            is_equal = pc.field(*path) == pa.scalar(value, arrow.schema.field("v").type)
            assert arrow.to_table(filter=is_equal, use_threads=False)["v"].to_pylist() == [value]
        assert frame.filter(pl.col("v") == value).collect()["v"].to_list() == [value]
    assert frame.filter(pl.col("v").is_null()).collect().height == read(location, where="v is null").num_rows == 1


def test_statistics_let_readers_skip_parts_but_not_a_nan(lab):
    lab.hooks("""
        OUTPUT_SCHEMAS = {"events": pa.schema({"tags": pa.list_(pa.string()), "id": pa.int64(), "x": pa.float64()})}
        TABLE_TRANSFORMS = {"events": cj.batch_transform(lambda batch: {"events": pa.table(
            {"id": batch["id"], "x": [float("nan") if id == 4 else 1.0 for id in batch["id"].to_pylist()]}
        )})}
    """)
    for name, records in [("a", [1, 2]), ("b", [3, 4])]:
        lab.put(f"events/{name}.jsonl", *records)
        lab.run()

    files = pa.table(DeltaTable(lab.dataset / "events").get_add_actions(flatten=True)).sort_by("min.id").to_pydict()
    assert (files["num_records"], files["min.id"], files["max.id"]) == ([2, 2], [1, 3], [2, 4])
    assert (files["max.x"], files["null_count.x"]) == ([1.0, None], [0, 0])
    [nan] = pl.scan_delta(str(lab.dataset / "events")).filter(pl.col("x") > 5).collect()["x"]
    assert math.isnan(nan)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("'n': pa.uint64()", "'/n' of 'events': it has no type for uint64"),
        ("'n': pa.list_(pa.timestamp('ns', 'UTC'))", r"'/n/\*' of 'events': it has no type for timestamp\[ns"),
        ("'n': pa.time64('us')", "no type for time64"),
        ("'n': pa.struct({'a b': pa.int64()})", "'/n/a b' of 'events': a name cannot"),
        ("'n': pa.int64(), 'N': pa.int64()", "differs from 'n' only in case"),
    ],
)
def test_what_delta_cannot_hold_is_refused_with_the_settings(lab, column, message):
    lab.hooks(f"OUTPUT_SCHEMAS = {{'events': pa.schema({{{column}}})}}")
    with pytest.raises(ValueError, match=message):
        lab.settings()


def test_a_name_that_only_the_data_shows_is_refused_before_the_commit(lab):
    lab.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [{'a=b': 1}]}}")
    lab.put("events/a.jsonl", 1)
    with pytest.raises(cj.PipelineError, match="Delta cannot hold the column '/a=b'"):
        lab.run()
    assert not lab.dataset.exists()


def test_a_parquet_dataset_becomes_delta_and_stays_so(project):
    project.put("events/a.jsonl", 1, "{")
    project.run()
    result = project.run(loader_file_format="delta")
    assert (result.counts["lines"], result.outdated_files, ids(project)) == (0, 0, [1])
    assert_readers_agree(project.dataset, cj.open_dataset(project.dataset))

    project.put("events/a.jsonl", 2)
    project.run(on_changed_file="replace")
    assert versions(project) == [[1], [2]]
    assert read(project.dataset / "_rejected").num_rows == 0
    with pytest.raises(cj.PipelineError, match="'events' would be JSON Lines"):
        project.run(loader_file_format="jsonl", write_disposition="replace")

    for log in project.dataset.glob("*/_delta_log"):
        shutil.rmtree(log)
    project.run()
    assert pl.read_parquet(project.dataset / "events/*.parquet")["id"].to_list() == [2]


def test_retired_parts_are_deleted_in_their_time(lab):
    for number in (1, 2):
        lab.put("events/a.jsonl", number)
        lab.run(on_changed_file="replace")
    assert len(list(lab.dataset.glob("events/*.parquet"))) == 2
    lab.run(keep_retired_days=0)
    assert (len(list(lab.dataset.glob("events/*.parquet"))), ids(lab)) == (1, [2])


def test_checkpoints_stand_in_for_the_versions_before_them(lab):
    for number in range(13):
        lab.put(f"events/{number}.jsonl", number)
        lab.run()
        for old in range(10) if number == 11 else ():
            (lab.dataset / "events/_delta_log" / f"{old:020}.json").unlink()

    assert ids(lab) == list(range(13))
    assert len(pl.scan_delta(str(lab.dataset / "events")).filter(pl.col("id") == 3).collect()) == 1


def test_a_vacuum_or_a_description_does_no_harm(lab):
    for number in (1, 2):
        lab.put("events/a.jsonl", number)
        lab.run(on_changed_file="replace")
    table = DeltaTable(lab.dataset / "events")
    table.alter.set_table_description("Ours")
    table.alter.set_column_metadata("id", {"comment": "The key"})
    assert len(table.vacuum(0, dry_run=False, enforce_retention_duration=False)) == 1
    lab.schemas = {"events": lab.schema(id="integer", size="number")}
    lab.put("events/b.jsonl", 3)

    assert (lab.run().status, ids(lab)) == ("completed", [2, 3])
    assert DeltaTable(lab.dataset / "events").metadata().description == "Ours"
    assert DeltaTable(lab.dataset / "events").schema().fields[0].metadata == {"comment": "The key"}


def test_a_log_that_is_ahead_of_the_commits_is_refused(lab):
    for number in (1, 2):
        lab.put(f"events/{number}.jsonl", number)
        lab.run()
    for path in lab.dataset.glob("*/00000002-*"):
        path.unlink()
    with pytest.raises(cj.PipelineError, match="shows a load that _load_info does not have"):
        lab.run()
    shutil.rmtree(lab.dataset / "events/_delta_log")
    lab.run()
    assert ids(lab) == [1, 2]


@pytest.mark.parametrize("change", ["delete", "append"])
def test_rows_that_another_program_changed_are_not_put_back(lab, change):
    lab.put("events/a.jsonl", 1)
    lab.run()
    if change == "delete":
        DeltaTable(lab.dataset / "events").delete()
    else:
        write_deltalake(lab.dataset / "events", pa.table({"id": [2], "note": ["x"]}), mode="append")
    before = ids(lab)

    with pytest.raises(cj.PipelineError, match=r"changed by another program|no run recorded writing"):
        lab.run()
    assert ids(lab) == before


@pytest.mark.parametrize("is_first", [True, False])
def test_a_kill_at_any_step_leaves_old_rows_or_new_and_the_next_run_catches_up(lab, killer, is_first):
    lab.put("events/a.jsonl", 1, "{")
    if not is_first:
        lab.run()
    lab.output.mkdir(exist_ok=True)
    shutil.copytree(lab.output, lab.root / "before")
    lab.put("events/a.jsonl", 2, "[")
    lab.options["on_changed_file"] = "replace"
    has_lagged = False
    for step in itertools.count():
        shutil.rmtree(lab.output)
        shutil.copytree(lab.root / "before", lab.output)
        if not killer.run(lab.values(), step, lab.dataset):
            break
        seen = ids(lab) if list(lab.dataset.glob("events/_delta_log/*")) else None
        assert seen in ([2], None if is_first else [1])
        result = lab.run()
        has_lagged |= seen != [2] and not result.ingested_files
        assert versions(lab) == ([[2]] if is_first else [[1], [2]])
        assert read(lab.dataset / "_rejected")["raw_record"].to_pylist() == ["["]
    assert has_lagged


def test_a_log_that_cannot_be_written_is_reported_and_caught_up(lab, bucket, proxy):
    lab.options |= {"output_dir": f"{bucket.url}/out", "storage_options": bucket.options(proxy.port)}
    lab.put("events/a.jsonl", 1)
    proxy.cut("PUT", "_delta_log", "request", 0)
    result = lab.run()
    assert (result.exit_code, result.report["load_errors"]) == (3, result.load_errors)
    assert "a Delta log lacks it" in str(result) and bucket.secret not in str(result)

    proxy.allowance = lambda head: None
    assert lab.run().status == "completed"
    assert read(f"{bucket.url}/out/lab/events", options=bucket.delta_options())["id"].to_pylist() == [1]


def test_a_run_that_a_rival_overtakes_does_not_take_the_log_back(lab, bucket, proxy):
    lab.options["output_dir"] = f"{bucket.url}/out"
    lab.put("events/first.jsonl", 0)
    lab.run(storage_options=bucket.options())
    lab.put("events/a.jsonl", 1)

    def rival():
        lab.put("events/b.jsonl", 2)
        lab.run(storage_options=bucket.options())

    pending = [rival]
    proxy.allowance = lambda head: (
        (head.startswith("PUT") and "_delta_log" in head and pending and pending.pop()()) or None
    )
    assert lab.run(storage_options=bucket.options(proxy.port)).load_errors == []
    found = [read(f"{bucket.url}/out/lab/events", number, options=bucket.delta_options()) for number in (1, 2, None)]
    assert [sorted(rows["id"].to_pylist()) for rows in found] == [[0, 1], [0, 1, 2], [0, 1, 2]]


def test_the_extra_is_named(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"cdm_jsonl\[delta\]"):
        lab.settings()


def test_the_oldest_deltalake_writes_and_reads_them_without_dlt(lab):
    for number in range(12):
        lab.put(f"events/{number}.jsonl", number)
    program = f"""
import os, sys, cdm_jsonl as cj, deltalake, polars
for number in range(12):
    cj.run_jsonlines_pipeline(cj.JsonlJsonschemaIngestSettings(
        input_dir="in", output_dir="out", dataset_name="lab", entity_schemas={lab.schemas!r},
        loader_file_format="delta", file_glob=f"{{number}}.jsonl",
    ))
cj.open_dataset("out/lab").compact()
print(deltalake.__version__[:3], "dlt" in sys.modules, polars.read_delta("out/lab/events")["id"].sum())
"""
    environment = os.environ | {"PYTHONPATH": str(Path(sys.prefix, "old-readers"))}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=lab.root, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == ["1.5", "False", "66"], done.stderr
    assert ids(lab) == list(range(12))
