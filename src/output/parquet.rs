//! Parquet: a worker encodes a chunk as a row group, and the calling thread appends it to a file.

use std::fs::File;
use std::io;
use std::path::Path;

use arrow_array::ArrayRef;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;

use super::dictionary::mark_distinct;
use super::table::Table;
use crate::error::{Error, Result};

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

fn properties(codec: Codec) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(codec.0)
        // Spark and Iceberg expect the standard names for the parts of lists and maps.
        .set_coerce_types(true)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
}

pub struct RowGroup(Vec<ArrowColumnWriter>);

impl RowGroup {
    /// Chooses each column's encoding from `first`, the first batch.
    pub fn new(table: &Table, codec: Codec, first: &[ArrayRef]) -> Result<Self> {
        let columns = ArrowSchemaConverter::new().with_coerce_types(true).convert(&table.schema)?;
        let mut distinct = Vec::new();
        first.iter().for_each(|column| mark_distinct(column, &mut distinct));
        let mut properties = properties(codec);
        for (column, is_distinct) in columns.columns().iter().zip(distinct) {
            if is_distinct {
                properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
            }
            // Readers do not skip row groups by the values inside lists.
            if column.max_rep_level() > 0 {
                properties = properties.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
            }
        }
        let file = SerializedFileWriter::new(io::sink(), columns.root_schema_ptr(), properties.build().into())?;
        Ok(Self(ArrowRowGroupWriterFactory::try_new(&file, table.schema.clone())?.create_column_writers(0)?))
    }

    pub fn write(&mut self, table: &Table, columns: &[ArrayRef]) -> Result<()> {
        let mut writers = self.0.iter_mut();
        for (field, column) in table.schema.fields().iter().zip(columns) {
            for (leaf, writer) in compute_leaves(field, column)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>> {
        Ok(self.0.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?)
    }
}

pub struct ParquetFile(SerializedFileWriter<File>);

impl ParquetFile {
    pub fn new(file: File, table: &Table, codec: Codec) -> Result<Self> {
        let writer = ArrowWriter::try_new(file, table.schema.clone(), Some(properties(codec).build()))?;
        Ok(Self(writer.into_serialized_writer()?.0))
    }

    pub fn append(&mut self, columns: Vec<ArrowColumnChunk>) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
        group.close()?;
        Ok(())
    }

    /// Copies the first row groups of a finished file, without decoding them.
    pub fn append_from(&mut self, path: &Path, groups: usize) -> Result<()> {
        let file = File::open(path)?;
        for source in ParquetMetaDataReader::new().parse_and_finish(&file)?.row_groups().iter().take(groups) {
            let mut group = self.0.next_row_group()?;
            for column in source.columns() {
                let copied = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: source.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&file, copied)?;
            }
            group.close()?;
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.0.bytes_written() as u64
    }

    pub fn file(&self) -> &File {
        self.0.inner()
    }

    pub fn finish(self) -> Result<File> {
        Ok(self.0.into_inner()?)
    }
}
