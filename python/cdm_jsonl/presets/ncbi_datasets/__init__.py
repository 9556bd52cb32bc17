"""Genome reports from NCBI Datasets v2: the registries behind `NcbiDatasetsSettings`.

`scripts/derive_ncbi_schemas.py` writes the two JSON Schemas from NCBI's OpenAPI description.
"""

import json
from importlib.resources import files
from typing import Any, Final

import pyarrow as pa

from cdm_jsonl.pipeline.transforms import batch_or_record_transform
from cdm_jsonl.schemas import convert_schema_to_pyarrow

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
    # The length of a missing list is null, which a filter drops.
    has_reports = pages.column("reports").value_lengths().cast(pa.bool_())
    # Filtering copies every nested column, so spare the usual batch that loses nothing.
    return {ANNOTATION_REPORT_TABLE: pages if has_reports.true_count == len(pages) else pages.filter(has_reports)}


TABLE_TRANSFORMS: Final = {ANNOTATION_REPORT_TABLE: filter_annotation_report}
