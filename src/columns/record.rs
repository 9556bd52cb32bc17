//! The columns of a struct, or of the table itself.

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, Fields};

use super::SCALAR_FIELD;
use super::column::{Column, Compiler, Misfit, Notes};
use crate::json::pointer::joined;
use crate::json::{KeyIndex, Kind, Node};

pub struct Record {
    /// Its place among the table's record types.
    pub number: usize,
    pub keys: KeyIndex,
    pub columns: Vec<Column>,
    required: usize,
    is_tuple: bool,
    scalar: Option<usize>,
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
        Self {
            number,
            columns: fields.iter().map(|field| Column::new(field, &joined(path, field.name()), compiler)).collect(),
            required: fields.iter().filter(|field| !field.is_nullable()).count(),
            is_tuple: is_tuple(fields),
            scalar: keys.get(SCALAR_FIELD),
            keys,
        }
    }

    /// Returns how many of the value's members have a column.
    pub(super) fn put<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<usize> {
        if node.kind() != Kind::Object {
            return self.put_positional(row, node, notes);
        }
        let (mut matched, mut required) = (0, 0);
        let mut cursor = self.keys.start();
        for member in node.children() {
            let Some(index) = self.keys.next(&mut cursor, member.key()) else {
                notes.undeclared.push((self.number, member));
                continue;
            };
            let column = &mut self.columns[index];
            column.put(row, member, notes)?;
            matched += 1;
            required += usize::from(!column.nullable);
        }
        if required < self.required {
            self.fail_on_missing(node, notes, |index| node.member(self.keys.name(index)).is_some())?;
        }
        Some(matched)
    }

    /// Puts a tuple, or the scalar of a union.
    #[inline(never)]
    fn put_positional<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<usize> {
        if node.kind() == Kind::Array && self.is_tuple && node.count() <= self.columns.len() {
            node.children().zip(&mut self.columns).try_for_each(|(item, column)| column.put(row, item, notes))?;
            self.fail_on_missing(node, notes, |index| index < node.count())?;
            return Some(node.count());
        }
        let scalar = self.scalar?;
        self.columns[scalar].put(row, node, notes)?;
        self.fail_on_missing(node, notes, |index| index == scalar)?;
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

    pub(super) fn declares(&self, name: &str) -> bool {
        self.keys.get(name).is_some()
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub(super) fn finish(&mut self, rows: usize) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.iter_mut().map(|column| column.finish(rows)).collect()
    }
}
