//! The pass that divides a file's raw lines into accepted and quarantined ones.

use std::path::Path;

use bumpalo::Bump;

use super::account::{Account, Line};
use super::job::{Job, MEMORY_CHUNK_BYTES};
use super::schedule::{Host, Turn, drive};
use super::tally::Tally;
use super::transform::Hook;
use crate::error::{Error, Result};
use crate::input::{Chunk, Content, Framing, ReadOptions, Source, Span};
use crate::output::{Quarantine, Split, Staged};
use crate::record::{Screen, Verdict, Workspace, shown_text};
use crate::reject::{Code, Reason};

impl Job {
    /// `source` is a local file of the first entity.
    pub fn stage(&self, source: &Source, accepted: &Path, quarantine: &Path, host: Host) -> Result<(Tally, Staged)> {
        let Content::Path(path) = &source.content else {
            return Err(Error::Usage("only a local file can be staged".into()));
        };
        let (reading, threads) = self.input.resolve(MEMORY_CHUNK_BYTES)?;
        let reading = (ReadOptions { framing: Framing::Raw, ..reading }, threads);
        let (sources, duplicates) = self.find_duplicates(std::slice::from_ref(source), reading, host)?;
        let mut sink = Quarantine::new(path, accepted, quarantine)?;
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
    let accepted = |spans: &[Span]| Split::Accepted { bytes: spans.iter().map(|span| span.length()).sum() };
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
