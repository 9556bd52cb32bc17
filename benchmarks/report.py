"""Scores each race, and lays the scores out as Markdown tables, which also read well in a terminal."""

import math
import os
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from benchmarks.races import Race, Run
from benchmarks.timing import NOT_REPEATED_AT, STOPPED_AT, Measurement

_PACKAGES = [
    "duckdb",
    "datafusion",
    "chdb",
    "deltalake",
    "dlt",
    "polars",
    "pyarrow",
    "orjson",
    "jsonschema-rs",
    "jsonschema",
]


@dataclass(frozen=True)
class Score:
    race: Race
    measurements: dict[Run, Measurement]

    def figure(self, run: Run | None) -> float | None:
        return getattr(self.measurements[run], self.race.metric) if run else None

    def best_of(self, runs: list[Run] | tuple[Run, ...]) -> Run | None:
        return min(runs, key=lambda run: self.figure(run) or math.inf, default=None)

    @property
    def rival(self) -> Run | None:
        return self.best_of(self.race.rivals)

    @property
    def ratio(self) -> float | None:
        ours, theirs = self.figure(self.race.ours), self.figure(self.rival)
        if not (ours and theirs):
            return None
        return theirs / ours if self.race.is_timed else ours / theirs

    @property
    def met(self) -> bool | None:
        race, value = self.race, self.ratio
        if not race.rivals and not race.is_timed and (ours := self.figure(race.ours)):
            value = ours if race.metric == "serial_percent" else ours / 1e6
        if race.target is None or value is None:
            return None
        return value >= race.target if race.is_timed else value <= race.target

    def shown(self, run: Run) -> str:
        measurement, figure = self.measurements[run], self.figure(run)
        if figure is None:
            return "failed" if measurement.failure else f"over {measurement.stopped_after:.1f} s"
        if self.race.metric == "serial_percent":
            return f"{figure:.1f}%"
        return f"{figure:.3f} s" if self.race.is_timed else _megabytes(figure)


def _megabytes(size: float | None) -> str:
    return f"{size / 1e6:,.{0 if size >= 1e8 else 1}f} MB" if size else ""


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths, strict=False)) + " |" for line in lines)


def _target(race: Race) -> str:
    if race.target is None:
        return ""
    if race.metric == "serial_percent":
        return f"≤ {race.target:g}%"
    return f"≥ {race.target:g}" if race.is_timed else f"≤ {race.target:g}{'' if race.rivals else ' MB'}"


def summary_table(scores: list[Score]) -> str:
    rows = [
        [
            score.race.name,
            _megabytes(score.measurements[score.race.ours].input_bytes),
            score.shown(score.race.ours),
            score.rival.label if score.rival else "",
            score.shown(score.rival) if score.rival else "",
            f"{score.ratio:.2f}" if score.ratio else "",
            _target(score.race),
            {True: "yes", False: "**no**", None: ""}[score.met],
        ]
        for score in scores
    ]
    return _table(["Race", "Input", "cdm_jsonl", "Against", "Theirs", "Ratio", "Target", "Met"], rows)


def detail_table(scores: list[Score]) -> str:
    """Every tool's time, memory and output, in the quicker of its forms."""
    rows, listed = [], set()
    for score in scores:
        race = score.race
        if race.metric != "seconds":
            continue
        labels = dict.fromkeys(rival.label for rival in race.rivals)
        rivals = [score.best_of([rival for rival in race.rivals if rival.label == label]) for label in labels]
        for run in (race.ours, *rivals):
            if run in listed:
                continue
            listed.add(run)
            found = score.measurements[run]
            note = found.failure or (f"timed on {run.fraction:.0%} of the input" if run.fraction < 1 else "")
            tool = run.label if run.label.startswith("cdm") or not run.is_ours else f"cdm_jsonl: {run.label}"
            sizes = [_megabytes(found.peak_bytes), _megabytes(found.output_bytes)]
            rows.append([race.name, tool, score.shown(run), *sizes, note.replace("|", "\\|")])
    return _table(["Race", "Tool", "Time", "Peak memory", "Output", "Note"], rows)


def setting(megabytes: float, repeats: int) -> str:
    from cdm_jsonl import __version__

    versions = ", ".join([f"cdm_jsonl {__version__}", *(f"{package} {version(package)}" for package in _PACKAGES)])
    return (
        f"{megabytes:g} MB, best of {repeats}, {os.cpu_count()} cores ({platform.machine()}, {platform.system()}), "
        f"Python {platform.python_version()}, {versions}."
    )


def markdown(scores: list[Score], described: str) -> str:
    method = (
        "For time, the ratio is theirs over ours; for memory and size, ours over theirs. DuckDB, DataFusion,\n"
        "ClickHouse (chdb), Polars and pyarrow validate nothing, and are given the column types except in\n"
        "`no-schema`. DataFusion writes a file for each core. Each job runs in its own process and is timed without\n"
        f"its imports, except in `start-up`. A rival {NOT_REPEATED_AT} times slower than the best is run only once,\n"
        f"and one {STOPPED_AT} times slower is stopped. `tenfold` reads ten hard links to the same file. `codec` is\n"
        "against compressing the text alone, on every core. `slow-store` reads at 20 MB/s a connection, plus 20 ms\n"
        "a request. Our times include syncing the output to disk, which the others skip. Peak memory includes the\n"
        "interpreter."
    )
    return "\n\n".join([detail_table(scores), summary_table(scores), method, described]) + "\n"


def as_json(scores: list[Score], described: str) -> dict[str, Any]:
    races = [
        {
            "name": score.race.name,
            "metric": score.race.metric,
            "ratio": score.ratio,
            "target": score.race.target,
            "met": score.met,
            "runs": [asdict(run) | asdict(score.measurements[run]) for run in score.race.runs],
        }
        for score in scores
    ]
    return {"setting": described, "races": races}
