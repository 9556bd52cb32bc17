from cdm_jsonl.presets.ncbi_datasets import ENTITY_SCHEMAS as NCBI_SCHEMAS
from cdm_jsonl.presets.ncbi_datasets import filter_annotation_report

ENTITY_SCHEMAS = {"annotation_report": NCBI_SCHEMAS["annotation_report"]}
TABLE_TRANSFORMS = {"annotation_report": filter_annotation_report}
