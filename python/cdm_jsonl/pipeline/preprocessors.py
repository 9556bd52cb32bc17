"""File pre-processors: the item that they are given, and the MD5 check.

This module can itself be the `preprocessors_module`.
"""

import gzip
import io
import mimetypes
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

from cdm_jsonl._native import Source, digest
from cdm_jsonl.files.folders import Folder, RemoteFolder
from cdm_jsonl.files.opening import open_storage
from cdm_jsonl.files.remote_files import RemoteFile
from cdm_jsonl.files.storage import Storage
from cdm_jsonl.files.urls import local_path, public_name
from cdm_jsonl.pipeline.discovery import InputFile

_DIGEST = r"([0-9a-fA-F]{32})"
_SIDECAR_LINE = re.compile(rf"MD5\s*\(.*\)\s*=\s*{_DIGEST}|\\?{_DIGEST}(?:\s.*)?")


class FilePreprocessError(Exception):
    """A file that must not be read."""


class FileItem(dict[str, Any]):
    """One input file, with the keys and methods of dlt's `FileItemDict`.

    To have something else read in its place, set `file_url`, or set `file_content` to the bytes.
    """

    def __init__(self, mapping: Mapping[str, Any], *, storage: Storage | None = None) -> None:
        super().__init__(mapping)
        self.storage = storage

    @classmethod
    def describe(cls, input_folder: Folder, file: InputFile) -> FileItem:
        folder, name_in_folder = file.place(input_folder)
        name = file.relative_path.rpartition("/")[2]
        mime_type, encoding = _guess_type(name.partition(".")[2])
        keys = {
            "file_name": name,
            "relative_path": file.relative_path,
            "file_url": folder.url(name_in_folder),
            "mime_type": mime_type or f"application/{name.rpartition('.')[2] if '.' in name else 'octet-stream'}",
            "modification_date": _as_utc(file.modified),
            "size_in_bytes": file.size,
        }
        storage = folder.storage if isinstance(folder, RemoteFolder) else None
        return cls(keys | {"encoding": encoding} if encoding else keys, storage=storage)

    @property
    def fsspec(self) -> Any:
        import fsspec

        storage, _ = _locate(self)
        return storage.fs if storage else fsspec.filesystem("file")

    @property
    def local_file_path(self) -> str:
        storage, path = _locate(self)
        if storage is not None:
            raise ValueError(f"{public_name(self['file_url'])} is not a local file")
        return path

    def open(self, mode: str = "rb", compression: Literal["auto", "disable", "enable"] = "auto", **options: Any) -> Any:
        """`auto` decompresses a file whose `encoding` is gzip. `options` are those of text mode."""
        if compression not in {"auto", "disable", "enable"}:
            raise ValueError(f"compression must be auto, disable or enable, not {compression!r}")
        inflates = compression == "enable" or (compression == "auto" and self.get("encoding") == "gzip")
        if "file_content" in self:
            file = io.BytesIO(gzip.decompress(self["file_content"]) if inflates else self["file_content"])
            return file if "b" in mode else io.TextIOWrapper(file, **options)
        storage, path = _locate(self)
        if storage is None or "r" not in mode:
            return self.fsspec.open(path, mode.replace("t", ""), compression="gzip" if inflates else None, **options)
        stored = io.BufferedReader(RemoteFile(storage, path).open())
        content = gzip.GzipFile(fileobj=stored) if inflates else stored
        return content if "b" in mode else io.TextIOWrapper(content, **options)

    def read_bytes(self) -> bytes:
        """The stored bytes, still compressed."""
        with self.open("rb", compression="disable") as file:
            content: bytes = file.read()
            return content


FilePreprocessFn = Callable[[FileItem], Mapping[str, Any] | None]


def _locate(item: Mapping[str, Any]) -> tuple[Storage | None, str]:
    """`file_url` has no credentials, so the storage that it came from is asked what it stands for."""
    url, storage = item["file_url"], getattr(item, "storage", None)
    if storage is not None and (path := storage.path_of(url)) is not None:
        return storage, path
    if (path := local_path(url)) is not None:
        return None, path
    return open_storage(url, storage.options if storage else None)


@lru_cache
def _guess_type(suffixes: str) -> tuple[str | None, str | None]:
    return mimetypes.guess_type(f"file.{suffixes}", strict=False)


def _as_utc(moment: Any) -> datetime | None:
    if isinstance(moment, int | float):
        return datetime.fromtimestamp(moment, UTC)
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return moment.astimezone(UTC) if isinstance(moment, datetime) else None


def item_source(item: Any, entity: int = 0) -> Source:
    """The stored bytes of our item, or of any other that has `open`, for the engine."""
    name = public_name(item["relative_path"])
    if type(item) is FileItem and "file_content" not in item:
        storage, path = _locate(item)
        return RemoteFile(storage, path).source(name, entity) if storage else Source(name, entity, path=path)
    return Source(name, entity, open=lambda: item.open("rb", compression="disable"))


def parse_md5_sidecar(content: str, source_file: str) -> str:
    """The lower-case digest on a sidecar's first line that is not blank."""
    line = next(filter(None, map(str.strip, content.splitlines())), None)
    if line is None:
        raise FilePreprocessError(f"Empty MD5 sidecar file for {source_file}")
    if (match := _SIDECAR_LINE.fullmatch(line)) is None:
        raise FilePreprocessError(f"Invalid MD5 sidecar content for {source_file}: {line[:1000]!r}")
    return (match[1] or match[2]).lower()


def validate_md5_sidecar(item: FileItem) -> FileItem:
    """Fail a file unless its stored bytes have the digest in `<file>.md5`."""
    return check_md5(item, item_source(item))


def check_md5(item: FileItem, source: Source) -> FileItem:
    name = item["relative_path"]
    # Another library's item knows its own file system.
    storage, path = _locate(item) if isinstance(item, FileItem) else (None, local_path(item["file_url"]))
    sidecar = storage.url(f"{path}.md5") if storage else public_name(f"{path or item['file_url']}.md5")
    try:
        if storage is not None:
            content = storage.read(f"{path}.md5")
        elif path is not None:
            with open(f"{path}.md5", "rb", buffering=0) as file:  # noqa: PTH123
                content = file.read()
        else:
            content = item.fsspec.cat_file(f"{item['file_url']}.md5")
        # Windows PowerShell redirects output as UTF-16.
        text = content.decode("utf-16" if content[:2] in {b"\xff\xfe", b"\xfe\xff"} else "utf-8-sig")
    except FileNotFoundError:
        raise FilePreprocessError(f"Missing MD5 sidecar file for {name}: {sidecar}") from None
    except (OSError, UnicodeDecodeError) as error:
        raise FilePreprocessError(f"Failed to read MD5 sidecar file for {name}: {error}") from None
    expected = parse_md5_sidecar(text, name)
    actual = digest(source, "md5")
    if actual != expected:
        raise FilePreprocessError(f"MD5 mismatch for {name}: expected {expected}, got {actual}")
    return item


FILE_PREPROCESSORS: tuple[FilePreprocessFn, ...] = (validate_md5_sidecar,)
