//! JSON equality: `1` equals `1.0` but not `true`, and the order of keys does not matter.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::number::exact_decimal;
use super::tape::{Kind, Node};

/// The one form shared by all spellings of a number.
#[derive(PartialEq)]
enum Canonical {
    Int(i64),
    Digits(String),
    Float(u64),
}

impl Canonical {
    fn of(node: Node) -> Self {
        match node.kind() {
            Kind::Int => Self::Int(node.as_int()),
            Kind::BigInt => Self::Digits(node.text().to_owned()),
            _ => Self::of_float(node.as_float()),
        }
    }

    /// An integer column keeps every digit of `9007199254740993.0`, which its double does not.
    fn as_stored(node: Node) -> Self {
        let is_rounded = node.kind() == Kind::Float && node.as_float().abs() >= 2_f64.powi(53);
        let exact = is_rounded.then(|| i64::try_from(exact_decimal(node.text(), 19, 0)?.as_i128()).ok());
        exact.flatten().map_or_else(|| Self::of(node), Self::Int)
    }

    fn of_float(value: f64) -> Self {
        if value.fract() != 0.0 {
            Self::Float(value.to_bits())
        } else if (i64::MIN as f64..i64::MAX as f64).contains(&value) {
            Self::Int(value as i64)
        } else {
            Self::Digits(format!("{value:.0}"))
        }
    }
}

#[inline]
pub fn equals(node: Node, expected: &Value) -> bool {
    match (node.kind(), expected) {
        (Kind::String, Value::String(text)) => node.text() == text,
        (Kind::Null, Value::Null) => true,
        (Kind::Bool, Value::Bool(value)) => node.as_bool() == *value,
        (_, Value::Number(number)) if node.is_number() => match (number.as_i64(), number.as_f64()) {
            (Some(value), _) => Canonical::of(node) == Canonical::Int(value),
            (_, Some(value)) if number.is_f64() => Canonical::of(node) == Canonical::of_float(value),
            _ => Canonical::of(node) == Canonical::Digits(number.to_string()),
        },
        (Kind::Array, Value::Array(items)) => {
            node.count() == items.len() && node.children().zip(items).all(|(child, item)| equals(child, item))
        }
        (Kind::Object, Value::Object(members)) => {
            node.count() == members.len()
                && node.children().all(|child| members.get(child.key()).is_some_and(|value| equals(child, value)))
        }
        _ => false,
    }
}

/// A 128-bit hash that equal values share. Feed one value's hash in as `prefix` to chain several.
pub fn fingerprint(node: Node, prefix: Option<u128>) -> u128 {
    let hash = |tag: u64, bytes: &[u8]| xxh3_128_with_seed(bytes, tag);
    let pair = |a: u128, b: u128| hash(8, [a.to_le_bytes(), b.to_le_bytes()].as_flattened());
    let own = match node.kind() {
        Kind::String => hash(0, node.text().as_bytes()),
        Kind::Null => hash(1, &[]),
        Kind::Bool => hash(2, &[u8::from(node.as_bool())]),
        Kind::Int | Kind::BigInt | Kind::Float => match Canonical::as_stored(node) {
            Canonical::Int(value) => hash(3, &value.to_le_bytes()),
            Canonical::Digits(digits) => hash(4, digits.as_bytes()),
            Canonical::Float(bits) => hash(5, &bits.to_le_bytes()),
        },
        Kind::Array => node.children().fold(hash(6, &[]), |chain, child| fingerprint(child, Some(chain))),
        Kind::Object => {
            let members = node.children().map(|child| fingerprint(child, Some(hash(0, child.key().as_bytes()))));
            hash(7, &members.fold(0, u128::wrapping_add).to_le_bytes())
        }
    };
    prefix.map_or(own, |prefix| pair(prefix, own))
}
