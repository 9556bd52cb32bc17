"""Which names a glob matches, and which folders and archives it leads into."""

import fnmatch
import re
from collections.abc import Callable

from cdm_jsonl.files import kinds
from cdm_jsonl.files.kinds import is_archive, is_bookkeeping, is_copy, is_hidden

WILDCARD = re.compile(r"[*?[]")


class Glob:
    """A pattern with `/` between its steps, where `**` crosses folders.

    With `is_data`, a folder that the pattern matches stands for the files that pass it, at any depth. The empty
    pattern matches the folder that is searched. With `enters_partitions`, any `key=value` folders may come first.
    """

    def __init__(
        self,
        pattern: str,
        is_data: Callable[[str], bool] | None = None,
        *,
        ignore_case: bool = False,
        enters_partitions: bool = False,
    ) -> None:
        steps = [step for step in pattern.split("/") if step not in ("", ".")]
        names_files = bool(steps) and not pattern.endswith("/")
        if names_files and steps[-1] == "**":
            steps.append("*")
        self.file_pattern = steps[-1] if names_files else ""
        self._steps = steps
        self._matchers = [re.compile(fnmatch.translate(step), re.I if ignore_case else 0).match for step in steps]
        self._is_data = is_data
        self._enters_partitions = enters_partitions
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
        return self._done in steps and self._is_data is not None and self._is_data(name) and not is_bookkeeping(name)

    def matches_path(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return self.matches_name(folder, name)

    def may_take_json(self, folder: str, name: str) -> bool:
        """Whether it is read if no file is named as JSON Lines."""
        is_json = kinds.is_json(name) and not (is_hidden(name) or is_bookkeeping(name) or is_copy(name))
        return is_json and self._is_data is kinds.is_json_lines and self.is_matched_folder(folder)

    def inside(self, folder: str, archive: str) -> Glob | None:
        """What to look for in an archive. Only a match is entered, or one that a step such as `*.zip/` asks for."""
        if self.matches_name(folder, archive):
            return Glob("", self._is_data or kinds.is_json_lines)
        for index in sorted(self._steps_in(folder) - {self._done}):
            if is_archive(self._steps[index]) and self._matchers[index](archive):
                return Glob("/".join(self._steps[index + 1 :]), self._is_data)
        return None

    def _steps_in(self, folder: str) -> set[int]:
        """The steps that a name in `folder` could match."""
        if folder not in self._next_steps:
            parent, _, name = folder.rpartition("/")
            steps = set()
            for index in self._steps_in(parent):
                step = "**" if index == self._done else self._steps[index]
                if is_hidden(name) and not is_hidden(step):
                    continue
                if index == self._done and is_bookkeeping(name):
                    continue
                if step == "**" or (self._enters_partitions and index == 0 and kinds.is_partition(name)):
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
