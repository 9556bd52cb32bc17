"""The last step of a run: putting parts in the dataset and committing them, all or none.

A load exists once its `_load_info` file does. docs/output.md gives the protocol and what each crash leaves.
"""

from __future__ import annotations

import json
import logging
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from cdm_jsonl.dataset.destination import Publication
from cdm_jsonl.dataset.lock import locked_scratch
from cdm_jsonl.dataset.log import History, Load, check_part_names, encode_commit, read_commit
from cdm_jsonl.dataset.names import JOURNAL, PART_NAME, commit_name, name_parts, new_load_id
from cdm_jsonl.dataset.reader import table_loaders
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder, LocalFolder, RemoteFolder
from cdm_jsonl.files.kinds import is_hidden
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.job import ColumnName
from cdm_jsonl.options import PipelineSettings
from cdm_jsonl.results.counts import Part

logger = logging.getLogger(__name__)

_DATA_FILE = re.compile(r"\.(parquet|jsonl)(\.\w+)?$", re.IGNORECASE)


class DatasetDestination:
    """`<output_dir>/<dataset_name>`."""

    column_name: ColumnName | None = None

    def __init__(self, settings: PipelineSettings, output: Folder) -> None:
        name = settings.dataset_name
        self.dataset_name = _fresh_name(output, name) if settings.dlt_dev_mode else name
        self.folder = output.child(self.dataset_name)
        self._replaces = settings.write_disposition == "replace"

    @contextmanager
    def begin(self) -> Iterator[DatasetTransaction]:
        if isinstance(self.folder, RemoteFolder):
            with tempfile.TemporaryDirectory(prefix="cdm_jsonl-", ignore_cleanup_errors=True) as temporary:
                yield RemoteTransaction(self.folder, self.dataset_name, Path(temporary), self._replaces)
        elif isinstance(self.folder, LocalFolder):
            with locked_scratch(self.folder.root) as scratch:
                _settle_journal(self.folder)
                yield LocalTransaction(self.folder, self.dataset_name, scratch, self._replaces)


def _fresh_name(output: Folder, dataset_name: str) -> str:
    taken = set()
    with suppress(FileNotFoundError):
        taken = {entry.name for entry in output.entries()}
    moment = datetime.now(UTC)
    while (name := f"{dataset_name}_{moment:%Y%m%d%H%M%S}") in taken:
        moment += timedelta(seconds=1)
    return name


class DatasetTransaction(ABC):
    """Raises PipelineError if the folder holds someone else's data, or has lost some of ours."""

    def __init__(self, folder: Folder, dataset_name: str, scratch: Path, replaces: bool) -> None:
        self.folder = folder
        self.scratch = scratch
        self._dataset_name = dataset_name
        self._replaces = replaces
        present = {entry.name for entry in folder.walk() if not is_hidden(entry.name)}
        self.history = History.read(folder, present)
        self.load_id = new_load_id(self.history.last_sequence + 1)

        live = {part.path for part in self.history.parts}
        self._refuse_foreign(present - live - {*self.history.commits, *self.history.superseded})
        if not replaces and (missing := sorted(live - present)):
            raise PipelineError(
                f"{folder.location}/{missing[0]} was loaded but is gone. "
                "Use write_disposition=replace to rebuild the dataset."
            )
        folder.remove(present.intersection(self.history.superseded))  # a `replace` that died after its commit

    def _refuse_foreign(self, unrecorded: set[str]) -> None:
        if isinstance(self.folder, RemoteFolder):  # with no lock, another run may be uploading its parts
            unrecorded = {name for name in unrecorded if not PART_NAME.fullmatch(name)}
        # Once the folder is known to be ours, a README in it does no harm.
        foreign = [name for name in unrecorded if not self.history.commits or _DATA_FILE.search(name)]
        if foreign:
            raise PipelineError(
                f"{self.folder.location} holds files that no run recorded writing, such as "
                f"{public_name(min(foreign))}. Move them away, or choose another output_dir or dataset_name."
            )

    def stored_columns(self, table: str) -> pa.Schema | None:
        return None if self._replaces else self.history.schemas.get(table)

    def publish(self, load: Load, parts: Sequence[Part]) -> Publication:
        paths, published = name_parts(self.load_id, parts)
        replaces = load.write_disposition == "replace" and load.status != "blocked"
        superseded = [part.path for part in self.history.parts] if replaces else []
        commit = encode_commit(load, self.load_id, self._dataset_name, published, superseded)
        self._commit(paths, commit)
        try:
            self.folder.remove(superseded)
        except OSError as error:
            logger.warning("The load is committed, and the next run will remove the parts that it replaced: %s", error)
        return Publication([self.load_id], self.folder.location, table_loaders(self.folder, published, load.schemas))

    @abstractmethod
    def _commit(self, parts: Mapping[str, str], commit: bytes) -> None:
        """Put the parts in place and then the commit. If this raises, the load is not committed."""


class LocalTransaction(DatasetTransaction):
    folder: LocalFolder

    def _commit(self, parts: Mapping[str, str], commit: bytes) -> None:
        name = commit_name(self.load_id, exclusive=False)
        temporary = self.scratch / "next-file"
        try:
            self.folder.write(JOURNAL, json.dumps({"commit": name, "parts": list(parts)}).encode(), via=temporary)
            self.folder.move_in(parts)
            self.folder.write(name, commit, via=temporary)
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

    def _commit(self, parts: Mapping[str, str], commit: bytes) -> None:
        name = commit_name(self.load_id, exclusive=True)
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
                winner = read_commit(self.folder, name)["load_id"]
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
