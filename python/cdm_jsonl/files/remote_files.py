"""Reading a file in a storage: all of its stored bytes, from one version of it, or an error."""

import io
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cdm_jsonl._native import Source
from cdm_jsonl.files.storage import Storage, Version

CHANGED = "it changed while it was being read"

# The engine recognises these by content.
_KNOWN_ENCODINGS = ("identity", "gzip", "x-gzip", "zstd")


class RemoteFile:
    """It remembers the file as first read, and fails any later read that finds another."""

    def __init__(self, storage: Storage, path: str) -> None:
        self.storage = storage
        self.path = path
        self._seen: dict[str, object] = {}

    def source(self, name: str, entity: int = 0, size: int | None = None) -> Source:
        return Source(name, entity, open=self.open_stream, open_ranges=self.open_ranges, size=size)

    def open(self) -> Reader:
        """It can seek, where the store can."""
        file = self.storage.open(self.path)
        with self.storage.in_use():
            if self.storage.has_buckets and _is_encoded(file):
                file.close()
                # gcsfs's own cache fetches in the background, out of sight of `_refusing_excess`.
                file = self.storage.open(self.path, cache_type="readahead")
        return Reader(self, file)

    def open_stream(self) -> Reader:
        """Over HTTP, in one request: many servers cannot send a range."""
        return Reader(self, self.storage.open(self.path, block_size=0)) if self.storage.is_http else self.open()

    def open_ranges(self) -> Ranges | None:
        """None unless each read of this file is a request of its own, for stored bytes."""
        from fsspec.spec import AbstractBufferedFile

        # Many web servers cannot send a range, FTP starts a transfer for each, and a cache must see the reads.
        if self.storage.is_http or self.storage.is_cache or "ftp" in self.storage.protocols:
            return None
        file = self.storage.open(self.path)
        with self.storage.in_use():
            if not isinstance(file, AbstractBufferedFile) or _is_encoded(file):
                file.close()
                return None
        return Ranges(self, file)

    def expect(self, what: str, value: object) -> None:
        if self._seen.setdefault(what, value) != value:
            raise OSError(CHANGED)

    def refuse_stale_copy(self, cached: Any) -> None:
        """A cache gives the version that it holds, which will not do for a reader that was told of another."""
        version = self._seen.get("version")
        if isinstance(version, Version) and version.size is not None:
            with self.storage.in_use():
                size = cached.seek(0, io.SEEK_END)
                cached.seek(0)
            if size != version.size:
                raise OSError("it has changed since it was cached. Clear the cache, or leave it out of the URL")

    def expect_same_version(self) -> None:
        self.expect("version", self.storage.version(self.path))


def _is_encoded(file: Any) -> bool:
    """A store may decode such an object as it sends it, and then ignores ranges."""
    return not {"ContentEncoding", "contentEncoding"}.isdisjoint(getattr(file, "details", ()))


class Reader(io.RawIOBase):
    """An open file that threads can use beside others of its storage. Read from start to end, it is checked whole."""

    def __init__(self, remote: RemoteFile, file: Any) -> None:
        from fsspec.spec import AbstractBufferedFile

        self._remote, self._storage, self._file = remote, remote.storage, file
        self._position = 0
        self._checksum: int | None = 0
        self._size: int | None = None
        # One response is one version, and a cache gives the version that it holds.
        response = getattr(file, "r", None) if self._storage.is_http else None
        self._may_change = response is None and not self._storage.is_cache
        is_buffered = isinstance(file, AbstractBufferedFile)
        if response is not None:
            self._size = self._size_of_response(response.headers)
        elif "s3" in self._storage.protocols:  # s3fs asks for each block of the version that it opened
            remote.expect("version", Version.of(file.details))
            self._size, self._may_change = file.size, False
        elif self._may_change:
            version = self._storage.version(remote.path)
            remote.expect("version", version)
            self._size = file.size if is_buffered and version.size is None else version.size
        elif self._storage.is_cache:
            remote.refuse_stale_copy(file)
        if is_buffered and response is None:
            file.cache.fetcher = _refusing_excess(file.cache.fetcher)

    def _size_of_response(self, headers: Any) -> int | None:
        """aiohttp notices a cut, unless the response ends only by closing its connection."""
        encoding = headers.get("Content-Encoding", "").lower() or "identity"
        if encoding not in _KNOWN_ENCODINGS:
            raise OSError(f"the server sends it with Content-Encoding: {encoding}. Download it and unpack it first")
        if "Content-Length" in headers or "Transfer-Encoding" in headers or encoding != "identity":
            return None
        return self._storage.version(self._remote.path).size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        before = self._position
        with self._storage.in_use():
            self._resume()
            self._file.seek(offset, whence)
            self._position = int(self._file.tell())
        if self._position != before:
            self._checksum = None
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(2**22), b""))
        with self._storage.in_use():
            self._resume()
            block = bytes(self._file.read(size))
        self._position += len(block)
        if self._checksum is not None:
            self._checksum = zlib.crc32(block, self._checksum)
        if size and not block:
            self._check_end()
        return block

    def readinto(self, buffer: Any, /) -> int:
        block = self.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def _resume(self) -> None:
        """Some drivers give one file object to all who open a path."""
        if not self._storage.is_thread_safe and self.seekable() and self._file.tell() != self._position:
            self._file.seek(self._position)

    def _check_end(self) -> None:
        if self._may_change:
            self._remote.expect_same_version()
        if self._size is not None and self._position < self._size:
            raise OSError(f"it ended after {self._position:,} of its {self._size:,} bytes")
        if self._checksum is not None:  # many stores have no versions, or only the second of the last change
            self._remote.expect("content", (self._position, self._checksum))

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._storage.in_use():
                self._file.close()


def _refusing_excess(fetch: Callable[[int, int], bytes]) -> Callable[[int, int], bytes]:
    """fsspec would cut a decoded object down to its stored size."""

    def checked(start: int, end: int) -> bytes:
        block = fetch(start, end)
        if len(block) > end - start + 1:  # some drivers take `end` as the last byte
            raise OSError("the store sent more than it holds, as if it undid a Content-Encoding. Download it first")
        return block

    return checked


class Ranges:
    """A file whose ranges several threads read at once, each through a handle of its own."""

    def __init__(self, remote: RemoteFile, first: Any) -> None:
        self._remote, self._storage = remote, remote.storage
        self._idle = [_without_cache(first)]
        self.size: int = first.size
        remote.expect("version", self._storage.version_from(remote.path, first.details))

    def read_range(self, start: int, length: int, /) -> bytes:
        try:
            file = self._idle.pop()
        except IndexError:
            file = _without_cache(self._storage.open(self._remote.path))
        try:
            with self._storage.in_use():
                file.seek(start)
                block: bytes = file.read(length)
        finally:
            self._idle.append(file)
        self._remote.expect_same_version()  # afterwards, or the ranges could come from two versions
        return block

    def close(self) -> None:
        for file in self._idle:
            with suppress(OSError), self._storage.in_use():  # everything wanted has been read, or has failed already
                file.close()


def _without_cache(file: Any) -> Any:
    """Reading ahead would fetch the next range too, which another thread is fetching."""
    from fsspec.caching import BaseCache

    file.cache = BaseCache(file.blocksize, _refusing_excess(file.cache.fetcher), file.size)
    return file
