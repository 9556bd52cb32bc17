"""Finding each entity's files, and the files nearby that will not be read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from cdm_jsonl._native import Source, digest
from cdm_jsonl.dataset.state import Text
from cdm_jsonl.files import kinds
from cdm_jsonl.files.finder import File, find
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.globs import Glob
from cdm_jsonl.files.records import as_records
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.options import DEFAULT_GLOB


class Slice(NamedTuple):
    """The lines of a plain file that start from one offset up to another."""

    start: int
    end: int
    first_line: int
    lines: int
    text: Text
    """Of the whole file."""


class InputFile(NamedTuple):
    table: str
    relative_path: str
    """From `input_dir`. An archive counts as a folder."""
    name: str
    """`relative_path` as it is shown and stored."""
    size: int | None = None
    modified: Any = None
    stamp: str | None = None
    error: str | None = None
    """Set for what counts as a failed file, such as a named pipe or a folder that could not be listed."""
    slice: Slice | None = None
    archive: str = ""
    """The start of `relative_path` that names an archive, if it lies in one."""
    version: Any = None
    """From `pinned`."""
    id: int = 0
    """The planner gives this and the rest."""
    resume: tuple[Any, ...] = ()
    replaces: tuple[int, ...] = ()
    """The ids whose stored rows go if it is read to the end."""

    def planned(self, file_id: int, resume: tuple[Any, ...], replaces: tuple[int, ...]) -> InputFile:
        return tuple.__new__(
            InputFile, (*self[:-3], file_id, resume, replaces)
        )  # `_replace` is slow, and this runs for each file

    def place(self, input_folder: Folder) -> tuple[Folder, str]:
        """The folder that can open it, and its name there."""
        if not self.archive:
            return input_folder, self.relative_path
        return input_folder.archive(self.archive), self.relative_path[len(self.archive) + 1 :]

    def source(self, input_folder: Folder, entity: int = 0) -> Source:
        try:
            folder, name = self.place(input_folder)
        except OSError as error:
            return Source(self.name, entity, error=str(error))
        return folder.source(name, entity, self.size, shown=self.name, version=self.version)

    def pinned(self, input_folder: Folder) -> InputFile:
        """Any process then reads it as it is now, or fails it."""
        try:
            folder, name = self.place(input_folder)
            return self if self.version else self._replace(version=folder.version(name))
        except OSError:  # reading it will report the reason
            return self


class Discovery:
    """The `files` to read, the `copies`, and the `missed` files, which include data that is in no entity's folder.

    `package_files` gives the name under which a table's file lies in a data package, anywhere in the folder.
    A file that still has its stamp in `stamps` may be only named, among the `unchanged`.
    """

    def __init__(
        self,
        folder: Folder,
        tables: Collection[str],
        file_glob: str,
        package_files: Mapping[str, str],
        stamps: Mapping[str, str | None],
    ) -> None:
        self.unchanged: list[str] = []
        self.files: list[InputFile] = []
        self.copies: list[str] = []
        self._folder = folder
        self._kept_open: set[Folder] = set()  # so that the work need not unpack an archive again
        is_default = file_glob == DEFAULT_GLOB
        ignore_case = file_glob.rpartition("/")[2] == DEFAULT_GLOB
        glob = Glob(file_glob, ignore_case=ignore_case, enters_partitions=is_default)
        strays = [public_name(entry.name) for entry in folder.entries() if _is_stray(entry.name, tables)]
        missed = set(strays)
        for table in tables:
            found = find(folder.child(table), glob, f"{table}/", list_all=True, stamps={} if package_files else stamps)
            self.unchanged += found.unchanged
            files = self._input_files(table, f"{table}/", found.files)
            self.copies += [file.name for file in found.copies]
            if is_default and table in package_files:
                files += self._search_packages(table, package_files[table], files)
            own_missed = sorted(file.name for file in found.missed)
            missed.update(own_missed)
            if not files and not found.unchanged:
                files = _failure_if_data_is_missed(table, file_glob, own_missed, strays)
            self.files += files
        if package_files:
            missed -= {public_name(name) for file in self.files for name in (file.relative_path, file.archive)}
        self.missed = sorted(missed.difference(self.copies))
        self.copies.sort()

    def _input_files(self, table: str, start: str, files: Sequence[File]) -> list[InputFile]:
        rows, rest = [], InputFile("", "", "")[-4:]
        for name, folder, entry, archive in files:
            path = start + entry.name
            if archive or not entry.name:
                self._kept_open.add(folder)
                path = (f"{start}{archive}/{entry.name}" if archive else path).removesuffix("/")
                name, archive = public_name(path), archive and start + archive
            rows.append((table, path, name, entry.size, entry.modified, entry.stamp, entry.error, None, archive, *rest))
        return list(as_records(InputFile, rows))

    def _search_packages(self, table: str, name: str, others: Sequence[InputFile]) -> list[InputFile]:
        """A package often lies beside its unpacked form, or beside a copy of its file."""
        paths = {file.relative_path for file in others}
        by_size = defaultdict(list)
        for file in others:
            by_size[file.size].append(file)
        files = []
        for pattern in (f"**/{name}", f"**/*.zip/**/{name}"):
            for found in find(self._folder, Glob(pattern), "").files:
                [file] = self._input_files(table, "", [found])
                if file.relative_path in paths:
                    continue
                paths.add(file.relative_path)
                if file.error is None and any(self._are_equal(file, other) for other in by_size[file.size]):
                    self.copies.append(found.name)
                else:
                    files.append(file)
                    by_size[file.size].append(file)
        return sorted(files, key=lambda file: file.relative_path)

    def _are_equal(self, first: InputFile, second: InputFile) -> bool:
        try:
            return digest(first.source(self._folder), "xxh3") == digest(second.source(self._folder), "xxh3")
        except OSError:  # loading it will report the reason
            return False


def _is_stray(name: str, tables: Collection[str]) -> bool:
    if name in tables or kinds.is_sidecar(name):
        return False
    # `<table>.json` is more likely its schema.
    is_packed = kinds.is_archive(name) or (kinds.is_json(name) and not name.lower().endswith(".json"))
    return kinds.is_json_lines(name) or _is_named_for(name.partition(".")[0] if is_packed else name, tables)


def _is_named_for(name: str, tables: Collection[str]) -> bool:
    return name.lower() in map(str.lower, tables)


def _failure_if_data_is_missed(
    table: str, file_glob: str, missed: Sequence[str], strays: Sequence[str]
) -> list[InputFile]:
    """For an entity with no file to read. Otherwise a run that loads none of its data would pass for a success."""
    if example := next(filter(_looks_like_data, missed), None):
        within = example.removeprefix(f"{table}/")
        suffixes = within[within.rfind(".", 0, len(kinds.without_compression_suffix(within))) :]
        advice = f"To read it, set file_glob to {'**/' if '/' in within else ''}*{suffixes}"
    elif example := next((name for name in strays if _is_named_for(name.partition(".")[0], [table])), None):
        advice = f"To read it, put it in a folder named {table}"
    else:
        return []
    error = f"No file matches {table}/{file_glob}, but {example} looks like data. {advice}, or else move it away."
    return [InputFile(table, table, table, error=error)]


def _looks_like_data(path: str) -> bool:
    steps = path.split("/")[1:]
    if any(kinds.is_hidden(step) or kinds.is_bookkeeping(step) for step in steps) or kinds.is_copy(steps[-1]):
        return False
    return kinds.is_json(steps[-1]) or kinds.is_archive(steps[-1])


def map_on_threads[T](function: Callable[[InputFile], T], files: Sequence[InputFile], threads: int | None) -> list[T]:
    """For hashing, which the engine does without the GIL."""
    if len(files) < 2 or threads == 1:
        return list(map(function, files))
    # Not ThreadPoolExecutor, whose exit would hold up Ctrl-C until a large file was hashed.
    from multiprocessing.pool import ThreadPool

    with ThreadPool(threads) as pool:
        return pool.map(function, files)
