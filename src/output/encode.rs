//! A worker's output for one chunk: one table chunk for each table that got rows.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use flate2::write::GzEncoder;
use indexmap::IndexMap;
use parquet::arrow::arrow_writer::ArrowColumnChunk;

use super::parquet::{Codec, RowGroup};
use super::table::{Batch, Table};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum Encoding {
    Arrow,
    /// Parquet, or gzip for a table of JSON Lines.
    Files(Codec),
}

pub enum Payload {
    Batches(Vec<RecordBatch>),
    RowGroup(Vec<ArrowColumnChunk>),
    GzipMember(Vec<u8>),
}

pub struct TableChunk {
    pub table: Arc<Table>,
    pub rows: u64,
    pub payload: Payload,
}

enum Encoder {
    Arrow(Vec<RecordBatch>),
    Parquet(RowGroup),
    Gzip(Box<GzEncoder<Vec<u8>>>),
}

pub struct Encoders {
    encoding: Encoding,
    open: IndexMap<String, (Arc<Table>, u64, Encoder)>,
}

impl Encoders {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, open: IndexMap::new() }
    }

    pub fn write(&mut self, table: &Arc<Table>, batch: Batch) -> Result<()> {
        if !self.open.contains_key(&table.name) {
            let encoder = match (self.encoding, &batch) {
                (Encoding::Arrow, _) => Encoder::Arrow(Vec::new()),
                (Encoding::Files(codec), Batch::Columns(first)) => {
                    Encoder::Parquet(RowGroup::new(table, codec, first)?)
                }
                (Encoding::Files(_), Batch::Lines { .. }) => {
                    Encoder::Gzip(Box::new(GzEncoder::new(Vec::new(), flate2::Compression::new(2))))
                }
            };
            self.open.insert(table.name.clone(), (table.clone(), 0, encoder));
        }
        let (_, total, encoder) = &mut self.open[&table.name];
        *total += match &batch {
            Batch::Columns(columns) => columns.first().map_or(0, |column| column.len()),
            Batch::Lines { rows, .. } => *rows,
        } as u64;
        match (encoder, batch) {
            (Encoder::Arrow(batches), Batch::Columns(columns)) => {
                batches.push(RecordBatch::try_new(table.schema.clone(), columns)?)
            }
            (Encoder::Parquet(group), Batch::Columns(columns)) => group.write(table, &columns)?,
            (Encoder::Gzip(member), Batch::Lines { text, .. }) => member.write_all(text.as_bytes())?,
            _ => {
                return Err(Error::Usage(format!(
                    "The table {:?} has no schema, so it can only be written to files",
                    table.name
                )));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<TableChunk>> {
        let finish = |(table, rows, encoder)| {
            let payload = match encoder {
                Encoder::Arrow(batches) => Payload::Batches(batches),
                Encoder::Parquet(group) => Payload::RowGroup(group.finish()?),
                Encoder::Gzip(member) => Payload::GzipMember(member.finish()?),
            };
            Ok(TableChunk { table, rows, payload })
        };
        self.open.into_values().map(finish).collect()
    }
}
