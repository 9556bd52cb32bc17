//! Cuts a chunk's lines into runs that stay in cache.

use std::ops::Range;

use crate::input::Span;

/// What is checked as UTF-8 at once, and shares an arena.
pub const TEXT_BLOCK_BYTES: usize = 64 << 10;
/// Each column has a fixed cost for each batch, so wide tables need larger ones.
pub const BYTES_PER_COLUMN: usize = 32 << 10;
pub const MAX_BATCH_BYTES: usize = 4 << 20;

/// Ranges of `spans`, of about `bytes` each. With `by_file`, none holds lines of two files.
pub fn batches(spans: &[Span], bytes: usize, by_file: bool) -> impl Iterator<Item = Range<usize>> {
    // Batches of one size leave no scrap at the end.
    let total = spans.first().zip(spans.last()).map_or(0, |(first, last)| (last.end - first.start) as usize);
    let bytes = total / ((total + bytes / 2) / bytes).max(1) + 1;
    let mut start = 0;
    std::iter::from_fn(move || {
        let (first, rest) = spans.get(start..)?.split_first()?;
        let fits = |span: &Span| ((span.start - first.start) as usize) < bytes && (!by_file || span.file == first.file);
        let batch = start..start + 1 + rest.partition_point(fits);
        start = batch.end;
        Some(batch)
    })
}
