"""The commits that read no input: `undo` and `compact`."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import ERRORS, MAX_PART_BYTES
from cdm_jsonl.dataset.commit import DatasetTransaction, begin
from cdm_jsonl.dataset.load_info import Load
from cdm_jsonl.dataset.names import is_hidden_table, retired_name
from cdm_jsonl.dataset.part_files import PartFile
from cdm_jsonl.dataset.rewriting import Copier
from cdm_jsonl.dataset.state import State, StoredPart, count_rows
from cdm_jsonl.dataset.update import Update
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.disk import sync_file
from cdm_jsonl.files.folders import Folder, RemoteFolder
from cdm_jsonl.options import Compression
from cdm_jsonl.results.wording import excerpt, plural

logger = logging.getLogger(__name__)


class Change(NamedTuple):
    """What `undo` or `compact` did. Each pair is the count before, and after."""

    load_id: str
    undone: str | None
    """The id of the load that was taken back."""
    rows: Mapping[str, tuple[int, int]]
    """For each table whose count changed."""
    parts: tuple[int, int]

    def __repr__(self) -> str:
        if self.undone is None:
            return f"Compacted {plural(self.parts[0], 'part')} into {self.parts[1]:,}"
        tables = [f"{excerpt(table)} from {old:,} to {plural(new, 'row')}" for table, (old, new) in self.rows.items()]
        return f"Took back load {self.undone}: {', '.join(tables) or 'every table has as many rows as before'}"


def undo(folder: Folder) -> Change:
    """Make the state what it was before the latest load that changed anything."""
    with _transaction(folder) as transaction:
        log, now = transaction.log, transaction.state
        if now.latest_change is None:
            raise PipelineError(f"{folder.location} has no load left to take back")
        commit = log.commit_at(now.latest_change)
        earlier, undone = log.state_before(commit), log.load_id_of(commit)

        start = replace(earlier, parts=now.parts, retired=now.retired, next_id=now.next_id)
        update = Update(start, folder, transaction.load_id, Copier(transaction.scratch))
        wanted = {part.copy_of or part.path: part for part in earlier.parts.values()}
        for part in now.parts.values():
            if wanted.pop(part.copy_of or part.path, None) is None:
                update.drop(part)
        for part in wanted.values():
            update.restore(part, _copy_retired(folder, part, transaction.scratch, undone))
        return _publish(transaction, update, undone)


def _copy_retired(folder: Folder, part: StoredPart, scratch: Path, undone: str) -> str:
    """The retired part itself stays, until it is deleted in its turn."""
    copy = Path(tempfile.mkdtemp(dir=scratch), "part")
    name = next(filter(folder.exists, (retired_name(part.path), part.path)), None)
    if name is None:
        raise PipelineError(
            f"Cannot take back load {undone}: that needs {part.path}, which was retired and has since been deleted. "
            "The dataset is as it was."
        )
    if isinstance(folder, RemoteFolder):
        if folder.storage.has_buckets:
            return folder.copy_source(name)
        folder.download(name, str(copy))
        return str(copy)
    try:
        os.link(folder.path(name), copy)
    except OSError:  # not every file system has links
        shutil.copyfile(folder.path(name), copy)
        sync_file(copy)
    return str(copy)


def compact(folder: Folder, compression: Compression) -> Change:
    """Join neighbouring small parts, and rewrite any other that lacks some of its table's columns."""
    with _transaction(folder) as transaction:
        state = transaction.state
        update = Update(state, folder, transaction.load_id, Copier(transaction.scratch, compression))
        for table in count_rows(state.parts.values()):
            schema = state.schema_of(table)
            for files in _neighbours(update.files_of(table), lambda file: folder.entry(file.part.path).size or 0):
                if len(files) > 1 or (schema is not None and not _has_schema(files[0], folder, schema)):
                    update.join(files)
        return _publish(transaction, update, None)


def _neighbours(files: Sequence[PartFile], size_of: Callable[[PartFile], int]) -> list[list[PartFile]]:
    groups: list[list[PartFile]] = []
    room = 0
    for file in files:
        size = size_of(file)
        # A part that is half full is not worth copying again each time.
        size = size if size < MAX_PART_BYTES // 2 else MAX_PART_BYTES
        if size > room:
            groups.append([])
            room = MAX_PART_BYTES
        groups[-1].append(file)
        room -= size
    return groups


def _has_schema(file: PartFile, folder: Folder, schema: pa.Schema) -> bool:
    with file.open(folder) as stored:
        return bool(pq.read_schema(stored).equals(schema))


@contextmanager
def _transaction(folder: Folder) -> Iterator[DatasetTransaction]:
    try:
        with begin(folder) as transaction:
            transaction.require_every_part(transaction.state)
            yield transaction
    except (OSError, pa.ArrowException) as error:
        raise PipelineError(f"Cannot change {folder.location}: {error}") from error


def _publish(transaction: DatasetTransaction, update: Update, undone: str | None) -> Change:
    started = datetime.now(UTC)
    update.finish()
    before, after = (count_rows(_visible(state)) for state in (transaction.state, update.state))
    update.added_rows, update.removed_rows = after - before, before - after
    publication = transaction.publish(Load("undo" if undone else "compact", started, undoes=undone), update)
    for error in publication.errors:
        logger.error("%s", error)
    rows = {
        table: (before[table], after[table])
        for table in before | after
        if before[table] != after[table] and table != ERRORS
    }
    parts: Any = tuple(len(_visible(state)) for state in (transaction.state, update.state))
    return Change(transaction.load_id, undone, rows, parts)


def _visible(state: State) -> list[StoredPart]:
    return [part for part in state.parts.values() if not is_hidden_table(part.table)]
