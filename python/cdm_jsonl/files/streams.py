"""An open file or a named pipe as a source for the engine."""

from __future__ import annotations

import io
import weakref
from contextlib import AbstractContextManager, nullcontext
from typing import IO

from cdm_jsonl._native import Source
from cdm_jsonl.files.urls import public_name

BLOCK_BYTES = 4 * 1024 * 1024
PIPE_BYTES = 64 * 1024


class FileObject:
    """An open binary file, read from where it stands. Closing it is left to whoever opened it."""

    def __init__(self, file: IO[bytes]) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError('A file object must be binary: open it with "rb", or use io.BytesIO')
        if getattr(file, "closed", False):
            raise ValueError("The file object is closed")
        own_name = getattr(file, "name", None)
        self.name = public_name(own_name if isinstance(own_name, str) and own_name else "<stream>")
        self.size: int | None = None
        self.file = file

    @classmethod
    def from_pipe(cls, path: str) -> FileObject:
        """A named pipe, such as the shell's `<(...)`, has a path but can be read only once."""
        opened = cls(open(path, "rb", buffering=0))  # noqa: PTH123, SIM115
        weakref.finalize(opened, opened.file.close)
        return opened

    def reading(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self.file)

    def read(self, size: int, /) -> bytes:
        # An unbuffered pipe gives little at a time, and allocating a large block for each read doubles the cost.
        return self.file.read(min(size, PIPE_BYTES) if isinstance(self.file, io.FileIO) else size)

    def close(self) -> None:
        """The engine closes what it has read, but this file is not the engine's."""

    def source(self, rereads: bool) -> Source:
        if not rereads:
            return Source(self.name, open=lambda: self)
        import tempfile

        spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, spool.close)
        while True:
            try:
                block = self.read(BLOCK_BYTES)
            except Exception as error:  # as in the engine, a failed read fails only its own file
                return Source(self.name, error=str(error))
            if not block:
                break
            spool.write(block)
        self.file, self.size = spool, spool.tell()
        return Source(self.name, open=self._rewound, size=self.size)

    def _rewound(self) -> FileObject:
        self.file.seek(0)
        return self
