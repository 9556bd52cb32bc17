//! Parquet: row groups are encoded and written one by one, on any thread.

use std::io::{self, Write};
use std::sync::Mutex;

use arrow_array::ArrayRef;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowLeafColumn, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Compression;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter, TrackedWrite};

use super::dictionary::mark_distinct;
use super::table::Table;
use crate::columns::field_for;
use crate::error::{Error, Result};
use crate::reject::SIDE_TABLES;

pub const MAGIC: &[u8] = b"PAR1";

#[derive(Clone, Copy)]
pub struct Codec(Compression);

impl std::str::FromStr for Codec {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(Self(match name {
            "snappy" => Compression::SNAPPY,
            "zstd" => Compression::ZSTD(Default::default()),
            "gzip" => Compression::GZIP(Default::default()),
            "lz4" => Compression::LZ4_RAW,
            "none" => Compression::UNCOMPRESSED,
            _ => {
                return Err(Error::Usage(format!("compression must be snappy, zstd, gzip, lz4 or none, not {name:?}")));
            }
        }))
    }
}

pub fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
}

fn leaves(table: &Table, columns: &[ArrayRef]) -> impl Iterator<Item = Result<Vec<ArrowLeafColumn>>> {
    let fields = table.schema.fields().iter().zip(columns);
    fields.map(|(field, column)| Ok(compute_leaves(&field_for(field, column), column)?))
}

pub struct RowGroup(Vec<ArrowColumnWriter>);

impl RowGroup {
    /// Chooses each column's encoding from `first`, the first batch.
    pub fn new(table: &Table, codec: Codec, first: &[ArrayRef]) -> Result<Self> {
        let columns = table.parquet_schema()?;
        let is_side_table = SIDE_TABLES.contains(&table.name.as_str());
        let mut distinct = Vec::new();
        first.iter().for_each(|column| mark_distinct(column, &mut distinct));
        let mut properties = properties().set_compression(codec.0);
        for (column, is_distinct) in columns.columns().iter().zip(distinct) {
            if is_distinct {
                properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
            }
            // Readers do not skip row groups by the values inside lists, or in a table of errors.
            if column.max_rep_level() > 0 || is_side_table {
                properties = properties.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
            }
        }
        let file = SerializedFileWriter::new(io::sink(), columns.root_schema_ptr(), properties.build().into())?;
        Ok(Self(ArrowRowGroupWriterFactory::try_new(&file, table.schema.clone())?.create_column_writers(0)?))
    }

    pub fn write(&mut self, table: &Table, columns: &[ArrayRef]) -> Result<()> {
        let mut writers = self.0.iter_mut();
        for leaves in leaves(table, columns) {
            for (leaf, writer) in leaves?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        Ok(())
    }

    pub fn estimated_bytes(&self) -> usize {
        self.0.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>> {
        Ok(self.0.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?)
    }
}

/// A batch with its levels worked out, which waits for others to make a row group with.
pub struct Unencoded {
    columns: Vec<ArrayRef>,
    leaves: Vec<ArrowLeafColumn>,
}

impl Unencoded {
    pub fn new(table: &Table, columns: Vec<ArrayRef>) -> Result<Self> {
        let mut all = Vec::with_capacity(table.leaves);
        for leaves in leaves(table, &columns) {
            all.extend(leaves?);
        }
        Ok(Self { columns, leaves: all })
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.len())
    }

    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }
}

/// Encodes batches, of which there is at least one, as one row group. The threads share out its columns.
pub fn encode_together(
    table: &Table,
    codec: Codec,
    batches: &[Unencoded],
    threads: usize,
) -> Result<Vec<ArrowColumnChunk>> {
    let RowGroup(writers) = RowGroup::new(table, codec, &batches[0].columns)?;
    let helpers = threads.min(writers.len()).min(batches.len()) - 1;
    let waiting = Mutex::new(writers.into_iter().enumerate());
    let encode = || -> Result<Vec<(usize, ArrowColumnChunk)>> {
        let mut done = Vec::new();
        while let Some((index, mut writer)) = waiting.lock().ok().and_then(|mut writers| writers.next()) {
            batches.iter().try_for_each(|batch| writer.write(&batch.leaves[index]))?;
            done.push((index, writer.close()?));
        }
        Ok(done)
    };
    let mut done = std::thread::scope(|scope| -> Result<_> {
        let spawn = |_| std::thread::Builder::new().name("cdm-jsonl".into()).spawn_scoped(scope, encode);
        let helpers = (0..helpers).map(spawn).collect::<io::Result<Vec<_>>>()?;
        let mut done = encode()?;
        for helper in helpers {
            done.extend(helper.join().map_err(|_| Error::Internal("an encoder panicked".into()))??);
        }
        Ok(done)
    })?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, column)| column).collect())
}

pub fn encoded_size(columns: &[ArrowColumnChunk]) -> u64 {
    columns.iter().map(|column| column.close().metadata.compressed_size() as u64).sum()
}

/// The offsets in what it returns count from the row group's own start.
pub fn write_row_group(
    table: &Table,
    columns: Vec<ArrowColumnChunk>,
    out: impl Write + Send,
) -> Result<RowGroupMetaData> {
    let mut out = TrackedWrite::new(out);
    let mut group =
        SerializedRowGroupWriter::new(table.parquet_schema()?, properties().build().into(), &mut out, 0, None);
    columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
    let metadata = std::sync::Arc::unwrap_or_clone(group.close()?);
    out.flush()?;
    Ok(metadata)
}
