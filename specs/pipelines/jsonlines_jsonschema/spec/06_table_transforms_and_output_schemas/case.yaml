title: A transform that drops, derives and fans out
pipeline: jsonlines_jsonschema
schema: schema.json
rules:
- R-JSONL-SCHEMA-SKIP
- R-JSONL-TRANSFORMS
- R-JSONL-REPORT
notes: The JSON Schema only validates. The columns of both tables come from OUTPUT_SCHEMAS.
runs:
- id: default
  data: data.jsonl
  params:
    entity_type: samples
    entity_schemas: specs.pipelines.jsonlines_jsonschema.transforms
    transforms_module: specs.pipelines.jsonlines_jsonschema.transforms
    output_schemas_module: specs.pipelines.jsonlines_jsonschema.transforms
  expected_json: expected.json
  expected_counts:
    samples: 2
    sample_measurements: 2
  expected_report:
    status: completed
    ingested_files:
    - samples/data.jsonl
    load_errors: []
    pipeline_load_info_errs: null
