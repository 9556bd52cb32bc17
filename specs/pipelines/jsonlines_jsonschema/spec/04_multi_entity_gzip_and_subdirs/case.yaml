title: Several entities, gzip and subfolders
pipeline: jsonlines_jsonschema
schema: schema.json
rules:
- R-JSONL-MULTI-ENTITY-GLOB
- R-JSONL-ENTITY-REGISTRY
notes: '`missing_entity` has no folder, which is not an error. Rows follow the sorted paths, so the nested file
  is first.'
runs:
- id: default
  data: data
  params:
    entity_type: projects
    file_glob: '**/*.jsonl*'
    extra_entities:
      experiments: experiment_schema.json
      missing_entity: schema.json
  expected_json: expected.json
  expected_counts:
    projects: 2
    experiments: 1
  expected_report:
    status: completed
    ingested_files:
    - experiments/exp1.jsonl
    - projects/nested/part2.jsonl.gz
    - projects/part1.jsonl
    load_errors: []
    pipeline_load_info_errs: null
