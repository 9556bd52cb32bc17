"""Running dlt's loads, and keeping the destination's record of loaded files in step with them."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import dlt
import pyarrow as pa
from dlt.common.pipeline import LoadInfo
from dlt.common.schema import Schema

from cdm_jsonl._native import KEYS_PREFIX
from cdm_jsonl.dataset.merging import renamed_keys
from cdm_jsonl.dataset.state import State, count_rows
from cdm_jsonl.dataset.stored_keys import KEY_SCHEMA, has_key_table
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.integrations.dlt_abilities import commits_for
from cdm_jsonl.integrations.dlt_commits import LostRaceError, Package, require_every_job
from cdm_jsonl.integrations.dlt_record import KeyTable, Record
from cdm_jsonl.options import PipelineSettings


class DltLoader:
    """Making one clears up after dead runs. `record` is what the run plans by, and is empty for `append`."""

    def __init__(self, pipeline: dlt.Pipeline, client: Any, schema: Schema, settings: PipelineSettings) -> None:
        self._pipeline, self._settings, self._naming = pipeline, settings, schema.naming
        self._is_incremental = settings.write_disposition == "incremental"
        kind = commits_for(client)
        self._commits = kind(pipeline, schema) if kind else None
        stored = self._restore()
        self.record = stored if self._is_incremental else Record()

    def _restore(self) -> Record:
        if self._commits is None:
            return Record()
        self._commits.recover()
        record = Record.decode(self._commits.read())
        if dropped := self._commits.dropped([*record.owners, *(table.name for table in record.key_tables.values())]):
            # Stored at once, since a load that fails would leave those tables in place again, with no rows.
            if not self._commits.write(record.without_tables(dropped).encode()):
                raise LostRaceError
            record = Record.decode(self._commits.read())
        return record

    def stored_keys(self, entity: str) -> Iterator[pa.RecordBatch]:
        if self._commits is None or not has_key_table(self.record, entity, self._settings.unique_keys[entity]):
            return
        table, rows = self.record.key_tables[entity], 0
        for columns in self._commits.batches(table.name, list(map(self._naming.normalize_path, KEY_SCHEMA.names))):
            rows += len(columns[0])
            yield pa.record_batch(columns, KEY_SCHEMA)
        if rows != table.rows:
            raise PipelineError(
                f"The table {table.name} has {rows:,} of the {table.rows:,} unique keys of {entity!r}. Put the others "
                "back, or leave that entity out of unique_keys."
            )

    def key_tables(self, state: State) -> dict[str, KeyTable]:
        """By entity, as they will be after the run. Keys that begin afresh get a new one, so none has to be emptied."""
        tables, added = {}, count_rows(state.parts.values())
        for name, info in state.tables.items() if self._is_incremental else ():
            entity = name.removeprefix(KEYS_PREFIX)
            if entity != name and has_key_table(self.record, entity, info.keys):
                old = self.record.key_tables[entity]
                tables[entity] = KeyTable(old.name, old.rows + added[name])
            elif entity != name and added[name]:
                fresh = self._naming.normalize_tables_path(f"_unique_keys_{secrets.randbelow(10**9)}")
                tables[entity] = KeyTable(fresh, added[name])
        return tables

    def is_atomic(self) -> bool:
        """Otherwise it is dlt's plain load, which other runs cannot fail, and `add_to_record` comes after it."""
        if self._is_incremental or self._settings.merge_keys:
            return True
        return self._commits is not None and self._commits.needs_turns(self._settings.loader_file_format)

    def load_atomically(self, data: Any, record: Record) -> LoadInfo:
        """`record` is what the run has made of `self.record`."""
        if not self._is_incremental:
            return self._load(data, self._latest_plus(record))
        return self._load(data, None if record == self.record else record.encode())

    def load_plainly(self, data: Any) -> LoadInfo:
        return self._load(data, None)

    def add_to_record(self, record: Record) -> None:
        if self._commits is None or not record.files:
            return
        is_stored = False
        while not is_stored:  # until no other run gets there first
            is_stored = self._commits.write(self._latest_plus(record))

    def _latest_plus(self, record: Record) -> bytes:
        assert self._commits is not None
        return Record.decode(self._commits.read()).plus(record).encode()

    def _load(self, data: Any, record: bytes | None) -> LoadInfo:
        self._pipeline.activate()
        [load_id] = self._pipeline.extract(data).loads_ids
        self._pipeline.normalize()
        package = Package(load_id, self._file_ids(load_id), self._merge_keys())
        with self._commits.loading(package, record) if self._commits else nullcontext():
            load_info = self._pipeline.load()
        require_every_job(self._pipeline, load_id)
        return load_info

    def _file_ids(self, load_id: str) -> Mapping[str, Sequence[str]]:
        file_ids: dict[str, list[str]] = {}
        for job in self._pipeline.get_load_package_info(load_id).jobs["new_jobs"]:
            file_ids.setdefault(job.job_file_info.table_name, []).append(job.job_file_info.file_id)
        file_ids.pop(self._pipeline.default_schema.state_table_name, None)
        return file_ids

    def _merge_keys(self) -> Mapping[str, Sequence[str]]:
        return {
            self._naming.normalize_tables_path(table): renamed_keys(keys, self._naming.normalize_path)
            for table, keys in self._settings.merge_keys.items()
        }
