//! Turns the validator's errors into the violations that python-jsonschema would list.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use jsonschema::JsonType;
use jsonschema::error::{TypeKind, ValidationErrorKind as ErrorKind};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::messages::{SchemaLocation, keyword, message, shortened};
use super::validator::Schema;
use crate::json::pointer::Locator;
use crate::json::{Entry, MAX_ERRORS, Mark, Node, TapeJson, repr, within_error_budget};
use crate::reject::MAX_ERROR_BYTES;

pub struct Violation<'a> {
    pub value: Node<'a>,
    pub keyword: Option<&'static str>,
    /// Empty past the cap on error text, where only pruning has a use for a violation.
    pub message: String,
    /// The keyword's value as JSON; for `required`, the missing name.
    pub expected: Option<Arc<str>>,
    /// Under `anyOf` or `oneOf`: what is wrong in the branch that came closest.
    pub closest: Vec<Violation<'a>>,
}

impl<'a> Violation<'a> {
    /// The violations that best say where the trouble is: those of the closest branch, or this one.
    pub fn innermost(&self) -> Vec<&Violation<'a>> {
        if self.closest.is_empty() { vec![self] } else { self.closest.iter().flat_map(Self::innermost).collect() }
    }
}

/// One per thread: it remembers each place in the schema that has had an error.
pub struct Explainer<'s> {
    schema: &'s Schema,
    locations: HashMap<String, Rc<SchemaLocation<'s>>>,
}

impl<'s> Explainer<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        Self { schema, locations: HashMap::default() }
    }

    /// Everything wrong with a record that is not valid. A container
    /// that pruning emptied is excused from its own constraints; only that can leave the list empty.
    pub fn violations<'a>(&mut self, validator: &Validator<TapeJson>, record: Node<'a>) -> Vec<Violation<'a>> {
        let locator = Locator::new(record);
        let plain = |message| Violation { value: record, keyword: None, message, expected: None, closest: Vec::new() };
        let Some(errors) = within_error_budget(|| validator.iter_errors(record).collect::<Vec<_>>()) else {
            let first = within_error_budget(|| validator.validate(record).err()).flatten();
            let mut violations = self.explain(first.as_slice(), &locator);
            violations.push(plain(format!("... (the line fails more than {MAX_ERRORS} checks, too many to list)")));
            return violations;
        };
        if errors.is_empty() {
            return vec![plain(format!("{} is not valid under the schema", repr::of(record, MAX_ERROR_BYTES)))];
        }
        self.explain(&errors, &locator)
    }

    fn explain<'a>(&mut self, errors: &[ValidationError], record: &Locator<'a>) -> Vec<Violation<'a>> {
        let mut violations = Vec::with_capacity(errors.len());
        let mut grouped = HashSet::default();
        let mut bytes = 0;
        for error in errors.iter().filter(|error| !is_excused(error, record)) {
            let from = violations.len();
            let value = record.find(error.instance_path().as_str());
            if bytes > MAX_ERROR_BYTES {
                violations.push(Violation {
                    value,
                    keyword: None,
                    message: String::new(),
                    expected: None,
                    closest: Vec::new(),
                });
                continue;
            }
            let location = self.location(error);
            let violation = |value, keyword, message| Violation {
                value,
                keyword,
                message,
                expected: location.expected.clone(),
                closest: Vec::new(),
            };
            let mut is_first_for =
                |value: Node| grouped.insert((error.evaluation_path().clone(), record.root.offset_of(value)));
            match error.kind() {
                // Python reports surplus items once per array, and each dependency with its trigger.
                ErrorKind::FalseSchema if location.is_closed_items(self.schema) => {
                    let (parent, _) = error.instance_path().as_str().rsplit_once('/').unwrap_or_default();
                    let array = record.find(parent);
                    if is_first_for(array) {
                        violations.push(violation(array, Some("items"), location.surplus_items(array)));
                    }
                }
                ErrorKind::Required { .. } if location.dependency_keyword().is_some() => {
                    if is_first_for(value) {
                        let unmet = location.unmet_dependencies(value).into_iter();
                        violations.extend(unmet.map(|text| violation(value, location.dependency_keyword(), text)));
                    }
                }
                ErrorKind::PropertyNames { error: inner } => {
                    let name = [Entry::string("", inner.instance().as_str().unwrap_or_default())];
                    let text = message(self.schema, inner, &self.location(inner), Node::new(&name));
                    violations.push(violation(value, keyword(inner.kind(), &self.location(inner)), text));
                }
                kind => {
                    let mut found =
                        violation(value, keyword(kind, &location), message(self.schema, error, &location, value));
                    match kind {
                        ErrorKind::Required { property } => found.expected = Some(property.to_string().into()),
                        ErrorKind::AnyOf { context } | ErrorKind::OneOfNotValid { context } => {
                            if let Some(unknown_tag) = unknown_tag(context, record) {
                                found.closest = vec![unknown_tag];
                            } else if let Some(branch) = closest_branch(error, context) {
                                found.closest = self.explain(branch, record);
                            }
                        }
                        _ => {}
                    }
                    violations.push(found);
                }
            }
            let pointer_bytes = error.instance_path().as_str().len();
            bytes += violations[from..].iter().map(|violation| violation.message.len() + pointer_bytes).sum::<usize>();
        }
        violations
    }

    fn location(&mut self, error: &ValidationError) -> Rc<SchemaLocation<'s>> {
        let uri = error.absolute_keyword_location().map_or("", |uri| uri.as_str());
        if let Some(location) = self.locations.get(uri) {
            return location.clone();
        }
        self.locations.entry(uri.to_owned()).or_insert(Rc::new(SchemaLocation::at(self.schema, uri))).clone()
    }
}

fn is_excused(error: &ValidationError, record: &Locator) -> bool {
    // Pruning marks the root of a record in which it emptied something, so other records skip the search.
    record.root.entry().mark == Mark::HoldsEmptied
        && match error.kind() {
            ErrorKind::AnyOf { context } | ErrorKind::OneOfNotValid { context } => {
                context.iter().any(|branch| branch.iter().all(|error| is_excused(error, record)))
            }
            _ => record.find(error.instance_path().as_str()).entry().mark == Mark::Emptied,
        }
}

/// The values that a failed `const` or `enum` allows.
fn allowed<'e>(error: &'e ValidationError) -> Option<&'e [Value]> {
    match error.kind() {
        ErrorKind::Constant { expected_value } => Some(std::slice::from_ref(expected_value)),
        ErrorKind::Enum { options } => Some(options.as_array()?),
        _ => None,
    }
}

/// If every branch refuses one and the same value by listing others, that value with all the lists as one `enum`.
fn unknown_tag<'a>(branches: &[Vec<ValidationError<'static>>], record: &Locator<'a>) -> Option<Violation<'a>> {
    let branches: Vec<_> = branches.iter().filter(|branch| !is_null_branch(branch)).collect();
    let (first, [_, ..]) = branches.split_first()? else {
        return None;
    };
    first.iter().filter(|error| allowed(error).is_some()).find_map(|error| {
        let mut tags = Vec::new();
        for branch in &branches {
            let mut at_same_place = branch.iter().filter(|other| other.instance_path() == error.instance_path());
            tags.extend(at_same_place.find_map(allowed)?);
        }
        let tags: Value = tags.into_iter().collect::<IndexSet<_>>().into_iter().cloned().collect();
        let value = record.find(error.instance_path().as_str());
        let message =
            format!("{} is not one of {}", repr::of(value, MAX_ERROR_BYTES), shortened(repr::of_value(&tags)));
        let expected = Some(tags.to_string().into());
        Some(Violation { value, keyword: Some("enum"), message, expected, closest: Vec::new() })
    })
}

fn is_null_branch(branch: &[ValidationError]) -> bool {
    matches!(branch, [only] if matches!(only.kind(), ErrorKind::Type { kind: TypeKind::Single(JsonType::Null) }))
}

/// The branch meant for this value: one of the right type, whose tag matches, and whose fields fit best.
fn closest_branch<'e>(
    union: &ValidationError,
    branches: &'e [Vec<ValidationError<'static>>],
) -> Option<&'e [ValidationError<'static>]> {
    let depth = |error: &ValidationError| error.instance_path().as_str().matches('/').count();
    let is_wrong_type = |error: &ValidationError| {
        depth(error) == depth(union) && matches!(error.kind(), ErrorKind::Type { .. } | ErrorKind::FalseSchema)
    };
    let is_wrong_tag = |error: &&ValidationError| allowed(error).is_some_and(|values| values.len() == 1);
    let wrong_fields = |error: &ValidationError| match error.kind() {
        _ if depth(error) > depth(union) => 0,
        ErrorKind::AdditionalProperties { unexpected } => unexpected.len(),
        _ => 1,
    };
    let candidates: Vec<_> =
        branches.iter().filter(|branch| !(is_null_branch(branch) && depth(&branch[0]) == depth(union))).collect();
    let best = candidates
        .iter()
        .filter(|branch| candidates.len() == 1 || !branch.iter().any(is_wrong_type))
        .min_by_key(|branch| {
            (branch.iter().filter(is_wrong_tag).count(), branch.iter().map(wrong_fields).sum::<usize>(), branch.len())
        })?;
    Some(best)
}
