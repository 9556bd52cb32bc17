//! One column of any type.
//!
//! A value is put at a given row, and the rows skipped since the last one become nulls only then,
//! so a field that is absent costs nothing until the batch ends.

use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeListArray, LargeListArray, ListArray, MapArray, StructArray};
use arrow_buffer::i256;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use super::bytes::{Bytes, Offsets, take_batch, widened};
use super::numbers::{self, Integer};
use super::record::Record;
use super::validity::Validity;
use crate::json::pointer::joined;
use crate::json::{Entry, Kind, Mark, Node};

/// What is learnt while a row is put.
#[derive(Default)]
pub struct Notes<'a> {
    /// Members that have no column, each with the number of the record type it was found in.
    pub undeclared: Vec<(usize, Node<'a>)>,
    pub misfit: Option<(Node<'a>, Misfit)>,
}

pub enum Misfit {
    Type(DataType),
    Null,
    Missing(String),
}

impl<'a> Notes<'a> {
    /// Records why the row does not fit, and returns the failure to pass up.
    #[cold]
    pub fn fail(&mut self, node: Node<'a>, misfit: Misfit) -> Option<()> {
        self.misfit.get_or_insert((node, misfit));
        None
    }
}

/// Shared while a table's builders are made.
pub struct Compiler {
    pub json_is_text: bool,
    /// The path of each record type, by number.
    pub record_paths: Vec<String>,
}

enum Values {
    Bytes(Bytes),
    Integers(Vec<i64>, Integer),
    Floats(Vec<f64>, f64),
    Decimals(Vec<i256>, u8, i8),
    Record(Box<Record>),
    List(Offsets, Box<Column>),
    FixedList(usize, Box<Column>),
    Map(Offsets, Box<[Column; 2]>),
}

pub struct Column {
    values: Values,
    validity: Validity,
    pub nullable: bool,
    data_type: DataType,
}

impl Column {
    /// `field` has been through [`super::storable`].
    pub fn new(field: &Field, path: &str, compiler: &mut Compiler) -> Self {
        let mut inner = |field: &FieldRef| Self::new(field, &joined(path, "*"), compiler);
        let data_type = field.data_type();
        let values = match data_type {
            DataType::Struct(fields) => Values::Record(Box::new(Record::new(fields, path, compiler))),
            DataType::List(item) | DataType::LargeList(item) => Values::List(Offsets::new(), Box::new(inner(item))),
            DataType::FixedSizeList(item, size) => Values::FixedList(*size as usize, Box::new(inner(item))),
            DataType::Map(entry, _) => {
                Values::Map(Offsets::new(), Box::new([0, 1].map(|at| inner(&entry_fields(entry)[at]))))
            }
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
                Values::Decimals(Vec::new(), *precision, *scale)
            }
            _ => match (Integer::of(data_type), numbers::overflow_threshold(data_type)) {
                (Some(rule), _) => Values::Integers(Vec::new(), rule),
                (_, Some(overflow)) => Values::Floats(Vec::new(), overflow),
                _ => Values::Bytes(Bytes::new(field, compiler.json_is_text)),
            },
        };
        Self { values, validity: Validity::default(), nullable: field.is_nullable(), data_type: data_type.clone() }
    }

    /// After a failure, `notes` says why, and the column must be truncated.
    #[inline(always)]
    pub fn put<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<()> {
        if node.is_stored_as_null() {
            return if self.nullable { Some(()) } else { notes.fail(node, Misfit::Null) };
        }
        if self.nullable {
            self.validity.set(row);
        }
        let stored = match &mut self.values {
            Values::Bytes(bytes) => bytes.put(row, node),
            Values::Integers(values, rule) => rule.convert(node).map(|value| put_at(values, row, value)),
            Values::Floats(values, overflow) => {
                numbers::to_float(node, *overflow).map(|value| put_at(values, row, value))
            }
            Values::Record(record) => record.put(row, node, notes).map(drop),
            _ => self.put_other(row, node, notes),
        };
        stored.or_else(|| notes.fail(node, Misfit::Type(self.data_type.clone())))
    }

    #[inline(never)]
    fn put_other<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<()> {
        let mut put_items = |items: &mut Column, first: usize| {
            node.children().enumerate().try_for_each(|(index, item)| items.put(first + index, item, notes))
        };
        match (&mut self.values, node.kind()) {
            (Values::List(offsets, items), Kind::Array) => {
                put_items(items, offsets.end())?;
                offsets.put(row, offsets.end() + node.count())
            }
            (Values::FixedList(size, items), Kind::Array) if node.count() == *size => put_items(items, row * *size),
            (Values::Map(offsets, entries), kind) if kind == Kind::Object || node.entry().mark == Mark::Sequence => {
                for (index, member) in node.children().enumerate() {
                    put_entry(entries, offsets.end() + index, node.kind(), member, notes)?;
                }
                offsets.put(row, offsets.end() + node.count())
            }
            (Values::Decimals(values, precision, scale), _) => {
                numbers::to_decimal(node, *precision, *scale).map(|value| put_at(values, row, value))
            }
            _ => None,
        }
    }

    /// Forgets every row from `rows` on.
    pub fn truncate(&mut self, rows: usize) {
        self.validity.truncate(rows);
        match &mut self.values {
            Values::Bytes(bytes) => bytes.truncate(rows),
            Values::Integers(values, _) => values.truncate(rows),
            Values::Floats(values, _) => values.truncate(rows),
            Values::Decimals(values, ..) => values.truncate(rows),
            Values::Record(record) => record.truncate(rows),
            Values::FixedList(size, items) => items.truncate(rows * *size),
            Values::List(offsets, items) => {
                offsets.truncate(rows);
                items.truncate(offsets.end());
            }
            Values::Map(offsets, entries) => {
                offsets.truncate(rows);
                entries.iter_mut().for_each(|column| column.truncate(offsets.end()));
            }
        }
    }

    /// A column that is not nullable is skipped only under a null parent, and has zeros there.
    pub fn finish(&mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        let nulls = if self.nullable { self.validity.finish(rows) } else { None };
        let data_type = &self.data_type;
        Ok(match (&mut self.values, data_type) {
            (Values::Bytes(bytes), _) => bytes.finish(rows, data_type, nulls)?,
            (Values::Integers(values, _), _) => numbers::integer_array(padded(values, rows), data_type, nulls),
            (Values::Floats(values, _), _) => numbers::float_array(padded(values, rows), data_type, nulls),
            (Values::Decimals(values, ..), _) => numbers::decimal_array(padded(values, rows), data_type, nulls),
            (Values::Record(record), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new(fields.clone(), record.finish(rows)?, nulls)?)
            }
            (Values::List(offsets, items), DataType::List(item)) => {
                let items = items.finish(offsets.end())?;
                Arc::new(ListArray::try_new(item.clone(), offsets.finish(rows), items, nulls)?)
            }
            (Values::List(offsets, items), DataType::LargeList(item)) => {
                let items = items.finish(offsets.end())?;
                Arc::new(LargeListArray::try_new(item.clone(), widened(&offsets.finish(rows)), items, nulls)?)
            }
            (Values::FixedList(size, items), DataType::FixedSizeList(item, width)) => {
                Arc::new(FixedSizeListArray::try_new(item.clone(), *width, items.finish(rows * *size)?, nulls)?)
            }
            (Values::Map(offsets, entries), DataType::Map(entry, sorted)) => {
                let columns =
                    entries.iter_mut().map(|column| column.finish(offsets.end())).collect::<Result<_, _>>()?;
                let entries = StructArray::try_new(entry_fields(entry).into(), columns, None)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets.finish(rows), entries, nulls, *sorted)?)
            }
            _ => unreachable!("a column's values are made from its type"),
        })
    }
}

pub fn entry_fields(entry: &Field) -> &[FieldRef] {
    if let DataType::Struct(fields) = entry.data_type() { fields } else { &[] }
}

/// A map takes an object's members, or the `(key, value)` pairs that pyarrow uses.
fn put_entry<'a>(
    columns: &mut [Column; 2],
    row: usize,
    from: Kind,
    member: Node<'a>,
    notes: &mut Notes<'a>,
) -> Option<()> {
    let [keys, values] = columns;
    if from == Kind::Array {
        let is_pair = member.kind() == Kind::Array && member.count() == 2;
        return is_pair
            .then(|| member.children().zip(columns).try_for_each(|(part, column)| column.put(row, part, notes)))?;
    }
    let key = match keys.data_type.is_integer() {
        true => Entry::int("", member.key().parse().ok().filter(|key: &i64| key.to_string() == member.key())?),
        false => Entry::string("", member.key()),
    };
    keys.put(row, Node::new(&[key]), &mut Notes::default())?;
    values.put(row, member, notes)
}

#[inline(always)]
fn put_at<T: Copy + Default>(values: &mut Vec<T>, row: usize, value: T) {
    if values.len() < row {
        values.resize(row, T::default());
    }
    values.push(value);
}

fn padded<T: Copy + Default>(values: &mut Vec<T>, rows: usize) -> Vec<T> {
    values.resize(rows, T::default());
    take_batch(values)
}
