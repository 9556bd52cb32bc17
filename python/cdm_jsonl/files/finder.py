"""The one finder: which of a folder's files a glob stands for, on any storage and in every entry point."""

import fnmatch
import re
from collections.abc import Callable
from typing import NamedTuple

from cdm_jsonl.files.folders import Entry, Folder
from cdm_jsonl.files.kinds import is_copy, is_hidden, is_sidecar, redundant_links, refuse_doubles

WILDCARD = re.compile(r"[*?[]")


class Glob:
    """A pattern with `/` between its steps, where `**` crosses folders.

    With `is_data`, a folder that the pattern matches stands for the files that pass it, at any depth. The empty
    pattern matches the folder that is searched.
    """

    def __init__(
        self, pattern: str, *, ignore_case: bool = False, is_data: Callable[[str], bool] | None = None
    ) -> None:
        steps = [step for step in pattern.split("/") if step not in ("", ".")]
        names_files = bool(steps) and not pattern.endswith("/")
        if names_files and steps[-1] == "**":
            steps.append("*")
        self.file_pattern = steps[-1] if names_files else ""
        self._steps = steps
        self._matchers = [re.compile(fnmatch.translate(step), re.I if ignore_case else 0).match for step in steps]
        self._is_data = is_data
        self._done = len(steps)
        self._next_steps = {"": self._with_skips({0})}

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
    """Each in order of name."""

    files: list[Entry]
    """With an `error` for a named pipe or a folder that could not be listed."""
    copies: list[Entry]
    """Backups, unfinished downloads and links to other files found."""
    missed: list[Entry]
    """The other files of a matched folder, or with `list_all` of every folder."""


def find(folder: Folder, glob: Glob, *, shown_prefix: str = "", list_all: bool = False) -> Found:
    """Checksums, copies and hidden files are found only by a glob that names their kind, as `*.bak` does.

    ValueError if two of the files look like the same data.
    """
    found = Found([], [], [])
    wants_sidecars, wants_copies, wants_hidden = (kind(glob.file_pattern) for kind in (is_sidecar, is_copy, is_hidden))

    def enter(entry: Entry) -> bool:
        if entry.is_link and not glob.follows_links_in(entry.name.rpartition("/")[0]):
            if not is_hidden(entry.name):
                found.missed.append(entry)
            return False
        return glob.leads_into(entry.name) or (list_all and not is_hidden(entry.name))

    def fail(name: str, error: OSError) -> None:
        if glob.leads_into(name):
            found.files.append(Entry(name, True, error=f"Cannot list the folder: {error}"))

    for entry in folder.walk(enter, fail, "" if list_all else glob.prefix):
        parent, _, name = entry.name.rpartition("/")
        if is_sidecar(name) and not wants_sidecars:
            continue
        matches, is_unwanted_hidden = glob.matches_name(parent, name), is_hidden(name) and not wants_hidden
        if matches and is_copy(name) and not wants_copies:
            found.copies.append(entry)
        elif matches and not is_unwanted_hidden:
            found.files.append(entry._replace(error="Not a regular file") if entry.is_pipe else entry)
        elif (matches or not is_hidden(name)) and (list_all or glob.is_matched_folder(parent)):
            found.missed.append(entry)

    if links := redundant_links((folder.path(entry.name), entry.inode) for entry in found.files):
        found.copies.extend(entry for entry in found.files if folder.path(entry.name) in links)
        found.files[:] = [entry for entry in found.files if folder.path(entry.name) not in links]
    for entries in found:
        entries.sort(key=lambda entry: entry.name)
    refuse_doubles(shown_prefix + entry.name for entry in found.files)
    return found
