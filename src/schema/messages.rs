//! The wording of python-jsonschema 4.26 for each keyword.

use std::cell::OnceCell;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind as ErrorKind;
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;

use super::validator::Schema;
use crate::json::{Node, TapeJson, repr};
use crate::reject::MAX_ERROR_BYTES;

/// The place in the schema where an error arose. The validator's errors leave out much that Python prints.
pub struct SchemaLocation<'s> {
    /// The last part of the location: a keyword, or the name of a `false` schema.
    name: String,
    value: &'s Value,
    parent: &'s Value,
    parent_uri: String,
    /// The value's repr, or for `type` the reprs of its names.
    shown: String,
    pub expected: Option<Arc<str>>,
    contains: OnceCell<Option<Validator<TapeJson>>>,
}

impl<'s> SchemaLocation<'s> {
    pub fn at(schema: &'s Schema, uri: &str) -> Self {
        let lookup = |uri: &str| {
            let found = schema.resolver().ok().and_then(|resolver| resolver.lookup(uri).ok());
            found.map_or(&Value::Null, |found| found.contents())
        };
        let (parent_uri, name) = uri.rsplit_once('/').filter(|(parent, _)| parent.contains('#')).unwrap_or((uri, ""));
        let parent = lookup(parent_uri);
        // In draft 4 the exclusive keywords are flags on the plain ones.
        let value = match (name, lookup(uri)) {
            ("exclusiveMinimum", Value::Bool(_)) => &parent["minimum"],
            ("exclusiveMaximum", Value::Bool(_)) => &parent["maximum"],
            (_, value) => value,
        };
        let original = schema.findings.original(value);
        let shown = match &original {
            Value::Array(types) if name == "type" => joined(types.iter().map(repr::of_value)),
            other => repr::of_value(other),
        };
        let shown = shortened(shown);
        let is_subschemas = matches!(name, "anyOf" | "oneOf" | "not" | "contains" | "propertyNames");
        Self {
            name: name.to_owned(),
            value,
            parent,
            parent_uri: parent_uri.to_owned(),
            shown,
            expected: (!is_subschemas).then(|| original.to_string().into()),
            contains: OnceCell::new(),
        }
    }

    /// Whether this is the keyword `items: false` of 2020-12, rather than a property of that name.
    pub fn is_closed_items(&self, schema: &Schema) -> bool {
        let containers = ["/properties", "/patternProperties", "/$defs", "/definitions", "/dependentSchemas"];
        schema.draft == Draft::Draft202012
            && self.name == "items"
            && !containers.iter().any(|container| self.parent_uri.ends_with(container))
    }

    pub fn surplus_items(&self, array: Node) -> String {
        let allowed = self.parent["prefixItems"].as_array().map_or(0, Vec::len);
        let extra = array.count().saturating_sub(allowed);
        let items = joined(array.children().skip(allowed).map(shown));
        let items = if extra == 1 { items } else { format!("[{items}]") };
        let noun = if allowed == 1 { "item" } else { "items" };
        format!("Expected at most {allowed} {noun} but found {extra} extra: {items}")
    }

    pub fn dependency_keyword(&self) -> Option<&'static str> {
        ["dependentRequired", "dependencies"].into_iter().find(|name| self.value.is_object() && *name == self.name)
    }

    pub fn unmet_dependencies(&self, object: Node) -> Vec<String> {
        let triggered = self.value.as_object().into_iter().flatten().filter(|(name, _)| object.member(name).is_some());
        let mut messages = Vec::new();
        for (trigger, needed) in triggered {
            let needed = needed.as_array().into_iter().flatten().filter_map(Value::as_str);
            for name in needed.filter(|name| object.member(name).is_none()) {
                messages.push(format!("{} is a dependency of {}", repr::of_str(name), repr::of_str(trigger)));
            }
        }
        messages
    }

    fn count_contained(&self, schema: &Schema, array: Node) -> usize {
        let contains = self.contains.get_or_init(|| schema.part(&format!("{}/contains", self.parent_uri)));
        contains.as_ref().map_or(0, |contains| array.children().filter(|item| contains.is_valid(*item)).count())
    }
}

/// A schema's value is repeated in the message of every line that fails it.
pub fn shortened(mut text: String) -> String {
    const MAX_BYTES: usize = 4096;
    if text.len() > MAX_BYTES {
        let kept = text.floor_char_boundary(MAX_BYTES);
        text = format!("{}... ({} more bytes)", &text[..kept], text.len() - kept);
    }
    text
}

fn shown(value: Node) -> String {
    repr::of(value, MAX_ERROR_BYTES)
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

/// `'a' was` or `'a', 'b' were`.
fn subjects(parts: Vec<String>, singular: &str, plural: &str) -> String {
    format!("{} {}", parts.join(", "), if parts.len() == 1 { singular } else { plural })
}

fn sorted_reprs<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.into_iter().map(repr::of_str).collect()
}

pub fn keyword(kind: &ErrorKind, location: &SchemaLocation) -> Option<&'static str> {
    const KEYWORDS: [&str; 30] = [
        "type",
        "required",
        "enum",
        "format",
        "pattern",
        "minimum",
        "maximum",
        "additionalProperties",
        "anyOf",
        "oneOf",
        "const",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "uniqueItems",
        "not",
        "minProperties",
        "maxProperties",
        "additionalItems",
        "contains",
        "minContains",
        "maxContains",
        "propertyNames",
        "unevaluatedItems",
        "unevaluatedProperties",
        "$ref",
    ];
    let name = match kind {
        ErrorKind::FalseSchema if location.name == "additionalProperties" => &location.name,
        kind => kind.keyword(),
    };
    KEYWORDS.into_iter().find(|keyword| *keyword == name)
}

pub fn message(schema: &Schema, error: &ValidationError, location: &SchemaLocation, value: Node) -> String {
    let about = |words: &str, limit: &str| {
        let mut text = String::with_capacity(64);
        repr::push(&mut text, value, MAX_ERROR_BYTES);
        text.extend([" ", words, limit]);
        text
    };
    let limited = |words: &str| about(words, &location.shown);
    let not_contained = || match schema.draft {
        Draft::Draft6 | Draft::Draft7 => format!("None of {} are valid under the given schema", shown(value)),
        _ => about("does not contain items matching the given schema", ""),
    };
    match error.kind() {
        ErrorKind::Type { .. } => limited("is not of type "),
        ErrorKind::Required { property } => {
            format!("{} is a required property", repr::of_str(property.as_str().unwrap_or_default()))
        }
        ErrorKind::Enum { .. } => limited("is not one of "),
        ErrorKind::Constant { .. } => format!("{} was expected", location.shown),
        ErrorKind::Format { .. } => limited("is not a "),
        ErrorKind::Pattern { .. } => limited("does not match "),
        ErrorKind::BacktrackLimitExceeded { .. } => limited("is past the backtracking limit of the pattern "),
        ErrorKind::Minimum { .. } => limited("is less than the minimum of "),
        ErrorKind::Maximum { .. } => limited("is greater than the maximum of "),
        ErrorKind::ExclusiveMinimum { .. } => limited("is less than or equal to the minimum of "),
        ErrorKind::ExclusiveMaximum { .. } => limited("is greater than or equal to the maximum of "),
        ErrorKind::MultipleOf { .. } => limited("is not a multiple of "),
        ErrorKind::Not { .. } => limited("should not be valid under "),
        ErrorKind::MinLength { limit: 1 }
        | ErrorKind::MinItems { limit: 1 }
        | ErrorKind::MinProperties { limit: 1 } => about("should be non-empty", ""),
        ErrorKind::MaxLength { limit: 0 }
        | ErrorKind::MaxItems { limit: 0 }
        | ErrorKind::MaxProperties { limit: 0 } => about("is expected to be empty", ""),
        ErrorKind::MinLength { .. } | ErrorKind::MinItems { .. } => about("is too short", ""),
        ErrorKind::MaxLength { .. } | ErrorKind::MaxItems { .. } => about("is too long", ""),
        ErrorKind::MinProperties { .. } => about("does not have enough properties", ""),
        ErrorKind::MaxProperties { .. } => about("has too many properties", ""),
        ErrorKind::UniqueItems => about("has non-unique elements", ""),
        ErrorKind::AnyOf { .. } | ErrorKind::OneOfNotValid { .. } => {
            about("is not valid under any of the given schemas", "")
        }
        ErrorKind::OneOfMultipleValid { context } => {
            let matched = context.iter().enumerate().filter(|(_, errors)| errors.is_empty());
            let mut matched: Vec<_> =
                matched.map(|(index, _)| repr::of_value(&schema.findings.original(&location.value[index]))).collect();
            let first = usize::from(!matched.is_empty());
            matched.rotate_left(first);
            about("is valid under each of ", &matched.join(", "))
        }
        ErrorKind::FalseSchema => format!("False schema does not allow {}", shown(value)),
        ErrorKind::Contains => not_contained(),
        ErrorKind::MinContains { .. } => match location.count_contained(schema, value) {
            0 => not_contained(),
            count => format!(
                "Too few items match the given schema (expected at least {} but only {count} matched)",
                location.shown
            ),
        },
        ErrorKind::MaxContains { .. } => {
            format!("Too many items match the given schema (expected at most {})", location.shown)
        }
        ErrorKind::AdditionalItems { limit } => {
            let extra = subjects(value.children().skip(*limit).map(shown).collect(), "was", "were");
            format!("Additional items are not allowed ({extra} unexpected)")
        }
        ErrorKind::AdditionalProperties { unexpected } => {
            let names = sorted_reprs(unexpected.iter().map(String::as_str));
            match location.parent["patternProperties"].as_object() {
                Some(patterns) => {
                    let patterns = sorted_reprs(patterns.keys().map(|pattern| schema.findings.original_text(pattern)));
                    format!("{} not match any of the regexes: {}", subjects(names, "does", "do"), patterns.join(", "))
                }
                None => {
                    format!("Additional properties are not allowed ({} unexpected)", subjects(names, "was", "were"))
                }
            }
        }
        ErrorKind::UnevaluatedItems { unexpected } => {
            let as_repr =
                |json: &String| serde_json::from_str(json).map_or_else(|_| json.clone(), |item| repr::of_value(&item));
            let extra = subjects(unexpected.iter().map(as_repr).collect(), "was", "were");
            format!("Unevaluated items are not allowed ({extra} unexpected)")
        }
        ErrorKind::UnevaluatedProperties { unexpected } if location.value == &Value::Bool(false) => {
            let extra = subjects(sorted_reprs(unexpected.iter().map(String::as_str)), "was", "were");
            format!("Unevaluated properties are not allowed ({extra} unexpected)")
        }
        ErrorKind::UnevaluatedProperties { unexpected } => {
            let extra = subjects(unexpected.iter().map(|name| repr::of_str(name)).collect(), "was", "were");
            format!("Unevaluated properties are not valid under the given schema ({extra} unevaluated and invalid)")
        }
        _ => error.to_string(),
    }
}
