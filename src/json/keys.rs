//! Finds a member's place among an object's declared names, and compares keys loosely.

use foldhash::HashMap;

use super::tape::same_key;

/// Keys mostly come in the same order in every record, so this tries the name that followed the
/// previous one last time, and hashes only when that is wrong.
#[derive(Clone)]
pub struct KeyIndex {
    /// Each name, and the index of the one that came after it.
    names: Vec<(Box<str>, usize)>,
    first: usize,
    by_name: HashMap<Box<str>, usize>,
}

/// How far one object has been read.
pub struct KeyCursor {
    previous: Option<usize>,
    guess: usize,
}

impl KeyIndex {
    /// There must be at least one name.
    pub fn new<'n>(names: impl Iterator<Item = &'n str>) -> Self {
        let names: Vec<(Box<str>, usize)> = names.map(|name| (name.into(), 0)).collect();
        Self {
            by_name: names.iter().enumerate().map(|(index, (name, _))| (name.clone(), index)).collect(),
            names,
            first: 0,
        }
    }

    pub fn name(&self, index: usize) -> &str {
        &self.names[index].0
    }

    pub fn get(&self, key: &str) -> Option<usize> {
        self.by_name.get(key).copied()
    }

    #[inline(always)]
    pub fn start(&self) -> KeyCursor {
        KeyCursor { previous: None, guess: self.first }
    }

    #[inline(always)]
    pub fn next(&mut self, cursor: &mut KeyCursor, key: &str) -> Option<usize> {
        let mut index = cursor.guess;
        if !same_key(&self.names[index].0, key) {
            index = self.get(key)?;
            *cursor.previous.map_or(&mut self.first, |previous| &mut self.names[previous].1) = index;
        }
        *cursor = KeyCursor { previous: Some(index), guess: self.names[index].1 };
        Some(index)
    }
}

/// Writes the form in which loose keys are compared.
pub fn fold_key(name: &str, out: &mut Vec<u8>) {
    out.clear();
    let kept = |byte: &u8| !matches!(byte, b'_' | b'-');
    if name.is_ascii() {
        out.extend(name.bytes().filter(kept).map(|byte| byte.to_ascii_lowercase()));
    } else {
        out.extend(name.to_lowercase().bytes().filter(kept));
    }
}
