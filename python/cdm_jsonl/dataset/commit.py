"""The last step of a run: putting parts in the dataset and committing them, all or none.

A load exists once its `_load_info` file does. specs/formats.md gives the protocol and what each crash leaves.
"""

from __future__ import annotations

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from cdm_jsonl.dataset.destination import Publication
from cdm_jsonl.dataset.load_info import Load, encode_commit
from cdm_jsonl.dataset.loaders import table_loaders
from cdm_jsonl.dataset.lock import locked_scratch
from cdm_jsonl.dataset.log import COMMITS_BETWEEN_CHECKPOINTS, Log, encode_changes, encode_checkpoint
from cdm_jsonl.dataset.names import (
    CHECKPOINT,
    DELTA_LOG,
    HIDDEN_FOLDER,
    HIDDEN_TABLE_FOLDERS,
    JOURNAL,
    PART_NAME,
    check_part_names,
    commit_name,
    new_load_id,
    retired_name,
    sequence_of,
)
from cdm_jsonl.dataset.part_files import PartFile
from cdm_jsonl.dataset.state import State
from cdm_jsonl.dataset.update import Update
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Entry, Folder, LocalFolder, RemoteFolder
from cdm_jsonl.files.kinds import is_hidden
from cdm_jsonl.files.temporary import temporary_folder
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.job import ColumnName
from cdm_jsonl.options import FileFormat, PipelineSettings

if TYPE_CHECKING:
    from cdm_jsonl.dataset.delta.tables import DeltaTables

logger = logging.getLogger(__name__)

_DATA_FILE = re.compile(r"\.(parquet|jsonl)(\.\w+)?$", re.IGNORECASE)


class DatasetDestination:
    """`<output_dir>/<dataset_name>`."""

    column_name: ColumnName | None = None

    def __init__(self, settings: PipelineSettings, output: Folder) -> None:
        name = settings.dataset_name
        self.dataset_name = _fresh_name(output, name) if settings.dlt_dev_mode else name
        self.folder = output.child(self.dataset_name)
        self._as_delta = settings.loader_file_format == FileFormat.delta

    def begin(self) -> AbstractContextManager[DatasetTransaction]:
        return begin(self.folder, as_delta=self._as_delta)


@contextmanager
def begin(folder: Folder, *, as_delta: bool = False) -> Iterator[DatasetTransaction]:
    """A dataset that has a Delta log stays Delta, whatever `as_delta` says, or its readers would see stale rows."""
    if isinstance(folder, RemoteFolder):
        with temporary_folder() as scratch:
            yield RemoteTransaction(folder, scratch, as_delta)
    elif isinstance(folder, LocalFolder):
        with locked_scratch(folder.root) as scratch:
            _settle_journal(folder)
            yield LocalTransaction(folder, scratch, as_delta)


def _fresh_name(output: Folder, dataset_name: str) -> str:
    taken = set()
    with suppress(FileNotFoundError):
        taken = {entry.name for entry in output.entries()}
    moment = datetime.now(UTC)
    while (name := f"{dataset_name}_{moment:%Y%m%d%H%M%S}") in taken:
        moment += timedelta(seconds=1)
    return name


class DatasetTransaction(ABC):
    """Raises PipelineError if the folder holds someone else's data."""

    def __init__(self, folder: Folder, scratch: Path, as_delta: bool) -> None:
        self.folder = folder
        self.scratch = scratch
        self._present = {entry.name for entry in folder.walk(_holds_parts)}
        self.log = Log(folder, self._present)
        self.state = self.log.state
        self.load_id = new_load_id(self.log.last_sequence + 1)
        others = self._present.difference(self.state.parts, self.log.commits)
        delta_logs = {name for name in others if f"/{DELTA_LOG}/" in name} if self.log.commits else set()
        others -= delta_logs
        self._refuse_foreign(
            {name for name in others - self.state.retired.keys() if not name.startswith(".") and not is_hidden(name)}
        )
        self._delta = self._open_delta(delta_logs) if as_delta or delta_logs else None
        self._move_out(others & self.state.retired.keys())  # a run died after its commit

    def _open_delta(self, log_files: set[str]) -> DeltaTables:
        """Catches up any log that a crash left behind."""
        try:
            from cdm_jsonl.dataset.delta.tables import DeltaTables
        except ImportError as error:
            raise PipelineError(f"{self.folder.location} holds Delta tables. {error}") from None
        delta = DeltaTables(self.folder, self.scratch, self._write, {name.partition("/")[0] for name in log_files})
        if log_files:
            delta.follow(self.state, self.log.last_sequence)
        return delta

    def _refuse_foreign(self, unrecorded: set[str]) -> None:
        if isinstance(self.folder, RemoteFolder):  # with no lock, another run may be uploading its parts
            unrecorded = {name for name in unrecorded if not PART_NAME.fullmatch(name)}
        # Once the folder is known to be ours, a README in it does no harm.
        foreign = [name for name in unrecorded if not self.log.commits or _DATA_FILE.search(name)]
        if foreign:
            raise PipelineError(
                f"{self.folder.location} holds files that no run recorded writing, such as "
                f"{public_name(min(foreign))}. Move them away, or choose another output_dir or dataset_name."
            )

    def require_every_part(self, state: State) -> None:
        for name in sorted((state.parts.keys() & self.state.parts.keys()) - self._present):
            # With no lock, another run may have committed while the folder was being listed.
            if isinstance(self.folder, LocalFolder) or not any(map(self.folder.exists, (name, retired_name(name)))):
                raise PipelineError(
                    f"{self.folder.location}/{name} was loaded but is gone. Put it back, or load the input files "
                    "under another dataset_name."
                )

    def stored_columns(self, table: str) -> pa.Schema | None:
        return None

    def stored_keys(self, entity: str) -> list[PartFile]:
        return []

    def publish(self, load: Load, update: Update) -> Publication:
        state = update.state
        self.require_every_part(state)
        if self._delta is not None:
            self._delta.check(state)
        expired = self.state.retired.keys() - state.retired.keys()
        self.folder.remove([*map(retired_name, expired), *(expired & self._present)])
        changes = encode_changes(state.changes_since(self.state))
        dataset_name = self.folder.location.rpartition("/")[2]
        name = commit_name(self.load_id, exclusive=isinstance(self.folder, RemoteFolder))
        self._commit(update.new_files, name, encode_commit(load, self.load_id, dataset_name, update.outcome(), changes))
        try:
            self._move_out(self._present.intersection(self.state.parts.keys() - state.parts.keys()))
            if self.log.commits_read + 1 >= COMMITS_BETWEEN_CHECKPOINTS:
                self._write(CHECKPOINT, encode_checkpoint(state, name, self.load_id))
        except OSError as error:
            logger.warning("The load is committed, and the next run will tidy up after it: %s", error)
        loaders = table_loaders(self.folder, update.added, state.schema_of)
        return Publication([self.load_id], self.folder.location, loaders, errors=self._follow_in_delta(load, state))

    def _follow_in_delta(self, load: Load, state: State) -> list[str]:
        try:
            if self._delta is not None:
                self._delta.follow(state, sequence_of(self.load_id), changes_data=load.operation != "compact")
        except (OSError, PipelineError, pa.ArrowException) as error:
            return [f"The load is committed, but a Delta log lacks it until the next run: {error}"]
        return []

    def _move_out(self, parts: set[str]) -> None:
        """Delta's earlier versions need their parts where they were."""
        if parts and self._delta is None:
            self.folder.rename({name: retired_name(name) for name in sorted(parts)})

    def _write(self, name: str, content: bytes, exclusive: bool = False) -> None:
        self.folder.write(name, content, exclusive=exclusive)

    @abstractmethod
    def _commit(self, parts: Mapping[str, str], name: str, commit: bytes) -> None:
        """Put the parts in place and then the commit. If this raises, the load is not committed."""


def _holds_parts(folder: Entry) -> bool:
    if folder.name.startswith(HIDDEN_FOLDER):
        return folder.name == HIDDEN_FOLDER or f"{folder.name}/".startswith(HIDDEN_TABLE_FOLDERS)
    return not is_hidden(folder.name)


class LocalTransaction(DatasetTransaction):
    folder: LocalFolder

    def _write(self, name: str, content: bytes, exclusive: bool = False) -> None:
        self.folder.write(name, content, exclusive=exclusive, via=self.scratch / "next-file")

    def _commit(self, parts: Mapping[str, str], name: str, commit: bytes) -> None:
        try:
            if parts:
                self._write(JOURNAL, json.dumps({"commit": name, "parts": list(parts)}).encode())
                self.folder.move_in(parts)
            self._write(name, commit)
        except BaseException:
            self.folder.remove([name])  # it is in place if only syncing its folder failed
            raise
        finally:
            with suppress(OSError):  # the journal stays, for the next run
                _settle_journal(self.folder)


def _settle_journal(folder: LocalFolder) -> None:
    """Remove the parts of a load that never committed."""
    try:
        journal = json.loads(folder.read(JOURNAL))
        check_part_names(journal["parts"])
        committed = (folder.root / journal["commit"]).exists()
    except FileNotFoundError:
        return
    except (KeyError, TypeError, ValueError) as error:
        raise PipelineError(f"The journal {folder.location}/{JOURNAL} is damaged: {error}") from None
    if not committed:
        folder.remove(journal["parts"])
    folder.remove([JOURNAL])


class RemoteTransaction(DatasetTransaction):
    folder: RemoteFolder

    def _commit(self, parts: Mapping[str, str], name: str, commit: bytes) -> None:
        try:
            self.folder.move_in(parts)
        except BaseException:
            self._withdraw(parts)
            raise
        try:
            self.folder.write(name, commit, exclusive=True)
        except OSError as error:
            # The write may have landed with its answer lost, and a retry then finds the name taken.
            try:
                winner = self.log.load_id_of(name)
            except OSError:
                # It could yet land, so the parts must stay.
                raise PipelineError(
                    f"The commit of load {self.load_id} was not confirmed: {error}. The load counts only if "
                    f"{self.folder.url(name)} exists, which an incremental run checks for itself."
                ) from None
            if winner != self.load_id:
                self._withdraw(parts)
                raise PipelineError(
                    f"Another run committed to {self.folder.location} first, so this one published nothing. "
                    "Run it again."
                ) from None

    def _withdraw(self, parts: Mapping[str, str]) -> None:
        try:
            self.folder.remove(parts)
        except OSError as error:
            logger.warning("Uncommitted parts named %s.* remain in %s: %s", self.load_id, self.folder.location, error)
