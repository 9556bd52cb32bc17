"""How an fsspec URL reaches the engine, and the user, without its credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from cdm_jsonl import _native
from cdm_jsonl.extras import needs_extra

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::.*://)")
# A password may hold a bare `/`, as cloud keys often do; `host:port/` and fsspec's `::` do not start one.
_USER_INFO = re.compile(r"(?<=://)([^/:\s]*:(?!:|\d+/)\S*|[^/]*)@")
_S3 = re.compile(r"(^|::)s3a?://")
_HTTP_QUERY = re.compile(r"(https?://[^?\s]*)\?([^\s'\"]*)", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"key|secret|token|pass|auth|credential|cookie|connection_string", re.IGNORECASE)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def require_local(location: str, subject: str, kind: str) -> None:
    """ValueError for a URL, which would otherwise be written to a local folder named for its protocol."""
    if is_url(location):
        raise ValueError(f"{subject} must be a local {kind}, not {public_name(location)}")


def public_name(location: str) -> str:
    """A path or URL as it may be shown and stored: valid Unicode, with no user, password or signed query."""
    if is_url(location):
        location = _HTTP_QUERY.sub(r"\1", _USER_INFO.sub("", location))
    return os.fsencode(location).decode("utf-8", "backslashreplace")


def _secret_options(value: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_options(item, is_secret or name == "headers" or bool(_SECRET_OPTION.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_options(item, is_secret)
    elif is_secret and isinstance(value, str):
        yield value


class Redactor:
    """Takes the credentials in a URL and its options out of text that may quote them."""

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None = None) -> None:
        secrets = set(_secret_options(storage_options))
        secrets.update(user_info.split(":", 1)[-1] for user_info in _USER_INFO.findall(url))
        secrets.update(query for _, query in _HTTP_QUERY.findall(url))
        self._secrets = sorted((secrets | set(map(unquote, secrets))) - {""}, key=len, reverse=True)

    def redact(self, text: str) -> str:
        text = _HTTP_QUERY.sub(r"\1", _USER_INFO.sub("", text))
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def describe(self, error: Exception) -> str:
        """On one line, without the stack frames that dlt and Spark quote, which are the indented lines."""
        lines = [line for line in str(error).splitlines() if line[:1].strip()]
        lines = [line.removesuffix("Traceback (most recent call last):").strip() for line in lines]
        return self.redact(" ".join(filter(None, dict.fromkeys(lines))))


class Storage(Redactor):
    """The fsspec file system behind a URL: `fs`, the `root` path within it, and the URL's public `name`."""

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

    def source(self, path: str, name: str, entity: int = 0, size: int | None = None) -> _native.Source:
        """`path`, a path within `fs`, for the engine, which reads local files itself."""
        from fsspec.implementations.local import LocalFileSystem

        if isinstance(self.fs, LocalFileSystem):
            return _native.Source(public_name(name), entity, path=path, size=size)
        return _native.Source(public_name(name), entity, open=lambda: _RemoteFile(self, path), size=size)


class _RemoteFile:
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
