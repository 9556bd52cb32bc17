"""The first step of a run: list the input, look at what may have changed, and let the planner decide."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter

from cdm_jsonl._native import wait_out_tick
from cdm_jsonl.dataset.state import KnownFile, State
from cdm_jsonl.dataset.stored_keys import StoredKeys, keys_in_rows, keys_in_table
from cdm_jsonl.files.folders import LocalFolder
from cdm_jsonl.files.globs import Glob
from cdm_jsonl.files.kinds import refuse_doubles
from cdm_jsonl.files.records import as_records
from cdm_jsonl.pipeline.catalog import Catalog
from cdm_jsonl.pipeline.discovery import Discovery, InputFile, map_on_threads
from cdm_jsonl.pipeline.inspection import Inspected, inspect
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.planner import Choices, Decisions, Listing, decide
from cdm_jsonl.pipeline.rules import rules_of
from cdm_jsonl.pipeline.texts import TextReader
from cdm_jsonl.pipeline.upgrade import upgrade_files, upgrade_rules

OUTDATED = "outdated"
_REQUESTS_AT_ONCE = 8


class Selection:
    """Its `state` is the dataset's, upgraded from format 1 as far as the input allows."""

    def __init__(self, plan: Plan, state: State) -> None:
        self._plan, settings = plan, plan.settings
        self.folder = plan.open(settings.input_dir)
        self.folder_url = self.folder.url("").rstrip("/")
        self.rules = {table: rules_of(plan, table) for table in plan.entities}
        self.state = state.copy()
        upgrade_rules(self.state, plan, self.rules)
        is_incremental = settings.write_disposition == "incremental"
        self._catalog = Catalog(self.state if is_incremental else State(next_id=state.next_id), self.folder_url)
        start = self._catalog.url("")
        stamps = {name: stamp for url, name, stamp, _, _ in self._catalog.state.places.values() if url == start + name}
        # A file that may be read again though it is unchanged must be listed in full.
        rereads = settings.reload is not None or any(file.load for file in state.files.values())
        if settings.use_destination:
            rereads = any(map(self._deserves_another_try, state.files.values()))
        self.found = Discovery(
            self.folder, plan.entities, settings.file_glob, settings.package_files, {} if rereads else stamps
        )
        self._listing = self._look_at(stamps)

    def _look_at(self, stamps: Mapping[str, str | None]) -> Listing:
        state, others = self._catalog.state, []
        unchanged: dict[str, InputFile | None] = dict.fromkeys(sorted(self.found.unchanged))
        for file in self.found.files:
            if file.stamp is not None and file.stamp == stamps.get(file.name) and file.error is None:
                unchanged[file.name] = file
            else:
                others.append(file)
        if others and isinstance(self.folder, LocalFolder):
            wait_out_tick([file.stamp for file in others if file.stamp])
        if not state.files or not others:
            return Listing(unchanged, _uninspected(others))

        # What is loaded must be what was looked at.
        threads = 1 if isinstance(self.folder, LocalFolder) else _REQUESTS_AT_ONCE
        readable = [file for file in others if file.error is None]
        readable = map_on_threads(lambda file: file.pinned(self.folder), readable, threads)
        reader = TextReader(self._plan, self.folder)
        upgrade_files(state, self.folder_url, readable, reader)
        inspected = inspect(readable, self._catalog, reader, self._plan.options["encoding"])
        return Listing(unchanged, inspected + _uninspected(file for file in others if file.error is not None))

    def decide(self, held_entities: Collection[str]) -> Decisions:
        """ValueError if two new files look like the same data."""
        settings = self._plan.settings
        entities = [name for name in self._plan.entities if name not in held_entities]
        choices = Choices(settings.on_changed_file, settings.duplicate_files, entities=entities)
        if settings.use_destination:
            choices = choices._replace(can_swap=False, is_outdated=self._deserves_another_try)
        elif settings.reload == OUTDATED:
            lacking = {entity for entity in settings.unique_keys if self.stored_keys(entity) is None}
            choices = choices._replace(is_outdated=lambda file: self.is_outdated(file) or file.table in lacking)
        elif settings.reload is not None:
            choices = choices._replace(is_named=Glob(settings.reload, lambda _: True).matches_path)
        decisions = decide(self._catalog, self._listing, choices)
        refuse_doubles(read.file.name for read in decisions.reads if read.known is None)
        return decisions

    def _deserves_another_try(self, file: KnownFile) -> bool:
        """Through dlt nothing can be reloaded or retried, but a file that gave no rows can safely be read again."""
        return (file.may_have_raised or self.is_outdated(file)) and not self._catalog.has_rows(file)

    def is_outdated(self, file: KnownFile) -> bool:
        return file.length > 0 and self._are_outdated(file.table, file.rules)

    def count_outdated(self, state: State) -> int:
        alike = Counter(map(attrgetter("table", "rules"), filter(attrgetter("length"), state.files.values())))
        return sum(count for (table, rules), count in alike.items() if self._are_outdated(table, rules))

    def _are_outdated(self, table: str, rules: str) -> bool:
        return table in self.rules and rules != self.rules[table].id

    def stored_keys(self, entity: str) -> StoredKeys | None:
        """None if the dataset cannot tell which keys the entity's rows have."""
        key = self._plan.settings.unique_keys[entity]
        found = keys_in_table(self.state, entity, key)
        if found is None and entity not in self._plan.transforms:
            return keys_in_rows(self.state, entity, key)
        return found


def _uninspected(files: Iterable[InputFile]) -> list[Inspected]:
    nothing_known = tuple(Inspected._field_defaults.values())
    return list(as_records(Inspected, [(file, *nothing_known) for file in files]))
