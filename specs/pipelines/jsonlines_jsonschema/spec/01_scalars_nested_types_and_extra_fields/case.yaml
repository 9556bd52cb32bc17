title: Scalars, nested values and undeclared fields
pipeline: jsonlines_jsonschema
schema: schema.json
rules:
- R-JSONL-ENTITY-REGISTRY
- R-JSONL-SCHEMA-CONVERT
- R-JSONL-COERCE
notes: '`extra_note` has no column. The optional fields that line 2 leaves out are null.'
runs:
- id: default
  data: data.jsonl
  params:
    entity_type: genomes
  expected_json: expected.json
  expected_counts:
    genomes: 2
  expected_report:
    status: completed
    ingested_files:
    - genomes/data.jsonl
    load_errors: []
    pipeline_load_info_errs: null
