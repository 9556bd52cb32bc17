"""Sources that are not files with a path: an open file, a named pipe, bytes, or records in Python."""

import io
import threading
import weakref
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import IO, Any, Literal

from cdm_jsonl._native import Source, json_lines
from cdm_jsonl.files.urls import public_name

BLOCK_BYTES = 4 * 1024 * 1024
PIPE_BYTES = 64 * 1024
_RECORDS_AT_ONCE = 1000

Spooling = Literal["none", "now", "as read"]
"""When to copy a stream to disk, for several passes. A run that may stop early must not wait for its end."""


class FileObject:
    """An open file, read from where it stands. Closing it is left to whoever opened it."""

    is_one_shot = True

    def __init__(self, file: Any, name: str = "<stream>") -> None:
        if getattr(file, "closed", False):
            raise ValueError("The file object is closed")
        own_name = getattr(file, "name", None)
        self.name = public_name(own_name if isinstance(own_name, str) and own_name else name)
        self.size: int | None = None
        self.file = file
        # Text has been decoded already, and this mark overrides `encoding`.
        self._text_mark = BOM_UTF8
        self._encoded = io.BytesIO()

    @classmethod
    def from_pipe(cls, path: str) -> FileObject:
        """A named pipe, such as the shell's `<(...)`, has a path but can be read only once."""
        opened = cls(open(path, "rb", buffering=0))  # noqa: PTH123, SIM115
        weakref.finalize(opened, opened.file.close)
        return opened

    def reading(self) -> AbstractContextManager[IO[bytes]]:
        """For a caller that needs the stored bytes."""
        if isinstance(self.file, io.TextIOBase) or not hasattr(self.file, "read"):
            raise TypeError('The source must be bytes: give a path, or open the file with "rb"')
        return nullcontext(self.file)

    def read(self, size: int, /) -> bytes:
        if rest := self._encoded.read(size):
            return rest
        # An unbuffered pipe gives little at a time, and allocating a large block for each read doubles the cost.
        block: bytes | str = self.file.read(min(size, PIPE_BYTES) if isinstance(self.file, io.FileIO) else size)
        return self._start_on(block.encode(errors="surrogatepass"), size) if isinstance(block, str) else block

    def _start_on(self, text: bytes, size: int) -> bytes:
        self._encoded, self._text_mark = io.BytesIO(self._text_mark + text), b""
        return self._encoded.read(size)

    def close(self) -> None:
        """The engine closes what it has read, but this file is not the engine's."""

    def source(self, spooling: Spooling) -> Source:
        if spooling == "none":
            return Source(self.name, open=lambda: self)
        spool = _Spool(self.read)
        if spooling == "now":
            self._fill(spool)
        return Source(self.name, open=lambda: _SpoolReader(spool), size=self.size)

    def _fill(self, spool: _Spool) -> None:
        while spool.extend():
            pass
        self.size = spool.size


class InMemory(FileObject):
    is_one_shot = False

    def __init__(self, content: bytes) -> None:
        super().__init__(content, "<bytes>")
        self.size = len(content)

    def reading(self) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self.file)

    def source(self, spooling: Spooling) -> Source:
        return Source(self.name, open=lambda: io.BytesIO(self.file), size=self.size)


class Records(FileObject):
    """Dicts, each written as a line of JSON."""

    is_one_shot = False

    def __init__(self, records: Iterator[object]) -> None:
        super().__init__(records, "<records>")

    def read(self, size: int, /) -> bytes:
        return self._encoded.read(size) or self._start_on(json_lines(islice(self.file, _RECORDS_AT_ONCE)), size)

    def source(self, spooling: Spooling) -> Source:
        """They are taken on the caller's thread where possible, since a database's cursor may work on no other."""
        return super().source("now" if spooling == "none" else spooling)

    def _fill(self, spool: _Spool) -> None:
        super()._fill(spool)
        if spool.error is not None:  # the caller's own code raised it
            raise spool.error


class _Spool:
    """What a stream has given so far, in a temporary file. Each pass meets its error, if it had one."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        import tempfile

        self._read = read
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        # Two, since a pass that has ended may still be waiting for the stream.
        self._using_file, self._using_stream = threading.Lock(), threading.Lock()
        self._has_ended = False
        self.size = 0
        self.error: Exception | None = None

    def extend(self) -> bool:
        """False at the end."""
        try:
            block = b"" if self._has_ended else self._read(BLOCK_BYTES)
        except Exception as error:
            self.error, block = error, b""
        self._has_ended = True  # it stays so if the disk is full, since the block is then lost
        with self._using_file:
            self._file.seek(self.size)
            try:
                self._file.write(block)
            except OSError as error:
                self.error = error
                raise
            self.size += len(block)
        self._has_ended = not block
        return bool(block)

    def read_at(self, offset: int, size: int) -> bytes:
        if offset == self.size:
            with self._using_stream:
                if offset == self.size and not self.extend() and self.error is not None:
                    raise self.error
        with self._using_file:
            self._file.seek(offset)
            return self._file.read(size)


class _SpoolReader:
    def __init__(self, spool: _Spool) -> None:
        self._spool, self._offset = spool, 0

    def read(self, size: int, /) -> bytes:
        block = self._spool.read_at(self._offset, size)
        self._offset += len(block)
        return block

    def close(self) -> None: ...
