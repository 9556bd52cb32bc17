title: MD5 sidecars
pipeline: jsonlines_jsonschema
schema: schema.json
rules:
- R-JSONL-PREPROCESS-MD5
notes: A file that fails its check gets one `_rejected` row, with no line. The digests cover the blank line that
  ends each data file.
runs:
- id: partial_md5_failure
  data: data_partial
  params:
    entity_type: articles
    file_glob: '*.jsonl'
    preprocessors_module: specs.pipelines.jsonlines_jsonschema.transforms
  expected_json: expected_partial_md5_failure.json
  expected_counts:
    articles: 1
    _rejected: 1
  expected_report:
    status: completed with errors
    ingested_files:
    - articles/good.jsonl
    load_errors:
    - 'File pre-processing failed for articles/bad.jsonl: MD5 mismatch for articles/bad.jsonl: expected 00000000000000000000000000000000,
      got d7400ffc422f33a13f8edec2834cf6e1'
    pipeline_load_info_errs: null
- id: total_md5_failure
  data: data_total_failure
  params:
    entity_type: articles
    file_glob: '*.jsonl'
    preprocessors_module: specs.pipelines.jsonlines_jsonschema.transforms
  expected_json: expected_total_md5_failure.json
  expected_counts:
    _rejected: 1
  expected_report:
    status: completed with errors
    ingested_files: []
    load_errors:
    - 'File pre-processing failed for articles/malformed.jsonl: Invalid MD5 sidecar content for articles/malformed.jsonl:
      ''not-a-valid-md5-line'''
    pipeline_load_info_errs: null
