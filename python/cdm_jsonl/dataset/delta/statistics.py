"""A part's statistics for Delta, from its footer. Readers skip parts by them, so a doubtful one is left out."""

import json
import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

# The default of `delta.dataSkippingNumIndexedCols`.
_INDEXED_COLUMNS = 32
_TYPES = pa.types


def statistics_of(part: IO[bytes]) -> str:
    file = pq.ParquetFile(part)
    footer = file.metadata
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    leaves = [leaf for field in file.schema_arrow for leaf in _leaves(field.type, (field.name,))]
    plain = ((index, path, kind) for index, (path, kind) in enumerate(leaves) if path)
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for index, path, kind in islice(plain, _INDEXED_COLUMNS):
        chunks = [group.column(index).statistics for group in groups]
        if not all(chunk is not None and chunk.has_null_count for chunk in chunks):
            continue
        _put(found["nullCount"], path, sum(chunk.null_count for chunk in chunks))
        if bounds := _bounds(kind, [chunk for chunk in chunks if chunk.num_values]):
            _put(found["minValues"], path, bounds[0])
            _put(found["maxValues"], path, bounds[1])
    return json.dumps(found, separators=(",", ":"))


def _leaves(kind: pa.DataType, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """In the order of Parquet's columns. One within a list or a map has no path."""
    if not _TYPES.is_nested(kind):
        yield path, kind
    for child in map(kind.field, range(kind.num_fields)):
        yield from _leaves(child.type, (*path, child.name) if path and _TYPES.is_struct(kind) else ())


def _bounds(kind: pa.DataType, chunks: Sequence[pq.Statistics]) -> tuple[Any, Any] | None:
    """None for decimals, which readers take from JSON as doubles."""
    if not chunks or not all(chunk.has_min_max for chunk in chunks):
        return None
    lows, highs = [chunk.min_raw for chunk in chunks], [chunk.max_raw for chunk in chunks]
    low, high = min(lows), max(highs)
    if _TYPES.is_integer(kind):
        return low, high
    if _TYPES.is_floating(kind):
        return (low, high) if all(map(math.isfinite, lows + highs)) else None
    if _TYPES.is_string(kind) or _TYPES.is_large_string(kind):
        return low.decode(), high.decode()
    try:
        if _TYPES.is_date(kind):
            return _day(low), _day(high)
        if _TYPES.is_timestamp(kind):
            return _moment(low // 1000, kind), _moment(-(-high // 1000), kind)
    except OverflowError:  # outside the years 1 to 9999
        pass
    return None


def _day(days: int) -> str:
    return (date(1970, 1, 1) + timedelta(days)).isoformat()


def _moment(milliseconds: int, kind: pa.TimestampType) -> str:
    """Delta keeps no finer unit, so the caller rounds outwards."""
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds") + ("Z" if kind.tz else "")


def _put(tree: dict[str, Any], path: Sequence[str], value: object) -> None:
    for name in path[:-1]:
        tree = tree.setdefault(name, {})
    tree[path[-1]] = value
