"""Genome reports from NCBI Datasets v2: the registries behind `NcbiDatasetsSettings`.

`scripts/derive_ncbi_schemas.py` writes the two JSON Schemas from NCBI's OpenAPI description.
"""

import json
from importlib.resources import files
from typing import Any, Final

import pyarrow as pa

from cdm_jsonl.pipeline.transforms import batch_or_record_transform
from cdm_jsonl.schema.documents import convert_schema_to_pyarrow

# Datasets remember the filter by a hash of this text, which is this module as it stood in release 0.1.0.
# It is never run. Add a statement to it only when the filter starts to give other rows.
_FINGERPRINT_FILE: Final = str(files(__name__) / "fingerprint.txt")

ANNOTATION_REPORT_TABLE: Final = "annotation_report"
DATASET_REPORT_TABLE: Final = "dataset_report"

ENTITY_SCHEMAS: Final[dict[str, dict[str, Any]]] = {
    table: json.loads(files(__name__).joinpath(f"{table}.schema.json").read_bytes())
    for table in (ANNOTATION_REPORT_TABLE, DATASET_REPORT_TABLE)
}
ANNOTATION_REPORT_JSONSCHEMA: Final = ENTITY_SCHEMAS[ANNOTATION_REPORT_TABLE]
DATASET_REPORT_JSONSCHEMA: Final = ENTITY_SCHEMAS[DATASET_REPORT_TABLE]

SCHEMAS: Final[dict[str, pa.Schema]] = {
    table: convert_schema_to_pyarrow(schema) for table, schema in ENTITY_SCHEMAS.items()
}
ANNOTATION_REPORT_SCHEMA: Final = SCHEMAS[ANNOTATION_REPORT_TABLE]
DATASET_REPORT_SCHEMA: Final = SCHEMAS[DATASET_REPORT_TABLE]
OUTPUT_SCHEMAS: Final = SCHEMAS


@batch_or_record_transform
def filter_annotation_report(pages: pa.RecordBatch | dict[str, Any]) -> dict[str, Any]:
    """Drop annotation pages that have no reports. Takes a batch of pages, or one page as a dict."""
    if isinstance(pages, dict):
        return {ANNOTATION_REPORT_TABLE: [pages]} if pages.get("reports") else {}
    reports = pages.column("reports")
    # The length of a missing list is null, which a filter drops.
    has_reports = reports.value_lengths().cast(pa.bool_())
    if has_reports.true_count == len(pages):
        return {ANNOTATION_REPORT_TABLE: pages}
    # Filtering would copy every report. The dropped pages hold none, so only their offsets need to go.
    offsets = pa.concat_arrays([reports.offsets[:-1].filter(has_reports), reports.offsets[-1:]])
    kept = pa.ListArray.from_arrays(offsets, reports.values, type=reports.type)
    columns = [kept if name == "reports" else pages.column(name).filter(has_reports) for name in pages.column_names]
    return {ANNOTATION_REPORT_TABLE: pa.RecordBatch.from_arrays(columns, schema=pages.schema)}


TABLE_TRANSFORMS: Final = {ANNOTATION_REPORT_TABLE: filter_annotation_report}
