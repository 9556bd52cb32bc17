//! Which rows of a column have a value.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

/// A bit for each row. Rows that were never set are null, so nulls cost nothing to add.
#[derive(Default)]
pub struct Validity(Vec<u8>);

impl Validity {
    #[inline(always)]
    pub fn set(&mut self, row: usize) {
        if row / 8 >= self.0.len() {
            self.grow(row);
        }
        self.0[row / 8] |= 1 << (row % 8);
    }

    #[cold]
    fn grow(&mut self, row: usize) {
        self.0.resize(row / 8 + 128, 0);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.0.truncate(rows / 8 + 1);
        if let Some(last) = self.0.get_mut(rows / 8) {
            *last &= (1 << (rows % 8)) - 1;
        }
    }

    /// None if every row has a value.
    pub fn finish(&mut self, rows: usize) -> Option<NullBuffer> {
        if self.0.is_empty() {
            return Some(NullBuffer::new_null(rows));
        }
        let mut bits = std::mem::take(&mut self.0);
        bits.resize(rows.div_ceil(8), 0);
        Some(NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(bits), 0, rows)))
            .filter(|nulls| nulls.null_count() > 0)
    }
}
