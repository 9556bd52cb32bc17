//! Sources, including those that Python reads for us.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};
use pyo3_arrow::PyRecordBatch;

use super::arguments::{choice, poll};
use crate::engine::Progress;
use crate::input::{self, Algorithm, Batches, Content};

#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct Source(input::Source);

#[pymethods]
impl Source {
    #[new]
    #[pyo3(signature = (name, entity=0, *, path=None, open=None, batches=None, error=None, size=None))]
    fn new(
        name: &Bound<pyo3::types::PyString>,
        entity: usize,
        path: Option<PathBuf>,
        open: Option<Py<PyAny>>,
        batches: Option<Py<PyAny>>,
        error: Option<Bound<pyo3::types::PyString>>,
        size: Option<u64>,
    ) -> PyResult<Self> {
        let content = match (path, open, batches, error) {
            (Some(path), None, None, None) => Content::Path(path),
            (None, Some(open), None, None) => {
                Content::Stream(Arc::new(move || Ok(Box::new(PythonFile(with_python(|py| open.call0(py))?)))))
            }
            (None, None, Some(open), None) => Content::Rows(Arc::new(move || {
                with_python(|py| Ok(open.bind(py).call0()?.try_iter()?.unbind())).map(record_batches)
            })),
            (None, None, None, Some(error)) => Content::Failed(error.to_string_lossy().into_owned()),
            _ => return Err(PyValueError::new_err("give one of path, open, batches and error")),
        };
        Ok(Self(input::Source { name: name.to_string_lossy().into_owned(), entity, content, size }))
    }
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
