"""File pre-processors: the item that they are given, and the MD5 check.

This module can itself be the `preprocessors_module`.
"""

from __future__ import annotations

import gzip
import io
import mimetypes
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

from cdm_jsonl._native import Source, digest
from cdm_jsonl.files.folders import Folder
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

    def __init__(self, mapping: Mapping[str, Any], fsspec: Any = None) -> None:
        super().__init__(mapping)
        self._remote_fs = fsspec

    @classmethod
    def describe(cls, folder: Folder, file: InputFile) -> FileItem:
        name = file.relative_path.rpartition("/")[2]
        mime_type, encoding = _guess_type(name.partition(".")[2])
        keys = {
            "file_name": name,
            "relative_path": file.relative_path,
            "file_url": folder.url(file.relative_path),
            "mime_type": mime_type or f"application/{name.rpartition('.')[2] if '.' in name else 'octet-stream'}",
            "modification_date": _as_utc(file.modified),
            "size_in_bytes": file.size,
        }
        return cls(keys | {"encoding": encoding} if encoding else keys, folder.fs)

    @property
    def fsspec(self) -> Any:
        import fsspec

        is_local = local_path(self["file_url"]) is not None
        return fsspec.filesystem("file") if is_local else self._remote_fs or fsspec.url_to_fs(self["file_url"])[0]

    @property
    def local_file_path(self) -> str:
        if (path := local_path(self["file_url"])) is None:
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
        location = local_path(self["file_url"]) or self["file_url"]
        return self.fsspec.open(location, mode.replace("t", ""), compression="gzip" if inflates else None, **options)

    def read_bytes(self) -> bytes:
        """The stored bytes, still compressed."""
        with self.open("rb", compression="disable") as file:
            content: bytes = file.read()
            return content


FilePreprocessFn = Callable[[FileItem], Mapping[str, Any] | None]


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
    if type(item) is FileItem and "file_content" not in item and (path := local_path(item["file_url"])):
        return Source(name, entity, path=path)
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
    name = item["relative_path"]
    path = local_path(item["file_url"])
    sidecar = f"{path or item['file_url']}.md5"
    try:
        with open(sidecar, "rb", buffering=0) if path else item.fsspec.open(sidecar, "rb") as file:  # noqa: PTH123
            content = file.read()
        # Windows PowerShell redirects output as UTF-16.
        text = content.decode("utf-16" if content[:2] in {b"\xff\xfe", b"\xfe\xff"} else "utf-8-sig")
    except FileNotFoundError:
        raise FilePreprocessError(f"Missing MD5 sidecar file for {name}: {sidecar}") from None
    except (OSError, UnicodeDecodeError) as error:
        raise FilePreprocessError(f"Failed to read MD5 sidecar file for {name}: {error}") from None
    expected = parse_md5_sidecar(text, name)
    actual = digest(item_source(item), "md5")
    if actual != expected:
        raise FilePreprocessError(f"MD5 mismatch for {name}: expected {expected}, got {actual}")
    return item


FILE_PREPROCESSORS: tuple[FilePreprocessFn, ...] = (validate_md5_sidecar,)
