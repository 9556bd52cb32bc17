//! Reads records from a string column, one to a row.

use std::borrow::Cow;
use std::io;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use encoding_rs::Encoding;

use super::chunk::{Chunk, Position, ReadOptions};
use super::signals::Signals;
use super::source::Batches;
use super::split::Span;

pub struct RowReader {
    batches: Batches,
    /// The rows of the last batch that did not fit the last chunk.
    rest: Option<RecordBatch>,
    file: usize,
    line: u64,
    /// Whether the rows are lines that were rejected, with their numbers in the second column.
    holds_lines: bool,
}

impl RowReader {
    pub fn new(batches: Batches, file: usize, holds_lines: bool) -> Self {
        Self { batches, rest: None, file, line: 0, holds_lines }
    }

    /// Fills an empty chunk. Returns whether the source has ended.
    pub fn read(&mut self, chunk: &mut Chunk, options: &ReadOptions, signals: &Signals) -> io::Result<bool> {
        let mut kept = Vec::new();
        let mut ended = false;
        while !chunk.is_full(Position::default(), options) {
            let Some(batch) = self.rest.take().map(Ok).or_else(|| self.batches.next()).transpose()? else {
                ended = true;
                break;
            };
            let column = batch.columns().first().ok_or_else(|| io::Error::other("it has no columns"))?;
            let numbers = batch.columns().get(1).and_then(|numbers| numbers.as_primitive_opt::<Int64Type>());
            let numbers = numbers.filter(|_| self.holds_lines);
            let mut taken = 0;
            while taken < batch.num_rows() && !chunk.is_full(Position::default(), options) {
                let text = decoded(cell(column, taken)?, options.encoding.filter(|_| self.holds_lines));
                self.line = numbers.map_or(self.line + 1, |numbers| numbers.value(taken) as u64);
                let span = Span::new(0, text.len() as u64, options.max_line_bytes, self.file, self.line);
                let start = chunk.push(&text[..span.end as usize], options)? as u32;
                chunk.spans.push(Span { start, end: start + span.end, ..span });
                signals.count_bytes(text.len());
                taken += 1;
            }
            self.rest = (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
            let others: Vec<_> = (1 + usize::from(self.holds_lines)..batch.num_columns()).collect();
            kept.push(batch.slice(0, taken).project(&others).map_err(io::Error::other)?);
        }
        if let Some(first) = kept.first() {
            chunk.kept = Some(arrow_select::concat::concat_batches(&first.schema(), &kept).map_err(io::Error::other)?);
        }
        Ok(ended)
    }
}

/// A line that is not UTF-8 gets the encoding that is named now. One with 0xFF may have been through a decoder.
fn decoded<'l>(line: &'l [u8], encoding: Option<&'static Encoding>) -> Cow<'l, [u8]> {
    let encoding = encoding.filter(|encoding| encoding.is_ascii_compatible());
    let encoding = encoding.filter(|_| str::from_utf8(line).is_err() && !line.contains(&0xff));
    let text = encoding.and_then(|encoding| encoding.decode_without_bom_handling_and_without_replacement(line));
    text.map_or(line.into(), |text| text.into_owned().into_bytes().into())
}

fn cell(column: &dyn Array, row: usize) -> io::Result<&[u8]> {
    Ok(match column.data_type() {
        _ if column.is_null(row) => &[],
        DataType::Utf8 => column.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => column.as_string::<i64>().value(row).as_bytes(),
        DataType::Utf8View => column.as_string_view().value(row).as_bytes(),
        DataType::Binary => column.as_binary::<i32>().value(row),
        other => return Err(io::Error::other(format!("its column of JSON has the type {other}, not string"))),
    })
}
