//! A batch of strings as the numbers of its distinct values.
//!
//! The Parquet writer then hashes each distinct value once, and the direct reader validates it once.

use crate::json::{Interner, Padded};

/// Longer strings seldom repeat, and are slow to hash.
const MAX_VALUE_BYTES: usize = 256;
/// Fewer distinct values than this say too little about the rest.
const LEAST_DISTINCT: usize = 256;

#[derive(Default)]
pub struct Dictionary {
    pub values: Interner,
    pub keys: Vec<i32>,
    /// For each distinct value, a flag for whoever puts it.
    pub flags: Vec<bool>,
}

impl Dictionary {
    /// The value's number. None, with nothing added, once the column has proved unsuited.
    #[inline(always)]
    pub fn push(&mut self, value: Padded) -> Option<usize> {
        let id = match self.values.find(value) {
            Some(id) => id,
            None => self.add(value)?,
        };
        self.keys.push(id as i32);
        Some(id)
    }

    #[inline(never)]
    fn add(&mut self, value: Padded) -> Option<usize> {
        let distinct = self.values.count();
        // Repeats come later in a column of a few thousand values, so more are asked for as it goes on.
        let most_percent = if distinct < 8 * LEAST_DISTINCT { 92 } else { 60 };
        let is_nearly_distinct = distinct >= LEAST_DISTINCT && distinct * 100 > self.keys.len() * most_percent;
        if is_nearly_distinct || value.bytes().len() > MAX_VALUE_BYTES || distinct > usize::from(u16::MAX) {
            return None;
        }
        self.flags.push(false);
        Some(self.values.add(value))
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.keys.clear();
        self.flags.clear();
    }
}
