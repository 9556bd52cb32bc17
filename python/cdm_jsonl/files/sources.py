"""What a single-table function reads: paths, globs, folders, URLs and objects in Python, as the engine's sources."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any

from cdm_jsonl._native import Source
from cdm_jsonl.files.archives import Archive
from cdm_jsonl.files.finder import File
from cdm_jsonl.files.folders import Folder, RemoteFolder
from cdm_jsonl.files.kinds import is_json_lines, is_parquet, redundant_links
from cdm_jsonl.files.locations import list_files
from cdm_jsonl.files.partitions import Partition, in_partition, partition_keys, partition_values
from cdm_jsonl.files.streams import FileObject, InMemory, Records, Spooling
from cdm_jsonl.options import Options

if TYPE_CHECKING:
    import pyarrow as pa

type _OneSource = str | os.PathLike[str] | bytes | IO[bytes] | IO[str]
type SourceLike = _OneSource | Iterable[_OneSource] | Iterable[Mapping[str, Any]] | pa.Table
_BYTES = (bytes, bytearray, memoryview)


class Inputs:
    """Resolved at once, so that a source that matches nothing raises before any work is done.

    With `rereads`, the sources may be read several times, so what can be read only once is spooled to disk first.
    """

    def __init__(self, source: SourceLike, options: Options, *, rereads: bool = False) -> None:
        column, keep_columns = options["column"], list(options["keep_columns"])
        self.skipped_files: list[str] = []
        self.keep_columns: pa.Schema | None = None
        self.total_bytes: int | None = None
        self.items: list[File | FileObject] = []
        self.locations: list[str | bytes] | None = None
        """The source, if another process could read it too."""
        self._spent = self._one_shot = False
        self._partitions: dict[str, Partition] = {}
        self._spooling: Spooling = "none" if not rereads else "now" if options["n_rows"] is None else "as read"
        self._read_column: Callable[[File | FileObject], Source] | None = None

        if column is None and keep_columns:
            raise ValueError("keep_columns needs column, the name of the column that holds the JSON")
        if hasattr(source, "__arrow_c_stream__"):
            if column is None:
                raise ValueError("An Arrow table needs column, the name of the column that holds the JSON")
        else:
            self._find(source, options["storage_options"], wants_parquet=column is not None)
        if not options["hive_partitioning"]:
            self._partitions = {}
        if options["n_rows"] is not None and any(isinstance(item, Records) for item in self.items):
            self._spooling = "as read"
        self.partition_keys = partition_keys(self._partitions.values())

        if column is None:
            self.sources = list(map(self._source_of, self.items))
            sizes = [item.size for item in self.items if item.size is not None]
            self.total_bytes = sum(sizes) if len(sizes) == len(self.items) else None
        else:
            from cdm_jsonl.files.json_column import JsonColumn

            json_column = JsonColumn(column, keep_columns)
            self._read_column = json_column.from_parquet
            self.sources = list(map(self._source_of, self.items))
            if not self.items:
                self.sources = [json_column.from_arrow(source, rereads)]
                self._one_shot = hasattr(source, "read_next_batch")
            self.keep_columns = json_column.kept_schema

    def _source_of(self, item: File | FileObject) -> Source:
        if isinstance(item, FileObject):
            return self._read_column(item) if self._read_column else item.source(self._spooling)
        source = self._read_column(item) if self._read_column else item.source()
        return in_partition(source, self._partitions.get(item.name, {}))

    def _find(self, source: Any, storage_options: Mapping[str, Any] | None, wants_parquet: bool) -> None:
        found: dict[object, File | FileObject] = {}
        below_source = set()
        skipped = []
        is_data = is_parquet if wants_parquet else is_json_lines
        given = _each_source(source)
        for index, item in enumerate(given):
            if isinstance(item, str):
                listed = list_files(item, storage_options, is_data)
                skipped += listed.skipped
                for file in listed.files:
                    is_pipe = file.entry.is_pipe and file.entry.error is None
                    if listed.were_found and file.key not in found:
                        below_source.add(file.key)
                    found.setdefault(file.key, FileObject.from_pipe(file.path) if is_pipe else file)
            elif isinstance(item, bytes):
                found[index, "bytes"] = InMemory(item)
            else:
                found.setdefault(id(item), item if isinstance(item, Records) else FileObject(item))
        if not found:
            raise ValueError('The list of sources is empty. For a table with no records, give b"".')
        files = {file.path: file for file in found.values() if isinstance(file, File) and file.folder.fs is None}
        for path in sorted(redundant_links((path, file.entry.inode) for path, file in files.items())):
            skipped.append(files[path])
            del found[files[path].key]
        self.items = list(_with_distinct_names(found.values()))
        self._one_shot = any(isinstance(item, FileObject) and item.is_one_shot for item in self.items)
        if not self._one_shot and all(isinstance(item, str | bytes) for item in given):
            self.locations = given
        for key, item in zip(found, self.items, strict=True):
            if key in below_source and isinstance(item, File) and (values := partition_values(item.relative_path)):
                self._partitions[item.name] = values
        self.skipped_files = [file.name for file in skipped if file.key not in found]
        if not wants_parquet and (parquet := next((item for item in self.items if is_parquet(item.name)), None)):
            raise ValueError(
                f"{parquet.name} is a Parquet file: give column, the name of the column that holds the JSON"
            )

    def paths(self) -> Iterator[str]:
        """Of the files to be read, for an output to keep clear of."""
        for item in self.items:
            if not isinstance(item, File):
                yield item.name
            elif not isinstance(item.folder, RemoteFolder):
                yield item.path
            elif isinstance(item.folder.storage, Archive):
                yield item.folder.storage.file.path
            else:
                yield item.folder.storage.url(item.path)

    def afresh(self) -> None:
        """Replace `sources` by ones that remember nothing of the files, which may so have changed. Streams stay."""
        folders: dict[Folder, Folder] = {}
        sources = list(self.sources)
        for index, item in enumerate(self.items):
            if not isinstance(item, File):
                continue
            try:
                if isinstance(item.folder, RemoteFolder) and item.folder not in folders:
                    folders[item.folder] = item.folder.afresh()
            except OSError as error:
                sources[index] = Source(item.name, error=str(error))
                continue
            self.items[index] = item._replace(folder=folders.get(item.folder, item.folder))
            sources[index] = self._source_of(self.items[index])
        self.sources = sources

    def refuse_if_spent(self) -> None:
        if self._spent:
            raise ValueError("This source is a stream that has already been read; give a path to read it again")

    def take(self) -> list[Source]:
        """The sources, for one run. A stream serves only one."""
        self.refuse_if_spent()
        self._spent = self._one_shot
        return self.sources


def _each_source(source: Any) -> list[Any]:
    """Locations as text, bytes, file objects, or one `Records`."""
    is_single = isinstance(source, (str, os.PathLike, Mapping, *_BYTES)) or hasattr(source, "read")
    items = iter([source] if is_single or not isinstance(source, Iterable) else source)
    first = list(islice(items, 1))
    if first and isinstance(first[0], Mapping):
        return [Records(chain(first, items))]
    return [_one_source(item) for item in chain(first, items)]


def _one_source(item: Any) -> Any:
    if isinstance(item, str | os.PathLike):
        return os.fspath(item)
    if isinstance(item, _BYTES):
        return bytes(item)
    if hasattr(item, "read"):
        return item
    raise TypeError(
        "A source is a path, a glob, a folder, a URL, a file object, bytes, a list of those, or an iterable of dicts, "
        f"not {type(item).__name__}"
    )


def _with_distinct_names(items: Iterable[File | FileObject]) -> Iterator[File | FileObject]:
    """Two streams, or two URLs that differ only in their query, would otherwise share one `source_file`."""
    uses = Counter[str]()
    for item in items:
        uses[item.name] += 1
        if (use := uses[item.name]) > 1:
            if isinstance(item, File):
                item = item._replace(name=f"{item.name} ({use})")
            else:
                item.name += f" ({use})"
        yield item
