//! A profile as a list of fields, for `describe`.

use super::profile::Profile;
use super::seen::{Class, TypeCount};
use super::statistics::Statistics;
use crate::error::Result;
use crate::json::pointer::joined;

/// The values at one pointer, which has `*` for array indices and map keys.
pub struct FieldProfile {
    pub path: String,
    /// The objects that could have had it. None for the items of arrays and the values of maps.
    pub objects: Option<u64>,
    /// Most frequent first.
    pub types: Vec<TypeCount>,
    /// Whether inference gives each position of its arrays a column.
    pub is_tuple: bool,
    /// None if it has held no scalar.
    pub statistics: Option<Box<Statistics>>,
}

impl Profile {
    /// For the root. Each field comes before those inside it.
    pub fn describe(self) -> Result<Vec<FieldProfile>> {
        self.refuse_too_many_keys()?;
        let mut fields = Vec::new();
        self.describe_contents("", &mut fields);
        Ok(fields)
    }

    fn describe_contents(self, pointer: &str, fields: &mut Vec<FieldProfile>) {
        let objects = self.seen.count(Class::Object);
        for (key, property) in self.properties {
            property.describe_field(joined(pointer, &key), Some(objects), fields);
        }
        let each = [self.items, self.values].into_iter().flatten().reduce(|mut items, values| {
            items.merge(*values, false);
            items
        });
        if let Some(each) = each {
            each.describe_field(joined(pointer, "*"), None, fields);
        }
    }

    fn describe_field(mut self, path: String, objects: Option<u64>, fields: &mut Vec<FieldProfile>) {
        if self.looks_like_map() {
            self.become_map();
        }
        let (types, statistics) = (self.seen.types(), self.statistics.take());
        fields.push(FieldProfile { path: path.clone(), objects, types, is_tuple: self.tuple().is_some(), statistics });
        self.describe_contents(&path, fields);
    }
}
