import pyarrow as pa

from specs.pipelines.jsonlines_jsonschema.columns import required

EXPECTED_SCHEMAS = {
    "samples": pa.schema(
        [required("sample_id", pa.string()), required("ph", pa.float64()), required("ph_bucket", pa.string())]
    ),
    "sample_measurements": pa.schema([required("sample_id", pa.string()), required("metric", pa.string())]),
}
