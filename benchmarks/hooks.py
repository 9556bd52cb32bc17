"""The transform, output schema and pre-processor that the pipeline races name."""

from typing import Any

import pyarrow as pa

import cdm_jsonl as cj


def add_cents(event: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    event["cents"] = round(event.pop("amount") * 100)
    event["is_sale"] = event["kind"] == "purchase"
    return {"events": [event]}


TABLE_TRANSFORMS = {"events": add_cents}
OUTPUT_SCHEMAS = {
    "events": pa.schema(
        {
            "id": pa.string(),
            "user_id": pa.int64(),
            "kind": pa.string(),
            "day": pa.date32(),
            "cents": pa.int64(),
            "is_sale": pa.bool_(),
            "mobile": pa.bool_(),
            "country": pa.string(),
            "page": pa.string(),
        }
    )
}
FILE_PREPROCESSORS = [cj.validate_md5_sidecar]
