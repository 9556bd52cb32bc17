//! The pass that finds the unique keys shared by several records.

use bumpalo::Bump;

use super::drive::{OnProgress, Progress, WorkerContext, drive};
use super::job::{Job, MEMORY_CHUNK_BYTES};
use super::verdicts::Verdicts;
use crate::error::Result;
use crate::input::{Chunk, Content, ReadOptions, Source};
use crate::output::Gathered;
use crate::record::{Checker, KeySet, Workspace, shared_keys};

pub struct Keys {
    /// For each entity, the hashes of its records' keys, in sorted runs.
    pub hashes: Vec<Vec<Vec<u128>>>,
    /// The sources that failed, by index. They must not be loaded even if they can be read next
    /// time, since their keys have not been compared with the others.
    pub failures: Vec<(usize, String)>,
}

impl Job {
    pub fn keys(&self, sources: &[Source], on_progress: OnProgress) -> Result<Keys> {
        self.hash_keys(sources, self.input.resolve(MEMORY_CHUNK_BYTES)?, on_progress)
    }

    fn hash_keys(&self, sources: &[Source], reading: ReadOptions, on_progress: OnProgress) -> Result<Keys> {
        self.check_sources(sources)?;
        let has_key = |(_, source): &(usize, &Source)| self.entities[source.entity].rules.unique_key.is_some();
        let keyed = sources.iter().enumerate().filter(has_key);
        let (indices, keyed): (Vec<_>, Vec<_>) = keyed.map(|(index, source)| (index, source.clone())).unzip();
        let worker = |chunk: &Chunk, context: &mut WorkerContext<_>| {
            let arena = Bump::new();
            let mut checker = Checker::new(&self.entities[chunk.entity].rules, None);
            let mut space = Workspace::new(&arena, reading.syntax);
            let mut hashes = Vec::with_capacity(chunk.spans.len());
            hashes.extend(chunk.spans.iter().filter_map(|span| checker.key(&mut space, chunk.bytes(span), span)));
            hashes.sort_unstable();
            context.emit(vec![(chunk.entity, hashes)], 0)?;
            Ok(Verdicts::new(chunk).counts)
        };
        let mut runs = Gathered::<Vec<(usize, Vec<u128>)>>::default();
        let files = if keyed.is_empty() {
            Vec::new()
        } else {
            drive(&keyed, reading, on_progress, || worker, &mut runs)?.files
        };
        let mut hashes = vec![Vec::new(); self.entities.len()];
        for (entity, run) in runs.finish() {
            hashes[entity].push(run);
        }
        let failures =
            files.into_iter().filter_map(|counts| Some((indices[counts.end.file], counts.end.error?))).collect();
        Ok(Keys { hashes, failures })
    }

    /// The sources to load and, for each entity, the keys to reject.
    pub(super) fn find_duplicates(
        &self,
        sources: &[Source],
        reading: ReadOptions,
        on_progress: OnProgress,
    ) -> Result<(Vec<Source>, Vec<KeySet>)> {
        // Progress is of the load, which has not begun.
        let mut waiting = |_| on_progress(Progress::default());
        let Keys { hashes, failures } = self.hash_keys(sources, reading, &mut waiting)?;
        let mut sources = sources.to_vec();
        for (index, error) in failures {
            sources[index].content = Content::Failed(error);
        }
        let duplicates = hashes.into_iter().map(|runs| shared_keys(runs, || waiting(Progress::default())));
        Ok((sources, duplicates.collect::<Result<_>>()?))
    }
}
