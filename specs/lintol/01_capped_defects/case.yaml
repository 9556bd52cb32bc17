title: 2,004 errors of one code give 100 examples and a true count of the rest
schema: ../defect.schema.json
options: {prune_invalid: true}
lines:
  - {repeat: 1, text: '{"DEFECT_DETAIL": "rut", "SECTION_CODE": "7125A0509_01", "EASTING": [331200, "?"]}'}
  - {repeat: 2004, text: '{"DEFECT_DETAIL": "pothole", "SECTION_CODE": "7125A0509_04"}'}
  - {repeat: 3, text: '{"DEFECT_DETAILS": "crack", "SECTION_CODE": "7125A0509_02"}'}
report:  # every key given here must match; of a list, its first items
  version: 1
  item-count: 2008
  counts: {errors: 100, warnings: 1, informations: 1}
  valid: false
  issues-skipped: {"cdm_jsonl/validate:1|schema": [1904, 100, 2004]}
  filename: defects.jsonl
  preset: tabular
  table-count: 1
  tables:
    - format: jsonl
      source: defects.jsonl
      scheme: file
      encoding: utf-8
      valid: false
      headers: [DEFECT_DETAIL, SECTION_CODE, EASTING]
      item-count: 2008
      error-count: 100
      warning-count: 1
      information-count: 1
      errors:
        - processor: cdm_jsonl/validate:1
          code: schema
          message: "'7125A0509_04' is not one of ['7125A0509_01', '7125A0509_02']"
          item: {entity: {type: Cell, location: {row: 2, column: 2}, definition: /SECTION_CODE}}
          context:
            - entity: {type: Row, location: {row: 2, column: null}}
              properties: {_content: '{"DEFECT_DETAIL": "pothole", "SECTION_CODE": "7125A0509_04"}'}
          error-data: {pointer: /SECTION_CODE, keyword: enum}
      warnings:
        - code: undeclared_field
          error-data: {pointer: /DEFECT_DETAILS, count: 3, suggestion: /DEFECT_DETAIL}
      informations:
        - code: pruned_value
          item:
            entity: {type: Cell, location: {row: 1, column: 3}, definition: /EASTING/1}
            properties: {_content: '"?"'}
