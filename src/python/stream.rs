//! A load that runs on its own thread, a bounded distance ahead of whoever iterates over it.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arguments::poll;
use super::arrow_table::ArrowTable;
use super::counts::CountsDict;
use crate::engine::{Counts, Job, POLL_INTERVAL, Progress};
use crate::input::Source;
use crate::output::{Encoded, Payload, Sink, TableChunk};
use crate::{Error, Result};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sink<Vec<TableChunk>> for SyncSender<Vec<TableChunk>> {
    fn write(&mut self, table_chunks: Vec<TableChunk>) -> Result<()> {
        if table_chunks.is_empty() { Ok(()) } else { self.send(table_chunks).map_err(|_| Error::Cancelled) }
    }
}

struct Running {
    chunks: Receiver<Vec<TableChunk>>,
    thread: JoinHandle<Result<Counts>>,
    polled: Instant,
}

#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct Stream {
    job: Arc<Job>,
    sources: Arc<[Source]>,
    /// Only locked while the GIL is released, since its holder may wait for the GIL.
    running: Arc<Mutex<Option<Running>>>,
    /// A forked child has none of the threads, and any of the locks may have been held.
    process: u32,
    /// None once the stream is closed, which stops the engine.
    progress: Arc<Mutex<Option<Progress>>>,
    on_progress: Option<Py<PyAny>>,
    counts: std::sync::OnceLock<Counts>,
}

impl Stream {
    pub fn start(
        job: Arc<Job>,
        sources: Vec<Source>,
        keep_rows: bool,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let (mut sender, chunks) = sync_channel(2);
        let (sources, progress) = (Arc::<[Source]>::from(sources), Arc::new(Mutex::new(Some(Progress::default()))));
        let shared = (job.clone(), sources.clone(), progress.clone());
        let thread = std::thread::Builder::new().name("cdm-jsonl-stream".into()).spawn(move || {
            let (job, sources, progress) = shared;
            let mut on_progress = |done| {
                let mut latest = locked(&progress);
                if latest.is_none() {
                    return Err(Error::Cancelled);
                }
                *latest = Some(done);
                Ok(())
            };
            job.read(&sources, keep_rows, false, &mut on_progress, &mut sender)
        })?;
        let running = Arc::new(Mutex::new(Some(Running { chunks, thread, polled: Instant::now() })));
        let process = std::process::id();
        Ok(Self { job, sources, running, process, progress, on_progress, counts: std::sync::OnceLock::new() })
    }

    fn next_chunk(&self) -> Result<Option<Vec<TableChunk>>> {
        let mut guard = locked(&self.running);
        while let Some(running) = guard.as_mut() {
            if running.polled.elapsed() >= POLL_INTERVAL {
                running.polled = Instant::now();
                let done = locked(&self.progress).unwrap_or_default();
                poll(self.on_progress.as_ref(), done)?;
            }
            match running.chunks.recv_timeout(POLL_INTERVAL) {
                Ok(table_chunks) => return Ok(Some(table_chunks)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        if let Some(running) = guard.take() {
            let counts =
                running.thread.join().map_err(|_| Error::Internal("the stream's thread panicked".into()))??;
            self.counts.get_or_init(|| counts);
        }
        Ok(None)
    }
}

#[pymethods]
impl Stream {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        if self.process != std::process::id() {
            return Err(PyRuntimeError::new_err(
                "This scan was begun before the process forked, so only the parent can go on with it. Iterate over it afresh.",
            ));
        }
        let Some(table_chunks) = py.detach(|| self.next_chunk())? else {
            return Ok(None);
        };
        let tables = PyDict::new(py);
        for table_chunk in table_chunks {
            let table = table_chunk.table.clone();
            if let Payload::Encoded(Encoded::Lines(text)) = &table_chunk.payload {
                tables.set_item(&table.name, PyBytes::new(py, text))?;
            } else {
                let batches = ArrowTable::batches_of(table_chunk);
                tables.set_item(&table.name, ArrowTable { schema: table.schema.clone(), batches })?;
            }
        }
        Ok(Some(tables))
    }

    fn close(&self, py: Python) {
        if self.process != std::process::id() {
            return std::mem::forget(self.running.clone());
        }
        py.detach(|| {
            locked(&self.progress).take();
            if let Some(Running { chunks, thread, .. }) = locked(&self.running).take() {
                drop(chunks);
                // It ends by being cancelled, which is no news.
                let _ = thread.join();
            }
        });
    }

    #[getter]
    fn counts(&self) -> Option<CountsDict> {
        let counts = self.counts.get()?;
        Some(CountsDict::new(counts, &self.sources, self.job.entity_names()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
    }
}
