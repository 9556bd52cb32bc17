"""Which files count as data, and which would only repeat it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cdm_jsonl._native import COMPRESSION_SUFFIXES

_SIDECAR = re.compile(r"\.(md5|sha\d*|b2|b3|xxh\d*|crc(32c?)?)(sum)?$", re.IGNORECASE)
_COPY = re.compile(r"(~|\.(bak|backup|orig|old|part|partial|tmp|temp|crdownload|sw[op]))$", re.IGNORECASE)
_ARCHIVE_SUFFIXES: tuple[str, ...] = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst")
_ARCHIVE_SUFFIXES += tuple(f".tar{suffix}" for suffix in COMPRESSION_SUFFIXES)
_ARCHIVE_HINT = re.compile(r"\.(zip|tar|tgz|tbz|txz|tzst)", re.IGNORECASE)
_USUAL_SUFFIXES = (".jsonl", ".jsonl.gz", ".jsonl.zst", ".ndjson", ".json", ".json.gz")


def is_usual(file_name: str) -> bool:
    """A quick way to know that it is no sidecar, archive, copy or hidden file, as most are not."""
    return file_name.endswith(_USUAL_SUFFIXES) and file_name[0] not in ".#"


def is_parquet(file_name: str) -> bool:
    return file_name.lower().endswith(".parquet")


def is_json_lines(file_name: str) -> bool:
    name = file_name.lower()
    return (matches_default_glob(name) or ".ndjson" in name) and not name.endswith((".parquet", ".json"))


def is_json(file_name: str) -> bool:
    """Also plain `.json`, as Spark and many exporters name JSON Lines."""
    name = file_name.lower()
    return (".json" in name or ".ndjson" in name) and not is_parquet(name)


def is_archive(file_name: str) -> bool:
    return file_name.lower().endswith(_ARCHIVE_SUFFIXES)


def may_hold_archive(path: str) -> bool:
    """A quick look at a whole path, for any step that could be one."""
    return _ARCHIVE_HINT.search(path) is not None


def without_archive_suffix(path: str) -> str:
    return without_compression_suffix(path).rpartition(".")[0]


def matches_default_glob(file_name: str) -> bool:
    """Whether `*.jsonl*` matches, ignoring case."""
    return ".jsonl" in file_name.lower()


def without_compression_suffix(path: str) -> str:
    return path.rpartition(".")[0] if path.lower().endswith(COMPRESSION_SUFFIXES) else path


def is_hidden(name: str) -> bool:
    return name.rpartition("/")[2].startswith(".")


def is_bookkeeping(name: str) -> bool:
    """As Spark and Hadoop name what is not data: `_SUCCESS`, `_temporary`."""
    return name.rpartition("/")[2].startswith("_")


def is_partition(folder_name: str) -> bool:
    """Such as `date=2026-01-01`. A web server's index escapes the `=`."""
    return folder_name.replace("%3D", "=").find("=") > 0 and not is_bookkeeping(folder_name)


def is_sidecar(file_name: str) -> bool:
    """A checksum of another file, such as `a.jsonl.md5`."""
    return _SIDECAR.search(file_name) is not None


def is_copy(file_name: str) -> bool:
    """A backup, an unfinished download, or what an editor or macOS leaves beside a file."""
    return file_name.startswith(("._", ".#", "#")) or _COPY.search(without_compression_suffix(file_name)) is not None


def refuse_doubles(paths: Iterable[str]) -> None:
    """ValueError if `a.jsonl` stands beside `a.jsonl.gz`, since reading both would double the rows."""
    seen: dict[str, str] = {}
    for path in paths:
        first = seen.setdefault(without_compression_suffix(path), path)
        if first != path:
            raise same_data_error(first, path)


def same_data_error(first: str, second: str) -> ValueError:
    return ValueError(
        f"{first} and {second} look like the same data, and reading both would "
        "double its rows. Remove one, or use a glob that matches only one."
    )


def redundant_links(files: Iterable[tuple[str, tuple[int, int] | None]]) -> set[str]:
    """Of local paths with their inodes, those that lead by a symbolic link to another, as `latest.jsonl` often does.

    Hard links, and links to one file elsewhere, are separate files: some stores keep equal content only once.
    """
    by_inode = defaultdict(list)
    for path, inode in files:
        if inode is not None:
            by_inode[inode].append(path)
    by_target = defaultdict(list)
    for path in (path for paths in by_inode.values() if len(paths) > 1 for path in paths):
        by_target[os.path.realpath(path)].append(path)
    redundant = set()
    for paths in (paths for paths in by_target.values() if len(paths) > 1):
        most_direct, *others = sorted(paths, key=_indirection)
        if not Path(most_direct).is_symlink():
            redundant.update(others)
    return redundant


def _indirection(path: str) -> tuple[bool, int, str]:
    return Path(path).is_symlink(), sum(folder.is_symlink() for folder in Path(path).parents), path
