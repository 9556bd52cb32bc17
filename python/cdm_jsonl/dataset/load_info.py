"""The `_load_info` row that commits a run: an account of it for people, and its `changes` for the next run."""

import json
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import LOAD_INFO, Source
from cdm_jsonl.dataset.names import PIPELINE_NAME
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.job import build_copy_job
from cdm_jsonl.results.data import COUNTS

FORMAT_VERSION = 2


def _list_of(**columns: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(columns))


_TEXT, _COUNT, _TIME = pa.string(), pa.int64(), pa.timestamp("us", "UTC")
_ACCOUNT = pa.schema(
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
        **dict.fromkeys(COUNTS, _COUNT),
        "parts": _list_of(table=_TEXT, path=_TEXT, rows=_COUNT),
        "superseded": pa.list_(_TEXT),
        "sources": _list_of(table=_TEXT, url=_TEXT, relative_path=_TEXT, size=_COUNT, hash=_TEXT),
        "schemas": _list_of(table=_TEXT, arrow_schema=_TEXT),
        "operation": _TEXT,
        "undoes": _TEXT,
        "tables": _list_of(table=_TEXT, added=_COUNT, removed=_COUNT, displaced=_COUNT),
        "load_errors": pa.list_(_TEXT),
        "causes": _list_of(table=_TEXT, code=_TEXT, count=_COUNT, description=_TEXT),
        "undeclared_fields": _list_of(table=_TEXT, pointer=_TEXT, count=_COUNT),
    }
)
_CHANGES = pa.field("changes", _TEXT)
LOAD_INFO_SCHEMA = _ACCOUNT.append(_CHANGES)
_LISTS = [column.name for column in _ACCOUNT if pa.types.is_list(column.type)]
_ITEMS_IN_A_LINE = 1000

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Load:
    """What a run has to say of itself. The members are columns of its row."""

    operation: Literal["load", "compact", "undo"]
    started_at: datetime
    status: str = "completed"
    write_disposition: str | None = None
    counts: Mapping[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    sources: Rows = ()
    undoes: str | None = None
    load_errors: Sequence[str] = ()
    causes: Rows = ()
    undeclared_fields: Rows = ()


def encode_commit(load: Load, load_id: str, dataset_name: str, outcome: Mapping[str, Any], changes: str) -> bytes:
    """A Parquet file of one row. `outcome` has the columns that tell what became of the tables."""
    row = {
        **vars(load),
        "format_version": FORMAT_VERSION,
        "load_id": load_id,
        "loads_ids": [load_id],
        "pipeline": {"pipeline_name": PIPELINE_NAME},
        "dataset_name": dataset_name,
        "started_at": load.started_at.isoformat(),
        "finished_at": datetime.now(UTC).isoformat(),
        **outcome,
    }
    row |= row.pop("counts")
    batch = pa.RecordBatch.from_arrays([*_one_row(row), _strings([changes])], schema=LOAD_INFO_SCHEMA)
    file = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_batches([batch]), file, write_statistics=False, use_dictionary=False)
    return bytes(file.getvalue())


def _one_row(row: Mapping[str, Any]) -> list[pa.Array]:
    """The engine builds it, since pyarrow would first import pandas, which takes longer than most runs.

    The engine bounds a line, so the lists go through it in pieces, after the rest, and are joined again.
    """
    records = [{name: value for name, value in row.items() if name not in _LISTS}]
    for name in _LISTS:
        starts = range(0, len(row[name]), _ITEMS_IN_A_LINE)
        records += [{name: row[name][start : start + _ITEMS_IN_A_LINE]} for start in starts]
    job = build_copy_job({"row": _ACCOUNT}, {"threads": 1})
    batch = pa.RecordBatch.from_arrays([_strings(map(json.dumps, records))], ["line"])
    counts, tables = job.collect([Source(LOAD_INFO, batches=lambda: [batch])])
    if counts["causes"]:
        raise PipelineError(f"Cannot make the {LOAD_INFO} row: {counts['causes'][0]['message']}")
    pieces = pa.RecordBatchReader.from_stream(tables["row"]).read_all()
    return [_joined(pieces[name]) if name in _LISTS else pieces[name].chunk(0)[:1] for name in pieces.column_names]


def _joined(lists: pa.ChunkedArray) -> pa.Array:
    """One list of all their items."""
    items = pa.concat_arrays(lists.chunks).values
    return pa.Array.from_buffers(lists.type, 1, [None, _offsets([len(items)])], children=[items])


def _strings(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    return pa.Array.from_buffers(
        _TEXT, len(encoded), [None, _offsets(map(len, encoded)), pa.py_buffer(b"".join(encoded))]
    )


def _offsets(lengths: Iterable[int]) -> pa.Buffer:
    return pa.py_buffer(array("i", accumulate(lengths, initial=0)))
