"""`cdm_jsonl.spark` in `local[2]`. A local run is the reference."""

import gzip
import json
import random
from functools import partial

import pyarrow.parquet as pq
import pytest
import yaml

import cdm_jsonl as cj
from integration.delta_readers import DeltaFeed
from manual import NEEDS_SERVERS, blocks, copy_examples, run_block
from pipeline.feed_model import Feed

RETRIED = """
    import os
    from pyspark import TaskContext

    def fail_once(record):
        if record["id"] == 2 and TaskContext.get().attemptNumber() == 0:
            open(__file__ + ".failed", "x").close()
            os._exit(1)
        return {"events": [record]}

    TABLE_TRANSFORMS = {"events": fail_once}
"""


# PySpark leaves the socket of each `collect` for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings(
    "ignore:unclosed <socket:ResourceWarning", "ignore:PySpark does not yet fully support pandas:FutureWarning"
)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    options = {
        "spark.master": "local[2,2]",  # two cores, and two attempts at each task
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.config(map=options).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def run_on_spark(project, spark):
    from cdm_jsonl.spark import run_jsonlines_pipeline

    return lambda partitions=None, **options: run_jsonlines_pipeline(
        project.settings(**options), spark, partitions=partitions
    )


@pytest.fixture
def messy(project):
    """Two entities, a table with no schema, and every kind of trouble, spread over files at random."""
    generator = random.Random(6)
    project.schemas = {
        "events": project.schema(id="integer", note="string") | {"required": ["id", "note"]},
        "sites": project.schema(id="integer"),
    }
    project.hooks("""
        TABLE_TRANSFORMS = {"sites": lambda record: {"places": [record | {"share": 7 / (record["id"] % 50)}]}}
    """)
    for number in range(12):
        lines = []
        for _ in range(generator.randrange(60)):
            good = {"id": generator.randrange(600), "note": "n"}
            odd = ["", "{", {}, {"id": "x"}, good | {"note": 1}, good | {f"extra{generator.randrange(4)}": 1}]
            lines.append(generator.choice([good] * 8 + odd))
        project.put(f"{'sites' if number % 3 == 0 else 'events'}/{number}.jsonl", *lines)
    project.put_bytes("events/5x.jsonl.gz", gzip.compress(project.lines(*range(600)))[:-9])
    return project


def comparable(report):
    report = yaml.safe_load(report)
    return json.dumps(
        {key: report[key] for key in report if key not in {"started", "finished", "load_ids", "location"}}
    )


def assert_same(result, local):
    assert (result.files, result.causes, result.undeclared) == (local.files, local.causes, local.undeclared)
    assert dict(result.tables) == dict(local.tables)
    assert result.errors == local.errors


@pytest.mark.parametrize(
    ("partitions", "options"),
    [
        (None, {}),
        (5, {"unique_keys": {"events": ["id"], "sites": ["id"]}, "provenance": True}),
        (3, {"loader_file_format": "jsonl"}),
        (3, {"max_rejected": 0}),
    ],
)
def test_rows_and_report_equal_those_of_a_local_run(messy, run_on_spark, partitions, options):
    local = messy.run(output_dir=messy.root / "local", **options)

    result = run_on_spark(partitions, **options)

    assert_same(result, local)
    assert comparable((messy.output / "report.txt").read_text()) == comparable(
        (messy.root / "local" / "report.txt").read_text()
    )
    assert cj.open_dataset(messy.dataset).load_info["status"].to_pylist() == [local.status]
    assert {path.name for path in messy.output.glob("**/.*/*")} <= {"keys"}


@pytest.fixture
def large(project):
    """Between two small files, one of 50 MB with bad lines and a repeated key."""
    lines = [f'{{"id": {number}, "note": "{"n" * (number % 2000)}"}}' for number in range(50_000)]
    lines[7::9001] = ["{", "", '{"id": "x"}', '{"id": 3}', "[]", '{"id": 49999}']
    project.put("events/a.jsonl", -1)
    project.put_bytes("events/b.jsonl", "\r\n".join(lines).encode())
    project.put("events/c.jsonl", -2)
    return project


@pytest.mark.parametrize("options", [{"provenance": True}, {"unique_keys": {"events": ["id"]}}])
def test_a_large_plain_file_is_split_among_tasks(large, run_on_spark, options):
    local = large.run(output_dir=large.root / "local", **options)

    result = run_on_spark(3, **options)

    assert_same(result, local)
    assert len(cj.open_dataset(large.dataset).paths("events")) == 5
    assert large.run(**options).already_loaded == ["events/a.jsonl", "events/b.jsonl", "events/c.jsonl"]


def test_a_large_file_in_object_storage_is_split_too(large, run_on_spark, bucket):
    local = large.run(output_dir=large.root / "local")

    result = run_on_spark(2, input_dir=bucket.upload(large.input, "in"), storage_options=bucket.options())

    assert_same(result, local)
    assert len(cj.open_dataset(large.dataset).paths("events")) == 4


def test_no_slice_is_kept_of_a_file_that_fails_in_another(large, run_on_spark):
    large.hooks(f"""
        import os

        def shorten(record):
            if record["id"] == 0:
                os.truncate({str(large.input / "events" / "b.jsonl")!r}, 40_000_000)
            return {{"events": [record]}}

        TABLE_TRANSFORMS = {{"events": shorten}}
    """)

    result = run_on_spark(3)  # on two cores, so the last slice starts after the first has

    assert (result.status, large.ids()) == ("completed with errors", [-1, -2])
    (detail,) = result.rejected["error_detail"].to_pylist()
    assert detail.startswith("Cannot read events/b.jsonl: it changed while it was being read")


def test_keys_are_unique_across_partitions(project, run_on_spark):
    project.put("events/a.jsonl", 1, 2)
    project.put("events/b.jsonl", 3, 4, 4)
    project.put("events/c.jsonl", {"id": 1.0}, 5)

    result = run_on_spark(3, unique_keys={"events": ["id"]})

    assert project.ids() == [2, 3, 5]
    assert result.errors["code"].to_pylist() == ["duplicate_id"] * 4
    assert len(cj.open_dataset(project.dataset).paths("events")) == 3


def test_a_file_whose_keys_could_not_be_read_is_not_loaded(project, run_on_spark):
    project.hooks("""
    import gzip, pathlib

    def whole_on_second_try(item):
        path, tried = pathlib.Path(item.local_file_path), pathlib.Path(__file__ + ".tried")
        if path.name == "b.jsonl":
            path.write_bytes(gzip.compress(b'{"id": 1}')[: None if tried.exists() else -4])
            tried.touch()
        return item

    FILE_PREPROCESSORS = [whole_on_second_try]
    """)
    project.put("events/a.jsonl", 1, 2)
    project.put("events/b.jsonl", 1)

    result = run_on_spark(2, unique_keys={"events": ["id"]})

    assert (result.status, project.ids()) == ("completed with errors", [1, 2])
    assert result.errors["code"].to_pylist() == ["file"]


def test_a_task_that_dies_once_doubles_nothing(project, run_on_spark):
    project.hooks(RETRIED + '    OUTPUT_SCHEMAS = {"events": pa.schema({"id": pa.int64()})}')
    project.put("events/a.jsonl", 0, "{", 1, 2)
    project.put("events/b.jsonl", 3)

    result = run_on_spark()

    assert (project.root / "hooks.py.failed").exists()
    assert (result.status, project.ids(), result.rejected.num_rows) == ("completed", [0, 1, 2, 3], 1)


def test_a_task_that_dies_after_handing_in_its_parts_doubles_nothing(project, run_on_spark):
    project.hooks("""
        import os
        from pyspark import TaskContext
        from cdm_jsonl.spark.exchange import Exchange

        def arm(item, send=Exchange.send):
            def send_and_die(*arguments, **keywords):
                send(*arguments, **keywords)
                open(__file__ + ".failed", "x").close()
                os._exit(1)

            if item["file_name"] == "a.jsonl" and TaskContext.get().attemptNumber() == 0:
                Exchange.send = send_and_die
            return item

        FILE_PREPROCESSORS = [arm]
    """)
    project.put("events/a.jsonl", 1, 2)
    project.put("events/b.jsonl", 3)

    run_on_spark()

    assert (project.root / "hooks.py.failed").exists()
    assert pq.read_table(project.dataset / "events")["id"].to_pylist() == [1, 2, 3]


def test_a_job_that_fails_publishes_nothing(project, run_on_spark):
    project.hooks("import os\nFILE_PREPROCESSORS = [lambda item: os._exit(1) if 'b' in item['file_name'] else item]")
    project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", 2)

    with pytest.raises(cj.PipelineError, match=r"The Spark job failed: .*exited unexpectedly") as raised:
        run_on_spark()

    assert len(str(raised.value)) < 1500
    assert project.report()["status"] == "error"
    assert [path.name for path in project.output.iterdir()] == ["report.txt"]


def test_an_output_that_executors_cannot_see_is_an_error(project, run_on_spark):
    project.put("events/a.jsonl", 1)

    with pytest.raises(cj.PipelineError, match="An executor cannot see the driver's output_dir"):
        run_on_spark(output_dir="memory://only-in-the-driver")


def test_a_second_run_skips_what_the_first_loaded(project, run_on_spark):
    project.put("events/a.jsonl", 1)
    run_on_spark()
    assert run_on_spark().already_loaded == ["events/a.jsonl"]
    project.put("events/b.jsonl", 2)
    project.run()

    assert project.ids() == [1, 2]


def test_tasks_may_differ_in_the_columns_of_a_batch_transform(project, run_on_spark):
    project.hooks("""
        rename = cj.batch_transform(lambda batch: {"made": pa.record_batch({f"c{batch['id'][0]}": batch["id"]})})
        TABLE_TRANSFORMS = {"events": rename}
    """)
    project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", 2)

    run_on_spark()

    assert project.rows("made") == [{"c1": 1, "c2": None}, {"c1": None, "c2": 2}]


def test_on_object_storage_parts_do_not_pass_through_the_driver(messy, run_on_spark, bucket, proxy):
    local = messy.run()
    urls = {"input_dir": bucket.upload(messy.input, "in"), "output_dir": f"{bucket.url}/out"}

    result = run_on_spark(3, **urls, storage_options=bucket.options(proxy.port))

    assert_same(result, local)
    assert comparable(bucket.read("out/report.txt")) == comparable((messy.output / "report.txt").read_text())
    publications = [head for head in proxy.requests if head.startswith(f"PUT /{bucket.name}/out/lab/events/")]
    assert len(publications) > 1 and all("x-amz-copy-source" in head.lower() for head in publications)
    assert not [name for name in bucket.names("out") if "/." in name]


@pytest.mark.parametrize("exchange", ["folder", "s3"])
def test_dlt_publishes_what_executors_wrote(project, run_on_spark, destination, bucket, exchange):
    project.schemas = {"events": project.schema(eventId="integer")}
    project.put("events/a.jsonl", {"eventId": 1})
    project.put("events/b.jsonl", {"eventId": 2})
    if exchange == "s3":
        project.options |= {"output_dir": f"{bucket.url}/out", "storage_options": bucket.options()}

    project.options |= destination("filesystem", bucket_url=project.root / "lake")
    project.options["unique_keys"] = {"events": ["eventId"]}

    result = run_on_spark()

    assert sorted(pq.read_table(project.root / "lake" / "lab" / "events")["event_id"].to_pylist()) == [1, 2]
    assert result.tables["events"]["event_id"].to_pylist() == [1, 2]

    project.put("events/c.jsonl", {"eventId": 2}, {"eventId": 3})
    result = run_on_spark()
    assert (result.ingested_files, result.counts["rejected"]) == (["events/c.jsonl"], 1)
    assert sorted(pq.read_table(project.root / "lake" / "lab" / "events")["event_id"].to_pylist()) == [1, 2, 3]


def test_spark_reads_the_tables_back(project, run_on_spark, spark):
    taxa = {"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}}}}
    project.schemas = {
        "events": project.schema(
            id="integer",
            day={"type": "string", "format": "date"},
            taxa=taxa,
            depths={"type": "object", "additionalProperties": {"type": "number"}},
        )
    }
    project.put("events/a.jsonl", {"id": 1, "day": "2024-02-29", "taxa": [{"name": "é"}], "depths": {"a": 0.5}}, "{")
    project.put("events/b.jsonl", 2, {"id": "x"})
    result = run_on_spark()

    for table, order in {"events": "id", "_rejected": "source_file"}.items():
        rows = spark.read.parquet(str(project.dataset / table)).orderBy(order).collect()
        assert [row.asDict(recursive=True) for row in rows] == result.tables[table].to_pylist(maps_as_pydicts="strict")
    assert spark.read.parquet(str(project.dataset / "_load_info")).first().loads_ids == result.loads_ids


def test_the_manuals_examples_of_dlt_object_storage_and_spark(spark, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_examples(tmp_path)
    bucket.fs.mkdir("raw")
    bucket.fs.mkdir("lake")
    for path in (tmp_path / "soil" / "input").glob("*/*.jsonl"):
        bucket.fs.pipe_file(f"raw/soil/{path.parent.name}/{path.name}.gz", gzip.compress(path.read_bytes()))
    namespace = {"cj": cj, "spark": spark, **bucket.options()}
    for language, code in blocks(NEEDS_SERVERS):
        run_block(language, code, namespace)

    assert pq.read_table(tmp_path / "lake" / "soil" / "samples").num_rows == 4
    assert cj.open_dataset("s3://lake/soil", namespace["options"])["samples"].num_rows == 4
    assert namespace["rejected"].count() == 4


@pytest.mark.parametrize(("seed", "is_on_minio"), [(6, False), (3, True), (2, True)])
def test_a_random_fortnight(tmp_path, spark, bucket, seed, is_on_minio):
    from cdm_jsonl.spark import run_jsonlines_pipeline

    place = {"root": bucket.url, "storage_options": bucket.options()} if is_on_minio else {}
    Feed(seed, tmp_path, run=lambda settings: run_jsonlines_pipeline(settings, spark), **place).play(14)


@pytest.mark.parametrize("is_on_minio", [False, True])
def test_a_random_week_of_delta_tables(tmp_path, spark, bucket, is_on_minio):
    from cdm_jsonl.spark import run_jsonlines_pipeline

    place = {"root": bucket.url, "storage_options": bucket.options(), "delta_options": bucket.delta_options()}
    DeltaFeed(1, tmp_path, run=partial(run_jsonlines_pipeline, spark=spark), **place if is_on_minio else {}).play(7)


def test_a_file_that_was_loaded_in_slices_can_grow_and_be_swapped(project, run_on_spark):
    line = project.lines({"id": 1, "note": "x" * 1000})
    project.put("events/a.jsonl", 0)
    project.put_bytes("events/b.jsonl", line * 40_000 + b'{"id"')
    assert len(run_on_spark(partitions=2).tables["events"]) == 40_001
    project.put_bytes("events/b.jsonl", line * 40_000 + b'{"id": 2}\n')
    assert project.run().counts["lines"] == 1
    project.put("events/b.jsonl", 3)
    run_on_spark(on_changed_file="replace")
    assert (project.ids(), list(cj.open_dataset(project.dataset))) == ([0, 3], ["events"])


def test_conversions_and_partition_folders(project, run_on_spark):
    project.put("events/day=1/a.jsonl", {"id": "1", "note": "5"})
    project.put("events/b.jsonl", {"id": "2"})
    result = run_on_spark(2, coerce=True, column_types={"events": {"note": "int8"}})
    assert project.rows() == [{"id": 2, "note": None, "day": None}, {"id": 1, "note": 5, "day": "1"}]
    assert result.converted == {"/id": 2, "/note": 1}
