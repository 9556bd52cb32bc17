"""Reading a dataset's state from its commits, and the checkpoint that spares a run most of them."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import LOAD_INFO
from cdm_jsonl.dataset import format1
from cdm_jsonl.dataset.load_info import FORMAT_VERSION
from cdm_jsonl.dataset.names import CHECKPOINT, COMMIT_NAME, sequence_of
from cdm_jsonl.dataset.state import State
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder

logger = logging.getLogger(__name__)

COMMITS_BETWEEN_CHECKPOINTS = 10


class Log:
    """The `commits` among these file names, oldest first, and the `state` that they add up to."""

    def __init__(self, folder: Folder, file_names: Iterable[str]) -> None:
        self._folder = folder
        self.commits = sorted(filter(COMMIT_NAME.fullmatch, file_names))
        self.last_sequence = sequence_of(self.commits[-1]) if self.commits else 0
        self.state, self.commits_read = self._read(self.commits)

    def commit_at(self, sequence: int) -> str:
        return next(name for name in self.commits if sequence_of(name) >= sequence)

    def state_before(self, commit: str) -> State:
        return self._read(self.commits[: self.commits.index(commit)])[0]

    def _read(self, commits: Sequence[str]) -> tuple[State, int]:
        state, covered = self._read_checkpoint(commits) if len(commits) >= COMMITS_BETWEEN_CHECKPOINTS else (State(), 0)
        for name in commits[covered:]:
            with self._opened(name) as commit:
                if "changes" in commit.schema_arrow.names:
                    changes = commit.read(["changes"], use_threads=False)["changes"][0].as_buffer().to_pybytes()
                    state.apply(json.loads(changes))
                else:
                    format1.apply_commit(state, _row(commit, format1.COLUMNS), sequence_of(name))
        return state, len(commits) - covered

    def _read_checkpoint(self, commits: Sequence[str]) -> tuple[State, int]:
        """With the number of commits that it covers. It only saves time, so one that does not fit is passed over."""
        try:
            checkpoint = json.loads(self._folder.read(CHECKPOINT))
            covered = commits.index(checkpoint["commit"]) + 1
            if self.load_id_of(checkpoint["commit"]) == checkpoint["load_id"]:
                state = State()
                state.apply(checkpoint["changes"])
                return state, covered
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            logger.debug("No checkpoint to use in %s: %s", self._folder.location, error)
        return State(), 0

    def load_id_of(self, commit: str) -> str:
        with self._opened(commit) as file:
            return str(_row(file, ["load_id"])["load_id"])

    @contextmanager
    def _opened(self, name: str) -> Iterator[pq.ParquetFile]:
        location, content = self._folder.location, self._folder.read(name)
        try:
            commit = pq.ParquetFile(pa.BufferReader(content))
            version = _row(commit, ["format_version"])["format_version"]
            if version not in range(1, FORMAT_VERSION + 1):
                raise PipelineError(
                    f"{location} is in format {version}, and this release reads formats up to {FORMAT_VERSION}. "
                    "Upgrade cdm_jsonl."
                )
            yield commit
        except (pa.ArrowException, OSError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise PipelineError(f"The commit {location}/{name} is damaged: {error}") from None


def list_commits(dataset: Folder) -> list[str]:
    """For those who need no listing of the rest."""
    names = (f"{LOAD_INFO}/{entry.name}" for entry in dataset.child(LOAD_INFO).walk())
    return list(filter(COMMIT_NAME.fullmatch, names))


def _row(commit: pq.ParquetFile, columns: Sequence[str]) -> dict[str, Any]:
    [row] = commit.read(columns, use_threads=False).to_pylist()
    return dict(row)


def encode_changes(changes: object) -> str:
    return json.dumps(changes, separators=(",", ":"), check_circular=False)


def encode_checkpoint(state: State, commit: str, load_id: str) -> bytes:
    return encode_changes({"commit": commit, "load_id": load_id, "changes": state.changes_since(State())}).encode()
