"""`stage_batch` and `verify_batch`: split a batch's raw lines in two, under a manifest that says if it may be used."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cdm_jsonl import _native
from cdm_jsonl.disk import make_folder, sync_file, sync_folder, user_path
from cdm_jsonl.errors import BatchNotReadyError
from cdm_jsonl.file_objects import BLOCK_BYTES
from cdm_jsonl.inputs import Inputs
from cdm_jsonl.listing import File
from cdm_jsonl.options import DEFAULT_MAX_LINE_BYTES, as_names
from cdm_jsonl.progress import Progress
from cdm_jsonl.result import ERRORS, REJECTED, Result
from cdm_jsonl.schemas import SchemaLike, load_schema
from cdm_jsonl.storage import public_name, require_local
from cdm_jsonl.table_plan import TABLE

if TYPE_CHECKING:
    from cdm_jsonl._native import ArrowSchema, Outcome, Staged

SOURCE, ACCEPTED, QUARANTINE, MANIFEST = "source.bin", "accepted.jsonl", "quarantine.jsonl", "manifest.json"
STAGED_FILES = (SOURCE, ACCEPTED, QUARANTINE, MANIFEST)

_BATCH_REASONS = {"empty_batch": "the batch is empty", "invalid_records": "some lines are in quarantine"}


class StagedBatch(Result):
    """A staged batch. Its `status` is `ready` or `blocked`, as in its `manifest`."""

    loaded_label = "accepted"
    rejected_label = "quarantined"
    takes_advice = False  # staging is strict, and lacks the options that a summary would suggest

    def __init__(
        self,
        folder: Path,
        manifest: dict[str, Any],
        outcome: Outcome,
        schemas: Mapping[str, ArrowSchema],
        seconds: float,
    ) -> None:
        from cdm_jsonl.quarantine import QuarantineTable

        quarantine, source_file = folder.absolute() / QUARANTINE, outcome["files"][0]["path"]
        super().__init__(
            outcome,
            {table: QuarantineTable(quarantine, source_file, table, schemas[table]) for table in (REJECTED, ERRORS)},
            schemas,
            blocked_reasons=[_BATCH_REASONS[reason] for reason in manifest["batch_reasons"]],
            artifacts={name: str(folder / name) for name in STAGED_FILES},
            seconds=seconds,
        )
        self.folder = folder
        self.manifest = manifest
        self.status = manifest["status"]
        self.training_file = folder / ACCEPTED if manifest["training_file"] else None

    def notes(self) -> list[str]:
        return [f"Staged in {public_name(str(self.folder))}"]


def stage_batch(
    source: str | os.PathLike[str] | IO[bytes],
    schema: SchemaLike,
    out_dir: str | os.PathLike[str],
    *,
    unique_key: Sequence[str] = (),
    max_line_bytes: int = DEFAULT_MAX_LINE_BYTES,
    record_check: Callable[[dict[str, Any]], object] | None = None,
    ignore_formats: Collection[str] = (),
    schema_version: str | None = None,
    rules_version: str = "1",
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> StagedBatch:
    """Write `source.bin`, `accepted.jsonl`, `quarantine.jsonl` and, last, `manifest.json` into a new folder.

    The batch is ready only if it has lines and all are accepted. Staging is strict: it splits the raw bytes on LF,
    and quarantines blank lines, NaN, repeated keys and values that are not objects.

    Args:
        source: One uncompressed file, as a path, an fsspec URL or a binary file object.
        unique_key: Fields that identify a record. All records that share a key are quarantined.
        max_line_bytes: The longest line, counting its newline.
        record_check: Called with each record that passes the schema. It quarantines the record by raising,
            returning False or returning a message.
        schema_version: For the manifest; by default the schema's `$id` or `title`.
        rules_version: For the manifest; change it when `record_check` changes.
    """
    import hashlib
    import shutil

    started = time.monotonic()
    if record_check is not None and not callable(record_check):
        raise TypeError(f"record_check must be a function, not {type(record_check).__name__}")
    require_local(os.fspath(out_dir), "out_dir", "folder")
    folder = user_path(out_dir)
    neighbours: dict[str, Any] = {}
    document, compiled = load_schema(schema, ignore_formats=ignore_formats, references=neighbours)
    documents = [document, *(neighbours[uri] for uri in sorted(neighbours))]
    schema_text = "\n".join(json.dumps(each, sort_keys=True) for each in documents)
    entity = _native.Entity(TABLE, compiled, unique_key=as_names(unique_key), record_check=record_check)
    job = _native.Job([entity], {}, {"max_line_bytes": max_line_bytes, "threads": threads})
    inputs = Inputs(source, storage_options=storage_options)
    if len(inputs.items) != 1:
        raise ValueError(f"A batch is one file, but the source matches {len(inputs.items):,}")
    labels = document if isinstance(document, dict) else {}
    versions = {
        "schema_version": schema_version or labels.get("$id") or labels.get("title"),
        "schema_implementation_sha256": hashlib.sha256(schema_text.encode()).hexdigest(),
        "rules_version": rules_version,
        "max_line_bytes": max_line_bytes,
    }

    try:
        make_folder(folder, exist_ok=False)
    except FileExistsError:
        raise FileExistsError(f"{folder} already exists: stage each attempt into a new folder") from None
    try:
        _preserve(inputs, folder / SOURCE)
        with Progress((folder / SOURCE).stat().st_size, progress, label="staging") as bar:
            outcome, staged = job.stage(folder / SOURCE, folder / ACCEPTED, folder / QUARANTINE, progress=bar)
        if error := outcome["files"][0]["error"]:
            raise OSError(f"Cannot read {folder / SOURCE}: {error}")
        # With nothing in quarantine the two files are the same bytes, which `verify_batch` confirms.
        source_sha256 = _sha256(folder / SOURCE) if staged["quarantined_lines"] else staged["accepted_sha256"]
        manifest = versions | _verdict(outcome, staged, source_sha256)
        _write_manifest(manifest, folder)
    except BaseException:
        shutil.rmtree(folder)  # made just above; a retry can then use the same name
        raise

    outcome["files"][0]["path"] = inputs.items[0].name
    for cause in outcome["causes"]:
        cause["source_file"] = inputs.items[0].name
    return StagedBatch(folder, manifest, outcome, job.schemas, time.monotonic() - started)


def verify_batch(out_dir: str | os.PathLike[str]) -> Path:
    """The training file of a staged batch. Raises `BatchNotReadyError` unless it is ready and its hashes match."""
    folder = user_path(out_dir)
    if not folder.is_dir():
        raise BatchNotReadyError(f"{folder} is not a folder")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        hashes = {name: manifest["files"][name] for name in (SOURCE, ACCEPTED, QUARANTINE)}
        altered = [name for name, digest in hashes.items() if _sha256(folder / name) != digest]
        status, reasons = manifest["status"], ", ".join(manifest["batch_reasons"])
    except FileNotFoundError as error:
        raise BatchNotReadyError(f"{error.filename} is missing: staging did not finish, or it was removed") from None
    except (ValueError, LookupError, TypeError) as error:
        raise BatchNotReadyError(f"{folder / MANIFEST} is not a batch manifest: {error!r}") from None
    if altered:
        raise BatchNotReadyError(f"{folder / altered[0]} has changed since it was staged: its SHA-256 differs")
    if status != "ready":
        raise BatchNotReadyError(f"The batch in {folder} is {status} ({reasons})")
    if hashes[ACCEPTED] != hashes[SOURCE] or not (folder / SOURCE).stat().st_size:
        raise BatchNotReadyError(f"{folder / MANIFEST} says ready, but the batch is empty or not wholly accepted")
    return folder / ACCEPTED


def _preserve(inputs: Inputs, target: Path) -> None:
    import shutil

    item = inputs.items[0]
    if isinstance(item, File) and item.storage is None:
        shutil.copyfile(item.path, target)
    else:
        with item.reading() as file, target.open("wb") as copy:
            shutil.copyfileobj(file, copy, BLOCK_BYTES)
    sync_file(target)


def _verdict(outcome: Outcome, staged: Staged, source_sha256: str) -> dict[str, Any]:
    lines, quarantined = outcome["files"][0]["lines"], staged["quarantined_lines"]
    reasons = ["empty_batch"] if not lines else ["invalid_records"] if quarantined else []
    accepted_lines: list[int] = []
    for run in _runs_between(quarantined, lines):
        accepted_lines += run
    return {
        "source_sha256": source_sha256,
        "source_lines": lines,
        "accepted": lines - len(quarantined),
        "quarantined": len(quarantined),
        "accepted_source_lines": accepted_lines,
        "status": "blocked" if reasons else "ready",
        "training_file": None if reasons else ACCEPTED,
        "batch_reasons": reasons,
        "reason_counts": dict(sorted(outcome["reason_counts"].items())),
        "files": {SOURCE: source_sha256, ACCEPTED: staged["accepted_sha256"], QUARANTINE: staged["quarantine_sha256"]},
    }


def _runs_between(excluded: list[int], last: int) -> Iterator[range]:
    return (range(before + 1, after) for before, after in zip([0, *excluded], [*excluded, last + 1], strict=True))


def _write_manifest(manifest: dict[str, Any], folder: Path) -> None:
    # One key to a line: `indent` would put each of millions of line numbers on a line of its own.
    members = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items())
    unfinished = folder / f".{MANIFEST}"
    unfinished.write_text(f"{{\n{members}\n}}\n", encoding="utf-8")
    sync_file(unfinished)
    unfinished.replace(folder / MANIFEST)
    sync_folder(folder)


def _sha256(path: Path) -> str:
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
