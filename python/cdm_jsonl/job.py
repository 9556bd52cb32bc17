"""The only place that builds the engine's jobs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from cdm_jsonl._native import Entity as EngineEntity
from cdm_jsonl._native import Job, Schema
from cdm_jsonl.options import JobOptions, Options
from cdm_jsonl.schema.documents import ArrowSchema

ColumnName = Callable[[str], str]
"""Renames top-level Parquet columns, for a destination that has its own convention."""


class Entity(NamedTuple):
    """A kind of record. Without a transform, its rows go to the table of the same name."""

    name: str
    schema: Schema
    unique_key: Sequence[str] = ()
    transform: Callable[[Any], object] | None = None
    batch_columns: ArrowSchema | None = None
    """With these, the transform is given Arrow batches, rather than records."""
    record_check: Callable[[str], object] | None = None
    """Given the JSON text of each valid record. It rejects one by raising, or by returning False or a message."""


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
    compiled = [
        EngineEntity(
            entity.name,
            entity.schema,
            unique_key=entity.unique_key,
            transform=entity.transform,
            batch_columns=entity.batch_columns,
            record_check=entity.record_check,
        )
        for entity in entities
    ]
    return Job(compiled, tables, options, keep_columns=keep_columns, column_name=column_name, is_guess=is_guess)


def build_copy_job(
    tables: Mapping[str, ArrowSchema],
    options: JobOptions,
    column_name: ColumnName | None = None,
    transform: Callable[[Any], object] | None = None,
) -> Job:
    """Puts any JSON object into the first of `tables`, for lines that this package wrote itself."""
    any_record = Entity(next(iter(tables)), Schema('{"type": "object"}'), transform=transform)
    return build_job([any_record], tables, options, column_name=column_name)
