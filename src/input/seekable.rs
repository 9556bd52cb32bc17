//! A file that several threads can read at once, each at its own offset.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;

use super::local::{OpenFile, changed};
use super::signals::Signals;

/// A request for less is mostly waiting.
const LEAST_REQUEST_BYTES: usize = 1 << 20;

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

    /// Call it after a range's last read. A store's file is checked with each request.
    pub fn confirm_unchanged(&self) -> io::Result<()> {
        if let Self::Local(file) = self { file.confirm_unchanged() } else { Ok(()) }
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
