import pyarrow as pa

from specs.pipelines.jsonlines_jsonschema.columns import required

PROJECTS = pa.schema([required("project_id", pa.string(), "string"), required("name", pa.string(), "string")])
EXPERIMENTS = pa.schema(
    [
        required("exp_id", pa.string(), "string"),
        required("project_id", pa.string(), "string"),
        required("reads", pa.int64(), "integer"),
    ]
)
EXPECTED_SCHEMAS = {"projects": PROJECTS, "experiments": EXPERIMENTS, "missing_entity": PROJECTS}
