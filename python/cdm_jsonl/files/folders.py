"""A folder on a local disk, behind an fsspec URL or in an archive, with the few operations that a run needs.

Names are relative to the folder, with `/` between steps. Every failure is an OSError that is fit to show.
"""

import errno
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote

from cdm_jsonl._native import Source, describe_files, stamps_of
from cdm_jsonl.files.archive_bytes import ArchiveFile
from cdm_jsonl.files.archives import Archive
from cdm_jsonl.files.disk import make_folder, sync_file, sync_folder
from cdm_jsonl.files.kinds import is_hidden
from cdm_jsonl.files.opening import open_storage
from cdm_jsonl.files.records import as_records
from cdm_jsonl.files.remote_files import Reader, RemoteFile
from cdm_jsonl.files.storage import CONTENT_STAMPS, Storage
from cdm_jsonl.files.urls import is_url, join_url, public_name

_NEEDS_QUOTING = re.compile(r"[^A-Za-z0-9_.~/-]")
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "updated", "created")


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int | None = None
    modified: Any = None
    """A datetime, seconds since 1970 or ISO text, as the file system gives it."""
    inode: tuple[int, int] | None = None
    is_link: bool = False
    is_pipe: bool = False
    """Or a device or a socket: reading it could wait for ever."""
    error: str | None = None
    """Why it counts as a failed file."""
    target: str | None = None
    """Of a symbolic link in an archive: the path that it leads to."""
    stamp: str | None = None
    """It changes whenever the content does. None if the storage has nothing that is sure to."""


Enter = Callable[[Entry], bool]
OnError = Callable[[str, OSError], None]


def _is_visible(folder: Entry) -> bool:
    return not is_hidden(folder.name)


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
    def url(self, name: str) -> str:
        """To show or store. It has no credentials, so files are never opened by it."""

    @abstractmethod
    def entry(self, name: str) -> Entry:
        """FileNotFoundError if nothing has that name."""

    @abstractmethod
    def entries(self, name: str = "") -> list[Entry]:
        """What a subfolder holds. FileNotFoundError if there is no such folder."""

    @abstractmethod
    def source(
        self, name: str, entity: int = 0, size: int | None = None, *, shown: str = "", version: Any = None
    ) -> Source:
        """For the engine, which calls it `shown`, or else `name`. With a `version`, it reads that one or fails."""

    @abstractmethod
    def version(self, name: str) -> object:
        """A value that changes when the file does."""

    @abstractmethod
    def open(self, name: str) -> Any: ...

    def open_to_seek(self, name: str) -> IO[bytes]:
        """For a reader that wants only some of the file."""
        return self.open(name)  # type: ignore[no-any-return]

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def write(self, name: str, content: bytes, *, exclusive: bool = False) -> None:
        """Readers see the old file or the new one, whole. With `exclusive`, FileExistsError if the name is taken."""

    @abstractmethod
    def move_in(self, files: Mapping[str, str]) -> None:
        """Give each name, in order, its finished local file, which may then be gone."""

    @abstractmethod
    def rename(self, names: Mapping[str, str]) -> None:
        """Give each file its new name. Where that takes two steps, it may be under both after a crash."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these files that exist."""

    @abstractmethod
    def _archive_file(self, name: str) -> ArchiveFile: ...

    @cached_property
    def _archives(self) -> dict[str, RemoteFolder]:
        return {}

    def archive(self, name: str) -> RemoteFolder:
        """The zip or tar file of this name, as a folder."""
        if name not in self._archives:
            archive = Archive.named(self._archive_file(name), public_name(self.url(name)))
            self._archives[name] = RemoteFolder(archive, "")
        return self._archives[name]

    def redact(self, text: str) -> str:
        return text

    def exists(self, name: str) -> bool:
        try:
            self.entry(name)
        except FileNotFoundError:
            return False
        return True

    def described(self, entries: Sequence[Entry]) -> list[Entry]:
        """These entries of a listing, with all that `entry` gives."""
        return list(entries)

    def stamps(self, entries: Sequence[Entry]) -> list[str | None]:
        return [entry.stamp for entry in entries]

    def walk(self, enter: Enter = _is_visible, fail: OnError | None = None, prefix: str | None = "") -> Iterator[Entry]:
        """The files here and in each folder that passes `enter`. A missing folder has none.

        `prefix` is a hint: the wanted names start with it and lie at any depth. None means that few are deep.
        """
        return self._walk("", enter, fail, ())

    def _walk(self, name: str, enter: Enter, fail: OnError | None, above: tuple[object, ...]) -> Iterator[Entry]:
        """`above` holds inodes: a link back to one of them would list its files again."""
        try:
            inode = self.entry(name).inode if self.fs is None else name
            entries = [] if inode in above else self.entries(name)
        except FileNotFoundError:
            return
        except OSError as error:
            if fail is None or self.fs is not None:  # a lost connection says nothing about any one folder
                raise
            fail(name, error)
            return
        for entry in entries:
            if not entry.is_folder:
                yield entry
            elif enter(entry):
                yield from self._walk(entry.name, enter, fail, (*above, inode))


def open_folder(location: Path | str, storage_options: Mapping[str, Any] | None = None) -> Folder:
    """`location` is an absolute path or a URL."""
    url = location if isinstance(location, str) and is_url(location) else Path(location).as_uri()
    storage, root = open_storage(url, storage_options)
    if storage is None:
        return LocalFolder(location)
    return RemoteFolder(storage, root.rstrip("/"), public_name(url))


class LocalFolder(Folder):
    """One may be made for each of thousands of files, so it works on plain strings where it can."""

    def __init__(self, root: Path | str) -> None:
        self._root = os.fspath(root)
        self.location = public_name(self._root)

    @cached_property
    def root(self) -> Path:
        return Path(self._root)

    @cached_property
    def _url(self) -> str:
        return self.root.as_uri().removesuffix("/")

    def child(self, name: str) -> LocalFolder:
        return LocalFolder(self.root / name)

    def path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"

    def url(self, name: str) -> str:
        return f"{self._url}/{quote(name, errors='surrogateescape') if _NEEDS_QUOTING.search(name) else name}"

    def entry(self, name: str) -> Entry:
        [found] = describe_files("", [self.path(name)])
        if found is not None:
            return Entry(name, *found[1:])
        os.lstat(self.path(name))  # it raises the reason, unless this is a broken link. Reading that will.
        return Entry(name, False, is_link=True)

    def entries(self, name: str = "") -> list[Entry]:
        """Names and kinds alone: `described` has the rest, at the cost of a system call each."""
        prefix, rest = f"{name}/" if name else "", Entry("", False)[2:]
        with os.scandir(self.path(name)) as found:
            rows = [
                (prefix + each.name, False, *rest)
                if each.is_file(follow_symlinks=False)
                else _other_entry(prefix, each)
                for each in found
            ]
        return list(as_records(Entry, rows))

    def described(self, entries: Sequence[Entry]) -> list[Entry]:
        """One that cannot be looked at stays as it is. Reading it will report the reason."""
        found = describe_files(self.path(""), [entry.name for entry in entries])
        return list(as_records(Entry, (row or entry for row, entry in zip(found, entries, strict=True))))

    def stamps(self, entries: Sequence[Entry]) -> list[str | None]:
        return stamps_of(self.path(""), [entry.name for entry in entries])

    def source(
        self, name: str, entity: int = 0, size: int | None = None, *, shown: str = "", version: Any = None
    ) -> Source:
        source = Source(shown or public_name(name), entity, path=self.path(name), size=size)
        return source.at_version(version) if version else source

    def version(self, name: str) -> object:
        return self.source(name).version()

    def _archive_file(self, name: str) -> ArchiveFile:
        return ArchiveFile(None, self.path(name))

    def open(self, name: str) -> Any:
        return (self.root / name).open("rb")

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def write(self, name: str, content: bytes, *, exclusive: bool = False, via: Path | None = None) -> None:
        """`via` is the temporary file. By default it is beside the target."""
        self._write(name, lambda temporary: temporary.write_bytes(content), via, exclusive)

    def _write(
        self, name: str, fill: Callable[[Path], object], via: Path | None = None, exclusive: bool = False
    ) -> None:
        target = self.root / name
        temporary = via or target.with_name(f".cdm-jsonl-{os.urandom(4).hex()}.tmp")
        make_folder(temporary.parent)
        try:
            fill(temporary)
            sync_file(temporary)
            if exclusive:
                _claim(temporary, target)
            self.move_in({name: str(temporary)})
        finally:
            temporary.unlink(missing_ok=True)

    def move_in(self, files: Mapping[str, str]) -> None:
        """The one safe write: every local output is finished and synced elsewhere, and then renamed here."""
        for name, path in files.items():
            target = self.root / name
            make_folder(target.parent)
            with suppress(FileNotFoundError):
                shutil.copymode(target, path)  # a file that was made private stays so
            try:
                Path(path).replace(target)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                self._write(name, partial(shutil.copyfile, path))
        for folder in {(self.root / name).parent for name in files}:
            sync_folder(folder)

    def rename(self, names: Mapping[str, str]) -> None:
        self.move_in({new: self.path(old) for old, new in names.items()})
        self.remove(names)  # and the folders that are now empty

    def remove(self, names: Iterable[str]) -> None:
        names = list(names)
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):
                (self.root / name).unlink()
        for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # it still holds something
                (self.root / folder).rmdir()


def _claim(file: Path, target: Path) -> None:
    """Unlike a rename, a link fails if the name is taken."""
    try:
        os.link(file, target)
    except OSError:  # or the file system has no links
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None


def _other_entry(prefix: str, entry: os.DirEntry[str]) -> Entry:
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112 (never raises)
    return Entry(prefix + entry.name, is_folder, is_link=entry.is_symlink())


class RemoteFolder(Folder):
    """Any folder that fsspec reads, so also one in a local archive."""

    def __init__(self, storage: Storage, root: str, location: str | None = None) -> None:
        self.storage = storage
        self.fs = storage.fs
        self.location = location or storage.url(root)
        self._root = root

    def child(self, name: str) -> RemoteFolder:
        return RemoteFolder(self.storage, self.path(name), self.url(name))

    def afresh(self) -> RemoteFolder:
        return RemoteFolder(self.storage.afresh(), self._root, self.location)

    def path(self, name: str) -> str:
        return f"{self._root.removesuffix('/')}/{name}" if name and self._root else self._root + name

    def url(self, name: str) -> str:
        return join_url(self.location, name)

    def redact(self, text: str) -> str:
        return self.storage.redact(text)

    def entry(self, name: str) -> Entry:
        return _remote_entry(name, self.storage.info(self.path(name)))

    def entries(self, name: str = "") -> list[Entry]:
        return self._list(name, self.storage.listing(self.path(name)))

    def walk(self, enter: Enter = _is_visible, fail: OnError | None = None, prefix: str | None = "") -> Iterator[Entry]:
        # S3 lists every depth in one request. fsspec's stand-in for that would hide errors.
        if prefix is None or "s3" not in self.storage.protocols:
            return super().walk(enter, fail)

        @cache
        def is_entered(folder: str) -> bool:
            return not folder or (is_entered(folder.rpartition("/")[0]) and enter(Entry(folder, True)))

        listing = {}
        with suppress(FileNotFoundError), self.storage.in_use():  # no such bucket
            self.fs.invalidate_cache()
            listing = self.fs.find(self._root, prefix=prefix.rstrip("."), detail=True)  # MinIO refuses the prefix "."
        entries = self._list("", listing.values())
        return (entry for entry in entries if not entry.is_folder and is_entered(entry.name.rpartition("/")[0]))

    def _list(self, name: str, listing: Iterable[dict[str, Any]]) -> list[Entry]:
        entries, start = {}, self.path(name).strip("/")
        for info in listing:
            full = f"{info['name']}/".replace("/./", "/").strip("/")
            # Some tools mark a folder with an empty object of the same name, and a web page may link upwards.
            if full != start and "/../" not in full:
                below = full[len(start) + 1 :] if full.startswith(f"{start}/") else full.rpartition("/")[2]
                entry = _remote_entry(f"{name}/{below}" if name else below, info)
                # A stamp would be of the store's file, not of the copy that is read.
                entries[below] = entry._replace(stamp=None) if self.storage.is_cache else entry
        return list(entries.values())

    def source(
        self, name: str, entity: int = 0, size: int | None = None, *, shown: str = "", version: Any = None
    ) -> Source:
        file = RemoteFile(self.storage, self.path(name))
        if version is not None:
            file.expect("version", version)
        return file.source(shown or public_name(name), entity, size)

    def version(self, name: str) -> object:
        return self.storage.version(self.path(name))

    def _archive_file(self, name: str) -> ArchiveFile:
        return ArchiveFile(self.storage, self.path(name))

    def open(self, name: str) -> Any:
        return RemoteFile(self.storage, self.path(name)).open()

    def open_to_seek(self, name: str) -> IO[bytes]:
        if not self.storage.has_buckets:
            return super().open_to_seek(name)
        return Reader(RemoteFile(self.storage, self.path(name)), self.storage.open(self.path(name), cache_type="none"))  # type: ignore[return-value]

    def read(self, name: str) -> bytes:
        return self.storage.read(self.path(name))

    def write(self, name: str, content: bytes, *, exclusive: bool = False) -> None:
        with self.storage.in_use():
            self._make_parents([name])
            self.fs.pipe_file(self.path(name), content, mode="create" if exclusive else "overwrite")

    def move_in(self, files: Mapping[str, str]) -> None:
        """A file may also be a `copy_source` in this store, which then makes the copy itself."""
        with self.storage.in_use():
            self._make_parents(files)
            for name, path in files.items():
                (self.fs.cp_file if is_url(path) else self.fs.put_file)(path, self.path(name))

    def rename(self, names: Mapping[str, str]) -> None:
        for old, new in names.items():
            # Another run may have been quicker.
            with suppress(FileNotFoundError), self.storage.in_use():
                self._make_parents([new])
                try:  # `fs.mv` would expand a `*` in a table's name, where it is not the store's own
                    self.fs.cp_file(self.path(old), self.path(new))
                    self.fs.rm_file(self.path(old))
                except NotImplementedError:
                    self.fs.mv(self.path(old), self.path(new))

    def copy_source(self, name: str) -> str:
        """For `move_in`: the path within `fs`, marked by its protocol as not a local one."""
        return str(self.fs.unstrip_protocol(self.path(name)))

    def download(self, name: str, local_path: str) -> None:
        with self.storage.in_use():
            self.fs.get_file(self.path(name), local_path)

    def require_bucket(self) -> None:
        self.storage.require_bucket(self._root)

    def _make_parents(self, names: Iterable[str]) -> None:
        if self.storage.has_buckets:  # it needs no folders, and `makedirs` would try to create the bucket
            return
        for parent in {name.rpartition("/")[0] for name in names}:
            self.fs.makedirs(self.path(parent), exist_ok=True)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            # Not `fs.rm`, which would expand a `*` in a table's name.
            with suppress(FileNotFoundError), self.storage.in_use():
                self.fs.rm_file(self.path(name))


def _remote_entry(name: str, info: Mapping[str, Any]) -> Entry:
    is_folder = info["type"] == "directory" or (info.get("name", "").endswith("/") and info.get("size") == 0)
    modified = next((info[key] for key in _TIME_KEYS if info.get(key)), None)
    stamp = next((f"{info.get('size')} {info[key]}" for key in CONTENT_STAMPS if info.get(key)), None)
    return Entry(name, is_folder, info.get("size"), modified, target=info.get("link_target"), stamp=stamp)
