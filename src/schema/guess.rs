//! Lets a schema that was inferred from a sample stand for all of the input, if the rest bears it out.

use serde_json::{Value, json};

use super::infer::{LEAST_MAP_KEYS, MAX_EXACT, SPARSE_WITH_REQUIRED};

/// A schema that only those records satisfy which would leave `inferred` as it is, however many of them came.
/// None if some part of `inferred` rests on more than the kinds of value that were seen.
pub fn confirming_schema(inferred: &Value) -> Option<Value> {
    let mut schema = inferred.clone();
    close(&mut schema, true)?;
    // In draft 4 alone, as in inference, `1.0` is not an integer.
    schema["$schema"] = "http://json-schema.org/draft-04/schema#".into();
    Some(schema)
}

fn close(schema: &mut Value, is_root: bool) -> Option<()> {
    let types = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
    let has = |name: &str| types.iter().any(|each| each == name);
    if has("number") || (has("integer") && types.len() > 1 + usize::from(has("null"))) {
        // The strings may be there only to hold long integers. A column of integers alone refuses those itself.
        if has("string") {
            return None;
        }
        schema["minimum"] = json!(-(MAX_EXACT as i64));
        schema["maximum"] = json!(MAX_EXACT);
    }
    match schema.get_mut("items") {
        Some(items) => close(items, false)?,
        None if has("array") => schema["maxItems"] = 0.into(),
        None => {}
    }
    if has("object") {
        let keys = schema["properties"].as_object().map_or(0, serde_json::Map::len);
        let required = schema["required"].as_array().map_or(0, Vec::len);
        let may_prove_sparse = keys >= LEAST_MAP_KEYS && (required as f64) < SPARSE_WITH_REQUIRED * keys as f64;
        if schema.get("additionalProperties").is_some() || (may_prove_sparse && !is_root) {
            return None;
        }
        schema["additionalProperties"] = false.into();
        for property in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            close(property.1, false)?;
        }
    }
    Some(())
}
