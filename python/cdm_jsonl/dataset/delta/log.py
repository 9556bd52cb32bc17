"""One table's Delta log.

`deltalake` reads a local copy of it, and makes its checkpoints there. The log itself is only touched through the
dataset's folder, so it has the same credentials, the same syncs and the same exclusive writes as the commits.

The versions are written here. `deltalake` 1.5 cannot remove single files, and no release can do so in the version that
changes the schema.
"""

import json
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from cdm_jsonl._native import LOAD_INFO
from cdm_jsonl.dataset.delta.schema import delta_schema
from cdm_jsonl.dataset.delta.statistics import statistics_of
from cdm_jsonl.dataset.log import list_commits
from cdm_jsonl.dataset.names import DELTA_LOG, PART_NAME, sequence_of, writer_of
from cdm_jsonl.errors import PipelineError, needs_extra
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.schema.evolution import types_within

with needs_extra("delta", "A Delta table"):
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

APP_ID = "cdm_jsonl"
_VERSIONS_BETWEEN_CHECKPOINTS = 10
_LOG_FILE = re.compile(r"\d{20}(\.checkpoint\.parquet|\.json)")
_NTZ = "timestampNtz"
_FEATURES = ["appendOnly", "invariants", _NTZ]
_PLAIN_PROTOCOL = {"minReaderVersion": 1, "minWriterVersion": 2}
_NTZ_PROTOCOL = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": [_NTZ], "writerFeatures": _FEATURES}

Action = dict[str, Any]
Write = Callable[[str, bytes, bool], None]
"""It takes a name in the dataset, the content, and whether the name must be new."""


class Version(NamedTuple):
    """What a table is after one of the dataset's commits."""

    sequence: int
    parts: Sequence[str]
    schema: pa.Schema | None
    """None once it has no rows. It then keeps the columns that it had."""
    changes_data: bool = True


class DeltaLog:
    def __init__(self, dataset: Folder, scratch: Path, write: Write, table: str) -> None:
        self._dataset, self._write, self._table = dataset, write, table
        self._log = f"{table}/{DELTA_LOG}"
        self._copy = Path(tempfile.mkdtemp(dir=scratch), DELTA_LOG)
        self._copy.mkdir()

    def follow(self, wanted: Version) -> None:
        """Add one version, unless the log shows this or a later one already."""
        try:
            while not self._try_to_follow(wanted):
                pass
        except DeltaError as error:
            raise self._unusable(f"cannot be read ({error})") from None

    def _try_to_follow(self, wanted: Version) -> bool:
        """False if another run took the next version first."""
        stored = self._read()
        actions = list(self._actions(stored, wanted))
        if not actions:
            return True
        now = _now()
        operation = "WRITE" if wanted.changes_data else "OPTIMIZE"
        actions.insert(0, {"commitInfo": {"timestamp": now, "operation": operation, "engineInfo": APP_ID}})
        actions.append({"txn": {"appId": APP_ID, "version": wanted.sequence, "lastUpdated": now}})
        number = 0 if stored is None else stored.version() + 1
        name, content = f"{number:020}.json", "".join(json.dumps(action) + "\n" for action in actions).encode()
        try:
            self._write(f"{self._log}/{name}", content, True)
        except OSError:  # not every store says why
            if name in self._list():
                return False
            raise
        (self._copy / name).write_bytes(content)
        if number and number % _VERSIONS_BETWEEN_CHECKPOINTS == 0:
            DeltaTable(self._copy.parent, version=number).create_checkpoint()
            for name in (f"{number:020}.checkpoint.parquet", "_last_checkpoint"):
                self._write(f"{self._log}/{name}", (self._copy / name).read_bytes(), False)
        return True

    def _list(self) -> list[str]:
        return sorted(filter(_LOG_FILE.fullmatch, (entry.name for entry in self._dataset.child(self._log).walk())))

    def _read(self) -> DeltaTable | None:
        names = self._list()
        checkpoint = max((name for name in names if name.endswith(".parquet")), default="")
        for name in names:
            if name >= checkpoint and not (self._copy / name).exists():
                (self._copy / name).write_bytes(self._dataset.read(f"{self._log}/{name}"))
        return DeltaTable(self._copy.parent) if names else None

    def _actions(self, stored: DeltaTable | None, wanted: Version) -> Iterator[Action]:
        listed = set[str]()
        if stored is not None:
            followed = stored.transaction_version(APP_ID)
            if followed is not None and followed > wanted.sequence:
                self._require_commit(followed)
                return
            listed = {f"{self._table}/{uri.rpartition('/')[2]}" for uri in stored.file_uris()}
            missing = set(wanted.parts) - listed
            is_ours = followed is not None and all(writer_of(part) > followed for part in missing)
            if not is_ours or not all(map(PART_NAME.fullmatch, listed)) or not _has_our_protocol(stored):
                raise self._unusable("has been changed by another program")
        if wanted.schema is not None:
            yield from _declarations(stored, self._table, wanted.schema)
        for part in sorted(listed.difference(wanted.parts)):
            yield {"remove": _file_action(part, wanted) | {"deletionTimestamp": _now()}}
        for part in wanted.parts:
            if part not in listed:
                yield {"add": _file_action(part, wanted) | self._describe(part)}

    def _require_commit(self, sequence: int) -> None:
        if sequence not in map(sequence_of, list_commits(self._dataset)):
            raise self._unusable(f"shows a load that {LOAD_INFO} does not have")

    def _describe(self, part: str) -> Action:
        with self._dataset.open_to_seek(part) as file:
            return {"size": file.seek(0, 2), "modificationTime": _now(), "stats": statistics_of(file)}

    def _unusable(self, problem: str) -> PipelineError:
        return PipelineError(
            f"The Delta log {self._dataset.location}/{self._log} {problem}. It can only follow the dataset's own "
            "commits. Move it away, and the next run with loader_file_format=delta starts a new one from the rows "
            "that were loaded."
        )


def _file_action(part: str, wanted: Version) -> Action:
    return {"path": part.rpartition("/")[2], "partitionValues": {}, "dataChange": wanted.changes_data}


def _has_our_protocol(stored: DeltaTable) -> bool:
    protocol = stored.protocol()
    return protocol.min_writer_version in (2, 7) and set(protocol.writer_features or ()) <= set(_FEATURES)


def _declarations(stored: DeltaTable | None, table: str, columns: pa.Schema) -> Iterator[Action]:
    """The protocol and the metadata, where these columns need new ones."""
    schema = delta_schema(table, columns)
    if stored is not None:
        declared = json.loads(stored.schema().to_json())
        _copy_comments(declared, schema)
        if declared == schema:
            return
    text = json.dumps(schema)
    if pa.timestamp("us") in types_within(columns):
        yield {"protocol": _NTZ_PROTOCOL}
    elif stored is None:
        yield {"protocol": _PLAIN_PROTOCOL}
    identity: Action = {"id": str(uuid.uuid4()), "createdTime": _now(), "configuration": {}}
    if stored is not None:
        old = stored.metadata()
        identity = {"id": old.id, "createdTime": old.created_time, "configuration": old.configuration}
        identity |= {"name": old.name, "description": old.description}
    layout = {"format": {"provider": "parquet", "options": {}}, "schemaString": text, "partitionColumns": []}
    yield {"metaData": identity | layout}


def _copy_comments(old: Any, new: Any) -> None:
    """Other programs keep theirs in the metadata of a field."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return
    namesakes = {field["name"]: field for field in old.get("fields", ())}
    for field in new.get("fields", ()):
        if namesake := namesakes.get(field["name"]):
            field["metadata"] = namesake["metadata"]
            _copy_comments(namesake["type"], field["type"])
    for inner in ("elementType", "valueType"):
        _copy_comments(old.get(inner), new.get(inner))


def _now() -> int:
    return time.time_ns() // 1_000_000
