"""`stage_batch` and `verify_batch`: split a batch's raw lines in two, under a manifest that says if it may be used."""

import json
import os
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Unpack

from cdm_jsonl._native import ERRORS, REJECTED, Entity
from cdm_jsonl.errors import BatchNotReadyError
from cdm_jsonl.files.disk import make_folder, sync_file, user_path
from cdm_jsonl.files.finder import File
from cdm_jsonl.files.folders import LocalFolder
from cdm_jsonl.files.sources import Inputs
from cdm_jsonl.files.streams import BLOCK_BYTES
from cdm_jsonl.files.urls import public_name, require_local
from cdm_jsonl.job import build_job
from cdm_jsonl.options import StageOptions, resolve, takes
from cdm_jsonl.results.counts import Counts
from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.progress import Progress
from cdm_jsonl.results.result import Result
from cdm_jsonl.schema.documents import SchemaLike, load_schema
from cdm_jsonl.table.plan import text_check
from cdm_jsonl.table.quarantine import read_quarantine

SOURCE, ACCEPTED, QUARANTINE, MANIFEST = "source.bin", "accepted.jsonl", "quarantine.jsonl", "manifest.json"
STAGED_FILES = (SOURCE, ACCEPTED, QUARANTINE, MANIFEST)

_LINE_NUMBERS = "accepted_source_lines"
_LINE_NUMBERS_START = f'\n  "{_LINE_NUMBERS}": ['.encode()
_BATCH_REASONS = {"empty_batch": "the batch is empty", "invalid_records": "some lines are in quarantine"}


@dataclass(kw_only=True, eq=False, repr=False)
class StagedBatch(Result):
    """A staged batch. Its `status` is `ready` or `blocked`, as in its `manifest`."""

    folder: Path
    _manifest_path: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """Read when first asked for, since it lists every accepted line."""
        return dict(json.loads(self._manifest_path.read_bytes()))

    @property
    def training_file(self) -> Path | None:
        return None if self.blocked_reasons else self.folder / ACCEPTED


@takes(StageOptions)
def stage_batch(
    source: str | os.PathLike[str] | bytes | IO[bytes],
    schema: SchemaLike,
    out_dir: str | os.PathLike[str],
    **options: Unpack[StageOptions],
) -> StagedBatch:
    """Write `source.bin`, `accepted.jsonl`, `quarantine.jsonl` and, last, `manifest.json` into a new folder.

    The batch is ready only if it has lines and all are accepted. Staging is strict: it splits the raw bytes on LF,
    and quarantines blank lines, NaN, repeated keys and values that are not objects.
    `source` is one uncompressed file, and `max_line_bytes` counts a line's newline.
    """
    import hashlib  # 3 ms that `cdm-jsonl check` need not spend

    started = time.monotonic()
    resolved = resolve(options)
    require_local(os.fspath(out_dir), "out_dir", "folder")
    folder = user_path(out_dir)
    loaded = load_schema(schema, resolved["ignore_formats"])
    schema_text = "\n".join(json.dumps(each, sort_keys=True) for each in [loaded.jsonschema, *loaded.referenced])
    record_check = text_check(loaded, resolved["record_check"])
    entity = Entity(TABLE, loaded.compiled, unique_key=resolved["unique_key"], record_check=record_check)
    job = build_job([entity], {}, resolved)
    inputs = Inputs(source, resolved)
    if len(inputs.items) != 1:
        raise ValueError(f"A batch is one file, but the source matches {len(inputs.items):,}")
    labels = loaded.jsonschema if isinstance(loaded.jsonschema, dict) else {}
    versions = {
        "schema_version": resolved["schema_version"] or labels.get("$id") or labels.get("title"),
        "schema_implementation_sha256": hashlib.sha256(schema_text.encode()).hexdigest(),
        "rules_version": resolved["rules_version"],
        "max_line_bytes": resolved["max_line_bytes"],
    }

    try:
        make_folder(folder, exist_ok=False)
    except FileExistsError:
        raise FileExistsError(f"{folder} already exists: stage each attempt into a new folder") from None
    try:
        _preserve(inputs, folder / SOURCE)
        with Progress((folder / SOURCE).stat().st_size, resolved["progress"], label="staging") as bar:
            paths = (folder / name for name in (SOURCE, ACCEPTED, QUARANTINE, _LINE_NUMBERS))
            counts, staged = job.stage(*paths, progress=bar)
        if error := counts["files"][0]["error"]:
            raise OSError(f"Cannot read {folder / SOURCE}: {error}")
        # With nothing in quarantine the two files are the same bytes, which `verify_batch` confirms.
        source_sha256 = _sha256(folder / SOURCE) if counts["files"][0]["rejected"] else staged["accepted_sha256"]
        manifest: dict[str, Any] = versions | _verdict(counts, staged, source_sha256)
        _write_manifest(manifest, folder)
    except BaseException:
        shutil.rmtree(folder)  # made just above; a retry can then use the same name
        raise

    source_name = counts["files"][0]["path"] = inputs.items[0].name
    for cause in counts["causes"]:
        cause["source_file"] = source_name
    quarantine = folder.absolute() / QUARANTINE
    return StagedBatch(
        operation="stage",
        engine_counts=counts,
        loaders={table: partial(read_quarantine, quarantine, source_name, table) for table in (REJECTED, ERRORS)},
        schemas=job.schemas,
        blocked_reasons=[_BATCH_REASONS[reason] for reason in manifest["batch_reasons"]],
        artifacts={name: str(folder / name) for name in STAGED_FILES},
        seconds=time.monotonic() - started,
        location=public_name(str(folder)),
        unchecked={TABLE: loaded.unchecked},
        folder=folder,
        _manifest_path=folder.absolute() / MANIFEST,
    )


def verify_batch(out_dir: str | os.PathLike[str]) -> Path:
    """The training file of a staged batch. Raises `BatchNotReadyError` unless it is ready and its hashes match."""
    folder = user_path(out_dir)
    if not folder.is_dir():
        raise BatchNotReadyError(f"{folder} is not a folder")
    try:
        manifest = _read_without_line_numbers(folder / MANIFEST)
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
    item = inputs.items[0]
    if isinstance(item, File) and item.folder.fs is None and item.entry.error is None:
        shutil.copyfile(item.path, target)
    else:
        with item.reading() as file, target.open("wb") as copy:
            shutil.copyfileobj(file, copy, BLOCK_BYTES)
    sync_file(target)


def _verdict(counts: Counts, staged: Mapping[str, Any], source_sha256: str) -> dict[str, Any]:
    lines, quarantined = counts["files"][0]["lines"], counts["files"][0]["rejected"]
    reasons = ["empty_batch"] if not lines else ["invalid_records"] if quarantined else []
    return {
        "source_sha256": source_sha256,
        "source_lines": lines,
        "accepted": lines - quarantined,
        "quarantined": quarantined,
        _LINE_NUMBERS: [],
        "status": "blocked" if reasons else "ready",
        "training_file": None if reasons else ACCEPTED,
        "batch_reasons": reasons,
        "reason_counts": dict(sorted(counts["reason_counts"].items())),
        "files": {SOURCE: source_sha256, ACCEPTED: staged["accepted_sha256"], QUARANTINE: staged["quarantine_sha256"]},
    }


def _write_manifest(manifest: dict[str, Any], folder: Path) -> None:
    """One key to a line. The line numbers, which may be millions, are copied in from the engine's file."""
    members = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items())
    before, start, after = f"{{\n{members}\n}}\n".encode().partition(_LINE_NUMBERS_START)
    temporary = folder / f".{MANIFEST}"
    with temporary.open("wb") as file, (folder / _LINE_NUMBERS).open("rb") as numbers:
        file.write(before + start)
        shutil.copyfileobj(numbers, file, BLOCK_BYTES)
        file.write(after)
    (folder / _LINE_NUMBERS).unlink()
    sync_file(temporary)
    LocalFolder(folder).move_in({MANIFEST: str(temporary)})


def _read_without_line_numbers(path: Path) -> Any:
    with path.open("rb") as file:
        before, start, block = file.read(BLOCK_BYTES).partition(_LINE_NUMBERS_START)
        while start and block and b"]" not in block:
            block = file.read(BLOCK_BYTES)
        return json.loads(before + start + block[max(block.find(b"]"), 0) :] + file.read())


def _sha256(path: Path) -> str:
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
