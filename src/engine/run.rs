//! Loading a job's sources, into memory or into files.

use std::path::Path;
use std::sync::Mutex;

use super::batches::{BYTES_PER_COLUMN, MAX_BATCH_BYTES};
use super::chunk_output::{Destination, Load};
use super::counts::Counts;
use super::drive::{OnProgress, drive};
use super::job::{FILE_CHUNK_BYTES, Job, MEMORY_CHUNK_BYTES, SMALL_CHUNK_BYTES};
use super::transform_output::TransformOutput;
use crate::error::Result;
use crate::input::{ReadOptions, Source};
use crate::output::{Codec, Part, PartWriter, Sink, TableChunk};
use crate::record::KeySet;

pub struct WriteOptions<'a> {
    pub directory: &'a Path,
    pub codec: Codec,
    pub max_part_bytes: u64,
    /// Tables that get a part even if they have no rows.
    pub always: &'a [String],
    pub hash_sources: bool,
    /// For each entity, the keys that are shared, if they have been found already.
    pub duplicates: Option<Vec<KeySet>>,
}

impl Job {
    /// Loads into Arrow batches. Without `keep_rows`, only the side tables reach `sink`.
    /// If the sink `keeps_all`, there is no memory to be saved by waiting for it.
    pub fn read(
        &self,
        sources: &[Source],
        keep_rows: bool,
        keeps_all: bool,
        on_progress: OnProgress,
        sink: &mut dyn Sink<Vec<TableChunk>>,
    ) -> Result<Counts> {
        let columns = self.entities.iter().map(|entity| entity.table.leaves).max().unwrap_or(0);
        let reading = self.input.resolve((columns * BYTES_PER_COLUMN).clamp(MEMORY_CHUNK_BYTES, MAX_BATCH_BYTES))?;
        let (sources, duplicates) = self.find_duplicates(sources, reading, on_progress)?;
        self.load(&sources, reading, &duplicates, Destination::Memory { keep_rows, keeps_all }, on_progress, sink)
    }

    /// Loads into synced part files.
    pub fn write(
        &self,
        sources: &[Source],
        options: WriteOptions,
        on_progress: OnProgress,
    ) -> Result<(Counts, Vec<Part>)> {
        let (sources, duplicates) = match options.duplicates {
            Some(duplicates) => (sources.to_vec(), duplicates),
            None => self.find_duplicates(sources, self.input.resolve(MEMORY_CHUNK_BYTES)?, on_progress)?,
        };
        // A small input is shared among the threads in small chunks, which then make one row group.
        let size = sources.iter().try_fold(0, |size, source| Some(size + source.expected_text_size()?));
        let is_small = self.input.chunk_bytes.is_none() && size.is_some_and(|size| size < FILE_CHUNK_BYTES as u64);
        let reading = self.input.resolve(if is_small { SMALL_CHUNK_BYTES } else { FILE_CHUNK_BYTES })?;
        let reading = ReadOptions { hash: options.hash_sources, ..reading };
        let destination =
            Destination::Files { directory: options.directory, codec: (!is_small).then_some(options.codec) };
        let mut parts = PartWriter::new(options.directory, options.codec, options.max_part_bytes, reading.threads);
        let counts = self.load(&sources, reading, &duplicates, destination, on_progress, &mut parts)?;
        Ok((counts, parts.finish(self.tables().filter(|table| options.always.contains(&table.name)))?))
    }

    fn load(
        &self,
        sources: &[Source],
        reading: ReadOptions,
        duplicates: &[KeySet],
        destination: Destination,
        on_progress: OnProgress,
        sink: &mut dyn Sink<Vec<TableChunk>>,
    ) -> Result<Counts> {
        self.check_sources(sources)?;
        let transform_output = Mutex::new(TransformOutput::new(&self.tables));
        let load = Load { job: self, sources, duplicates, destination, transform_output };
        drive(sources, reading, on_progress, || load.worker(), sink)
    }
}
