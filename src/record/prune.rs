//! Copies a record without its broken parts.
//!
//! A broken value breaks the record that it is a field of, and that one its own, up to the nearest
//! array element or map entry, which is removed. The original tape is left as it was.

use core::fmt::NumBuffer;

use crate::json::pointer::{Locator, Step};
use crate::json::text::{self, Style};
use crate::json::{Entry, Kind, Mark, Node};
use crate::schema::{PruneNames, ShapeTree};

/// One row of `_pruned`.
pub struct Removal {
    /// The keys and indices that lead to the value, as a JSON array.
    pub path: String,
    pub value: String,
}

#[derive(PartialEq, Eq)]
enum PruneResult {
    Kept,
    /// An array or map that lost all it had.
    Emptied,
    Broken,
}

#[derive(Default)]
pub struct Pruned<'a> {
    tape: Vec<Entry<'a>>,
    /// For each entry, its place on the original tape.
    origins: Vec<usize>,
    /// The places of the removed values on the original tape.
    removed: Vec<usize>,
    holds_emptied: bool,
}

struct PruneInput<'t, 'a> {
    original: &'t [Entry<'a>],
    names: &'t PruneNames,
    /// Sorted places of the values that failed validation.
    invalid: &'t [usize],
}

impl<'a> Pruned<'a> {
    pub fn forget(&mut self) {
        self.removed.clear();
    }

    /// Returns false if the cascade takes the whole record.
    pub fn copy(&mut self, original: &[Entry<'a>], tree: &ShapeTree, names: &PruneNames, invalid: &[usize]) -> bool {
        self.truncate(0);
        self.forget();
        self.holds_emptied = false;
        if self.value(&PruneInput { original, names, invalid }, 0, tree, "") != PruneResult::Kept {
            self.removed = vec![0];
            return false;
        }
        if self.holds_emptied {
            self.tape[0].mark = Mark::HoldsEmptied;
        }
        true
    }

    /// The copy, if it differs from the original.
    #[inline]
    pub fn root(&self) -> Option<Node<'_>> {
        (!self.removed.is_empty()).then(|| Node::new(&self.tape))
    }

    /// Where a value of the copy, or of the original, is on the original tape.
    pub fn origin(&self, original: Node, value: Node) -> usize {
        let in_copy = self.root().and_then(|copy| copy.offset_of(value));
        in_copy.map(|offset| self.origins[offset]).or_else(|| original.offset_of(value)).unwrap_or(0)
    }

    /// Calls `visit` for each value that was removed from `original`.
    #[inline]
    pub fn for_each_removal(&self, original: &[Entry], mut visit: impl FnMut(Removal)) {
        if self.removed.is_empty() {
            return;
        }
        let locator = Locator::new(Node::new(original));
        for value in self.removed.iter().map(|&offset| locator.root.at_offset(offset)) {
            let mut path = String::from("[");
            for step in locator.steps(value) {
                if path.len() > 1 {
                    path.push(',');
                }
                match step {
                    Step::Key(key) => text::push_string(&mut path, key, Style::Compact),
                    Step::Index(index) => path.push_str(index.format_into(&mut NumBuffer::new())),
                }
            }
            visit(Removal { path: path + "]", value: text::compact(value) });
        }
    }

    fn truncate(&mut self, length: usize) {
        self.tape.truncate(length);
        self.origins.truncate(length);
    }

    /// `holder` names the field that has this value, directly or in a list or map.
    fn value(&mut self, input: &PruneInput<'_, 'a>, at: usize, tree: &ShapeTree, holder: &str) -> PruneResult {
        let node = Node::new(&input.original[at..]);
        if input.invalid.binary_search(&at).is_ok() || (tree.declares_object && input.names.has_scalar(holder, node)) {
            return PruneResult::Broken;
        }
        let copy = self.tape.len();
        self.tape.push(input.original[at]);
        self.origins.push(at);
        if !node.is_container() {
            return PruneResult::Kept;
        }
        let is_object = node.kind() == Kind::Object;
        let is_record = tree.has_fields(node.kind());
        let (mut child_at, mut kept) = (at + 1, 0);
        for (index, child) in node.children().enumerate() {
            if is_object && is_record && child.kind() != Kind::Null && input.names.has_field(child.key()) {
                return PruneResult::Broken;
            }
            let (tape_length, removed_length) = (self.tape.len(), self.removed.len());
            let holder = if is_object && is_record { child.key() } else { holder };
            let step = if is_object { Step::Key(child.key()) } else { Step::Index(index) };
            match self.value(input, child_at, tree.child(step), holder) {
                PruneResult::Kept => kept += 1,
                PruneResult::Broken if is_record => return PruneResult::Broken,
                PruneResult::Emptied if is_record => {
                    kept += 1;
                    self.holds_emptied = true;
                }
                PruneResult::Emptied => self.truncate(tape_length),
                PruneResult::Broken => {
                    // The whole element is reported, and that covers what was removed inside it.
                    self.truncate(tape_length);
                    self.removed.truncate(removed_length);
                    self.removed.push(child_at);
                }
            }
            child_at += child.entries().len();
        }
        Entry::close(&mut self.tape, copy, kept);
        if kept > 0 || node.count() == 0 {
            return PruneResult::Kept;
        }
        self.tape[copy].mark = Mark::Emptied;
        PruneResult::Emptied
    }
}
