"""The middle step of a run: files in, parts in a scratch folder out.

Its arguments and its result can be pickled, so any process that has the user's modules can do a share of it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cdm_jsonl._native import Source
from cdm_jsonl.dataset.state import Run, Text
from cdm_jsonl.dataset.stored_keys import StoredKeys
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.files.partitions import in_partition
from cdm_jsonl.job import ColumnName
from cdm_jsonl.pipeline.discovery import InputFile, map_on_threads
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.preprocessors import FileItem, FilePreprocessFn, check_md5, item_source, validate_md5_sidecar
from cdm_jsonl.pipeline.texts import TextReader
from cdm_jsonl.results.counts import Counts, Part

if TYPE_CHECKING:
    from cdm_jsonl._native import Loaded
    from cdm_jsonl.dataset.rejected_lines import Lines

_CANNOT_RESUME = "it has grown, and a pre-processor now gives other bytes for it. Name it in reload to swap its rows"


class Target(NamedTuple):
    """What the work must know of where its rows go."""

    dataset_name: str
    column_name: ColumnName | None = None
    stored_keys: Mapping[str, StoredKeys] = {}
    """By entity."""
    gone: Collection[int] = ()
    """The ids whose stored rows, and so whose keys, this run takes out."""


@dataclass
class Work:
    counts: Counts
    parts: list[Part]
    """In row order within each table."""
    runs: dict[str, list[Run]]
    """For each table that has rows. A failed file's row comes under the negative of its id."""
    texts: dict[int, Text | None]
    """By id, in the order of `counts`. None for a file that failed."""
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
    target: Target,
    *,
    shared_keys: Sequence[bytes] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Work:
    """Pre-process, validate and write `files`. `scratch` is an empty local folder, which the caller removes."""
    folder = plan.open(plan.settings.input_dir)
    prepared = prepare_files(plan, folder, files)
    heirs = [(owner, index) for index, each in enumerate(prepared) for owner in each.file.replaces]
    job = plan.new_job(target.column_name) if target.column_name else plan.job
    loaded = job.load(
        [_in_partition(plan, each.source, each.file.table, each.file.name) for each in prepared],
        scratch,
        compression=plan.options["compression"],
        run_breaks=_run_breaks(plan, "rejections"),
        shared_keys=shared_keys,
        stored_keys=_stored_keys(plan, target, {each.file.table for each in prepared}, heirs),
        progress=progress,
    )
    texts: dict[int, Text | None] = {}
    owners, errors = [], []
    for (file, _, failed, substituted), read, text in zip(
        prepared, loaded["counts"]["files"], loaded["texts"], strict=True
    ):
        if read["error"] is not None:
            errors.append(
                f"{'File pre-processing failed for' if failed else 'Failed to read'} {read['path']}: {read['error']}"
            )
            texts[file.id] = None
        elif substituted:
            texts[file.id] = _text_as_found(plan, folder, file)
        elif file.slice is not None:
            texts[file.id] = file.slice.text
        else:
            texts[file.id] = text and Text(*text[:4])
        owners.append(file.id if texts[file.id] else -file.id)
    return Work(loaded["counts"], loaded["parts"], _runs(loaded, owners), texts, errors)


def retry_lines(plan: Plan, lines: Sequence[tuple[str, Lines]], scratch: Path, target: Target) -> Work:
    """Judge stored lines again. Each comes with its entity."""
    entities = {name: index for index, name in enumerate(plan.entities)}
    sources = [
        Source(
            each.source_file,
            entities[entity],
            batches=partial(iter, each.batches),
            size=sum(batch.nbytes for batch in each.batches),
            holds_lines=True,
        )
        for entity, each in lines
    ]
    loaded = plan.job.load(
        [
            _in_partition(plan, source, entity, each.source_file)
            for source, (entity, each) in zip(sources, lines, strict=True)
        ],
        scratch,
        compression=plan.options["compression"],
        run_breaks=_run_breaks(plan, "lines"),
        shared_keys=(),
        stored_keys=_stored_keys(plan, target, {entity for entity, _ in lines}, []),
    )
    for file in loaded["counts"]["files"]:
        if file["error"] is not None:  # its lines have left `_rejected`, so the run must not be committed
            raise OSError(file["error"])
    return Work(loaded["counts"], loaded["parts"], _runs(loaded, [each.file for _, each in lines]), {}, [])


def _in_partition(plan: Plan, source: Source, entity: str, name: str) -> Source:
    return in_partition(source, plan.partition_of(entity, name)) if "partitions" in plan.options else source


_Breaks = Literal["files", "rejections", "lines"]


def _run_breaks(plan: Plan, for_merging: _Breaks) -> _Breaks:
    """Only a merge needs to know which of a file's rows came before a line that was rejected."""
    return for_merging if plan.settings.merge_keys else "files"


def _runs(loaded: Loaded, owners: Sequence[int]) -> dict[str, list[Run]]:
    found = loaded["runs"].items()
    return {table: [(owners[source], line, rows) for source, line, rows in runs] for table, runs in found if runs}


def _stored_keys(
    plan: Plan, target: Target, entities: Collection[str], heirs: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, int | None, Any]]:
    """For the engine. `heirs` pairs each id whose rows go with a source that may have its keys again."""
    sources: dict[int | None, list[int | None]] = {None: [None]}
    for owner, source in heirs:
        sources.setdefault(owner, []).append(source)
    for index, entity in enumerate(plan.entities):
        if entity not in entities or entity not in target.stored_keys:
            continue
        dataset = plan.open(plan.settings.output_dir).child(target.dataset_name)
        for gone, batch in target.stored_keys[entity].read(dataset, target.gone):
            for heir in sources.get(gone, ()):
                yield index, heir, batch


def _text_as_found(plan: Plan, folder: Folder, file: InputFile) -> Text:
    """The next run will compare the file that it finds, not the substitute. The pre-processor may have moved it."""
    [text] = TextReader(plan, folder).identify([(file, None)])
    return (text or Text(0, "", "", None))._replace(resume=None)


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
                source = source.sliced(piece.start, piece.end, piece.first_line, piece.text.length)
            return PreparedFile(file, source.resumed(*file.resume) if file.resume else source)
        try:
            file = file if file.resume else file._replace(version=None)  # a pre-processor may change it
            prepared = _preprocess(folder, file, entity, chains[file.table])
            if prepared is None or not file.resume:
                return prepared
            if prepared.substituted:
                raise ValueError(_CANNOT_RESUME)
            return prepared._replace(source=prepared.source.resumed(*file.resume))
        except Exception as error:
            return PreparedFile(file, _failed_source(folder, file, entity, str(error) or repr(error)), failed=True)

    # Users' own code runs on the calling thread, in order, so it need not be thread-safe.
    only_hashes = bool(chains) and all(chain == (validate_md5_sidecar,) for chain in chains.values())
    return list(filter(None, map_on_threads(prepare, files, plan.options["threads"] if only_hashes else 1)))


def _failed_source(folder: Folder, file: InputFile, entity: int, error: str) -> Source:
    text = folder.redact(error).encode(errors="backslashreplace").decode()
    return Source(file.name, entity, error=text)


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
