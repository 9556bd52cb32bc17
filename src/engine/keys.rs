//! Unique keys: the pass that finds those to reject, and the table of those that loaded.

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;

use super::drive::{OnProgress, Progress, WorkerContext, drive};
use super::job::{Job, MEMORY_CHUNK_BYTES};
use super::verdicts::Verdicts;
use crate::error::Result;
use crate::input::{Chunk, Content, ReadOptions, Source};
use crate::output::{Gathered, Table};
use crate::record::{Checker, Duplicates, KeySet, Verdict, Workspace, shared_keys};
use crate::stored::key_schema;

/// With an entity's name after it, the table of its keys. No user's table can have a `/` in its name.
pub const KEYS_PREFIX: &str = "keys/";

/// The sorted hashes of the keys in a stretch of one source.
pub struct FileKeys {
    pub file: usize,
    pub hashes: Vec<u128>,
}

pub struct Keys {
    /// For each entity, in the order of the sources.
    pub found: Vec<Vec<FileKeys>>,
    /// The sources that failed, by index. They must not be loaded even if they can be read next
    /// time, since their keys have not been compared with the others.
    pub failures: Vec<(usize, String)>,
}

/// Some keys that a dataset already has.
pub struct StoredKeys {
    pub entity: usize,
    /// The source that takes the place of their file, and so may have them again.
    pub heir: Option<usize>,
    pub hashes: Vec<u128>,
}

/// The keys that are taken by records outside a run's own sources.
pub struct OtherKeys<'a> {
    /// For each entity, those that other processes have too.
    pub shared: Vec<KeySet>,
    pub stored: Box<dyn Iterator<Item = Result<StoredKeys>> + Send + 'a>,
}

impl Default for OtherKeys<'_> {
    fn default() -> Self {
        Self { shared: Vec::new(), stored: Box::new(std::iter::empty()) }
    }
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
            let mut found = Vec::new();
            for spans in chunk.spans.chunk_by(|a, b| a.file == b.file) {
                let mut hashes = Vec::with_capacity(spans.len());
                hashes.extend(spans.iter().filter_map(|span| checker.key(&mut space, chunk.bytes(span), span)));
                hashes.sort_unstable();
                found.push(FileKeys { file: indices[spans[0].file as usize], hashes });
            }
            context.emit(found, 0)?;
            Ok(Verdicts::new(chunk).counts)
        };
        let mut gathered = Gathered::<Vec<FileKeys>>::default();
        // Progress is of the load, which has not begun.
        let mut waiting = |_| on_progress(Progress::default());
        let files = if keyed.is_empty() {
            Vec::new()
        } else {
            drive(&keyed, reading, &mut waiting, || worker, &mut gathered)?.files
        };
        let mut found: Vec<_> = self.entities.iter().map(|_| Vec::new()).collect();
        for keys in gathered.finish() {
            found[sources[keys.file].entity].push(keys);
        }
        let failures =
            files.into_iter().filter_map(|counts| Some((indices[counts.end.file], counts.end.error?))).collect();
        Ok(Keys { found, failures })
    }

    /// The sources to load and, for each entity, the keys to reject.
    pub(super) fn find_duplicates(
        &self,
        sources: &[Source],
        reading: ReadOptions,
        on_progress: OnProgress,
    ) -> Result<(Vec<Source>, Vec<Duplicates>)> {
        let keys = self.hash_keys(sources, reading, on_progress)?;
        Ok((keys.without_failures(sources), self.duplicates(&keys, sources, OtherKeys::default(), on_progress)?))
    }

    pub(super) fn duplicates(
        &self,
        keys: &Keys,
        sources: &[Source],
        others: OtherKeys,
        on_progress: OnProgress,
    ) -> Result<Vec<Duplicates>> {
        let mut poll = || on_progress(Progress::default());
        let mut all = Vec::new();
        for found in &keys.found {
            let keys = shared_keys(found.iter().map(|keys| keys.hashes.as_slice()).collect(), &mut poll)?;
            all.push(Duplicates { keys, ..Duplicates::default() });
        }
        all.iter_mut().zip(others.shared).for_each(|(duplicates, shared)| duplicates.keys.extend(shared));

        // The stored keys pass by a batch at a time, so memory follows the size of the run, not of the dataset.
        let mut own: Vec<Option<KeySet>> = vec![None; keys.found.len()];
        let mut contested: HashMap<usize, KeySet> = HashMap::default();
        for stored in others.stored {
            poll()?;
            let StoredKeys { entity, heir, hashes } = stored?;
            let (hashes, shared) = (hashes.into_iter(), &mut all[entity].keys);
            if let Some(heir) = heir {
                contested.entry(heir).or_default().extend(hashes.filter(|hash| shared.contains(hash)));
            } else {
                let gather = || keys.found[entity].iter().flat_map(|keys| keys.hashes.iter().copied()).collect();
                let own = own[entity].get_or_insert_with(gather);
                shared.extend(hashes.filter(|hash| own.contains(hash)));
            }
        }
        for (heir, hashes) in contested.into_iter().filter(|(_, hashes)| !hashes.is_empty()) {
            for (hash, line) in self.valid_lines(&sources[heir], &hashes, &mut |_| poll())? {
                all[sources[heir].entity].holders.entry(hash).or_insert((heir as u32, line));
            }
        }
        Ok(all)
    }

    /// In order, the numbers of the valid lines that have one of these keys.
    fn valid_lines(&self, source: &Source, keys: &KeySet, on_progress: OnProgress) -> Result<Vec<(u128, u64)>> {
        let reading = self.input.resolve(MEMORY_CHUNK_BYTES)?;
        let worker = |chunk: &Chunk, context: &mut WorkerContext<_>| {
            let arena = Bump::new();
            let mut checker = Checker::new(&self.entities[chunk.entity].rules, None);
            let mut space = Workspace::new(&arena, reading.syntax);
            let found = chunk.spans.iter().filter_map(|span| {
                let key = checker.key(&mut space, chunk.bytes(span), span).filter(|key| keys.contains(key))?;
                let verdict = checker.judge(&mut space, chunk.bytes(span), span);
                matches!(verdict, Verdict::Valid(_)).then_some((key, span.line))
            });
            context.emit(found.collect::<Vec<_>>(), 0)?;
            Ok(Verdicts::new(chunk).counts)
        };
        let mut lines = Gathered::default();
        drive(std::slice::from_ref(source), reading, on_progress, || worker, &mut lines)?;
        Ok(lines.finish())
    }

    pub(super) fn key_table(&self, entity: usize) -> Result<Arc<Table>> {
        Table::plain(&format!("{KEYS_PREFIX}{}", self.entities[entity].name), &key_schema())
    }
}

impl Keys {
    pub(super) fn without_failures(&self, sources: &[Source]) -> Vec<Source> {
        let mut sources = sources.to_vec();
        for (index, error) in &self.failures {
            sources[*index].content = Content::Failed(error.clone());
        }
        sources
    }
}
