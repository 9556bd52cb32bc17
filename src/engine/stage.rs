//! The pass that divides a file's raw lines into accepted and quarantined ones.

use std::path::Path;

use bumpalo::Bump;

use super::check::failed_checks;
use super::counts::Counts;
use super::drive::{OnProgress, WorkerContext, drive};
use super::job::{Entity, Job, MEMORY_CHUNK_BYTES};
use super::runs::Line;
use super::verdicts::Verdicts;
use crate::error::{Error, Result};
use crate::input::{Chunk, Content, Framing, ReadOptions, Source, Span};
use crate::json::Syntax;
use crate::output::{Quarantine, Split, Staged};
use crate::record::{Checker, Verdict, Workspace, shown_text};

impl Job {
    /// `source` is a local file of the first entity.
    pub fn stage(
        &self,
        source: &Source,
        accepted: &Path,
        quarantine: &Path,
        accepted_lines: &Path,
        on_progress: OnProgress,
    ) -> Result<(Counts, Staged)> {
        let Content::Path(file) = &source.content else {
            return Err(Error::Usage("only a local file can be staged".into()));
        };
        let reading =
            ReadOptions { framing: Framing::Raw, syntax: Syntax::Standard, ..self.input.resolve(MEMORY_CHUNK_BYTES)? };
        let (sources, duplicates) = self.find_duplicates(std::slice::from_ref(source), reading, on_progress)?;
        let mut sink = Quarantine::new(&file.path, accepted, quarantine, accepted_lines)?;
        let entity = &self.entities[0];
        let make_worker = || {
            let mut checker = Checker::new(&entity.rules, duplicates.first());
            move |chunk: &Chunk, context: &mut WorkerContext<Vec<Split>>| {
                split_lines(&mut checker, entity, chunk, context)
            }
        };
        let counts = drive(&sources, reading, on_progress, make_worker, &mut sink)?;
        Ok((counts, sink.finish()?))
    }
}

fn split_lines(
    checker: &mut Checker,
    entity: &Entity,
    chunk: &Chunk,
    context: &mut WorkerContext<Vec<Split>>,
) -> Result<Counts> {
    if let Some(error) = chunk.ends.iter().find_map(|end| end.error.clone()) {
        return Err(std::io::Error::other(error).into());
    }
    let mut verdicts = Verdicts::new(chunk);
    let arena = Bump::new();
    let mut space = Workspace::new(&arena, Syntax::Standard);
    let mut failed_checks = failed_checks(entity, checker, chunk, Syntax::Standard, context)?;
    for (index, span) in chunk.spans.iter().enumerate() {
        match (checker.judge(&mut space, chunk.bytes(span), span), failed_checks.remove(&index)) {
            (Verdict::Rejected(reasons), _) => verdicts.reject(Line::of(index, span), reasons),
            (_, Some(reason)) => verdicts.reject(Line::of(index, span), vec![reason]),
            _ => verdicts.file_counts(span.file).loaded += 1,
        }
    }
    let accepted = |spans: &[Span]| Split::Accepted {
        bytes: spans.iter().map(|span| span.length()).sum(),
        lines: spans.len() as u64,
    };
    let (mut splits, mut next) = (Vec::new(), 0);
    for rejection in verdicts.take_rejections(u32::MAX) {
        let (index, span) = (rejection.line.span as usize, &chunk.spans[rejection.line.span as usize]);
        splits.extend([accepted(&chunk.spans[next..index]), Split::quarantined(span.length(), &rejection.reasons)]);
        let (text, _) = shown_text(chunk.bytes(span), span, &rejection.reasons);
        verdicts.count_causes(0, rejection, Some(&text));
        next = index + 1;
    }
    splits.push(accepted(&chunk.spans[next..]));
    let bytes = splits.iter().map(Split::bytes_in_memory).sum();
    context.emit(splits, bytes)?;
    Ok(verdicts.counts)
}
