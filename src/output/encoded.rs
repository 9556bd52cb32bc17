//! A stretch of a part file that is ready to be written: a row group, or JSON Lines in their table's codec.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::file::metadata::RowGroupMetaData;

use super::parquet::{encoded_size, write_row_group};
use super::table::Table;
use crate::error::Result;

pub enum Encoded {
    RowGroup(Vec<ArrowColumnChunk>),
    Lines(Vec<u8>),
    /// Either of them, waiting in a file of its own.
    Spilled {
        path: PathBuf,
        size: u64,
        metadata: Option<Box<RowGroupMetaData>>,
    },
}

impl Encoded {
    pub fn size(&self) -> u64 {
        match self {
            Self::RowGroup(columns) => encoded_size(columns),
            Self::Lines(bytes) => bytes.len() as u64,
            Self::Spilled { size, .. } => *size,
        }
    }

    pub fn bytes_in_memory(&self) -> usize {
        if let Self::Spilled { .. } = self { 0 } else { self.size() as usize }
    }

    /// Moves it to the scratch folder of the parts.
    pub fn spill(self, table: &Table, directory: &Path) -> Result<Self> {
        static SPILLED: AtomicU64 = AtomicU64::new(0);
        let path = directory.join(format!("{}.spilled", SPILLED.fetch_add(1, Ordering::Relaxed)));
        let size = self.size();
        let metadata = self.write(table, &mut File::create_new(&path)?)?.map(Box::new);
        Ok(Self::Spilled { path, size, metadata })
    }

    /// Returns what a Parquet footer needs to know of it.
    pub fn write(self, table: &Table, file: &mut File) -> Result<Option<RowGroupMetaData>> {
        Ok(match self {
            Self::RowGroup(columns) => Some(write_row_group(table, columns, file)?),
            Self::Lines(bytes) => file.write_all(&bytes).map(|()| None)?,
            Self::Spilled { path, metadata, .. } => {
                io::copy(&mut File::open(&path)?, file)?;
                fs::remove_file(path)?;
                metadata.map(|metadata| *metadata)
            }
        })
    }
}
