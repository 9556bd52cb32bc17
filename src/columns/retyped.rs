//! What a column keeps when the user chose its type: the strings that mean null, and a count of converted values.

pub struct Retyped {
    pointer: String,
    null_values: Vec<String>,
    /// Of the batch's converted values.
    rows: Vec<u32>,
}

impl Retyped {
    pub(super) fn new(pointer: &str, null_values: &[String]) -> Self {
        Self { pointer: pointer.to_owned(), null_values: null_values.to_vec(), rows: Vec::new() }
    }

    pub(super) fn count(&mut self, row: usize) {
        self.rows.push(row as u32);
    }

    pub(super) fn means_null(&self, text: &str) -> bool {
        self.null_values.iter().any(|null| null == text)
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        while self.rows.pop_if(|row| *row as usize >= rows).is_some() {}
    }

    /// Its pointer and the number of its converted values, since the last call.
    pub(super) fn take_count(&mut self) -> Option<(&str, u64)> {
        let count = self.rows.drain(..).len() as u64;
        (count > 0).then_some((&self.pointer, count))
    }
}
