import pyarrow as pa

from specs.pipelines.jsonlines_jsonschema.columns import required

EXPECTED_SCHEMAS = {
    "articles": pa.schema([required("pmid", pa.int64(), "integer"), required("title", pa.string(), "string")])
}
