"""The only place that builds the engine's jobs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cdm_jsonl._native import Entity, Job, Schema
from cdm_jsonl.options import JobOptions, Options
from cdm_jsonl.schema.documents import ArrowSchema

ANY_RECORD = '{"type": "object"}'
ColumnName = Callable[[str], str]
"""Renames top-level Parquet columns, for a destination that has its own convention."""


def build_job(
    entities: Iterable[Entity],
    tables: Mapping[str, ArrowSchema],
    options: Options,
    *,
    keep_columns: ArrowSchema | None = None,
    column_name: ColumnName | None = None,
    is_guess: bool = False,
) -> Job:
    """`tables` holds the columns of each table that has them. A source names its entity by its place in `entities`."""
    return Job(list(entities), tables, options, keep_columns=keep_columns, column_name=column_name, is_guess=is_guess)


def build_copy_job(
    tables: Mapping[str, ArrowSchema],
    options: JobOptions,
    column_name: ColumnName | None = None,
    transform: Callable[[Any], object] | None = None,
) -> Job:
    """Puts any JSON object into the first of `tables`, for lines that this package wrote itself."""
    any_record = Entity(next(iter(tables)), Schema(ANY_RECORD), transform=transform)
    return build_job([any_record], tables, options, column_name=column_name)
