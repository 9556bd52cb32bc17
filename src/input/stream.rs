//! A file's decoded text as a stream: all of it, only its start, or what has been added since it was last read.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::chunk::{Chunk, FileEnd, ReadOptions};
use super::decode::{Bytes, decoded, is_plain_text};
use super::local::changed;
use super::signals::Signals;
use super::source::Source;
use super::split::{Framing, Splitter};
use super::text::{Resume, Text, TextHasher};

pub(super) struct TextStream<'s> {
    text: Bytes<'s>,
    pub splitter: Splitter,
    /// It counts the stored bytes, if they are read from the start.
    stored: Option<Arc<AtomicU64>>,
    hasher: Option<TextHasher>,
    /// The offset of the next byte.
    position: u64,
    holds_values: bool,
}

impl<'s> TextStream<'s> {
    /// Its bytes go into a chunk from `start` on.
    pub fn open(
        source: &Source,
        file: usize,
        start: usize,
        options: &ReadOptions,
        signals: &'s Signals,
    ) -> io::Result<Self> {
        let splitter = |framing| Splitter::new(framing, options.max_line_bytes, file, start);
        if let Some(mut resume) = source.resume {
            let text = Box::new(resumed(source, &mut resume, options, signals)?);
            let Resume { offset, line, holds_values } = resume;
            let splitter = splitter(if holds_values { Framing::Values } else { Framing::Lines }).at_line(line);
            return Ok(Self { text, splitter, stored: None, hasher: None, position: offset, holds_values });
        }
        // A stream reads far ahead, which would be wasted on the start of a file in a store.
        let seekable = if source.end.is_some() { source.open_seekable(signals)? } else { None };
        let (bytes, stored): (Bytes, _) = match seekable {
            Some((file, size)) => (Box::new(file.read_through(0..size, signals)), None),
            None => {
                let bytes = source.open(signals)?;
                let size = bytes.size.clone();
                (Box::new(bytes) as Bytes, Some(size))
            }
        };
        let (start_of_text, text) = match options.framing {
            Framing::Raw => (Vec::new(), bytes),
            _ => decoded(&source.name, bytes, options.encoding)?,
        };
        let framing = options.framing.for_start(&start_of_text);
        Ok(Self {
            text: Box::new(text.take(source.end.unwrap_or(u64::MAX))),
            splitter: splitter(framing),
            stored,
            hasher: options.hashing.map(|hashing| TextHasher::new(hashing, &source.prefixes)),
            position: 0,
            holds_values: framing == Framing::Values,
        })
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.position += length as u64;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..length], &[]);
        }
        Ok(length)
    }

    /// Call it once there is no more to read. It adds the last record, if that has no line end.
    pub fn finish(
        &mut self,
        source: &Source,
        file: usize,
        chunk: &mut Chunk,
        options: &ReadOptions,
    ) -> io::Result<FileEnd> {
        let before = chunk.spans.len();
        if source.end != Some(self.position) {
            self.splitter.refuse_open_array()?;
        }
        self.splitter.finish(&mut chunk.spans);
        let text = options.hashing.map(|_| {
            let end = Resume { offset: self.position, line: self.splitter.line(), holds_values: self.holds_values };
            let resume = chunk.spans.get(before).map_or(end, |span| end.at_last_record(span, chunk.bytes(span)));
            Box::new(Text { length: self.position, hashes: self.hasher.take().map(TextHasher::finish), resume })
        });
        let size = self.stored.as_ref().map(|stored| stored.load(Ordering::Relaxed)).or(source.size).unwrap_or(0);
        Ok(FileEnd { file, size, text, error: None })
    }
}

/// The text from `resume` on, which is moved past the end of a line that has been counted already.
fn resumed<'s>(
    source: &Source,
    resume: &mut Resume,
    options: &ReadOptions,
    signals: &'s Signals,
) -> io::Result<BufReader<Bytes<'s>>> {
    let mut text = BufReader::new(text_from(source, resume.offset.saturating_sub(1), options, signals)?);
    if resume.offset == 0 {
        return Ok(text);
    }
    let mut last = next_if(&mut text, |_| true)?.ok_or_else(changed)?;
    let is_line_end = |byte| matches!(byte, b'\n' | b'\r');
    if !resume.holds_values && !is_line_end(last) {
        while next_if(&mut text, |byte| matches!(byte, b' ' | b'\t'))?.is_some() {
            resume.offset += 1;
        }
        if let Some(line_end) = next_if(&mut text, is_line_end)? {
            last = line_end;
            resume.offset += 1;
            resume.line += 1;
        }
    }
    if last == b'\r' && next_if(&mut text, |byte| byte == b'\n')?.is_some() {
        resume.offset += 1;
    }
    Ok(text)
}

fn next_if(text: &mut impl BufRead, is_wanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
    let next = text.fill_buf()?.first().copied().filter(|byte| is_wanted(*byte));
    text.consume(usize::from(next.is_some()));
    Ok(next)
}

/// What comes before `offset` is not read, unless it has to be decoded.
fn text_from<'s>(source: &Source, offset: u64, options: &ReadOptions, signals: &'s Signals) -> io::Result<Bytes<'s>> {
    if let Some((file, size)) = source.open_seekable(signals)?
        && is_plain_text(&source.name, &file.head(size, signals)?, options.encoding)
    {
        return Ok(Box::new(file.read_through(offset..size, signals)));
    }
    let (_, mut text) = decoded(&source.name, Box::new(source.open(signals)?), options.encoding)?;
    io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
    Ok(text)
}
