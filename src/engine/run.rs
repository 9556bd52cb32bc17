//! Loading a job's sources, into memory or into files.

use std::path::Path;
use std::sync::Mutex;

use foldhash::HashMap;

use super::batches::{BYTES_PER_COLUMN, MAX_BATCH_BYTES};
use super::chunk_output::{Destination, Load};
use super::counts::Counts;
use super::drive::{OnProgress, drive};
use super::job::{FILE_CHUNK_BYTES, Job, MEMORY_CHUNK_BYTES, SMALL_CHUNK_BYTES};
use super::keys::{FileKeys, OtherKeys};
use super::runs::{Run, RunBreaks, join_by_file};
use super::transform_output::TransformOutput;
use crate::error::Result;
use crate::input::{Hashing, ReadOptions, Source};
use crate::output::{Batch, Codec, Encoders, Encoding, Part, PartWriter, Sink, TableChunk};
use crate::record::Duplicates;
use crate::reject::SIDE_TABLES;
use crate::stored::key_columns;

const KEYS_IN_A_ROW_GROUP: usize = 1 << 19;

pub struct WriteOptions<'a> {
    pub directory: &'a Path,
    pub codec: Codec,
    pub max_part_bytes: u64,
    /// Tables that get a part even if they have no rows.
    pub always: &'a [String],
    pub dataset: Option<ForDataset<'a>>,
}

/// With this, a load also gives each source's text, each table's runs, and a table of each entity's unique keys.
pub struct ForDataset<'a> {
    pub run_breaks: RunBreaks,
    pub other_keys: OtherKeys<'a>,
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
        let (run_breaks, other_keys) = options.dataset.map(|wanted| (wanted.run_breaks, wanted.other_keys)).unzip();
        let mut keys = self.keys(sources, on_progress)?;
        let sources = keys.without_failures(sources);
        let duplicates = self.duplicates(&keys, &sources, other_keys.unwrap_or_default(), on_progress)?;
        if run_breaks.is_none() {
            keys.found.clear();
        }
        // A small input is shared among the threads in small chunks, which then make one row group.
        let size = sources.iter().try_fold(0, |size, source| Some(size + source.expected_text_size()?));
        let is_small = self.input.chunk_bytes.is_none() && size.is_some_and(|size| size < FILE_CHUNK_BYTES as u64);
        let is_small = is_small || self.input.max_rows.is_some();
        let reading = self.input.resolve(if is_small { SMALL_CHUNK_BYTES } else { FILE_CHUNK_BYTES })?;
        let reading = ReadOptions { hashing: run_breaks.map(|_| Hashing::Blocks), ..reading };
        let destination = Destination::Files {
            directory: options.directory,
            codec: (!is_small).then_some(options.codec),
            run_breaks,
        };
        let mut parts = PartWriter::new(options.directory, options.codec, options.max_part_bytes, reading.threads);
        let mut counts = self.load(&sources, reading, &duplicates, destination, on_progress, &mut parts)?;
        for (table, runs) in &mut counts.runs {
            if run_breaks == Some(RunBreaks::Files) || SIDE_TABLES.contains(&table.as_str()) {
                join_by_file(runs);
            }
        }
        self.write_keys(keys.found, &mut counts, &mut parts)?;
        Ok((counts, parts.finish(self.outputs().filter(|table| options.always.contains(&table.name)))?))
    }

    /// The keys of the records that loaded, for later runs to compare theirs with.
    fn write_keys(&self, found: Vec<Vec<FileKeys>>, counts: &mut Counts, parts: &mut PartWriter) -> Result<()> {
        // A file that holds a key may also have it in lines that are rejected.
        let mut unloaded: HashMap<_, usize> = HashMap::default();
        std::mem::take(&mut counts.unloaded_keys).into_iter().for_each(|key| *unloaded.entry(key).or_default() += 1);
        for (entity, found) in found.into_iter().enumerate().filter(|(_, found)| !found.is_empty()) {
            let (table, mut runs) = (self.key_table(entity)?, Vec::new());
            let (mut encoders, mut waiting) = (Encoders::new(Encoding::Files(Some("none".parse()?))), 0);
            for FileKeys { file, mut hashes } in found {
                hashes.retain(|hash| {
                    let left = unloaded.get_mut(&(file, *hash)).filter(|left| **left > 0);
                    left.map(|left| *left -= 1).is_none()
                });
                if hashes.is_empty() || counts.files[file].end.error.is_some() {
                    continue;
                }
                runs.push(Run { file: file as u32, line: 0, rows: hashes.len() as u64 });
                encoders.write(&table, Batch::Columns(key_columns(&hashes)))?;
                waiting += hashes.len();
                if waiting >= KEYS_IN_A_ROW_GROUP {
                    parts.write(encoders.finish()?)?;
                    waiting = 0;
                }
            }
            parts.write(encoders.finish()?)?;
            join_by_file(&mut runs);
            counts.runs.insert(table.name.clone(), runs);
        }
        Ok(())
    }

    fn load(
        &self,
        sources: &[Source],
        reading: ReadOptions,
        duplicates: &[Duplicates],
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
