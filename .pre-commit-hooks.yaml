- id: cdm-jsonl-check
  name: cdm-jsonl check
  description: Report each line that is not JSON or, with `--schema`, does not satisfy the schema
  entry: cdm-jsonl check
  language: python
  files: (?i)\.(jsonl|ndjson)(\.(gz|zst|bz2|xz))?$
  # One process, so that --unique-key sees all the files.
  require_serial: true
