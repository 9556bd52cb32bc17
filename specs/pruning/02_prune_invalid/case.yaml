title: With no names, each schema error costs its array element; a record that stays invalid is rejected whole
input:
  sensor: [a, b, c, d]
  data:
    - '{"site": "north", "readings": [{"t": 1, "value": 3.2}, {"t": 2, "error": "timeout"}]}'
    - '{"site": "north", "readings": [{"t": 1, "value": "high"}]}'
    - '{"site": "south", "readings": [{"t": 1, "value": 1.5}]}'
    - '{"site": 4, "readings": [{"t": 1, "value": 1.5}, {"t": 2}]}'
schema: schema.json
options: {column: data, keep_columns: [sensor], prune_invalid: true}
rows:
  - {sensor: a, site: north, readings: [{t: 1, value: 3.2}]}
  - {sensor: b, site: north, readings: null}
  - {sensor: c, site: south, readings: [{t: 1, value: 1.5}]}
pruned:
  - {line_no: 1, sensor: a, path: '["readings",1]', value: '{"t":2,"error":"timeout"}'}
  - {line_no: 2, sensor: b, path: '["readings",0]', value: '{"t":1,"value":"high"}'}
rejected_lines: [4]
