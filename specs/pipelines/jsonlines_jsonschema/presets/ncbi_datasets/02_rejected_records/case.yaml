title: NCBI reports, with bad lines
pipeline: ncbi_datasets
settings_file: settings.toml
rules:
- R-JSONL-ENTITY-REGISTRY
- R-JSONL-BLANK-AND-REJECT
- R-JSONL-REPORT
- R-NCBI-PRESET
- R-NCBI-FILTER-EMPTY
notes: Validation comes before the filter, so the invalid page is rejected although it has no reports.
runs:
- id: mixed_valid_and_invalid
  data: input
  expected_json: expected.json
  expected_counts:
    _rejected: 2
    annotation_report: 1
    dataset_report: 1
  expected_report:
    status: completed
    ingested_files:
    - annotation_report/batch.jsonl
    - dataset_report/batch.jsonl
    load_errors: []
    pipeline_load_info_errs: null
