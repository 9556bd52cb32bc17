//! The passes over the input that a job can make: loading, finding keys, staging and inferring.

use std::path::Path;
use std::sync::Mutex;

use bumpalo::Bump;

use super::account::{Account, Line};
use super::job::{InputOptions, Job};
use super::load::{Load, batches};
use super::outlet::Outlet;
use super::schedule::{Host, Progress, Turn, drive};
use super::tally::Tally;
use super::transform::Hook;
use crate::error::{Error, Result};
use crate::input::{Chunk, Content, Framing, ReadOptions, Source};
use crate::json::Kind;
use crate::output::{Codec, Encoding, Gathered, Merge, Part, PartWriter, Piece, Quarantine, Sink, Split, Staged};
use crate::record::{KeySet, Screen, Unread, Verdict, Workspace, shared_keys, shown_text};
use crate::reject::{Code, Reason};
use crate::schema::Profile;

/// A chunk becomes a row group, and small row groups make a file slow to scan.
const FILE_CHUNK_BYTES: usize = 16 << 20;
const MEMORY_CHUNK_BYTES: usize = 2 << 20;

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
        host: Host,
        sink: &mut dyn Sink<Vec<Piece>>,
    ) -> Result<Tally> {
        let reading = self.input.resolve(MEMORY_CHUNK_BYTES)?;
        let duplicates = self.duplicates(sources, reading, host)?;
        self.load(sources, reading, &duplicates, (Encoding::Arrow, keep_rows), host, sink)
    }

    /// Loads into synced part files.
    pub fn write(&self, sources: &[Source], options: WriteOptions, host: Host) -> Result<(Tally, Vec<Part>)> {
        let duplicates = match options.duplicates {
            Some(duplicates) => duplicates,
            None => self.duplicates(sources, self.input.resolve(MEMORY_CHUNK_BYTES)?, host)?,
        };
        let (reading, threads) = self.input.resolve(FILE_CHUNK_BYTES)?;
        let reading = (ReadOptions { hash: options.hash_sources, ..reading }, threads);
        let mut parts = PartWriter::new(options.directory, options.codec, options.max_part_bytes);
        let tally =
            self.load(sources, reading, &duplicates, (Encoding::Files(options.codec), true), host, &mut parts)?;
        for table in self.tables().filter(|table| options.always.contains(&table.name)) {
            if !parts.has_parts(&table.name) {
                parts.open(table)?;
            }
        }
        Ok((tally, parts.finish()?))
    }

    fn load(
        &self,
        sources: &[Source],
        reading: (ReadOptions, usize),
        duplicates: &[KeySet],
        (encoding, keep_rows): (Encoding, bool),
        host: Host,
        sink: &mut dyn Sink<Vec<Piece>>,
    ) -> Result<Tally> {
        self.check_sources(sources)?;
        let load = Load { job: self, sources, duplicates, encoding, keep_rows, outlet: Mutex::new(Outlet::new(self)) };
        drive(sources, reading, host, || load.worker(), sink)
    }

    fn check_sources(&self, sources: &[Source]) -> Result<()> {
        match sources.iter().find(|source| source.entity >= self.entities.len()) {
            Some(source) => Err(Error::Usage(format!("The source {:?} names no entity of this job", source.name))),
            None => Ok(()),
        }
    }

    /// For each entity, the hashes of its records' unique keys, in sorted runs.
    pub fn keys(&self, sources: &[Source], host: Host) -> Result<Vec<Vec<Vec<u128>>>> {
        self.hash_keys(sources, self.input.resolve(MEMORY_CHUNK_BYTES)?, host)
    }

    fn hash_keys(&self, sources: &[Source], reading: (ReadOptions, usize), host: Host) -> Result<Vec<Vec<Vec<u128>>>> {
        self.check_sources(sources)?;
        let has_key = |source: &&Source| self.entities[source.entity].rules.unique_key.is_some();
        let sources: Vec<_> = sources.iter().filter(has_key).cloned().collect();
        let worker = |chunk: &Chunk, _: &mut Turn| {
            let arena = Bump::new();
            let mut screen = Screen::new(&self.entities[chunk.entity].rules, None);
            let mut space = Workspace::new(&arena, reading.0.framing == Framing::Raw);
            let mut keys = Vec::with_capacity(chunk.spans.len());
            keys.extend(chunk.spans.iter().filter_map(|span| screen.key(&mut space, chunk.bytes(span), span)));
            keys.sort_unstable();
            Ok((Tally::default(), vec![(chunk.entity, keys)]))
        };
        let mut runs = Gathered::default();
        if !sources.is_empty() {
            drive(&sources, reading, host, || worker, &mut runs)?;
        }
        let mut by_entity = vec![Vec::new(); self.entities.len()];
        runs.finish().into_iter().for_each(|(entity, run)| by_entity[entity].push(run));
        Ok(by_entity)
    }

    fn duplicates(&self, sources: &[Source], reading: (ReadOptions, usize), host: Host) -> Result<Vec<KeySet>> {
        // Progress is of the load, which has not begun.
        let mut waiting = |_| host(Progress::default());
        let keys = self.hash_keys(sources, reading, &mut waiting)?;
        keys.into_iter().map(|runs| shared_keys(runs, || waiting(Progress::default()))).collect()
    }

    /// Divides a file's raw lines between two new files, by the first entity's rules.
    pub fn stage(&self, source: &Path, accepted: &Path, quarantine: &Path, host: Host) -> Result<(Tally, Staged)> {
        let name = source.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let sources = [Source { name, entity: 0, content: Content::Path(source.to_owned()), size: None }];
        let (reading, threads) = self.input.resolve(MEMORY_CHUNK_BYTES)?;
        let reading = (ReadOptions { framing: Framing::Raw, ..reading }, threads);
        let duplicates = self.duplicates(&sources, reading, host)?;
        let mut sink = Quarantine::new(source, accepted, quarantine)?;
        let entity = &self.entities[0];
        let make_worker = || {
            let mut screen = Screen::new(&entity.rules, duplicates.first());
            move |chunk: &Chunk, turn: &mut Turn<'_, '_>| split_lines(&mut screen, entity.hook.as_ref(), chunk, turn)
        };
        let tally = drive(&sources, reading, host, make_worker, &mut sink)?;
        Ok((tally, sink.finish()?))
    }
}

fn split_lines(
    screen: &mut Screen,
    hook: Option<&Hook>,
    chunk: &Chunk,
    turn: &mut Turn,
) -> Result<(Tally, Vec<Split>)> {
    if let Some(error) = chunk.ends.iter().find_map(|end| end.error.clone()) {
        return Err(std::io::Error::other(error).into());
    }
    let mut account = Account::new(chunk);
    let arena = Bump::new();
    let mut space = Workspace::new(&arena, true);
    let mut valid = Vec::new();
    for (index, span) in chunk.spans.iter().enumerate() {
        match screen.judge(&mut space, chunk.bytes(span), span) {
            Verdict::Rejected(reasons) => account.reject(Line::of(index, span), reasons),
            _ => valid.push(Line::of(index, span)),
        }
    }
    let mut problems = Vec::new();
    if let Some(Hook::Check(check)) = hook.cloned() {
        let text = |line: &Line| String::from_utf8_lossy(chunk.bytes(&chunk.spans[line.span as usize])).into_owned();
        let records: Vec<_> = valid.iter().map(text).collect();
        problems = turn.on_calling_thread(move || check.check(&records))?;
    }
    for (line, problem) in valid.into_iter().zip(problems.into_iter().chain(std::iter::repeat(None))) {
        match problem {
            Some(message) => account.reject(line, vec![Reason::of_record(Code::RecordCheck, message)]),
            None => account.counts(line.file).loaded += 1,
        }
    }
    let accepted =
        |spans: &[crate::input::Span]| Split::Accepted { bytes: spans.iter().map(|span| span.length()).sum() };
    let (mut splits, mut next) = (Vec::new(), 0);
    for rejection in account.take_rejections(u32::MAX) {
        let (index, span) = (rejection.line.span as usize, &chunk.spans[rejection.line.span as usize]);
        splits.extend([
            accepted(&chunk.spans[next..index]),
            Split::quarantined(span.length(), span.line, &rejection.reasons),
        ]);
        let (text, _) = shown_text(chunk.bytes(span), span, &rejection.reasons);
        account.count_causes(0, rejection, Some(&text));
        next = index + 1;
    }
    splits.push(accepted(&chunk.spans[next..]));
    Ok((account.tally, splits))
}

impl Merge for Profile {
    fn merge(&mut self, later: Self) {
        self.merge_records(later);
    }
}

/// A schema that every line holding a JSON object satisfies. Other lines count as rejected.
pub fn infer(sources: &[Source], options: &InputOptions, host: Host) -> Result<(Tally, serde_json::Value)> {
    let worker = |chunk: &Chunk, _: &mut Turn| {
        let (mut account, mut profile, mut arena) = (Account::new(chunk), Profile::default(), Bump::new());
        for batch in batches(&chunk.spans, 0, false) {
            arena.reset();
            let mut space = Workspace::new(&arena, false);
            for span in &chunk.spans[batch] {
                let counts = account.counts(span.file);
                match space.parse(chunk.bytes(span), span, options.max_line_bytes) {
                    Ok(record) if record.kind() == Kind::Object => {
                        profile.add_record(record);
                        counts.loaded += 1;
                    }
                    Err(Unread::Blank) => counts.blank += 1,
                    _ => counts.rejected += 1,
                }
            }
        }
        Ok((account.tally, profile))
    };
    let mut profiles = Gathered::<Profile>::default();
    let tally = drive(sources, options.resolve(MEMORY_CHUNK_BYTES)?, host, || worker, &mut profiles)?;
    Ok((tally, profiles.finish().into_schema()?))
}
