//! Where a chunk's rows, rejections and removals go: through a transform if there is one, to the encoders and the sink.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, Int64Array, StringArray, UInt32Array};
use bumpalo::Bump;

use super::counts::{Counts, add_counts};
use super::drive::WorkerContext;
use super::job::Job;
use super::runs::{ChunkRuns, Line, RunBreaks};
use super::transform::{Input, PendingBatch, Transformer};
use super::transform_output::TransformOutput;
use super::verdicts::Verdicts;
use crate::columns::{TableBuilder, not_a_row};
use crate::error::Result;
use crate::input::{Chunk, Source};
use crate::json::{HeldRecords, Kind, Node, is_rounded};
use crate::output::{Batch, Codec, Encoders, Encoding, Rows, Table, TableChunk, bytes_in_memory};
use crate::record::{Checker, Duplicates, Workspace, push_as_it_came, shown_text};
use crate::reject::{ERRORS, PRUNED, REJECTED, Reason, RejectedRow, RejectedTables};

/// Error text can be far longer than the lines it is about.
const MAX_WAITING_ERROR_BYTES: usize = 4 << 20;
/// The messages of a few hundred rejections.
const CACHED_ERROR_BYTES: usize = 16 << 10;
/// Sparse rows and errors can make a chunk's output far larger than the chunk. Past this, it is passed on in pieces.
const MAX_OUTPUT_BYTES: usize = 32 << 20;
/// While a worker waits with part of its chunk, the calling thread may have nothing to transform.
const MAX_PENDING_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Destination<'j> {
    /// Without `keep_rows`, rows are built for their verdicts alone.
    Memory { keep_rows: bool, keeps_all: bool },
    /// With no codec, the sink does the encoding. Only a dataset wants runs.
    Files { directory: &'j Path, codec: Option<Codec>, run_breaks: Option<RunBreaks> },
}

/// What the workers of one load share.
pub(super) struct Load<'j> {
    pub job: &'j Job,
    pub sources: &'j [Source],
    pub duplicates: &'j [Duplicates],
    pub destination: Destination<'j>,
    /// Only ever locked by the calling thread.
    pub transform_output: Mutex<TransformOutput<'j>>,
}

pub(super) type Context<'t, 's, 'e> = WorkerContext<'t, 's, 'e, Vec<TableChunk>>;

pub(super) struct ChunkOutput<'c, 'e, 'j> {
    load: &'e Load<'j>,
    chunk: &'c Chunk,
    pub verdicts: Verdicts,
    /// The lines of the rows in the current batch, if they are wanted.
    lines: Vec<Line>,
    wants_lines: bool,
    is_transformed: bool,
    /// The current batch, for a transform of records.
    records: HeldRecords,
    /// The current batch's rounded numbers, if they matter: each one's row, and its double.
    rounded: Vec<(usize, f64)>,
    pending: Vec<PendingBatch>,
    pending_bytes: usize,
    encoders: Encoders,
}

impl<'c, 'e, 'j> ChunkOutput<'c, 'e, 'j> {
    pub fn new(load: &'e Load<'j>, chunk: &'c Chunk) -> Self {
        let (encoding, run_breaks) = match load.destination {
            Destination::Memory { .. } => (Encoding::Arrow, None),
            Destination::Files { codec, run_breaks, .. } => (Encoding::Files(codec), run_breaks),
        };
        let entity = &load.job.entities[chunk.entity];
        let mut verdicts = Verdicts::new(chunk);
        verdicts.runs = run_breaks.map(ChunkRuns::new);
        verdicts.unloaded = (run_breaks.is_some() && entity.rules.unique_key.is_some()).then(Vec::new);
        let breaks_within_files = run_breaks.is_some_and(|breaks| breaks != RunBreaks::Files);
        Self {
            load,
            chunk,
            verdicts,
            lines: Vec::new(),
            wants_lines: entity.is_transformed()
                || entity.copy.is_some()
                || chunk.kept.is_some()
                || breaks_within_files,
            is_transformed: entity.is_transformed(),
            records: HeldRecords::default(),
            rounded: Vec::new(),
            pending: Vec::new(),
            pending_bytes: 0,
            encoders: Encoders::new(encoding),
        }
    }

    /// Counts a line that has become a row.
    #[inline]
    pub fn keep(&mut self, line: Line) {
        self.verdicts.file_counts(line.file).loaded += u64::from(!self.is_transformed);
        if self.wants_lines {
            self.lines.push(line);
        }
    }

    /// As `keep`, for a line that is on a tape.
    #[inline]
    pub fn keep_with_numbers(&mut self, line: Line, record: Node) {
        if self.load.job.entities[self.chunk.entity].tracks_rounding {
            let rounded = record.descendants().filter(|value| is_rounded(*value));
            self.rounded.extend(rounded.map(|number| (self.lines.len(), number.as_float())));
        }
        self.keep(line);
    }

    /// Counts a valid record of an entity whose records are not built into rows.
    #[inline]
    pub fn keep_record(&mut self, line: Line, record: Node) -> Result<(), Vec<Reason>> {
        if self.is_transformed {
            if record.kind() != Kind::Object {
                return Err(vec![not_a_row(record)]);
            }
            self.records.push(record);
        }
        self.keep(line);
        Ok(())
    }

    #[inline]
    pub fn has_many_errors(&self) -> bool {
        self.verdicts.waiting_bytes > MAX_WAITING_ERROR_BYTES
    }

    /// Writes rejections while they are still in cache, if there are enough to be worth a batch.
    pub fn end_block(&mut self, file: u32) -> Result<()> {
        if !self.is_transformed && self.verdicts.waiting_bytes > CACHED_ERROR_BYTES {
            self.write_side_tables(file)?;
        }
        Ok(())
    }

    /// Passes on the rows so far, the last of which came from `file`.
    pub fn end_batch(&mut self, rows: Option<&mut Rows>, file: u32, context: &mut Context<'_, '_, 'e>) -> Result<()> {
        let lines = std::mem::take(&mut self.lines);
        let copy = self.load.job.entities[self.chunk.entity].copy.as_ref();
        if let Some(table) = copy.filter(|_| !lines.is_empty()) {
            self.copy_lines(table, &lines)?;
        }
        let drops_rows =
            copy.is_some() || matches!(self.load.destination, Destination::Memory { keep_rows: false, .. });
        match rows {
            Some(rows) if self.is_transformed => {
                if let Some(Batch::Columns(columns)) = rows.take()? {
                    self.pending_bytes += bytes_in_memory(&columns);
                    self.pending.push(PendingBatch {
                        input: Input::Columns(columns, std::mem::take(&mut self.rounded)),
                        lines,
                    });
                }
            }
            Some(rows) if drops_rows => rows.builder().into_iter().for_each(TableBuilder::discard),
            Some(rows) => self.write_rows(rows, &lines)?,
            None if self.is_transformed && !lines.is_empty() => {
                self.pending_bytes += self.records.bytes_in_memory();
                self.pending.push(PendingBatch { input: Input::Records(self.records.take()), lines });
            }
            None => {}
        }
        if self.has_many_errors() || self.pending_bytes > MAX_PENDING_BYTES {
            self.transform(false, context)?;
        }
        // A transform may yet reject earlier lines.
        if self.pending.is_empty() {
            self.write_side_tables(file)?;
        }
        if self.encoders.bytes_in_memory() > MAX_OUTPUT_BYTES {
            self.emit(context)?;
            context.wait_for_room()?;
        }
        Ok(())
    }

    pub fn finish(mut self, checker: &mut Checker, context: &mut Context<'_, '_, 'e>) -> Result<Counts> {
        self.transform(true, context)?;
        self.write_side_tables(u32::MAX)?;
        self.emit(context)?;
        self.finish_runs();
        self.find_unloaded_keys(checker);
        Ok(self.verdicts.counts)
    }

    fn finish_runs(&mut self) {
        let Some(mut runs) = self.verdicts.runs.take() else {
            return;
        };
        if !self.wants_lines {
            // Each line that loaded is one row, so the counts say it all.
            let spans = &self.chunk.spans;
            let loaded = self.verdicts.counts.files.iter().filter(|file| file.loaded > 0).map(|file| {
                let first = spans.partition_point(|span| (span.file as usize) < file.end.file);
                (Line::of(first, &spans[first]), file.loaded)
            });
            runs.add(&self.load.job.entities[self.chunk.entity].name, loaded);
        }
        self.verdicts.counts.runs = runs.finish();
    }

    fn find_unloaded_keys(&mut self, checker: &mut Checker) {
        let arena = Bump::new();
        let mut space = Workspace::new(&arena, self.load.job.input.syntax);
        for line in self.verdicts.unloaded.take().unwrap_or_default() {
            let span = &self.chunk.spans[line.span as usize];
            let key = checker.key(&mut space, self.chunk.bytes(span), span);
            self.verdicts.counts.unloaded_keys.extend(key.map(|key| (line.file as usize, key)));
        }
    }

    fn emit(&mut self, context: &Context) -> Result<()> {
        let mut table_chunks = self.encoders.finish()?;
        let rows = table_chunks.iter().map(|table_chunk| (table_chunk.table.name.clone(), table_chunk.rows));
        add_counts(&mut self.verdicts.counts.row_counts, rows);
        let bytes = |table_chunks: &[TableChunk]| table_chunks.iter().map(TableChunk::bytes_in_memory).sum();
        match self.load.destination {
            Destination::Memory { keeps_all: true, .. } => return context.emit(table_chunks, 0),
            Destination::Files { directory, .. } if context.is_backed_up(bytes(&table_chunks)) => {
                table_chunks = table_chunks.into_iter().map(|each| each.spill(directory)).collect::<Result<_>>()?;
            }
            _ => {}
        }
        let bytes = bytes(&table_chunks);
        context.emit(table_chunks, bytes)
    }

    fn write_rows(&mut self, rows: &mut Rows, lines: &[Line]) -> Result<()> {
        if let Some(runs) = &mut self.verdicts.runs {
            runs.add(&rows.table.name, lines.iter().map(|line| (*line, 1)));
        }
        match rows.take()? {
            Some(Batch::Columns(columns)) => {
                let columns = [self.kept_columns(lines.iter())?, columns].concat();
                self.write_columns(&rows.table, rows.table.arranged(columns))
            }
            Some(text) => self.encoders.write(&rows.table, text),
            None => Ok(()),
        }
    }

    fn copy_lines(&mut self, table: &Arc<Table>, lines: &[Line]) -> Result<()> {
        let records = lines.iter().map(|line| self.chunk.bytes(&self.chunk.spans[line.span as usize]));
        let mut text = Vec::with_capacity(records.clone().map(|record| record.len() + 1).sum());
        records.for_each(|record| push_as_it_came(record, &mut text));
        self.encoders.write(table, Batch::Lines { text, rows: lines.len() })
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

    fn transform(&mut self, is_last: bool, context: &mut Context<'_, '_, 'e>) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let (load, pending) = (self.load, std::mem::take(&mut self.pending));
        let entity = &load.job.entities[self.chunk.entity];
        self.pending_bytes = 0;
        let mut verdicts = std::mem::take(&mut self.verdicts);
        let (verdicts, batches) = context.on_calling_thread(is_last, move || {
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
            let (mut tables, mut error_counts) = (RejectedTables::default(), Vec::new());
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
                error_counts.push((rejection.line, tables.push(row, &rejection.reasons)));
                self.verdicts.count_causes(chunk.entity, rejection, row.raw_record);
            }
            if let Some(runs) = &mut self.verdicts.runs {
                runs.add_to_side_table(REJECTED, error_counts.iter().map(|(line, _)| (*line, 1)));
                runs.add_to_side_table(ERRORS, error_counts);
            }
            let is_for_parquet = matches!(self.load.destination, Destination::Files { .. });
            for (name, columns) in [REJECTED, ERRORS].into_iter().zip(tables.finish(is_for_parquet)?) {
                self.write_columns(&job.tables.by_name[name], columns)?;
            }
        }
        let removals = std::mem::take(&mut self.verdicts.removals);
        if removals.is_empty() {
            return Ok(());
        }
        let lines = || removals.iter().map(|(line, _)| line);
        if let Some(runs) = &mut self.verdicts.runs {
            runs.add_to_side_table(PRUNED, lines().map(|line| (*line, 1)));
        }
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
}
