"""Which files count as data, and which would only repeat it."""

import re
from collections.abc import Iterable

DEFAULT_GLOB = "*.jsonl*"

_SIDECAR = re.compile(r"\.(md5|sha\d*|b2|b3|xxh\d*|crc(32c?)?)(sum)?$", re.IGNORECASE)
_COPY = re.compile(r"(~|\.(bak|backup|orig|old|part|partial|tmp|temp|crdownload|sw[op]))$", re.IGNORECASE)
_COMPRESSION = re.compile(r"\.(gz|gzip|bgz|zst|zstd|bz2|xz)$", re.IGNORECASE)


def is_parquet(file_name: str) -> bool:
    return file_name.lower().endswith(".parquet")


def is_json_lines(file_name: str) -> bool:
    name = file_name.lower()
    return (matches_default_glob(name) or ".ndjson" in name) and not name.endswith((".parquet", ".json"))


def matches_default_glob(file_name: str) -> bool:
    """Whether `*.jsonl*` matches, ignoring case."""
    return ".jsonl" in file_name.lower()


def without_compression_suffix(path: str) -> str:
    return _COMPRESSION.sub("", path)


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
            raise ValueError(
                f"{first} and {path} look like the same data, and reading both would double its rows. "
                "Remove one, or use a glob that matches only one."
            )
