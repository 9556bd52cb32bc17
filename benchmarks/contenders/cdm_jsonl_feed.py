"""Later runs of the pipeline. Each job sets its dataset up, and returns the time of the run that is raced."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import cdm_jsonl as cj
from benchmarks import minio
from benchmarks.contenders.nights import apart, expect, write_new_versions
from benchmarks.inputs import Stored

# A run waits for a file that is newer than one tick of the file system's clock.
_TICK_SECONDS = 0.02
# So many runs write one checkpoint.
_NIGHTS_TIMED = 10


def _run(data: Stored, input_dir: Path | str, out: Path | str, **options: Any) -> tuple[cj.PipelineResult, float]:
    time.sleep(_TICK_SECONDS)
    start = time.perf_counter()
    settings = cj.JsonlJsonschemaIngestSettings(
        input_dir=input_dir, output_dir=out, dataset_name="bench", entity_schemas={data.table: data.schema}, **options
    )
    result = cj.run_jsonlines_pipeline(settings)
    return result, time.perf_counter() - start


def _new_input(data: Stored, out: Path) -> Path:
    folder = out / "in" / data.table
    folder.mkdir(parents=True)
    return folder


def nothing_new(data: Stored, out: Path) -> float:
    apart(_run_only, data.folder, data.folder, out, {})
    result, seconds = _run(data, data.folder, out)
    expect("files skipped", len(result.already_loaded), len(data.files))
    return seconds


def _run_only(stored: Path, input_dir: Path, out: Path, options: dict[str, Any]) -> None:
    _run(Stored(stored), input_dir, out, **options)


def on_minio(data: Stored, out: Path, *, runs: int) -> float:
    """The time of the last run."""
    import s3fs

    with minio.serve(out) as (port, key, secret):
        options = {"key": key, "secret": secret, "endpoint_url": f"http://127.0.0.1:{port}"}
        store = s3fs.S3FileSystem(**options, skip_instance_cache=True)
        store.mkdir("feed")
        store.pipe({f"feed/in/{data.table}/{Path(name).name}": Path(name).read_bytes() for name in data.files})
        for _ in range(runs):
            result, seconds = _run(data, "s3://feed/in", "s3://feed/out", storage_options=options)
    expect("lines loaded", result.counts["loaded"], data.lines if runs == 1 else 0)
    return seconds


def one_new_file(data: Stored, out: Path, *, night: int, as_command: bool = False) -> float:
    """The mean of the runs up to this night. Each adds one of the files, and the earlier ones stay in the folder."""
    folder, times = _new_input(data, out), []
    (out / "schemas").mkdir()
    (out / "schemas" / f"{data.table}.json").write_text(json.dumps(data.schema))
    command = [str(Path(sys.executable).with_name("cdm-jsonl")), "load", f"-i{folder.parent}", f"-o{out}"]
    command += ["--dataset-name=bench", f"-m{out / 'schemas'}"]
    for number, name in enumerate(data.files[: night + _NIGHTS_TIMED // 2], 1):
        shutil.copy(name, folder)
        if as_command and number > night - _NIGHTS_TIMED // 2:
            time.sleep(_TICK_SECONDS)
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        else:
            times.append(_run(data, folder.parent, out)[1])
    expect("parts", len(cj.open_dataset(out / "bench").paths(data.table)), len(times))
    return statistics.mean(times[-_NIGHTS_TIMED:])


def grown_log(data: Stored, out: Path) -> float:
    log = Path(shutil.copy(data.files[0], _new_input(data, out)))
    apart(_run_only, data.folder, out / "in", out, {})
    with log.open("r+b") as file:
        more = file.readlines(10**6)
        file.seek(0, 2)
        file.writelines(more)
    result, seconds = _run(data, out / "in", out)
    expect("lines loaded", result.counts["loaded"], len(more))
    return seconds


def merge(data: Stored, out: Path) -> float:
    folder, options = _new_input(data, out), {"merge_keys": {data.table: ["id"]}}
    (folder / "first.jsonl").symlink_to(data.files[0])
    apart(_run_only, data.folder, out / "in", out, options)
    count = write_new_versions(data, folder / "second.jsonl")
    result, seconds = _run(data, out / "in", out, **options, duplicate_files="load")
    expect("rows displaced", result.displaced_rows, {data.table: count})
    return seconds
