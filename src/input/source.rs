//! An input file, and its stored bytes.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow_array::RecordBatch;
use md5::{Digest, Md5};
use xxhash_rust::xxh3::Xxh3;

const PREFETCH_BYTES: usize = 4 << 20;

pub type Opener = Arc<dyn Fn() -> io::Result<Box<dyn Read + Send>> + Send + Sync>;
pub type Batches = Box<dyn Iterator<Item = io::Result<RecordBatch>> + Send>;

#[derive(Clone)]
pub enum Content {
    Path(PathBuf),
    Stream(Opener),
    /// A string column of JSON, followed by columns to keep.
    Rows(Arc<dyn Fn() -> io::Result<Batches> + Send + Sync>),
    /// It failed before the run, for this reason.
    Failed(String),
}

#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub entity: usize,
    pub content: Content,
    pub size: Option<u64>,
}

/// What the threads of one run tell each other.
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
}

impl Source {
    pub fn expected_size(&self) -> Option<u64> {
        self.size.or_else(|| match &self.content {
            Content::Path(path) => {
                path.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
            }
            Content::Failed(_) => Some(0),
            _ => None,
        })
    }

    /// The stored bytes, and a digest that is complete once they have all been read.
    pub(super) fn open<'s>(
        &self,
        hash: Option<Algorithm>,
        signals: &'s Signals,
    ) -> io::Result<(Stored<'s>, SharedDigest)> {
        let inner: Box<dyn Read + Send + 's> = match &self.content {
            Content::Path(path) if path.metadata()?.is_file() => Box::new(File::open(path)?),
            Content::Path(path) => {
                let path = path.clone();
                Box::new(Prefetched::new(Arc::new(move || Ok(Box::new(File::open(&path)?))), signals)?)
            }
            Content::Stream(open) => Box::new(Prefetched::new(open.clone(), signals)?),
            Content::Rows(_) => return Err(io::Error::other("a table has no stored bytes")),
            Content::Failed(reason) => return Err(io::Error::other(reason.clone())),
        };
        let hasher = hash.map(|algorithm| match algorithm {
            Algorithm::Md5 => Hasher::Md5(Md5::new()),
            Algorithm::Xxh3 => Hasher::Xxh3(Box::default()),
        });
        let digest = SharedDigest(Arc::new(Mutex::new((0, hasher))));
        Ok((Stored { inner, digest: digest.clone(), signals }, digest))
    }
}

#[derive(Clone, Copy)]
pub enum Algorithm {
    Md5,
    Xxh3,
}

enum Hasher {
    Md5(Md5),
    Xxh3(Box<Xxh3>),
}

/// Shared because decompressors own the reader beneath them.
#[derive(Clone)]
pub(super) struct SharedDigest(Arc<Mutex<(u64, Option<Hasher>)>>);

impl SharedDigest {
    /// The size, and the hex digest if one was asked for.
    pub fn finish(&self) -> (u64, Option<String>) {
        let (size, hasher) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let digest = hasher.take().map(|hasher| match hasher {
            Hasher::Md5(md5) => u128::from_be_bytes(md5.finalize().into()),
            Hasher::Xxh3(xxh3) => xxh3.digest128(),
        });
        (*size, digest.map(|digest| format!("{digest:032x}")))
    }
}

pub(super) struct Stored<'s> {
    inner: Box<dyn Read + Send + 's>,
    digest: SharedDigest,
    signals: &'s Signals,
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.signals.check().map_err(io::Error::other)?;
        let length = read_uninterrupted(&mut self.inner, buffer)?;
        self.signals.count_bytes(length);
        let (size, hasher) = &mut *self.digest.0.lock().unwrap_or_else(PoisonError::into_inner);
        *size += length as u64;
        match hasher {
            Some(Hasher::Md5(md5)) => md5.update(&buffer[..length]),
            Some(Hasher::Xxh3(xxh3)) => xxh3.update(&buffer[..length]),
            None => {}
        }
        Ok(length)
    }
}

fn read_uninterrupted(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match source.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// The hex digest of a source's stored bytes. `poll` is called between blocks and may stop the work.
pub fn digest(
    source: &Source,
    algorithm: Algorithm,
    mut poll: impl FnMut() -> crate::Result<()>,
) -> crate::Result<String> {
    let signals = Signals::default();
    let (stored, digest) = source.open(Some(algorithm), &signals)?;
    let mut stored = io::BufReader::with_capacity(1 << 17, stored);
    while io::copy(&mut stored.by_ref().take(1 << 24), &mut io::sink())? > 0 {
        poll()?;
    }
    Ok(digest.finish().1.unwrap_or_default())
}

/// Reads a stream on a thread of its own, so that waiting overlaps the work and a stalled stream
/// cannot keep a cancelled run alive. That thread ends when its current read returns.
struct Prefetched<'s> {
    blocks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    ended: bool,
    signals: &'s Signals,
}

impl<'s> Prefetched<'s> {
    fn new(open: Opener, signals: &'s Signals) -> io::Result<Self> {
        let (sender, blocks) = sync_channel(2);
        std::thread::Builder::new().name("cdm-jsonl-prefetch".into()).spawn(move || {
            let read_all = || {
                let mut stream = open()?;
                // A pipe gives little at a time, so each block is a copy of just what came.
                let mut buffer = vec![0; PREFETCH_BYTES];
                loop {
                    let length = read_uninterrupted(&mut stream, &mut buffer)?;
                    if length == 0 || sender.send(Ok(buffer[..length].to_vec())).is_err() {
                        return Ok(Vec::new());
                    }
                }
            };
            let end = read_all();
            drop(open);
            // The reader takes an empty block for the end; it may have gone already.
            let _ = sender.send(end);
        })?;
        Ok(Self { blocks, current: Cursor::default(), ended: false, signals })
    }
}

impl Read for Prefetched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.current.read(buffer)?;
            if length > 0 || self.ended || buffer.is_empty() {
                return Ok(length);
            }
            match self.blocks.recv_timeout(Duration::from_millis(50)) {
                Ok(block) => {
                    self.current = Cursor::new(block?);
                    self.ended = self.current.get_ref().is_empty();
                }
                Err(RecvTimeoutError::Timeout) => self.signals.check().map_err(io::Error::other)?,
                Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the stream stopped early")),
            }
        }
    }
}
