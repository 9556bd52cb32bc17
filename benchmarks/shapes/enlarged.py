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
    # Imported here, so that it adds nothing to the peak memory of the jobs.
    import jsonschema_rs

    is_valid = jsonschema_rs.validator_for(schema(folder), validate_formats=True).is_valid
    originals = list(filter(is_valid, map(json.loads, (folder / "data.jsonl").read_bytes().splitlines())))
    seen, holders = defaultdict(set), defaultdict(list)
    for record in originals:
        for path, value in _leaves(record, ""):
            if value not in seen[path]:
                seen[path].add(value)
                holders[path].append(record)
    # A field also keeps its values if a trial shows that the schema refuses varied ones, as it does for a date.
    trial = Random(0)
    varied = {
        path
        for path, values in seen.items()
        if len(values) > _CATEGORY_SIZE and all(is_valid(_vary(record, {path}, trial)) for record in holders[path])
    }
    while True:
        if is_valid(record := _vary(rng.choice(originals), varied, rng)):
            yield record


def _vary(record: dict[str, Any], paths: set[str], rng: Random) -> dict[str, Any]:
    # One shuffle of the digits per record, so an id and the URLs that hold it still agree.
    digits = str.maketrans(_DIGITS, "".join(rng.sample(_DIGITS, 10)))

    def vary(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: vary(child, f"{path}/{key}") for key, child in value.items()}
        if isinstance(value, list):
            return [vary(child, path) for child in value]
        if value is None or path not in paths:
            return value
        if isinstance(value, str):
            return value.translate(digits)
        scaled = value * rng.uniform(0.9, 1.1)
        return round(scaled) if isinstance(value, int) else round(scaled, len(repr(value).partition(".")[2]))

    return vary(record, "")


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, f"{path}/{key}")
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(child, path)
    else:
        yield path, value
