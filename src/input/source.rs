//! An input file, and its stored bytes.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, channel, sync_channel};

use arrow_array::RecordBatch;
use md5::{Digest, Md5};
use xxhash_rust::xxh3::Xxh3;

use super::decode::has_compression_suffix;
use super::local::LocalFile;
use super::seekable::{Fetch, Seekable};
use super::signals::Signals;
use super::text::Resume;

const PREFETCH_BYTES: usize = 4 << 20;
const USUAL_COMPRESSION: u64 = 5;

pub type Opener = Arc<dyn Fn() -> io::Result<Box<dyn Read + Send>> + Send + Sync>;
/// Gives the way to fetch a file's ranges, and its size, if its store has one.
pub type RangeOpener = Arc<dyn Fn() -> io::Result<Option<(Fetch, u64)>> + Send + Sync>;
pub type BatchOpener = Arc<dyn Fn() -> io::Result<Batches> + Send + Sync>;
pub type Batches = Box<dyn Iterator<Item = io::Result<RecordBatch>> + Send>;

#[derive(Clone)]
pub enum Content {
    Path(LocalFile),
    Stream(Opener, Option<RangeOpener>),
    /// A string column of JSON, followed by columns to keep.
    Rows(BatchOpener),
    /// Lines that were rejected earlier: a column of their bytes, and one of their numbers.
    Lines(BatchOpener),
    /// It failed before the run, for this reason.
    Failed(String),
}

#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub entity: usize,
    pub content: Content,
    pub size: Option<u64>,
    pub slice: Option<Slice>,
    /// Where to start, in a text of which the rest has been loaded.
    pub resume: Option<Resume>,
    /// Where in the text to stop.
    pub end: Option<u64>,
    /// The lengths at which to note the hash of the text.
    pub prefixes: Vec<u64>,
    /// The keys and values of the `key=value` folders that it lies in.
    pub partition: Vec<(String, String)>,
}

/// The lines of a plain file that start within some of its bytes.
#[derive(Clone)]
pub struct Slice {
    pub bytes: Range<u64>,
    pub first_line: u64,
    /// The size of the whole file when its lines were counted.
    pub size: u64,
}

impl Source {
    pub fn new(name: String, entity: usize, content: Content) -> Self {
        let (prefixes, partition) = Default::default();
        Self { name, entity, content, size: None, slice: None, resume: None, end: None, prefixes, partition }
    }

    pub fn expected_size(&self) -> Option<u64> {
        self.size.or_else(|| match &self.content {
            Content::Path(file) => {
                file.path.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
            }
            Content::Failed(_) => Some(0),
            _ => None,
        })
    }

    /// A guess at the size of what will be read, once decompressed.
    pub fn expected_text_size(&self) -> Option<u64> {
        if let Some(slice) = &self.slice {
            return Some(slice.bytes.end - slice.bytes.start);
        }
        let is_compressed = has_compression_suffix(&self.name) && !self.is_table();
        let whole = self.expected_size()? * if is_compressed { USUAL_COMPRESSION } else { 1 };
        Some(whole.min(self.end.unwrap_or(u64::MAX)).saturating_sub(self.resume.map_or(0, |resume| resume.offset)))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.content, Content::Rows(_) | Content::Lines(_))
    }

    /// Why it counts as a failed file.
    pub(super) fn describe(&self, error: &io::Error) -> String {
        match &self.content {
            Content::Failed(reason) => reason.clone(),
            _ if error.kind() == io::ErrorKind::UnexpectedEof => {
                format!("Cannot read {}: it is truncated ({error})", self.name)
            }
            _ => format!("Cannot read {}: {error}", self.name),
        }
    }

    /// The file and its size, if it can be read at any offset.
    pub(super) fn open_seekable(&self, signals: &Signals) -> io::Result<Option<(Seekable, u64)>> {
        Ok(match &self.content {
            Content::Path(file) => file.open()?.map(|file| {
                let size = file.version.size;
                (Seekable::Local(file), size)
            }),
            Content::Stream(_, Some(open)) => {
                let (open, (sender, answer)) = (open.clone(), channel());
                Signals::spawn_reader(move || drop(sender.send(open())))?;
                signals.receive(&answer)??.map(|(fetch, size)| (Seekable::Remote(fetch), size))
            }
            _ => None,
        })
    }

    pub(super) fn open<'s>(&self, signals: &'s Signals) -> io::Result<Stored<'s>> {
        let inner: Box<dyn Read + Send + 's> = match &self.content {
            Content::Path(file) => match (file.open()?, file.path.clone()) {
                (Some(file), _) => Box::new(file),
                (None, pipe) => Box::new(Prefetched::new(Arc::new(move || Ok(Box::new(File::open(&pipe)?))), signals)?),
            },
            Content::Stream(open, _) => Box::new(Prefetched::new(open.clone(), signals)?),
            Content::Rows(_) | Content::Lines(_) => return Err(io::Error::other("a table has no stored bytes")),
            Content::Failed(reason) => return Err(io::Error::other(reason.clone())),
        };
        Ok(Stored { inner, size: Arc::default(), signals })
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

impl Hasher {
    fn new(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Md5 => Self::Md5(Md5::new()),
            Algorithm::Xxh3 => Self::Xxh3(Box::default()),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Md5(md5) => md5.update(bytes),
            Self::Xxh3(xxh3) => xxh3.update(bytes),
        }
    }

    fn finish(self) -> String {
        let digest = match self {
            Self::Md5(md5) => u128::from_be_bytes(md5.finalize().into()),
            Self::Xxh3(xxh3) => xxh3.digest128(),
        };
        format!("{digest:032x}")
    }
}

/// A source's stored bytes.
pub(super) struct Stored<'s> {
    inner: Box<dyn Read + Send + 's>,
    /// Of those read so far. It is shared because decompressors own the reader beneath them.
    pub size: Arc<AtomicU64>,
    signals: &'s Signals,
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.signals.check().map_err(io::Error::other)?;
        let length = read_uninterrupted(&mut self.inner, buffer)?;
        self.signals.count_bytes(length);
        self.size.fetch_add(length as u64, Ordering::Relaxed);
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
    let (mut stored, mut hasher, mut block) = (source.open(&signals)?, Hasher::new(algorithm), vec![0; 1 << 17]);
    loop {
        // Polling takes Python's lock, so not for each block.
        for _ in 0..128 {
            match stored.read(&mut block)? {
                0 => return Ok(hasher.finish()),
                length => hasher.update(&block[..length]),
            }
        }
        poll()?;
    }
}

/// Reads a stream on a thread of its own, so that waiting overlaps the work. That thread ends when its current read returns.
struct Prefetched<'s> {
    blocks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    ended: bool,
    signals: &'s Signals,
}

impl<'s> Prefetched<'s> {
    fn new(open: Opener, signals: &'s Signals) -> io::Result<Self> {
        let (sender, blocks) = sync_channel(2);
        Signals::spawn_reader(move || {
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
            self.current = Cursor::new(self.signals.receive(&self.blocks)??);
            self.ended = self.current.get_ref().is_empty();
        }
    }
}
