//! Runs the user's transforms over a chunk's valid records, on the calling thread.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};

use super::hooks::{BatchTransform, RecordTransform, Transform};
use super::job::Entity;
use super::runs::{Line, provenance};
use super::transform_output::{CallOutput, TransformError, TransformOutput};
use super::verdicts::{Rejection, Verdicts};
use crate::error::{Error, Result};
use crate::input::Source;
use crate::json::HeldRecords;
use crate::output::{Batch, Table};
use crate::reject::{Code, OWN_ROW, Reason, WHOLE_LINE};

/// Valid records from one batch of lines, waiting for the calling thread.
pub(super) struct PendingBatch {
    pub input: Input,
    pub lines: Vec<Line>,
}

pub(super) enum Input {
    Records(HeldRecords),
    /// With the doubles that stand for longer numbers, each after its row.
    Columns(Vec<ArrayRef>, Vec<(usize, f64)>),
}

pub(super) struct Transformer<'t, 'j> {
    pub entity: &'j Entity,
    pub sources: &'j [Source],
    pub output: &'t mut TransformOutput<'j>,
    pub verdicts: &'t mut Verdicts,
}

impl Transformer<'_, '_> {
    pub fn run(&mut self, pending: Vec<PendingBatch>) -> Result<Vec<(Arc<Table>, Batch)>> {
        let mut batches = Vec::new();
        for PendingBatch { input, lines } in pending {
            match (&self.entity.transform, input) {
                (Some(Transform::Records(transform)), Input::Records(records)) => {
                    transform.enter(&mut || self.apply_to_records(transform.as_ref(), &records, &lines))?;
                }
                (Some(Transform::Batches(transform)), Input::Columns(columns, rounded)) => {
                    let batch = RecordBatch::try_new(self.entity.table.schema.clone(), columns)?;
                    self.apply_to_batch(transform.as_ref(), &batch, &lines, &rounded, 0..lines.len())?;
                }
                _ => return Err(Error::Internal("records were held in the wrong form".into())),
            }
            batches.extend(self.output.take(self.verdicts)?);
        }
        Ok(batches)
    }

    fn apply_to_records(
        &mut self,
        transform: &dyn RecordTransform,
        records: &HeldRecords,
        lines: &[Line],
    ) -> Result<()> {
        let mut lines = lines.iter();
        records.try_for_each(|record| {
            let line = *lines.next().ok_or_else(|| Error::Internal("a held record has no line".into()))?;
            self.output.begin_record(provenance(self.sources, line));
            match transform.apply(record, self.output)? {
                Ok(()) => self.commit(&[line])?,
                Err(error) => self.reject(line, error),
            }
            Ok(())
        })
    }

    /// A failing batch is halved until the line to blame is alone.
    fn apply_to_batch(
        &mut self,
        transform: &dyn BatchTransform,
        batch: &RecordBatch,
        lines: &[Line],
        rounded: &[(usize, f64)],
        rows: Range<usize>,
    ) -> Result<()> {
        let [first, end] = [rows.start, rows.end].map(|bound| rounded.partition_point(|(row, _)| *row < bound));
        let from = provenance(self.sources, Line { number: 0, ..lines[rows.start] });
        self.output.begin_batch(from, rounded[first..end].iter().map(|(_, double)| *double));
        match transform.apply(batch.slice(rows.start, rows.len()), self.output)? {
            Ok(()) => self.commit(&lines[rows])?,
            Err(error) if rows.len() == 1 => self.reject(lines[rows.start], error),
            Err(_) => {
                self.output.abort();
                let middle = rows.start.midpoint(rows.end);
                self.apply_to_batch(transform, batch, lines, rounded, rows.start..middle)?;
                self.apply_to_batch(transform, batch, lines, rounded, middle..rows.end)?;
            }
        }
        Ok(())
    }

    /// Counts the lines of one call, which all come from one file.
    fn commit(&mut self, lines: &[Line]) -> Result<()> {
        let CallOutput { rows, gave_rows, rejected } =
            self.output.commit(&self.entity.name, lines[0], self.verdicts.runs.as_mut())?;
        // Rows do not say which line they came from, so the rejections count first.
        let set_aside = rejected.len().min(lines.len());
        let loaded = rows.min(lines.len() - set_aside);
        let counts = self.verdicts.file_counts(lines[0].file);
        counts.loaded += loaded as u64;
        counts.rejected += set_aside as u64;
        counts.filtered += (lines.len() - loaded - set_aside) as u64;
        let is_line = matches!(self.entity.transform, Some(Transform::Records(_)));
        if is_line && !gave_rows {
            self.verdicts.note_unloaded(lines[0]);
        }
        let is_all_of_line = is_line && !gave_rows && rejected.len() == 1;
        for (given, mut reason) in rejected {
            let is_as_it_came = given.line_no.is_none() && given.raw_record.is_none() && given.source_file.is_none();
            reason.keyword = Some(if is_all_of_line && is_as_it_came { WHOLE_LINE } else { OWN_ROW });
            self.verdicts.set_aside(Rejection {
                line: lines[0],
                is_line,
                reasons: vec![reason],
                given: Some(Box::new(given)),
            });
        }
        Ok(())
    }

    fn reject(&mut self, line: Line, error: TransformError) {
        self.output.abort();
        let reasons = match error {
            TransformError::Misfit(reasons) => reasons,
            TransformError::Failed(message) => {
                self.verdicts.counts.transform_failures += 1;
                vec![Reason::of_record(Code::Transform, message)]
            }
        };
        self.verdicts.reject(line, reasons);
    }
}
