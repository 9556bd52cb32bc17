errors:
- file: 01_empty_entity_schemas.json
  code: E1
  exception: InvalidEntitySchemasRegistryError
  match: at least 1 item
  params:
    raw_registry: true
- file: 02_reserved_rejected_table_name.json
  code: E1
  exception: InvalidEntitySchemasRegistryError
  match: cannot use reserved table name '_rejected'
  params:
    entity_key: _rejected
- file: 03_missing_schema_keyword.json
  code: E2
  exception: UnsupportedJsonlSchemaDialectError
  match: JSON Schema is missing the \$schema keyword
- file: 04_unsupported_schema_draft.json
  code: E2
  exception: UnsupportedJsonlSchemaDialectError
  match: Unsupported JSON Schema draft
- file: 05_invalid_property_type_keyword.json
  code: E3
  exception: InvalidJsonlEntitySchemaError
  match: '''not_a_json_type'' is not valid under any of the given schemas'
- file: 06_non_list_required_keyword.json
  code: E3
  exception: InvalidJsonlEntitySchemaError
  match: '''id'' is not of type ''array'''
- file: 07_dangling_local_ref.json
  code: E4
  exception: UnresolvableJsonlSchemaRefError
  match: Unable to resolve \$ref '#/\$defs/missing'
- file: 08_circular_ref.json
  code: E4
  exception: UnresolvableJsonlSchemaRefError
  match: maximum recursion depth exceeded
- file: 09_non_object_root_type.json
  code: E5
  exception: UnsupportedJsonlArrowSchemaError
  match: Root schema must be of type 'object'
- file: 10_unsupported_anyof_union.json
  code: E5
  exception: UnsupportedJsonlArrowSchemaError
  match: Incompatible branch shape
