//! The types of the values seen at one place, and nothing of their insides.

use jsonschema::formats::is_valid_datetime;
use serde_json::{Map, Value, json};

use super::conversions::Conversions;
use super::shaper::DECIMAL;
use crate::columns::{Float, parse_date};
use crate::json::scan::unquoted;
use crate::json::text::number_text;
use crate::json::{Decimal, Kind, Mark, Node};

/// Integers up to this size are exact as doubles.
pub(super) const MAX_EXACT: u64 = 1 << 53;
/// As in Spark. It leaves room for the longer fractions of later runs.
const USUAL_SCALE: u32 = 18;
const INTEGER_DIGITS: u32 = 19;

/// A source's index, and a line of it.
pub type Origin = (u32, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Null,
    Boolean,
    Integer,
    /// Past [`MAX_EXACT`].
    LongInteger,
    /// Past `i64`.
    BigInteger,
    Float,
    /// One that no double holds.
    LongFloat,
    Decimal,
    String,
    Bytes,
    Array,
    Object,
}

const INTEGERS: [Class; 3] = [Class::Integer, Class::LongInteger, Class::BigInteger];
const FRACTIONS: [Class; 3] = [Class::Float, Class::LongFloat, Class::Decimal];
/// The classes up to `LongFloat`, which a string can be converted to.
const SPELLED: usize = 7;

/// The values of one type in a column.
pub struct TypeCount {
    pub name: &'static str,
    pub count: u64,
    pub first: Origin,
}

#[derive(Clone, Default)]
pub(super) struct Seen {
    counts: [u64; 12],
    firsts: [Origin; 12],
    non_dates: bool,
    non_timestamps: bool,
    /// The most digits that a decimal has had before its point, and after it.
    decimal_digits: (u32, u32),
    /// Of the strings, how many the conversions could make each class of.
    spelled: [u64; SPELLED],
}

impl Seen {
    #[inline]
    pub fn add(&mut self, node: Node, origin: Origin, conversions: &Conversions) {
        if self.add_type(node, origin) == Class::String {
            self.add_string(node.text(), conversions);
        }
    }

    /// Without looking into a string, which only a schema needs.
    #[inline(always)]
    pub fn add_type(&mut self, node: Node, origin: Origin) -> Class {
        let class = self.class_of(node);
        if self.count(class) == 0 {
            self.firsts[class as usize] = origin;
        }
        self.counts[class as usize] += 1;
        class
    }

    #[inline(always)]
    fn class_of(&mut self, node: Node) -> Class {
        match (node.kind(), node.entry().mark) {
            (_, Mark::Decimal) => self.add_decimal(node),
            (_, Mark::Bytes) => Class::Bytes,
            (Kind::Null, _) => Class::Null,
            (Kind::Bool, _) => Class::Boolean,
            (Kind::Int, _) if node.as_int().unsigned_abs() > MAX_EXACT => Class::LongInteger,
            (Kind::Int, _) => Class::Integer,
            (Kind::BigInt, _) => Class::BigInteger,
            (Kind::Float, _) => Float::DOUBLE.convert(node).map_or(Class::LongFloat, |_| Class::Float),
            (Kind::String, _) => Class::String,
            (Kind::Array, _) => Class::Array,
            (Kind::Object, _) => Class::Object,
        }
    }

    #[inline(always)]
    fn add_string(&mut self, text: &str, conversions: &Conversions) {
        if conversions.is_null(text) {
            self.spelled[Class::Null as usize] += 1;
            return;
        }
        if conversions.coerce
            && let Some(entry) = unquoted("", text)
        {
            let class = self.class_of(Node::new(&[entry]));
            self.spelled[class as usize] += 1;
        }
        self.non_dates = self.non_dates || parse_date(text).is_none();
        self.non_timestamps = self.non_timestamps || !is_valid_datetime(text);
    }

    /// Counts the strings as what they spell, unless they are plain text. Quoted numbers alone may well be codes, so
    /// they count as numbers only beside real ones.
    pub fn convert(&mut self) {
        let [nulls, booleans, ref numbers @ ..] = self.spelled;
        let numbers: u64 = numbers.iter().sum();
        let are_all_spelled = nulls + booleans + numbers == self.count(Class::String)
            && (booleans == 0 || self.has(&[Class::Boolean]))
            && (numbers == 0 || self.has(&INTEGERS) || self.has(&FRACTIONS));
        if !are_all_spelled && self.non_dates && self.non_timestamps {
            return;
        }
        for (class, count) in std::mem::take(&mut self.spelled).into_iter().enumerate() {
            if self.counts[class] == 0 {
                self.firsts[class] = self.firsts[Class::String as usize];
            }
            self.counts[class] += count;
            self.counts[Class::String as usize] -= count;
        }
    }

    #[cold]
    fn add_decimal(&mut self, node: Node) -> Class {
        let Some(Decimal { digits, exponent, .. }) = Decimal::parse(&number_text(node)) else {
            return Class::LongFloat;
        };
        let clamped = |digits: i64| digits.clamp(0, 1000) as u32;
        self.widen_decimals((clamped(digits.len() as i64 + exponent), clamped(-exponent)));
        Class::Decimal
    }

    fn widen_decimals(&mut self, (whole, scale): (u32, u32)) {
        self.decimal_digits = (self.decimal_digits.0.max(whole), self.decimal_digits.1.max(scale));
    }

    pub fn merge(&mut self, other: &Self) {
        for class in (0..self.counts.len()).filter(|class| other.counts[*class] > 0) {
            if self.counts[class] == 0 || other.firsts[class] < self.firsts[class] {
                self.firsts[class] = other.firsts[class];
            }
            self.counts[class] += other.counts[class];
        }
        self.spelled.iter_mut().zip(other.spelled).for_each(|(own, more)| *own += more);
        self.non_dates |= other.non_dates;
        self.non_timestamps |= other.non_timestamps;
        self.widen_decimals(other.decimal_digits);
    }

    #[inline]
    pub fn count(&self, class: Class) -> u64 {
        self.counts[class as usize]
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn has(&self, classes: &[Class]) -> bool {
        classes.iter().any(|class| self.count(*class) > 0)
    }

    /// How many of JSON's types have been seen, null aside.
    pub fn variety(&self) -> usize {
        let numbers = [INTEGERS, FRACTIONS].concat();
        let types: [&[Class]; 5] =
            [&numbers, &[Class::Boolean], &[Class::String, Class::Bytes], &[Class::Array], &[Class::Object]];
        types.iter().filter(|classes| self.has(classes)).count()
    }

    /// The precision and scale that hold every number, if there are decimals and no floats.
    fn decimal_type(&self) -> Option<(u32, u32)> {
        if !self.has(&[Class::Decimal]) || self.has(&[Class::Float, Class::LongFloat, Class::BigInteger]) {
            return None;
        }
        let (whole, scale) = self.decimal_digits;
        let whole = if self.has(&INTEGERS) { whole.max(INTEGER_DIGITS) } else { whole };
        let precision = [38, 76].into_iter().find(|precision| whole + scale <= *precision)?;
        Some((precision, USUAL_SCALE.clamp(scale, precision - whole)))
    }

    /// The numbers that are stored as text, since no numeric column would hold them beside the others.
    fn long_numbers(&self) -> Vec<Class> {
        let mut classes = vec![Class::BigInteger, Class::LongFloat];
        if self.has(&[Class::Float]) {
            classes.push(Class::LongInteger);
        }
        if self.decimal_type().is_none() {
            classes.push(Class::Decimal);
        }
        classes
    }

    /// `type`, and the keywords that refine it.
    pub fn keywords(&self) -> Map<String, Value> {
        let types = [
            ("object", self.has(&[Class::Object])),
            ("array", self.has(&[Class::Array])),
            ("integer", self.has(&INTEGERS) && !self.has(&FRACTIONS)),
            ("number", self.has(&FRACTIONS)),
            ("boolean", self.has(&[Class::Boolean])),
            ("string", self.has(&[Class::String, Class::Bytes]) || self.has(&self.long_numbers())),
            ("null", self.has(&[Class::Null])),
        ];
        let types: Vec<_> = types.into_iter().filter_map(|(name, seen)| seen.then_some(name)).collect();
        let mut keywords = Map::new();
        keywords.insert("type".into(), if let [only] = types[..] { json!(only) } else { json!(types) });
        match (self.has(&[Class::String]), self.has(&[Class::Bytes])) {
            (true, false) if !self.non_dates => keywords.insert("format".into(), "date".into()),
            (true, false) if !self.non_timestamps => keywords.insert("format".into(), "date-time".into()),
            (false, true) => keywords.insert("contentEncoding".into(), "base64".into()),
            _ => None,
        };
        keywords.extend(self.decimal_type().map(|decimal| (DECIMAL.into(), json!(decimal))));
        keywords
    }

    /// Each type, most frequent first, if they leave the column without a type of its own.
    pub fn mixture(&self) -> Option<Vec<TypeCount>> {
        let long_numbers = self.long_numbers();
        let mut numbers = [INTEGERS, FRACTIONS].concat();
        numbers.retain(|class| !long_numbers.contains(class));
        let types: [(_, &[Class]); 7] = [
            ("number", &numbers),
            ("long number", &long_numbers),
            ("boolean", &[Class::Boolean]),
            ("string", &[Class::String]),
            ("bytes", &[Class::Bytes]),
            ("array", &[Class::Array]),
            ("object", &[Class::Object]),
        ];
        let counted = self.counted(&types);
        (counted.len() > 1 || self.has(&long_numbers)).then_some(counted)
    }

    /// JSON's types, most frequent first.
    pub fn types(&self) -> Vec<TypeCount> {
        self.counted(&[
            ("integer", &INTEGERS),
            ("number", &FRACTIONS),
            ("boolean", &[Class::Boolean]),
            ("string", &[Class::String]),
            ("array", &[Class::Array]),
            ("object", &[Class::Object]),
            ("null", &[Class::Null]),
        ])
    }

    fn counted(&self, types: &[(&'static str, &[Class])]) -> Vec<TypeCount> {
        let counted = types.iter().filter_map(|&(name, classes)| {
            let seen = classes.iter().filter(|class| self.count(**class) > 0);
            let first = seen.clone().map(|class| self.firsts[*class as usize]).min()?;
            Some(TypeCount { name, count: seen.map(|class| self.count(*class)).sum(), first })
        });
        let mut counted: Vec<_> = counted.collect();
        counted.sort_by_key(|each| (std::cmp::Reverse(each.count), each.first));
        counted
    }
}
