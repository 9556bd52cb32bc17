//! A file that several threads can read at once, each at its own offset.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;

use super::signals::Signals;

/// A request for less is mostly waiting.
const LEAST_REQUEST_BYTES: usize = 1 << 20;

/// Returns the bytes of a file in a store, from an offset and for a length.
pub type Fetch = Arc<dyn Fn(u64, usize) -> io::Result<Vec<u8>> + Send + Sync>;

pub enum Seekable {
    Local(File),
    Remote(Fetch),
}

impl Seekable {
    /// Fills `buffer`, with up to `requests` at once if the file is remote.
    pub fn read(&self, offset: u64, buffer: &mut [u8], requests: usize, signals: &Signals) -> io::Result<()> {
        signals.check().map_err(io::Error::other)?;
        let outcome = match self {
            Self::Local(file) => read_exact_at(file, buffer, offset),
            Self::Remote(fetch) => fetch_into(fetch, offset, buffer, requests, signals),
        };
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it became shorter while it was being read"),
            _ => error,
        })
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
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if bytes.len() > piece.len() {
            return Err(io::Error::other("the store sent more than the range that was asked for"));
        }
        piece.copy_from_slice(&bytes);
    }
    Ok(())
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let length = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        buffer = &mut buffer[length..];
        offset += length as u64;
    }
    Ok(())
}
