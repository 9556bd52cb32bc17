//! Lets a schema that was inferred from a sample stand for all of the input, if the rest bears it out.

use serde_json::{Value, json};

use super::infer::Inferred;
use super::seen::MAX_EXACT;

impl Inferred {
    /// A schema that only those records satisfy which would leave this one as it is, however many of them came.
    pub fn confirming_schema(&self) -> Option<Value> {
        if self.depends_on_counts || self.schema.get("properties").is_none() {
            return None;
        }
        let mut schema = self.schema.clone();
        close(&mut schema);
        // In draft 4 alone, as in inference, `1.0` is not an integer.
        schema["$schema"] = "http://json-schema.org/draft-04/schema#".into();
        Some(schema)
    }
}

fn close(schema: &mut Value) {
    let types = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
    let has = |name: &str| types.iter().any(|each| each == name);
    // Beside floats, a long integer would make the column text. A column of integers refuses a longer one itself.
    if has("number") {
        schema["minimum"] = json!(-(MAX_EXACT as i64));
        schema["maximum"] = json!(MAX_EXACT);
    }
    if let Some(Value::Array(mut positions)) = schema.get_mut("prefixItems").map(Value::take) {
        positions.iter_mut().for_each(close);
        schema["items"] = positions.into();
        schema["additionalItems"] = false.into();
    } else if schema["items"].get("type").is_some() {
        close(&mut schema["items"]);
    } else if has("array") {
        schema["maxItems"] = 0.into();
    }
    if has("object") {
        schema["additionalProperties"] = false.into();
        for (_, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            close(property);
        }
    }
}
