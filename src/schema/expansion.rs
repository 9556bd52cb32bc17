//! Refuses a schema whose references would have one value validated an astronomical number of times.

use std::collections::HashMap;

use jsonschema::Draft;
use referencing::Resolver;
use serde_json::Value;

use crate::error::{Error, Result};

const MAX_VISITS: u64 = 1_000_000;
const MAX_CHAIN: usize = 500;
/// The keywords that apply a subschema to the same value, and those that apply one to its children.
const IN_PLACE: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"];
const TO_CHILDREN: [&str; 10] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
];

/// Call it before compiling, which itself recurses along references. Dangling ones are left for that.
pub fn check_expansion(resolver: &Resolver, draft: Draft) -> Result<()> {
    let mut walk = Walk { draft, visits: HashMap::new(), waiting: Vec::new() };
    walk.waiting.extend(resolver.lookup("#").ok().map(|root| (root.contents(), root.resolver().clone())));
    while let Some((schema, resolver)) = walk.waiting.pop() {
        walk.count(schema, &resolver, 0)?;
    }
    Ok(())
}

struct Walk<'r> {
    draft: Draft,
    /// How many subschemas each schema applies to one value.
    visits: HashMap<*const Value, u64>,
    waiting: Vec<(&'r Value, Resolver<'r>)>,
}

impl<'r> Walk<'r> {
    fn count(&mut self, schema: &'r Value, resolver: &Resolver<'r>, chain: usize) -> Result<u64> {
        if let Some(visits) = self.visits.get(&std::ptr::from_ref(schema)) {
            return Ok(*visits);
        }
        // A cycle back to here adds nothing: the validator notices it.
        self.visits.insert(schema, 0);
        let draft = self.draft;
        let entered = |child: &'r Value| Some((child, resolver.in_subresource(draft.create_resource_ref(child)).ok()?));
        let target = schema["$ref"].as_str().and_then(|reference| resolver.lookup(reference).ok());
        let target = target.map(|target| (target.contents(), target.resolver().clone()));
        self.waiting.extend(subschemas(schema, &TO_CHILDREN).filter_map(entered));
        let mut visits = 1;
        for (part, resolver) in subschemas(schema, &IN_PLACE).filter_map(entered).chain(target) {
            visits += if chain < MAX_CHAIN { self.count(part, &resolver, chain + 1)? } else { MAX_VISITS };
            if visits > MAX_VISITS {
                return Err(Error::Reference(format!(
                    "The schema's $refs expand too far: they apply more than {MAX_VISITS} subschemas to one value, \
                     or chain more than {MAX_CHAIN} deep. Remove the repeated references."
                )));
            }
        }
        self.visits.insert(schema, visits);
        Ok(visits)
    }
}

fn subschemas<'r>(schema: &'r Value, keywords: &'static [&str]) -> impl Iterator<Item = &'r Value> {
    let members = schema.as_object().into_iter().flatten().filter(|(keyword, _)| keywords.contains(&keyword.as_str()));
    members.flat_map(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties" | "patternProperties" | "dependentSchemas" | "dependencies", Value::Object(named)) => {
            named.values().collect()
        }
        (_, Value::Array(listed)) => listed.iter().collect(),
        _ => vec![value],
    })
}
