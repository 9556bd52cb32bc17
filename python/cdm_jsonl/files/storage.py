"""The fsspec file system behind a URL, whose errors never show its credentials."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from cdm_jsonl.errors import needs_extra
from cdm_jsonl.files.urls import Redactor, public_name

_VERSION_KEYS = ("size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime")
_S3 = re.compile(r"(^|::)s3a?://")


class Storage(Redactor):
    """Has the file system as `fs`, the URL's path within it as `root`, and the URL's public `name`."""

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None = None) -> None:
        import fsspec

        super().__init__(url, storage_options)
        self.name = public_name(url)
        if _S3.search(url):
            with needs_extra("s3", self.name):
                import_module("s3fs")
        self.is_http = url.startswith(("http://", "https://"))
        options = dict(storage_options or {})
        try:
            if self.is_http:  # by default aiohttp ends any download after five minutes, stalled or not
                timeout = import_module("aiohttp").ClientTimeout(connect=300, sock_read=300)
                options["client_kwargs"] = {"timeout": timeout, **options.get("client_kwargs", {})}
            self.fs, self.root = fsspec.core.url_to_fs(url, **options)
            self.fs.invalidate_cache()  # fsspec keeps listings for the life of the process
        except ImportError as error:
            raise ImportError(f"Cannot open {self.name}: {error}") from None
        except Exception as error:
            raise ValueError(self.redact(f"Cannot open {self.name}: {error}")) from None

    @contextmanager
    def redacted_errors(self) -> Iterator[None]:
        """Turn whatever the file system raises into an OSError that is fit to show."""
        try:
            yield
        except Exception as error:
            kinds = (FileNotFoundError, FileExistsError, PermissionError)
            kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
            # `from None`, because the original and its causes may quote the credentials.
            raise kind(self.redact(f"{type(error).__name__}: {error}")) from None

    def open(self, path: str, **options: Any) -> Any:
        """The stored bytes of `path`, a path within `fs`."""
        with self.redacted_errors():
            self.fs.invalidate_cache(path)  # a size from an old listing could cut the file short
            return self.fs.open(path, "rb", **options)


class RemoteFile:
    """The engine stores the text of a failed read in `_rejected`, so it must be redacted first."""

    def __init__(self, storage: Storage, path: str) -> None:
        self._storage = storage
        # Over HTTP, in one request: many servers cannot send a range.
        self._file = storage.open(path, block_size=0) if storage.is_http else storage.open(path)

    def read(self, size: int, /) -> bytes:
        with self._storage.redacted_errors():
            block: bytes = self._file.read(size)
            return block

    def close(self) -> None:
        with self._storage.redacted_errors():
            self._file.close()


class RemoteRanges:
    """A file whose ranges several threads read at once, each through a handle of its own."""

    def __init__(self, storage: Storage, path: str, first: Any) -> None:
        self._storage = storage
        self._path = path
        self._version = _version(first.details)
        self._idle = [first]
        self.size: int = first.size

    @classmethod
    def open(cls, storage: Storage, path: str) -> "RemoteRanges | None":
        """None unless each read of this file is a request of its own, for stored bytes."""
        from fsspec.implementations.cached import CachingFileSystem
        from fsspec.spec import AbstractBufferedFile

        # Many web servers cannot send a range, and a cache must see the reads.
        if storage.is_http or isinstance(storage.fs, CachingFileSystem):
            return None
        file = storage.open(path)
        with storage.redacted_errors():
            # FTP has one connection for all its files. A store that decodes an object as it sends it ignores ranges.
            if (
                isinstance(file, AbstractBufferedFile)
                and not {"ftp", "http"} & {*_protocols(file.fs)}
                and not {"ContentEncoding", "contentEncoding"} & set(file.details)
            ):
                return cls(storage, path, _without_cache(file))
            file.close()
        return None

    def read_range(self, start: int, length: int, /) -> bytes:
        try:
            file = self._idle.pop()
        except IndexError:
            file = _without_cache(self._storage.open(self._path))
        try:
            with self._storage.redacted_errors():
                file.seek(start)
                block: bytes = file.read(length)
                # Afresh and afterwards, or the ranges could come from two versions.
                self._storage.fs.invalidate_cache(self._path)
                is_same = _version(self._storage.fs.info(self._path)) == self._version
        finally:
            self._idle.append(file)
        if not is_same:
            raise OSError("it changed while it was being read")
        return block

    def close(self) -> None:
        for file in self._idle:
            with suppress(Exception):  # everything wanted has been read, or has failed already
                file.close()


def _protocols(fs: Any) -> list[str]:
    return [fs.protocol] if isinstance(fs.protocol, str) else list(fs.protocol)


def _version(details: Mapping[str, Any]) -> list[object]:
    return [details.get(key) for key in _VERSION_KEYS]


def _without_cache(file: Any) -> Any:
    """Reading ahead would fetch the next range too, which another thread is fetching."""
    from fsspec.caching import BaseCache

    file.cache = BaseCache(file.blocksize, file.cache.fetcher, file.size)
    return file
