"""The values of `key=value` folders, as Hive and Spark write them."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from cdm_jsonl._native import Source
from cdm_jsonl.files.kinds import is_partition
from cdm_jsonl.files.urls import public_name

_NULL = "__HIVE_DEFAULT_PARTITION__"

Partition = Mapping[str, str | None]


def partition_values(relative_path: str) -> Partition:
    """Of a key that comes twice, the deeper folder counts."""
    if "=" not in relative_path and "%3D" not in relative_path:  # this runs for each file
        return {}
    values = {}
    for folder in filter(is_partition, relative_path.split("/")[:-1]):
        key, _, value = public_name(folder if "=" in folder else unquote(folder)).partition("=")
        values[key] = None if value == _NULL else _unescaped(value)
    return values


def _unescaped(value: str) -> str:
    try:
        return unquote(value, errors="strict")
    except UnicodeDecodeError:  # so its `%` was no escape
        return value


def partition_keys(partitions: Iterable[Partition]) -> list[str]:
    return list(dict.fromkeys(key for partition in partitions for key in partition))


def partition_columns(keys: Iterable[str]) -> Any:
    """An Arrow schema."""
    import pyarrow as pa

    return pa.schema(dict.fromkeys(keys, pa.string()))


def declared_keys(keys: list[str], columns: Any) -> list[str]:
    """Those that get no column, since this Arrow schema has their name."""
    if not keys:
        return []
    import pyarrow as pa

    names = pa.schema(columns).names
    return [key for key in keys if key in names]


def in_partition(source: Source, partition: Partition) -> Source:
    values = [(key, value) for key, value in partition.items() if value is not None]
    return source.in_partition(values) if values else source
