"""A zip or tar file as a storage, and the storage that a path or URL leads into."""

from __future__ import annotations

import os
import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any
from weakref import WeakValueDictionary

from cdm_jsonl.files.archive_bytes import ArchiveFile
from cdm_jsonl.files.disk import absolute_path
from cdm_jsonl.files.kinds import is_archive, may_hold_archive
from cdm_jsonl.files.storage import Storage, Version
from cdm_jsonl.files.urls import ARCHIVE_PROTOCOLS, Redactor, is_url, local_path, parse_url, public_name

_TAR_BLOCK = 512
_ZIP_ENTRY = b"PK\x01\x02"

# Opening one may mean downloading or decompressing it, so all who use one version at a time share the work.
_in_use: WeakValueDictionary[object, Archive] = WeakValueDictionary()


class ArchiveError(OSError):
    """An archive that exists, but cannot be read to its end."""


class Archive(Storage):
    """fsspec opens it. It has an index of its own, since fsspec goes through every member to list or open any."""

    @classmethod
    def named(cls, file: ArchiveFile, name: str) -> Archive:
        """Its members are shown as if it were a folder of that public name."""
        head, *others = map(str, parse_url(name)) if is_url(name) else [name]
        while others and "://" not in head:
            head += f"::{others.pop(0)}"
        protocol = "zip" if head.lower().endswith(".zip") else "tar"
        return cls.of(file, protocol, f"{head}/", "".join(f"::{link}" for link in others))

    @classmethod
    def of(cls, file: ArchiveFile, protocol: str, head: str, tail: str) -> Archive:
        """A member's public URL is its name between `head` and `tail`."""
        version = file.version()
        key = (os.getpid(), file.identity, version, head, tail)
        archive = _in_use.get(key) if version.stamp else None
        if archive is None:
            archive = _in_use[key] = cls(file, protocol, head, tail)
        return archive

    def __init__(self, file: ArchiveFile, protocol: str, head: str, tail: str) -> None:
        import fsspec

        Redactor.__init__(self)
        self.file, self.identity, self.root = file, file.identity, ""
        self.options = file.storage.options if file.storage else None
        self._protocol, self._scheme, self._head, self._tail, self._base = protocol, head, head, tail, ""
        self._lock = threading.RLock()
        self._members: dict[str, Any] = {}
        self._folders: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict, {"": {}})
        try:
            content = file.open(protocol == "zip")
            self.fs = fsspec.filesystem(protocol, fo=content)
            members = _zip_members(self.fs.zip) if protocol == "zip" else _tar_members(self.fs.tar, content)
            for member, info in members:
                self._add(member, info)
        except Exception as error:
            name = tail.removeprefix("::") if head.endswith("://") else self.url("")
            raise ArchiveError(f"Cannot read {name} as a {protocol} archive: {self.redact(str(error))}") from None

    def _add(self, member: Any, info: dict[str, Any]) -> None:
        self._members[info["name"]] = member
        if info["type"] == "directory":
            self._folders.setdefault(info["name"], {})
        while info["name"]:
            parent = posixpath.dirname(info["name"])
            self._folders[parent][info["name"]] = info
            info = {"name": parent, "type": "directory", "size": 0}

    def redact(self, text: str) -> str:
        return self.file.storage.redact(text) if self.file.storage else text

    def afresh(self) -> Archive:
        return Archive.of(self.file, self._protocol, self._head, self._tail)

    def info(self, path: str) -> dict[str, Any]:
        path = _tidy(path)
        if path in self._folders:
            return {"name": path, "type": "directory", "size": 0}
        if path not in self._members:
            raise FileNotFoundError(f"the archive has no {public_name(path)}")
        return self._folders[posixpath.dirname(path)][path]

    def listing(self, path: str) -> list[dict[str, Any]]:
        info = self.info(path)
        return list(self._folders[info["name"]].values()) if info["type"] == "directory" else []

    def version(self, path: str) -> Version:
        """Any read fails once the archive itself has changed."""
        return Version(self.info(path)["size"], None)

    def open(self, path: str, **options: Any) -> Any:
        member = self._members.get(self.info(path)["name"])
        with self.in_use():
            file = self.fs.zip.open(member) if self._protocol == "zip" else self.fs.tar.extractfile(member)
        if file is None:
            raise OSError("it is not a regular file")
        return file

    def read(self, path: str) -> bytes:
        file = self.open(path)
        with self.in_use(), file:
            return bytes(file.read())

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive.of, (self.file, self._protocol, self._head, self._tail)


def _tidy(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


def _zip_members(archive: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each member has a checksum, but the index has none, and zipfile takes the last index that it can find."""
    if min((member.header_offset for member in archive.infolist()), default=archive.start_dir) != 0:
        raise ValueError("its index does not cover all of it")
    names = set()
    for member in archive.infolist():
        name = _tidy(member.filename)
        if _ZIP_ENTRY in member.orig_filename.encode() + member.extra + member.comment:
            raise ValueError("its index is damaged")
        if name in names and not member.is_dir():
            raise ValueError(f"it holds {name} twice. Unpack it, and give each copy a name of its own")
        names.add(name)
        info = {"name": name, "type": "directory" if member.is_dir() else "file", "size": member.file_size}
        yield member, info | {"mtime": time.mktime((*member.date_time, 0, 0, -1))}


def _tar_members(archive: Any, content: IO[bytes]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """tarfile takes a header that is missing or damaged for the end of the archive."""
    members = archive.getmembers()
    content.seek(archive.offset)
    has_end = content.read(_TAR_BLOCK) == bytes(_TAR_BLOCK)
    if not has_end or any(block.strip(b"\0") for block in iter(lambda: content.read(2**20), b"")):
        raise ValueError("it is truncated or damaged, or other data follows its end")
    for member in members:
        name = _tidy(member.name)
        info = {"name": name, "type": "directory" if member.isdir() else "file", "mtime": member.mtime}
        if member.issym():
            info["link_target"] = _tidy(posixpath.join(posixpath.dirname(name), member.linkname))
        yield member, info | {"size": None if member.issym() or member.islnk() else member.size}


def open_storage(location: str, storage_options: Mapping[str, Any] | None) -> tuple[Storage | None, str]:
    """The storage of a path, URL or glob, or None for the local disk, and its path there. It enters an archive."""
    storage, path = _open_chain(location, storage_options or {})
    if not may_hold_archive(path):
        return storage, path
    is_http = storage is not None and storage.is_http
    steps = (path.partition("?")[0] if is_http else path).split("/")
    # Over HTTP only the whole URL counts, since a server may answer for any part of it.
    for count in range(len(steps) if is_http else 1, len(steps) + 1):
        outer, inner = path if is_http else "/".join(steps[:count]), "/".join(steps[count:])
        if is_archive(steps[count - 1]) and _is_file(storage, outer):
            file = ArchiveFile(storage, outer if storage else absolute_path(outer))
            name = storage.url(outer) if storage else Path(file.path).as_uri() if is_url(location) else outer
            return Archive.named(file, public_name(name)), inner
    return storage, path


def is_local_folder(path: Path) -> bool:
    """Or an archive, or a path into one."""
    return path.is_dir() or any(is_archive(each.name) and each.is_file() for each in (path, *path.parents))


def _is_file(storage: Storage | None, path: str) -> bool:
    if storage is None:
        return os.path.isfile(path)  # noqa: PTH113 (never raises)
    if storage.is_http and "*" in path.partition("?")[0]:
        return False
    try:
        return bool(storage.info(path)["type"] == "file")
    except OSError:  # looking the whole path up will report the reason
        return False


def _open_chain(location: str, options: Mapping[str, Any]) -> tuple[Storage | None, str]:
    """Takes fsspec's `zip://member::archive` apart, so that it is checked and read as any other archive is."""
    if (path := local_path(location)) is not None:
        return None, os.path.expanduser(path).replace(os.sep, "/")  # noqa: PTH111
    first, *others = parse_url(location)
    own = {**options.get(first.protocol, {}), **options} if first.protocol in ARCHIVE_PROTOCOLS else {}
    outer = "::".join(map(str, others)) or own.get("fo")
    if first.protocol not in ARCHIVE_PROTOCOLS or not isinstance(outer, str):
        storage = Storage(location, options)
        return storage, storage.root
    if own.get("target_protocol") and not is_url(outer):
        outer = f"{own['target_protocol']}://{outer}"
    outer_options = {link.protocol: options[link.protocol] for link in others if link.protocol in options}
    outer_storage, path = _open_chain(outer, outer_options | (own.get("target_options") or {}))
    file = ArchiveFile(outer_storage, path if outer_storage else absolute_path(path))
    archive = Archive.of(file, first.protocol, f"{first.protocol}://", f"::{public_name(outer)}")
    return archive, first.path.lstrip("/") if first.scheme else ""
