"""Kinds of record. Each is a schema and an endless, seeded stream of valid records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.shapes import chat, enlarged, logs, ncbi, tabular


@dataclass(frozen=True)
class Shape:
    table: str
    schema: Callable[[], dict[str, Any]]
    records: Callable[[Random], Iterator[dict[str, Any]]]
    needs: Path | None = None
    wanted: tuple[str, ...] = ()  # the only columns that a job is to give


def _enlarged(name: str) -> Shape:
    folder = enlarged.REAL_DATA / name
    return Shape(name, partial(enlarged.schema, folder), partial(enlarged.records, folder), needs=folder)


SHAPES = {
    "flat": Shape("events", lambda: tabular.EVENT_SCHEMA, tabular.events),
    "respelled": Shape("events", lambda: tabular.EVENT_SCHEMA, tabular.respelled_events),
    "quoted": Shape("events", lambda: tabular.EVENT_SCHEMA, tabular.quoted_events),
    "gappy": Shape("events", lambda: tabular.GAPPY_SCHEMA, tabular.gappy_events),
    "wide": Shape("readings", lambda: tabular.WIDE_SCHEMA, partial(tabular.sparse_rows, of=200, fields=200)),
    "text": Shape("articles", lambda: tabular.ARTICLE_SCHEMA, tabular.articles),
    "sparse": Shape("readings", lambda: tabular.SPARSE_SCHEMA, tabular.sparse_rows),
    "assembly": Shape("dataset_report", partial(ncbi.schema, "dataset_report"), ncbi.assembly_reports),
    "annotation": Shape("annotation_report", partial(ncbi.schema, "annotation_report"), ncbi.annotation_pages),
    "logs": Shape("logs", lambda: logs.SCHEMA, logs.entries),
    "chat": Shape("conversations", lambda: chat.SCHEMA, chat.conversations),
    "biosamples": _enlarged("nmdc_biosample"),
    "earthquakes": _enlarged("geojson_earthquakes"),
    "webhooks": _enlarged("github_webhooks"),
    "countries": _enlarged("singer_countries"),
}
