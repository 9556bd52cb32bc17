"""Runs the jobs in turn, round after round, and keeps each one's best."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

from benchmarks.inputs import Stored, generate
from benchmarks.races import Race, Run
from benchmarks.worker import OVER_MEMORY

# Only the best rival counts. One this many times slower is not run again, or is stopped.
NOT_REPEATED_AT = 1.5
STOPPED_AT = 3
_SLOWEST_MB_PER_SECOND = 8
_OUR_TIME_LIMIT = 600
_MEMORY_LIMIT = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3


@dataclass(frozen=True)
class Measurement:
    input_bytes: int
    seconds: float | None = None
    peak_bytes: int | None = None
    output_bytes: int | None = None
    scan_seconds: float | None = None
    serial_percent: float | None = None  # the calling thread's share of the CPU time
    stopped_after: float | None = None  # seconds
    failure: str | None = None

    def __str__(self) -> str:
        if self.failure:
            return f"failed: {self.failure}"
        if self.stopped_after:
            return f"stopped after {self.stopped_after:.1f} s"
        sizes = {"peak": self.peak_bytes, "output": self.output_bytes}
        return ", ".join([f"{self.seconds:.3f} s", *(f"{what} {n / 1e6:,.1f} MB" for what, n in sizes.items() if n)])


class Timer:
    def __init__(self, races: list[Race], data: Path, megabytes: float) -> None:
        self.races = races
        self.data = data
        self.megabytes = megabytes
        self.runs = list(dict.fromkeys(run for race in races for run in race.runs))
        self.best: dict[Run, Measurement] = {}

    def generate_inputs(self) -> None:
        recipes = [recipe for run in self.runs for recipe in (run.input, run.reads, run.input.warm_up)]
        folders = {recipe.folder(self.data, self.megabytes): recipe for recipe in recipes}
        missing = [recipe for folder, recipe in folders.items() if not folder.exists()]
        if missing:
            print(f"Generating {len(missing)} inputs in {self.data}", file=sys.stderr)
            # In other processes, also because a worker's peak memory starts from its parent's.
            with ProcessPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
                list(pool.map(generate, missing, repeat(self.data), repeat(self.megabytes)))

    def measure(self, repeats: int) -> dict[Run, Measurement]:
        for round_number in range(1, repeats + 1):
            for run in self.runs:
                if run in self.best and not self._worth_repeating(run):
                    continue
                latest = self._measure(run)
                source = run.reads.folder(self.data, self.megabytes).name
                print(f"[{round_number}/{repeats}] {source}: {run.label} ({run.job}): {latest}", file=sys.stderr)
                self.best[run] = _better(self.best.get(run), latest, run)
        return self.best

    def _races_of(self, run: Run) -> list[Race]:
        return [race for race in self.races if run in race.runs]

    def _time_to_beat(self, run: Run) -> float:
        """The time under which this run would be the best rival of some race; infinite if it is needed anyway."""

        def in_race(race: Race) -> float:
            others = (self.best[rival].seconds for rival in race.rivals if rival != run and rival in self.best)
            return min(filter(None, others), default=math.inf)

        return math.inf if run.is_ours else max(map(in_race, self._races_of(run)))

    def _worth_repeating(self, run: Run) -> bool:
        seconds = self.best[run].seconds
        timed = any(race.is_timed for race in self._races_of(run))
        return timed and seconds is not None and seconds < NOT_REPEATED_AT * self._time_to_beat(run)

    def _measure(self, run: Run) -> Measurement:
        folder = run.reads.folder(self.data, self.megabytes)
        size = Stored(run.input.folder(self.data, self.megabytes)).size
        scale = size / Stored(folder).size
        rival_limit = min(5 + self.megabytes / _SLOWEST_MB_PER_SECOND, 0.5 + STOPPED_AT * self._time_to_beat(run))
        time_limit = _OUR_TIME_LIMIT if run.is_ours else rival_limit
        with tempfile.TemporaryDirectory(dir=self.data) as out:
            order = {
                "job": run.job,
                "options": json.loads(run.options),
                "input": str(folder),
                "warm_up": str(run.input.warm_up.folder(self.data, self.megabytes)),
                "out": out,
                "time_limit": time_limit,
                "memory_limit": _MEMORY_LIMIT,
                "scan_output": any(race.metric == "scan_seconds" for race in self._races_of(run)),
            }
            command = [sys.executable, "-m", "benchmarks.worker", json.dumps(order)]
            done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent.parent)
        if done.returncode == -signal.SIGALRM:
            return Measurement(size, stopped_after=time_limit * scale)
        if done.returncode == OVER_MEMORY:
            return Measurement(size, failure=f"over {_MEMORY_LIMIT / 1e9:.0f} GB of memory")
        if done.returncode:
            if run.is_ours:
                print(done.stderr, file=sys.stderr)
            reason = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            return Measurement(size, failure=reason[:100])
        figures = json.loads(done.stdout.splitlines()[-1])
        figures["seconds"] *= scale
        if scale != 1:
            figures.pop("output_bytes", None)
        return Measurement(size, **figures)


def _better(earlier: Measurement | None, latest: Measurement, run: Run) -> Measurement:
    """The lowest times and the highest peak. A failure of ours is never hidden by a good round."""
    if earlier is None:
        return latest
    if latest.seconds is None:
        return latest if run.is_ours else earlier
    return replace(
        latest,
        seconds=min(earlier.seconds, latest.seconds),
        scan_seconds=latest.scan_seconds and min(earlier.scan_seconds, latest.scan_seconds),
        peak_bytes=latest.peak_bytes and max(earlier.peak_bytes, latest.peak_bytes),
    )
