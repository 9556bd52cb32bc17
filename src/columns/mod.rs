//! Turns values on the tape into Arrow arrays, a row at a time, and can take a row back.

mod bytes;
mod column;
mod dictionary;
mod extras;
mod numbers;
mod presence;
mod record;
mod retyped;
mod selection;
mod storable;
mod table;
mod temporal;

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{DataType, Field, FieldRef};

pub use bytes::Bytes;
pub use column::{Column, Notes, Purpose, Values};
pub use extras::{Extras, LINE_NO, Provenance, SOURCE_FILE, UndeclaredFields};
pub use numbers::{Float, Integer};
pub use record::Record;
pub use retyped::ChosenType;
pub use selection::select;
pub use storable::{count_leaves, map_children, storable};
pub use table::{MAX_UNDECLARED_NAMES, Sightings, TableBuilder, Undeclared, not_a_row};
pub use temporal::{date_of, parse_date, parse_instant};

/// The field metadata that names the JSON Schema type behind a column.
pub const LABEL_KEY: &str = "jsonschema_type";
/// The field metadata that marks a column whose type the user chose. It holds the name of that type.
pub const RETYPED_KEY: &str = "column_type";
/// The label of a column of JSON text.
pub const JSON_LABEL: &str = "json";
/// The struct field that takes the scalars of a union of objects and scalars.
pub const SCALAR_FIELD: &str = "_value";
/// The struct field that takes the arrays of a union of scalars and one list.
pub const ITEMS_FIELD: &str = "_items";
/// The map that takes an object's members beyond its named properties.
pub const ADDITIONAL_FIELD: &str = "_additional";
/// The label of that map.
pub const ADDITIONAL_LABEL: &str = "additionalProperties";
/// The label of a column in which a batch transform has given nothing but nulls, so that it has no type yet.
pub const NULL_LABEL: &str = "null";
/// Deeper containers are stored as JSON text: pyarrow reads 64 levels, and a map takes two.
pub const MAX_NESTING: usize = 24;

fn label(field: &Field) -> Option<&str> {
    field.metadata().get(LABEL_KEY).map(String::as_str)
}

/// The field, with the type of an array that was built for [`Purpose::Parquet`].
pub fn field_for(field: &FieldRef, array: &dyn Array) -> FieldRef {
    if field.data_type() == array.data_type() {
        return field.clone();
    }
    Arc::new(Field::new(field.name(), array.data_type().clone(), field.is_nullable()))
}

/// The field as a string column with this label.
pub fn as_text(field: &Field, label: &str) -> FieldRef {
    let mut metadata = field.metadata().clone();
    metadata.insert(LABEL_KEY.to_owned(), label.to_owned());
    Arc::new(field.clone().with_data_type(DataType::Utf8).with_metadata(metadata))
}

pub fn is_json(field: &Field) -> bool {
    label(field) == Some(JSON_LABEL)
}
