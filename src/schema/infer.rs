//! Infers a schema from every record seen. Profiles merge, so each chunk can make its own.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use jsonschema::formats::is_valid_datetime;
use serde_json::{Map, Value, json};

use super::dialect::LATEST;
use crate::columns::{MAX_NESTING, parse_date};
use crate::error::{Error, Result};
use crate::json::{Kind, Node, same_key};

/// An inner object with more distinct keys than this is a map, whatever the keys look like.
const MAX_RECORD_KEYS: usize = 2000;
/// Beyond this, a part of the schema is left free-form, so that the whole always has a layout.
const MAX_INFERRED_FIELDS: usize = super::layout::MAX_FIELDS / 2;
/// Integers up to this size are exact as doubles.
pub(super) const MAX_EXACT: u64 = 1 << 53;
/// An object with this many keys is sparse if the average key is in less than a share of its values.
pub(super) const LEAST_MAP_KEYS: usize = 20;
pub(super) const SPARSE_WITH_REQUIRED: f64 = 0.02;
const SPARSE_WITHOUT_REQUIRED: f64 = 0.2;

/// The values seen at one place in the records.
#[derive(Default)]
pub struct Profile {
    seen: u64,
    nulls: bool,
    booleans: bool,
    integers: bool,
    inexact_integers: bool,
    big_integers: bool,
    floats: bool,
    strings: bool,
    non_dates: bool,
    non_timestamps: bool,
    arrays: bool,
    items: Option<Box<Profile>>,
    objects: u64,
    properties: IndexMap<Box<str>, Profile, RandomState>,
    /// Takes the place of `properties` once the object is known to be a map.
    values: Option<Box<Profile>>,
}

impl Profile {
    pub fn add_record(&mut self, record: Node) {
        self.add(record, 0);
    }

    pub fn bytes_in_memory(&self) -> usize {
        let inner = self.items.iter().chain(&self.values).map(|inner| inner.bytes_in_memory());
        let properties = self.properties.iter().map(|(key, property)| key.len() + property.bytes_in_memory());
        size_of::<Self>() + inner.chain(properties).sum::<usize>()
    }

    fn add(&mut self, node: Node, depth: usize) {
        self.seen += 1;
        match node.kind() {
            Kind::Null => self.nulls = true,
            Kind::Bool => self.booleans = true,
            Kind::Int => {
                self.integers = true;
                self.inexact_integers |= node.as_int().unsigned_abs() > MAX_EXACT;
            }
            Kind::BigInt => (self.integers, self.big_integers) = (true, true),
            Kind::Float => self.floats = true,
            Kind::String => {
                self.strings = true;
                self.non_dates = self.non_dates || parse_date(node.text()).is_none();
                self.non_timestamps = self.non_timestamps || !is_valid_datetime(node.text());
            }
            Kind::Array => {
                self.arrays = true;
                for item in node.children().filter(|_| depth <= MAX_NESTING) {
                    self.items.get_or_insert_default().add(item, depth + 1);
                }
            }
            Kind::Object => {
                self.objects += 1;
                if depth <= MAX_NESTING {
                    self.add_members(node, depth);
                }
            }
        }
    }

    fn add_members(&mut self, object: Node, depth: usize) {
        if let Some(values) = &mut self.values {
            return object.children().for_each(|member| values.add(member, depth + 1));
        }
        let mut next = 0;
        for member in object.children() {
            // Keys usually come in the same order each time.
            if !self.properties.get_index(next).is_some_and(|(key, _)| same_key(key, member.key())) {
                next = match self.properties.get_index_of(member.key()) {
                    Some(index) => index,
                    // The root cannot become a map; it is refused later, so stop growing.
                    None if depth == 0 && self.properties.len() > MAX_INFERRED_FIELDS => continue,
                    None => self.properties.insert_full(member.key().into(), Self::default()).0,
                };
            }
            self.properties[next].add(member, depth + 1);
            next += 1;
        }
        if depth > 0 && self.properties.len() > MAX_RECORD_KEYS {
            self.become_map();
        }
    }

    fn become_map(&mut self) {
        let values = self.values.get_or_insert_default();
        std::mem::take(&mut self.properties).into_values().for_each(|property| values.merge(property, false));
    }

    /// Adds the profile of later records.
    pub fn merge_records(&mut self, later: Self) {
        if self.properties.len() <= MAX_INFERRED_FIELDS {
            self.merge(later, true);
        }
    }

    fn merge(&mut self, other: Self, is_root: bool) {
        self.seen += other.seen;
        self.objects += other.objects;
        self.nulls |= other.nulls;
        self.booleans |= other.booleans;
        self.integers |= other.integers;
        self.inexact_integers |= other.inexact_integers;
        self.big_integers |= other.big_integers;
        self.floats |= other.floats;
        self.strings |= other.strings;
        self.non_dates |= other.non_dates;
        self.non_timestamps |= other.non_timestamps;
        self.arrays |= other.arrays;
        for (own, more) in [(&mut self.items, other.items), (&mut self.values, other.values)] {
            if let Some(more) = more {
                own.get_or_insert_default().merge(*more, false);
            }
        }
        for (key, property) in other.properties {
            self.properties.entry(key).or_default().merge(property, false);
        }
        if self.values.is_some() || (!is_root && self.properties.len() > MAX_RECORD_KEYS) {
            self.become_map();
        }
    }

    /// Whether the keys are data rather than field names.
    fn looks_like_map(&self) -> bool {
        let keys = self.properties.len();
        let is_datum = |key: &str| {
            let digits = key.bytes().filter(u8::is_ascii_digit).count();
            digits >= 4 || (digits > 0 && digits == key.len()) || key.contains("://")
        };
        let kinds = |property: &Self| {
            [
                property.strings,
                property.booleans,
                property.integers || property.floats,
                property.arrays,
                property.objects > 0,
            ]
        };
        let all_kinds =
            self.properties.values().map(kinds).fold([false; 5], |a, b| std::array::from_fn(|at| a[at] || b[at]));
        let is_uniform = all_kinds.into_iter().filter(|seen| *seen).count() <= 1;
        let present: u64 = self.properties.values().map(|property| property.seen).sum();
        let required = self.properties.values().filter(|property| property.seen == self.objects).count();
        let share_present = present as f64 / (self.objects * keys as u64) as f64;
        let is_sparse = keys >= LEAST_MAP_KEYS
            && share_present < if required == 0 { SPARSE_WITHOUT_REQUIRED } else { SPARSE_WITH_REQUIRED };
        // `pop2010` and `pop2020` in every record are fields.
        let is_regular = required == keys && self.properties.keys().all(|key| key.starts_with(char::is_alphabetic));
        let data_keys = self.properties.keys().filter(|key| is_datum(key)).count();
        self.properties.keys().any(|key| key.contains('\0'))
            || (is_uniform && (is_sparse || (keys >= 2 && data_keys == keys && !is_regular)))
            || (is_sparse && data_keys * 10 >= keys * 9)
    }

    pub fn into_schema(mut self) -> Result<Value> {
        if self.properties.len() > MAX_INFERRED_FIELDS {
            return Err(Error::Usage(format!(
                "The records have more than {MAX_INFERRED_FIELDS} different top-level keys, which is too many for columns. \
                 If the keys are data, move them into a field."
            )));
        }
        let mut schema = Map::from_iter([("$schema".into(), LATEST.into()), ("type".into(), "object".into())]);
        self.describe_record(&mut schema, &mut 0);
        Ok(schema.into())
    }

    fn describe(mut self, fields: &mut usize) -> Value {
        // Text keeps every digit of an integer that no numeric column would.
        let needs_text = self.big_integers || (self.inexact_integers && self.floats);
        let types = [
            ("object", self.objects > 0),
            ("array", self.arrays),
            ("integer", self.integers && !self.floats),
            ("number", self.floats),
            ("boolean", self.booleans),
            ("string", self.strings || needs_text),
            ("null", self.nulls),
        ];
        let types: Vec<_> = types.into_iter().filter_map(|(name, seen)| seen.then_some(name)).collect();
        let mut schema =
            Map::from_iter([("type".into(), if let [only] = types[..] { json!(only) } else { json!(types) })]);
        if self.strings && !(self.non_dates && self.non_timestamps) {
            schema.insert("format".into(), if self.non_dates { "date-time" } else { "date" }.into());
        }
        if self.looks_like_map() {
            self.become_map();
        }
        if *fields + self.properties.len() < MAX_INFERRED_FIELDS {
            *fields += 2;
            schema.extend(self.items.take().map(|items| ("items".into(), items.describe(fields))));
            schema.extend(self.values.take().map(|values| ("additionalProperties".into(), values.describe(fields))));
            self.describe_record(&mut schema, fields);
        }
        schema.into()
    }

    fn describe_record(&mut self, schema: &mut Map<String, Value>, fields: &mut usize) {
        // Arrow allows no NUL in a column's name, so at the root such a key stays undeclared.
        self.properties.retain(|key, _| !key.contains('\0'));
        *fields += self.properties.len();
        let always = self.properties.iter().filter(|(_, property)| property.seen == self.objects);
        let required: Vec<Value> = always.map(|(key, _)| Value::from(&**key)).collect();
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        if !self.properties.is_empty() {
            let properties =
                self.properties.drain(..).map(|(key, property)| (String::from(key), property.describe(fields)));
            schema.insert("properties".into(), properties.collect());
        }
    }
}
