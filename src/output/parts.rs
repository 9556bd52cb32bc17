//! Puts each table's chunks in order in its part files, in a scratch folder.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use indexmap::IndexMap;
use parquet::file::metadata::RowGroupMetaData;

use super::encode::{Payload, TableChunk};
use super::encoded::Encoded;
use super::parquet::{Codec, Unencoded, encode_together};
use super::part::{Part, Progress};
use super::sink::Sink;
use super::table::Table;
use crate::error::{Error, Result};

/// A smaller write is not worth a thread.
const THREAD_BYTES: u64 = 256 << 10;
/// Batches that wait to make one row group are encoded once they take this much.
const MAX_UNENCODED_BYTES: usize = 64 << 20;

/// Where a table stood when the current file began.
#[derive(Clone, Copy, Default)]
struct Mark {
    parts: usize,
    /// Of the last part.
    progress: Progress,
    unencoded: usize,
}

struct TableParts {
    table: Arc<Table>,
    parts: Vec<Part>,
    unencoded: Vec<Unencoded>,
    mark: Mark,
}

impl TableParts {
    fn position(&self) -> Mark {
        let progress = self.parts.last().map(|part| part.progress).unwrap_or_default();
        Mark { parts: self.parts.len(), progress, unencoded: self.unencoded.len() }
    }
}

/// Writes that are under way, oldest first, each with the index of its table.
#[derive(Default)]
struct Writes(VecDeque<(usize, JoinHandle<Result<Option<RowGroupMetaData>>>)>);

impl Drop for Writes {
    /// The caller goes on to remove the folder.
    fn drop(&mut self) {
        self.0.drain(..).for_each(|(_, write)| drop(write.join()));
    }
}

pub struct PartWriter {
    directory: PathBuf,
    codec: Codec,
    max_part_bytes: u64,
    threads: usize,
    tables: IndexMap<String, TableParts>,
    created: usize,
    unencoded_bytes: usize,
    writes: Writes,
}

impl PartWriter {
    pub fn new(directory: &Path, codec: Codec, max_part_bytes: u64, threads: usize) -> Self {
        let (directory, tables, writes) = (directory.to_owned(), IndexMap::new(), Writes::default());
        Self { directory, codec, max_part_bytes, threads, tables, created: 0, unencoded_bytes: 0, writes }
    }

    /// The parts, synced. Each table of `always` has one, even if it has no rows.
    pub fn finish<'t>(mut self, always: impl Iterator<Item = &'t Arc<Table>>) -> Result<Vec<Part>> {
        for index in 0..self.tables.len() {
            let batches = std::mem::take(&mut self.tables[index].unencoded);
            self.encode(index, batches)?;
        }
        for table in always {
            let index = self.index_of(table);
            if self.tables[index].parts.is_empty() {
                self.open_part(index)?;
                if table.is_lines() {
                    self.append(index, Encoded::Lines(table.line_codec.compress(Vec::new())?), 0)?;
                }
            }
        }
        self.wait_for_writes(0)?;
        let mut parts: Vec<_> = self.tables.into_values().flat_map(|state| state.parts).collect();
        parts.iter_mut().filter(|part| !part.is_finished).try_for_each(|part| part.finish(false))?;
        parts.iter().try_for_each(Part::sync)?;
        Ok(parts)
    }

    fn index_of(&mut self, table: &Arc<Table>) -> usize {
        self.tables.get_index_of(&table.name).unwrap_or_else(|| {
            let state =
                TableParts { table: table.clone(), parts: Vec::new(), unencoded: Vec::new(), mark: Mark::default() };
            self.tables.insert_full(table.name.clone(), state).0
        })
    }

    fn open_part(&mut self, index: usize) -> Result<&mut Part> {
        let TableParts { table, parts, .. } = &mut self.tables[index];
        if parts.last().is_none_or(|part| part.is_finished || !Arc::ptr_eq(&part.table, table)) {
            self.created += 1;
            let path = self.directory.join(format!("{}.{}", self.created, table.file_format()));
            parts.push(Part::create(table.clone(), path)?);
        }
        let last = parts.len() - 1;
        Ok(&mut parts[last])
    }

    fn append(&mut self, index: usize, encoded: Encoded, rows: u64) -> Result<()> {
        // A table's row groups reach its footer in the order in which their writes are waited for.
        let is_own_thread = encoded.size() >= THREAD_BYTES || self.writes.0.iter().any(|(table, _)| *table == index);
        let part = self.open_part(index)?;
        let write = part.reserve(encoded, rows);
        let bytes = part.progress.bytes;
        if is_own_thread {
            let thread = std::thread::Builder::new().name("cdm-jsonl-write".into()).spawn(write)?;
            self.writes.0.push_back((index, thread));
            self.wait_for_writes(self.threads + 2)?;
        } else {
            part.row_groups.extend(write()?);
        }
        if bytes >= self.max_part_bytes {
            self.wait_for_writes(0)?;
            let may_go_back = self.tables[index].parts.len() == self.tables[index].mark.parts;
            self.open_part(index)?.finish(may_go_back)?;
        }
        Ok(())
    }

    fn wait_for_writes(&mut self, at_most_left: usize) -> Result<()> {
        while self.writes.0.len() > at_most_left
            && let Some((index, write)) = self.writes.0.pop_front()
        {
            let row_group = write.join().map_err(|_| Error::Internal("a write panicked".into()))??;
            self.open_part(index)?.row_groups.extend(row_group);
        }
        Ok(())
    }

    fn encode(&mut self, index: usize, batches: Vec<Unencoded>) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let columns = encode_together(&self.tables[index].table, self.codec, &batches, self.threads)?;
        self.append(index, Encoded::RowGroup(columns), batches.iter().map(|batch| batch.rows() as u64).sum())
    }

    /// The current file's rows get a row group to themselves, since it may yet fail.
    fn encode_early(&mut self) -> Result<()> {
        self.unencoded_bytes = 0;
        for index in 0..self.tables.len() {
            let state = &mut self.tables[index];
            let mut settled = std::mem::take(&mut state.unencoded);
            let recent = settled.split_off(state.mark.unencoded);
            if !settled.is_empty() {
                self.encode(index, settled)?;
                self.tables[index].mark = self.tables[index].position();
            }
            self.encode(index, recent)?;
        }
        Ok(())
    }
}

impl Sink<Vec<TableChunk>> for PartWriter {
    fn write(&mut self, table_chunks: Vec<TableChunk>) -> Result<()> {
        for table_chunk in table_chunks {
            let (index, bytes) = (self.index_of(&table_chunk.table), table_chunk.bytes_in_memory());
            // A batch transform's table may change its columns, and then goes on in a new part.
            if !Arc::ptr_eq(&self.tables[index].table, &table_chunk.table) {
                self.encode_early()?;
                self.wait_for_writes(0)?;
                self.tables[index].table = table_chunk.table;
            }
            match table_chunk.payload {
                Payload::Encoded(encoded) => self.append(index, encoded, table_chunk.rows)?,
                Payload::Unencoded(batches) => {
                    self.tables[index].unencoded.extend(batches);
                    self.unencoded_bytes += bytes;
                }
                Payload::Batches(_) => return Err(Error::Internal("batches were not made for a file".into())),
            }
        }
        if self.unencoded_bytes > MAX_UNENCODED_BYTES { self.encode_early() } else { Ok(()) }
    }

    fn begin_file(&mut self) {
        for state in self.tables.values_mut() {
            let marked = state.mark.parts.checked_sub(1).and_then(|last| state.parts.get_mut(last));
            if let Some(part) = marked.filter(|part| part.is_finished) {
                part.row_groups = Vec::new();
            }
            state.mark = state.position();
        }
    }

    fn discard_file(&mut self) -> Result<()> {
        self.wait_for_writes(0)?;
        for TableParts { parts, unencoded, mark, .. } in self.tables.values_mut() {
            unencoded.truncate(mark.unencoded);
            parts.drain(mark.parts..).try_for_each(|part| fs::remove_file(part.path))?;
            if let Some(part) = parts.last_mut().filter(|part| part.progress != mark.progress) {
                part.go_back(mark.progress)?;
            }
        }
        Ok(())
    }
}
