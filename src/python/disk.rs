//! What the system says of many local files at once, asked on several threads.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::input::modified;

/// A file system takes its times from a clock that moves this seldom, or if it keeps no fractions, every 2 s.
const TICK: Duration = Duration::from_millis(10);
const COARSE_TICK: Duration = Duration::from_secs(2);
const FILES_FOR_A_THREAD: usize = 1000;
const MAX_THREADS: usize = 8;

struct Status {
    metadata: Metadata,
    is_link: bool,
    stamp: Option<String>,
}

/// For each name in the folder, the fields of an `Entry`, or None if it cannot be looked at.
#[pyfunction]
pub fn describe_files<'py>(
    py: Python<'py>,
    folder: PathBuf,
    names: Vec<Bound<'py, PyString>>,
) -> PyResult<Bound<'py, PyList>> {
    let paths = paths_in(&folder, &names)?;
    let found = py.detach(|| look_at_all(&paths, Some));
    let entries = names.into_iter().zip(found).map(|(name, status)| {
        let Status { metadata, is_link, stamp } = status?;
        let (is_folder, is_pipe) = (metadata.is_dir(), !metadata.is_dir() && !metadata.is_file());
        let (seconds, inode) = (since_1970(&metadata).as_secs_f64(), identity(&metadata).0);
        Some((name, is_folder, metadata.len(), seconds, inode, is_link, is_pipe, None::<bool>, None::<bool>, stamp))
    });
    PyList::new(py, entries)
}

#[pyfunction]
pub fn stamps_of(py: Python, folder: PathBuf, names: Vec<Bound<PyString>>) -> PyResult<Vec<Option<String>>> {
    let paths = paths_in(&folder, &names)?;
    Ok(py.detach(|| look_at_all(&paths, |status| status.stamp)))
}

fn paths_in(folder: &Path, names: &[Bound<PyString>]) -> PyResult<Vec<PathBuf>> {
    // An ASCII name is the same in every encoding, so it can do without Python's encoder.
    let path = |name: &Bound<PyString>| match name.to_str() {
        Ok(text) if text.is_ascii() => Ok(folder.join(text)),
        _ => Ok(folder.join(name.extract::<PathBuf>()?)),
    };
    names.iter().map(path).collect()
}

/// A write within one tick could leave a file's times as they are. Once this returns, any write changes these stamps.
#[pyfunction]
pub fn wait_out_tick(py: Python, stamps: Vec<String>) {
    let changed = stamps.iter().filter_map(|stamp| stamp.rsplit(' ').next()?.parse().ok()).max();
    let wait = changed.map(|changed| TICK.saturating_sub(age(Duration::from_nanos(changed)).unwrap_or_default()));
    py.detach(|| std::thread::sleep(wait.unwrap_or_default()));
}

fn look_at_all<T: Send>(paths: &[PathBuf], wanted: fn(Status) -> Option<T>) -> Vec<Option<T>> {
    let look = |paths: &[PathBuf]| paths.iter().map(|path| look_at(path).and_then(wanted)).collect::<Vec<_>>();
    if paths.len() <= FILES_FOR_A_THREAD {
        return look(paths);
    }
    let shares = paths.chunks(paths.len().div_ceil(MAX_THREADS).max(FILES_FOR_A_THREAD));
    std::thread::scope(|scope| {
        let spawn = |share| (share, std::thread::Builder::new().spawn_scoped(scope, move || look(share)));
        let threads: Vec<_> = shares.map(spawn).collect();
        let joined = threads.into_iter().map(|(share, thread)| (share, thread.ok().and_then(|each| each.join().ok())));
        joined.flat_map(|(share, found)| found.unwrap_or_else(|| look(share))).collect()
    })
}

fn look_at(path: &Path) -> Option<Status> {
    let own = fs::symlink_metadata(path).ok()?;
    let is_link = own.is_symlink();
    let metadata = if is_link { fs::metadata(path).ok()? } else { own };
    let (inode, changed) = identity(&metadata);
    let is_coarse = changed.as_nanos().is_multiple_of(TICK.as_nanos());
    let is_trusted = !is_coarse || age(changed).is_some_and(|age| age > COARSE_TICK);
    let (size, modified) = (metadata.len(), modified(&metadata));
    let stamp =
        inode.filter(|_| is_trusted).map(|(_, inode)| format!("{size} {modified} {inode} {}", changed.as_nanos()));
    Some(Status { metadata, is_link, stamp })
}

fn since_1970(metadata: &Metadata) -> Duration {
    Duration::from_nanos(modified(metadata) as u64)
}

fn age(time: Duration) -> Option<Duration> {
    SystemTime::now().duration_since(UNIX_EPOCH + time).ok()
}

/// Its device and inode, and when anything about it last changed.
#[cfg(unix)]
fn identity(metadata: &Metadata) -> (Option<(u64, u64)>, Duration) {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    (Some((metadata.dev(), metadata.ino())), changed)
}

#[cfg(not(unix))]
fn identity(metadata: &Metadata) -> (Option<(u64, u64)>, Duration) {
    (None, since_1970(metadata))
}
