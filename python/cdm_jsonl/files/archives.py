"""A zip or tar file as a storage."""

import os
import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from weakref import WeakValueDictionary

from cdm_jsonl.files.archive_bytes import ArchiveFile
from cdm_jsonl.files.kinds import is_archive
from cdm_jsonl.files.storage import Storage, Version
from cdm_jsonl.files.urls import Redactor, is_url, parse_url, public_name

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
        if info["type"] == "directory":
            self._folders.setdefault(info["name"], {})
        elif self._members.setdefault(info["name"], member) is not member:
            raise ValueError(f"it holds {info['name']} twice. Unpack it, and give each copy a name of its own")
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
    for member in archive.infolist():
        name = _tidy(member.filename)
        if _ZIP_ENTRY in member.orig_filename.encode() + member.extra + member.comment:
            raise ValueError("its index is damaged")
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
        if member.islnk() and _tidy(member.linkname) == name:  # how tar stores a file that it was given twice
            continue
        info = {"name": name, "type": "directory" if member.isdir() else "file", "mtime": member.mtime}
        if member.issym():
            info["link_target"] = _tidy(posixpath.join(posixpath.dirname(name), member.linkname))
        yield member, info | {"size": None if member.issym() or member.islnk() else member.size}


def is_local_folder(path: Path) -> bool:
    """Or an archive, or a path into one."""
    return path.is_dir() or any(is_archive(each.name) and each.is_file() for each in (path, *path.parents))
