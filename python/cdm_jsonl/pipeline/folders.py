"""A folder on a local disk or behind an fsspec URL, with the few operations that a run needs.

Names are relative to the folder, with `/` between steps. Every failure is an OSError that is fit to show.
"""

from __future__ import annotations

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from cdm_jsonl import _native
from cdm_jsonl.disk import sync_file, sync_folder
from cdm_jsonl.storage import Storage, is_url, public_name

_NEEDS_QUOTING = re.compile(r"[^A-Za-z0-9_.~/-]")
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "updated", "created")

_OnError = Callable[[str, OSError], None]


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int | None = None
    modified: Any = None
    """A datetime, seconds since 1970 or ISO text, as the file system gives it."""
    inode: tuple[int, int] | None = None
    is_pipe: bool = False
    """Or a device or a socket: reading it could wait for ever."""


class Folder(ABC):
    location: str
    """The path or URL, with no credentials."""
    fs: Any = None
    """The fsspec file system, unless the folder is local."""

    @abstractmethod
    def child(self, name: str) -> Folder: ...

    @abstractmethod
    def path(self, name: str) -> str:
        """The local path, or the path within `fs`."""

    @abstractmethod
    def url(self, name: str) -> str: ...

    @abstractmethod
    def entries(self, name: str = "") -> list[Entry]:
        """What a subfolder holds. FileNotFoundError if there is no such folder."""

    @abstractmethod
    def source(self, name: str, entity: int = 0, size: int | None = None) -> _native.Source: ...

    @abstractmethod
    def open(self, name: str) -> Any: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """Readers see the old file or the new one, whole."""

    @abstractmethod
    def move_in(self, files: Mapping[str, str]) -> None:
        """Give each name its finished local file, which may then be gone."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these files that exist."""

    def redact(self, text: str) -> str:
        return text

    def walk(self, name: str = "", on_error: _OnError | None = None) -> Iterator[Entry]:
        """Every file at any depth, but none in a hidden folder. A missing folder has none."""
        return self._walk(name, on_error, (self._inode(name),))

    def _inode(self, name: str) -> tuple[int, int] | None:
        return None

    def _walk(self, name: str, on_error: _OnError | None, ancestors: tuple[object, ...]) -> Iterator[Entry]:
        """`ancestors` are inodes: a link back to one of them would list its files again."""
        try:
            entries = self.entries(name)
        except FileNotFoundError:
            return
        except OSError as error:
            if on_error is None:
                raise
            on_error(name, error)
            return
        for entry in entries:
            if not entry.is_folder:
                yield entry
            elif not is_hidden(entry.name) and (entry.inode is None or entry.inode not in ancestors):
                yield from self._walk(entry.name, on_error, (*ancestors, entry.inode))


def shown_name(name: str) -> str:
    """A name within a folder as valid Unicode. This runs several times a file, hence the short cut."""
    return name if name.isascii() else public_name(name)


def is_hidden(name: str) -> bool:
    return name.rpartition("/")[2].startswith(".")


def open_folder(location: Path | str, storage_options: Mapping[str, Any] | None = None) -> Folder:
    """`location` is an absolute path or a URL, as the settings hold them."""
    if isinstance(location, str) and is_url(location):
        storage = Storage(location, storage_options)
        return RemoteFolder(storage, storage.root.rstrip("/"), storage.name)
    return LocalFolder(Path(location))


class LocalFolder(Folder):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = public_name(str(root))
        self._prefix = str(root).rstrip("/")
        self._url_prefix = root.as_uri().removesuffix("/")

    def child(self, name: str) -> LocalFolder:
        return LocalFolder(self.root / name)

    def path(self, name: str) -> str:
        return f"{self._prefix}/{name}"

    def url(self, name: str) -> str:
        return f"{self._url_prefix}/{quote(name, errors='surrogateescape') if _NEEDS_QUOTING.search(name) else name}"

    def entries(self, name: str = "") -> list[Entry]:
        with os.scandir(self.path(name)) as found:
            return [_local_entry(f"{name}/{entry.name}" if name else entry.name, entry) for entry in found]

    def _inode(self, name: str) -> tuple[int, int] | None:
        try:
            status = (self.root / name).stat()
        except OSError:  # listing it will report the reason
            return None
        return status.st_dev, status.st_ino

    def source(self, name: str, entity: int = 0, size: int | None = None) -> _native.Source:
        return _native.Source(shown_name(name), entity, path=self.path(name), size=size)

    def open(self, name: str) -> Any:
        return (self.root / name).open("rb")

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def write(self, name: str, content: bytes, *, via: Path | None = None) -> None:
        """`via` is the temporary file. By default it is beside the target."""
        target = self.root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = via or target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self.move_in({name: str(temporary)})
        finally:
            temporary.unlink(missing_ok=True)

    def move_in(self, files: Mapping[str, str]) -> None:
        for name, path in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, self.root / name, copy_function=_copy_and_sync)
        for folder in {parent for name in files for parent in Path(name).parents}:
            sync_folder(self.root / folder)

    def remove(self, names: Iterable[str]) -> None:
        names = list(names)
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):
                (self.root / name).unlink()
        for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # it still holds something
                (self.root / folder).rmdir()


def _local_entry(name: str, entry: os.DirEntry[str]) -> Entry:
    try:
        status = entry.stat()
    except OSError:  # a broken link: reading it will report the reason
        return Entry(name, False)
    if entry.is_dir():
        return Entry(name, True, inode=(status.st_dev, status.st_ino))
    return Entry(name, False, status.st_size, status.st_mtime, (status.st_dev, status.st_ino), not entry.is_file())


def _copy_and_sync(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    sync_file(Path(target))


class RemoteFolder(Folder):
    def __init__(self, storage: Storage, root: str, location: str) -> None:
        self.storage = storage
        self.fs = storage.fs
        self.location = location
        self._root = root

    def child(self, name: str) -> RemoteFolder:
        return RemoteFolder(self.storage, self.path(name), self.url(name))

    def path(self, name: str) -> str:
        return f"{self._root}/{name}" if name and self._root else self._root + name

    def url(self, name: str) -> str:
        return f"{self.location}/{name}"

    def redact(self, text: str) -> str:
        return self.storage.redact(text)

    def entries(self, name: str = "") -> list[Entry]:
        path = self.path(name)
        with self.storage.redacted_errors():
            self.fs.invalidate_cache()  # fsspec keeps listings for the life of the process
            listing = self.fs.ls(path, detail=True)
        return [
            Entry(
                f"{name}/{base}" if name else base,
                info["type"] == "directory",
                info.get("size"),
                next((info[key] for key in _TIME_KEYS if info.get(key)), None),
            )
            for info in listing
            # Some tools mark a folder with an empty object of the same name.
            if info["name"].strip("/") != path.strip("/") and (base := info["name"].rstrip("/").rpartition("/")[2])
        ]

    def source(self, name: str, entity: int = 0, size: int | None = None) -> _native.Source:
        return self.storage.source(self.path(name), name, entity, size)

    def open(self, name: str) -> Any:
        return self.storage.open(self.path(name))

    def read(self, name: str) -> bytes:
        with self.storage.redacted_errors():
            content: bytes = self.fs.cat_file(self.path(name))
            return content

    def write(self, name: str, content: bytes, *, exclusive: bool = False) -> None:
        """With `exclusive`, FileExistsError if the name is taken."""
        with self.storage.redacted_errors():
            self._make_parents([name])
            self.fs.pipe_file(self.path(name), content, mode="create" if exclusive else "overwrite")

    def move_in(self, files: Mapping[str, str]) -> None:
        """A file may also be a URL in this store, which then makes the copy itself."""
        with self.storage.redacted_errors():
            self._make_parents(files)
            for name, path in files.items():
                (self.fs.cp_file if is_url(path) else self.fs.put_file)(path, self.path(name))

    def download(self, name: str, local_path: str) -> None:
        with self.storage.redacted_errors():
            self.fs.get_file(self.path(name), local_path)

    def _make_parents(self, names: Iterable[str]) -> None:
        for parent in {name.rpartition("/")[0] for name in names}:
            self.fs.makedirs(self.path(parent), exist_ok=True)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            # Not `fs.rm`, which would expand a `*` in a table's name.
            with suppress(FileNotFoundError), self.storage.redacted_errors():
                self.fs.rm_file(self.path(name))
