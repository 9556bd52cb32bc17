//! Readies schema documents for the validator, and reads the neighbouring files they refer to.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jsonschema::{Retrieve, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value};

use super::formats::FORMATS;
use super::pattern;
use crate::json::repr;

/// Returns the JSON text at a `file:` URI.
pub type ReadReference = Box<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

/// Lists other keys that are read as the property whose schema has it.
pub const ALIASES: &str = "x-cdm-aliases";

const NOT_IN_URI: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');
const NOT_IN_FRAGMENT: &AsciiSet = &NOT_IN_URI.add(b'[').add(b']').add(b'#');

/// What preparing the documents found.
#[derive(Clone, Default)]
pub struct Findings {
    /// Respelled text to what the user wrote, for messages.
    originals: HashMap<String, String>,
    pub unknown_formats: BTreeSet<String>,
    pub bad_pattern: Option<String>,
    /// What a part of the schema means may then depend on the way to it.
    pub has_dynamic_scope: bool,
    pub has_aliases: bool,
    /// Whether a pattern has look-around or a back-reference, or may have.
    pub has_backtracking: bool,
}

impl Findings {
    /// Respells patterns and references in place, wherever a schema could be.
    pub fn prepare(&mut self, schema: &mut Value) {
        match schema {
            Value::Array(schemas) => schemas.iter_mut().for_each(|schema| self.prepare(schema)),
            Value::Object(keywords) => keywords.iter_mut().for_each(|(name, value)| self.prepare_keyword(name, value)),
            _ => {}
        }
    }

    fn prepare_keyword(&mut self, keyword: &str, value: &mut Value) {
        match (keyword, value) {
            ("const" | "enum" | "default" | "example" | "examples", _) => {}
            ("$dynamicRef" | "$dynamicAnchor" | "$recursiveRef" | "$recursiveAnchor", _) => {
                self.has_dynamic_scope = true
            }
            (ALIASES, _) => self.has_aliases = true,
            ("pattern", Value::String(pattern)) => *pattern = self.pattern(pattern),
            ("$ref" | "$id" | "id", Value::String(uri)) => *uri = self.noted(uri, escaped_uri(uri)),
            ("format", Value::String(name)) => {
                if FORMATS.iter().all(|(known, _)| known != name) {
                    self.unknown_formats.insert(name.clone());
                }
            }
            ("patternProperties", Value::Object(schemas)) => {
                *schemas =
                    std::mem::take(schemas).into_iter().map(|(key, schema)| (self.pattern(&key), schema)).collect();
                schemas.values_mut().for_each(|schema| self.prepare(schema));
            }
            (
                "properties" | "$defs" | "definitions" | "dependentSchemas" | "dependencies" | "schemas",
                Value::Object(schemas),
            ) => schemas.values_mut().for_each(|schema| self.prepare(schema)),
            (_, value) => self.prepare(value),
        }
    }

    fn pattern(&mut self, pattern: &str) -> String {
        let translated = pattern::translate(pattern).unwrap_or_else(|why| {
            self.bad_pattern.get_or_insert(format!("The pattern {} cannot be used: {why}", repr::of_str(pattern)));
            pattern.to_owned()
        });
        self.has_backtracking |= pattern::may_backtrack(&translated);
        self.noted(pattern, translated)
    }

    fn noted(&mut self, original: &str, respelled: String) -> String {
        if original != respelled {
            self.originals.insert(respelled.clone(), original.to_owned());
        }
        respelled
    }

    pub fn original_text<'a>(&'a self, text: &'a str) -> &'a str {
        self.originals.get(text).map_or(text, String::as_str)
    }

    /// A part of a prepared schema as the user wrote it.
    pub fn original(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.original_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.original(item)).collect(),
            Value::Object(members) => {
                let restored =
                    members.iter().map(|(key, value)| (self.original_text(key).into(), self.original(value)));
                Value::Object(restored.collect::<Map<_, _>>())
            }
            other => other.clone(),
        }
    }
}

/// Generators write references such as `#/$defs/Page[int]`, which Python resolves as they stand.
fn escaped_uri(uri: &str) -> String {
    match uri.split_once('#') {
        Some((document, fragment)) => {
            format!("{}#{}", utf8_percent_encode(document, NOT_IN_URI), utf8_percent_encode(fragment, NOT_IN_FRAGMENT))
        }
        None => utf8_percent_encode(uri, NOT_IN_URI).to_string(),
    }
}

/// Supplies the documents that a schema refers to. It reads local files only.
#[derive(Clone)]
pub struct Neighbours {
    pub read: Option<Arc<ReadReference>>,
    /// The folders of the schema's `$id` and of its file: what is beside the one is read from beside the other.
    pub folders: Option<(String, String)>,
    pub findings: Arc<Mutex<Findings>>,
}

impl Neighbours {
    pub fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Retrieve for Neighbours {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let beside =
            self.folders.as_ref().and_then(|(id, file)| Some(format!("{file}{}", uri.as_str().strip_prefix(id)?)));
        let location = beside.as_deref().unwrap_or(uri.as_str());
        let Some(read) = self.read.as_ref().filter(|_| location.starts_with("file:///")) else {
            return Err(
                "nothing is fetched from the network, and other files are read only for a schema given by path".into(),
            );
        };
        let mut document = serde_json::from_str(&read(location)?)?;
        self.findings().prepare(&mut document);
        Ok(document)
    }
}
