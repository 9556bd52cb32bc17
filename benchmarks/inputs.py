"""The files that the contenders read: made once from a fixed seed, then found in the data folder."""

import gzip
import hashlib
import json
import math
import tempfile
from collections.abc import Iterator
from compression import zstd
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, Literal

import orjson

from benchmarks.shapes import SHAPES
from benchmarks.shapes.tabular import spoil

# Raise this when a shape changes, so that stored inputs are made again.
_VERSION = 1
_SEED = 7
_SMALL_FILE_BYTES = 10_000
_SMALL_FILES = 10_000
_FILE_COUNTS = {"gzips": 40, "zstds": 40, "eight-files": 8, "partitions": 8}
_COPIES = 10

Storage = Literal[
    "plain", "gzip", "gzips", "zstd", "zstds", "eight-files", "partitions", "small-files", "tenfold", "ten-lines"
]


@dataclass(frozen=True)
class Input:
    """A recipe. `share` is its size relative to `--size`, and `bad` the share of its lines that are spoiled."""

    shape: str
    storage: Storage = "plain"
    share: float = 1
    bad: float = 0

    @property
    def warm_up(self) -> Input:
        return replace(self, storage="ten-lines", share=1)

    def folder(self, data: Path, megabytes: float) -> Path:
        size = "" if self.storage == "ten-lines" else f"-{megabytes * self.share:g}MB"
        spoiled = f"-{self.bad:.0%}bad".replace("%", "pc") if self.bad else ""
        return data / f"v{_VERSION}" / f"{self.shape}-{self.storage}{spoiled}{size}"


class Stored:
    """An input on disk, laid out as the pipeline expects: `<folder>/<table>/<files>`."""

    def __init__(self, folder: Path) -> None:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        self.folder = folder
        self.shape = SHAPES[manifest["shape"]]
        self.table = self.shape.table
        self.files = [str(folder / self.table / name) for name in manifest["files"]]
        self.size: int = manifest["size"]  # before compression
        self.lines: int = manifest["lines"]
        self.bad_lines: int = manifest["bad_lines"]
        self.empty_lines: int = manifest["empty_lines"]

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.shape.schema()


def generate(recipe: Input, data: Path, megabytes: float) -> None:
    folder = recipe.folder(data, megabytes)
    lines, bad_lines = _lines(recipe, megabytes)
    copies = _COPIES if recipe.storage == "tenfold" else 1
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place when whole, so an interrupted run leaves nothing that looks finished.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / "input"
        table = draft / SHAPES[recipe.shape].table
        table.mkdir(parents=True)
        names = []
        for name, content in _files(recipe.storage, lines):
            (table / name).parent.mkdir(exist_ok=True)
            (table / name).write_bytes(content)
            names.append(name)
            if recipe.storage in ("plain", "ten-lines"):
                (table / f"{name}.md5").write_text(hashlib.md5(content).hexdigest())
        for copy in range(1, copies):
            names.append(f"{copy:05}.jsonl")
            (table / names[-1]).hardlink_to(table / names[0])
        manifest = {
            "shape": recipe.shape,
            "files": names,
            "size": sum(map(len, lines)) * copies,
            "lines": len(lines) * copies,
            "bad_lines": bad_lines * copies,
            "empty_lines": lines.count(b"{}\n") * copies,
        }
        (draft / "manifest.json").write_text(json.dumps(manifest))
        draft.rename(folder)


def _lines(recipe: Input, megabytes: float) -> tuple[list[bytes], int]:
    records = SHAPES[recipe.shape].records(Random(_SEED))
    room = megabytes * recipe.share * 1e6
    if recipe.storage == "ten-lines":
        records, room = islice(records, 10), 100_000
    elif recipe.storage == "small-files":
        room = min(room, _SMALL_FILES * _SMALL_FILE_BYTES)
    faults = Random(_SEED)
    lines, bad_lines = [], 0
    for record in records:
        bad = faults.random() < recipe.bad
        bad_lines += bad
        lines.append((spoil(record, faults) if bad else orjson.dumps(record)) + b"\n")
        room -= len(lines[-1])
        if room <= 0:
            break
    return lines, bad_lines


def _files(storage: Storage, lines: list[bytes]) -> Iterator[tuple[str, bytes]]:
    count = _FILE_COUNTS.get(storage, 1)
    if storage == "small-files":
        count = math.ceil(sum(map(len, lines)) / _SMALL_FILE_BYTES)
    count = min(count, _SMALL_FILES, len(lines))
    for number in range(count):
        content = b"".join(lines[len(lines) * number // count : len(lines) * (number + 1) // count])
        if storage in ("gzip", "gzips"):
            yield f"{number:05}.jsonl.gz", gzip.compress(content, compresslevel=6, mtime=0)
        elif storage in ("zstd", "zstds"):
            yield f"{number:05}.jsonl.zst", zstd.compress(content)
        elif storage == "partitions":
            yield f"shard={number}/00000.jsonl", content
        else:
            yield f"{number:05}.jsonl", content
