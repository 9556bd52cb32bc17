//! A worker's part in a load: from a chunk of lines to encoded rows, in batches that stay in cache.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, Int64Array, StringArray, UInt32Array};
use bumpalo::Bump;

use super::counts::{Counts, add_counts};
use super::hooks::Hook;
use super::job::{Entity, Job};
use super::schedule::WorkerContext;
use super::transform::{PendingBatch, Transformer};
use super::transform_output::TransformOutput;
use super::verdicts::{Line, Verdicts};
use crate::columns::Provenance;
use crate::error::Result;
use crate::input::{Chunk, Source, Span};
use crate::output::{Batch, Encoders, Encoding, Rows, Table, TableChunk};
use crate::record::{Checker, KeySet, Verdict, Workspace, shown_text};
use crate::reject::{ERRORS, PRUNED, REJECTED, RejectedRow, RejectedTables};

/// Bounds the nulls that a batch of sparse rows is padded with.
const MAX_BATCH_CELLS: usize = 2 << 20;
/// Error text can be far longer than the lines it is about.
const MAX_WAITING_ERROR_BYTES: usize = 4 << 20;

/// What the workers of one load share.
pub(super) struct Load<'j> {
    pub job: &'j Job,
    pub sources: &'j [Source],
    pub duplicates: &'j [KeySet],
    pub encoding: Encoding,
    /// If not, rows are built for their verdicts alone.
    pub keep_rows: bool,
    /// Only ever locked by the calling thread.
    pub transform_output: Mutex<TransformOutput<'j>>,
}

struct Loader<'e, 'j> {
    load: &'e Load<'j>,
    arena: Bump,
    /// For the entity of the last chunk.
    current: Option<(usize, Checker<'j>, Option<Rows>)>,
}

/// The ranges of spans that make up a chunk's batches.
pub(super) fn batches(spans: &[Span], columns: usize, by_file: bool) -> impl Iterator<Item = Range<usize>> {
    // Each column has a fixed cost for each batch, so wide tables need larger ones. The least
    // keeps a text column under 512 KiB, past which the allocator rounds it up to 1 MiB.
    let ideal = (columns * (16 << 10)).clamp(384 << 10, 2 << 20) as u32;
    let rows = (MAX_BATCH_CELLS / columns.max(64)).max(1);
    // Batches of one size leave no scrap at the end.
    let total = spans.last().map_or(0, |last| last.end);
    let bytes = total / ((total + ideal / 2) / ideal).max(1) + 1;
    let mut start = 0;
    std::iter::from_fn(move || {
        let (first, rest) = spans.get(start..)?.split_first()?;
        let fits = |span: &Span| span.start - first.start < bytes && (!by_file || span.file == first.file);
        let batch = start..start + 1 + rest[..rest.len().min(rows - 1)].partition_point(fits);
        start = batch.end;
        Some(batch)
    })
}

impl<'e, 'j> Loader<'e, 'j> {
    fn load(&mut self, chunk: &Chunk, context: &mut WorkerContext<'_, 'e>) -> Result<(Counts, Vec<TableChunk>)> {
        let load = self.load;
        let entity = &load.job.entities[chunk.entity];
        self.current.take_if(|(index, ..)| *index != chunk.entity);
        let (_, checker, rows) = self.current.get_or_insert_with(|| {
            (chunk.entity, Checker::new(&entity.rules, load.duplicates.get(chunk.entity)), load.rows_for(entity))
        });
        let is_transformed = matches!(entity.hook, Some(Hook::Records(_) | Hook::Batches(_)));
        let wants_lines = is_transformed || chunk.kept.is_some();
        let mut out =
            ChunkOutput { load, chunk, verdicts: Verdicts::new(chunk), encoders: Encoders::new(load.encoding) };
        let mut pending = Vec::new();
        for batch in batches(&chunk.spans, entity.table.leaves, matches!(entity.hook, Some(Hook::Batches(_)))) {
            context.signals.check()?;
            self.arena.reset();
            let mut space = Workspace::new(&self.arena, false);
            let mut lines = Vec::new();
            for (index, span) in batch.clone().zip(&chunk.spans[batch.clone()]) {
                let line = Line::of(index, span);
                let verdict = match (checker.judge(&mut space, chunk.bytes(span), span), rows.as_mut()) {
                    (Verdict::Valid(record), Some(rows)) => rows
                        .add(record, Provenance { file: &load.sources[span.file as usize].name, line: span.line })
                        .map(|()| true),
                    (Verdict::Valid(_), None) => Ok(true),
                    (Verdict::Filtered, _) => Ok(false),
                    (Verdict::Rejected(reasons), _) => Err(reasons),
                    (Verdict::Blank, _) => {
                        out.verdicts.file_counts(span.file).blank += 1;
                        continue;
                    }
                };
                match verdict {
                    Ok(is_kept) => {
                        let counts = out.verdicts.file_counts(span.file);
                        counts.filtered += u64::from(!is_kept);
                        counts.loaded += u64::from(is_kept && !is_transformed);
                        if is_kept && wants_lines {
                            lines.push(line);
                        }
                        space.for_each_removal(|removal| out.verdicts.removals.push((line, removal)));
                    }
                    Err(reasons) => {
                        // Rejecting can be slow, as when a pattern backtracks.
                        context.signals.check()?;
                        out.verdicts.reject(line, reasons);
                        if !is_transformed && out.verdicts.waiting_bytes > MAX_WAITING_ERROR_BYTES {
                            out.write_side_tables(span.file)?;
                        }
                    }
                }
            }
            match rows {
                Some(rows) if is_transformed => pending.extend(rows.take()?.map(|batch| PendingBatch { batch, lines })),
                Some(rows) if load.keep_rows => out.write_rows(rows, &lines)?,
                Some(rows) => rows.truncate(0),
                None => {}
            }
            if !is_transformed {
                out.write_side_tables(chunk.spans[batch.end - 1].file)?;
            }
        }
        if let Some(rows) = rows {
            out.verdicts.count_undeclared(rows);
        }
        if !pending.is_empty() {
            out.transform(entity, pending, context)?;
        }
        out.finish()
    }
}

impl Load<'_> {
    pub fn worker<'e>(&'e self) -> impl FnMut(&Chunk, &mut WorkerContext<'_, 'e>) -> Result<(Counts, Vec<TableChunk>)> {
        let mut loader = Loader { load: self, arena: Bump::new(), current: None };
        move |chunk, context| loader.load(chunk, context)
    }

    fn rows_for(&self, entity: &Entity) -> Option<Rows> {
        match entity.hook {
            Some(Hook::Records(_)) => Some(Rows::new(Table::of_lines(&entity.name), false)),
            _ if entity.table.is_lines() && matches!(self.encoding, Encoding::Arrow) => None,
            _ => Some(Rows::new(entity.table.clone(), false)),
        }
    }
}

struct ChunkOutput<'c, 'e, 'j> {
    load: &'e Load<'j>,
    chunk: &'c Chunk,
    verdicts: Verdicts,
    encoders: Encoders,
}

impl<'e, 'j> ChunkOutput<'_, 'e, 'j> {
    fn write_rows(&mut self, rows: &mut Rows, lines: &[Line]) -> Result<()> {
        match rows.take()? {
            Some(Batch::Columns(columns)) => {
                self.write_columns(&rows.table, [self.kept_columns(lines.iter())?, columns].concat())
            }
            Some(text) => self.encoders.write(&rows.table, text),
            None => Ok(()),
        }
    }

    fn write_columns(&mut self, table: &Arc<Table>, columns: Vec<ArrayRef>) -> Result<()> {
        self.encoders.write(table, Batch::Columns(columns))
    }

    /// The pass-through columns of a table source, for these lines.
    fn kept_columns<'l>(&self, lines: impl Iterator<Item = &'l Line>) -> Result<Vec<ArrayRef>> {
        let Some(kept) = &self.chunk.kept else {
            return Ok(Vec::new());
        };
        Ok(arrow_select::take::take_arrays(
            kept.columns(),
            &UInt32Array::from_iter_values(lines.map(|line| line.span)),
            None,
        )?)
    }

    fn transform(
        &mut self,
        entity: &'j Entity,
        pending: Vec<PendingBatch>,
        context: &mut WorkerContext<'_, 'e>,
    ) -> Result<()> {
        let load = self.load;
        let mut verdicts = std::mem::take(&mut self.verdicts);
        let (verdicts, batches) = context.on_calling_thread(move || {
            let mut output = load.transform_output.lock().unwrap_or_else(PoisonError::into_inner);
            let mut transformer =
                Transformer { entity, sources: load.sources, output: &mut output, verdicts: &mut verdicts };
            let batches = transformer.run(pending)?;
            Ok((verdicts, batches))
        })?;
        self.verdicts = verdicts;
        for (table, batch) in batches {
            self.encoders.write(&table, batch)?;
        }
        Ok(())
    }

    /// Writes the waiting rejections, up to those of `last_file`, and the waiting removals.
    fn write_side_tables(&mut self, last_file: u32) -> Result<()> {
        let (chunk, Load { job, sources, .. }) = (self.chunk, self.load);
        let entity = job.entities[chunk.entity].name.as_str();
        let mut rejections = self.verdicts.take_rejections(last_file).into_iter().peekable();
        while rejections.peek().is_some() {
            let mut tables = RejectedTables::default();
            while let Some(mut rejection) = rejections.next_if(|_| tables.size() < MAX_WAITING_ERROR_BYTES) {
                let span = chunk.spans.get(rejection.line.span as usize).filter(|_| rejection.is_line);
                let (text, raw) = span.map(|span| shown_text(chunk.bytes(span), span, &rejection.reasons)).unzip();
                let given = rejection.given.take().map(|given| *given).unwrap_or_default();
                let row = RejectedRow {
                    table_name: given.table_name.as_deref().unwrap_or(entity),
                    source_file: given.source_file.as_deref().unwrap_or(&sources[rejection.line.file as usize].name),
                    line_no: given.line_no.or(span.map(|span| span.line)),
                    raw_record: given.raw_record.as_deref().or(text.as_deref()),
                    raw: raw.flatten(),
                };
                tables.push(row, &rejection.reasons);
                self.verdicts.count_causes(chunk.entity, rejection, row.raw_record);
            }
            for (name, batch) in [REJECTED, ERRORS].into_iter().zip(tables.finish()?) {
                self.write_columns(&job.tables.by_name[name], batch.columns().to_vec())?;
            }
        }
        let removals = std::mem::take(&mut self.verdicts.removals);
        if removals.is_empty() {
            return Ok(());
        }
        let lines = || removals.iter().map(|(line, _)| line);
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(lines().map(|_| entity))),
            Arc::new(StringArray::from_iter_values(lines().map(|line| &sources[line.file as usize].name))),
            Arc::new(Int64Array::from_iter_values(lines().map(|line| line.number as i64))),
        ];
        columns.extend(self.kept_columns(lines())?);
        columns.push(Arc::new(StringArray::from_iter_values(removals.iter().map(|(_, removal)| &removal.path))));
        columns.push(Arc::new(StringArray::from_iter_values(removals.iter().map(|(_, removal)| &removal.value))));
        self.write_columns(&job.tables.by_name[PRUNED], columns)
    }

    fn finish(mut self) -> Result<(Counts, Vec<TableChunk>)> {
        self.write_side_tables(u32::MAX)?;
        let (mut counts, table_chunks) = (self.verdicts.counts, self.encoders.finish()?);
        add_counts(
            &mut counts.row_counts,
            table_chunks.iter().map(|table_chunk| (table_chunk.table.name.clone(), table_chunk.rows)),
        );
        Ok((counts, table_chunks))
    }
}
