//! Loading a job's sources, into memory or into files.

use std::path::Path;
use std::sync::Mutex;

use super::counts::Counts;
use super::job::{FILE_CHUNK_BYTES, Job, MEMORY_CHUNK_BYTES};
use super::load::Load;
use super::schedule::{OnProgress, drive};
use super::transform_output::TransformOutput;
use crate::error::Result;
use crate::input::{ReadOptions, Source};
use crate::output::{Codec, Encoding, Part, PartWriter, Sink, TableChunk};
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
    pub fn read(
        &self,
        sources: &[Source],
        keep_rows: bool,
        on_progress: OnProgress,
        sink: &mut dyn Sink<Vec<TableChunk>>,
    ) -> Result<Counts> {
        let reading = self.input.resolve(MEMORY_CHUNK_BYTES)?;
        let (sources, duplicates) = self.find_duplicates(sources, reading, on_progress)?;
        self.load(&sources, reading, &duplicates, (Encoding::Arrow, keep_rows), on_progress, sink)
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
        let (reading, threads) = self.input.resolve(FILE_CHUNK_BYTES)?;
        let reading = (ReadOptions { hash: options.hash_sources, ..reading }, threads);
        let mut parts = PartWriter::new(options.directory, options.codec, options.max_part_bytes);
        let counts =
            self.load(&sources, reading, &duplicates, (Encoding::Files(options.codec), true), on_progress, &mut parts)?;
        for table in self.tables().filter(|table| options.always.contains(&table.name)) {
            if !parts.has_parts(&table.name) {
                parts.open(table)?;
            }
        }
        Ok((counts, parts.finish()?))
    }

    fn load(
        &self,
        sources: &[Source],
        reading: (ReadOptions, usize),
        duplicates: &[KeySet],
        (encoding, keep_rows): (Encoding, bool),
        on_progress: OnProgress,
        sink: &mut dyn Sink<Vec<TableChunk>>,
    ) -> Result<Counts> {
        self.check_sources(sources)?;
        let transform_output = Mutex::new(TransformOutput::new(&self.tables));
        let load = Load { job: self, sources, duplicates, encoding, keep_rows, transform_output };
        drive(sources, reading, on_progress, || load.worker(), sink)
    }
}
