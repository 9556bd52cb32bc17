//! A worker's output for one chunk: one table chunk for each table that got rows.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use indexmap::IndexMap;

use super::encoded::Encoded;
use super::parquet::{Codec, RowGroup, Unencoded};
use super::table::{Batch, Table, bytes_in_memory};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum Encoding {
    Arrow,
    /// Parquet, unless the table is of JSON Lines. With no codec, batches are only readied for Parquet.
    Files(Option<Codec>),
}

pub enum Payload {
    Batches(Vec<RecordBatch>),
    Unencoded(Vec<Unencoded>),
    Encoded(Encoded),
}

pub struct TableChunk {
    pub table: Arc<Table>,
    pub rows: u64,
    pub payload: Payload,
}

impl TableChunk {
    pub fn bytes_in_memory(&self) -> usize {
        match &self.payload {
            Payload::Batches(batches) => batches.iter().map(|batch| bytes_in_memory(batch.columns())).sum(),
            Payload::Unencoded(batches) => batches.iter().map(|batch| bytes_in_memory(batch.columns())).sum(),
            Payload::Encoded(encoded) => encoded.bytes_in_memory(),
        }
    }

    /// Moves it to the scratch folder of the parts, if it is encoded.
    pub fn spill(mut self, directory: &Path) -> Result<Self> {
        if let Payload::Encoded(encoded) = self.payload {
            self.payload = Payload::Encoded(encoded.spill(&self.table, directory)?);
        }
        Ok(self)
    }
}

enum Encoder {
    Arrow(Vec<RecordBatch>),
    Unencoded(Vec<Unencoded>),
    Parquet(RowGroup),
    Lines(Vec<u8>),
}

pub struct Encoders {
    encoding: Encoding,
    open: IndexMap<String, (Arc<Table>, u64, Encoder)>,
    /// What came before a table changed its columns.
    ended: Vec<(Arc<Table>, u64, Encoder)>,
    /// The size of the batches that are held as they are.
    batch_bytes: usize,
}

impl Encoders {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, open: IndexMap::new(), ended: Vec::new(), batch_bytes: 0 }
    }

    pub fn write(&mut self, table: &Arc<Table>, batch: Batch) -> Result<()> {
        if self.open.get(&table.name).is_some_and(|(open, ..)| !Arc::ptr_eq(open, table)) {
            self.ended.extend(self.open.shift_remove(&table.name));
        }
        if !self.open.contains_key(&table.name) {
            let encoder = match (self.encoding, &batch) {
                (_, Batch::Lines { .. }) => Encoder::Lines(Vec::new()),
                (Encoding::Arrow, _) => Encoder::Arrow(Vec::new()),
                (Encoding::Files(None), Batch::Columns(_)) => Encoder::Unencoded(Vec::new()),
                (Encoding::Files(Some(codec)), Batch::Columns(first)) => {
                    Encoder::Parquet(RowGroup::new(table, codec, first)?)
                }
            };
            self.open.insert(table.name.clone(), (table.clone(), 0, encoder));
        }
        let (_, total, encoder) = &mut self.open[&table.name];
        *total += match &batch {
            Batch::Columns(columns) => columns.first().map_or(0, |column| column.len()),
            Batch::Lines { rows, .. } => *rows,
        } as u64;
        if let (Encoder::Arrow(_) | Encoder::Unencoded(_), Batch::Columns(columns)) = (&encoder, &batch) {
            self.batch_bytes += bytes_in_memory(columns);
        }
        match (encoder, batch) {
            (Encoder::Arrow(batches), Batch::Columns(columns)) => {
                batches.push(RecordBatch::try_new(table.schema.clone(), columns)?)
            }
            (Encoder::Unencoded(batches), Batch::Columns(columns)) => batches.push(Unencoded::new(table, columns)?),
            (Encoder::Parquet(group), Batch::Columns(columns)) => group.write(table, &columns)?,
            (Encoder::Lines(lines), Batch::Lines { text, .. }) => lines.extend(text),
            _ => return Err(Error::Internal("a table was given both lines and columns".into())),
        }
        Ok(())
    }

    pub fn bytes_in_memory(&self) -> usize {
        let encoded = self.ended.iter().chain(self.open.values()).map(|(_, _, encoder)| match encoder {
            Encoder::Parquet(group) => group.estimated_bytes(),
            Encoder::Lines(lines) => lines.len(),
            Encoder::Arrow(_) | Encoder::Unencoded(_) => 0,
        });
        self.batch_bytes + encoded.sum::<usize>()
    }

    /// What has been written so far. The encoders start again empty.
    pub fn finish(&mut self) -> Result<Vec<TableChunk>> {
        self.batch_bytes = 0;
        let finish = |(table, rows, encoder): (Arc<Table>, _, _)| {
            let payload = match encoder {
                Encoder::Arrow(batches) => Payload::Batches(batches),
                Encoder::Unencoded(batches) => Payload::Unencoded(batches),
                Encoder::Parquet(group) => Payload::Encoded(Encoded::RowGroup(group.finish()?)),
                Encoder::Lines(lines) => Payload::Encoded(Encoded::Lines(table.line_codec.compress(lines)?)),
            };
            Ok(TableChunk { table, rows, payload })
        };
        self.ended.drain(..).chain(std::mem::take(&mut self.open).into_values()).map(finish).collect()
    }
}
