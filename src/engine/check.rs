//! Puts a chunk's valid records to the user's check, before they become rows.

use bumpalo::Bump;
use foldhash::HashMap;

use super::batches::{TEXT_BLOCK_BYTES, batches};
use super::drive::WorkerContext;
use super::job::Entity;
use crate::error::Result;
use crate::input::Chunk;
use crate::json::{Syntax, text};
use crate::record::{Checker, Verdict, Workspace};
use crate::reject::{Code, Reason};

/// By the index of the line's span.
pub(super) type FailedChecks = HashMap<usize, Reason>;

/// The lines are judged again afterwards, which costs little beside a call into Python for each.
pub(super) fn failed_checks<W>(
    entity: &Entity,
    checker: &mut Checker,
    chunk: &Chunk,
    syntax: Syntax,
    context: &mut WorkerContext<W>,
) -> Result<FailedChecks> {
    let Some(check) = entity.check.clone() else {
        return Ok(FailedChecks::default());
    };
    let (mut indices, mut records, mut arena) = (Vec::new(), Vec::new(), Bump::new());
    for block in batches(&chunk.spans, TEXT_BLOCK_BYTES, false) {
        context.check_cancelled()?;
        arena.reset();
        let mut space = Workspace::new(&arena, syntax);
        for index in block {
            let span = &chunk.spans[index];
            if let Verdict::Valid(record) = checker.judge(&mut space, chunk.bytes(span), span) {
                indices.push(index);
                records.push(text::compact(record));
            }
        }
    }
    let problems = context.on_calling_thread(entity.transform.is_none(), move || check.check(&records))?;
    let failed = indices.into_iter().zip(problems).filter_map(|(index, problem)| Some((index, problem?)));
    Ok(failed.map(|(index, message)| (index, Reason::of_record(Code::RecordCheck, message))).collect())
}
