"""One attempt at a load: from the planner's decisions, through the work, to the update that would commit it."""

import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import KEYS_PREFIX
from cdm_jsonl.dataset.destination import Destination, Transaction
from cdm_jsonl.dataset.inferred_tables import convert_to_parquet
from cdm_jsonl.dataset.merging import merge, renamed_keys
from cdm_jsonl.dataset.names import is_hidden_table, sequence_of
from cdm_jsonl.dataset.rewriting import Copier
from cdm_jsonl.dataset.state import KnownFile, State, is_cut_short, is_users_table, owner_ids
from cdm_jsonl.dataset.stored_keys import KEY_SCHEMA, StoredKeys, has_key_table, start_key_table
from cdm_jsonl.dataset.update import ConflictError, Update
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.pipeline.blocking import reasons_to_block_load
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.planner import Read
from cdm_jsonl.pipeline.recording import record_reads, record_retries, record_sightings, take_failures
from cdm_jsonl.pipeline.selection import OUTDATED, Selection
from cdm_jsonl.pipeline.work import Target, Work, retry_lines
from cdm_jsonl.results.counts import Part

Worker = Callable[[Plan, Sequence[InputFile], Path, Target], Work]
"""The middle step. It is given an empty scratch folder."""

_SECONDS_IN_A_DAY = 86_400
_NO_KEYS = (
    "Its unique key cannot be compared with the rows that it has, since they do not hold the key as it came. "
    "Use reload=outdated to read its files again. The keys of any that are gone are then left out of the comparison."
)
_NO_KEYS_IN_DLT = (
    "Its stored keys are not known: some rows came without this unique key, or a table was dropped. Load under "
    "another dataset_name, or use write_disposition=append, which compares keys only within a run."
)
_RELOAD = (
    "Use reload=outdated to read its files again under the new rules. If some of them are gone, keep the old rules, "
    "or load under another dataset_name."
)
_RESTORE = "Keep the old rules, or load under another dataset_name."
_GIVE_SCHEMA = "Give the table a schema in OUTPUT_SCHEMAS, which then rejects each line that does not fit."


class HoldBackError(PipelineError):
    """The run can go on without these entities."""

    def __init__(self, entities: Iterable[str], reason: str) -> None:
        super().__init__(reason)
        self.entities = set(entities)


class Loading:
    """After `run`, `update` is ready to be published. It changes nothing if there are `blocked_reasons`."""

    def __init__(
        self,
        plan: Plan,
        destination: Destination,
        transaction: Transaction,
        selection: Selection,
        held: Collection[str],
    ) -> None:
        self._plan, self._settings = plan, plan.settings
        self._destination, self._transaction, self.selection = destination, transaction, selection
        self._is_incremental = plan.settings.write_disposition == "incremental"
        self._copier = Copier(transaction.scratch, plan.options["compression"], plan.options["threads"])
        self.decisions = selection.decide(held)
        self._entities = {read.file.table for read in self.decisions.reads if read.file.error is None}
        self._to_retry = [file for file in self._files_to_retry() if file.table not in held]
        self._entities |= {file.table for file in self._to_retry}
        files: list[InputFile | KnownFile] = [*(read.file for read in self.decisions.reads), *self._to_retry]
        self._plan = plan.with_partitions((file.table, file.name) for file in files)
        self._stored_columns: dict[str, pa.Schema] = {}
        self.works: list[Work] = []
        """That on the files, and then that on any lines that were judged again."""
        self.done: list[Read] = []
        """The files that were read to the end, and so are in the update."""
        self.lines_not_retried = 0
        self.blocked_reasons: list[str] = []
        self.schemas: dict[str, pa.Schema] = {}
        """Of the tables as this run wrote them."""

    def _files_to_retry(self) -> list[KnownFile]:
        files = self.selection.state.files.values()
        if self._settings.use_destination:  # their lines cannot be taken back out of `_rejected`
            return []
        if self._settings.retry_rejected and self._settings.write_disposition != "replace":
            return [file for file in files if file.table in self._plan.entities]
        if self._is_incremental:
            return [file for file in files if file.may_have_raised and file.table in self._plan.entities]
        return []

    def run(self, worker: Worker) -> None:
        """Raises HoldBackError, or any other PipelineError if the run cannot go on at all."""
        try:
            self._run(worker)
        except ConflictError as error:
            advice = _RELOAD if self._is_incremental else _RESTORE
            if self._settings.use_pyarrow and error.table not in self._plan.tables:
                advice = _GIVE_SCHEMA
            if not self._is_incremental or error.table not in self.selection.state.tables:
                raise PipelineError(f"{error}. {advice}") from None
            raise HoldBackError(self._writers_of(error.table), f"{error}. {advice}") from None

    def _run(self, worker: Worker) -> None:
        files = [read.file for read in self.decisions.reads]
        swapped = {owner for file in files for owner in file.replaces}
        stored_keys = self._look_ahead(swapped)
        target = Target(self._destination.dataset_name, self._destination.column_name)
        if self._is_incremental:
            compared = {
                name: keys._replace(files=[*keys.files, *self._transaction.stored_keys(name)])
                for name, keys in stored_keys.items()
                if keys is not None
            }
            target = target._replace(stored_keys=compared, gone=swapped)
        work = worker(self._plan, files, self._new_folder(), target)
        self._take(work)
        self._require_entangled_swaps(work)
        self.blocked_reasons = reasons_to_block_load(self._plan, self._transaction.state, self.decisions, work)
        if self.blocked_reasons:
            self.update = self._update_of(self._transaction.state)
        else:
            self._make_update(work, stored_keys, target)

    def _make_update(self, work: Work, stored_keys: Mapping[str, StoredKeys | None], target: Target) -> None:
        self.done = done = [read for read in self.decisions.reads if work.texts.get(read.file.id)]
        self.update = update = self._new_update({owner for read in done for owner in read.file.replaces})
        record_sightings(update.state, self.selection, self.decisions)
        update.take_out(take_failures(update.state, self.selection, self.decisions, work))
        self._remove_half_lines([read.known for read in done if read.kind == "grown" and read.known])
        self._prepare_key_tables(stored_keys)
        self._add(work)
        record_reads(update.state, self.selection, self.decisions.reads, work)
        self._retry(target)
        self._merge()
        self._expire_retired()
        update.finish()
        changes_rows = any(map(is_users_table, update.added_rows + update.removed_rows + update.displaced_rows))
        if done or changes_rows or self._settings.write_disposition == "replace":
            update.state.latest_change = sequence_of(update.load_id)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._transaction.scratch))

    def _new_update(self, swapped: Collection[int]) -> Update:
        state = self.selection.state
        replaces = self._settings.write_disposition == "replace"
        if replaces:
            state = State(state.parts, retired=state.retired, next_id=state.next_id)
        update = self._update_of(state)
        for part in state.parts.values() if replaces else ():
            update.drop(part)
        update.take_out(swapped)
        return update

    def _update_of(self, state: State) -> Update:
        return Update(state, self._transaction.folder, self._transaction.load_id, self._copier)

    def _look_ahead(self, swapped: Collection[int]) -> dict[str, StoredKeys | None]:
        """Find what the work must fit once the swapped rows are gone, and the conflicts that show before it."""
        if not self._entities:
            return {}
        trial = self._new_update(swapped)
        stored = {table: trial.state.schema_of(table) for table in trial.state.tables if not is_hidden_table(table)}
        self._stored_columns = {table: schema for table, schema in stored.items() if schema and trial.keeps_rows(table)}
        self._plan = self._plan.with_stored(self._stored_columns)
        declared = self._plan.columns
        # A pre-processor may yet pass over a file, so its entity is judged after the work.
        for table in (self._entities & stored.keys()) - self._plan.preprocessors.keys():
            if table in declared or not self._settings.use_pyarrow:
                trial.admit(table, declared.get(table))

        keys: dict[str, StoredKeys | None] = {}
        for entity in self._entities & self._settings.unique_keys.keys():
            own = owner_ids(file for file in trial.state.files.values() if file.table == entity)
            keys[entity] = self.selection.stored_keys(entity) if own else None
            staying = own.difference(swapped)
            keeps_rows = bool(staying & trial.state.owners_of_rows())
            if keys[entity] is None and (not keeps_rows or self._settings.reload == OUTDATED):
                keys[entity] = StoredKeys([])
            if keys[entity] is None and self._is_incremental:
                raise HoldBackError([entity], _NO_KEYS_IN_DLT if self._settings.use_destination else _NO_KEYS)
        return keys

    def _take(self, work: Work) -> None:
        """Give its tables their final form."""
        self.works.append(work)
        column_name = self._destination.column_name
        declared = self._plan.columns
        if self._settings.use_pyarrow and work.parts:
            final = {*declared, *(part["table"] for part in work.parts if is_hidden_table(part["table"]))}
            scratch = self._transaction.scratch
            work.parts = convert_to_parquet(self._plan.options, work.parts, final, scratch, self._stored, column_name)
        known = declared if column_name is None else {}
        known |= {part["table"]: KEY_SCHEMA for part in work.parts if is_hidden_table(part["table"])}
        self.schemas |= _written_schemas(work.parts, known)

    def _stored(self, table: str) -> pa.Schema | None:
        return self._stored_columns.get(table) or self._transaction.stored_columns(table)

    def _add(self, work: Work) -> None:
        # A table of only some of an entity's keys would pass for all of them.
        tables = self.update.state.tables
        parts = [part for part in work.parts if not is_hidden_table(part["table"]) or part["table"] in tables]
        self.update.add(parts, work.runs, self.schemas)

    def _writers_of(self, table: str) -> set[str]:
        entities = {file.id: file.table for file in self._to_retry}
        entities |= {read.file.id: read.file.table for read in self.decisions.reads}
        return {entities[run[0]] for work in self.works for run in work.runs.get(table, ())} or {table}

    def _require_entangled_swaps(self, work: Work) -> None:
        """The other files were judged as if these had lost their keys, or the rows of their whole load."""
        for read in self.decisions.reads:
            file, known = read.file, read.known
            if not file.replaces or known is None or work.texts.get(file.id):
                continue
            if known.load is not None or file.table in self._settings.unique_keys:
                reason = next((error for error in work.load_errors if file.name in error), f"{file.name} was not read")
                raise HoldBackError([file.table], f"{reason}.")

    def _remove_half_lines(self, grown: Sequence[KnownFile]) -> None:
        if cut_short := list(filter(is_cut_short, grown)):
            from cdm_jsonl.dataset.rejected_lines import RejectedLines

            RejectedLines(self.update, cut_short).remove_half_lines()

    def _prepare_key_tables(self, stored_keys: Mapping[str, StoredKeys | None]) -> None:
        for entity in self._entities:
            key, stored = self._settings.unique_keys.get(entity), stored_keys.get(entity)
            if key is None or not has_key_table(self.update.state, entity, key):
                start_key_table(self.update, entity, key, stored)

    def _retry(self, target: Target) -> None:
        """The files come first, so that a record that was sent again keeps its key."""
        update, state = self.update, self.update.state
        files = [state.files[file.id] for file in self._to_retry if file.id not in update.taken_out]
        if not files:
            return
        from cdm_jsonl.dataset.rejected_lines import RejectedLines

        lines, self.lines_not_retried = RejectedLines(update, files).take(only_raised=not self._settings.retry_rejected)
        keys = {entity: StoredKeys(update.files_of(KEYS_PREFIX + entity)) for entity in self._settings.unique_keys}
        target = target._replace(stored_keys=keys, gone=update.taken_out)
        sources = [(state.files[each.file].table, each) for each in lines]
        work = retry_lines(self._plan, sources, self._new_folder(), target)
        self._take(work)
        self._add(work)
        record_retries(state, self.selection, files, [each.file for each in lines], *self.works)

    def _merge(self) -> None:
        update, settings, stored_name = self.update, self._settings, self._destination.column_name
        for table, keys in settings.merge_keys.items():
            if stored_name is not None:
                keys = renamed_keys(keys, stored_name)
            merge(update, table, keys, settings.merge_order_by.get(table))
        # A table that changes without its keys is merged afresh when they are next given.
        changed = {table for work in self.works for table in work.runs}
        for table, info in list(update.state.tables.items()):
            is_unmerged = info.keys and not is_hidden_table(table) and table not in settings.merge_keys
            if is_unmerged and (table in changed or update.taken_out):
                update.state.tables[table] = info._replace(keys=None)

    def _expire_retired(self) -> None:
        state, oldest = self.update.state, time.time() - self._settings.keep_retired_days * _SECONDS_IN_A_DAY
        state.retired = {path: part for path, part in state.retired.items() if part.time > oldest}


def _written_schemas(parts: Sequence[Part], declared: Mapping[str, pa.Schema]) -> dict[str, pa.Schema]:
    paths = {part["table"]: part["path"] for part in parts if part["format"] == "parquet"}
    return {table: declared[table] if table in declared else pq.read_schema(path) for table, path in paths.items()}
