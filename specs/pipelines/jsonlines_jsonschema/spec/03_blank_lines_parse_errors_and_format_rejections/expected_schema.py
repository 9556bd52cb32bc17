import pyarrow as pa

from specs.pipelines.jsonlines_jsonschema.columns import required

EXPECTED_SCHEMAS = {
    "contacts": pa.schema(
        [
            required("id", pa.string(), "string"),
            required("count", pa.int64(), "integer"),
            required("contact_email", pa.string(), "string (email)"),
        ]
    )
}
