//! Which Arrow types a table may have.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, TimeUnit};

use super::column::entry_fields;
use super::numbers::{Float, Integer};
use crate::json::pointer::joined;
use crate::json::repr;

/// The fields as they will be stored, or why they cannot be. A type that Parquet lacks is widened
/// to the nearest that it has.
pub fn storable(fields: &Fields, path: &str) -> Result<Fields, String> {
    let mut names = HashSet::new();
    if let Some(repeated) = fields.iter().find(|field| !names.insert(field.name())) {
        return Err(format!("there are two columns named {}", repr::of_str(&joined(path, repeated.name()))));
    }
    if fields.is_empty() {
        return Err(format!(
            "{} has no fields",
            if path.is_empty() { "the schema".into() } else { repr::of_str(path) }
        ));
    }
    fields.iter().map(|field| storable_field(field, &joined(path, field.name()))).collect()
}

fn storable_field(field: &FieldRef, path: &str) -> Result<FieldRef, String> {
    let inner = |item: &FieldRef| storable_field(item, &joined(path, "*"));
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(storable(fields, path)?),
        DataType::List(item) => DataType::List(inner(item)?),
        DataType::LargeList(item) => DataType::LargeList(inner(item)?),
        DataType::FixedSizeList(item, size @ 1..) => DataType::FixedSizeList(inner(item)?, *size),
        DataType::Map(entry, _) if entry_fields(entry).len() == 2 => DataType::Map(inner(entry)?, false),
        // A narrow index could overflow on rows that have not been read yet.
        DataType::Dictionary(_, values)
            if matches!(**values, DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary) =>
        {
            DataType::Dictionary(Box::new(DataType::Int32), values.clone())
        }
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Date64 => DataType::Date32,
        DataType::Time32(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
            if (0..=*precision as i8).contains(scale) =>
        {
            DataType::Decimal128(*precision, *scale)
        }
        same @ DataType::Decimal256(precision, scale) if (0..=*precision as i8).contains(scale) => same.clone(),
        same @ (DataType::Utf8
        | DataType::LargeUtf8
        | DataType::Binary
        | DataType::LargeBinary
        | DataType::FixedSizeBinary(1..)) => same.clone(),
        same if Integer::of(same).is_some() || Float::of(same).is_some() => same.clone(),
        other => return Err(format!("the column {} has the unsupported type {other}", repr::of_str(path))),
    };
    Ok(Arc::new(field.as_ref().clone().with_data_type(data_type)))
}

/// The field with `change` applied to each field directly inside it.
pub fn map_children(field: &FieldRef, mut change: impl FnMut(&FieldRef) -> FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(change).collect()),
        DataType::List(item) => DataType::List(change(item)),
        DataType::LargeList(item) => DataType::LargeList(change(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(change(item), *size),
        DataType::Map(entry, sorted) => DataType::Map(change(entry), *sorted),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The number of columns in the Parquet sense.
pub fn count_leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| count_leaves(field.data_type())).sum(),
        DataType::List(inner)
        | DataType::LargeList(inner)
        | DataType::FixedSizeList(inner, _)
        | DataType::Map(inner, _) => count_leaves(inner.data_type()),
        _ => 1,
    }
}
