"""Small public data sets, enlarged by drawing their records at random and varying the values."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

REAL_DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "real"

# A field with no more distinct values than this is a category, perhaps an enum, and keeps them.
_CATEGORY_SIZE = 20
_DIGITS = "0123456789"


def schema(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "schema.json").read_bytes())


def records(folder: Path, rng: Random) -> Iterator[dict[str, Any]]:
    originals = [json.loads(line) for line in (folder / "data.jsonl").read_bytes().splitlines()]
    seen = defaultdict(set)
    for record in originals:
        for path, value in _leaves(record, ""):
            seen[path].add(value)
    varied = {path for path, values in seen.items() if len(values) > _CATEGORY_SIZE}

    def vary(value: Any, path: str, digits: dict[int, int]) -> Any:
        if isinstance(value, dict):
            return {key: vary(child, f"{path}/{key}", digits) for key, child in value.items()}
        if isinstance(value, list):
            return [vary(child, path, digits) for child in value]
        if value is None or path not in varied:
            return value
        if isinstance(value, str):
            return value.translate(digits)
        scaled = value * rng.uniform(0.9, 1.1)
        return round(scaled) if isinstance(value, int) else round(scaled, len(repr(value).partition(".")[2]))

    while True:
        # One shuffle of the digits per record, so an id and the URLs that hold it still agree.
        yield vary(rng.choice(originals), "", str.maketrans(_DIGITS, "".join(rng.sample(_DIGITS, 10))))


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, f"{path}/{key}")
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(child, path)
    else:
        yield path, value
