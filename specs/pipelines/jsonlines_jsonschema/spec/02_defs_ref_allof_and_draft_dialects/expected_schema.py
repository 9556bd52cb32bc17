import pyarrow as pa

from specs.pipelines.jsonlines_jsonschema.columns import optional, required

CONTACT = pa.struct([required("email", pa.string(), "string (email)"), optional("orcid", pa.string(), "string")])
EXPECTED_SCHEMAS = {
    "submissions": pa.schema(
        [
            required("submission_id", pa.string(), "string"),
            required("submitted_date", pa.date32(), "string (date)"),
            required("contact", CONTACT),
        ]
    )
}
