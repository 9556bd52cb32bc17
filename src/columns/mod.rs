//! Turns values on the tape into Arrow arrays, a row at a time, and can take a row back.

mod bytes;
mod column;
mod numbers;
mod record;
mod storable;
mod table;
mod temporal;
mod validity;

use arrow_schema::Field;

pub use storable::{count_leaves, storable};
pub use table::{Extras, Provenance, TableBuilder, Undeclared, UndeclaredFields, not_a_row};
pub use temporal::parse_date;

/// The field metadata that names the JSON Schema type behind a column.
pub const LABEL_KEY: &str = "jsonschema_type";
/// The label of a column of JSON text.
pub const JSON_LABEL: &str = "json";
/// The struct field that takes the scalars of a union of objects and scalars.
pub const SCALAR_FIELD: &str = "_value";
/// Deeper containers are stored as JSON text: pyarrow reads 64 levels, and a map takes two.
pub const MAX_NESTING: usize = 24;

fn label(field: &Field) -> Option<&str> {
    field.metadata().get(LABEL_KEY).map(String::as_str)
}

pub fn is_json(field: &Field) -> bool {
    label(field) == Some(JSON_LABEL)
}
