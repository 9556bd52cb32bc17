"""A file that a run is to write, and the one guard against destroying what is there."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from cdm_jsonl.files.archives import Archive
from cdm_jsonl.files.disk import user_path
from cdm_jsonl.files.folders import Folder, LocalFolder, RemoteFolder
from cdm_jsonl.files.kinds import is_json_lines
from cdm_jsonl.files.opening import open_storage
from cdm_jsonl.files.urls import is_url, public_name, require_local


class FileKind(NamedTuple):
    """What an earlier run may have left under an output's name."""

    description: str
    matches: Callable[[IO[bytes]], object]


ANY_LINES = FileKind("JSON Lines", lambda _: True)
"""Lines that a run wrote cannot be told from any others."""


def side_table(description: str, columns: list[str]) -> FileKind:
    """Parquet that starts with a side table's three columns, and then these."""
    wanted = ["table_name", "source_file", "line_no", *columns]

    def matches(file: IO[bytes]) -> bool:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            return bool(pq.read_schema(file).names[: len(wanted)] == wanted)
        except pa.ArrowInvalid, OSError:
            return False

    return FileKind(description, matches)


class Output(NamedTuple):
    folder: Folder
    name: str
    kind: FileKind | None = None
    """If given, a file of any other kind is not replaced."""

    @classmethod
    def local(cls, location: str | os.PathLike[str], kind: FileKind | None = None) -> Output:
        require_local(os.fspath(location), "The output", "file")
        path = user_path(location)
        return cls(LocalFolder(path.parent), path.name, kind)

    @classmethod
    def anywhere(cls, location: str, storage_options: Mapping[str, Any] | None) -> Output:
        """At a path or a URL."""
        if not is_url(location):
            return cls.local(location)
        storage, path = open_storage(location, storage_options)
        if storage is None:
            return cls.local(path)
        if storage.is_http or isinstance(storage, Archive):
            raise ValueError(f"{public_name(location)} cannot be written: give a path, or the URL of a store")
        parent, _, name = path.rpartition("/")
        folder = RemoteFolder(storage, parent or ("/" if path.startswith("/") else ""))
        folder.require_bucket()
        return cls(folder, name)

    @property
    def location(self) -> str:
        return f"{self.folder.location}/{public_name(self.name)}".removeprefix("./") or "."

    def refuse_to_overwrite(self, *, inputs: Iterable[str] = (), apart_from: Iterable[str] = ()) -> None:
        """FileExistsError unless the name is free, or holds what an earlier run could have written.

        `inputs` are the paths and URLs of the files that the run reads. `apart_from` is as for `refuse_overlap`.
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
        if self._is_among(inputs, entry.inode):
            raise FileExistsError(f"{self.location} is an input, so it cannot be written")
        if self.kind is ANY_LINES:
            return
        if self.kind is not None and entry.size:
            with self.folder.open_to_seek(self.name) as file:
                if self.kind.matches(file):
                    return
        if is_json_lines(_canonical(self.location).split("/")[-2]):  # as after a forgotten value: `-o *.jsonl`
            raise FileExistsError(f"{self.location} looks like data, so it is not overwritten")
        if self.kind is not None and entry.size:
            advice = "Move it away, or choose another output."
            raise FileExistsError(f"{self.location} is not {self.kind.description}, so it is not overwritten. {advice}")

    def _is_among(self, locations: Iterable[str], inode: tuple[int, int] | None) -> bool:
        if isinstance(self.folder, RemoteFolder):
            return self.folder.storage.url(self.folder.path(self.name)) in locations
        if inode is None:  # as on Windows
            return _canonical(self.location) in map(_canonical, locations)
        return inode in map(_inode, locations)

    def write(self, content: bytes) -> None:
        """A local file is written in place if a rename would break a link, such as /dev/stdout, or defy permissions."""
        path = Path(self.folder.path(self.name))
        is_plain = path.is_file() and os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        if path.is_symlink() or (path.exists() and not is_plain):
            path.write_bytes(content)
        else:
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
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino
