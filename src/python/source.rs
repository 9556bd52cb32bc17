//! Sources, including those that Python reads for us.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyIterator};
use pyo3_arrow::PyRecordBatch;

use super::arguments::{choice, poll};
use crate::engine::Progress;
use crate::input::{self, Algorithm, Batches, Content, Fetch, LocalFile, RangeOpener, Resume, Slice, Version};

#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct Source(input::Source);

#[pymethods]
impl Source {
    #[new]
    #[pyo3(signature = (name, entity=0, *, path=None, open=None, open_ranges=None, batches=None, error=None, size=None, holds_lines=false))]
    #[expect(clippy::too_many_arguments, reason = "keyword arguments")]
    fn new(
        name: &Bound<pyo3::types::PyString>,
        entity: usize,
        path: Option<PathBuf>,
        open: Option<Py<PyAny>>,
        open_ranges: Option<Py<PyAny>>,
        batches: Option<Py<PyAny>>,
        error: Option<Bound<pyo3::types::PyString>>,
        size: Option<u64>,
        holds_lines: bool,
    ) -> PyResult<Self> {
        let content = match (path, open, batches, error) {
            (Some(path), None, None, None) => Content::Path(LocalFile::new(path, None)),
            (None, Some(open), None, None) => Content::Stream(
                Arc::new(move || Ok(Box::new(PythonFile(with_python(|py| open.call0(py))?)))),
                open_ranges.map(range_opener),
            ),
            (None, None, Some(open), None) => {
                let open = Arc::new(move || {
                    with_python(|py| Ok(open.bind(py).call0()?.try_iter()?.unbind())).map(record_batches)
                });
                if holds_lines { Content::Lines(open) } else { Content::Rows(open) }
            }
            (None, None, None, Some(error)) => Content::Failed(error.to_string_lossy().into_owned()),
            _ => return Err(PyValueError::new_err("give one of path, open, batches and error")),
        };
        Ok(Self(input::Source { size, ..input::Source::new(name.to_string_lossy().into_owned(), entity, content) }))
    }

    fn version(&self, py: Python) -> Option<(u64, u128, u64)> {
        let Content::Path(file) = &self.0.content else {
            return None;
        };
        // Reading it will report the reason.
        let Version { size, modified, samples } = py.detach(|| file.open()).ok()??.version;
        Some((size, modified, samples))
    }

    fn at_version(&self, version: Option<(u64, u128, u64)>) -> Self {
        let mut source = self.0.clone();
        if let Content::Path(file) = &mut source.content {
            let version = version.map(|(size, modified, samples)| Version { size, modified, samples });
            *file = LocalFile::new(file.path.clone(), version);
        }
        Self(source)
    }

    fn in_partition(&self, partition: Vec<(String, String)>) -> Self {
        Self(input::Source { partition, ..self.0.clone() })
    }

    fn resumed(&self, offset: u64, line: u64, holds_values: bool) -> Self {
        Self(input::Source { resume: Some(Resume { offset, line, holds_values }), ..self.0.clone() })
    }

    #[pyo3(signature = (prefixes, end=None))]
    fn marked(&self, prefixes: Vec<u64>, end: Option<u64>) -> Self {
        Self(input::Source { prefixes, end, ..self.0.clone() })
    }

    fn sliced(&self, start: u64, end: u64, first_line: u64, size: u64) -> PyResult<Self> {
        if start > end || end > size || first_line == 0 {
            return Err(PyValueError::new_err("the slice is not within the file"));
        }
        Ok(Self(input::Source { slice: Some(Slice { bytes: start..end, first_line, size }), ..self.0.clone() }))
    }
}

fn range_opener(open: Py<PyAny>) -> RangeOpener {
    Arc::new(move || {
        with_python(|py| {
            let Some(ranges) = open.bind(py).call0()?.extract::<Option<Bound<PyAny>>>()? else {
                return Ok(None);
            };
            let (size, ranges) = (ranges.getattr("size")?.extract()?, PythonFile(ranges.unbind()));
            let fetch: Fetch = Arc::new(move |start, length| ranges.read_range(start, length));
            Ok(Some((fetch, size)))
        })
    })
}

pub fn unwrapped(sources: &[Bound<Source>]) -> Vec<input::Source> {
    sources.iter().map(|source| source.get().0.clone()).collect()
}

/// Runs on the engine's threads, which may outlive the interpreter. An exception becomes its message.
fn with_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> io::Result<T> {
    let described = |py: Python, error: PyErr| match error.value(py).to_string() {
        message if message.is_empty() => error.to_string(),
        message => message,
    };
    let outcome = Python::try_attach(|py| work(py).map_err(|error| described(py, error)));
    outcome.unwrap_or_else(|| Err("Python is shutting down".into())).map_err(io::Error::other)
}

struct PythonFile(Py<PyAny>);

impl PythonFile {
    fn read_range(&self, start: u64, length: usize) -> io::Result<Vec<u8>> {
        let bytes: PyBackedBytes =
            with_python(|py| Ok(self.0.bind(py).call_method1("read_range", (start, length))?.extract()?))?;
        let copy = bytes.to_vec();
        // Freed at once, and not whenever the interpreter is next entered.
        Python::try_attach(|_| drop(bytes));
        Ok(copy)
    }
}

impl Read for PythonFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        with_python(|py| {
            let block = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            let not_binary = |_| PyValueError::new_err("read() did not return bytes; open the file in binary mode");
            let bytes = block.cast::<PyBytes>().map_err(not_binary)?.as_bytes();
            let target = buffer
                .get_mut(..bytes.len())
                .ok_or_else(|| PyValueError::new_err("read() returned more than was asked for"))?;
            target.copy_from_slice(bytes);
            Ok(bytes.len())
        })
    }
}

impl Drop for PythonFile {
    fn drop(&mut self) {
        // Everything wanted from the file has been read, or has failed already.
        let _ = with_python(|py| self.0.call_method0(py, "close").map(drop));
    }
}

fn record_batches(iterator: Py<PyIterator>) -> Batches {
    let next = move |py: Python| {
        iterator.bind(py).clone().next().map(|batch| Ok(batch?.extract::<PyRecordBatch>()?.into_inner())).transpose()
    };
    Box::new(std::iter::from_fn(move || with_python(&next).transpose()))
}

#[pyfunction]
pub fn digest(py: Python, source: &Source, algorithm: &Bound<PyAny>) -> PyResult<String> {
    let algorithm = choice("algorithm", algorithm, &[("md5", Algorithm::Md5), ("xxh3", Algorithm::Xxh3)])?;
    Ok(py.detach(|| input::digest(&source.0, algorithm, || poll(None, Progress::default())))?)
}
