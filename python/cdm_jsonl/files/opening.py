"""The storage that a path or URL leads into: the local disk, an fsspec file system, or an archive on either."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cdm_jsonl.files.archive_bytes import ArchiveFile
from cdm_jsonl.files.archives import Archive
from cdm_jsonl.files.disk import absolute_path
from cdm_jsonl.files.kinds import is_archive, may_hold_archive
from cdm_jsonl.files.storage import Storage
from cdm_jsonl.files.urls import ARCHIVE_PROTOCOLS, is_url, local_path, parse_url, public_name


def open_storage(location: str, storage_options: Mapping[str, Any] | None) -> tuple[Storage | None, str]:
    """The storage of a path, URL or glob, or None for the local disk, and its path there. It enters an archive."""
    storage, path = _open_chain(location, storage_options or {})
    if not may_hold_archive(path):
        return storage, path
    is_http = storage is not None and storage.is_http
    steps = (path.partition("?")[0] if is_http else path).split("/")
    # Over HTTP only the whole URL counts, since a server may answer for any part of it.
    for count in range(len(steps) if is_http else 1, len(steps) + 1):
        outer, inner = path if is_http else "/".join(steps[:count]), "/".join(steps[count:])
        if is_archive(steps[count - 1]) and _is_file(storage, outer):
            file = ArchiveFile(storage, outer if storage else absolute_path(outer))
            name = storage.url(outer) if storage else Path(file.path).as_uri() if is_url(location) else outer
            return Archive.named(file, public_name(name)), inner
    return storage, path


def _is_file(storage: Storage | None, path: str) -> bool:
    if storage is None:
        return os.path.isfile(path)  # noqa: PTH113 (never raises)
    if storage.is_http and "*" in path.partition("?")[0]:
        return False
    try:
        return bool(storage.info(path)["type"] == "file")
    except OSError:  # looking the whole path up will report the reason
        return False


def _open_chain(location: str, options: Mapping[str, Any]) -> tuple[Storage | None, str]:
    """Takes fsspec's `zip://member::archive` apart, so that it is checked and read as any other archive is."""
    if (path := local_path(location)) is not None:
        return None, os.path.expanduser(path).replace(os.sep, "/")  # noqa: PTH111
    first, *others = parse_url(location)
    own = {**options.get(first.protocol, {}), **options} if first.protocol in ARCHIVE_PROTOCOLS else {}
    outer = "::".join(map(str, others)) or own.get("fo")
    if first.protocol not in ARCHIVE_PROTOCOLS or not isinstance(outer, str):
        storage = Storage(location, options)
        return storage, storage.root
    if own.get("target_protocol") and not is_url(outer):
        outer = f"{own['target_protocol']}://{outer}"
    outer_options = {link.protocol: options[link.protocol] for link in others if link.protocol in options}
    outer_storage, path = _open_chain(outer, outer_options | (own.get("target_options") or {}))
    file = ArchiveFile(outer_storage, path if outer_storage else absolute_path(path))
    archive = Archive.of(file, first.protocol, f"{first.protocol}://", f"::{public_name(outer)}")
    return archive, first.path.lstrip("/") if first.scheme else ""
