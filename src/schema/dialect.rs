//! The supported `$schema` values.

use jsonschema::Draft;
use serde_json::{Value, json};

use crate::error::{Error, Result};

const XSV: &str = "https://kbase.github.io/cdm-data-loaders/schemas/xsv_config/0.1.0/schema.json";
pub const LATEST: &str = "https://json-schema.org/draft/2020-12/schema";
const DRAFTS: [(&str, Draft); 5] = [
    (LATEST, Draft::Draft202012),
    ("https://json-schema.org/draft/2019-09/schema", Draft::Draft201909),
    ("http://json-schema.org/draft-07/schema", Draft::Draft7),
    ("http://json-schema.org/draft-06/schema", Draft::Draft6),
    ("http://json-schema.org/draft-04/schema", Draft::Draft4),
];

#[derive(Clone, Copy)]
pub struct Dialect {
    pub draft: Draft,
    /// The standard draft's URI.
    pub uri: &'static str,
    /// KBase's dialect: 2020-12 with one more root keyword, which records never meet.
    pub is_xsv: bool,
}

impl Dialect {
    pub fn of(document: &Value, required: bool) -> Result<Self> {
        let declared = match document.get("$schema") {
            Some(Value::String(uri)) => uri.as_str(),
            None if !required => LATEST,
            _ => return Err(Error::Dialect("JSON Schema is missing the $schema keyword".into())),
        };
        let name = declared.strip_suffix('#').unwrap_or(declared);
        let is_xsv = name == XSV;
        let (uri, draft) =
            DRAFTS.into_iter().find(|(uri, _)| *uri == if is_xsv { LATEST } else { name }).ok_or_else(|| {
                let supported = DRAFTS.map(|(uri, _)| uri).join(", ");
                Error::Dialect(format!("Unsupported JSON Schema draft: {declared} (supported: {supported})"))
            })?;
        Ok(Self { draft, uri, is_xsv })
    }

    /// The schema that documents of this dialect must satisfy.
    pub fn metaschema(self) -> Value {
        let mut metaschema = json!({"$schema": self.uri, "allOf": [{"$ref": self.uri}]});
        if self.is_xsv {
            let character = json!({"type": "string", "minLength": 1, "maxLength": 1});
            metaschema["properties"] = json!({"x-xsv-config": {
                "type": "object",
                "minProperties": 1,
                "additionalProperties": false,
                "properties": {
                    "x-has-header": {"type": "boolean"},
                    "x-delimiter": character,
                    "x-comment-char": character,
                    "x-quote": character,
                    "x-escape": character,
                    "x-quoting-policy": {"enum": ["all", "necessary", "nonnumeric", "never"]},
                    "x-null-regex": {"type": "string"},
                    "x-null-cols": {"type": "array", "items": {"type": "string"}, "minItems": 1},
                },
            }});
        }
        metaschema
    }
}
