"""The first step of a run: which files to load, given what the dataset holds and the write disposition."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa

from cdm_jsonl._native import digest
from cdm_jsonl.dataset.log import History, PublishedFile
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.kinds import without_compression_suffix
from cdm_jsonl.files.urls import is_url, public_name
from cdm_jsonl.pipeline.discovery import Discovery, InputFile, map_on_threads
from cdm_jsonl.pipeline.fingerprints import fingerprint
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.results.data import SIDE_TABLES
from cdm_jsonl.schema.evolution import merge_schemas

_BEFORE_HOST = re.compile(r"(?<=://)[^/]*@")
_REPLACE = "write_disposition=replace to rebuild the dataset"
_OTHER_CHOICES = f"Use {_REPLACE}, or write_disposition=append to add every file to the rows that it has."


class Selection:
    """The `files` to load. Raises PipelineError if they cannot be added to the dataset as it stands."""

    def __init__(self, plan: Plan, history: History) -> None:
        self._settings = settings = plan.settings
        self._folder = plan.open(settings.input_dir)
        self._history = History() if settings.write_disposition == "replace" else history
        self._found = Discovery(self._folder, plan.entities, settings.file_glob, settings.package_files)
        self.files, self.copies, self.missed = self._found.files, self._found.copies, self._found.missed
        self.fingerprints = {table: fingerprint(plan, table) for table in plan.entities}
        self.already_loaded: list[str] = []
        if settings.write_disposition == "incremental" and history.sources:
            self._refuse_changed_rules()
            self._pass_over_loaded(plan.options["threads"])

        entities = {file.table for file in self.files if file.error is None}
        # A transform can write to any table.
        tables = entities | set(plan.output_schemas) if entities & set(plan.transforms) else entities
        known = {name: pa.schema(schema) for name, schema in plan.job.schemas.items() if name in tables}
        formats = dict.fromkeys(tables, "parquet" if settings.use_pyarrow else "jsonl.gz")
        # A pre-processor may yet pass over a file, so those entities are judged after the work.
        self.admit(entities - set(plan.preprocessors), formats, known)

    def admit(
        self, entities: set[str], formats: Mapping[str, str], schemas: Mapping[str, pa.Schema]
    ) -> dict[str, pa.Schema]:
        """Each table's schema once these rows have joined it. Raises PipelineError if they cannot."""
        history = self._history
        # Keys are compared within one run, so an incremental run could add a duplicate unseen.
        keyed = entities & set(self._settings.unique_keys) & set(history.fingerprints)
        if keyed and self._settings.write_disposition == "incremental":
            raise PipelineError(
                f"{min(keyed)!r} has a unique key and is already loaded, and new files cannot be checked against its "
                f"rows. Use {_REPLACE} from all files, or write_disposition=append for keys that are unique within "
                "this run only."
            )
        for table, path, _ in history.parts:
            if table not in SIDE_TABLES and not path.endswith(formats.get(table, "")):
                raise PipelineError(
                    f"{table!r} is not stored as {formats[table]}, as this run would add. Use {_REPLACE}."
                )
        merged = {}
        for table, schema in schemas.items():
            merged[table], conflicts = merge_schemas(history.schemas.get(table, schema), schema)
            if conflicts:
                raise PipelineError(f"A column of {table!r} has changed type: {'; '.join(conflicts)}. Use {_REPLACE}.")
        return merged

    def _refuse_changed_rules(self) -> None:
        schemas, transforms = self._settings.entity_schemas, self._settings.transforms_module
        origin = f" (from {schemas})" if isinstance(schemas, str) else ""
        for table, now in self.fingerprints.items():
            before = self._history.fingerprints.get(table, now)
            changes = {
                f"its schemas{origin}": before.schemas != now.schemas,
                "the options that shape its rows": before.options != now.options,
                f"the transforms module ({transforms or 'now none'})": before.transforms != now.transforms,
            }
            if changed := [what for what, differs in changes.items() if differs]:
                raise PipelineError(
                    f"Since {table!r} was loaded, there has been a change in {' and '.join(changed)}, so its old rows "
                    f"would not match new ones. {_OTHER_CHOICES}"
                )

    def _pass_over_loaded(self, threads: int | None) -> None:
        by_name, by_size = defaultdict(list), defaultdict(set)
        for source in self._history.sources:
            by_name[without_compression_suffix(source.relative_path)].append(source)
            by_size[source.table, source.size].add(source.hash)

        def is_loaded(file: InputFile) -> bool:
            name = public_name(file.relative_path)
            namesakes = by_name.get(without_compression_suffix(name), ())
            hashes = {old.hash for old in namesakes if old.relative_path == name and file.size in {old.size, None}}
            if file.is_packaged:
                hashes |= by_size.get((file.table, file.size or 0), set())
            return file.error is None and self._is_among(file, hashes, namesakes)

        loaded = list(zip(self.files, map_on_threads(is_loaded, self.files, threads), strict=True))
        self.files = [file for file, skip in loaded if not skip]
        self.already_loaded = [public_name(file.relative_path) for file, skip in loaded if skip]

    def _is_among(self, file: InputFile, hashes: set[str], namesakes: Sequence[PublishedFile]) -> bool:
        name = public_name(file.relative_path)
        try:
            if hashes and digest(file.source(self._folder), "xxh3") in hashes:
                return True
        except OSError as error:
            raise PipelineError(f"Cannot read {name} to compare it with the file already loaded: {error}") from None
        from_here = [old for old in namesakes if self._was_here(old, file)]
        if any(old.relative_path == name for old in from_here):
            raise PipelineError(f"{name} has changed since it was loaded. {_OTHER_CHOICES}")
        for old in from_here:  # as when compressed in place
            raise PipelineError(f"{name} looks like {old.relative_path}, which is already loaded. {_OTHER_CHOICES}")
        return False

    def _was_here(self, old: PublishedFile, file: InputFile) -> bool:
        """Whether it was loaded from this input folder. The two names differ at most in their compression suffix."""
        suffix = old.relative_path.removeprefix(without_compression_suffix(old.relative_path))
        name = without_compression_suffix(file.relative_path) + suffix
        if old.url == self._folder.url(name):
            return True
        # Release 0.1.0 left out Azure's `container@`, and put the name at the end of a chained URL.
        location = self._folder.location
        return is_url(location) and old.url == f"{_BEFORE_HOST.sub('', location)}/{name}"
