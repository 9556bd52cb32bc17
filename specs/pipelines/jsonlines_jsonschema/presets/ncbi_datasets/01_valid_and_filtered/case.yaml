title: NCBI reports, with an empty page
pipeline: ncbi_datasets
settings_file: settings.toml
rules:
- R-JSONL-ENTITY-REGISTRY
- R-JSONL-TRANSFORMS
- R-JSONL-REPORT
- R-NCBI-PRESET
- R-NCBI-FILTER-EMPTY
notes: The page with no reports is filtered. Fields that the expected rows leave out are null.
runs:
- id: default
  data: input
  expected_json: expected.json
  expected_counts:
    annotation_report: 1
    dataset_report: 1
  expected_report:
    status: completed
    ingested_files:
    - annotation_report/annotations.jsonl
    - dataset_report/dataset_reports.jsonl
    load_errors: []
    pipeline_load_info_errs: null
