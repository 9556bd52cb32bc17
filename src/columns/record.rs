//! The columns of a struct, or of the table itself.

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, Fields};

use super::column::{Column, Compiler, Misfit, Notes, Purpose};
use super::{ADDITIONAL_LABEL, ITEMS_FIELD, SCALAR_FIELD, label};
use crate::json::pointer::joined;
use crate::json::{KeyIndex, Kind, Mark, Node};

pub struct Record {
    /// Its place among the table's record types.
    pub number: usize,
    pub keys: KeyIndex,
    pub columns: Vec<Column>,
    required: usize,
    is_tuple: bool,
    scalar: Option<usize>,
    items: Option<usize>,
    /// The map that takes the members which have no column of their own.
    additional: Option<usize>,
    /// The columns that become arrays, in order.
    built: Vec<usize>,
}

/// Whether a struct stands for an array of fixed positions.
fn is_tuple(fields: &Fields) -> bool {
    fields.iter().enumerate().all(|(index, field)| *field.name() == format!("item_{index}"))
}

impl Record {
    pub(super) fn new(fields: &Fields, path: &str, compiler: &mut Compiler) -> Self {
        let number = compiler.record_paths.len();
        compiler.record_paths.push(path.to_owned());
        let keys = KeyIndex::new(fields.iter().map(|field| field.name().as_str()));
        // In the rows of a batch, those members are in their map already.
        let additional = fields.iter().position(|field| label(field) == Some(ADDITIONAL_LABEL));
        let additional = additional.filter(|_| compiler.purpose != Purpose::BatchRows);
        Self {
            number,
            columns: fields.iter().map(|field| Column::new(field, &joined(path, field.name()), compiler)).collect(),
            required: fields.iter().filter(|field| !field.is_nullable()).count(),
            is_tuple: is_tuple(fields),
            scalar: keys.get(SCALAR_FIELD),
            items: keys.get(ITEMS_FIELD),
            additional,
            built: (0..fields.len()).collect(),
            keys,
        }
    }

    /// Returns how many of the value's members have a column.
    pub(super) fn put<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<usize> {
        if node.kind() != Kind::Object {
            return self.put_positional(row, node, notes);
        }
        let (mut matched, mut required) = (0, 0);
        let (mut cursor, mut additional) = (self.keys.start(), Vec::new());
        for member in node.children() {
            match self.keys.next(&mut cursor, member.key()).filter(|index| Some(*index) != self.additional) {
                _ if member.entry().mark == Mark::Undeclared => notes.undeclared.push((self.number, member)),
                Some(index) => {
                    let column = &mut self.columns[index];
                    column.put(row, member, notes)?;
                    matched += 1;
                    required += usize::from(!column.nullable);
                }
                None if self.additional.is_some() => additional.push(member),
                None => notes.undeclared.push((self.number, member)),
            }
        }
        if let Some(map) = self.additional.filter(|_| !additional.is_empty()) {
            self.columns[map].put_members(row, &additional, notes)?;
            matched += additional.len();
        }
        if required < self.required {
            self.fail_on_missing(node, notes, |index| node.member(self.keys.name(index)).is_some())?;
        }
        Some(matched)
    }

    /// Puts a tuple, or the scalar or the list of a union.
    #[inline(never)]
    fn put_positional<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<usize> {
        if node.kind() == Kind::Array && self.is_tuple && node.count() <= self.columns.len() {
            node.children().zip(&mut self.columns).try_for_each(|(item, column)| column.put(row, item, notes))?;
            self.fail_on_missing(node, notes, |index| index < node.count())?;
            return Some(node.count());
        }
        let branch = self.items.filter(|_| node.kind() == Kind::Array).or(self.scalar)?;
        self.columns[branch].put(row, node, notes)?;
        self.fail_on_missing(node, notes, |index| index == branch)?;
        Some(1)
    }

    fn fail_on_missing<'a>(
        &self,
        node: Node<'a>,
        notes: &mut Notes<'a>,
        is_given: impl Fn(usize) -> bool,
    ) -> Option<()> {
        match (0..self.columns.len()).find(|index| !self.columns[*index].nullable && !is_given(*index)) {
            Some(index) => notes.fail(node, Misfit::Missing(self.keys.name(index).to_owned())),
            None => Some(()),
        }
    }

    /// The index of a member's own column.
    pub fn column_of(&self, name: &str) -> Option<usize> {
        self.keys.get(name).filter(|index| Some(*index) != self.additional)
    }

    pub fn has_additional(&self) -> bool {
        self.additional.is_some()
    }

    /// Has it build only these of its fields.
    pub(super) fn narrow(&mut self, fields: &Fields) {
        self.built = fields.iter().filter_map(|field| self.keys.get(field.name())).collect();
        for (index, column) in self.columns.iter_mut().enumerate() {
            match fields.find(self.keys.name(index)) {
                Some((_, field)) => column.narrow(field.data_type()),
                None => column.for_each(&mut |inner| inner.is_built = false),
            }
        }
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub(super) fn finish(&mut self, rows: usize) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.iter_mut().filter(|column| !column.is_built).for_each(|column| column.truncate(0));
        self.built.iter().map(|index| self.columns[*index].finish(rows)).collect()
    }
}
