"""Reading input files only to know their text."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from cdm_jsonl._native import Job
from cdm_jsonl.dataset.state import Text
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.plan import Plan


class Reading(NamedTuple):
    text: Text | None
    prefixes: set[tuple[int, str]]
    """The length and hash of the text, and of as much of it as was asked for."""
    error: str | None = None


class TextReader:
    def __init__(self, plan: Plan, folder: Folder, job: Job | None = None) -> None:
        self._plan, self._folder, self._job = plan, folder, job or plan.job

    def in_encoding(self, encoding: str | None) -> TextReader:
        return TextReader(self._plan, self._folder, self._plan.with_options({"encoding": encoding}).job)

    def read(
        self, lengths: Mapping[InputFile, Collection[int]], end: int | None = None, **how: bool
    ) -> dict[InputFile, Reading]:
        """Each file up to `end` in its text, with the hashes of its prefixes of these lengths."""
        readings = self._read([(file, list(own), end) for file, own in lengths.items()], how)
        return dict(zip(lengths, readings, strict=True))

    def identify(self, files: Sequence[tuple[InputFile, int | None]]) -> list[Text | None]:
        """Each file's text, up to its own end."""
        return [reading.text for reading in self._read([(file, [], end) for file, end in files], {})]

    def _read(
        self, orders: Sequence[tuple[InputFile, list[int], int | None]], how: Mapping[str, bool]
    ) -> list[Reading]:
        if not orders:
            return []
        sources = [file.source(self._folder).marked(lengths, end) for file, lengths, end in orders]
        readings = [_reading(*found) for found in self._job.read_texts(sources, **how)]
        # What only a pre-processor can decode is known by its stored bytes.
        for index, (file, _, _) in enumerate(orders):
            if readings[index].error is not None and file.table in self._plan.preprocessors:
                [found] = self._job.read_texts([sources[index]], **{**how, "decodes": False})
                readings[index] = _reading(*found)
        return readings


def _reading(found: Any, error: str | None) -> Reading:
    if found is None:
        return Reading(None, set(), error)
    text = Text(*found[:4])
    return Reading(text, {*found[4], (text.length, text.hash)})
