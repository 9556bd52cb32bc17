title: A clean batch is ready, and names its training file
source: events.jsonl
schema: ../event.schema.json
record_check: ../event_rules.py:arrives_after_it_occurs
options: {unique_key: [id], max_line_bytes: 512}
exit_code: 0
manifest:
  source_lines: 8
  accepted: 8
  quarantined: 0
  accepted_source_lines: [1, 2, 3, 4, 5, 6, 7, 8]
  status: ready
  training_file: accepted.jsonl
  batch_reasons: []
  reason_counts: {}
quarantine: {}
