"""Measures one job in this process. The argument and the last line printed are JSON."""

import importlib
import json
import os
import resource
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.inputs import Stored

OVER_MEMORY = 86


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _watch_memory(limit: int) -> None:
    # An address-space limit would stop allocators that reserve far more than they touch.
    while _peak_bytes() < limit:
        time.sleep(0.2)
    os._exit(OVER_MEMORY)


def _parquet_rows(files: list[Path]) -> int:
    import pyarrow.parquet as pq

    return sum(pq.read_metadata(file).num_rows for file in files)


def _scan_seconds(files: list[Path]) -> float:
    """How long DuckDB takes to decode every value."""
    import duckdb

    times = []
    for _ in range(2):
        start = time.perf_counter()
        duckdb.read_parquet([str(file) for file in files]).aggregate("max(hash(COLUMNS(*)))").fetchall()
        times.append(time.perf_counter() - start)
    return min(times)


def _read_into_cache(files: list[str]) -> None:
    """Otherwise the first job on an input may wait for the disk, and the rest would not."""
    buffer = bytearray(2**18)
    for name in files:
        with Path(name).open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _expect(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise SystemExit(f"{found:,} {what}, not {expected:,}")


def measure(order: dict[str, Any]) -> dict[str, Any]:
    module, function = order["job"].split(".")
    job = getattr(importlib.import_module(f"benchmarks.contenders.{module}"), function)
    data, out, warm_up_out = Stored(Path(order["input"])), Path(order["out"], "timed"), Path(order["out"], "warm-up")
    warm_up, options = Stored(Path(order["warm_up"])), order["options"]
    data.shape = warm_up.shape = replace(data.shape, wanted=tuple(options.pop("wanted", ())))
    out.mkdir()
    warm_up_out.mkdir()
    threading.Thread(target=_watch_memory, args=(order["memory_limit"],), daemon=True).start()

    # A few lines first, so that the imports a tool puts off until its first use are not timed.
    job(warm_up, warm_up_out, **options)
    _read_into_cache(data.files)
    # The signal's default action ends the process, even deep inside native code.
    signal.setitimer(signal.ITIMER_REAL, order["time_limit"])
    start, own_cpu, all_cpu = time.perf_counter(), time.thread_time(), time.process_time()
    result = job(data, out, **options)
    figures = {"seconds": time.perf_counter() - start}
    figures["serial_percent"] = 100 * (time.thread_time() - own_cpu) / (time.process_time() - all_cpu)
    signal.setitimer(signal.ITIMER_REAL, 0)
    if module != "commands":
        figures["peak_bytes"] = _peak_bytes()

    if isinstance(result, float):
        return {"seconds": result, "peak_bytes": figures.get("peak_bytes")}
    if isinstance(result, Path):
        files = sorted(result.glob("*.parquet")) if result.is_dir() else [result]
        figures["output_bytes"] = sum(file.stat().st_size for file in files)
        result = result.read_bytes().count(b"\n") if result.suffix == ".jsonl" else _parquet_rows(files)
        if order["scan_output"]:
            figures["scan_seconds"] = _scan_seconds(files)
    if result is not None:
        filtered = data.empty_lines if function == "preset" else 0
        _expect("rows", result, data.lines - data.bad_lines - filtered)
    _expect("rejected rows", _parquet_rows(list(out.glob("_rejected/*.parquet"))), data.bad_lines)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(json.loads(sys.argv[1]))))
