//! Reads a run of files into chunks.
//!
//! A chunk holds whole files, or a part of one file and nothing else. So a file that fails either
//! never leaves its chunk, or can be taken back by dropping whole chunks.

use std::io::{self, Read};
use std::ops::Range;

use arrow_array::RecordBatch;
use encoding_rs::Encoding;

use super::decode::{Bytes, decoded};
use super::rows::RowReader;
use super::source::{Algorithm, Content, SharedReceipt, Signals, Source};
use super::split::{Framing, Span, Splitter};
use crate::error::Result;

/// Small enough to stay in cache between the read, the hash and the split.
const BLOCK_BYTES: usize = 128 << 10;
/// Bounds the memory that very short lines take.
const MAX_SPANS: usize = 400_000;

#[derive(Clone, Copy)]
pub struct ReadOptions {
    pub framing: Framing,
    pub encoding: Option<&'static Encoding>,
    pub max_line_bytes: usize,
    pub chunk_bytes: usize,
    pub hash: bool,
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
    pub hash: Option<String>,
    pub error: Option<String>,
}

/// Each worker reuses one.
#[derive(Default)]
pub struct Chunk {
    /// Stays at full length, so that it is zeroed only once; `filled` bytes are in use.
    buffer: Vec<u8>,
    filled: usize,
    pub spans: Vec<Span>,
    pub entity: usize,
    pub extent: Extent,
    /// The files that end, or fail, in this chunk.
    pub ends: Vec<FileEnd>,
    /// For a table source: its other columns, a row for each span.
    pub kept: Option<RecordBatch>,
}

impl Chunk {
    #[inline]
    pub fn bytes(&self, span: &Span) -> &[u8] {
        &self.buffer[span.start as usize..span.end as usize]
    }

    fn clear(&mut self, options: &ReadOptions) {
        if self.buffer.len() > ordinary_size(options) {
            self.buffer = Vec::new();
        }
        (self.filled, self.extent, self.kept) = (0, Extent::WholeFiles, None);
        self.spans.clear();
        self.ends.clear();
    }

    /// The next `length` bytes of the buffer.
    fn room(&mut self, length: usize, options: &ReadOptions) -> io::Result<&mut [u8]> {
        let needed = self.filled + length;
        if needed > self.buffer.capacity() {
            // Reserved memory costs nothing until it is used, and growing by steps would copy a long line each time.
            let ordinary = ordinary_size(options);
            let capacity = if needed <= ordinary { ordinary } else { needed.max(ordinary + options.max_line_bytes) };
            self.buffer.try_reserve_exact(capacity - self.buffer.len())?;
        }
        if needed > self.buffer.len() {
            self.buffer.resize(needed, 0);
        }
        Ok(&mut self.buffer[self.filled..needed])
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
    bytes: usize,
    spans: usize,
}

enum Open<'s> {
    Text { text: Bytes<'s>, receipt: SharedReceipt, splitter: Splitter },
    Rows(RowReader),
}

pub struct Reader<'s> {
    sources: &'s [Source],
    /// The files that are not finished. They all belong to one entity.
    files: Range<usize>,
    options: ReadOptions,
    signals: &'s Signals,
    open: Option<Open<'s>>,
    /// Whether earlier chunks hold records of the open file.
    is_continued: bool,
    /// What was read of the open file but belongs to the next chunk.
    carried: (Vec<u8>, Vec<Span>),
}

impl<'s> Reader<'s> {
    pub fn new(sources: &'s [Source], files: Range<usize>, options: ReadOptions, signals: &'s Signals) -> Self {
        Self { sources, files, options, signals, open: None, is_continued: false, carried: Default::default() }
    }

    pub fn is_finished(&self) -> bool {
        self.files.is_empty()
    }

    pub fn fill(&mut self, chunk: &mut Chunk) -> Result<()> {
        chunk.clear(&self.options);
        chunk.entity = self.sources[self.files.start].entity;
        let (bytes, spans) = std::mem::take(&mut self.carried);
        chunk.push(&bytes, &self.options)?;
        chunk.spans.extend(spans);
        let mut from = Position::default();
        loop {
            let file = self.files.start;
            let outcome = self.read_file(chunk, from);
            self.signals.check()?;
            let (end, extent) = match outcome {
                Ok(None) => {
                    self.pause(chunk, from);
                    return Ok(());
                }
                Ok(Some(end)) => (end, Extent::FileEnd),
                Err(error) => {
                    (chunk.filled, chunk.kept) = (from.bytes, None);
                    chunk.spans.truncate(from.spans);
                    (FileEnd { file, error: Some(self.describe(&error)), ..FileEnd::default() }, Extent::FileFailed)
                }
            };
            chunk.ends.push(end);
            self.open = None;
            self.files.start += 1;
            if std::mem::take(&mut self.is_continued) {
                chunk.extent = extent;
                return Ok(());
            }
            if self.is_finished() || chunk.is_full(Position::default(), &self.options) {
                return Ok(());
            }
            from = Position { bytes: chunk.filled, spans: chunk.spans.len() };
        }
    }

    /// Ends the chunk while the open file, which starts at `from`, has more to give.
    fn pause(&mut self, chunk: &mut Chunk, from: Position) {
        let is_alone = chunk.ends.is_empty();
        if is_alone {
            chunk.extent =
                if std::mem::replace(&mut self.is_continued, true) { Extent::FileMiddle } else { Extent::FileStart };
        }
        if let Some(Open::Text { splitter, .. }) = &mut self.open {
            let cut = if is_alone { Position { bytes: splitter.start, spans: chunk.spans.len() } } else { from };
            splitter.shift(cut.bytes);
            let shifted =
                |span: Span| Span { start: span.start - cut.bytes as u32, end: span.end - cut.bytes as u32, ..span };
            self.carried =
                (chunk.buffer[cut.bytes..chunk.filled].to_vec(), chunk.spans.drain(cut.spans..).map(shifted).collect());
        }
    }

    /// Reads the current file to its end, or else until it has filled a chunk by itself.
    fn read_file(&mut self, chunk: &mut Chunk, from: Position) -> io::Result<Option<FileEnd>> {
        let (file, options) = (self.files.start, &self.options);
        let open = match &mut self.open {
            Some(open) => open,
            unopened => unopened.insert(open_source(&self.sources[file], file, chunk.filled, options, self.signals)?),
        };
        let (text, receipt, splitter) = match open {
            Open::Rows(rows) => {
                return Ok(rows.read(chunk, options, self.signals)?.then(|| FileEnd { file, ..FileEnd::default() }));
            }
            Open::Text { text, receipt, splitter } => (text, receipt, splitter),
        };
        while !chunk.is_full(from, options) {
            self.signals.check().map_err(io::Error::other)?;
            let length = text.read(chunk.room(BLOCK_BYTES.min(options.chunk_bytes), options)?)?;
            if length == 0 {
                splitter.finish(&mut chunk.spans)?;
                let (size, hash) = receipt.finish();
                return Ok(Some(FileEnd { file, size, hash, error: None }));
            }
            chunk.filled = splitter.scan(&chunk.buffer[..chunk.filled + length], &mut chunk.spans);
            if chunk.spans.len() == from.spans && splitter.start == chunk.filled {
                // Only separators so far, which may go on without end.
                splitter.shift(chunk.filled - from.bytes);
                chunk.filled = from.bytes;
            }
        }
        Ok(None)
    }

    fn describe(&self, error: &io::Error) -> String {
        let source = &self.sources[self.files.start];
        match &source.content {
            Content::Failed(reason) => reason.clone(),
            _ if error.kind() == io::ErrorKind::UnexpectedEof => {
                format!("Cannot read {}: it is truncated ({error})", source.name)
            }
            _ => format!("Cannot read {}: {error}", source.name),
        }
    }
}

fn open_source<'s>(
    source: &Source,
    file: usize,
    start: usize,
    options: &ReadOptions,
    signals: &'s Signals,
) -> io::Result<Open<'s>> {
    if let Content::Rows(open) = &source.content {
        return Ok(Open::Rows(RowReader::new(open()?, file)));
    }
    let (stored, receipt) = source.open(options.hash.then_some(Algorithm::Xxh3), signals)?;
    let text: Bytes =
        if options.framing == Framing::Raw { Box::new(stored) } else { decoded(Box::new(stored), options.encoding)? };
    Ok(Open::Text { text, receipt, splitter: Splitter::new(options.framing, options.max_line_bytes, file, start) })
}
