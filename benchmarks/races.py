"""What is compared with what, and the target for each comparison."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from benchmarks.inputs import Input

# For time, the ratio is the rival's over ours and a target is a floor. For the others it is ours over the rival's
# and a target is a ceiling.
Metric = Literal["seconds", "scan_seconds", "peak_bytes", "output_bytes", "serial_percent"]

_TOOLS = ("DuckDB", "DataFusion", "ClickHouse", "pyarrow", "Polars")


@dataclass(frozen=True)
class Run:
    """One job on one input. Races that name the same run share its measurements."""

    label: str
    job: str  # `module.function` under contenders/
    input: Input
    options: str = "{}"  # JSON
    fraction: float = 1  # a slow job reads only this much of the input, and its time is scaled up

    @property
    def is_ours(self) -> bool:
        return "cdm_jsonl" in self.job

    @property
    def reads(self) -> Input:
        return replace(self.input, share=self.input.share * self.fraction)


@dataclass(frozen=True)
class Race:
    name: str
    ours: Run
    rivals: tuple[Run, ...]  # the best of them counts; with none, the target is in MB or percent
    target: float | None = None
    metric: Metric = "seconds"

    @property
    def runs(self) -> tuple[Run, ...]:
        return (self.ours, *self.rivals)

    @property
    def is_timed(self) -> bool:
        return self.metric in ("seconds", "scan_seconds")


def _ours(job: str, source: Input, label: str | None = None, **options: Any) -> Run:
    return Run(label or job, f"cdm_jsonl.{job}", source, json.dumps(options))


def _pyarrow_file(source: Input) -> Run:
    return Run("pyarrow", "pyarrow.convert_in_memory", source)


def _writers(source: Input, **options: Any) -> tuple[Run, ...]:
    jobs = [
        ("DuckDB", "convert"),
        ("DataFusion", "convert"),
        ("ClickHouse", "convert"),
        ("pyarrow", "convert_streaming"),
        ("pyarrow", "convert_in_memory"),
        ("Polars", "convert_streaming"),
        ("Polars", "convert_in_memory"),
    ]
    return tuple(Run(tool, f"{tool.lower()}.{job}", source, json.dumps(options)) for tool, job in jobs)


def _readers(job: str, source: Input, **options: Any) -> tuple[Run, ...]:
    return tuple(Run(tool, f"{tool.lower()}.{job}", source, json.dumps(options)) for tool in _TOOLS)


def _orjson_loop(job: str, source: Input) -> tuple[Run]:
    return (Run("orjson + jsonschema-rs", f"loops.orjson_{job}", source, fraction=0.1),)


def _main_shapes() -> Iterator[Race]:
    targets = {
        "flat": (2, 2),
        "text": (2, None),
        "assembly": (3.2, 3),
        "annotation": (4.2, None),
        "logs": (1.6, 1.5),
        "chat": (2, None),
    }
    for shape, (to_parquet, to_arrow) in targets.items():
        source = Input(shape)
        convert = _ours("convert", source)
        yield Race(f"convert/{shape}", convert, _writers(source), to_parquet)
        yield Race(f"pipeline/{shape}", _ours("pipeline", source), _writers(source), to_parquet)
        if shape == "annotation":
            yield Race(f"preset/{shape}", _ours("preset", source), _writers(source), to_parquet)
        if shape == "text":
            yield Race(f"codec/{shape}", convert, (Run("Snappy alone", "codec.snappy", source),), 0.87)
        yield Race(f"read/{shape}", _ours("read", source), _readers("read", source), to_arrow)
        # A tool that is quicker reading everything at once is not held to streaming.
        yield Race(
            f"scan/{shape}", _ours("scan", source), _readers("read", source) + _readers("scan", source), to_arrow
        )
        yield Race(f"check/{shape}", _ours("check", source), _orjson_loop("check", source))
        yield Race(f"orjson-loop/{shape}", convert, _orjson_loop("convert", source))
        usual = Run("json + jsonschema", "loops.stdlib_convert", source, fraction=0.01)
        yield Race(f"python-loop/{shape}", convert, (usual,))
        yield Race(f"memory/{shape}", _ours("pipeline", source, threads=2), (), 300, "peak_bytes")
        yield Race(f"output-size/{shape}", convert, (_pyarrow_file(source),), 1.2, "output_bytes")
        yield Race(f"output-scan/{shape}", convert, (_pyarrow_file(source),), 1, "scan_seconds")


def _other_inputs() -> Iterator[Race]:
    # The very wide inputs are smaller, because the other tools need gigabytes for them.
    for name, source, target in [
        ("files/one-gzip", Input("flat", "gzip"), 1.6),
        ("files/many-gzip", Input("flat", "gzips"), 1.6),
        ("files/one-zstd", Input("flat", "zstd"), 1.6),
        ("files/many-zstd", Input("flat", "zstds"), 1.6),
        ("files/10000-small", Input("flat", "small-files"), 1.5),
        ("columns/1000-sparse", Input("sparse", share=0.125), 1.5),
        ("untuned/biosamples", Input("biosamples", share=0.25), None),
        ("untuned/earthquakes", Input("earthquakes", share=0.5), None),
        ("untuned/webhooks", Input("webhooks", share=0.125), None),
        ("untuned/countries", Input("countries", share=0.5), None),
    ]:
        yield Race(name, _ours("convert", source), _writers(source), target)
        if source.storage == "small-files":
            yield Race(f"{name}-pipeline", _ours("pipeline", source), _writers(source), target)
    small = Input("flat", share=1 / 80)
    yield Race("small/convert", _ours("convert", small), _writers(small), 1.3)
    yield Race("small/pipeline", _ours("pipeline", small), _writers(small), 1)
    for name, storage in [("eight-files", "eight-files"), ("one-file", "plain")]:
        source = Input("flat", storage, share=0.4)
        eight = _ours("convert_from_slow_store", source, "8 threads", threads=8)
        one = _ours("convert_from_slow_store", source, "1 thread", threads=1)
        yield Race(f"slow-store/{name}", eight, (one,), 4)


def _features() -> Iterator[Race]:
    flat, nested = Input("flat"), Input("assembly")
    convert, pipeline = _ours("convert", flat), _ours("pipeline", flat)
    hooks = "benchmarks.hooks"
    transform = _ours("pipeline", flat, "transform", transforms_module=hooks, output_schemas_module=hooks)
    yield Race("transform/flat", transform, _orjson_loop("transform", flat), 2)
    yield Race("no-schema/flat", _ours("convert_inferring", flat, "no schema"), _writers(flat, infer=True), 1.5)
    yield Race("rejects/10-percent", _ours("convert", Input("flat", bad=0.1)), (convert,), 0.6)
    yield Race("rejects/all", _ours("convert", Input("flat", bad=1)), (convert,), 0.25)
    yield Race("option/loose-keys", _ours("convert", Input("respelled"), "loose", match_keys="loose"), (convert,), 0.9)
    yield Race("option/framing-values", _ours("convert", flat, "values", framing="values"), (convert,), 0.8)
    unique = _ours("pipeline", flat, "unique_keys", unique_keys={"events": ["id"]})
    yield Race("option/unique-keys", unique, (pipeline,), 0.4)
    # Two reports in five have a sample id with a label.
    yield Race("option/prune", _ours("convert", nested, "prune", prune=["label"]), (_ours("convert", nested),), 0.4)
    yield Race("option/stage-batch", _ours("stage", flat), (convert,), 0.4)
    yield Race("option/md5", _ours("pipeline", flat, "MD5", preprocessors_module=hooks), (pipeline,), 0.4)
    yield Race("option/infer-flat", _ours("infer", flat), (convert,), 0.4)
    yield Race("option/infer-assembly", _ours("infer", nested), (_ours("convert", nested),), 0.4)
    ten = Input("flat", "ten-lines")
    script = Run("Polars script", "commands.polars_script", ten)
    yield Race("start-up/check", Run("cdm-jsonl check", "commands.cdm_jsonl_check", ten), (script,), 1)
    for source in (flat, nested):
        two, one = _ours("convert", source, "2 threads", threads=2), _ours("convert", source, "1 thread", threads=1)
        yield Race(f"threads/{source.shape}", two, (one,))
        yield Race(f"serial/{source.shape}", two, (), 2, "serial_percent")
        tenfold = _ours("pipeline", replace(source, storage="tenfold"), threads=2)
        yield Race(f"memory/{source.shape}-tenfold", tenfold, (), 300, "peak_bytes")


def _first_look() -> Iterator[Race]:
    shapes = [Input(shape) for shape in ("flat", "text", "logs", "chat", "assembly")]
    for source in [*shapes, Input("earthquakes", share=0.5)]:
        summarize = Run("DuckDB SUMMARIZE", "duckdb.summarize", source)
        yield Race(f"describe/{source.shape}", _ours("describe", source), (summarize,), 3)
    large = _ours("first_rows", Input("flat", "tenfold"))
    small = _ours("first_rows", Input("flat", "tenfold", share=0.001), "a thousandth")
    yield Race("n-rows/tenfold", large, (small,), 0.9)
    for shape, wanted in [("wide", ["field_008", "field_102"]), ("assembly", ["accession", "source_database"])]:
        source = Input(shape)
        rivals = _readers("read", source, wanted=wanted) + _readers("scan", source, wanted=wanted)
        yield Race(f"two-columns/{shape}", _ours("read", source, wanted=wanted), rivals, 1)
    flat = Input("flat")
    yield Race("jsonl-output/flat", _ours("convert_to_lines", flat), (_ours("convert", flat),))


def _conversions() -> Iterator[Race]:
    """Each has values to convert. Its rival reads the same records, written so that they need no option."""
    flat, logs, nested, quoted = Input("flat"), Input("logs"), Input("assembly"), Input("quoted")
    chosen = {"amount": "decimal128(18, 2)", "user_id": "int32"}
    for name, source, plain, options in [
        ("coerce", quoted, flat, {"coerce": True}),
        ("coerce-assembly", nested, nested, {"coerce": True}),
        ("null-values", Input("gappy"), flat, {"null_values": ["", "NA"]}),
        ("timestamps", logs, logs, {"timestamps": True}),
        ("column-types", flat, flat, {"column_types": chosen}),
        ("partitions", Input("flat", "partitions"), flat, {}),
    ]:
        yield Race(f"conversion/{name}", _ours("convert", source, name, **options), (_ours("convert", plain),), 0.8)


def _feed() -> Iterator[Race]:
    def later(job: str, source: Input, label: str, **options: Any) -> Run:
        return Run(label, f"cdm_jsonl_feed.{job}", source, json.dumps(options))

    flat, files = Input("flat"), Input("flat", "small-files")
    yield Race("feed/nothing-new", later("nothing_new", files, "nothing new"), (_ours("pipeline", files),), 10)
    again, first = later("on_minio", files, "nothing new", runs=2), later("on_minio", files, "first load", runs=1)
    yield Race("feed/nothing-new-minio", again, (first,), 10)
    for name, options in [("feed/run-2000", {}), ("feed/run-2000-command", {"as_command": True})]:
        late, early = (later("one_new_file", files, f"run {night}", night=night, **options) for night in (2000, 10))
        yield Race(name, late, (early,), 0.5)
    yield Race("feed/grown-log", later("grown_log", flat, "1 MB more"), (_ours("pipeline", flat),), 3)
    merge = later("merge", flat, "merge")
    yield Race("feed/merge", merge, (Run("deltalake", "deltalake.merge", flat),), 1)
    yield Race("feed/merge-memory", merge, (), 500, "peak_bytes")


def _lakehouse() -> Iterator[Race]:
    for shape in ("flat", "assembly"):
        source = Input(shape, "tenfold", share=0.5)
        plain, delta = _ours("pipeline", source), _ours("pipeline", source, "Delta", loader_file_format="delta")
        writers = tuple(
            Run(f"{tool} + deltalake", "deltalake.write", source, json.dumps({"reader": tool.lower()}))
            for tool in _TOOLS
        )
        yield Race(f"delta/{shape}", delta, writers, 2)
        yield Race(f"delta/{shape}-cost", delta, (plain,), 0.91)
        yield Race(f"dlt/{shape}-cost", _ours("through_dlt", source, "dlt folder"), (plain,), 0.77)
        small = Input(shape, share=1 / 20)
        yield Race(f"dlt/{shape}", _ours("through_dlt", small, "dlt folder"), (Run("dlt alone", "dlt.load", small),))


RACES = [*_main_shapes(), *_other_inputs(), *_features(), *_first_look(), *_conversions(), *_feed(), *_lakehouse()]
