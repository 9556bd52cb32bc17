//! Reads a schema document, and says what is wrong with one that breaks its metaschema.

use bumpalo::Bump;
use serde_json::Value;

use super::dialect::Dialect;
use super::explain::Explainer;
use super::validator::{Schema, SchemaOptions};
use crate::error::{Error, Result};
use crate::json::pointer::{Locator, Step};
use crate::json::{Parser, repr};

impl Schema {
    pub fn new(text: &str, options: SchemaOptions) -> Result<Self> {
        let document: Value = serde_json::from_str(text)
            .map_err(|error| Error::InvalidSchema(format!("The schema cannot be read as JSON: {error}")))?;
        let dialect = Dialect::of(&document, options.require_dialect)?;
        let compiled = Self::compile(document, text.len(), dialect, options);
        // Compiling applies the standard metaschemas, so a good schema is spared a second check.
        if compiled.is_err() || dialect.is_xsv {
            check_against_metaschema(text, dialect)?;
        }
        compiled
    }
}

/// Fails with the first error, in python-jsonschema's words.
fn check_against_metaschema(text: &str, dialect: Dialect) -> Result<()> {
    // Patterns and references are judged after they have been respelled, by compiling them.
    let ignore_formats = ["regex", "uri", "uri-reference"].map(String::from).to_vec();
    let metaschema =
        Schema::compile(dialect.metaschema(), 0, dialect, SchemaOptions { ignore_formats, ..Default::default() })?;
    let arena = Bump::new();
    let mut parser = Parser::new(&arena);
    if parser.parse(text).is_err() || metaschema.is_valid(parser.root()) {
        return Ok(());
    }
    let root = parser.root();
    let Some(first) = Explainer::new(&metaschema).violations(&metaschema.validator, root).into_iter().next() else {
        return Ok(());
    };
    let place: String = Locator::new(root)
        .steps(first.value)
        .map(|step| match step {
            Step::Key(key) => format!("[{}]", repr::of_str(key)),
            Step::Index(index) => format!("[{index}]"),
        })
        .collect();
    Err(Error::InvalidSchema(format!(
        "{}\n\nFailed validating '{}' in metaschema\n\nOn schema{place}:\n    {}",
        first.message,
        first.keyword.unwrap_or("false"),
        repr::of(first.value, 1000)
    )))
}
