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
    other_prefixes: frozenset[tuple[int, str]] = frozenset()
    """As `prefixes`, in those other encodings."""


def inspect(files: Sequence[InputFile], catalog: Catalog, reader: TextReader, encoding: str | None) -> list[Inspected]:
    if not files:
        return []
    found = {file: Inspected(file) for file in files}
    for file, (text, prefixes, error) in _read(files, catalog, reader).items():
        whole = ((text.length, text.hash),) if text else ()
        found[file] = Inspected(file._replace(error=error), text, frozenset(prefixes), whole)
    for other in {rules.content["options"].get("encoding") for rules in catalog.state.rules.values()} - {encoding}:
        for file, (text, prefixes, _) in _read(files, catalog, reader.in_encoding(other)).items():
            if text is not None and (each := found[file]).file.error is None:
                wholes = (*each.wholes, (text.length, text.hash))
                found[file] = each._replace(wholes=wholes, other_prefixes=each.other_prefixes | prefixes)
    return list(found.values())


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
        place = catalog.place_of(file.name)
        # A copy may still hold a text that has since been swapped out.
        if candidates or (place and place.hash != catalog.state.files[place.file].hash):
            lengths[file] = {length for known in candidates for length, _ in versions(known)}
    return readings | reader.read(lengths)
