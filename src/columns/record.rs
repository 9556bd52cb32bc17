//! The columns of a struct, or of the table itself.

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, Fields};
use foldhash::HashMap;

use super::SCALAR_FIELD;
use super::column::{Column, Compiler, Misfit, Notes};
use crate::json::pointer::joined;
use crate::json::{Kind, Node, same_key};

struct Slot {
    name: Box<str>,
    /// The slot that came after this one last time. Keys mostly keep their order, which saves hashing them.
    next: usize,
    column: Column,
}

pub struct Record {
    number: usize,
    slots: Vec<Slot>,
    first: usize,
    by_name: HashMap<Box<str>, usize>,
    required: usize,
    is_tuple: bool,
    scalar: Option<usize>,
}

/// Whether a struct stands for an array of fixed positions.
pub fn is_tuple(fields: &Fields) -> bool {
    fields.iter().enumerate().all(|(index, field)| *field.name() == format!("item_{index}"))
}

impl Record {
    pub fn new(fields: &Fields, path: &str, compiler: &mut Compiler) -> Self {
        let number = compiler.record_paths.len();
        compiler.record_paths.push(path.to_owned());
        let slots: Vec<_> = fields
            .iter()
            .map(|field| Slot {
                name: field.name().as_str().into(),
                next: 0,
                column: Column::new(field, &joined(path, field.name()), compiler),
            })
            .collect();
        Self {
            number,
            first: 0,
            by_name: slots.iter().enumerate().map(|(index, slot)| (slot.name.clone(), index)).collect(),
            required: fields.iter().filter(|field| !field.is_nullable()).count(),
            is_tuple: is_tuple(fields),
            scalar: slots.iter().position(|slot| &*slot.name == SCALAR_FIELD),
            slots,
        }
    }

    /// Returns how many of the value's members have a column.
    pub fn put<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<usize> {
        if node.kind() != Kind::Object {
            return self.put_positional(row, node, notes);
        }
        let (mut matched, mut required) = (0, 0);
        let mut previous: Option<usize> = None;
        let mut guess = self.first;
        for member in node.children() {
            if !same_key(&self.slots[guess].name, member.key()) {
                let Some(&index) = self.by_name.get(member.key()) else {
                    notes.undeclared.push((self.number, member));
                    continue;
                };
                *previous.map_or(&mut self.first, |previous| &mut self.slots[previous].next) = index;
                guess = index;
            }
            let slot = &mut self.slots[guess];
            slot.column.put(row, member, notes)?;
            matched += 1;
            required += usize::from(!slot.column.nullable);
            (previous, guess) = (Some(guess), slot.next);
        }
        if required < self.required {
            self.fail_on_missing(node, notes, |_, name| node.member(name).is_some())?;
        }
        Some(matched)
    }

    /// Puts a tuple, or the scalar of a union.
    #[inline(never)]
    fn put_positional<'a>(&mut self, row: usize, node: Node<'a>, notes: &mut Notes<'a>) -> Option<usize> {
        if node.kind() == Kind::Array && self.is_tuple && node.count() <= self.slots.len() {
            node.children().zip(&mut self.slots).try_for_each(|(item, slot)| slot.column.put(row, item, notes))?;
            self.fail_on_missing(node, notes, |index, _| index < node.count())?;
            return Some(node.count());
        }
        let scalar = self.scalar?;
        self.slots[scalar].column.put(row, node, notes)?;
        self.fail_on_missing(node, notes, |index, _| index == scalar)?;
        Some(1)
    }

    fn fail_on_missing<'a>(
        &self,
        node: Node<'a>,
        notes: &mut Notes<'a>,
        is_given: impl Fn(usize, &str) -> bool,
    ) -> Option<()> {
        let mut slots = self.slots.iter().enumerate();
        match slots.find(|(index, slot)| !slot.column.nullable && !is_given(*index, &slot.name)) {
            Some((_, slot)) => notes.fail(node, Misfit::Missing(slot.name.to_string())),
            None => Some(()),
        }
    }

    pub fn declares(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn truncate(&mut self, rows: usize) {
        self.slots.iter_mut().for_each(|slot| slot.column.truncate(rows));
    }

    pub fn finish(&mut self, rows: usize) -> Result<Vec<ArrayRef>, ArrowError> {
        self.slots.iter_mut().map(|slot| slot.column.finish(rows)).collect()
    }
}
