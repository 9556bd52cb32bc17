//! What a dataset keeps of a load, and the work on its stored rows.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use pyo3_arrow::{PyArray, PyRecordBatch};

use crate::engine::StoredKeys;
use crate::input::{FileEnd, Resume};
use crate::stored::{self, PartRun, from_key_columns, key_columns, key_schema};

/// A text's length, hash and start, where to resume it, and its prefixes. The hashes are empty if it was resumed.
pub type TextTuple = (u64, String, String, (u64, u64, bool), Vec<(u64, String)>);

pub fn text_tuple(end: &FileEnd, with_prefixes: bool) -> Option<TextTuple> {
    let text = end.text.as_ref()?;
    let hex = |hash: u128| format!("{hash:032x}");
    let Resume { offset, line, holds_values } = text.resume;
    let hashes = text.hashes.as_ref();
    let (whole, start) = hashes.map(|found| (hex(found.whole), format!("{:016x}", found.start as u64))).unzip();
    let prefixes = hashes.filter(|_| with_prefixes).into_iter().flat_map(|found| &found.prefixes);
    let prefixes = prefixes.map(|(length, hash)| (*length, hex(*hash))).collect();
    Some((text.length, whole.unwrap_or_default(), start.unwrap_or_default(), (offset, line, holds_values), prefixes))
}

/// From an iterator of an entity's index, a source's index or None, and a batch of a table of keys.
pub fn key_batches(batches: Py<PyIterator>) -> impl Iterator<Item = crate::Result<StoredKeys>> {
    let convert = |item: PyResult<Bound<PyAny>>| {
        let (entity, heir, batch): (usize, Option<usize>, PyRecordBatch) = item?.extract()?;
        Ok(StoredKeys { entity, heir, hashes: from_key_columns(batch.as_ref().columns())? })
    };
    std::iter::from_fn(move || Python::attach(|py| batches.bind(py).clone().next().map(convert)))
}

#[pyfunction]
pub fn hash_keys(py: Python, columns: PyRecordBatch) -> PyResult<PyRecordBatch> {
    let hashes: Vec<_> = py.detach(|| stored::hash_keys(columns.as_ref().columns()))?.into_iter().flatten().collect();
    Ok(RecordBatch::try_new(key_schema().into(), key_columns(&hashes)).map_err(crate::Error::from)?.into())
}

#[pyclass(module = "cdm_jsonl._native")]
pub struct Merge(stored::Merge);

#[pymethods]
impl Merge {
    #[new]
    fn new() -> Self {
        Self(stored::Merge::default())
    }

    fn contest(&mut self, py: Python, keys: PyRecordBatch) -> PyResult<()> {
        Ok(py.detach(|| self.0.contest(keys.as_ref().columns()))?)
    }

    fn begin_part(&mut self, runs: Vec<(Option<(u64, u64)>, u64)>, is_displaced: bool) {
        let runs: Vec<_> = runs.into_iter().map(|(origin, rows)| PartRun { origin, rows }).collect();
        self.0.begin_part(&runs, is_displaced);
    }

    fn add(&mut self, py: Python, keys: PyRecordBatch, order: Option<PyArray>) -> PyResult<()> {
        Ok(py.detach(|| self.0.add(keys.as_ref().columns(), order.as_ref().map(PyArray::array)))?)
    }

    fn finish(&mut self) -> Vec<Option<PyArray>> {
        self.0.finish().into_iter().map(|mask| mask.map(|mask| PyArray::from_array_ref(Arc::new(mask)))).collect()
    }
}
