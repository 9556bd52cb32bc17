"""`_load_info`: the row that commits a load, and what the rows so far add up to."""

from __future__ import annotations

import base64
import io
import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import LOAD_INFO, Source
from cdm_jsonl.dataset.names import COMMIT_NAME, PART_NAME, PIPELINE_NAME, PublishedPart
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.job import build_copy_job

FORMAT_VERSION = 1


class PublishedFile(NamedTuple):
    table: str
    url: str
    relative_path: str
    size: int
    hash: str


class Fingerprint(NamedTuple):
    """Hashes of what decides the rows that an entity's file gives."""

    table: str
    schemas: str
    options: str
    transforms: str


def _list_of(**columns: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(columns))


_TEXT, _COUNT, _TIME = pa.string(), pa.int64(), pa.timestamp("us", "UTC")
LOAD_INFO_SCHEMA = pa.schema(
    {
        "format_version": _COUNT,
        "load_id": _TEXT,
        "loads_ids": pa.list_(_TEXT),
        "pipeline": pa.struct({"pipeline_name": _TEXT}),
        "dataset_name": _TEXT,
        "status": _TEXT,
        "write_disposition": _TEXT,
        "started_at": _TIME,
        "finished_at": _TIME,
        **dict.fromkeys(("lines", "loaded", "rejected", "filtered", "blank"), _COUNT),
        "parts": _list_of(table=_TEXT, path=_TEXT, rows=_COUNT),
        "superseded": pa.list_(_TEXT),
        "sources": _list_of(table=_TEXT, url=_TEXT, relative_path=_TEXT, size=_COUNT, hash=_TEXT),
        "fingerprints": _list_of(table=_TEXT, schemas=_TEXT, options=_TEXT, transforms=_TEXT),
        "schemas": _list_of(table=_TEXT, arrow_schema=_TEXT),
    }
)
# A datetime, `from_pylist` and `pa.table` each make pyarrow import pandas, which takes longer than most runs.
# So the times are not read, and the engine builds the row.
_COLUMNS_READ = [column.name for column in LOAD_INFO_SCHEMA if column.type != _TIME]
_LISTS = [column.name for column in LOAD_INFO_SCHEMA if pa.types.is_list(column.type)]
_ITEMS_IN_A_LINE = 1000


@dataclass(frozen=True)
class Load:
    """What a run has to say of itself when it publishes. A blocked run has no sources, fingerprints or schemas."""

    status: str
    write_disposition: str
    started_at: datetime
    counts: Mapping[str, int]
    sources: Sequence[PublishedFile] = ()
    fingerprints: Sequence[Fingerprint] = ()
    schemas: Mapping[str, pa.Schema] = field(default_factory=dict)
    """Of each Parquet table written, merged with those of earlier loads."""


def encode_commit(
    load: Load, load_id: str, dataset_name: str, parts: Sequence[PublishedPart], superseded: Sequence[str]
) -> bytes:
    """A Parquet file of one row."""
    row = {
        "format_version": FORMAT_VERSION,
        "load_id": load_id,
        "loads_ids": [load_id],
        "pipeline": {"pipeline_name": PIPELINE_NAME},
        "dataset_name": dataset_name,
        "status": load.status,
        "write_disposition": load.write_disposition,
        "started_at": load.started_at.isoformat(),
        "finished_at": datetime.now(UTC).isoformat(),
        **load.counts,
        "parts": [part._asdict() for part in parts],
        "superseded": superseded,
        "sources": [source._asdict() for source in load.sources],
        "fingerprints": [fingerprint._asdict() for fingerprint in load.fingerprints],
        "schemas": [
            {"table": table, "arrow_schema": base64.b64encode(schema.serialize()).decode()}
            for table, schema in load.schemas.items()
        ],
    }
    file = io.BytesIO()
    pq.write_table(_one_row_table(row), file, write_statistics=False)
    return file.getvalue()


def _one_row_table(row: Mapping[str, Any]) -> pa.Table:
    """The engine bounds a line, so the lists go through it in pieces, after the rest, and are joined again."""
    records = [{name: value for name, value in row.items() if name not in _LISTS}]
    for name in _LISTS:
        starts = range(0, len(row[name]), _ITEMS_IN_A_LINE)
        records += [{name: row[name][start : start + _ITEMS_IN_A_LINE]} for start in starts]
    text = "\n".join(map(json.dumps, records)).encode()
    job = build_copy_job("row", LOAD_INFO_SCHEMA, {"threads": 1})
    counts, tables = job.collect([Source(LOAD_INFO, open=lambda: io.BytesIO(text))])
    if counts["causes"]:
        raise PipelineError(f"Cannot make the {LOAD_INFO} row: {counts['causes'][0]['message']}")
    pieces = pa.RecordBatchReader.from_stream(tables["row"]).read_all()
    columns = [_joined(pieces[name]) if name in _LISTS else pieces[name].chunk(0)[:1] for name in pieces.column_names]
    return pa.Table.from_batches([pa.RecordBatch.from_arrays(columns, schema=pieces.schema)])


def _joined(lists: pa.ChunkedArray) -> pa.Array:
    """One list of all their items."""
    items = pa.concat_arrays(lists.chunks).values
    offsets = pa.py_buffer(struct.pack("=ii", 0, len(items)))
    return pa.Array.from_buffers(lists.type, 1, [None, offsets], children=[items])


def read_commit(folder: Folder, name: str) -> dict[str, Any]:
    content = folder.read(name)
    try:
        [row] = pq.ParquetFile(pa.BufferReader(content)).read(_COLUMNS_READ, use_threads=False).to_pylist()
        if row["format_version"] != FORMAT_VERSION:
            raise PipelineError(
                f"{folder.location} is in format {row['format_version']}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade cdm_jsonl."
            )
        check_part_names([*(part["path"] for part in row["parts"]), *row["superseded"]])
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise PipelineError(f"The commit {folder.location}/{name} is damaged: {error}") from None
    return dict(row)


def check_part_names(names: Iterable[str]) -> None:
    """These names get read and deleted, so none may lead out of the dataset."""
    for name in names:
        if not PART_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a part")


@dataclass
class History:
    """A dataset as its commits describe it. Each member but the first two starts again at a `replace`."""

    commits: list[str] = field(default_factory=list)
    last_sequence: int = 0
    parts: list[PublishedPart] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    sources: list[PublishedFile] = field(default_factory=list)
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    schemas: dict[str, pa.Schema] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Folder, file_names: Iterable[str]) -> History:
        matches = sorted(filter(None, map(COMMIT_NAME.fullmatch, file_names)), key=lambda match: match.string)
        history = cls([match.string for match in matches], int(matches[-1]["sequence"]) if matches else 0)
        rows = []
        for name in reversed(history.commits):
            rows.append(row := read_commit(folder, name))
            if row["write_disposition"] == "replace" and row["status"] != "blocked":
                break
        encoded_schemas: dict[str, str] = {}
        for row in reversed(rows):
            history.parts += [PublishedPart(**part) for part in row["parts"]]
            history.superseded += row["superseded"]
            history.sources += [PublishedFile(**source) for source in row["sources"]]
            history.fingerprints |= {entry["table"]: Fingerprint(**entry) for entry in row["fingerprints"]}
            encoded_schemas |= {entry["table"]: entry["arrow_schema"] for entry in row["schemas"]}
        for table, encoded in encoded_schemas.items():
            history.schemas[table] = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
        return history
