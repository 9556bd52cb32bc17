//! Runs the user's transforms over a chunk's valid records, on the calling thread.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bumpalo::Bump;

use super::account::{Account, Line, Rejection};
use super::job::Entity;
use super::outlet::{Outlet, Refusal, Yield};
use crate::columns::Provenance;
use crate::error::{Error, Result};
use crate::input::Source;
use crate::json::{Node, Parser};
use crate::output::{Batch, Table};
use crate::reject::{Code, Reason};

/// The outer error stops the run; the inner one rejects the line.
pub type Applied = Result<Result<(), Refusal>>;

pub trait RecordTransform: Send + Sync {
    /// Calls `work`, which applies this to many records, so that an interpreter is entered only once.
    fn enter(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()>;

    fn apply(&self, record: Node, outlet: &mut Outlet) -> Applied;
}

pub trait BatchTransform: Send + Sync {
    fn apply(&self, batch: RecordBatch, outlet: &mut Outlet) -> Applied;
}

pub trait RecordCheck: Send + Sync {
    /// For each record, as JSON text, what is wrong with it.
    fn check(&self, records: &[String]) -> Result<Vec<Option<String>>>;
}

#[derive(Clone)]
pub enum Hook {
    Records(Arc<dyn RecordTransform>),
    Batches(Arc<dyn BatchTransform>),
    Check(Arc<dyn RecordCheck>),
}

/// Valid records from one batch of lines, waiting for their turn.
pub(super) struct Held {
    pub batch: Batch,
    pub lines: Vec<Line>,
}

pub(super) struct Transformer<'t, 'j> {
    pub entity: &'j Entity,
    pub sources: &'j [Source],
    pub outlet: &'t mut Outlet<'j>,
    pub account: &'t mut Account,
}

impl Transformer<'_, '_> {
    pub fn run(&mut self, held: Vec<Held>) -> Result<Vec<(Arc<Table>, Batch)>> {
        let mut output = Vec::new();
        for Held { batch, lines } in held {
            match (&self.entity.hook, batch) {
                (Some(Hook::Records(transform)), Batch::Lines { text, .. }) => {
                    transform.enter(&mut || self.apply_to_records(transform.as_ref(), &text, &lines))?;
                }
                (Some(Hook::Batches(transform)), Batch::Columns(columns)) => {
                    let batch = RecordBatch::try_new(self.entity.table.schema.clone(), columns)?;
                    self.apply_to_batch(transform.as_ref(), &batch, &lines, 0..lines.len())?;
                }
                _ => return Err(Error::Internal("records were held in the wrong form".into())),
            }
            output.extend(self.outlet.take(self.account)?);
        }
        Ok(output)
    }

    fn apply_to_records(&mut self, transform: &dyn RecordTransform, text: &str, lines: &[Line]) -> Result<()> {
        let arena = Bump::new();
        let mut parser = Parser::new(&arena);
        let mut start = 0;
        for (end, &line) in memchr::memchr_iter(b'\n', text.as_bytes()).zip(lines) {
            let record = &text[std::mem::replace(&mut start, end + 1)..end];
            parser.parse(record).map_err(|_| Error::Internal("a held record does not parse".into()))?;
            self.outlet.begin(false, Provenance { file: &self.sources[line.file as usize].name, line: line.number });
            match transform.apply(parser.root(), self.outlet)? {
                Ok(()) => self.commit(&[line])?,
                Err(refusal) => self.refuse(line, refusal),
            }
        }
        Ok(())
    }

    /// A failing batch is halved until the line to blame is alone.
    fn apply_to_batch(
        &mut self,
        transform: &dyn BatchTransform,
        batch: &RecordBatch,
        lines: &[Line],
        rows: Range<usize>,
    ) -> Result<()> {
        self.outlet.begin(true, Provenance::default());
        match transform.apply(batch.slice(rows.start, rows.len()), self.outlet)? {
            Ok(()) => self.commit(&lines[rows])?,
            Err(refusal) if rows.len() == 1 => self.refuse(lines[rows.start], refusal),
            Err(_) => {
                self.outlet.abort();
                let middle = rows.start.midpoint(rows.end);
                self.apply_to_batch(transform, batch, lines, rows.start..middle)?;
                self.apply_to_batch(transform, batch, lines, middle..rows.end)?;
            }
        }
        Ok(())
    }

    /// Books the lines of one call, which all come from one file.
    fn commit(&mut self, lines: &[Line]) -> Result<()> {
        let Yield { rows, rejected } = self.outlet.commit(&self.entity.name)?;
        let loaded = rows.min(lines.len());
        let set_aside = rejected.len().min(lines.len() - loaded);
        let counts = self.account.counts(lines[0].file);
        counts.loaded += loaded as u64;
        counts.rejected += set_aside as u64;
        counts.filtered += (lines.len() - loaded - set_aside) as u64;
        let is_line = matches!(self.entity.hook, Some(Hook::Records(_)));
        for (given, reason) in rejected {
            self.account.set_aside(Rejection {
                line: lines[0],
                is_line,
                reasons: vec![reason],
                given: Some(Box::new(given)),
            });
        }
        Ok(())
    }

    fn refuse(&mut self, line: Line, refusal: Refusal) {
        self.outlet.abort();
        let reasons = match refusal {
            Refusal::Misfit(reasons) => reasons,
            Refusal::Failed(message) => {
                self.account.tally.transform_failures += 1;
                vec![Reason::of_record(Code::Transform, message)]
            }
        };
        self.account.reject(line, reasons);
    }
}
