"""Finding each entity's files, and the files nearby that will not be read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cdm_jsonl.files.finder import Glob, find
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.kinds import is_sidecar, matches_default_glob
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.options import DEFAULT_GLOB

T = TypeVar("T")


class InputFile(NamedTuple):
    table: str
    relative_path: str
    """From `input_dir`, so it starts with the table."""
    size: int | None = None
    modified: Any = None
    error: str | None = None
    """Set for a named pipe or a folder that could not be listed, which then counts as a failed file."""


@dataclass
class Discovery:
    files: list[InputFile] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    """Backups, unfinished downloads and links to other input files, that the glob matched."""
    missed: list[str] = field(default_factory=list)
    """Files in an entity's folder that the glob did not match, and data that is in no entity's folder."""


def discover(folder: Folder, tables: Iterable[str], file_glob: str) -> Discovery:
    """The files to read, sorted by table and then by path. ValueError if two look like the same data."""
    glob = Glob(file_glob, ignore_case=file_glob.rpartition("/")[2] == DEFAULT_GLOB)
    found = Discovery()
    top_level = folder.entries()
    tables = sorted(tables)
    for table in tables:
        files, copies, missed = find(folder.child(table), glob, shown_prefix=f"{table}/", list_all=True)
        for entry in files:
            name = f"{table}/{entry.name}" if entry.name else table
            found.files.append(InputFile(table, name, entry.size, entry.modified, entry.error))
        found.copies += [f"{table}/{entry.name}" for entry in copies]
        found.missed += [f"{table}/{entry.name}" for entry in missed]

    for entry in top_level:
        misspells_a_table = entry.name not in tables and entry.name.lower() in map(str.lower, tables)
        if misspells_a_table or (matches_default_glob(entry.name) and not is_sidecar(entry.name)):
            found.missed.append(entry.name)
    found.copies = sorted(map(public_name, found.copies))
    found.missed = sorted(map(public_name, found.missed))
    return found


def map_on_threads(function: Callable[[InputFile], T], files: Sequence[InputFile], threads: int | None) -> list[T]:
    """For hashing, which the engine does without the GIL."""
    if len(files) < 2 or threads == 1:
        return list(map(function, files))
    # Not ThreadPoolExecutor, whose exit would hold up Ctrl-C until a large file was hashed.
    from multiprocessing.pool import ThreadPool

    with ThreadPool(threads) as pool:
        return pool.map(function, files)
