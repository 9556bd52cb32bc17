//! A job's options, as given.

use std::num::NonZero;

use arrow_schema::SchemaRef;
use indexmap::IndexMap;

use crate::columns::UndeclaredFields;
use crate::error::{Error, Result};
use crate::input::{Framing, ReadOptions, encoding_for};
use crate::json::Syntax;
use crate::output::LineCodec;
use crate::record::DEFAULT_MAX_LINE_BYTES;
use crate::schema::{Conversions, Profiling};

/// Offsets in a chunk, and in an Arrow string column, have 32 bits.
const LARGEST_LINE_LIMIT: usize = 1 << 30;
const LARGEST_CHUNK: usize = 1 << 28;
const MOST_THREADS: usize = 1024;
/// With a limit on rows, a chunk has room for that many lines of a usual length, and is never tiny.
const USUAL_LINE_BYTES: u64 = 256;
const LEAST_CHUNK: u64 = 64 << 10;

#[derive(Clone)]
pub struct InputOptions {
    pub encoding: Option<String>,
    pub framing: Framing,
    pub syntax: Syntax,
    pub max_line_bytes: usize,
    pub threads: Option<usize>,
    /// By default it suits the output.
    pub chunk_bytes: Option<usize>,
    pub max_rows: Option<u64>,
}

impl Default for InputOptions {
    fn default() -> Self {
        Self {
            encoding: None,
            framing: Framing::Auto,
            syntax: Syntax::Python,
            max_line_bytes: DEFAULT_MAX_LINE_BYTES,
            threads: None,
            chunk_bytes: None,
            max_rows: None,
        }
    }
}

impl InputOptions {
    pub(super) fn resolve(&self, default_chunk_bytes: usize) -> Result<ReadOptions> {
        let within = |name: &str, value: usize, most: usize| match (1..=most).contains(&value) {
            true => Ok(value),
            false => Err(Error::Usage(format!("{name} must be between 1 and {most}, not {value}"))),
        };
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = within("threads", self.threads.unwrap_or_else(cores), MOST_THREADS)?;
        let enough = self.max_rows.map_or(u64::MAX, |rows| rows.saturating_mul(USUAL_LINE_BYTES).max(LEAST_CHUNK));
        let default_chunk_bytes = enough.min(default_chunk_bytes as u64) as usize;
        Ok(ReadOptions {
            framing: self.framing,
            syntax: self.syntax,
            encoding: self.encoding.as_deref().map(encoding_for).transpose()?,
            max_line_bytes: within("max_line_bytes", self.max_line_bytes, LARGEST_LINE_LIMIT)?,
            chunk_bytes: within("chunk_bytes", self.chunk_bytes.unwrap_or(default_chunk_bytes), LARGEST_CHUNK)?,
            hashing: None,
            threads: if self.max_rows.is_some() { 1 } else { threads },
            max_rows: self.max_rows,
        })
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub input: InputOptions,
    pub loose_keys: bool,
    pub conversions: Conversions,
    /// Names and pointers. With none, all the columns are built.
    pub columns: Vec<String>,
    /// By table, the columns that `key=value` folders fill.
    pub partitions: IndexMap<String, SchemaRef>,
    /// With this, the valid lines are written as they came, and their columns only give the verdict.
    pub copies_lines: Option<LineCodec>,
    pub undeclared_fields: UndeclaredFields,
    pub prune: Vec<String>,
    pub prune_invalid: bool,
    pub provenance: bool,
    /// The schema is one that confirms a guess, so a record that fails it ends the run.
    pub is_guess: bool,
    /// Tables with no schema are to be read back as [`Syntax::Marked`], so they keep their decimals and bytes.
    pub marks_lines: bool,
    /// By table, what earlier runs stored.
    pub stored_columns: IndexMap<String, SchemaRef>,
}

impl Options {
    pub(super) fn profiling(&self) -> Profiling {
        Profiling { conversions: self.conversions.clone(), loose_keys: self.loose_keys, keeps_statistics: false }
    }
}
