"""A file that a run is to write, and the one guard against destroying what is there."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from cdm_jsonl.files.disk import user_path
from cdm_jsonl.files.folders import Folder, LocalFolder
from cdm_jsonl.files.kinds import is_json_lines
from cdm_jsonl.files.urls import is_url, public_name, require_local


class FileKind(NamedTuple):
    """What an earlier run may have left under an output's name."""

    description: str
    matches: Callable[[IO[bytes]], object]


def parquet_with(description: str, columns: Iterable[str]) -> FileKind:
    def matches(file: IO[bytes]) -> bool:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            return set(columns) <= set(pq.read_schema(file).names)
        except (pa.ArrowInvalid, OSError):
            return False

    return FileKind(description, matches)


class Output(NamedTuple):
    folder: Folder
    name: str
    kind: FileKind | None = None
    """If given, a file of any other kind is not replaced."""

    @classmethod
    def local(cls, location: str | os.PathLike[str], kind: FileKind | None = None) -> Output:
        """A link stays, and the file that it leads to is written."""
        require_local(os.fspath(location), "The output", "file")
        path = user_path(location)
        if path.is_symlink() and (path.is_file() or not path.exists()):
            path = path.resolve()
        return cls(LocalFolder(path.parent), path.name, kind)

    @property
    def location(self) -> str:
        return f"{self.folder.location}/{public_name(self.name)}".removeprefix("./")

    def refuse_to_overwrite(self, *, inputs: Iterable[str] = (), apart_from: Iterable[str] = ()) -> None:
        """FileExistsError unless the name is free, or holds what an earlier run could have written.

        `inputs` are the local files that the run reads. `apart_from` is as for `refuse_overlap`.
        """
        refuse_overlap(self.location, apart_from)
        try:
            entry = self.folder.entry(self.name)
        except FileNotFoundError:
            return
        if entry.is_folder:
            raise FileExistsError(f"{self.location} is a folder, not a file")
        if entry.is_pipe:
            return
        if entry.inode is not None and entry.inode in map(_inode, inputs):
            raise FileExistsError(f"{self.location} is an input, so it cannot be written")
        if is_json_lines(self.name):  # as after a forgotten value: `-o *.jsonl`
            raise FileExistsError(f"{self.location} looks like data, so it is not overwritten")
        if self.kind is not None and entry.size:
            with self.folder.open(self.name) as file:
                if not self.kind.matches(file):
                    raise FileExistsError(
                        f"{self.location} is not {self.kind.description}, so it is not overwritten. "
                        "Move it away, or choose another output."
                    )

    def write(self, content: bytes) -> None:
        with suppress(FileNotFoundError):
            if self.folder.entry(self.name).is_pipe:  # such as /dev/stdout, which a rename would replace
                Path(self.folder.path(self.name)).write_bytes(content)
                return
        self.folder.write(self.name, content)


def refuse_overlap(output: str, others: Iterable[str]) -> None:
    """FileExistsError if the output is one of these paths or URLs, lies in one, or holds one. None need exist."""
    own = _canonical(output)
    for other in others:
        if own.startswith(_canonical(other)) or _canonical(other).startswith(own):
            raise FileExistsError(
                f"The output {public_name(output)} and {public_name(other)}, which the run also uses, overlap. "
                "Choose an output apart from the inputs and the other outputs."
            )


def _canonical(location: str) -> str:
    return (public_name(location) if is_url(location) else os.path.realpath(location)).rstrip("/") + "/"


def _inode(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (once for each input file)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
