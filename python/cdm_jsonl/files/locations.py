"""The files that one path, glob, folder or URL stands for."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from cdm_jsonl.files.archives import ArchiveError
from cdm_jsonl.files.disk import absolute_path
from cdm_jsonl.files.finder import File, find
from cdm_jsonl.files.folders import Entry, Folder, LocalFolder, RemoteFolder
from cdm_jsonl.files.globs import WILDCARD, Glob
from cdm_jsonl.files.kinds import is_bookkeeping, is_parquet
from cdm_jsonl.files.opening import open_storage
from cdm_jsonl.files.storage import Storage
from cdm_jsonl.files.urls import is_url, public_name


class Listed(NamedTuple):
    files: list[File]
    skipped: list[File]
    were_found: bool = False
    """Whether they lie below the location, a folder or a glob, rather than being named by it."""


def list_files(location: str, storage_options: Mapping[str, Any] | None, is_data: Callable[[str], bool]) -> Listed:
    """A name that exists is not a glob."""
    try:
        storage, path = open_storage(location, storage_options)
    except ArchiveError as error:
        name = public_name(location)
        return Listed([File(name, LocalFolder(""), Entry(name, False, error=str(error)))], [])
    nothing = f"No file matches {public_name(location)}"

    def shown(path: str) -> str:
        return storage.url(path) if storage else f"file://{path}" if is_url(location) else path

    is_http = storage is not None and storage.is_http
    wildcard = WILDCARD.search(path.partition("?")[0] if is_http else path)  # there, `?` starts the query
    try:
        if storage and wildcard and is_http and not _is_web_file(storage, path):
            raise FileNotFoundError(path)
        folder, entry = _look_up(storage, path)
    except OSError as error:
        if wildcard is None and storage and not isinstance(error, FileNotFoundError):
            raise
        if wildcard is None:
            raise FileNotFoundError(f"{nothing} ({error})" if storage else nothing) from None
        cut = path.rfind("/", 0, wildcard.start()) + 1
        start, pattern = path[:cut], path[cut:]
    else:
        if not entry.is_folder:
            return Listed([File(public_name(location if storage else shown(path)), folder, entry)], [])
        start, pattern = (path.removesuffix("/") + "/" if path else ""), ""

    if storage is None and not os.path.isdir(start or "."):  # noqa: PTH112
        raise FileNotFoundError(nothing)
    if storage is None and not os.access(start or ".", os.R_OK):
        raise PermissionError(f"Cannot list the folder {public_name(start or '.')}: permission denied")
    prefix = shown(start)
    if storage and "::" not in prefix and not prefix.endswith("/"):
        prefix += "/"
    folder = RemoteFolder(storage, start) if storage else LocalFolder(absolute_path(start))
    found = find(folder, Glob(pattern, is_data=is_data), prefix)
    files, skipped = found.files, sorted(found.copies + found.missed, key=lambda file: file.name)
    if not files and (others := [file for file in skipped if not is_bookkeeping(file.entry.name)]):
        kind = "Parquet" if is_data is is_parquet else "*.jsonl, *.ndjson or *.json"
        raise FileNotFoundError(
            f"{public_name(location)} holds no {kind} file. "
            f"To read others, such as {others[0].name}, name them or use a glob."
        )
    if not files:
        raise FileNotFoundError(nothing)
    return Listed(files, skipped, were_found=True)


def _is_web_file(storage: Storage, url: str) -> bool:
    """Many servers answer any path with some page, and some give `*` a meaning of their own."""
    return "*" not in url.partition("?")[0] and storage.info(url).get("mimetype") != "text/html"


def _look_up(storage: Storage | None, path: str) -> tuple[Folder, Entry]:
    if storage is not None:
        folder = RemoteFolder(storage, "")
        try:
            return folder, folder.entry(path)
        except PermissionError:
            # Credentials for `bucket/team/*` may list that folder, but not ask about the name `team`.
            with suppress(OSError):
                if folder.entries(path):
                    return folder, Entry(path, True)
            raise
    os.lstat(path)  # its absolute form could exist although it does not, as for `""`
    parent, name = os.path.split(absolute_path(path))
    return LocalFolder(parent), LocalFolder(parent).entry(name)
