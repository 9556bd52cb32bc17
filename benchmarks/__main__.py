"""Races cdm_jsonl against other tools on generated data, and says which targets it meets."""

import argparse
import json
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import report
from benchmarks.races import RACES, Race
from benchmarks.shapes import SHAPES
from benchmarks.timing import Timer


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--size", type=float, default=400, metavar="MB", help="the size of each input (default: %(default)s)")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="run the races whose names match this regex")
    add("--repeats", type=int, default=3, metavar="N", help="keep the best of N rounds (default: %(default)s)")
    add("--ours-only", action="store_true", help="leave out the other tools")
    add("--list", action="store_true", help="name the races and stop")
    add("--generate-only", action="store_true", help="make the inputs and stop")
    add(
        "--data",
        type=Path,
        default=Path(tempfile.gettempdir()) / "cdm_jsonl-benchmark",
        metavar="FOLDER",
        help="where inputs are kept between runs; they take about 15 times --size (default: %(default)s)",
    )
    add("--json", type=Path, metavar="FILE", help="save every measurement")
    add("--markdown", type=Path, metavar="FILE", help="save the tables that are printed")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios as SVG")
    arguments = parser.parse_args()
    if arguments.size <= 0 or arguments.repeats < 1:
        parser.error("--size and --repeats must be positive")
    if not any(arguments.only.search(race.name) for race in RACES):
        parser.error("--only matches no race; --list names them")
    return arguments


def _chosen(pattern: re.Pattern[str], ours_only: bool) -> list[Race]:
    races = []
    for race in RACES:
        if not pattern.search(race.name):
            continue
        needs = SHAPES[race.ours.input.shape].needs
        if needs and not needs.exists():
            print(f"Skipping {race.name}: it enlarges the records in {needs}, which is absent", file=sys.stderr)
        elif "minio" in race.ours.job and shutil.which("minio") is None:
            print(f"Skipping {race.name}: it needs minio on the PATH", file=sys.stderr)
        elif ours_only and not all(run.is_ours for run in race.runs):
            races.append(replace(race, rivals=(), target=None))
        else:
            races.append(race)
    return races


def main() -> int:
    arguments = _arguments()
    races = _chosen(arguments.only, arguments.ours_only)
    if arguments.list:
        print(*(race.name for race in races), sep="\n")
        return 0
    timer = Timer(races, arguments.data.resolve(), arguments.size)
    timer.generate_inputs()
    if arguments.generate_only:
        return 0

    measurements = timer.measure(arguments.repeats)
    scores = [report.Score(race, measurements) for race in races]
    described = report.setting(arguments.size, arguments.repeats)
    tables = report.markdown(scores, described)
    print(tables, end="")
    if arguments.markdown:
        arguments.markdown.write_text(tables, encoding="utf-8")
    if arguments.json:
        arguments.json.write_text(json.dumps(report.as_json(scores, described), indent=1) + "\n")
    if arguments.chart:
        from benchmarks.chart import draw

        draw(scores, arguments.chart)
    return 1 if any(run.is_ours and found.seconds is None for run, found in measurements.items()) else 0


if __name__ == "__main__":
    sys.exit(main())
