R-JSONL-ENTITY-REGISTRY: ENTITY_SCHEMAS is a non-empty dict of table name to JSON Schema, and `_rejected` is not a key (E1).
R-JSONL-SCHEMA-CONVERT: Each schema names a supported draft (E2), is valid in it (E3), resolves (E4) and has a table layout (E5).
R-JSONL-SCHEMA-SKIP: An entity with a transform or an OUTPUT_SCHEMAS entry needs no layout of its own.
R-JSONL-DIALECT-FORMAT: Formats are enforced. Only `date` changes the type of a column.
R-JSONL-BLANK-AND-REJECT: Blank lines are skipped. A malformed or invalid line becomes a `_rejected` row.
R-JSONL-COERCE: Undeclared fields are dropped, and absent ones are null.
R-JSONL-MULTI-ENTITY-GLOB: An entity's files are `<input_dir>/<table>/<file_glob>`, plain or compressed.
R-JSONL-PREPROCESS-MD5: A file whose pre-processor raises is not read, and gets one `_rejected` row.
R-JSONL-TRANSFORMS: A transform turns each valid record into rows of any number of tables.
R-JSONL-REPORT: A run writes one `_load_info` row and report.txt.
R-NCBI-PRESET: The NCBI preset fixes the dataset name, schemas, transforms and output schemas.
R-NCBI-FILTER-EMPTY: An annotation page with no reports is dropped.
