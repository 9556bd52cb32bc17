"""Loads into dlt's `filesystem` destination.

A journal names a load's files before dlt puts them in place. Creating the next record commits them. A run that finds a
journal with no record creates that record itself, so that the load can no longer commit, and removes its files.
"""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from dlt.common.schema import Schema

from cdm_jsonl.dataset.names import HIDDEN_FOLDER
from cdm_jsonl.integrations.dlt_commits import (
    Commits,
    LostRaceError,
    Package,
    require_completion,
    require_every_job,
    stored_schema,
)
from cdm_jsonl.integrations.dlt_disk import SafeDisk
from cdm_jsonl.integrations.dlt_iceberg import has_no_catalog, stage_snapshots, upload_instead_of_writing

logger = logging.getLogger(__name__)

# A run may be about to read one that was the latest a moment ago.
_RECORDS_KEPT = 5
_RECORD, _JOURNAL = ".record", ".journal"


class FolderCommits(Commits):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._main = self._client()
        self._home = self._main.get_table_dir(self._schema.state_table_name) + HIDDEN_FOLDER
        self._fs = self._with_safe_writes(self._main).fs_client

    def _with_safe_writes(self, client: Any) -> Any:
        if client.is_local_filesystem:
            client.fs_client = SafeDisk(self._home)
        return client

    def _names(self, suffix: str) -> list[str]:
        self._fs.invalidate_cache()
        try:
            paths = self._fs.ls(self._home, detail=False)
        except FileNotFoundError:
            return []
        return sorted(Path(path).name for path in paths if path.endswith(suffix))

    def _latest(self) -> int:
        return max((int(name.removesuffix(_RECORD)) for name in self._names(_RECORD)), default=0)

    def _record_path(self, sequence: int) -> str:
        return f"{self._home}/{sequence:08}{_RECORD}"

    def _stored(self, sequence: int) -> tuple[str, bytes]:
        """The id of the load that a record commits, and the record. Either may be empty."""
        load_id, _, record = self._fs.cat_file(self._record_path(sequence)).partition(b"\n")
        return load_id.decode(), record

    def read(self) -> bytes | None:
        self._sequence = self._latest()
        record = self._stored(self._sequence)[1] if self._sequence else b""
        return record or None

    def write(self, record: bytes, load_id: str = "") -> bool:
        sequence = self._sequence + 1
        if self._latest() >= sequence:
            return False
        try:
            self._fs.makedirs(self._home, exist_ok=True)
            self._fs.pipe_file(self._record_path(sequence), f"{load_id}\n".encode() + record, mode="create")
        except OSError:  # the name may be taken, even by this very write if only its answer was lost
            if self._latest() < sequence:
                raise
            return self._stored(sequence) == (load_id, record)
        with suppress(OSError):
            self._remove_old_records(load_id)
        return True

    def _remove_old_records(self, load_id: str) -> None:
        """Not while another load has a journal, since only the record of its number says whether it committed."""
        old = self._names(_RECORD)[:-_RECORDS_KEPT]
        if old and set(self._names(_JOURNAL)) <= {load_id + _JOURNAL}:
            self._remove([f"{self._home}/{name}" for name in old])

    def dropped(self, tables: Sequence[str]) -> list[str]:
        """With dlt. An empty folder alone proves nothing, since a consumer may take the files away."""
        return super().dropped([table for table in tables if table not in self._schema.tables])

    def needs_turns(self, file_format: str) -> bool:
        return file_format == "iceberg" and has_no_catalog(self._main)

    def recover(self) -> None:
        for sequence, package in self._journals():
            self._settle(sequence, package)

    def _journals(self) -> Iterator[tuple[int, Package]]:
        for name in self._names(_JOURNAL):
            try:
                sequence, *package = json.loads(self._fs.cat_file(f"{self._home}/{name}"))
            except FileNotFoundError:  # its run has just ended
                continue
            yield sequence, Package(*package)

    def _settle(self, sequence: int, package: Package) -> None:
        """Finish the load if it has committed. Otherwise see that it never will, and take it back."""
        is_undecided = self._latest() < sequence
        if is_undecided:
            record = self.read() or b""
            if self._sequence < sequence:
                self.write(record)
        try:
            winner = self._stored(sequence)[0]
        except FileNotFoundError:  # it was old before the journal was written, or another run has settled this
            winner = ""
            if Path(self._journal_path(package)).name not in self._names(_JOURNAL):
                return
        if winner == package.load_id:
            self._main.schema = stored_schema(self._main) or self._schema  # the load may have added tables
            for publish in self._stage_snapshots(package):
                publish()
            self._main.complete_load(package.load_id)
        else:
            self._withdraw(package)
        # If its run is alive, it may yet put more files in place, which the next run then removes.
        if not is_undecided:
            self._remove([self._journal_path(package)])

    def _journal_path(self, package: Package) -> str:
        return f"{self._home}/{package.load_id}{_JOURNAL}"

    def _files(self, table: str, file_ids: Sequence[str]) -> list[str]:
        """Wherever the layout has put them."""
        self._fs.invalidate_cache()
        has_folder = self._fs.exists(self._main.get_table_dir(table))
        paths = self._main.list_table_files(table) if has_folder else []
        return [path for file_id in file_ids for path in paths if file_id in path]

    def _withdraw(self, package: Package) -> None:
        unfinished = self._names(".tmp")
        for table, file_ids in package.file_ids.items():
            self._remove(self._files(table, file_ids))
            self._remove([f"{self._home}/{name}" for name in unfinished if any(each in name for each in file_ids)])

    def _remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._fs.rm_file(path)

    def _stage_snapshots(self, package: Package, client: Any = None) -> list[Callable[[], object]]:
        client = client or self._main
        tables = [table for table in package.file_ids if client.is_open_table("iceberg", table)]
        return stage_snapshots(
            client, package, {table: self._files(table, package.file_ids[table]) for table in tables}
        )

    @contextmanager
    def loading(self, package: Package, record: bytes | None) -> Iterator[None]:
        sequence, has_completed = self._sequence + 1, False

        def complete(client: Any, complete_load: Callable[[str], None], load_id: str) -> None:
            nonlocal has_completed
            require_every_job(self._pipeline, load_id)
            snapshots = self._stage_snapshots(package, client)
            if record is not None and not self.write(record, load_id):
                raise LostRaceError
            has_completed = True
            for publish in snapshots:
                publish()
            complete_load(load_id)

        def adapt(make: Callable[..., Any], schema: Schema, config: Any) -> Any:
            client = self._with_safe_writes(make(schema, config))
            upload_instead_of_writing(client)
            client.complete_load = partial(complete, client, client.complete_load)
            return client

        if record is not None:
            # The load before this one may have committed since `recover`, and not have its snapshots yet.
            for earlier, other in self._journals():
                if earlier < sequence:
                    self._settle(earlier, other)
            self._main.initialize_storage()
            self._fs.makedirs(self._home, exist_ok=True)
            self._fs.pipe_file(self._journal_path(package), json.dumps([sequence, *package]).encode())
        try:
            with self._with_clients(adapt):
                yield
            require_completion(has_completed)
        except BaseException:
            try:
                if record is not None:
                    self._settle(sequence, package)
                elif not has_completed:
                    self._withdraw(package)
            except Exception as error:  # a driver's text may show credentials
                logger.warning(
                    "Files of load %s may remain until the next run: %s", package.load_id, type(error).__name__
                )
            raise
        if record is not None:
            with suppress(OSError):  # the next run removes it
                self._remove([self._journal_path(package)])

    def batches(self, table: str, columns: Sequence[str]) -> Iterator[Sequence[pa.Array]]:
        for path in self._main.list_table_files(table):
            with self._fs.open(path, "rb") as file:
                yield from (batch.columns for batch in pq.ParquetFile(file).iter_batches(columns=columns))
