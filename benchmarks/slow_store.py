"""`slow://`: local files, served as slowly as an object store serves each of its connections."""

import time
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem, register_implementation
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

PROTOCOL = "slow"
BYTES_PER_SECOND = 20e6
SECONDS_PER_REQUEST = 0.02


class _SlowFile(AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        with Path(self.path).open("rb") as file:
            file.seek(start)
            content = file.read(end - start)
        time.sleep(SECONDS_PER_REQUEST + len(content) / BYTES_PER_SECOND)
        return content


class SlowFileSystem(AbstractFileSystem):
    # Threads take turns at an unknown driver, so it goes by a real store's name too.
    protocol = (PROTOCOL, "abfs")
    root_marker = "/"

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return LocalFileSystem().info(self._strip_protocol(path))

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        return LocalFileSystem().ls(self._strip_protocol(path), detail)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> _SlowFile:
        return _SlowFile(self, path, mode, **options)


register_implementation(PROTOCOL, SlowFileSystem)
