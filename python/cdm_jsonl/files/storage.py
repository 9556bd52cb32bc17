"""The fsspec file system behind a URL, whose errors never show its credentials."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from cdm_jsonl.errors import needs_extra
from cdm_jsonl.files.urls import Redactor, public_name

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
