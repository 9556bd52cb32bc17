"""The pipeline on a Spark cluster. Executors run the engine on their shares and write parts; the driver commits once.

Only file names, the tasks' summaries and the hashes of unique keys pass through the JVM.
"""

import pickle
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from cdm_jsonl.errors import PipelineError, needs_extra
from cdm_jsonl.files.archives import is_local_folder
from cdm_jsonl.files.temporary import temporary_folder
from cdm_jsonl.files.urls import Redactor, is_url
from cdm_jsonl.pipeline.discovery import InputFile, map_on_threads
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.runner import Run
from cdm_jsonl.pipeline.settings import plan_for
from cdm_jsonl.pipeline.work import Target, Work, prepare_files, process_files
from cdm_jsonl.spark.exchange import Exchange
from cdm_jsonl.spark.shares import Done, cut, join, runs, share_out, slice_counts

with needs_extra("spark", "cdm_jsonl.spark"):
    from py4j.protocol import Py4JError  # type: ignore[import-untyped]
    from pyspark.errors import PySparkException
    from pyspark.sql import DataFrame, SparkSession, Window
    from pyspark.sql import functions as sql

__all__ = ["run_jsonlines_pipeline"]

_SHARE_BYTES = 2**30
_KEY_BYTES = 16
_KEYS_PER_BATCH = 2**20
# In place of an entity: the "key" is a file whose keys could not be read, which must therefore not be loaded.
_FAILED_FILE = -1


def run_jsonlines_pipeline(settings: object, spark: SparkSession, *, partitions: int | None = None) -> PipelineResult:
    """As `cdm_jsonl.run_jsonlines_pipeline`, with the same rows and report, and the files spread over executors.

    Executors need this package and the user's modules, and must see `input_dir` and `output_dir` as the driver does.
    `partitions` is the most tasks to make. The default is Spark's parallelism, or one for each GiB if that is more.
    """
    if partitions is not None and partitions < 1:
        raise ValueError(f"partitions must be at least 1, not {partitions}")
    with ExitStack() as until_published:

        def work_on_executors(plan: Plan, files: Sequence[InputFile], scratch: Path, target: Target) -> Work:
            if not files:
                return process_files(plan, files, scratch, target)
            try:
                size = sum(file.size or 0 for file in files)
                count = partitions or max(_parallelism(spark), size // _SHARE_BYTES)
                threads = plan.options["threads"] or int(spark.conf.get("spark.task.cpus", "1") or 1)
                plan = plan.with_options({"threads": threads})
                exchange = until_published.enter_context(Exchange.open(plan, scratch))
                files = _with_slices(spark, exchange, _pinned(plan, files, count), count)
                tasks = _Tasks(plan, share_out(files, count), exchange, exchange.share_keys(target))
                work = join(tasks.run(spark), lambda failed: tasks.process([failed], ()))
            except (Py4JError, PySparkException) as error:
                urls = plan.settings.input_dir, str(plan.settings.output_dir)
                redactor = Redactor(plan.options["storage_options"], *urls)
                raise PipelineError(f"The Spark job failed: {redactor.describe(error)}") from None
            work.parts = exchange.receive(work.parts, scratch)
            return work

        return Run(plan_for(settings)).execute(work_on_executors)


def _parallelism(spark: SparkSession) -> int:
    """Asked as a query, because a Spark Connect session has no `sparkContext`."""
    return spark.range(2**16).select(sql.spark_partition_id()).distinct().count()


def _pinned(plan: Plan, files: Sequence[InputFile], tasks: int) -> list[InputFile]:
    """A file that several tasks read must be the same in each. A pre-processor may change its own."""
    folder, large = plan.open(plan.settings.input_dir), slice_counts(plan, files, tasks)
    keyed = plan.settings.unique_keys.keys() - plan.preprocessors.keys()
    return map_on_threads(lambda file: file.pinned(folder) if file in large or file.table in keyed else file, files, 8)


def _with_slices(spark: SparkSession, exchange: Exchange, files: Sequence[InputFile], tasks: int) -> list[InputFile]:
    """A task counts and hashes each large file first, so that its slices know their line numbers."""
    large = list(slice_counts(exchange.plan, files, tasks).items())
    if not large:
        return list(files)
    orders = spark.range(len(large), numPartitions=len(large))
    done = orders.mapInArrow(partial(_cut_files, exchange, large), "id long, slices binary").collect()
    slices = {large[row.id][0]: pickle.loads(row.slices) for row in done}
    return [piece for file in files for piece in slices.get(file, [file])]


def _cut_files(
    exchange: Exchange, large: Sequence[tuple[InputFile, int]], orders: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    _require_folders(exchange)
    plan = exchange.plan
    folder = plan.open(plan.settings.input_dir)
    for index in (index for batch in orders for index in batch["id"].to_pylist()):
        file, count = large[index]
        survey = plan.job.survey(file.source(folder))
        yield pa.record_batch({"id": [index], "slices": [pickle.dumps(cut(file, count, survey))]})


def _keys_by_share(orders: Iterable[pa.RecordBatch]) -> dict[int, dict[int, list[bytes]]]:
    """Each share's keys, by entity. A row with no key only orders its share."""
    found: dict[int, dict[int, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    for row in (row for batch in orders for row in batch.to_pylist()):
        keys = found[row["share"]]
        if row.get("key") is not None:
            keys[row["entity"]].append(row["key"])
    return found


def _key_rows(share: int, entity: int, keys: pa.Array) -> pa.RecordBatch:
    shares, entities = (pa.repeat(pa.scalar(number, pa.int32()), len(keys)) for number in (share, entity))
    return pa.record_batch({"share": shares, "entity": entities, "key": keys})


@dataclass
class _Tasks:
    """Made on the driver and pickled. `hash_keys` and `load` run on executors, one task for each share."""

    plan: Plan
    shares: list[list[InputFile]]
    exchange: Exchange
    target: Target

    def run(self, spark: SparkSession) -> list[Done]:
        count = len(self.shares)
        orders = spark.range(count, numPartitions=count).select(sql.col("id").cast("int").alias("share"))
        if self.plan.settings.unique_keys:
            orders = orders.unionByName(self._shared_keys(orders), allowMissingColumns=True)
            orders = orders.repartitionById(count, "share")
        # Spark gives the result of one attempt at each task. The parts of any other are never published.
        done = orders.mapInArrow(self.load, "share int, work binary").collect()
        return [each for row in sorted(done, key=lambda row: row.share) for each in pickle.loads(row.work)]

    def _shared_keys(self, orders: DataFrame) -> DataFrame:
        """Each key that several records have, once for each share that holds one of them."""
        keys = orders.mapInArrow(self.hash_keys, "share int, entity int, key binary")
        records = sql.count("*").over(Window.partitionBy("entity", "key"))
        wanted = f"records > 1 or entity = {_FAILED_FILE}"
        return keys.withColumn("records", records).where(wanted).drop("records").distinct()

    def hash_keys(self, orders: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        settings = self.plan.settings
        _require_folders(self.exchange)
        folder = self.plan.open(settings.input_dir)
        for share in (share for batch in orders for share in batch["share"].to_pylist()):
            files = [file for file in self.shares[share] if file.table in settings.unique_keys]
            prepared = prepare_files(self.plan, folder, files)
            found = self.plan.job.keys([file.source for file in prepared])
            for index, error in found["failures"]:
                if not prepared[index].failed:  # a pre-processor is asked again
                    yield _key_rows(share, _FAILED_FILE, pa.array([pickle.dumps((prepared[index].file, error))]))
            for entity, packed in enumerate(found["hashes"]):
                count = len(packed) // _KEY_BYTES
                keys = pa.Array.from_buffers(pa.binary(_KEY_BYTES), count, [None, pa.py_buffer(packed)])
                for start in range(0, count, _KEYS_PER_BATCH):
                    yield _key_rows(share, entity, keys.slice(start, _KEYS_PER_BATCH).cast(pa.binary()))

    def load(self, orders: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _require_folders(self.exchange)
        for share, keys in _keys_by_share(orders).items():
            failed = dict(map(pickle.loads, keys[_FAILED_FILE]))
            files = [file._replace(error=failed.get(file, file.error)) for file in self.shares[share]]
            shared = [b"".join(keys[entity]) for entity in range(len(self.plan.entities))]
            done = [(sliced and sliced._replace(error=None), self.process(run, shared)) for sliced, run in runs(files)]
            yield pa.record_batch({"share": pa.array([share], pa.int32()), "work": [pickle.dumps(done)]})

    def process(self, files: Sequence[InputFile], shared_keys: Sequence[bytes]) -> Work:
        with temporary_folder() as scratch:
            work = process_files(self.plan, files, scratch, self.target, shared_keys=shared_keys)
            work.parts = self.exchange.send(work.parts, attempt=secrets.token_hex(8))
        return work


def _require_folders(exchange: Exchange) -> None:
    """Otherwise every file would seem to have failed, or the parts would go where the driver cannot find them."""
    input_dir = exchange.plan.settings.input_dir
    if not is_url(input_dir) and not is_local_folder(Path(input_dir)):
        raise PipelineError(f"An executor cannot see {input_dir}. Use a shared disk or a URL.")
    exchange.require_shared()
