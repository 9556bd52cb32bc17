//! Fixed-width columns. Each family is gathered at its widest and narrowed when the batch ends.

use core::fmt::NumBuffer;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{NullBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use half::f16;

use super::temporal::{is_in_calendar, parse_date, parse_time, parse_timestamp, places};
use crate::json::text::number_text;
use crate::json::{Decimal, Kind, Mark, Node, exact_decimal};

/// How a value becomes a 64-bit integer.
#[derive(Clone, Copy)]
pub enum Integer {
    Within(i64, i64),
    /// Held as its bits.
    Unsigned64,
    Bool,
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    /// A timestamp that also takes a number, whose point moves right by so many places.
    Epoch(TimeUnit, i8),
}

impl Integer {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match *data_type {
            DataType::Boolean => Self::Bool,
            DataType::Int8 => Self::Within(i8::MIN.into(), i8::MAX.into()),
            DataType::Int16 => Self::Within(i16::MIN.into(), i16::MAX.into()),
            DataType::Int32 => Self::Within(i32::MIN.into(), i32::MAX.into()),
            DataType::Int64 => Self::Within(i64::MIN, i64::MAX),
            DataType::UInt8 => Self::Within(0, u8::MAX.into()),
            DataType::UInt16 => Self::Within(0, u16::MAX.into()),
            DataType::UInt32 => Self::Within(0, u32::MAX.into()),
            DataType::UInt64 => Self::Unsigned64,
            DataType::Date32 => Self::Date,
            DataType::Time32(unit) | DataType::Time64(unit) => Self::Time(unit),
            DataType::Timestamp(unit, _) => Self::Timestamp(unit),
            _ => return None,
        })
    }

    /// The rule for a column whose type the user gave this name.
    pub fn named(self, name: &str) -> Self {
        let counted_in = match name {
            "epoch_s" => TimeUnit::Second,
            "epoch_ms" => TimeUnit::Millisecond,
            "epoch_us" => TimeUnit::Microsecond,
            "epoch_ns" => TimeUnit::Nanosecond,
            _ => return self,
        };
        if let Self::Timestamp(unit) = self { Self::Epoch(unit, places(unit) - places(counted_in)) } else { self }
    }

    #[inline(always)]
    pub fn convert(self, node: Node) -> Option<i64> {
        match (self, node.kind()) {
            (Self::Within(min, max), Kind::Int) => Some(node.as_int()).filter(|value| (min..=max).contains(value)),
            (Self::Bool, Kind::Bool) => Some(node.as_bool().into()),
            (Self::Date, Kind::String) => parse_date(node.text()).map(i64::from),
            _ => self.convert_rare(node),
        }
    }

    #[inline(never)]
    fn convert_rare(self, node: Node) -> Option<i64> {
        let whole = || match node.kind() {
            Kind::Int => Some(node.as_int().into()),
            // A double from a transform has no text; its own value is the exact one.
            Kind::Float if node.text().is_empty() => {
                Some(node.as_float()).filter(|value| value.fract() == 0.0).map(|value| value as i128)
            }
            Kind::Float | Kind::BigInt => exact_decimal(node.text(), 20, 0)?.to_i128(),
            _ => None,
        };
        match (self, node.kind()) {
            (Self::Within(min, max), _) => i64::try_from(whole()?).ok().filter(|value| (min..=max).contains(value)),
            (Self::Unsigned64, _) => u64::try_from(whole()?).ok().map(|value| value as i64),
            (Self::Time(unit), Kind::String) => parse_time(node.text(), unit),
            (Self::Timestamp(unit) | Self::Epoch(unit, _), Kind::String) => parse_timestamp(node.text(), unit),
            (Self::Epoch(unit, places), _) => {
                let ticks = i64::try_from(to_decimal(node, 19, places)?.as_i128()).ok()?;
                is_in_calendar(ticks, unit).then_some(ticks)
            }
            _ => None,
        }
    }
}

/// A float column, by the size up to which it would hold zero, that below which it holds every whole number, and that
/// from which it would hold infinity.
#[derive(Clone, Copy)]
pub struct Float {
    underflow: f64,
    exact_below: f64,
    overflow: f64,
}

impl Float {
    pub const DOUBLE: Self = Self { underflow: 0.0, exact_below: (1_u64 << 53) as f64, overflow: f64::INFINITY };
    const SINGLE: Self = Self {
        underflow: f32::from_bits(1) as f64 / 2.0,
        exact_below: (1 << 24) as f64,
        overflow: f32::MAX as f64 + (1_u128 << 103) as f64,
    };
    const HALF: Self = Self { underflow: 1.0 / (1 << 25) as f64, exact_below: 2048.0, overflow: 65520.0 };

    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Float16 => Some(Self::HALF),
            DataType::Float32 => Some(Self::SINGLE),
            DataType::Float64 => Some(Self::DOUBLE),
            _ => None,
        }
    }

    /// A fraction becomes the nearest float. A whole number must stay itself.
    #[inline(always)]
    pub fn convert(self, node: Node) -> Option<f64> {
        let value = node.as_float();
        let is_plain_zero = || value == 0.0 && node.text().is_empty();
        let is_ordinary = value.abs() < self.exact_below && (value.abs() > self.underflow || is_plain_zero());
        (node.is_number() && (is_ordinary || self.holds_extreme(node))).then_some(value)
    }

    #[inline(never)]
    fn holds_extreme(self, node: Node) -> bool {
        let value = node.as_float();
        // NaN and the infinities are stored if that is what was written, and not if digits overflowed.
        let Some(written) = Decimal::parse(&number_text(node)) else {
            return !value.is_finite() && !node.text().contains(|character: char| character.is_ascii_digit());
        };
        if value.abs() <= self.underflow || value.abs() >= self.overflow {
            return written.digits.is_empty();
        }
        // Whoever chose a narrow column chose to have floats rounded, but hardly integers.
        let stored = match node.kind() {
            Kind::Float => value,
            _ if self.overflow == Self::HALF.overflow => f16::from_f64(value).to_f64(),
            _ if self.overflow == Self::SINGLE.overflow => f64::from(value as f32),
            _ => value,
        };
        written.exponent < 0 || written.is_printed_by(stored)
    }
}

pub fn to_decimal(node: Node, precision: u8, scale: i8) -> Option<i256> {
    match node.kind() {
        Kind::String => exact_decimal(node.text(), precision, scale),
        Kind::Int => exact_decimal(node.as_int().format_into(&mut NumBuffer::new()), precision, scale),
        _ if node.entry().mark == Mark::Rounded => None,
        _ if node.is_number() => exact_decimal(&number_text(node), precision, scale),
        _ => None,
    }
}

fn array<T: ArrowPrimitiveType, V>(
    values: Vec<V>,
    narrow: impl Fn(V) -> T::Native,
    like: (&DataType, Option<NullBuffer>),
) -> ArrayRef {
    let values: Vec<_> = values.into_iter().map(narrow).collect();
    Arc::new(PrimitiveArray::<T>::new(values.into(), like.1).with_data_type(like.0.clone()))
}

pub fn integer_array(values: Vec<i64>, data_type: &DataType, nulls: Option<NullBuffer>) -> ArrayRef {
    let like = (data_type, nulls);
    match data_type {
        DataType::Boolean => {
            let bits = arrow_buffer::BooleanBuffer::collect_bool(values.len(), |row| values[row] != 0);
            Arc::new(arrow_array::BooleanArray::new(bits, like.1))
        }
        DataType::Int8 => array::<Int8Type, _>(values, |value| value as _, like),
        DataType::Int16 => array::<Int16Type, _>(values, |value| value as _, like),
        DataType::Int32 => array::<Int32Type, _>(values, |value| value as _, like),
        DataType::UInt8 => array::<UInt8Type, _>(values, |value| value as _, like),
        DataType::UInt16 => array::<UInt16Type, _>(values, |value| value as _, like),
        DataType::UInt32 => array::<UInt32Type, _>(values, |value| value as _, like),
        DataType::UInt64 => array::<UInt64Type, _>(values, |value| value as _, like),
        DataType::Date32 => array::<Date32Type, _>(values, |value| value as _, like),
        DataType::Time32(_) => array::<Time32MillisecondType, _>(values, |value| value as _, like),
        DataType::Time64(TimeUnit::Microsecond) => array::<Time64MicrosecondType, _>(values, |value| value, like),
        DataType::Time64(_) => array::<Time64NanosecondType, _>(values, |value| value, like),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            array::<TimestampMillisecondType, _>(values, |value| value, like)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            array::<TimestampMicrosecondType, _>(values, |value| value, like)
        }
        DataType::Timestamp(..) => array::<TimestampNanosecondType, _>(values, |value| value, like),
        _ => array::<Int64Type, _>(values, |value| value, like),
    }
}

pub fn float_array(values: Vec<f64>, data_type: &DataType, nulls: Option<NullBuffer>) -> ArrayRef {
    match data_type {
        DataType::Float16 => array::<Float16Type, _>(values, f16::from_f64, (data_type, nulls)),
        DataType::Float32 => array::<Float32Type, _>(values, |value| value as _, (data_type, nulls)),
        _ => array::<Float64Type, _>(values, |value| value, (data_type, nulls)),
    }
}

pub fn decimal_array(values: Vec<i256>, data_type: &DataType, nulls: Option<NullBuffer>) -> ArrayRef {
    match data_type {
        DataType::Decimal128(..) => array::<Decimal128Type, _>(values, i256::as_i128, (data_type, nulls)),
        _ => array::<Decimal256Type, _>(values, |value| value, (data_type, nulls)),
    }
}
