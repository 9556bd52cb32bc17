//! The unit of work: some whole records, and where they came from.
//!
//! A chunk holds whole files, or a part of one file and nothing else. So a file that fails either
//! never leaves its chunk, or can be taken back by dropping whole chunks.

use std::io;

use arrow_array::RecordBatch;
use encoding_rs::Encoding;

use super::split::{Framing, Span};
use super::text::{Hashing, Text};
use crate::json::Syntax;

/// Small enough to stay in cache between the read, the hash and the split.
pub(super) const BLOCK_BYTES: usize = 128 << 10;
/// How far past its end a record can be read, so that scanning can load whole blocks.
pub const PADDING_BYTES: usize = 64;
/// Bounds the memory that very short lines take.
pub(super) const MAX_SPANS: usize = 400_000;
/// A buffer that a long line has swollen past this is given up.
const KEPT_BYTES: usize = 34 << 20;

#[derive(Clone, Copy)]
pub struct ReadOptions {
    pub framing: Framing,
    pub syntax: Syntax,
    pub encoding: Option<&'static Encoding>,
    pub max_line_bytes: usize,
    pub chunk_bytes: usize,
    /// How to hash the text of each file, if it is to be known again.
    pub hashing: Option<Hashing>,
    pub threads: usize,
    /// Reading stops once so many lines have loaded. There is then one thread.
    pub max_rows: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    WholeFiles,
    FileStart,
    FileMiddle,
    FileEnd,
    /// The file that earlier chunks came from has failed: take them back.
    FileFailed,
}

#[derive(Clone, Debug, Default)]
pub struct FileEnd {
    pub file: usize,
    pub size: u64,
    pub text: Option<Box<Text>>,
    pub error: Option<String>,
}

/// Each worker reuses one.
#[derive(Default)]
pub struct Chunk {
    /// Stays at full length, so that it is zeroed only once; `filled` bytes are in use.
    pub(super) buffer: Vec<u8>,
    pub(super) filled: usize,
    pub spans: Vec<Span>,
    pub entity: usize,
    pub extent: Extent,
    /// The files that end, or fail, in this chunk.
    pub ends: Vec<FileEnd>,
    /// For a table source: its other columns, a row for each span.
    pub kept: Option<RecordBatch>,
    /// For a range of a file: the offset where that ends.
    pub range_end: Option<u64>,
}

impl Chunk {
    #[inline]
    pub fn bytes(&self, span: &Span) -> &[u8] {
        &self.buffer[span.start as usize..span.end as usize]
    }

    /// The span's bytes, and whichever [`PADDING_BYTES`] follow them.
    #[inline]
    pub fn padded(&self, span: &Span) -> &[u8] {
        &self.buffer[span.start as usize..span.end as usize + PADDING_BYTES]
    }

    /// The text from one span to the end of a later one, if it is all UTF-8.
    #[inline]
    pub fn text(&self, first: &Span, last: &Span) -> Option<&str> {
        simdutf8::basic::from_utf8(&self.buffer[first.start as usize..last.end as usize]).ok()
    }

    pub(super) fn clear(&mut self, options: &ReadOptions) {
        if self.buffer.len() > ordinary_size(options).max(KEPT_BYTES) {
            self.buffer = Vec::new();
        }
        self.filled = 0;
        self.extent = Extent::WholeFiles;
        self.kept = None;
        self.range_end = None;
        self.spans.clear();
        self.ends.clear();
    }

    /// The next `length` bytes of the buffer.
    pub(super) fn room(&mut self, length: usize, options: &ReadOptions) -> io::Result<&mut [u8]> {
        let needed = self.filled + length + PADDING_BYTES;
        if needed > self.buffer.capacity() {
            // Reserved memory costs nothing until it is used, and growing by steps would copy a long line each time.
            let ordinary = ordinary_size(options);
            let capacity = if needed <= ordinary { ordinary } else { needed.max(ordinary + options.max_line_bytes) };
            self.buffer.try_reserve_exact(capacity - self.buffer.len())?;
        }
        if needed > self.buffer.len() {
            self.buffer.resize(needed, 0);
        }
        Ok(&mut self.buffer[self.filled..self.filled + length])
    }

    /// Appends bytes, and returns where they start.
    pub(super) fn push(&mut self, bytes: &[u8], options: &ReadOptions) -> io::Result<usize> {
        self.room(bytes.len(), options)?.copy_from_slice(bytes);
        self.filled += bytes.len();
        Ok(self.filled - bytes.len())
    }

    /// Whether what was added since `from` makes a full chunk.
    pub(super) fn is_full(&self, from: Position, options: &ReadOptions) -> bool {
        let spans = self.spans.len() - from.spans;
        spans > 0 && (self.filled - from.bytes >= options.chunk_bytes || spans >= MAX_SPANS)
    }
}

fn ordinary_size(options: &ReadOptions) -> usize {
    2 * (options.chunk_bytes + 2 * BLOCK_BYTES) + (1 << 20)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub bytes: usize,
    pub spans: usize,
}
