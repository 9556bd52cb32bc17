//! Copies a record without its broken parts.
//!
//! A broken value dooms the record that it is a field of, and that one its own, up to the nearest
//! array element or map entry, which is removed. The original tape is left as it was.

use crate::json::pointer::{Locator, Step};
use crate::json::text::{self, Style};
use crate::json::{Entry, Kind, Mark, Node};
use crate::schema::{Guide, PruneNames};

/// One row of `_pruned`.
pub struct Removal {
    /// The keys and indices that lead to the value, as a JSON array.
    pub path: String,
    pub value: String,
}

#[derive(PartialEq, Eq)]
enum Fate {
    Kept,
    /// An array or map that lost all it had.
    Emptied,
    Doomed,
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

struct Job<'t, 'a> {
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
    pub fn copy(&mut self, original: &[Entry<'a>], guide: &Guide, names: &PruneNames, invalid: &[usize]) -> bool {
        self.truncate(0);
        self.forget();
        self.holds_emptied = false;
        if self.value(&Job { original, names, invalid }, 0, guide, "") != Fate::Kept {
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
                    Step::Index(index) => path.push_str(itoa::Buffer::new().format(index)),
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
    fn value(&mut self, job: &Job<'_, 'a>, at: usize, guide: &Guide, holder: &str) -> Fate {
        let node = Node::new(&job.original[at..]);
        if job.invalid.binary_search(&at).is_ok() || (guide.declares_object && job.names.has_scalar(holder, node)) {
            return Fate::Doomed;
        }
        let copy = self.tape.len();
        self.tape.push(job.original[at]);
        self.origins.push(at);
        if !node.is_container() {
            return Fate::Kept;
        }
        let is_object = node.kind() == Kind::Object;
        let is_record = guide.has_fields(node.kind());
        let (mut child_at, mut kept) = (at + 1, 0);
        for (index, child) in node.children().enumerate() {
            if is_object && is_record && child.kind() != Kind::Null && job.names.has_field(child.key()) {
                return Fate::Doomed;
            }
            let (tape_length, removed_length) = (self.tape.len(), self.removed.len());
            let holder = if is_object && is_record { child.key() } else { holder };
            let step = if is_object { Step::Key(child.key()) } else { Step::Index(index) };
            match self.value(job, child_at, guide.child(step), holder) {
                Fate::Kept => kept += 1,
                Fate::Doomed if is_record => return Fate::Doomed,
                Fate::Emptied if is_record => (kept, self.holds_emptied) = (kept + 1, true),
                Fate::Emptied => self.truncate(tape_length),
                Fate::Doomed => {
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
            return Fate::Kept;
        }
        self.tape[copy].mark = Mark::Emptied;
        Fate::Emptied
    }
}
