//! Columns whose type the user chose.

use arrow_schema::{DataType, Fields};

use super::RETYPED_KEY;
use super::numbers::Integer;
use crate::json::scan::unquoted;
use crate::json::text::compact;
use crate::json::{Decimal, Entry, Kind, Node};

/// A double tells apart all numbers of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// Tells which values such a column stores alike.
pub struct ChosenType {
    data_type: DataType,
    rule: Option<Integer>,
}

impl ChosenType {
    pub fn at(columns: &Fields, path: &[String]) -> Option<Self> {
        let (name, rest) = path.split_first()?;
        let (_, field) = columns.find(name)?;
        match field.data_type() {
            DataType::Struct(inner) => Self::at(inner, rest),
            data_type => {
                let name = field.metadata().get(RETYPED_KEY)?;
                Some(Self { data_type: data_type.clone(), rule: Integer::of(data_type).map(|rule| rule.named(name)) })
            }
        }
    }

    /// Calls `visit` with one spelling of the stored value. A number stays itself, as earlier runs have hashed it.
    pub fn with_stored<T>(&self, value: Node, visit: impl FnOnce(Node) -> T) -> T {
        if self.data_type.is_string() && !matches!(value.kind(), Kind::String | Kind::Null) {
            return visit(Node::new(&[Entry::string("", &compact(value))]));
        }
        let is_quoted = value.kind() == Kind::String;
        let unquoted = (is_quoted && !self.data_type.is_string()).then(|| unquoted("", value.text())).flatten();
        let unquoted = unquoted.map(|entry| [entry]);
        let value = unquoted.as_ref().map_or(value, |entry| Node::new(entry));
        if let Some(ticks) = self.rule.filter(|_| self.data_type.is_temporal()).and_then(|rule| rule.convert(value)) {
            return visit(Node::new(&[Entry::int("", ticks)]));
        }
        if self.data_type.is_decimal()
            && let Some(Decimal { negative, digits, exponent }) = Decimal::parse(value.text())
            && digits.len() > DOUBLE_DIGITS
            && exponent < 0
        {
            return visit(Node::new(&[Entry::string("", &format!("{negative} {digits} {exponent}"))]));
        }
        visit(value)
    }
}

/// What such a column keeps: the strings that mean null, and a count of converted values.
pub struct Retyped {
    pointer: String,
    null_values: Vec<String>,
    /// Of the batch's converted values.
    rows: Vec<u32>,
}

impl Retyped {
    pub(super) fn new(pointer: &str, null_values: &[String]) -> Self {
        Self { pointer: pointer.to_owned(), null_values: null_values.to_vec(), rows: Vec::new() }
    }

    pub(super) fn count(&mut self, row: usize) {
        self.rows.push(row as u32);
    }

    pub(super) fn means_null(&self, text: &str) -> bool {
        self.null_values.iter().any(|null| null == text)
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        while self.rows.pop_if(|row| *row as usize >= rows).is_some() {}
    }

    /// Its pointer and the number of its converted values, since the last call.
    pub(super) fn take_count(&mut self) -> Option<(&str, u64)> {
        let count = self.rows.drain(..).len() as u64;
        (count > 0).then_some((&self.pointer, count))
    }
}
