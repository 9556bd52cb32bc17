//! One column of any type.
//!
//! A value is put at a given row. The rows that were skipped become nulls only when the batch ends.

use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeListArray, LargeListArray, ListArray, MapArray, StructArray};
use arrow_buffer::{NullBuffer, i256};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use super::bytes::{Bytes, Offsets, widened};
use super::numbers::{self, Float, Integer};
use super::presence::Presence;
use super::record::Record;
use super::retyped::Retyped;
use super::{RETYPED_KEY, count_leaves, field_for};
use crate::json::pointer::joined;
use crate::json::scan::unquoted;
use crate::json::{Entry, Kind, Mark, Node};

/// What is learnt while a row is put.
#[derive(Default)]
pub struct Notes<'a> {
    /// Members that have no column, each with the number of the record type it was found in.
    pub undeclared: Vec<(usize, Node<'a>)>,
    pub misfit: Option<(Node<'a>, Misfit)>,
    /// What the items of lists and maps take, with their nulls: one for each item and each of its leaf columns.
    pub cells: usize,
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

/// Where a builder's values come from, and where its arrays go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// From records to arrays of the table's types.
    Arrow,
    /// From records to the Parquet writer, which takes text as bytes or as a dictionary.
    Parquet,
    /// From the rows of a batch, in which JSON columns are text already, to arrays of the table's types.
    BatchRows,
}

/// Shared while a table's builders are made.
pub struct Compiler {
    pub purpose: Purpose,
    /// The path of each record type, by number.
    pub record_paths: Vec<String>,
    pub null_values: Vec<String>,
    pub has_retyped: bool,
}

/// The values that exist, end to end.
pub enum Values {
    Bytes(Bytes),
    Integers(Vec<i64>, Integer),
    Floats(Vec<f64>, Float),
    Decimals(Vec<i256>, u8, i8),
    Record(Box<Record>),
    List(Offsets, Box<Column>),
    FixedList(usize, Box<Column>),
    Map(Offsets, Box<[Column; 2]>),
}

pub struct Column {
    pub values: Values,
    /// A row is added here first, so that truncating can pass over a column that does not have it.
    pub presence: Presence,
    pub nullable: bool,
    pub leaves: usize,
    /// False if `columns` leaves it out. Its values are then only checked.
    pub is_built: bool,
    pub(super) retyped: Option<Box<Retyped>>,
    pub(super) data_type: DataType,
    /// Rows with no value, shared by the batches in which the column has none.
    absent: Option<ArrayRef>,
}

impl Column {
    /// `field` has been through [`super::storable`].
    pub(super) fn new(field: &Field, path: &str, compiler: &mut Compiler) -> Self {
        let purpose = compiler.purpose;
        let mut inner = |field: &FieldRef| Self::new(field, &joined(path, "*"), compiler);
        let data_type = field.data_type();
        let chosen_type = field.metadata().get(RETYPED_KEY);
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
            _ => match (Integer::of(data_type), Float::of(data_type)) {
                (Some(rule), _) => Values::Integers(Vec::new(), chosen_type.map_or(rule, |name| rule.named(name))),
                (_, Some(rule)) => Values::Floats(Vec::new(), rule),
                _ => Values::Bytes(Bytes::new(field, purpose == Purpose::BatchRows, purpose == Purpose::Parquet)),
            },
        };
        let retyped = chosen_type.map(|_| Box::new(Retyped::new(path, &compiler.null_values)));
        compiler.has_retyped |= retyped.is_some();
        Self {
            values,
            is_built: true,
            retyped,
            presence: Presence::default(),
            nullable: field.is_nullable(),
            leaves: count_leaves(data_type),
            data_type: data_type.clone(),
            absent: None,
        }
    }

    /// After a failure, `notes` says why, and the column must be truncated.
    #[inline(always)]
    pub fn put<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<()> {
        if node.is_stored_as_null() {
            return if self.nullable { Some(()) } else { notes.fail(node, Misfit::Null) };
        }
        if self.retyped.is_some() { self.put_retyped(row, node, notes) } else { self.store(row, node, notes) }
    }

    /// A column whose type the user chose takes quoted values too.
    #[inline(never)]
    fn put_retyped<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<()> {
        let retyped = self.retyped.as_mut()?;
        let is_string = node.kind() == Kind::String;
        let is_text = matches!(&self.values, Values::Bytes(bytes) if bytes.takes_strings());
        let is_epoch = matches!(self.values, Values::Integers(_, Integer::Epoch(..)));
        if (is_string != is_text || is_epoch) && node.entry().mark != Mark::Converted {
            retyped.count(row);
        }
        if !is_string || is_text {
            return self.store(row, node, notes);
        }
        if self.nullable && retyped.means_null(node.text()) {
            return Some(());
        }
        let takes_numbers = match self.values {
            Values::Integers(_, rule) => !matches!(rule, Integer::Date | Integer::Time(_) | Integer::Timestamp(_)),
            Values::Floats(..) | Values::Decimals(..) => true,
            _ => false,
        };
        let stored = match takes_numbers.then(|| unquoted("", node.text())) {
            Some(Some(entry)) => self.store(row, Node::new(&[entry]), &mut Notes::default()),
            Some(None) if !is_epoch => None,
            _ => self.store(row, node, notes),
        };
        stored.or_else(|| notes.fail(node, Misfit::Type(self.data_type.clone())))
    }

    #[inline(always)]
    pub(super) fn store<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<()> {
        self.presence.add(row);
        let stored = match &mut self.values {
            Values::Bytes(bytes) => bytes.put(node),
            Values::Integers(values, rule) => rule.convert(node).map(|value| values.push(value)),
            Values::Floats(values, rule) => rule.convert(node).map(|value| values.push(value)),
            Values::Record(record) => record.put(row, node, notes).map(drop),
            _ => self.put_other(row, node, notes),
        };
        stored.or_else(|| notes.fail(node, Misfit::Type(self.data_type.clone())))
    }

    #[inline(never)]
    fn put_other<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<()> {
        if node.is_container() {
            notes.cells += node.count() * self.leaves;
        }
        let mut put_items = |items: &mut Column, first: usize| {
            node.children().enumerate().try_for_each(|(index, item)| items.put(first + index, item, notes))
        };
        match (&mut self.values, node.kind()) {
            (Values::List(offsets, items), Kind::Array) => {
                put_items(items, offsets.end())?;
                offsets.push(offsets.end() + node.count())
            }
            (Values::FixedList(size, items), Kind::Array) if node.count() == *size => put_items(items, row * *size),
            (Values::Map(offsets, entries), kind) if kind == Kind::Object || node.entry().mark == Mark::Sequence => {
                for (index, member) in node.children().enumerate() {
                    put_entry(entries, offsets.end() + index, node.kind(), member, notes)?;
                }
                offsets.push(offsets.end() + node.count())
            }
            (Values::Decimals(values, precision, scale), _) => {
                numbers::to_decimal(node, *precision, *scale).map(|value| values.push(value))
            }
            _ => None,
        }
    }

    /// For a map: makes these members of an object the row's entries.
    pub(super) fn put_members<'a>(&mut self, row: usize, members: &[Node<'a>], notes: &mut Notes<'a>) -> Option<()> {
        let Values::Map(offsets, entries) = &mut self.values else {
            return None;
        };
        self.presence.add(row);
        notes.cells += members.len() * self.leaves;
        for (index, member) in members.iter().enumerate() {
            put_entry(entries, offsets.end() + index, Kind::Object, *member, notes)?;
        }
        offsets.push(offsets.end() + members.len())
    }

    pub fn is_retyped(&self) -> bool {
        self.retyped.is_some()
    }

    /// Calls `visit` with this column and each inside it.
    pub(super) fn for_each(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        visit(self);
        let inner = match &mut self.values {
            Values::Record(record) => &mut record.columns[..],
            Values::List(_, items) | Values::FixedList(_, items) => std::slice::from_mut(&mut **items),
            Values::Map(_, entries) => &mut entries[..],
            _ => &mut [],
        };
        inner.iter_mut().for_each(|column| column.for_each(visit));
    }

    /// Has it build only what [`super::select`] left of its type.
    pub(super) fn narrow(&mut self, data_type: &DataType) {
        self.data_type = data_type.clone();
        match (&mut self.values, data_type) {
            (Values::Record(record), DataType::Struct(fields)) => record.narrow(fields),
            (
                Values::List(_, items) | Values::FixedList(_, items),
                DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
            ) => items.narrow(item.data_type()),
            (Values::Map(_, entries), DataType::Map(entry, _)) => entries[1].narrow(entry_fields(entry)[1].data_type()),
            _ => {}
        }
    }

    /// Forgets every row from `rows` on.
    #[inline]
    pub(super) fn truncate(&mut self, rows: usize) {
        if let Some(retyped) = &mut self.retyped {
            retyped.truncate(rows);
        }
        if self.presence.truncate(rows) {
            self.truncate_values(rows);
        }
    }

    fn truncate_values(&mut self, rows: usize) {
        let count = self.presence.count();
        match &mut self.values {
            Values::Bytes(bytes) => bytes.truncate(count),
            Values::Integers(values, _) => values.truncate(count),
            Values::Floats(values, _) => values.truncate(count),
            Values::Decimals(values, ..) => values.truncate(count),
            Values::Record(record) => record.truncate(rows),
            Values::FixedList(size, items) => items.truncate(rows * *size),
            Values::List(offsets, items) => {
                offsets.truncate(count);
                items.truncate(offsets.end());
            }
            Values::Map(offsets, entries) => {
                offsets.truncate(count);
                entries.iter_mut().for_each(|column| column.truncate(offsets.end()));
            }
        }
    }

    /// A column that is not nullable is skipped only under a null parent, and has zeros there.
    pub(super) fn finish(&mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        if self.presence.count() > 0 {
            let array = self.build(rows);
            self.presence.clear();
            return array;
        }
        let absent = match self.absent.take() {
            Some(absent) if absent.len() >= rows => absent,
            _ => self.build(rows + rows / 4)?,
        };
        Ok(self.absent.insert(absent).slice(0, rows))
    }

    fn build(&mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        let (presence, data_type) = (&self.presence, &self.data_type);
        let nulls = if self.nullable { presence.nulls(rows) } else { None };
        Ok(match (&mut self.values, data_type) {
            (Values::Bytes(bytes), _) => bytes.finish(presence, rows, data_type, nulls)?,
            (Values::Integers(values, _), _) => numbers::integer_array(presence.spread(values, rows), data_type, nulls),
            (Values::Floats(values, _), _) => numbers::float_array(presence.spread(values, rows), data_type, nulls),
            (Values::Decimals(values, ..), _) => {
                numbers::decimal_array(presence.spread(values, rows), data_type, nulls)
            }
            (Values::Record(record), DataType::Struct(fields)) => {
                Arc::new(struct_array(fields, record.finish(rows)?, nulls)?)
            }
            (Values::List(offsets, items), DataType::List(item)) => {
                let items = items.finish(offsets.end())?;
                Arc::new(ListArray::try_new(field_for(item, &items), offsets.finish(presence, rows), items, nulls)?)
            }
            (Values::List(offsets, items), DataType::LargeList(item)) => {
                let items = items.finish(offsets.end())?;
                let offsets = widened(&offsets.finish(presence, rows));
                Arc::new(LargeListArray::try_new(field_for(item, &items), offsets, items, nulls)?)
            }
            (Values::FixedList(size, items), DataType::FixedSizeList(item, width)) => {
                let items = items.finish(rows * *size)?;
                Arc::new(FixedSizeListArray::try_new(field_for(item, &items), *width, items, nulls)?)
            }
            (Values::Map(offsets, entries), DataType::Map(entry, sorted)) => {
                let columns =
                    entries.iter_mut().map(|column| column.finish(offsets.end())).collect::<Result<_, _>>()?;
                let entries = struct_array(entry_fields(entry), columns, None)?;
                let offsets = offsets.finish(presence, rows);
                Arc::new(MapArray::try_new(field_for(entry, &entries), offsets, entries, nulls, *sorted)?)
            }
            _ => unreachable!("a column's values are made from its type"),
        })
    }
}

fn struct_array(
    fields: &[FieldRef],
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<StructArray, ArrowError> {
    let fields = fields.iter().zip(&columns).map(|(field, column)| field_for(field, column)).collect();
    StructArray::try_new(fields, columns, nulls)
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
