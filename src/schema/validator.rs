//! Compiles a schema's validator.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Keyword, PatternOptions, ReferencingError, Registry, ValidationError, Validator};
use referencing::Resolver;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::expansion::check_expansion;
use super::formats::FORMATS;
use super::prepare::{Findings, Neighbours, ReadReference};
use crate::error::{Error, Result};
use crate::json::{Node, TapeJson, repr};

/// The crate's default gives up on ordinary look-ahead patterns at about a million characters.
pub(super) const MAX_STEPS: usize = 50_000_000;
/// Each level of patience allows a quarter of the steps of the one before.
pub(super) const LEVELS: usize = 12;

/// Errors carry their place in the schema only if the schema has a base.
const DEFAULT_BASE: &str = "cdm-jsonl:///schema";
/// A part may refer to all the rest of its schema, so a large schema compiles few of them.
const MAX_RECOMPILED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct SchemaOptions {
    pub require_dialect: bool,
    pub ignore_formats: Vec<String>,
    /// The `file:` URI of a schema given by path.
    pub base_uri: Option<String>,
    pub read_reference: Option<ReadReference>,
}

pub struct Schema {
    pub(super) validator: Validator<TapeJson>,
    /// The same, with fewer backtracking steps at each level.
    pub(super) impatient: [OnceLock<Option<Validator<TapeJson>>>; LEVELS],
    pub(super) draft: Draft,
    pub(super) findings: Findings,
    registry: Registry<'static>,
    pub(super) base_uri: String,
    pub(super) ignore_formats: Vec<String>,
    parts: Mutex<HashMap<String, Option<Arc<Validator<TapeJson>>>>>,
    max_parts: usize,
}

impl Schema {
    pub(super) fn compile(
        mut document: Value,
        text_bytes: usize,
        dialect: Dialect,
        options: SchemaOptions,
    ) -> Result<Self> {
        if let Some(declared) = document.get_mut("$schema") {
            *declared = dialect.uri.into();
        }
        let base_uri = options.base_uri.unwrap_or_else(|| DEFAULT_BASE.into());
        let folder = |uri: &str| uri.rfind('/').map(|end| uri[..=end].to_owned());
        let id = document.get(dialect.draft.id_keyword()).and_then(Value::as_str).filter(|id| id.contains("://"));
        let neighbours = Neighbours {
            read: options.read_reference.map(Arc::new),
            folders: id.and_then(folder).zip(folder(&base_uri)),
            findings: Arc::default(),
        };
        neighbours.findings().prepare(&mut document);
        let registry = Registry::new()
            .draft(dialect.draft)
            .retriever(neighbours.clone())
            .add(&base_uri, document.clone())
            .and_then(|registry| registry.prepare());
        let findings = neighbours.findings().clone();
        let registry = registry.map_err(|error| reference_error(&error, &findings))?;
        if let Some(message) = findings.bad_pattern {
            return Err(Error::InvalidSchema(message));
        }
        check_expansion(&resolver(&registry, &base_uri)?, dialect.draft)?;
        let validator = build(&document, &base_uri, dialect.draft, &registry, &options.ignore_formats, MAX_STEPS)
            .map_err(|error| build_error(&error, &findings))?;
        Ok(Self {
            validator,
            impatient: Default::default(),
            draft: dialect.draft,
            findings,
            registry,
            base_uri,
            ignore_formats: options.ignore_formats,
            parts: Mutex::default(),
            max_parts: (MAX_RECOMPILED_BYTES / text_bytes.max(1)).max(8),
        })
    }

    #[inline]
    pub fn is_valid(&self, record: Node) -> bool {
        self.validator_for(record).is_valid(record)
    }

    pub fn has_aliases(&self) -> bool {
        self.findings.has_aliases
    }

    /// Looks up parts of the prepared documents by URI.
    pub(super) fn resolver(&self) -> Result<Resolver<'_>> {
        resolver(&self.registry, &self.base_uri)
    }

    /// A validator for the part of this schema at `uri`.
    pub(super) fn part(&self, uri: &str) -> Option<Validator<TapeJson>> {
        self.compile_keywords(&json!({"$ref": uri}))
    }

    /// As `part`, but compiled once for all threads. None also when too many have been.
    pub(super) fn shared_part(&self, uri: &str) -> Option<Arc<Validator<TapeJson>>> {
        let mut parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner);
        if !parts.contains_key(uri) && parts.len() < self.max_parts {
            parts.insert(uri.to_owned(), self.part(uri).map(Arc::new));
        }
        parts.get(uri)?.clone()
    }

    /// A validator for keywords that were taken out of this schema.
    pub fn compile_keywords(&self, keywords: &Value) -> Option<Validator<TapeJson>> {
        build(keywords, "cdm-jsonl:///part", self.draft, &self.registry, &self.ignore_formats, MAX_STEPS).ok()
    }

    pub(super) fn with_step_limit(&self, steps: usize) -> Option<Validator<TapeJson>> {
        let document = self.resolver().ok()?.lookup("#").ok()?.contents();
        build(document, &self.base_uri, self.draft, &self.registry, &self.ignore_formats, steps).ok()
    }
}

fn resolver<'r>(registry: &'r Registry, base_uri: &str) -> Result<Resolver<'r>> {
    let base = referencing::uri::from_str(base_uri).map_err(|error| reference_error(&error, &Findings::default()))?;
    Ok(registry.resolver(base))
}

fn build(
    document: &Value,
    base_uri: &str,
    draft: Draft,
    registry: &Registry,
    ignore_formats: &[String],
    backtracking_steps: usize,
) -> Result<Validator<TapeJson>, ValidationError<'static>> {
    let mut options = jsonschema::options_for::<TapeJson>()
        .offline()
        .with_draft(draft)
        .with_base_uri(base_uri)
        .with_registry(registry)
        .should_validate_formats(true)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(backtracking_steps));
    for (name, check) in FORMATS {
        let is_ignored = ignore_formats.iter().any(|ignored| ignored == name);
        options = options.with_format(name, if is_ignored { |_: &str| true } else { check });
    }
    // The standard leaves these to the implementation, and Python ignores them.
    let optional: &[&str] =
        if draft >= Draft::Draft201909 { &["dependencies"] } else { &["contentEncoding", "contentMediaType"] };
    for keyword in optional {
        options = options.with_keyword(*keyword, |_, _, _| Ok(Box::new(Ignored)));
    }
    options.build(document)
}

struct Ignored;

impl<'i> Keyword<'i, TapeJson> for Ignored {
    fn validate(&self, _: Node<'i>) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn is_valid(&self, _: Node<'i>) -> bool {
        true
    }
}

fn build_error(error: &ValidationError, findings: &Findings) -> Error {
    match (error.kind(), error.instance().as_str()) {
        (ValidationErrorKind::Referencing(cause), _) => reference_error(cause, findings),
        (ValidationErrorKind::Format { format }, Some(pattern)) if format == "regex" => Error::InvalidSchema(format!(
            "{} is not a 'regex' in ECMA-262 syntax, or in the Python syntax that translates to it",
            repr::of_str(findings.original_text(pattern))
        )),
        _ => Error::InvalidSchema(format!("{error}, at '{}' in the schema", error.instance_path())),
    }
}

pub(super) fn reference_error(error: &ReferencingError, findings: &Findings) -> Error {
    let (reference, why) = match error {
        ReferencingError::PointerToNowhere { pointer, .. } => {
            (format!("#{pointer}"), "nothing is defined there".into())
        }
        ReferencingError::NoSuchAnchor { anchor, .. } => (format!("#{anchor}"), "there is no such anchor".into()),
        ReferencingError::Unretrievable { uri, source, .. } => (uri.replace("cdm-jsonl:///", ""), source.to_string()),
        other => return Error::Reference(format!("Unable to resolve $ref: {other}")),
    };
    let reference = repr::of_str(findings.original_text(&reference));
    Error::Reference(format!(
        "Unable to resolve $ref {reference}: {why}. Define it in the schema, or correct the reference."
    ))
}
