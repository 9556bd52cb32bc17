//! Reads a run of files into chunks.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::chunk::{BLOCK_BYTES, Chunk, Extent, FileEnd, Position, ReadOptions};
use super::ranges::RangedFile;
use super::rows::RowReader;
use super::signals::Signals;
use super::source::{Content, Source};
use super::split::Span;
use super::stream::TextStream;
use crate::error::Result;

enum Open<'s> {
    Text(Box<TextStream<'s>>),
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
    /// A file that is cut into ranges, and how many of them have been claimed.
    ranged: Option<(Arc<RangedFile<'s>>, usize)>,
}

impl<'s> Reader<'s> {
    pub fn new(sources: &'s [Source], files: Range<usize>, options: ReadOptions, signals: &'s Signals) -> Self {
        Self {
            sources,
            files,
            options,
            signals,
            open: None,
            is_continued: false,
            carried: Default::default(),
            ranged: None,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.files.is_empty()
    }

    /// Fills the chunk, or else leaves it empty and returns a range, which can be read without this reader.
    pub fn fill_or_claim(&mut self, chunk: &mut Chunk) -> Result<Option<(Arc<RangedFile<'s>>, usize)>> {
        let source = &self.sources[self.files.start];
        chunk.clear(&self.options);
        chunk.entity = source.entity;
        if self.files.len() == 1 && self.open.is_none() && self.ranged.is_none() {
            match RangedFile::open(source, self.files.start, self.options, self.signals) {
                Ok(file) => self.ranged = file.map(|file| (file, 0)),
                Err(error) => {
                    self.signals.check()?;
                    let error = Some(source.describe(&error));
                    chunk.ends.extend(self.files.next().map(|file| FileEnd { file, error, ..FileEnd::default() }));
                    return Ok(None);
                }
            }
        }
        let Some((file, claimed)) = &mut self.ranged else {
            return self.fill(chunk).map(|()| None);
        };
        *claimed += 1;
        if *claimed == file.ranges {
            self.files.start += 1;
        }
        Ok(Some((file.clone(), *claimed - 1)))
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<()> {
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
                    chunk.filled = from.bytes;
                    chunk.kept = None;
                    chunk.spans.truncate(from.spans);
                    (
                        FileEnd { file, error: Some(self.sources[file].describe(&error)), ..FileEnd::default() },
                        Extent::FileFailed,
                    )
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
            chunk.extent = if self.is_continued { Extent::FileMiddle } else { Extent::FileStart };
            self.is_continued = true;
        }
        if let Some(Open::Text(text)) = &mut self.open {
            let splitter = &mut text.splitter;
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
        let text = match open {
            Open::Rows(rows) => {
                return Ok(rows.read(chunk, options, self.signals)?.then(|| FileEnd { file, ..FileEnd::default() }));
            }
            Open::Text(text) => text,
        };
        while !chunk.is_full(from, options) {
            self.signals.check().map_err(io::Error::other)?;
            let length = text.read(chunk.room(BLOCK_BYTES.min(options.chunk_bytes), options)?)?;
            if length == 0 {
                return text.finish(&self.sources[file], file, chunk, options).map(Some);
            }
            let splitter = &mut text.splitter;
            chunk.filled = splitter.scan(&chunk.buffer[..chunk.filled + length], &mut chunk.spans);
            if chunk.spans.len() == from.spans && splitter.start == chunk.filled {
                // Only separators so far, which may go on without end.
                splitter.shift(chunk.filled - from.bytes);
                chunk.filled = from.bytes;
            }
        }
        Ok(None)
    }
}

fn open_source<'s>(
    source: &Source,
    file: usize,
    start: usize,
    options: &ReadOptions,
    signals: &'s Signals,
) -> io::Result<Open<'s>> {
    Ok(match &source.content {
        Content::Rows(open) => Open::Rows(RowReader::new(open()?, file, false)),
        Content::Lines(open) => Open::Rows(RowReader::new(open()?, file, true)),
        _ => Open::Text(Box::new(TextStream::open(source, file, start, options, signals)?)),
    })
}
