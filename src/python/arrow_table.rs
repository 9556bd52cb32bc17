//! A table in memory, for Python.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::output::{Payload, TableChunk};

/// Batches that any Arrow library can take, any number of times.
#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct ArrowTable {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl ArrowTable {
    pub fn batches_of(table_chunk: TableChunk) -> Vec<RecordBatch> {
        if let Payload::Batches(batches) = table_chunk.payload { batches } else { Vec::new() }
    }
}

#[pymethods]
impl ArrowTable {
    #[getter]
    fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let table = Bound::new(py, pyo3_arrow::PyTable::try_new(self.batches.clone(), self.schema.clone())?)?;
        Ok(table.call_method1("__arrow_c_stream__", (requested_schema,))?.cast_into()?)
    }
}
