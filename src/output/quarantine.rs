//! Staging's sink: copies each raw line of a file to `accepted.jsonl` or `quarantine.jsonl`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use sha2::{Digest, Sha256};

use super::part::start_writeback;
use super::sink::Sink;
use crate::error::Result;
use crate::json::text::{Style, push_string};
use crate::reject::Reason;

const BUFFER_BYTES: usize = 256 << 10;

/// How the next bytes of the file divide.
pub enum Split {
    Accepted { bytes: u64 },
    Quarantined { bytes: u64, line: u64, reasons: String },
}

impl Split {
    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>() + if let Self::Quarantined { reasons, .. } = self { reasons.len() } else { 0 }
    }

    pub fn quarantined(bytes: u64, line: u64, reasons: &[Reason]) -> Self {
        let mut json = String::new();
        for reason in reasons {
            json.extend([
                if json.is_empty() { "" } else { ", " },
                "{\"code\": \"",
                reason.code.name(),
                "\", \"detail\": ",
            ]);
            push_string(&mut json, &reason.message, Style::Python);
            json.push('}');
        }
        Self::Quarantined { bytes, line, reasons: json }
    }
}

pub struct Staged {
    pub accepted_sha256: String,
    pub quarantine_sha256: String,
    pub quarantined_lines: Vec<u64>,
}

struct Hashed<W> {
    inner: W,
    hash: Sha256,
}

impl<W> Hashed<W> {
    fn new(inner: W) -> Self {
        Self { inner, hash: Sha256::new() }
    }

    fn finish(self) -> (W, String) {
        (self.inner, self.hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hash.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// It reads the file a second time, so a line of any length is copied without being held.
pub struct Quarantine {
    source: BufReader<File>,
    accepted: BufWriter<Hashed<File>>,
    quarantine: BufWriter<Hashed<File>>,
    lines: Vec<u64>,
}

impl Quarantine {
    pub fn new(source: &Path, accepted: &Path, quarantine: &Path) -> Result<Self> {
        let create =
            |path| File::create_new(path).map(|file| BufWriter::with_capacity(BUFFER_BYTES, Hashed::new(file)));
        let source = BufReader::with_capacity(BUFFER_BYTES, File::open(source)?);
        Ok(Self { source, accepted: create(accepted)?, quarantine: create(quarantine)?, lines: Vec::new() })
    }

    pub fn finish(self) -> Result<Staged> {
        let close = |writer: BufWriter<Hashed<File>>| -> io::Result<String> {
            let (file, digest) = writer.into_inner()?.finish();
            file.sync_all().map(|()| digest)
        };
        Ok(Staged {
            accepted_sha256: close(self.accepted)?,
            quarantine_sha256: close(self.quarantine)?,
            quarantined_lines: self.lines,
        })
    }
}

fn copy(source: &mut impl BufRead, mut bytes: u64, out: &mut impl Write) -> io::Result<()> {
    while bytes > 0 {
        let block = source.fill_buf()?;
        let length = block.len().min(bytes.try_into().unwrap_or(usize::MAX));
        if length == 0 {
            return Err(io::Error::other("the source changed while it was being staged"));
        }
        out.write_all(&block[..length])?;
        source.consume(length);
        bytes -= length as u64;
    }
    Ok(())
}

impl Sink<Vec<Split>> for Quarantine {
    fn write(&mut self, splits: Vec<Split>) -> Result<()> {
        for split in splits {
            match split {
                Split::Accepted { bytes } => copy(&mut self.source, bytes, &mut self.accepted)?,
                Split::Quarantined { bytes, line, reasons } => {
                    self.quarantine.write_all(b"{\"raw_base64\": \"")?;
                    let mut raw = Hashed::new(EncoderWriter::new(&mut self.quarantine, &STANDARD));
                    copy(&mut self.source, bytes, &mut raw)?;
                    let (mut encoder, digest) = raw.finish();
                    let out = encoder.finish()?;
                    writeln!(out, r#"", "raw_sha256": "{digest}", "reasons": [{reasons}], "source_line": {line}}}"#)?;
                    self.lines.push(line);
                }
            }
        }
        start_writeback(&self.accepted.get_ref().inner);
        Ok(())
    }
}
