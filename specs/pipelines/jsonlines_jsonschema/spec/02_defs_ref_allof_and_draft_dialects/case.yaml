title: References, allOf and formats
pipeline: jsonlines_jsonschema
schema: schema.json
rules:
- R-JSONL-SCHEMA-CONVERT
- R-JSONL-DIALECT-FORMAT
notes: The two allOf branches make one table. A date gets a date column, and an email stays text.
runs:
- id: default
  data: data.jsonl
  params:
    entity_type: submissions
  expected_json: expected.json
  expected_counts:
    submissions: 2
  expected_report:
    status: completed
    ingested_files:
    - submissions/data.jsonl
    load_errors: []
    pipeline_load_info_errs: null
