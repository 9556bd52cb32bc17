"""Finding each entity's files, and the files nearby that will not be read."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from cdm_jsonl.files.finder import Glob, find
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.kinds import is_sidecar, matches_default_glob
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.options import DEFAULT_GLOB

T = TypeVar("T")


class Slice(NamedTuple):
    """The lines of a plain file that start from one offset up to another."""

    start: int
    end: int
    first_line: int
    lines: int
    file_size: int
    file_hash: str


class InputFile(NamedTuple):
    table: str
    relative_path: str
    """From `input_dir`, so it starts with the table."""
    size: int | None = None
    modified: Any = None
    error: str | None = None
    """Set for a named pipe or a folder that could not be listed, which then counts as a failed file."""
    slice: Slice | None = None


def discover(folder: Folder, tables: Collection[str], file_glob: str) -> tuple[list[InputFile], list[str], list[str]]:
    """The files to read, the copies, and the missed files, which include data that is in no entity's folder."""
    glob = Glob(file_glob, ignore_case=file_glob.rpartition("/")[2] == DEFAULT_GLOB)
    files, copies, missed = [], [], []
    for entry in folder.entries():
        misspells_a_table = entry.name not in tables and entry.name.lower() in map(str.lower, tables)
        if misspells_a_table or (matches_default_glob(entry.name) and not is_sidecar(entry.name)):
            missed.append(public_name(entry.name))
    for table in tables:
        found = find(folder.child(table), glob, f"{table}/", list_all=True)
        for _, _, entry in found.files:
            name = f"{table}/{entry.name}" if entry.name else table
            files.append(InputFile(table, name, entry.size, entry.modified, entry.error))
        copies += [file.name for file in found.copies]
        missed += [file.name for file in found.missed]
    return files, sorted(copies), sorted(missed)


def map_on_threads(function: Callable[[InputFile], T], files: Sequence[InputFile], threads: int | None) -> list[T]:
    """For hashing, which the engine does without the GIL."""
    if len(files) < 2 or threads == 1:
        return list(map(function, files))
    # Not ThreadPoolExecutor, whose exit would hold up Ctrl-C until a large file was hashed.
    from multiprocessing.pool import ThreadPool

    with ThreadPool(threads) as pool:
        return pool.map(function, files)
