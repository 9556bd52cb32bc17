title: Named fields take their readings with them, under the inferred schema
input:
  sensor: [a, b, c]
  data:
    - '{"readings": [{"t": 1, "value": 3.2, "calibration": {"offset": 0.1}}, {"t": 2, "error": "timeout"}]}'
    - '{"readings": [{"t": 1, "value": 2.8, "calibration": "pending"}]}'
    - '{"readings": [{"t": 1, "value": 1.5}]}'
schema: null
options: {column: data, keep_columns: [sensor], prune: [error, calibration__string]}
rows:
  - {sensor: a, readings: [{t: 1, value: 3.2, calibration: {offset: 0.1}}]}
  - {sensor: b, readings: null}
  - {sensor: c, readings: [{t: 1, value: 1.5, calibration: null}]}
pruned:
  - {line_no: 1, sensor: a, path: '["readings",1]', value: '{"t":2,"error":"timeout"}'}
  - {line_no: 2, sensor: b, path: '["readings",0]', value: '{"t":1,"value":2.8,"calibration":"pending"}'}
rejected_lines: []
