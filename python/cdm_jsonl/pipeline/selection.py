"""The first step of a run: which files to load, given what the dataset holds and the write disposition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from cdm_jsonl._native import digest
from cdm_jsonl.dataset.log import Fingerprint, History, PublishedFile
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder, open_folder
from cdm_jsonl.files.kinds import without_compression_suffix
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.options import PipelineSettings
from cdm_jsonl.pipeline.discovery import Discovery, InputFile, discover, map_on_threads
from cdm_jsonl.pipeline.fingerprints import fingerprint
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.results.data import SIDE_TABLES
from cdm_jsonl.schema.evolution import merge_schemas

_REPLACE = "write_disposition=replace to rebuild the dataset"
_OTHER_CHOICES = f"Use {_REPLACE}, or write_disposition=append to add every file to the rows that it has."


@dataclass(frozen=True)
class Selection:
    files: list[InputFile]
    already_loaded: list[str]
    discovery: Discovery
    history: History
    """What the load adds to. It is empty for `replace`."""
    fingerprints: dict[str, Fingerprint]


def select_files(plan: Plan, history: History) -> Selection:
    """Raises PipelineError if the files cannot be added to the dataset as it stands."""
    settings = plan.settings
    folder = open_folder(settings.input_dir, plan.options["storage_options"])
    discovery = discover(folder, plan.entities, settings.file_glob)
    fingerprints = {table: fingerprint(plan, table) for table in plan.entities}
    if settings.write_disposition == "replace":
        history = History()

    files = discovery.files
    already_loaded: list[str] = []
    if settings.write_disposition == "incremental" and history.sources:
        _refuse_changed_rules(settings, fingerprints, history)
        files, already_loaded = _split_off_loaded(folder, files, history.sources, plan.options["threads"])
        # A pre-processor may yet pass over a file, so those entities are judged after the work.
        refuse_adding_to_keyed(settings, history, {file.table for file in files} - set(plan.preprocessors))

    # A transform can write to any table.
    tables = {file.table for file in files}
    if tables & set(plan.transforms):
        tables |= set(plan.output_schemas)
    refuse_other_format(history, dict.fromkeys(tables, "parquet" if settings.use_pyarrow else "jsonl.gz"))
    stored = {name: schema for name, schema in plan.job.schemas.items() if name in tables}
    extend_schemas(history, {name: pa.schema(schema) for name, schema in stored.items() if name in history.schemas})
    return Selection(files, already_loaded, discovery, history, fingerprints)


def _refuse_changed_rules(
    settings: PipelineSettings, fingerprints: Mapping[str, Fingerprint], history: History
) -> None:
    for table, now in fingerprints.items():
        before = history.fingerprints.get(table, now)
        origin = f" (from {settings.entity_schemas})" if isinstance(settings.entity_schemas, str) else ""
        changes = {
            f"its schemas{origin}": before.schemas != now.schemas,
            "the options that shape its rows": before.options != now.options,
            f"the transforms module ({settings.transforms_module or 'now none'})": before.transforms != now.transforms,
        }
        if changed := [what for what, differs in changes.items() if differs]:
            raise PipelineError(
                f"Since {table!r} was loaded, there has been a change in {' and '.join(changed)}, so its old rows "
                f"would not match new ones. {_OTHER_CHOICES}"
            )


def _split_off_loaded(
    folder: Folder, files: Sequence[InputFile], published: Iterable[PublishedFile], threads: int | None
) -> tuple[list[InputFile], list[str]]:
    by_name = defaultdict(list)
    for source in published:
        by_name[without_compression_suffix(source.relative_path)].append(source)

    def is_loaded(file: InputFile) -> bool:
        if file.error is not None:
            return False
        name, url = public_name(file.relative_path), folder.url(file.relative_path)
        namesakes = by_name.get(without_compression_suffix(name), ())
        hashes = {old.hash for old in namesakes if old.relative_path == name and file.size in {old.size, None}}
        try:
            if hashes and digest(folder.source(file.relative_path), "xxh3") in hashes:
                return True
        except OSError as error:
            raise PipelineError(f"Cannot read {name} to compare it with the file already loaded: {error}") from None
        if any(old.url == url for old in namesakes):
            raise PipelineError(f"{name} has changed since it was loaded. {_OTHER_CHOICES}")
        for old in namesakes:
            # Compressed or unpacked in place. If the old file is still there, the user's glob asked for both.
            if (
                without_compression_suffix(old.url) == without_compression_suffix(url)
                and old.relative_path not in names
            ):
                raise PipelineError(f"{name} looks like {old.relative_path}, which is already loaded. {_OTHER_CHOICES}")
        return False

    names = {public_name(file.relative_path) for file in files}
    loaded = map_on_threads(is_loaded, files, threads)
    return (
        [file for file, skip in zip(files, loaded, strict=True) if not skip],
        [public_name(file.relative_path) for file, skip in zip(files, loaded, strict=True) if skip],
    )


def refuse_adding_to_keyed(settings: PipelineSettings, history: History, tables: set[str]) -> None:
    """Keys are compared within one run, so an incremental run could add a duplicate unseen."""
    if settings.write_disposition != "incremental":
        return
    if keyed := sorted(tables & set(settings.unique_keys) & set(history.fingerprints)):
        raise PipelineError(
            f"{keyed[0]!r} has a unique key and is already loaded, and new files cannot be checked against its rows. "
            f"Use {_REPLACE} from all files, or write_disposition=append for keys that are unique within this run only."
        )


def refuse_other_format(history: History, formats: Mapping[str, str]) -> None:
    for table, path, _ in history.parts:
        if table not in SIDE_TABLES and not path.endswith(formats.get(table, "")):
            raise PipelineError(f"{table!r} is not stored as {formats[table]}, as this run would add. Use {_REPLACE}.")


def extend_schemas(history: History, incoming: Mapping[str, pa.Schema]) -> dict[str, pa.Schema]:
    """Each table's schema once the incoming rows have joined it. Raises PipelineError if a column's type changed."""
    schemas = {}
    for table, schema in incoming.items():
        schemas[table], conflicts = merge_schemas(history.schemas.get(table, schema), schema)
        if conflicts:
            raise PipelineError(f"A column of {table!r} has changed type: {'; '.join(conflicts)}. Use {_REPLACE}.")
    return schemas
