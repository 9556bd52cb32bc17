title: Blank, malformed and invalid lines
pipeline: jsonlines_jsonschema
schema: schema.json
rules:
- R-JSONL-BLANK-AND-REJECT
- R-JSONL-DIALECT-FORMAT
- R-JSONL-REPORT
notes: The blank line still counts towards line numbers. When no line is good, `_rejected` is the only table.
runs:
- id: partial_rejections
  data: data.jsonl
  params:
    entity_type: contacts
  expected_json: expected_partial_rejections.json
  expected_counts:
    contacts: 2
    _rejected: 4
  expected_report:
    status: completed
    ingested_files:
    - contacts/data.jsonl
    load_errors: []
    pipeline_load_info_errs: null
- id: total_rejection
  data: data_all_invalid.jsonl
  params:
    entity_type: contacts
  expected_json: expected_total_rejection.json
  expected_counts:
    _rejected: 2
  expected_report:
    status: completed
    ingested_files:
    - contacts/data_all_invalid.jsonl
    load_errors: []
    pipeline_load_info_errs: null
