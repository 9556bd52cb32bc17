import pyarrow as pa

from specs.pipelines.jsonlines_jsonschema.columns import optional, required

STATS = pa.struct([required("n50", pa.int64(), "integer"), optional("source_lab", pa.string(), "string")])
EXPECTED_SCHEMAS = {
    "genomes": pa.schema(
        [
            required("genome_id", pa.string(), "string"),
            required("contig_count", pa.int64(), "integer"),
            required("gc_content", pa.float64(), "number"),
            required("is_complete", pa.bool_(), "boolean"),
            optional("strain", pa.string(), "string"),
            optional("tags", pa.list_(required("item", pa.string(), "string"))),
            optional("assembly_stats", STATS),
        ]
    )
}
