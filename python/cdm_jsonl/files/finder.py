"""The one finder: which of a folder's files a glob stands for, on any storage and in every entry point."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, NamedTuple

from cdm_jsonl._native import Source
from cdm_jsonl.files.folders import Entry, Folder, RemoteFolder
from cdm_jsonl.files.kinds import is_copy, is_hidden, is_sidecar, redundant_links, refuse_doubles
from cdm_jsonl.files.urls import public_name

WILDCARD = re.compile(r"[*?[]")


class File(NamedTuple):
    name: str
    """As the user would write it, and so as `source_file` shows it."""
    folder: Folder
    entry: Entry

    @property
    def path(self) -> str:
        return self.folder.path(self.entry.name)

    @property
    def size(self) -> int | None:
        return self.entry.size

    @property
    def key(self) -> str:
        """The same for a file that two sources both match."""
        return self.path if self.folder.fs is None else f"{self.name} {self.path}"

    def source(self, rereads: bool) -> Source:
        """Unlike a stream, a file can always be read again."""
        if self.entry.error is not None:
            return Source(self.name, error=self.entry.error)
        return self.folder.source(self.entry.name, size=self.size, shown=self.name)

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        if self.entry.error is not None:
            raise OSError(f"{self.name}: {self.entry.error}")
        redacted = self.folder.storage.redacted_errors() if isinstance(self.folder, RemoteFolder) else nullcontext()
        with self.folder.open(self.entry.name) as file, redacted:
            yield file


class Glob:
    """A pattern with `/` between its steps, where `**` crosses folders.

    With `is_data`, a folder that the pattern matches stands for the files that pass it, at any depth. The empty
    pattern matches the folder that is searched.
    """

    def __init__(self, pattern: str, is_data: Callable[[str], bool] | None = None, ignore_case: bool = False) -> None:
        steps = [step for step in pattern.split("/") if step not in ("", ".")]
        names_files = bool(steps) and not pattern.endswith("/")
        if names_files and steps[-1] == "**":
            steps.append("*")
        self.file_pattern = steps[-1] if names_files else ""
        self._steps = steps
        self._matchers = [re.compile(fnmatch.translate(step), re.I if ignore_case else 0).match for step in steps]
        self._is_data = is_data
        self._done = len(steps)
        self._next_steps = dict.fromkeys(["", "."], self._with_skips({0}))

    @property
    def prefix(self) -> str | None:
        """As `Folder.walk` takes it."""
        start = WILDCARD.split(self._steps[0])[0] if self._steps else ""
        return start if start or not self._steps or "**" in self._steps else None

    def leads_into(self, folder: str) -> bool:
        return bool(self._steps_in(folder))

    def is_matched_folder(self, folder: str) -> bool:
        """Whether the pattern matches it, or a folder above it."""
        return self._done in self._steps_in(folder)

    def follows_links_in(self, folder: str) -> bool:
        """A pattern goes through links to folders. The search of a matched folder does not."""
        return self._steps_in(folder) != {self._done}

    def matches_name(self, folder: str, name: str) -> bool:
        """Hidden or not."""
        steps = self._steps_in(folder)
        if self.file_pattern and self._done - 1 in steps and self._matchers[-1](name):
            return True
        return self._done in steps and self._is_data is not None and self._is_data(name)

    def _steps_in(self, folder: str) -> set[int]:
        """The steps that a name in `folder` could match."""
        if folder not in self._next_steps:
            parent, _, name = folder.rpartition("/")
            steps = set()
            for index in self._steps_in(parent):
                step = "**" if index == self._done else self._steps[index]
                if is_hidden(name) and not is_hidden(step):
                    continue
                if step == "**":
                    steps.add(index)
                elif self._matchers[index](name):
                    steps.add(index + 1)
            self._next_steps[folder] = self._with_skips(steps)
        return self._next_steps[folder]

    def _with_skips(self, steps: set[int]) -> set[int]:
        for index, step in enumerate(self._steps):
            if step == "**" and index in steps:  # it also matches no folder at all
                steps.add(index + 1)
        return steps if self._is_data else steps - {self._done}


class Found(NamedTuple):
    files: list[File]
    """In order of name. There is an `entry.error` for a named pipe or a folder that could not be listed."""
    copies: list[File]
    """Backups, unfinished downloads and links to other files found."""
    missed: list[File]
    """The other files of a matched folder, or with `list_all` of every folder."""


def find(folder: Folder, glob: Glob, prefix: str, *, list_all: bool = False) -> Found:
    """Checksums, copies and hidden files are found only by a glob that names their kind, as `*.bak` does.

    Each file's shown name starts with `prefix`. ValueError if two of the files look like the same data.
    """
    found = Found([], [], [])
    wants_sidecars, wants_copies, wants_hidden = (kind(glob.file_pattern) for kind in (is_sidecar, is_copy, is_hidden))

    def add(files: list[File], entry: Entry) -> None:
        files.append(File(public_name(prefix + entry.name), folder, entry))

    def enter(entry: Entry) -> bool:
        is_wanted = glob.leads_into(entry.name) or (list_all and not is_hidden(entry.name))
        if is_wanted and entry.is_link and not glob.follows_links_in(entry.name.rpartition("/")[0]):
            add(found.missed, entry)
            return False
        return is_wanted

    def fail(name: str, error: OSError) -> None:
        if glob.leads_into(name) and not name.endswith("lost+found"):  # every disk has one, for root alone
            add(found.files, Entry(name, True, error=f"Cannot list the folder: {error}"))

    for entry in folder.walk(enter, fail, "" if list_all else glob.prefix):
        parent, _, name = entry.name.rpartition("/")
        if is_sidecar(name) and not wants_sidecars:
            continue
        matches = glob.matches_name(parent, name)
        if matches and is_copy(name) and not wants_copies:
            add(found.copies, entry)
        elif matches and (wants_hidden or not is_hidden(name)):
            with suppress(OSError):  # reading it will report the reason
                entry = folder.entry(entry.name) if folder.fs is None else entry
            add(found.files, entry._replace(error="Not a regular file") if entry.is_pipe else entry)
        elif (matches or not is_hidden(name)) and (list_all or glob.is_matched_folder(parent)):
            add(found.missed, entry)

    if links := redundant_links((file.path, file.entry.inode) for file in found.files):
        found.copies.extend(file for file in found.files if file.path in links)
        found.files[:] = [file for file in found.files if file.path not in links]
    found.files.sort(key=lambda file: file.entry.name)
    refuse_doubles(file.name for file in found.files)
    return found
