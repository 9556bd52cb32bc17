"""The middle step of a run: files in, parts in a scratch folder out.

Its arguments and its result can be pickled, so any process that has the user's modules can do a share of it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cdm_jsonl._native import ERRORS, Source, digest
from cdm_jsonl.dataset.log import PublishedFile
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.job import ColumnName
from cdm_jsonl.pipeline.discovery import InputFile, map_on_threads
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.preprocessors import FileItem, FilePreprocessFn, check_md5, item_source, validate_md5_sidecar
from cdm_jsonl.results.counts import Counts, Part


@dataclass
class Work:
    counts: Counts
    parts: list[Part]
    """In row order within each table. `_errors` always has one."""
    sources: list[PublishedFile]
    """The files that were read to the end."""
    load_errors: list[str]
    """A line for each file that failed."""


class PreparedFile(NamedTuple):
    file: InputFile
    source: Source
    failed: bool = False
    """A pre-processor raised."""
    substituted: bool = False
    """A pre-processor gave other bytes to read."""


def process_files(
    plan: Plan,
    files: Sequence[InputFile],
    scratch: Path,
    *,
    duplicates: Sequence[bytes] | None = None,
    column_name: ColumnName | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Work:
    """Pre-process, validate and write `files`. `scratch` is an empty local folder, which the caller removes."""
    folder = plan.open(plan.settings.input_dir)
    prepared = prepare_files(plan, folder, files)
    job = plan.new_job(column_name) if column_name else plan.job
    counts, parts = job.write(
        [file.source for file in prepared],
        scratch,
        compression=plan.options["compression"],
        always=[ERRORS],
        hash_sources=True,
        duplicates=duplicates,
        progress=progress,
    )
    work = Work(counts, parts, [], [])
    for (file, _, failed, substituted), read in zip(prepared, counts["files"], strict=True):
        if read["error"] is not None:
            step = "File pre-processing failed for" if failed else "Failed to read"
            work.load_errors.append(f"{step} {read['path']}: {read['error']}")
            continue
        name, size, content_hash = file.relative_path, read["size"], read["hash"] or ""
        if substituted:  # the next run will compare the file that it finds, not the substitute
            size, content_hash = file.size or 0, _hash_if_present(folder, file)
        work.sources.append(PublishedFile(file.table, folder.url(name), public_name(name), size, content_hash))
    return work


def _hash_if_present(folder: Folder, file: InputFile) -> str:
    try:
        return digest(file.source(folder), "xxh3")
    except OSError:  # the pre-processor moved it
        return ""


def prepare_files(plan: Plan, folder: Folder, files: Sequence[InputFile]) -> list[PreparedFile]:
    """Run the pre-processors. A file for which one returns None is left out."""
    entities = {name: index for index, name in enumerate(plan.entities)}
    chains = plan.preprocessors

    def prepare(file: InputFile) -> PreparedFile | None:
        entity = entities[file.table]
        if file.error is not None:
            return PreparedFile(file, _failed_source(folder, file, entity, file.error))
        if not chains.get(file.table):
            source = file.source(folder, entity)
            if piece := file.slice:
                source = source.sliced(piece.start, piece.end, piece.first_line, piece.file_size)
            return PreparedFile(file, source)
        try:
            return _preprocess(folder, file, entity, chains[file.table])
        except Exception as error:
            return PreparedFile(file, _failed_source(folder, file, entity, str(error) or repr(error)), failed=True)

    # Users' own code runs on the calling thread, in order, so it need not be thread-safe.
    only_hashes = bool(chains) and all(chain == (validate_md5_sidecar,) for chain in chains.values())
    return list(filter(None, map_on_threads(prepare, files, plan.options["threads"] if only_hashes else 1)))


def _failed_source(folder: Folder, file: InputFile, entity: int, error: str) -> Source:
    text = folder.redact(error).encode(errors="backslashreplace").decode()
    return Source(public_name(file.relative_path), entity, error=text)


def _preprocess(folder: Folder, file: InputFile, entity: int, chain: Sequence[FilePreprocessFn]) -> PreparedFile | None:
    item: Any = FileItem.describe(folder, file)
    url, storage = item["file_url"], item.storage

    def has_same_bytes() -> bool:
        return type(item) is FileItem and item["file_url"] == url and "file_content" not in item

    for preprocess in chain:
        # A source holds on to the version that it first read, so the bytes that were checked are those that load.
        source = file.source(folder, entity)
        is_check = preprocess is validate_md5_sidecar and has_same_bytes()
        item = check_md5(item, source) if is_check else preprocess(item)
        if item is None:
            return None
        if not isinstance(item, Mapping):
            raise TypeError(f"A pre-processor must return a file item or None, not {type(item).__name__}")
        if not hasattr(item, "open"):
            item = FileItem(item, storage=storage)
    if has_same_bytes() and item["relative_path"] == file.relative_path:
        return PreparedFile(file, source)
    return PreparedFile(file, item_source(item, entity), substituted=not has_same_bytes())
