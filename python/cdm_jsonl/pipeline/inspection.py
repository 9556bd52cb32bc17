"""Learning what the planner needs to know of the files that are new or may have changed, by reading little.

A file is read whole only if it starts as a known one does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cdm_jsonl._native import HEAD_BYTES
from cdm_jsonl.dataset.state import Text
from cdm_jsonl.pipeline.catalog import Catalog, versions
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.texts import Reading, TextReader


class Inspected(NamedTuple):
    file: InputFile
    """With its `error`, if it cannot be read."""
    text: Text | None = None
    """None if it starts as no known file does."""
    prefixes: frozenset[tuple[int, str]] = frozenset()
    """Lengths and hashes of the starts that could be known texts."""
    wholes: tuple[tuple[int, str], ...] = ()
    """Its length and hash in each encoding that the dataset's files were read in."""


def inspect(files: Sequence[InputFile], catalog: Catalog, reader: TextReader, encoding: str | None) -> list[Inspected]:
    if not files:
        return []
    readings = _read(files, catalog, reader)
    wholes = {file: [(read.text.length, read.text.hash)] for file, read in readings.items() if read.text}
    for other in {rules.content["options"].get("encoding") for rules in catalog.state.rules.values()} - {encoding}:
        for file, read in _read(files, catalog, reader.in_encoding(other)).items():
            wholes.setdefault(file, []).extend([(read.text.length, read.text.hash)] if read.text else [])
    return [_inspected(file, readings.get(file), wholes.get(file, ())) for file in files]


def _read(files: Sequence[InputFile], catalog: Catalog, reader: TextReader) -> Mapping[InputFile, Reading]:
    """Those that fail, and those that start as a known file does."""
    heads = reader.read(dict.fromkeys(files, catalog.short_lengths), HEAD_BYTES)
    readings, lengths = {}, {}
    for file, head in heads.items():
        if head.text is None or not head.text.length:
            readings[file] = head
            continue
        candidates = list(catalog.with_start(file.table, head.text.start))
        candidates += [known for prefix in head.prefixes for known in catalog.with_text(file.table, *prefix)]
        if candidates:
            lengths[file] = {length for known in candidates for length, _ in versions(known)}
    return readings | reader.read(lengths)


def _inspected(file: InputFile, reading: Reading | None, wholes: Sequence[tuple[int, str]]) -> Inspected:
    if reading is None:
        return Inspected(file, wholes=tuple(wholes))
    return Inspected(file._replace(error=reading.error), reading.text, frozenset(reading.prefixes), tuple(wholes))
