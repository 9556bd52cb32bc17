//! What a schema asks of the value at one place in a record, taken apart for the direct reader.
//!
//! Nothing here judges a value. It only sorts keywords into those that say where the values are
//! (`type`, `properties`, `required`, `items`), and those that the validator is given.

use std::sync::Arc;

use jsonschema::{Draft, Validator};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use referencing::Resolver;
use serde_json::{Map, Value, json};

use super::validator::Schema;
use crate::json::pointer::joined;
use crate::json::{Kind, Kinds, TapeJson};

/// Also ends a cycle of references.
const MAX_PARTS: usize = 64;

/// One schema object, or boolean.
#[derive(Clone)]
struct Part<'s> {
    value: &'s Value,
    resolver: Resolver<'s>,
    uri: String,
}

/// The parts of a schema that all apply to one value.
#[derive(Clone)]
pub struct Subschema<'s> {
    schema: &'s Schema,
    parts: Vec<Part<'s>>,
}

/// A subschema with no union or conditional, and its references and `allOf`s followed.
pub struct Plain<'s> {
    flattened: Subschema<'s>,
    /// A value of one of these kinds is valid if it passes `keywords`, and its members or items are valid.
    pub kinds: Kinds,
    /// Schemas that look at a scalar, or at the size of a container, and no deeper.
    pub keywords: Vec<Map<String, Value>>,
    pub describes_contents: bool,
}

impl Schema {
    /// None if the parts of this schema cannot be judged alone.
    pub fn root(&self) -> Option<Subschema<'_>> {
        let (value, resolver, _) = self.resolver().ok()?.lookup("#").ok()?.into_inner();
        let root = Part { value, resolver, uri: format!("{}#", self.base_uri) };
        (!self.findings.has_dynamic_scope).then(|| Subschema { schema: self, parts: vec![root] })
    }
}

impl<'s> Part<'s> {
    fn child(&self, steps: &[&str], value: &'s Value, draft: Draft) -> Option<Self> {
        let mut uri = self.uri.clone();
        for step in steps {
            uri.push('/');
            uri.extend(utf8_percent_encode(&joined("", step)[1..], NON_ALPHANUMERIC));
        }
        Some(Self { value, resolver: self.resolver.in_subresource(draft.create_resource_ref(value)).ok()?, uri })
    }

    /// None for an anchor, since no URI leads below one, and for a document of another draft.
    fn follow(&self, reference: &str, draft: Draft) -> Option<Self> {
        let (document, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let mut base = self.resolver.base_uri();
        if !document.is_empty() {
            base = self.resolver.resolve_uri(&base.borrow(), document).ok()?;
        }
        let (value, resolver, target_draft) = self.resolver.lookup(reference).ok()?.into_inner();
        let uri = format!("{}#{pointer}", base.as_str().split('#').next()?);
        (target_draft == draft && (pointer.is_empty() || pointer.starts_with('/'))).then_some(Self {
            value,
            resolver,
            uri,
        })
    }
}

impl<'s> Subschema<'s> {
    /// Validators that a whole value must all pass.
    pub fn validators(&self) -> Option<Vec<Arc<Validator<TapeJson>>>> {
        let resolver = self.schema.resolver().ok()?;
        let compile = |part: &Part| {
            // Two resources may claim one `$id`.
            let leads_back = std::ptr::eq(resolver.lookup(&part.uri).ok()?.contents(), part.value);
            leads_back.then(|| self.schema.shared_part(&part.uri))?
        };
        self.parts.iter().map(compile).collect()
    }

    pub fn plain(&self) -> Option<Plain<'s>> {
        let flattened = Self { schema: self.schema, parts: Vec::new() };
        let mut plain = Plain { flattened, kinds: Kinds::ALL, keywords: Vec::new(), describes_contents: false };
        let mut waiting = self.parts.clone();
        for _ in 0..MAX_PARTS {
            match waiting.pop() {
                Some(part) => plain.add(part, &mut waiting)?,
                None => return Some(plain),
            }
        }
        None
    }
}

impl<'s> Plain<'s> {
    /// Sorts one part's keywords. The parts that it leads to join `waiting`.
    fn add(&mut self, part: Part<'s>, waiting: &mut Vec<Part<'s>>) -> Option<()> {
        let schema = self.flattened.schema;
        let draft = schema.draft;
        let Value::Object(keywords) = part.value else {
            return part.value.as_bool()?.then_some(());
        };
        if draft.detect(part.value) != draft {
            return None;
        }
        if let Some(reference) = keywords.get("$ref") {
            waiting.push(part.follow(reference.as_str()?, draft)?);
            if draft < Draft::Draft201909 {
                return Some(());
            }
        }
        let mut own = Map::new();
        for (keyword, value) in keywords {
            let mut exclude = |kinds: &[Kind]| self.kinds = self.kinds.without(kinds);
            match keyword.as_str() {
                "$ref" | "$schema" | "$id" | "id" | "$anchor" | "$defs" | "definitions" => {}
                "contentEncoding" | "contentMediaType" | "contentSchema" => {}
                "format" if schema.findings.unknown_formats.contains(value.as_str()?) => {}
                "type" => self.kinds = self.kinds.intersection(kinds_of(value)),
                "properties" | "additionalProperties" | "required" => self.describes_contents = true,
                "items" if !value.is_array() => self.describes_contents = true,
                "allOf" => {
                    for (index, branch) in value.as_array()?.iter().enumerate() {
                        waiting.push(part.child(&[keyword, &index.to_string()], branch, draft)?);
                    }
                }
                "anyOf" | "oneOf" => {
                    let (index, branch) = branch_beside_null(value)?;
                    waiting.push(part.child(&[keyword, &index.to_string()], branch, draft)?);
                    exclude(&[Kind::Null]);
                }
                "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "uniqueItems" | "contains"
                | "minContains" | "maxContains" => exclude(&[Kind::Array]),
                "patternProperties"
                | "propertyNames"
                | "unevaluatedProperties"
                | "dependencies"
                | "dependentRequired"
                | "dependentSchemas" => exclude(&[Kind::Object]),
                "enum" | "const" => {
                    exclude(&[Kind::Array, Kind::Object]);
                    own.insert(keyword.clone(), value.clone());
                }
                "format" | "pattern" | "minLength" | "maxLength" | "minimum" | "maximum" | "exclusiveMinimum"
                | "exclusiveMaximum" | "multipleOf" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
                    own.insert(keyword.clone(), value.clone());
                }
                other if draft.is_known_keyword(other) => return None,
                _ => {}
            }
        }
        self.keywords.push(own);
        self.flattened.parts.push(part);
        Some(())
    }

    pub fn required(&self) -> impl Iterator<Item = &'s str> {
        let lists = self.flattened.parts.iter().filter_map(|part| part.value["required"].as_array());
        lists.flatten().filter_map(Value::as_str)
    }

    /// What applies to an object's member.
    pub fn member(&self, name: &str) -> Option<Subschema<'s>> {
        self.descend(|part| match part["properties"].get(name) {
            Some(declared) => Some((vec!["properties", name], declared)),
            None => Some((vec!["additionalProperties"], part.get("additionalProperties")?)),
        })
    }

    /// What applies to each item of an array.
    pub fn item(&self) -> Option<Subschema<'s>> {
        self.descend(|part| Some((vec!["items"], part.get("items")?)))
    }

    fn descend<'n>(&self, find: impl Fn(&'s Value) -> Option<(Vec<&'n str>, &'s Value)>) -> Option<Subschema<'s>> {
        let Subschema { schema, parts } = &self.flattened;
        let child = |part: &Part<'s>| find(part.value).map(|(steps, value)| part.child(&steps, value, schema.draft));
        Some(Subschema { schema, parts: parts.iter().filter_map(child).collect::<Option<_>>()? })
    }
}

/// The kinds that are sure to have one of these types. Whether `1.0` is an integer is left to the validator.
fn kinds_of(types: &Value) -> Kinds {
    let names = types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice);
    names.iter().fold(Kinds::NONE, |kinds, name| {
        kinds.with(match name.as_str() {
            Some("null") => &[Kind::Null],
            Some("boolean") => &[Kind::Bool],
            Some("integer") => &[Kind::Int],
            Some("number") => &[Kind::Int, Kind::Float],
            Some("string") => &[Kind::String],
            Some("array") => &[Kind::Array],
            Some("object") => &[Kind::Object],
            _ => &[],
        })
    })
}

/// In a union of one schema and null, as pydantic writes an optional field, that schema decides every other value.
fn branch_beside_null(union: &Value) -> Option<(usize, &Value)> {
    let null = json!({"type": "null"});
    match union.as_array()?.as_slice() {
        [branch, other] if *other == null => Some((0, branch)),
        [other, branch] if *other == null => Some((1, branch)),
        _ => None,
    }
}
