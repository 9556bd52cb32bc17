//! From a profile to a schema that every record in it satisfies.

use serde_json::{Map, Value, json};

use super::dialect::LATEST;
use super::profile::{MAX_INFERRED_FIELDS, Profile, Profiling};
use super::seen::{Class, Seen, TypeCount};
use crate::error::Result;
use crate::json::pointer::joined;

type Keywords = Map<String, Value>;

#[derive(Default)]
pub struct Inferred {
    pub schema: Value,
    /// The columns that became text, JSON text or a union, by pointer.
    pub mixed: Vec<(String, Vec<TypeCount>)>,
    /// Whether more records of the same keys and types could change any of this.
    pub(super) depends_on_counts: bool,
    fields: usize,
    loose_keys: bool,
}

impl Profile {
    pub fn infer(mut self, profiling: &Profiling) -> Result<Inferred> {
        self.refuse_too_many_keys()?;
        if profiling.conversions.are_any() {
            self.convert();
        }
        // Arrow allows no NUL in a column's name, so at the root such a key stays undeclared.
        self.properties.retain(|key, _| !key.contains('\0'));
        let mut inferred = Inferred { loose_keys: profiling.loose_keys, ..Inferred::default() };
        let mut schema = Keywords::from_iter([("$schema".into(), LATEST.into()), ("type".into(), "object".into())]);
        schema.extend(inferred.record(&mut self, ""));
        Ok(Inferred { schema: schema.into(), ..inferred })
    }

    /// The positions, if every array has the same type at each, and not the same at all.
    pub(super) fn tuple(&self) -> Option<&[Seen]> {
        let (positions, items) = (self.positions.as_deref()?, self.items.as_ref()?);
        // What lies inside containers is not known by position.
        let containers = positions.iter().filter(|position| is_container(position)).count();
        let is_steady = !positions.is_empty() && positions.iter().all(|position| position.variety() <= 1);
        (is_steady && items.seen.variety() > 1 && containers <= 1).then_some(positions)
    }
}

fn is_container(seen: &Seen) -> bool {
    seen.has(&[Class::Array, Class::Object])
}

impl Inferred {
    fn value(&mut self, profile: &mut Profile, pointer: &str) -> Value {
        let mut schema = self.types(&profile.seen, pointer);
        schema.extend(self.contents(profile, pointer));
        schema.into()
    }

    fn types(&mut self, seen: &Seen, pointer: &str) -> Keywords {
        if let Some(mixture) = seen.mixture() {
            self.mixed.push((pointer.to_owned(), mixture));
            self.depends_on_counts = true;
        }
        seen.keywords()
    }

    fn contents(&mut self, profile: &mut Profile, pointer: &str) -> Keywords {
        if profile.looks_like_map() {
            profile.become_map();
        }
        self.depends_on_counts |= profile.values.is_some() || profile.may_prove_a_map();
        if self.fields + profile.properties.len() >= MAX_INFERRED_FIELDS {
            return Keywords::new();
        }
        self.fields += 3;
        let mut schema = self.array(profile, pointer);
        if let Some(values) = &mut profile.values {
            schema.insert("additionalProperties".into(), self.value(values, &joined(pointer, "*")));
        }
        schema.extend(self.record(profile, pointer));
        schema
    }

    fn array(&mut self, profile: &mut Profile, pointer: &str) -> Keywords {
        let keywords = match (profile.tuple().map(<[Seen]>::to_vec), &mut profile.items) {
            (Some(positions), Some(items)) => {
                self.fields += positions.len();
                let mut schemas = Vec::new();
                for (index, position) in positions.iter().enumerate() {
                    let pointer = joined(pointer, &index.to_string());
                    let mut schema = self.types(position, &pointer);
                    if is_container(position) {
                        schema.extend(self.contents(items, &pointer));
                    }
                    schemas.push(schema);
                }
                vec![("prefixItems", json!(schemas)), ("items", false.into()), ("minItems", positions.len().into())]
            }
            (None, Some(items)) => vec![("items", self.value(items, &joined(pointer, "*")))],
            // Every array was empty. Without `items` the column would be JSON text, and not a list.
            _ if profile.positions.is_some() => vec![("items", json!({}))],
            _ => Vec::new(),
        };
        keywords.into_iter().map(|(keyword, value)| (keyword.into(), value)).collect()
    }

    fn record(&mut self, profile: &mut Profile, pointer: &str) -> Keywords {
        if self.loose_keys {
            profile.join_spellings();
        }
        self.fields += profile.properties.len();
        let mut schema = Keywords::new();
        let required: Vec<_> = profile.required().collect();
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        if !profile.properties.is_empty() {
            let properties = profile.properties.iter_mut();
            let described = properties.map(|(key, each)| (key.to_string(), self.value(each, &joined(pointer, key))));
            schema.insert("properties".into(), described.collect());
        }
        schema
    }
}
