"""The files that one path, glob, folder or URL stands for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import IO, Any, NamedTuple

from cdm_jsonl._native import Source
from cdm_jsonl.files.disk import absolute_path
from cdm_jsonl.files.finder import WILDCARD, Glob, find
from cdm_jsonl.files.folders import Entry, Folder, LocalFolder, RemoteFolder
from cdm_jsonl.files.kinds import is_parquet
from cdm_jsonl.files.storage import Storage
from cdm_jsonl.files.urls import is_url, local_path, public_name


class File(NamedTuple):
    name: str
    """As the user would write it, and so as `source_file` shows it."""
    folder: Folder
    entry: Entry

    @property
    def path(self) -> str:
        return self.folder.path(self.entry.name)

    @property
    def size(self) -> int | None:
        return self.entry.size

    @property
    def key(self) -> str:
        """The same for a file that two sources both match."""
        return self.path if self.folder.fs is None else f"{self.name} {self.path}"

    def source(self) -> Source:
        if self.entry.error is not None:
            return Source(self.name, error=self.entry.error)
        return self.folder.source(self.entry.name, size=self.size, shown=self.name)

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        if self.entry.error is not None:
            raise OSError(f"{self.name}: {self.entry.error}")
        redacted = self.folder.storage.redacted_errors() if isinstance(self.folder, RemoteFolder) else nullcontext()
        with self.folder.open(self.entry.name) as file, redacted:
            yield file


def list_files(
    location: str, storage_options: Mapping[str, Any] | None, is_data: Callable[[str], bool]
) -> tuple[list[File], list[File]]:
    """The files to read, and those passed over. A name that exists is never a glob, and a file is always read."""
    path = local_path(location)
    place = _Remote(location, storage_options) if path is None else _Local(path, is_url(location))
    wildcard = WILDCARD.search(place.without_query)
    try:
        named = place.named_file()
    except OSError as error:
        if wildcard is None and path is None and not isinstance(error, FileNotFoundError):
            raise
        if wildcard is None:
            reason = f" ({error})" if path is None else ""
            raise FileNotFoundError(f"No file matches {public_name(location)}{reason}") from None
        cut = place.path.rfind("/", 0, wildcard.start()) + 1
        start, pattern = place.path[:cut], place.path[cut:]
    else:
        if not named.entry.is_folder:
            return [named], []
        start, pattern = (place.path.removesuffix("/") + "/" if place.path else ""), ""

    if path is not None and not os.path.isdir(start or "."):  # noqa: PTH112
        raise FileNotFoundError(f"No file matches {public_name(location)}")
    folder, prefix = place.folder(start)
    found = find(folder, Glob(pattern, is_data=is_data), shown_prefix=prefix)
    files = [File(public_name(prefix + entry.name), folder, entry) for entry in found.files]
    others = sorted(found.copies + found.missed, key=lambda entry: entry.name)
    skipped = [File(public_name(prefix + entry.name), folder, entry) for entry in others]
    if skipped and not files:
        raise FileNotFoundError(
            f"{public_name(location)} holds no {'Parquet' if is_data is is_parquet else '*.jsonl or *.ndjson'} file. "
            f"To read others, such as {skipped[0].name}, name them or use a glob."
        )
    if not files:
        raise FileNotFoundError(f"No file matches {public_name(location)}")
    return files, skipped


class _Local:
    def __init__(self, path: str, is_file_url: bool) -> None:
        self.path = self.without_query = os.path.expanduser(path).replace(os.sep, "/")  # noqa: PTH111
        self._scheme = "file://" if is_file_url else ""

    def named_file(self) -> File:
        os.lstat(self.path)  # its absolute form could exist although it does not, as for `""` or `gone/..`
        parent, name = os.path.split(absolute_path(self.path))
        folder = LocalFolder(parent)
        return File(public_name(self._scheme + self.path), folder, folder.entry(name))

    def folder(self, path: str) -> tuple[Folder, str]:
        """The folder, and what its files' names start with."""
        return LocalFolder(absolute_path(path)), self._scheme + path


class _Remote:
    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        self._storage = Storage(url, storage_options)
        self.path: str = self._storage.root
        self.without_query = self.path.partition("?")[0] if self._storage.is_http else self.path

    def named_file(self) -> File:
        folder, _ = self.folder("")
        return File(self._storage.name, folder, folder.entry(self.path))

    def folder(self, path: str) -> tuple[Folder, str]:
        url = self._storage.fs.unstrip_protocol(path)
        return RemoteFolder(self._storage, path, public_name(url)), url
