//! Records that outlive the text that they were parsed from, so that another thread need not parse them again.

use super::tape::{Bare, Node};

#[derive(Default)]
pub struct HeldRecords {
    /// Each entry's key and text, end to end.
    strings: String,
    /// The entries without those two, and their lengths.
    entries: Vec<(Bare, u32, u32)>,
}

impl HeldRecords {
    pub fn push(&mut self, record: Node) {
        for entry in record.entries() {
            self.strings.push_str(entry.key);
            self.strings.push_str(entry.text);
            self.entries.push((entry.bare(), entry.key.len() as u32, entry.text.len() as u32));
        }
    }

    /// The records so far, with no spare room.
    pub fn take(&mut self) -> Self {
        let taken = Self { strings: self.strings.clone(), entries: self.entries.clone() };
        self.strings.clear();
        self.entries.clear();
        taken
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.strings.len() + size_of_val(self.entries.as_slice())
    }

    /// Calls `visit` with each record in turn, until it fails.
    pub fn try_for_each<E>(&self, mut visit: impl FnMut(Node) -> Result<(), E>) -> Result<(), E> {
        let (mut strings, mut tape) = (self.strings.as_str(), Vec::new());
        for (entry, key_length, text_length) in &self.entries {
            let (key, rest) = strings.split_at(*key_length as usize);
            let (text, rest) = rest.split_at(*text_length as usize);
            strings = rest;
            tape.push(entry.with_strings(key, text));
            if tape.len() == tape[0].size() {
                visit(Node::new(&tape))?;
                tape.clear();
            }
        }
        Ok(())
    }
}
