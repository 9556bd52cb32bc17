//! A batch of strings as the numbers of its distinct values.
//!
//! The Parquet writer then hashes each distinct value once, and the direct reader validates it once.

use crate::json::{Interner, Padded};

/// Longer strings seldom repeat, and are slow to hash.
const MAX_VALUE_BYTES: usize = 256;
/// Fewer distinct values than this say too little about the rest.
const LEAST_DISTINCT: usize = 256;
const MAX_DISTINCT: usize = 1 << 16;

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
        // A large table of values misses the cache, and the Parquet writer hashes each of them again.
        let most_percent = if distinct < 8 * LEAST_DISTINCT { 50 } else { 20 };
        let is_too_varied = distinct >= LEAST_DISTINCT && distinct * 100 > self.keys.len() * most_percent;
        if is_too_varied || value.bytes().len() > MAX_VALUE_BYTES || distinct == MAX_DISTINCT {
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
