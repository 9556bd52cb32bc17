"""The files that one path, glob, folder or URL stands for."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from cdm_jsonl import _native
from cdm_jsonl.disk import absolute_path
from cdm_jsonl.file_kinds import is_copy, is_parquet, is_sidecar, refuse_doubles
from cdm_jsonl.storage import Storage, is_url, public_name

# Plain strings and os.path throughout: pathlib would cost more than the engine does on 10,000 small files.
# ruff: noqa: PTH110, PTH111, PTH112, PTH116, PTH119, PTH123, PTH207


class File(NamedTuple):
    name: str
    """As the user would write it, and so as `source_file` shows it."""
    path: str
    size: int | None
    storage: Storage | None = None
    is_pipe: bool = False
    inode: tuple[int, int] | None = None

    @property
    def key(self) -> str:
        """The same for a file that two sources both match."""
        return self.path if self.storage is None else f"{self.name} {self.path}"

    def source(self) -> _native.Source:
        if self.storage is None:
            return _native.Source(self.name, path=self.path, size=self.size)
        return self.storage.source(self.path, self.name, size=self.size)

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        if self.storage is None:
            with open(self.path, "rb") as file:
                yield file
        else:
            with self.storage.open(self.path) as file, self.storage.redacted_errors():
                yield file


class Listing(NamedTuple):
    files: list[File]
    skipped: list[File]


def list_files(location: str, storage_options: Mapping[str, Any] | None, is_data: Callable[[str], bool]) -> Listing:
    """A file is taken whatever its name. A folder is searched at every depth for names that pass `is_data`."""
    place = _Remote(location, storage_options) if is_url(location) else _Local(location)
    if (file := place.single_file()) is not None:
        return Listing([file], [])
    pattern = os.path.basename(location)
    listing = Listing([], [])
    for file, from_folder in sorted(set(place.candidates()), key=lambda candidate: candidate[0].name):
        name = os.path.basename(file.path)
        if is_sidecar(name) and not is_sidecar(pattern):
            continue
        unwanted = (is_copy(name) and not is_copy(pattern)) or (from_folder and not is_data(name))
        (listing.skipped if unwanted or file.is_pipe else listing.files).append(file)
    if listing.skipped and not listing.files:
        raise FileNotFoundError(
            f"{public_name(location)} holds no {'Parquet' if is_data is is_parquet else '*.jsonl or *.ndjson'} file. "
            f"To read others, such as {listing.skipped[0].name}, name them or use a glob."
        )
    if not listing.files:
        raise FileNotFoundError(f"No file matches {public_name(location)}")
    refuse_doubles(file.name for file in listing.files)
    return listing


class _Local:
    def __init__(self, location: str) -> None:
        self._location = os.path.expanduser(location)

    def single_file(self) -> File | None:
        exists = os.path.exists(self._location)
        return self._file(self._location) if exists and not os.path.isdir(self._location) else None

    def candidates(self) -> Iterator[tuple[File, bool]]:
        is_folder = os.path.isdir(self._location)
        for match in [self._location] if is_folder else glob.iglob(self._location, recursive=True):
            if os.path.isdir(match):
                yield from ((file, True) for file in self._walk(match))
            else:
                yield self._file(match), False

    def _walk(self, folder: str) -> Iterator[File]:
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not entry.name.startswith(".")]
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(entry.path)
            else:
                yield self._file(entry.path)

    @staticmethod
    def _file(path: str) -> File:
        name, absolute = public_name(path), absolute_path(path)
        try:
            status = os.stat(path)
        except OSError:  # a broken link, say: the engine reports it as a failed file
            return File(name, absolute, 0)
        is_pipe = not stat.S_ISREG(status.st_mode)
        return File(name, absolute, status.st_size, None, is_pipe, (status.st_dev, status.st_ino))


class _Remote:
    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        self._storage = Storage(url, storage_options)
        # In an HTTP URL, `?` starts the query.
        self._is_glob = glob.has_magic(
            self._storage.root.partition("?")[0] if url.startswith("http") else self._storage.root
        )

    def single_file(self) -> File | None:
        if self._is_glob:
            return None
        try:
            with self._storage.redacted_errors():
                info = self._storage.fs.info(self._storage.root)
        except FileNotFoundError as error:
            raise FileNotFoundError(f"No file matches {self._storage.name} ({error})") from None
        if info["type"] == "directory":
            return None
        return File(self._storage.name, self._storage.root, info.get("size"), self._storage)

    def candidates(self) -> Iterator[tuple[File, bool]]:
        fs, root = self._storage.fs, self._storage.root
        with self._storage.redacted_errors():
            matches: dict[str, Any] = fs.glob(root, detail=True) if self._is_glob else {root: {"type": "directory"}}
            for match, info in matches.items():
                is_folder = info["type"] == "directory"
                for path, details in fs.find(match, detail=True).items() if is_folder else [(match, info)]:
                    if "/." not in path[len(match) :] and not path.endswith("/"):
                        name = public_name(fs.unstrip_protocol(path))
                        yield File(name, path, details.get("size"), self._storage), is_folder
