//! What the threads of one run tell each other: that it has been stopped, and how much they have read.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// How long a thread waits for input before it looks whether the run has been stopped.
pub(super) const WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Signals {
    cancelled: AtomicBool,
    bytes_read: AtomicU64,
}

impl Signals {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> crate::Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(crate::Error::Cancelled) } else { Ok(()) }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    pub(super) fn count_bytes(&self, bytes: usize) {
        self.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// A read that may stall has a thread of its own, which is never joined, so it cannot keep a stopped run alive.
    pub(super) fn spawn_reader(read: impl FnOnce() + Send + 'static) -> io::Result<()> {
        std::thread::Builder::new().name("cdm-jsonl-read".into()).spawn(read).map(drop)
    }

    /// Waits for such a thread's next message.
    pub(super) fn receive<T>(&self, messages: &Receiver<T>) -> io::Result<T> {
        loop {
            match messages.recv_timeout(WAIT) {
                Ok(message) => return Ok(message),
                Err(RecvTimeoutError::Timeout) => self.check().map_err(io::Error::other)?,
                Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the stream stopped early")),
            }
        }
    }
}
