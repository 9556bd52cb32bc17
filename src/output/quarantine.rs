//! Staging's sink: copies each raw line of a file to `accepted.jsonl` or `quarantine.jsonl`.

use core::fmt::NumBuffer;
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
    Accepted { bytes: u64, lines: u64 },
    Quarantined { bytes: u64, reasons: String },
}

impl Split {
    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>() + if let Self::Quarantined { reasons, .. } = self { reasons.len() } else { 0 }
    }

    pub fn quarantined(bytes: u64, reasons: &[Reason]) -> Self {
        let reasons: Vec<_> = reasons.iter().map(as_json).collect();
        Self::Quarantined { bytes, reasons: reasons.join(", ") }
    }
}

/// As `json.dumps` with sorted keys would write it.
fn as_json(reason: &Reason) -> String {
    let closest = reason.closest.as_ref().map(|branch| {
        let members = members(&branch.message, branch.keyword, Some(&branch.pointer));
        format!(r#""closest": {{{members}}}, "#)
    });
    let members = members(&reason.message, reason.keyword, reason.pointer.as_deref());
    format!(r#"{{{}"code": "{}", {members}}}"#, closest.unwrap_or_default(), reason.code.name())
}

fn members(detail: &str, keyword: Option<&str>, pointer: Option<&str>) -> String {
    let mut json = String::new();
    for (name, value) in [("detail", Some(detail)), ("keyword", keyword), ("pointer", pointer)] {
        if let Some(value) = value {
            json.extend([if json.is_empty() { "\"" } else { ", \"" }, name, "\": "]);
            push_string(&mut json, value, Style::Python);
        }
    }
    json
}

pub struct Staged {
    pub accepted_sha256: String,
    pub quarantine_sha256: String,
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
    /// The numbers of the accepted lines, as the items of a JSON array.
    accepted_lines: BufWriter<File>,
    separator: &'static [u8],
    lines: u64,
}

impl Quarantine {
    pub fn new(source: &Path, accepted: &Path, quarantine: &Path, accepted_lines: &Path) -> Result<Self> {
        let create =
            |path| File::create_new(path).map(|file| BufWriter::with_capacity(BUFFER_BYTES, Hashed::new(file)));
        let source = BufReader::with_capacity(BUFFER_BYTES, File::open(source)?);
        Ok(Self {
            source,
            accepted: create(accepted)?,
            quarantine: create(quarantine)?,
            accepted_lines: BufWriter::with_capacity(BUFFER_BYTES, File::create_new(accepted_lines)?),
            separator: b"",
            lines: 0,
        })
    }

    pub fn finish(mut self) -> Result<Staged> {
        self.accepted_lines.flush()?;
        let close = |writer: BufWriter<Hashed<File>>| -> io::Result<String> {
            let (file, digest) = writer.into_inner()?.finish();
            file.sync_all().map(|()| digest)
        };
        Ok(Staged { accepted_sha256: close(self.accepted)?, quarantine_sha256: close(self.quarantine)? })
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
                Split::Accepted { bytes, lines } => {
                    copy(&mut self.source, bytes, &mut self.accepted)?;
                    for line in self.lines + 1..=self.lines + lines {
                        self.accepted_lines.write_all(std::mem::replace(&mut self.separator, b", "))?;
                        self.accepted_lines.write_all(line.format_into(&mut NumBuffer::new()).as_bytes())?;
                    }
                    self.lines += lines;
                }
                Split::Quarantined { bytes, reasons } => {
                    self.lines += 1;
                    let line = self.lines;
                    self.quarantine.write_all(b"{\"raw_base64\": \"")?;
                    let mut raw = Hashed::new(EncoderWriter::new(&mut self.quarantine, &STANDARD));
                    copy(&mut self.source, bytes, &mut raw)?;
                    let (mut encoder, digest) = raw.finish();
                    let out = encoder.finish()?;
                    writeln!(out, r#"", "raw_sha256": "{digest}", "reasons": [{reasons}], "source_line": {line}}}"#)?;
                }
            }
        }
        start_writeback(&self.accepted.get_ref().inner);
        Ok(())
    }
}
