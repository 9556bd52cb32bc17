//! What a table does beyond its declared columns, and what it is told of each row's origin.

use arrow_schema::{DataType, Field, Fields};

use super::{JSON_LABEL, as_text};

pub const SOURCE_FILE: &str = "_source_file";
pub const LINE_NO: &str = "_line_no";
pub(super) const UNDECLARED: &str = "_undeclared";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UndeclaredFields {
    #[default]
    Drop,
    Keep,
    Reject,
}

#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub undeclared: UndeclaredFields,
    pub provenance: bool,
    /// The columns that take their values from `key=value` folders.
    pub partitions: Fields,
    /// Fields that pruning took out of the layout. They are left only where they are null.
    pub pruned: Vec<String>,
    /// The strings that are null in a column to which the user gave another type.
    pub null_values: Vec<String>,
}

impl Extras {
    /// The columns that follow the declared ones.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields: Vec<_> = self.partitions.iter().map(|field| Field::clone(field)).collect();
        if self.undeclared == UndeclaredFields::Keep {
            fields.push(Field::clone(&as_text(&Field::new(UNDECLARED, DataType::Utf8, true), JSON_LABEL)));
        }
        if self.provenance {
            fields.push(Field::new(SOURCE_FILE, DataType::Utf8, false));
            fields.push(Field::new(LINE_NO, DataType::Int64, false));
        }
        fields
    }
}

#[derive(Clone, Copy, Default)]
pub struct Provenance<'a> {
    pub file: &'a str,
    /// Zero for a row of a batch.
    pub line: u64,
    /// The keys and values of the file's folders.
    pub partition: &'a [(String, String)],
}

impl<'a> Provenance<'a> {
    #[inline]
    pub fn partition_value(&self, key: &str) -> Option<&'a str> {
        self.partition.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}
