"""The entities of cases 01 to 05, as a user's `entity_schemas` module."""

import json
from pathlib import Path

CASES = Path(__file__).parent / "spec"
SCHEMA_FILES = {
    "genomes": "01_scalars_nested_types_and_extra_fields/schema.json",
    "submissions": "02_defs_ref_allof_and_draft_dialects/schema.json",
    "contacts": "03_blank_lines_parse_errors_and_format_rejections/schema.json",
    "projects": "04_multi_entity_gzip_and_subdirs/schema.json",
    "experiments": "04_multi_entity_gzip_and_subdirs/experiment_schema.json",
    "missing_entity": "04_multi_entity_gzip_and_subdirs/schema.json",
    "articles": "05_md5_sidecar_preprocessing/schema.json",
}

ENTITY_SCHEMAS = {table: json.loads((CASES / name).read_bytes()) for table, name in SCHEMA_FILES.items()}
