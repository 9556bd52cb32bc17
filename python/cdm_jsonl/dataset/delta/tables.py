"""The Delta tables of one dataset, for the length of one transaction."""

from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

from cdm_jsonl.dataset.delta.log import DeltaLog, Version, Write
from cdm_jsonl.dataset.delta.schema import delta_schema
from cdm_jsonl.dataset.names import DELTA_LOG, is_hidden_table
from cdm_jsonl.dataset.state import State
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder


class DeltaTables:
    def __init__(self, folder: Folder, scratch: Path, write: Write, with_logs: Collection[str]) -> None:
        self._folder = folder
        self._open_log = partial(DeltaLog, folder, scratch, write)
        self._logs = {table: self._open_log(table) for table in with_logs}
        self._followed: dict[str, Version] = {}

    def check(self, state: State) -> None:
        """Before the commit. PipelineError unless Delta can hold every table that has rows."""
        for table in _tables_of(state):
            schema = state.schema_of(table)
            if schema is None:
                raise PipelineError(
                    f"Delta tables hold Parquet, and {table!r} would be JSON Lines. Load it with "
                    f"loader_file_format=delta and reload=outdated, or leave Delta by removing each {DELTA_LOG} "
                    f"in {self._folder.location}."
                )
            try:
                delta_schema(table, schema)
            except ValueError as error:
                raise PipelineError(
                    f"{error} If only earlier rules had that column, reload=outdated removes it. A dataset stays "
                    f"Delta until each {DELTA_LOG} in it is removed."
                ) from None

    def follow(self, state: State, sequence: int, *, changes_data: bool = True) -> None:
        """Give each table that differs from this committed state a new version."""
        for table in sorted({*self._logs, *_tables_of(state)}):
            parts = [part.path for part in state.parts_of(table)]
            wanted = Version(sequence, parts, state.schema_of(table) if parts else None)
            known = self._followed.get(table)
            if known is not None and (known.parts, known.schema) == (wanted.parts, wanted.schema):
                continue
            if table not in self._logs:
                self._logs[table] = self._open_log(table)
            self._logs[table].follow(wanted._replace(changes_data=changes_data or known is None))
            self._followed[table] = wanted


def _tables_of(state: State) -> Iterable[str]:
    return sorted({part.table for part in state.parts.values() if not is_hidden_table(part.table)})
