"""Finding each entity's files, and the files nearby that will not be read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cdm_jsonl.errors import PipelineError
from cdm_jsonl.file_kinds import (
    DEFAULT_GLOB,
    is_copy,
    is_sidecar,
    matches_default_glob,
    redundant_links,
    refuse_doubles,
)
from cdm_jsonl.pipeline.folders import Entry, Folder, LocalFolder, is_hidden, shown_name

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
    """The files to read, sorted by table and then by path."""
    from fsspec.utils import glob_translate

    name_glob = file_glob.rpartition("/")[2]
    is_default = name_glob == DEFAULT_GLOB
    matches = re.compile(glob_translate(file_glob), re.IGNORECASE if is_default else 0).match
    # A glob such as `*.bak` asks for just the files that are otherwise passed over.
    wants_sidecars, wants_copies, wants_hidden = is_sidecar(name_glob), is_copy(name_glob), is_hidden(name_glob)

    found = Discovery()
    top_level = folder.entries()
    tables = sorted(set(tables))
    for table in tables:

        def fail(name: str, error: OSError, table: str = table) -> None:
            if not isinstance(folder, LocalFolder):
                raise error  # a lost connection says nothing about any one file
            if name == table or "/" in file_glob:
                found.files.append(InputFile(table, name, error=f"Cannot list the folder: {error}"))

        wanted: list[Entry] = []
        for entry in folder.walk(table, fail):
            name = entry.name
            base = name.rpartition("/")[2]
            if is_sidecar(base) and not wants_sidecars:
                continue
            if not matches(name, len(table) + 1):
                if not is_hidden(base):
                    found.missed.append(name)
            elif is_copy(base) and not wants_copies:
                found.copies.append(name)
            elif is_hidden(base) and not wants_hidden:
                found.missed.append(name)
            else:
                wanted.append(entry)

        links = redundant_links((folder.path(entry.name), entry.inode) for entry in wanted)
        for name, _, size, modified, _, is_pipe in wanted:
            if links and folder.path(name) in links:
                found.copies.append(name)
            else:
                found.files.append(InputFile(table, name, size, modified, "Not a regular file" if is_pipe else None))

    for entry in top_level:
        misspells_a_table = entry.name not in tables and entry.name.lower() in map(str.lower, tables)
        if misspells_a_table or (matches_default_glob(entry.name) and not is_sidecar(entry.name)):
            found.missed.append(entry.name)
    found.files.sort(key=lambda file: file[:2])
    found.copies = sorted(map(shown_name, found.copies))
    found.missed = sorted(map(shown_name, found.missed))
    if is_default:
        try:
            refuse_doubles(shown_name(file.relative_path) for file in found.files)
        except ValueError as error:
            raise PipelineError(str(error)) from None
    return found


def map_on_threads(function: Callable[[InputFile], T], files: Sequence[InputFile], threads: int | None) -> list[T]:
    """For hashing, which the engine does without the GIL."""
    if len(files) < 2 or threads == 1:
        return list(map(function, files))
    # Not ThreadPoolExecutor, whose exit would hold up Ctrl-C until a large file was hashed.
    from multiprocessing.pool import ThreadPool

    with ThreadPool(threads) as pool:
        return pool.map(function, files)
