//! A local file, which another program may change during a run.
//!
//! Every pass reads it to the length that it had when it was first opened. It may grow, and nothing else.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use xxhash_rust::xxh3::xxh3_64_with_seed;

const SAMPLE_BYTES: u64 = 1 << 10;
const BYTES_PER_SAMPLE: u64 = 1 << 20;
const MAX_SAMPLES: u64 = 64;

/// A file as it was at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub size: u64,
    /// In nanoseconds.
    pub modified: u128,
    /// The hash of its start, its end and stretches between, which tells growth from a longer rewrite.
    /// Hashing all of it would slow every run by a twentieth.
    pub samples: u64,
}

/// Its clones share what the first of them to be opened saw.
#[derive(Clone)]
pub struct LocalFile {
    pub path: PathBuf,
    first_seen: Arc<OnceLock<Version>>,
}

impl LocalFile {
    pub fn new(path: PathBuf, first_seen: Option<Version>) -> Self {
        Self { path, first_seen: Arc::new(first_seen.map_or_else(OnceLock::new, OnceLock::from)) }
    }

    /// None if it has no length, as with a pipe or a device.
    pub fn open(&self) -> io::Result<Option<OpenFile>> {
        if !self.path.metadata()?.is_file() {
            return Ok(None);
        }
        let file = File::open(&self.path)?;
        let version = match self.first_seen.get() {
            Some(version) => *version,
            None => {
                let metadata = file.metadata()?;
                let (size, modified) = (metadata.len(), modified(&metadata));
                // Some file systems make a file's content as it is read, and give it no length.
                if size == 0 && read_exact_at(&file, &mut [0], 0).is_ok() && file.metadata()?.len() == 0 {
                    return Ok(None);
                }
                let seen = Version { size, modified, samples: samples(&file, size)? };
                if self.first_seen.set(seen).is_ok() {
                    return Ok(Some(OpenFile { file, version: seen, position: 0 }));
                }
                return self.open();
            }
        };
        let opened = OpenFile { file, version, position: 0 };
        opened.verify(true)?;
        Ok(Some(opened))
    }
}

pub struct OpenFile {
    file: File,
    pub version: Version,
    position: u64,
}

impl OpenFile {
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        read_exact_at(&self.file, buffer, offset)
    }

    /// Call it after the last read.
    pub fn confirm_unchanged(&self) -> io::Result<()> {
        self.verify(false)
    }

    /// If it `is_reopened`, another file may have taken its name.
    fn verify(&self, is_reopened: bool) -> io::Result<()> {
        let (now, first) = (self.file.metadata()?, self.version);
        let has_grown = now.len() > first.size;
        let looks_untouched = now.len() == first.size && modified(&now) == first.modified;
        if looks_untouched && !is_reopened {
            return Ok(());
        }
        if (looks_untouched || has_grown) && samples(&self.file, first.size)? == first.samples {
            return Ok(());
        }
        Err(changed())
    }
}

impl Read for OpenFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.version.size - self.position).min(buffer.len() as u64) as usize;
        let is_last = length > 0 && self.position + length as u64 == self.version.size;
        self.read_at(&mut buffer[..length], self.position)?;
        self.position += length as u64;
        if is_last {
            self.confirm_unchanged()?;
        }
        Ok(length)
    }
}

pub(super) fn changed() -> io::Error {
    io::Error::other("it changed while it was being read; read it again once it is complete")
}

/// In nanoseconds.
pub fn modified(metadata: &Metadata) -> u128 {
    metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |age| age.as_nanos())
}

fn samples(file: &File, size: u64) -> io::Result<u64> {
    let gaps = (size / BYTES_PER_SAMPLE).clamp(1, MAX_SAMPLES);
    let mut buffer = [0; SAMPLE_BYTES as usize];
    let sample = &mut buffer[..size.min(SAMPLE_BYTES) as usize];
    let mut hash = 0;
    for index in 0..=gaps {
        read_exact_at(file, sample, (size - sample.len() as u64) * index / gaps)?;
        hash = xxh3_64_with_seed(sample, hash);
    }
    Ok(hash)
}

fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        #[cfg(unix)]
        let length = std::os::unix::fs::FileExt::read_at(file, buffer, offset);
        #[cfg(windows)]
        let length = std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
        match length {
            Ok(0) => return Err(changed()),
            Ok(length) => (buffer, offset) = (&mut buffer[length..], offset + length as u64),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
