"""The hooks of cases 05 and 06: one module can serve as all four registries."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from cdm_jsonl import validate_md5_sidecar

SCHEMA_FILE = Path(__file__).parent / "spec" / "06_table_transforms_and_output_schemas" / "schema.json"


def transform_sample(record: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """A sample that is not excluded makes one summary row, and one row for each of its metrics."""
    if record.get("exclude"):
        return {}
    key = {"sample_id": record["sample_id"].upper()}
    bucket = "neutral_or_basic" if record["ph"] >= 7 else "acidic"
    return {
        "samples": [key | {"ph": record["ph"], "ph_bucket": bucket}],
        "sample_measurements": [key | {"metric": metric} for metric in record.get("metrics", [])],
    }


def required(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(pa.field(name, kind, nullable=False) for name, kind in columns.items())


ENTITY_SCHEMAS = {"samples": json.loads(SCHEMA_FILE.read_bytes())}
FILE_PREPROCESSORS = (validate_md5_sidecar,)
TABLE_TRANSFORMS = {"samples": transform_sample}
OUTPUT_SCHEMAS = {
    "samples": required(sample_id=pa.string(), ph=pa.float64(), ph_bucket=pa.string()),
    "sample_measurements": required(sample_id=pa.string(), metric=pa.string()),
}
