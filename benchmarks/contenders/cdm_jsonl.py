"""Our jobs, through the public interface, with default settings unless a race says otherwise."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa

import cdm_jsonl as cj
from benchmarks.inputs import Stored


def _source(data: Stored) -> str | Path:
    return data.files[0] if len(data.files) == 1 else data.folder / data.table


def pipeline(data: Stored, out: Path, **options: Any) -> Path:
    settings = cj.JsonlJsonschemaIngestSettings(
        input_dir=data.folder, output_dir=out, dataset_name="bench", entity_schemas={data.table: data.schema}, **options
    )
    cj.run_jsonlines_pipeline(settings)
    return out / "bench" / data.table


def through_dlt(data: Stored, out: Path) -> Path:
    os.environ.update(DESTINATION__LAKE__DESTINATION_TYPE="filesystem", DESTINATION__LAKE__BUCKET_URL=str(out / "lake"))
    pipeline(data, out / "report", use_destination="lake")
    return out / "lake" / "bench" / data.table


def preset(data: Stored, out: Path) -> Path:
    settings = cj.NcbiDatasetsSettings(input_dir=data.folder, output_dir=out)
    cj.run_jsonlines_pipeline(settings)
    return out / settings.dataset_name / data.table


def convert(data: Stored, out: Path, **options: Any) -> Path:
    cj.convert(_source(data), data.schema, out / "table.parquet", **options)
    return out / "table.parquet"


def convert_inferring(data: Stored, out: Path) -> Path:
    cj.convert(_source(data), output=out / "table.parquet")
    return out / "table.parquet"


def convert_from_slow_store(data: Stored, out: Path, **options: Any) -> Path:
    # Imported here, so that fsspec adds nothing to the peak memory of the other jobs.
    from benchmarks.slow_store import PROTOCOL

    cj.convert(f"{PROTOCOL}://{_source(data)}", data.schema, out / "table.parquet", **options)
    return out / "table.parquet"


def convert_to_lines(data: Stored, out: Path) -> Path:
    cj.convert(_source(data), data.schema, out / "table.jsonl")
    return out / "table.jsonl"


def read(data: Stored, out: Path) -> int:
    return cj.read(_source(data), data.schema, columns=data.shape.wanted).table.num_rows


def first_rows(data: Stored, out: Path) -> None:
    """A hundred times, since once is too quick to time."""
    for _ in range(100):
        if len(cj.read(data.folder / data.table, n_rows=10)) != 10:
            raise ValueError("n_rows=10 gave another number of rows")


def describe(data: Stored, out: Path) -> int:
    description = cj.describe(_source(data))
    repr(description)
    return description.records


def scan(data: Stored, out: Path) -> int:
    return sum(batch.num_rows for batch in pa.RecordBatchReader.from_stream(cj.scan(_source(data), data.schema)))


def check(data: Stored, out: Path) -> int:
    return sum(file["loaded"] for file in cj.check(_source(data), data.schema).files)


def stage(data: Stored, out: Path) -> Path:
    cj.stage_batch(_source(data), data.schema, out / "batch")
    return out / "batch" / "accepted.jsonl"


def infer(data: Stored, out: Path) -> None:
    if not cj.infer_schema(_source(data))["properties"].keys() <= data.schema["properties"].keys():
        raise ValueError("the inferred schema has fields that the data lacks")
