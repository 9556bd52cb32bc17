title: A 20-line batch with 13 bad lines is staged, and blocked
source: events.jsonl
schema: ../event.schema.json
record_check: ../event_rules.py:arrives_after_it_occurs
options: {unique_key: [id], max_line_bytes: 512}
exit_code: 1
manifest:
  schema_version: event-v1
  rules_version: "1"
  max_line_bytes: 512
  source_lines: 20
  accepted: 7
  quarantined: 13
  accepted_source_lines: [2, 3, 4, 5, 6, 7, 8]  # 2 arrived late and 3 is in the future: both are valid
  status: blocked
  training_file: null
  batch_reasons: [invalid_records]
  reason_counts:
    blank_record: 1
    duplicate_id: 2
    duplicate_json_key: 1
    invalid_utf8: 1
    line_too_large: 1
    malformed_json: 1
    nonstandard_json_constant: 1
    record_check: 1
    record_must_be_object: 1
    schema: 3
quarantine:
  1: [duplicate_id]  # the same id as line 15: neither is kept
  9: [malformed_json]
  10: [blank_record]
  11: [nonstandard_json_constant]
  12: [duplicate_json_key]
  13: [record_must_be_object]
  14: [invalid_utf8]
  15: [duplicate_id]
  16: [schema]
  17: [record_check]
  18: [line_too_large]
  19: [schema]
  20: [schema, schema]
