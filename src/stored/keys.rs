//! The keys of stored rows. They hash as the same values do in a record.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_schema::{DataType, Field, Schema};

use crate::error::{Error, Result};
use crate::json::{Entry, Node, fingerprint};

/// For each row, the hash of its values in these columns, or None if one of them is null.
pub fn hash_keys(columns: &[ArrayRef]) -> Result<Vec<Option<u128>>> {
    let mut hashes = vec![None; columns.first().map_or(0, |column| column.len())];
    for (index, column) in columns.iter().enumerate() {
        let hashes = (&mut hashes[..], index == 0);
        match column.data_type() {
            DataType::Utf8 => chain(hashes, column.as_string::<i32>(), |text| Entry::string("", text)),
            DataType::Boolean => chain(hashes, column.as_boolean(), |value| Entry::bool("", value)),
            DataType::Int64 => chain(hashes, column.as_primitive::<Int64Type>(), |value| Entry::int("", value)),
            DataType::Float64 => {
                chain(hashes, column.as_primitive::<Float64Type>(), |value| Entry::float("", value, ""))
            }
            other => return Err(Error::Usage(format!("a key cannot have the type {other}"))),
        }
    }
    Ok(hashes)
}

fn chain<'a, T>(
    (hashes, is_first): (&mut [Option<u128>], bool),
    values: impl IntoIterator<Item = Option<T>>,
    entry: impl Fn(T) -> Entry<'a>,
) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        let value = value.filter(|_| is_first || hash.is_some());
        *hash = value.map(|value| fingerprint(Node::new(&[entry(value)]), *hash));
    }
}

/// A table of hashes. Parquet writes two integers much faster than 16 bytes.
pub fn key_schema() -> Schema {
    Schema::new(["high", "low"].map(|name| Field::new(name, DataType::Int64, false)).to_vec())
}

pub fn key_columns(hashes: &[u128]) -> Vec<ArrayRef> {
    let half = |shift| Arc::new(Int64Array::from_iter_values(hashes.iter().map(|hash| (hash >> shift) as i64))) as _;
    vec![half(64), half(0)]
}

pub fn from_key_columns(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let halves: Vec<_> = columns.iter().filter_map(|column| column.as_primitive_opt::<Int64Type>()).collect();
    let [high, low] = halves[..] else {
        return Err(Error::Usage("a table of keys must have two columns of integers".into()));
    };
    let joined = |(high, low): (&i64, &i64)| u128::from(*high as u64) << 64 | u128::from(*low as u64);
    Ok(high.values().iter().zip(low.values()).map(joined).collect())
}
