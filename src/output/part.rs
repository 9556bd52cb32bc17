//! One part file. It is open only while a stretch of it is written, so any number of tables can be under way.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use parquet::file::metadata::RowGroupMetaData;

use super::encoded::Encoded;
use super::footer::write_footer;
use super::parquet::MAGIC;
use super::table::Table;
use crate::error::Result;

/// A write of this size also syncs the file, unless another is doing so.
const SYNC_BYTES: u64 = 1 << 20;

/// How far a part has got.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Progress {
    stretches: usize,
    rows: u64,
    pub bytes: u64,
}

pub struct Part {
    pub table: Arc<Table>,
    pub path: PathBuf,
    pub(super) progress: Progress,
    /// For the footer: those that have been written, in order.
    pub(super) row_groups: Vec<RowGroupMetaData>,
    pub(super) is_finished: bool,
    /// Held by the write that is syncing the file.
    syncing: Arc<Mutex<()>>,
}

impl Part {
    pub fn rows(&self) -> u64 {
        self.progress.rows
    }

    pub(super) fn create(table: Arc<Table>, path: PathBuf) -> Result<Self> {
        let start = if table.is_lines() { &[] } else { MAGIC };
        File::create_new(&path)?.write_all(start)?;
        let progress = Progress { bytes: start.len() as u64, ..Progress::default() };
        Ok(Self { table, path, progress, row_groups: Vec::new(), is_finished: false, syncing: Arc::default() })
    }

    /// Sets room aside at the end, and returns the write that fills it. That may run on any thread.
    pub(super) fn reserve(
        &mut self,
        encoded: Encoded,
        rows: u64,
    ) -> impl FnOnce() -> Result<Option<RowGroupMetaData>> + use<> {
        let (table, path, Progress { stretches, bytes, .. }) = (self.table.clone(), self.path.clone(), self.progress);
        self.progress = Progress { stretches: stretches + 1, rows: self.rows() + rows, bytes: bytes + encoded.size() };
        let syncing = (encoded.size() >= SYNC_BYTES).then(|| self.syncing.clone());
        move || {
            let mut file = open_at(&path, bytes)?;
            let metadata = encoded.write(&table, &mut file)?;
            start_writeback(&file);
            // A disk with a cache of its own would otherwise do all its work at the final sync.
            if let Some(Ok(_syncing)) = syncing.as_ref().map(|syncing| syncing.try_lock()) {
                file.sync_data()?;
            }
            Ok(metadata)
        }
    }

    /// Every write must have ended. With `may_go_back`, [`Self::go_back`] can still follow.
    pub(super) fn finish(&mut self, may_go_back: bool) -> Result<()> {
        self.is_finished = true;
        if self.table.is_lines() {
            return Ok(());
        }
        let row_groups = if may_go_back { self.row_groups.clone() } else { std::mem::take(&mut self.row_groups) };
        let mut file = open_at(&self.path, self.progress.bytes)?;
        write_footer(&self.table, row_groups, &mut file)?;
        start_writeback(&file);
        Ok(())
    }

    /// Every write must have ended.
    pub(super) fn go_back(&mut self, to: Progress) -> Result<()> {
        open_at(&self.path, 0)?.set_len(to.bytes)?;
        self.row_groups.truncate(to.stretches);
        self.progress = to;
        self.is_finished = false;
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        Ok(open_at(&self.path, 0)?.sync_all()?)
    }
}

fn open_at(path: &Path, offset: u64) -> Result<File> {
    let mut file = File::options().write(true).open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}

/// Has the disk work while we do, so that little is left for the final sync.
#[cfg(target_os = "linux")]
pub(super) fn start_writeback(file: &File) {
    // Only advice: it starts writing dirty pages, and a failure shows at the sync.
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_writeback(_: &File) {}
