//! Cuts a plain file of lines into ranges of bytes, which workers read for themselves.
//!
//! A line belongs to the range in which it starts. Each worker reads, splits and hashes its range, and then
//! takes a short turn, in order, to learn its first line's number and to link its hashes to the file's.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::chunk::{BLOCK_BYTES, Chunk, Extent, FileEnd, MAX_SPANS, ReadOptions};
use super::decode::{has_compression_suffix, is_plain_text};
use super::local::changed;
use super::seekable::Seekable;
use super::signals::{Signals, WAIT};
use super::source::Source;
use super::split::{Framing, Span, Splitter};
use super::text::{Resume, Text, TextHasher};
use crate::error::Result;

/// A store answers each request after a delay, so its ranges are larger than the chunks of a local file.
const REMOTE_RANGE_BYTES: usize = 16 << 20;
/// What is read past a range's end at first, in the hope that its last line ends there.
const OVERRUN_BYTES: usize = 16 << 10;

pub struct RangedFile<'s> {
    source: &'s Source,
    index: usize,
    file: Seekable,
    /// What lies beyond it, as when the file grows, is not read.
    size: u64,
    bytes: Range<u64>,
    pub ranges: usize,
    options: ReadOptions,
    signals: &'s Signals,
    progress: Mutex<Progress>,
    turn_ended: Condvar,
}

/// What the ranges so far add up to.
struct Progress {
    ranges: usize,
    next_line: u64,
    hasher: Option<TextHasher>,
    /// Known once a line has run to the end of the file.
    resume: Option<Resume>,
    error: Option<String>,
}

impl Source {
    /// Whether it would be read in ranges.
    pub fn can_be_sliced(&self, options: ReadOptions) -> bool {
        RangedFile::open(self, 0, options, &Signals::default()).is_ok_and(|file| file.is_some())
    }
}

impl<'s> RangedFile<'s> {
    /// None if the file can only be read from its start, or is too small to share.
    pub fn open(
        source: &'s Source,
        index: usize,
        options: ReadOptions,
        signals: &'s Signals,
    ) -> io::Result<Option<Arc<Self>>> {
        let is_large = source.expected_size().is_some_and(|size| size >= options.chunk_bytes as u64);
        let may_hold_lines = matches!(options.framing, Framing::Auto | Framing::Lines);
        let is_whole = source.resume.is_none() && source.end.is_none();
        let may_be_cut = is_large && is_whole && may_hold_lines && !has_compression_suffix(&source.name);
        if !may_be_cut && source.slice.is_none() {
            return Ok(None);
        }
        let opened = source.open_seekable(signals)?;
        let head = opened.as_ref().map(|(file, size)| file.head(*size, signals)).transpose()?.unwrap_or_default();
        let holds_lines = options.framing.for_start(&head) == Framing::Lines;
        let opened = opened.filter(|_| holds_lines && is_plain_text(&source.name, &head, options.encoding));
        let (file, size, bytes, next_line) = match (opened, &source.slice) {
            (None, None) => return Ok(None),
            (Some((file, size)), None) => (file, size, 0..size, 1),
            (Some((file, size)), Some(slice)) if size >= slice.size => {
                (file, slice.size, slice.bytes.clone(), slice.first_line)
            }
            _ => return Err(changed()),
        };
        let wanted = match file {
            Seekable::Local(_) => options.chunk_bytes,
            Seekable::Remote(_) => options.chunk_bytes.max(REMOTE_RANGE_BYTES.min(16 * options.chunk_bytes)),
        };
        // An even number of equal ranges leaves no scrap for one thread to finish alone. It must not
        // depend on the number of threads, since a batch transform can see the cuts.
        let length = bytes.end - bytes.start;
        let ranges = 2 * (length / wanted as u64 / 2).max(1);
        let hashing = options.hashing.filter(|_| source.slice.is_none());
        let options = ReadOptions { chunk_bytes: length.div_ceil(ranges) as usize, hashing, ..options };
        let hasher = options.hashing.map(|hashing| TextHasher::new(hashing, &source.prefixes));
        let progress = Mutex::new(Progress { ranges: 0, next_line, hasher, resume: None, error: None });
        let (ranges, turn_ended) = (ranges as usize, Condvar::new());
        Ok(Some(Arc::new(Self { source, index, file, size, bytes, ranges, options, signals, progress, turn_ended })))
    }

    fn start_of(&self, range: usize) -> u64 {
        (self.bytes.start + range as u64 * self.options.chunk_bytes as u64).min(self.bytes.end)
    }

    fn end_at(&self, line: u64) -> Resume {
        Resume { offset: self.size, line, holds_values: false }
    }

    /// Reads a range into an empty chunk. Every range must be read, each after those before it have begun.
    /// If it has too many lines for one chunk, the result yields the rest.
    pub fn read(&self, range: usize, chunk: &mut Chunk) -> Result<RestOfRange> {
        let has_failed = self.progress.lock().unwrap_or_else(PoisonError::into_inner).error.is_some();
        let bytes = self.start_of(range)..if has_failed { self.start_of(range) } else { self.start_of(range + 1) };
        let outcome = self.split(range, bytes.clone(), chunk);
        chunk.range_end = Some(bytes.end);
        let blocks = match (&outcome, self.options.hashing) {
            (Ok((own, ..)), Some(hashing)) => {
                TextHasher::whole_blocks(hashing, bytes.start, &chunk.buffer[own.clone()])
            }
            _ => Vec::new(),
        };

        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        while progress.ranges < range {
            self.signals.check()?;
            progress = self.turn_ended.wait_timeout(progress, WAIT).unwrap_or_else(PoisonError::into_inner).0;
        }
        self.signals.check()?;
        let mut rest = RestOfRange::default();
        match outcome {
            Ok((own, lines, split)) if progress.error.is_none() => {
                progress.hasher.iter_mut().for_each(|hasher| hasher.update(&chunk.buffer[own.clone()], &blocks));
                let offset = bytes.start - own.start as u64;
                let ends_file = |span: &Span| offset + u64::from(span.start) + span.length() == self.size;
                if let Some(span) = split.last.filter(|span| progress.hasher.is_some() && ends_file(span)) {
                    let span = Span { line: span.line + progress.next_line - 1, ..span };
                    progress.resume = Some(self.end_at(span.line).at_last_record(&span, chunk.bytes(&span)));
                }
                rest =
                    RestOfRange { lines_before: progress.next_line - 1, limit: self.options.max_line_bytes, ..split };
                progress.next_line += lines;
            }
            Ok(_) => chunk.spans.clear(),
            Err(error) => {
                chunk.spans.clear();
                progress.error.get_or_insert_with(|| self.source.describe(&error));
            }
        }
        // The last range reports a failure, so that all the others are taken back before it.
        chunk.extent = match &progress.error {
            _ if range == 0 => Extent::FileStart,
            _ if range + 1 < self.ranges => Extent::FileMiddle,
            Some(error) => {
                rest.end = Some(FileEnd { file: self.index, error: Some(error.clone()), ..FileEnd::default() });
                Extent::FileFailed
            }
            None => {
                let resume = progress.resume.unwrap_or(self.end_at(progress.next_line));
                let hashes = progress.hasher.take().map(TextHasher::finish);
                let text = hashes.is_some().then(|| Box::new(Text { length: self.size, hashes, resume }));
                rest.end = Some(FileEnd { file: self.index, size: self.size, text, error: None });
                Extent::FileEnd
            }
        };
        progress.ranges += 1;
        drop(progress);
        self.turn_ended.notify_all();
        rest.complete(chunk);
        Ok(rest)
    }

    /// Returns where the range's own bytes are in the chunk, and how many lines start in them.
    fn split(
        &self,
        range: usize,
        bytes: Range<u64>,
        chunk: &mut Chunk,
    ) -> io::Result<(Range<usize>, u64, RestOfRange)> {
        if bytes.is_empty() {
            return Ok((0..0, 0, RestOfRange::default()));
        }
        // The byte before the range tells whether a line starts with it.
        let offset = bytes.start.saturating_sub(1);
        let own = (bytes.start - offset) as usize..(bytes.end - offset) as usize;
        let wanted = (own.end + OVERRUN_BYTES).min((self.size - offset) as usize);
        let (block, requests) = match self.file {
            Seekable::Local(_) => (BLOCK_BYTES, 1),
            Seekable::Remote(_) => (wanted, self.options.threads.div_ceil(self.ranges - range)),
        };
        let mut splitter = Splitter::within_file(self.index, own.start > 0);
        let mut scanned = 0;
        while chunk.filled < wanted {
            let (at, length) = (chunk.filled, block.min(wanted - chunk.filled));
            self.file.read(offset + at as u64, chunk.room(length, &self.options)?, requests, self.signals)?;
            chunk.filled += length;
            scan_until_full(&mut splitter, &mut scanned, own.end.min(chunk.filled), chunk);
        }
        self.signals.count_bytes(own.len());

        let mut counter = splitter.clone();
        let mut scratch = Vec::new();
        for end in (scanned..own.end).step_by(BLOCK_BYTES) {
            counter.scan(&chunk.buffer[..own.end.min(end + BLOCK_BYTES)], &mut scratch);
            scratch.clear();
        }
        let mut lines = counter.line().saturating_sub(1);
        let mut last = None;
        if counter.start < own.end && counter.line() > 0 {
            let length = self.read_last_line(offset, counter.start, own.end, chunk)?;
            last = Some(Span::new(counter.start, length, self.options.max_line_bytes, self.index, counter.line()));
            lines += 1;
        }
        self.file.confirm_unchanged()?;
        let unscanned = scanned..own.end;
        Ok((own, lines, RestOfRange { splitter: Some(splitter), unscanned, last, ..RestOfRange::default() }))
    }

    /// Reads on until the line at `start` ends, and returns its length. The chunk starts at `offset` in the file.
    fn read_last_line(&self, offset: u64, start: usize, mut from: usize, chunk: &mut Chunk) -> io::Result<u64> {
        let (mut dropped, mut block) = (0, BLOCK_BYTES);
        loop {
            let found = memchr::memchr2(b'\n', b'\r', &chunk.buffer[from..chunk.filled]);
            let position = offset + dropped + chunk.filled as u64;
            if found.is_some() || position == self.size {
                return Ok(dropped + (found.map_or(chunk.filled, |at| from + at) - start) as u64);
            }
            if from - start > self.options.max_line_bytes {
                dropped += (chunk.filled - from) as u64;
                chunk.filled = from;
            }
            from = chunk.filled;
            let length = (block as u64).min(self.size - position) as usize;
            self.file.read(position, chunk.room(length, &self.options)?, 1, self.signals)?;
            chunk.filled += length;
            block = (2 * block).min(REMOTE_RANGE_BYTES / 2);
        }
    }
}

fn scan_until_full(splitter: &mut Splitter, scanned: &mut usize, end: usize, chunk: &mut Chunk) {
    while *scanned < end && chunk.spans.len() < MAX_SPANS {
        *scanned = end.min(*scanned + BLOCK_BYTES);
        splitter.scan(&chunk.buffer[..*scanned], &mut chunk.spans);
    }
}

/// The lines of a range that its chunk has not held yet.
#[derive(Default)]
pub struct RestOfRange {
    splitter: Option<Splitter>,
    unscanned: Range<usize>,
    /// The line that runs past the range's end.
    last: Option<Span>,
    lines_before: u64,
    limit: usize,
    end: Option<FileEnd>,
}

impl RestOfRange {
    pub fn has_more(&self) -> bool {
        !self.unscanned.is_empty()
    }

    /// Gives the chunk its next lines in place of those that it has. False if there are none.
    pub fn refill(&mut self, chunk: &mut Chunk) -> bool {
        let Some(splitter) = self.splitter.as_mut().filter(|_| !self.unscanned.is_empty()) else {
            return false;
        };
        chunk.spans.clear();
        scan_until_full(splitter, &mut self.unscanned.start, self.unscanned.end, chunk);
        self.complete(chunk);
        true
    }

    /// Gives the spans their true numbers, and applies the limit on their length.
    fn complete(&mut self, chunk: &mut Chunk) {
        if self.unscanned.is_empty() {
            chunk.spans.extend(self.last.take());
            chunk.ends.extend(self.end.take());
        }
        chunk.spans.retain_mut(|span| {
            // The end of a line that started in an earlier range.
            if span.line == 0 {
                return false;
            }
            span.line += self.lines_before;
            if (span.end - span.start) as usize > self.limit {
                *span = Span::new(span.start as usize, span.length(), self.limit, span.file as usize, span.line);
            }
            true
        });
    }
}
