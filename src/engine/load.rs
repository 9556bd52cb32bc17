//! A worker's part in a load: from a chunk of lines to verdicts and batches of rows.

use std::ops::Range;

use bumpalo::Bump;

use super::batches::{BYTES_PER_COLUMN, MAX_BATCH_BYTES, TEXT_BLOCK_BYTES, batches};
use super::check::{FailedChecks, failed_checks};
use super::chunk_output::{ChunkOutput, Context, Destination, Load};
use super::counts::{Counts, add_counts};
use super::hooks::Transform;
use super::runs::{Line, provenance};
use crate::columns::{Provenance, Purpose};
use crate::direct::{self, DirectReader};
use crate::error::{Error, Result};
use crate::input::Chunk;
use crate::json::Node;
use crate::output::Rows;
use crate::record::{Checker, Verdict, Workspace};
use crate::reject::{Code, Reason};
use crate::schema::ShapeTree;

/// One per thread.
struct Loader<'e, 'j> {
    load: &'e Load<'j>,
    arena: Bump,
    /// For the entity of the last chunk.
    current: Option<EntityLoader<'j>>,
}

struct EntityLoader<'j> {
    entity: usize,
    checker: Checker<'j>,
    rows: Option<Rows>,
    direct: Option<DirectReader<'j>>,
    batch_bytes: usize,
    /// Of the current chunk.
    failed_checks: FailedChecks,
    /// For each place in the shape tree, the strings that were converted in the current chunk.
    converted: Vec<u64>,
}

impl Load<'_> {
    pub fn worker<'e>(&'e self) -> impl FnMut(&Chunk, &mut Context<'_, '_, 'e>) -> Result<Counts> {
        let mut loader = Loader { load: self, arena: Bump::new(), current: None };
        move |chunk, context| loader.load(chunk, context)
    }
}

impl<'e> Loader<'e, '_> {
    fn load(&mut self, chunk: &Chunk, context: &mut Context<'_, '_, 'e>) -> Result<Counts> {
        let load = self.load;
        if load.job.is_guess && chunk.ends.iter().any(|end| end.error.is_some()) {
            return Err(Error::WrongGuess);
        }
        self.current.take_if(|current| current.entity != chunk.entity);
        let current = self.current.get_or_insert_with(|| EntityLoader::new(load, chunk.entity));
        let entity = &load.job.entities[chunk.entity];
        current.failed_checks = failed_checks(entity, &mut current.checker, chunk, load.job.input.syntax, context)?;
        let by_file = matches!(entity.transform, Some(Transform::Batches(_)));
        let mut out = ChunkOutput::new(load, chunk);
        'chunk: for batch in batches(&chunk.spans, current.batch_bytes, by_file) {
            for block in batches(&chunk.spans[batch.clone()], TEXT_BLOCK_BYTES, false) {
                let mut block = batch.start + block.start..batch.start + block.end;
                while !block.is_empty() {
                    context.check_cancelled()?;
                    self.arena.reset();
                    // A line gives one row at most, so these cannot give too many.
                    let wanted = context.rows_wanted - out.verdicts.counts.loaded();
                    let mut lines = block.start..block.start + wanted.min(block.len() as u64) as usize;
                    let must_end = current.load_lines(load, chunk, &mut lines, &self.arena, &mut out, context)?;
                    block.start = lines.start;
                    let has_enough = out.verdicts.counts.loaded() == context.rows_wanted;
                    let file = chunk.spans[block.start - 1].file;
                    if must_end || has_enough {
                        out.end_batch(current.rows.as_mut(), file, context)?;
                    }
                    if has_enough {
                        out.verdicts.end_after(&chunk.spans[..block.start]);
                        break 'chunk;
                    }
                    out.end_block(file)?;
                }
            }
            out.end_batch(current.rows.as_mut(), chunk.spans[batch.end - 1].file, context)?;
        }
        if let Some(rows) = &mut current.rows {
            out.verdicts.count_fields(rows);
        }
        let converted = entity.pointers.iter().zip(&mut current.converted).filter(|(_, count)| **count > 0);
        let converted =
            converted.map(|(pointer, count)| ((entity.name.clone(), pointer.clone()), std::mem::take(count)));
        add_counts(&mut out.verdicts.counts.converted, converted);
        out.finish(&mut current.checker, context)
    }
}

impl<'j> EntityLoader<'j> {
    fn new(load: &Load<'j>, index: usize) -> Self {
        let entity = &load.job.entities[index];
        let is_for_files = matches!(load.destination, Destination::Files { .. }) && entity.copy.is_none();
        let purpose = if is_for_files && !entity.is_transformed() { Purpose::Parquet } else { Purpose::Arrow };
        let mut rows = match entity.transform {
            Some(Transform::Records(_)) => None,
            _ if entity.table.is_lines() && !is_for_files => None,
            _ => Some(Rows::new(entity.table.clone(), purpose)),
        };
        // A key to look up among the duplicates, and a number's text, are taken from the tape.
        let duplicates = load.duplicates.get(index).filter(|duplicates| !duplicates.keys.is_empty());
        let builder = rows
            .as_mut()
            .and_then(Rows::builder)
            .filter(|_| duplicates.is_none() && entity.check.is_none() && !entity.tracks_rounding);
        let direct =
            builder.and_then(|builder| DirectReader::new(&entity.rules, builder, entity.table.extras.undeclared));
        // A dictionary is made anew for each batch. Without one, the least keeps a text column under 512 KiB,
        // past which the allocator rounds it up to 1 MiB.
        let least = if purpose == Purpose::Parquet { 2 << 20 } else { 384 << 10 };
        let batch_bytes = (entity.table.leaves * BYTES_PER_COLUMN).clamp(least, MAX_BATCH_BYTES);
        let checker = Checker::new(&entity.rules, duplicates);
        let (failed_checks, converted) = (FailedChecks::default(), vec![0; entity.pointers.len()]);
        Self { entity: index, checker, rows, direct, batch_bytes, failed_checks, converted }
    }

    /// Takes lines from the start of `block`, which is not empty. Returns whether it stopped because the batch must end.
    fn load_lines(
        &mut self,
        load: &Load,
        chunk: &Chunk,
        block: &mut Range<usize>,
        arena: &Bump,
        out: &mut ChunkOutput,
        context: &Context,
    ) -> Result<bool> {
        let first = &chunk.spans[block.start];
        let text = self.direct.as_ref().and_then(|_| chunk.text(first, &chunk.spans[block.end - 1]));
        let (mut space, mut direct_line) = (Workspace::new(arena, load.job.input.syntax), direct::Line::new(arena));
        for index in block {
            let span = &chunk.spans[index];
            let line = Line::of(index, span);
            let provenance = provenance(load.sources, line);
            if let (Some(direct), Some(builder)) = (&mut self.direct, self.rows.as_mut().and_then(Rows::builder))
                && span.dropped == 0
                && let Some(text) = match text {
                    Some(block) => block.get((span.start - first.start) as usize..),
                    None => chunk.text(span, span),
                }
                && direct.read(&mut direct_line, (chunk.padded(span), text), builder, provenance)
            {
                out.keep(line);
                direct_line.converted.iter().for_each(|place| self.converted[*place] += 1);
                if builder.is_full() {
                    return Ok(true);
                }
                continue;
            }
            let verdict = match self.failed_checks.remove(&index) {
                Some(reason) => Verdict::Rejected(vec![reason]),
                None => self.checker.judge(&mut space, chunk.bytes(span), span),
            };
            let outcome = match (verdict, self.rows.as_mut()) {
                (Verdict::Valid(record), Some(rows)) => {
                    let tree = &load.job.entities[self.entity].rules.tree;
                    add_row(rows, record, tree, provenance).map(|()| out.keep_with_numbers(line, record))
                }
                (Verdict::Valid(record), None) => out.keep_record(line, record),
                (Verdict::Filtered, _) => {
                    out.verdicts.file_counts(span.file).filtered += 1;
                    out.verdicts.note_unloaded(line);
                    Ok(())
                }
                (Verdict::Rejected(reasons), _) => Err(reasons),
                (Verdict::Blank, _) => {
                    out.verdicts.file_counts(span.file).blank += 1;
                    continue;
                }
            };
            match outcome {
                Ok(()) => {
                    space.for_each_removal(|removal| out.verdicts.removals.push((line, removal)));
                    space.converted.iter().for_each(|place| self.converted[*place] += 1);
                }
                Err(reasons) if load.job.is_guess && concern_a_record(&reasons) => return Err(Error::WrongGuess),
                Err(reasons) => {
                    // Rejecting can be slow, as when a pattern backtracks.
                    context.check_cancelled()?;
                    out.verdicts.reject(line, reasons);
                }
            }
            if out.has_many_errors() || self.rows.as_ref().is_some_and(Rows::is_full) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[inline]
fn add_row(rows: &mut Rows, record: Node, tree: &ShapeTree, provenance: Provenance) -> Result<(), Vec<Reason>> {
    rows.add(record, provenance).or_else(|reasons| match tree.mark_foreign_members(record) {
        Some(marked) => rows.add(Node::new(&marked), provenance),
        None => Err(reasons),
    })
}

/// Whether the line was read, and would not be rejected under every schema.
fn concern_a_record(reasons: &[Reason]) -> bool {
    reasons.iter().any(|reason| matches!(reason.code, Code::Schema | Code::DoesNotFit | Code::NoDeclaredFields))
}
