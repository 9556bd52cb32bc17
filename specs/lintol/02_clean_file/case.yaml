title: A clean file gives a valid report with no issues
schema: ../defect.schema.json
options: {}
lines:
  - {repeat: 2, text: '{"DEFECT_DETAIL": "rut", "SECTION_CODE": "7125A0509_01"}'}
report:
  version: 1
  item-count: 2
  counts: {errors: 0, warnings: 0, informations: 0}
  valid: true
  issues-skipped: {}
  table-count: 1
  supplementary: []
  tables:
    - {valid: true, errors: [], warnings: [], informations: []}
