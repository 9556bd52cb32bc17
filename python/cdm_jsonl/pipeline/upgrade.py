"""Bringing the files that format 1 recorded into format 2, without loading any again.

Format 1 knew a file by one hash of its stored bytes. Each is upgraded when a run first finds it, under any name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cdm_jsonl.dataset import format1
from cdm_jsonl.dataset.state import KnownFile, Rules, State, place_url
from cdm_jsonl.files.kinds import without_compression_suffix
from cdm_jsonl.files.urls import is_url
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.rules import hash_of, output_columns, set_options
from cdm_jsonl.pipeline.texts import TextReader

_BEFORE_HOST = re.compile(r"(?<=://)[^/]*@")
# Format 1 hashed these even at their defaults. Never add to them.
_DEFAULTS: dict[str, object] = {
    "encoding": None,
    "framing": "lines",
    "ignore_formats": [],
    "json_fallback": False,
    "match_keys": "exact",
    "max_line_bytes": 2**28,
    "provenance": False,
    "prune": [],
    "prune_invalid": False,
    "threads": None,
    "undeclared_fields": "drop",
}


def upgrade_rules(state: State, plan: Plan, rules: Mapping[str, Rules]) -> None:
    """Files that were loaded under today's rules get their id."""
    old = [file for file in state.files.values() if file.rules.startswith(format1.RULES_PREFIX)]
    for table in rules.keys() & {file.table for file in old}:
        current = old_rules_id(plan, table)
        for file in old:
            if file.table == table and file.rules == current:
                state.files[file.id] = file._replace(rules=rules[table].id)
                state.rules[rules[table].id] = rules[table]


def old_rules_id(plan: Plan, table: str) -> str:
    entity, settings = plan.entities[table], plan.settings
    options = _DEFAULTS | set_options(plan)
    options |= {"format": "parquet" if settings.use_pyarrow else "jsonl", "unique_key": settings.unique_keys.get(table)}
    code = [source.replace(b"\r\n", b"\n").hex() for source in plan.transform_sources.get(table, ())]
    schemas = [entity.jsonschema, entity.referenced, output_columns(plan, table)]
    return format1.rules_id(hash_of(schemas), hash_of(options), hash_of(code))


def upgrade_files(state: State, folder_url: str, files: Sequence[InputFile], reader: TextReader) -> None:
    """`files` are those of the listing that are not known to be unchanged."""
    waiting = [file for file in state.files.values() if file.start is None]
    if not waiting or not files:
        return
    is_first_run = len(waiting) == len(state.files)
    _restore_container(state, folder_url)
    alike: dict[object, list[KnownFile]] = defaultdict(list)
    for known in waiting:
        alike[known.table, without_compression_suffix(known.name)].append(known)
        alike[known.table, known.length].append(known)
    namesakes = {file: alike.get((file.table, without_compression_suffix(file.name)), []) for file in files}
    others = _adopt(state, reader, {file: namesakes[file] + alike.get((file.table, file.size), []) for file in files})

    # A log may have been rotated, and grown. Later runs look for that only where a file has taken its name.
    if not is_first_run:
        waiting = [known for file in others for known in namesakes[file]]
    waiting = [known for known in waiting if state.files[known.id].start is None]
    _adopt(state, reader, {file: [known for known in waiting if known.table == file.table] for file in others})


def _restore_container(state: State, folder_url: str) -> None:
    """Release 0.1.0 left Azure's `container@` out of a URL."""
    bare = _BEFORE_HOST.sub("", folder_url) if is_url(folder_url) else folder_url
    for place in list(state.places.values()) if bare != folder_url else ():
        if place.url == place_url(bare, place.name):
            url = place_url(folder_url, place.name)
            state.places[url] = state.places.pop(place.url)._replace(url=url)
            state.files[place.file] = state.files[place.file]._replace(url=url)


def _adopt(state: State, reader: TextReader, candidates: Mapping[InputFile, Sequence[KnownFile]]) -> list[InputFile]:
    """Give a text to each candidate that its file is, or starts with. Returns the files that matched none."""
    left = {file: known for file, known in candidates.items() if known}
    matches: list[tuple[InputFile, KnownFile, int | None]] = []
    # The same stored bytes, or else a plain file that has grown or been compressed since.
    for decodes in (False, True):
        if decodes:
            asked = {file: _lengths(known) for file, known in left.items()}
        else:
            asked = {file: [] for file, known in left.items() if file.size is None or file.size in _lengths(known)}
        for file, read in reader.read(asked, in_blocks=False, decodes=decodes).items():
            found = [known for known in left[file] if (known.length, known.hash) in read.prefixes]
            matches += [(file, known, known.length if decodes else None) for known in found]
            if found and not decodes:
                del left[file]
    texts = reader.identify([(file, end) for file, _, end in matches])
    for (_, known, _), text in zip(matches, texts, strict=True):
        if text is not None:
            state.files[known.id] = state.files[known.id]._replace(**text._asdict())
    matched = {file for file, _, _ in matches}
    return [file for file in candidates if file not in matched]


def _lengths(files: Iterable[KnownFile]) -> list[int]:
    return list({file.length for file in files})
