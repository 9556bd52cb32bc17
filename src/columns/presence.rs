//! Which rows of a column have a value. A column stores those values alone, and spreads them when a batch ends.

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};

/// A buffer with more holds a long line, and says nothing about the next batch.
pub const SWOLLEN_BYTES: usize = 8 << 20;

/// Rows are added in order.
#[derive(Default)]
pub struct Presence {
    /// Every row before this one has a value.
    first_gap: usize,
    later: Vec<u32>,
}

impl Presence {
    #[inline(always)]
    pub fn add(&mut self, row: usize) {
        if row == self.first_gap {
            self.first_gap += 1;
        } else {
            self.later.push(row as u32);
        }
    }

    pub fn count(&self) -> usize {
        self.first_gap + self.later.len()
    }

    /// Forgets every row from `rows` on. Returns whether there was one.
    #[inline]
    pub fn truncate(&mut self, rows: usize) -> bool {
        let before = self.count();
        self.first_gap = self.first_gap.min(rows);
        while self.later.pop_if(|row| *row as usize >= rows).is_some() {}
        self.count() < before
    }

    pub fn clear(&mut self) {
        self.first_gap = 0;
        self.later.clear();
    }

    /// None if every row has a value.
    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        if self.first_gap == rows {
            return None;
        }
        let mut bits = BooleanBufferBuilder::new(rows);
        bits.append_n(self.first_gap, true);
        bits.append_n(rows - self.first_gap, false);
        for row in &self.later {
            bits.set_bit(*row as usize, true);
        }
        Some(NullBuffer::new(bits.finish()))
    }

    /// Takes the values, each to its row, with zeros between them.
    pub fn spread<T: Copy + Default>(&self, values: &mut Vec<T>, rows: usize) -> Vec<T> {
        if self.first_gap == rows {
            return take_batch(values);
        }
        let mut spread = vec![T::default(); rows];
        spread[..self.first_gap].copy_from_slice(&values[..self.first_gap]);
        for (row, value) in self.later.iter().zip(&values[self.first_gap..]) {
            spread[*row as usize] = *value;
        }
        values.clear();
        spread
    }

    /// As `spread`, for offsets that start with a zero. A row with no value is empty.
    pub fn spread_offsets(&self, offsets: &mut Vec<i32>, rows: usize) -> Vec<i32> {
        if self.first_gap == rows {
            return take_batch(offsets);
        }
        let mut spread = vec![0; rows + 1];
        spread[..=self.first_gap].copy_from_slice(&offsets[..=self.first_gap]);
        for (row, end) in self.later.iter().zip(&offsets[self.first_gap + 1..]) {
            spread[*row as usize + 1] = *end;
        }
        let mut end = 0;
        for offset in &mut spread[self.first_gap..] {
            end = end.max(*offset);
            *offset = end;
        }
        offsets.clear();
        spread
    }
}

/// Takes a buffer's contents. A copy has no spare room to hold on to, and leaves the buffer in cache
/// for the next batch; one that a long line has swollen is given up instead.
pub fn take_batch<T: Copy>(values: &mut Vec<T>) -> Vec<T> {
    if size_of_val(values.as_slice()) > SWOLLEN_BYTES {
        return std::mem::take(values);
    }
    let copy = values.clone();
    values.clear();
    copy
}
