//! A file that several threads can read at once, each at its own offset.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::channel;

use super::framing::START_BYTES;
use super::local::{OpenFile, changed};
use super::signals::Signals;

/// A request for less is mostly waiting.
const LEAST_REQUEST_BYTES: usize = 1 << 20;
const MAX_BLOCK_BYTES: usize = 8 << 20;

/// Returns the bytes of a file in a store, from an offset and for a length.
pub type Fetch = Arc<dyn Fn(u64, usize) -> io::Result<Vec<u8>> + Send + Sync>;

pub enum Seekable {
    Local(OpenFile),
    Remote(Fetch),
}

impl Seekable {
    /// Fills `buffer`, with up to `requests` at once if the file is remote.
    pub fn read(&self, offset: u64, buffer: &mut [u8], requests: usize, signals: &Signals) -> io::Result<()> {
        signals.check().map_err(io::Error::other)?;
        match self {
            Self::Local(file) => file.read_at(buffer, offset),
            Self::Remote(fetch) => fetch_into(fetch, offset, buffer, requests, signals),
        }
    }

    /// What decides the format of a file of this size.
    pub fn head(&self, size: u64, signals: &Signals) -> io::Result<Vec<u8>> {
        let mut head = vec![0; size.min(START_BYTES as u64) as usize];
        self.read(0, &mut head, 1, signals).map(|()| head)
    }

    pub fn read_through(self, bytes: Range<u64>, signals: &Signals) -> impl Read + Send {
        Blocks { file: self, unread: bytes, block: Cursor::default(), signals }
    }

    /// Call it after a range's last read. A store's file is checked with each request.
    pub fn confirm_unchanged(&self) -> io::Result<()> {
        if let Self::Local(file) = self { file.confirm_unchanged() } else { Ok(()) }
    }
}

/// Reads in ever larger blocks, since the reader may want only the start.
struct Blocks<'s> {
    file: Seekable,
    unread: Range<u64>,
    block: Cursor<Vec<u8>>,
    signals: &'s Signals,
}

impl Read for Blocks<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.block.read(buffer)?;
        if length > 0 || self.unread.is_empty() {
            return Ok(length);
        }
        self.block.set_position(0);
        let block = self.block.get_mut();
        let wanted = (8 * block.len()).clamp(START_BYTES, MAX_BLOCK_BYTES) as u64;
        block.resize(wanted.min(self.unread.end - self.unread.start) as usize, 0);
        self.file.read(self.unread.start, block, 1, self.signals)?;
        self.file.confirm_unchanged()?;
        self.signals.count_bytes(block.len());
        self.unread.start += block.len() as u64;
        self.block.read(buffer)
    }
}

fn fetch_into(fetch: &Fetch, offset: u64, buffer: &mut [u8], requests: usize, signals: &Signals) -> io::Result<()> {
    let size = buffer.len().div_ceil(requests).max(LEAST_REQUEST_BYTES);
    let mut answers = Vec::new();
    for (index, piece) in buffer.chunks(size).enumerate() {
        let (fetch, start, length) = (fetch.clone(), offset + (index * size) as u64, piece.len());
        let (sender, answer) = channel();
        Signals::spawn_reader(move || drop(sender.send(fetch(start, length))))?;
        answers.push(answer);
    }
    for (piece, answer) in buffer.chunks_mut(size).zip(answers) {
        let bytes = signals.receive(&answer)??;
        if bytes.len() < piece.len() {
            return Err(changed());
        }
        if bytes.len() > piece.len() {
            return Err(io::Error::other("the store sent more than the range that was asked for"));
        }
        piece.copy_from_slice(&bytes);
    }
    Ok(())
}
