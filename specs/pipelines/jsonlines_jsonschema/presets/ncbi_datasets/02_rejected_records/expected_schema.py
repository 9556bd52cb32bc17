from cdm_jsonl.presets.ncbi_datasets import ANNOTATION_REPORT_SCHEMA, DATASET_REPORT_SCHEMA

EXPECTED_SCHEMAS = {"annotation_report": ANNOTATION_REPORT_SCHEMA, "dataset_report": DATASET_REPORT_SCHEMA}
