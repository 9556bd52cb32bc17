//! Which runs of a table's rows came from which file. A dataset keeps them, so that it can take a file's rows out.

use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::columns::Provenance;
use crate::input::{Source, Span};

/// Where one run ends and the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunBreaks {
    Files,
    /// Also at each rejected line. If it loads later, a merge can then tell which rows came before it.
    Rejections,
    Lines,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub file: u32,
    /// That of its first row.
    pub line: u64,
    pub rows: u64,
}

/// By table, in row order.
pub type Runs = IndexMap<String, Vec<Run>, RandomState>;

/// A line's place: its span's index in the chunk, its source and its number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub file: u32,
    pub span: u32,
    pub number: u64,
}

impl Line {
    #[inline]
    pub fn of(index: usize, span: &Span) -> Self {
        Self { file: span.file, span: index as u32, number: span.line }
    }
}

#[inline]
pub(super) fn provenance(sources: &[Source], line: Line) -> Provenance<'_> {
    let source = &sources[line.file as usize];
    Provenance { file: &source.name, line: line.number, partition: &source.partition }
}

/// The runs of one chunk.
pub(super) struct ChunkRuns {
    breaks: RunBreaks,
    /// Spans, if runs break at them.
    rejected: BTreeSet<u32>,
    /// Each table's runs, and the span of its last row.
    tables: IndexMap<String, (Vec<Run>, u32), RandomState>,
}

impl ChunkRuns {
    pub fn new(breaks: RunBreaks) -> Self {
        Self { breaks, rejected: BTreeSet::new(), tables: IndexMap::default() }
    }

    pub fn note_rejection(&mut self, line: Line) {
        if self.breaks == RunBreaks::Rejections {
            self.rejected.insert(line.span);
        }
    }

    /// Each line comes with the number of its rows. The rejections before it must have been noted.
    pub fn add(&mut self, table: &str, lines: impl IntoIterator<Item = (Line, u64)>) {
        self.add_with(self.breaks, table, lines);
    }

    pub fn add_to_side_table(&mut self, table: &str, lines: impl IntoIterator<Item = (Line, u64)>) {
        self.add_with(RunBreaks::Files, table, lines);
    }

    fn add_with(&mut self, breaks: RunBreaks, table: &str, lines: impl IntoIterator<Item = (Line, u64)>) {
        let index = self.tables.get_index_of(table);
        let index = index.unwrap_or_else(|| self.tables.insert_full(table.to_owned(), (Vec::new(), 0)).0);
        let (runs, last_span) = &mut self.tables[index];
        for (line, rows) in lines.into_iter().filter(|(_, rows)| *rows > 0) {
            let goes_on = match breaks {
                RunBreaks::Files => true,
                RunBreaks::Rejections => self.rejected.range(*last_span..line.span).next().is_none(),
                RunBreaks::Lines => *last_span == line.span,
            };
            match runs.last_mut() {
                Some(run) if run.file == line.file && goes_on => run.rows += rows,
                _ => runs.push(Run { file: line.file, line: line.number, rows }),
            }
            *last_span = line.span;
        }
    }

    pub fn finish(self) -> Runs {
        self.tables.into_iter().map(|(table, (runs, _))| (table, runs)).collect()
    }
}

/// Joins the runs that only the end of a chunk divided.
pub(super) fn join_by_file(runs: &mut Vec<Run>) {
    runs.dedup_by(|later, earlier| {
        let is_same_file = later.file == earlier.file;
        earlier.rows += if is_same_file { later.rows } else { 0 };
        is_same_file
    });
}
