//! What became of each line of one chunk.

use super::counts::{Counts, FileCounts, add_counts};
use super::runs::{ChunkRuns, Line};
use crate::input::{Chunk, FileEnd, Span};
use crate::output::Rows;
use crate::record::Removal;
use crate::reject::{Code, Reason, cap_reasons};

/// The columns that a transform gave for a `_rejected` row of its own.
#[derive(Default)]
pub struct GivenRow {
    pub table_name: Option<String>,
    pub source_file: Option<String>,
    pub line_no: Option<u64>,
    pub raw_record: Option<String>,
}

pub struct Rejection {
    pub line: Line,
    /// False if it concerns a whole file or batch, and `line` only orders it.
    pub is_line: bool,
    pub reasons: Vec<Reason>,
    pub given: Option<Box<GivenRow>>,
}

/// A chunk's counts, and the rows that wait to be written to its side tables.
#[derive(Default)]
pub struct Verdicts {
    pub counts: Counts,
    first_file: usize,
    rejections: Vec<Rejection>,
    /// The size of the waiting rejections' messages.
    pub waiting_bytes: usize,
    pub removals: Vec<(Line, Removal)>,
    /// Only for a dataset.
    pub runs: Option<ChunkRuns>,
    /// The lines that gave no row, if their keys are wanted.
    pub unloaded: Option<Vec<Line>>,
}

impl Verdicts {
    pub fn new(chunk: &Chunk) -> Self {
        // Spans are in file order, and a file with no lines shows only in `ends`.
        let outer_spans = chunk.spans.first().into_iter().chain(chunk.spans.last());
        let files = outer_spans.map(|span| span.file as usize).chain(chunk.ends.iter().map(|end| end.file));
        let first_file = files.clone().min().unwrap_or(0);
        let end_file = files.max().map_or(0, |last| last + 1);
        let lines_before = |file: usize| chunk.spans.partition_point(|span| (span.file as usize) < file) as u64;

        let mut verdicts = Self { first_file, ..Self::default() };
        for file in first_file..end_file {
            let lines = lines_before(file + 1) - lines_before(file);
            let end = FileEnd { file, ..FileEnd::default() };
            verdicts.counts.files.push(FileCounts { lines, end, ..FileCounts::default() });
        }
        for end in &chunk.ends {
            verdicts.counts.files[end.file - first_file].end = end.clone();
            if let Some(error) = &end.error {
                let line = Line { file: end.file as u32, span: 0, number: 0 };
                let reasons = vec![Reason::unread(Code::File, error.clone())];
                verdicts.set_aside(Rejection { line, is_line: false, reasons, given: None });
            }
        }
        verdicts
    }

    #[inline]
    pub fn file_counts(&mut self, file: u32) -> &mut FileCounts {
        &mut self.counts.files[file as usize - self.first_file]
    }

    pub fn reject(&mut self, line: Line, reasons: Vec<Reason>) {
        self.file_counts(line.file).rejected += 1;
        self.set_aside(Rejection { line, is_line: true, reasons, given: None });
        self.note_unloaded(line);
    }

    pub fn note_unloaded(&mut self, line: Line) {
        self.unloaded.iter_mut().for_each(|lines| lines.push(line));
    }

    /// Adds a `_rejected` row without counting a line.
    pub fn set_aside(&mut self, mut rejection: Rejection) {
        cap_reasons(&mut rejection.reasons);
        self.waiting_bytes += rejection.reasons.iter().map(|reason| reason.message.len()).sum::<usize>();
        if let Some(runs) = self.runs.as_mut().filter(|_| rejection.is_line) {
            runs.note_rejection(rejection.line);
        }
        self.rejections.push(rejection);
    }

    /// Adds the undeclared fields and the converted values that these rows have counted.
    pub fn count_fields(&mut self, rows: &mut Rows) {
        let table = rows.table.clone();
        let Some(builder) = rows.builder() else {
            return;
        };
        let in_table = |pointer| (table.name.clone(), pointer);
        self.counts.add_undeclared(builder.take_undeclared().map(|(pointer, found)| (in_table(pointer), found)));
        add_counts(&mut self.counts.converted, builder.take_converted().map(|(pointer, n)| (in_table(pointer), n)));
    }

    /// Leaves out the lines and files after those that have been `judged`, since enough rows have loaded.
    pub fn end_after(&mut self, judged: &[Span]) {
        let Some(last) = judged.last() else {
            return;
        };
        self.counts.files.truncate(last.file as usize - self.first_file + 1);
        self.file_counts(last.file).lines = judged.iter().filter(|span| span.file == last.file).count() as u64;
        self.rejections.retain(|rejection| rejection.line.file <= last.file);
    }

    /// The waiting rejections up to `last_file`, in input order. Removals from those lines are dropped,
    /// since the lines are set aside whole.
    pub fn take_rejections(&mut self, last_file: u32) -> Vec<Rejection> {
        self.rejections.sort_by_key(|rejection| rejection.line);
        let count = self.rejections.partition_point(|rejection| rejection.line.file <= last_file);
        let later = self.rejections.split_off(count);
        let taken = std::mem::replace(&mut self.rejections, later);
        let is_rejected = |line: &Line| {
            taken.binary_search_by_key(line, |rejection| rejection.line).is_ok_and(|at| taken[at].given.is_none())
        };
        self.removals.retain(|(line, _)| !is_rejected(line));
        self.waiting_bytes = 0;
        taken
    }

    /// Adds a rejection to the causes. Call in input order.
    pub fn count_causes(&mut self, entity: usize, rejection: Rejection, text: Option<&str>) {
        // A line's reasons come from one check after another, so those with one code are together.
        let codes = rejection.reasons.chunk_by(|a, b| a.code == b.code).map(|alike| (alike[0].code.name().into(), 1));
        add_counts(&mut self.counts.reason_counts, codes);
        let place = (rejection.line.file as usize, rejection.is_line.then_some(rejection.line.number));
        self.counts.causes.add(entity, place, text, rejection.reasons);
    }
}
