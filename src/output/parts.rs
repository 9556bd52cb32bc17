//! Writes each table's table chunks to part files in a scratch folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::encode::{Payload, TableChunk};
use super::parquet::{Codec, ParquetFile};
use super::sink::Sink;
use super::table::Table;
use crate::error::{Error, Result};

pub struct Part {
    pub table: Arc<Table>,
    pub path: PathBuf,
    progress: Progress,
}

impl Part {
    pub fn rows(&self) -> u64 {
        self.progress.rows
    }
}

/// How far a part has got.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Progress {
    table_chunks: usize,
    rows: u64,
    bytes: u64,
}

enum Writer {
    Parquet(Box<ParquetFile>),
    Lines(File),
}

#[derive(Default)]
struct TableParts {
    parts: Vec<Part>,
    /// For the last part, unless that is finished.
    writer: Option<Writer>,
    /// The number of parts, and the last one's progress, when the current file began.
    mark: (usize, Progress),
}

impl TableParts {
    fn position(&self) -> (usize, Progress) {
        (self.parts.len(), self.parts.last().map(|part| part.progress).unwrap_or_default())
    }

    fn close(&mut self) -> Result<()> {
        match self.writer.take() {
            Some(Writer::Parquet(file)) => file.finish()?.sync_all()?,
            Some(Writer::Lines(file)) => file.sync_all()?,
            None => {}
        }
        Ok(())
    }
}

pub struct PartWriter {
    directory: PathBuf,
    codec: Codec,
    max_part_bytes: u64,
    tables: IndexMap<String, TableParts>,
    created: usize,
}

impl PartWriter {
    pub fn new(directory: &Path, codec: Codec, max_part_bytes: u64) -> Self {
        Self { directory: directory.to_owned(), codec, max_part_bytes, tables: IndexMap::new(), created: 0 }
    }

    /// Makes sure that the table has an open part.
    pub fn open(&mut self, table: &Arc<Table>) -> Result<()> {
        let state = self.tables.entry(table.name.clone()).or_default();
        if state.writer.is_none() {
            self.created += 1;
            let path = self.directory.join(format!("{}.{}", self.created, table.file_format()));
            let file = File::create_new(&path)?;
            state.writer = Some(match table.is_lines() {
                true => Writer::Lines(file),
                false => Writer::Parquet(Box::new(ParquetFile::new(file, table, self.codec)?)),
            });
            state.parts.push(Part { table: table.clone(), path, progress: Progress::default() });
        }
        Ok(())
    }

    pub fn has_parts(&self, table: &str) -> bool {
        self.tables.get(table).is_some_and(|state| !state.parts.is_empty())
    }

    pub fn finish(mut self) -> Result<Vec<Part>> {
        self.tables.values_mut().try_for_each(TableParts::close)?;
        Ok(self.tables.into_values().flat_map(|state| state.parts).collect())
    }

    /// Lets `write` add to a table's open part, and records the part's new size.
    fn extend(
        &mut self,
        table: &Arc<Table>,
        table_chunks: usize,
        rows: u64,
        write: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<()> {
        self.open(table)?;
        let state = &mut self.tables[&table.name];
        let (Some(writer), Some(Part { progress, .. })) = (&mut state.writer, state.parts.last_mut()) else {
            return Err(Error::Internal("no part is open".into()));
        };
        write(writer)?;
        let (file, bytes) = match writer {
            Writer::Parquet(parquet) => (parquet.file(), parquet.size()),
            Writer::Lines(file) => (&*file, file.metadata()?.len()),
        };
        start_writeback(file);
        *progress = Progress { table_chunks: progress.table_chunks + table_chunks, rows: progress.rows + rows, bytes };
        if bytes >= self.max_part_bytes {
            state.close()?;
        }
        Ok(())
    }

    /// A Parquet writer cannot go back, so the part is written again without its last table chunks.
    fn shorten(&mut self, part: Part, to: Progress) -> Result<()> {
        self.extend(&part.table, to.table_chunks, to.rows, |writer| match writer {
            Writer::Parquet(parquet) => parquet.append_from(&part.path, to.table_chunks),
            Writer::Lines(file) => Ok(io::copy(&mut File::open(&part.path)?.take(to.bytes), file).map(drop)?),
        })?;
        Ok(fs::remove_file(&part.path)?)
    }
}

impl Sink<Vec<TableChunk>> for PartWriter {
    fn write(&mut self, table_chunks: Vec<TableChunk>) -> Result<()> {
        table_chunks.into_iter().try_for_each(|TableChunk { table, rows, payload }| {
            self.extend(&table, 1, rows, |writer| match (writer, payload) {
                (Writer::Parquet(file), Payload::RowGroup(columns)) => file.append(columns),
                (Writer::Lines(file), Payload::GzipMember(bytes)) => Ok(file.write_all(&bytes)?),
                _ => Err(Error::Internal("a piece was encoded for another format".into())),
            })
        })
    }

    fn begin_file(&mut self) {
        self.tables.values_mut().for_each(|state| state.mark = state.position());
    }

    fn discard_file(&mut self) -> Result<()> {
        for index in 0..self.tables.len() {
            let state = &mut self.tables[index];
            let (parts, progress) = state.mark;
            if state.position() == state.mark {
                continue;
            }
            state.close()?;
            state.parts.drain(parts..).try_for_each(|part| fs::remove_file(part.path))?;
            if let Some(part) = state.parts.pop_if(|part| part.progress != progress) {
                self.shorten(part, progress)?;
            }
        }
        Ok(())
    }
}

/// Has the disk work while we do, so that little is left for the final sync.
#[cfg(target_os = "linux")]
pub(super) fn start_writeback(file: &File) {
    // Only advice: it starts writing dirty pages, and a failure shows at the sync.
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_writeback(_: &File) {}
