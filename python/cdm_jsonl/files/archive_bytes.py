"""The bytes of a zip or tar file, in a form that its members can be read from in any order."""

from __future__ import annotations

import io
import os
import shutil
import weakref
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from cdm_jsonl.files.disk import local_version
from cdm_jsonl.files.remote_files import CHANGED, RemoteFile
from cdm_jsonl.files.storage import Storage, Version

if TYPE_CHECKING:
    from cdm_jsonl._native import Ranges

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd", b"P*M\x18": "zstd"}
_BLOCK_BYTES = 2**20


class ArchiveFile(NamedTuple):
    storage: Storage | None
    """None on a local disk."""
    path: str

    @property
    def identity(self) -> object:
        return (self.storage.identity, self.path) if self.storage else os.path.realpath(self.path)

    def version(self) -> Version:
        if self.storage:
            return self.storage.version(self.path)
        stamp = local_version(self.path)
        return Version(stamp[0], stamp)

    def open(self, is_zip: bool) -> IO[bytes]:
        """Going back in a compressed stream means starting it again, so it is copied out, and so checked, once."""
        if self.storage is None:
            file = io.BufferedReader(_RangeReader(_LocalRanges(self.path)))
            return _copy_out(file) if _codec(file) else file
        remote = RemoteFile(self.storage, self.path)
        # A zip file has an index, so only the members that are read need be fetched.
        if is_zip and (ranges := remote.open_ranges()):
            return io.BufferedReader(_RangeReader(ranges), _BLOCK_BYTES // 4)
        return _copy_out(io.BufferedReader(remote.open_stream(), _BLOCK_BYTES))


def _codec(file: io.BufferedReader[Any]) -> str | None:
    head = file.peek()
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


def _decompressed(file: io.BufferedReader[Any]) -> Any:
    codec = _codec(file)
    return import_module(f"compression.{codec}").open(file) if codec else file


def _copy_out(file: io.BufferedReader[Any]) -> IO[bytes]:
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="cdm_jsonl-")
    try:
        with file, os.fdopen(descriptor, "wb") as copy, _decompressed(file) as content:
            shutil.copyfileobj(content, copy, _BLOCK_BYTES)
        ranges = _LocalRanges(path)
    except BaseException:
        Path(path).unlink()
        raise
    weakref.finalize(ranges, _remove_copy, path, os.getpid())
    return io.BufferedReader(_RangeReader(ranges))


def _remove_copy(path: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        with suppress(OSError):
            Path(path).unlink()


class _LocalRanges:
    """It holds no descriptor between reads, since a run may list thousands of archives."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._version = local_version(path)
        self.size = self._version[0]

    def read_range(self, start: int, length: int, /) -> bytes:
        with self._path.open("rb", buffering=0) as file:
            file.seek(start)
            block = file.read(length)
            if local_version(file.fileno()) != self._version:
                raise OSError(CHANGED)
        return block

    def close(self) -> None:
        """Nothing is open."""


class _RangeReader(io.RawIOBase):
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._ranges.size)[whence]
        if position < 0:
            raise OSError("it points to a place before its start")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        length = min(len(buffer), self._ranges.size - self._position)
        block = self._ranges.read_range(self._position, length) if length > 0 else b""
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)

    def close(self) -> None:
        super().close()
        self._ranges.close()
