//! A run's counts and tables as Python objects.

use std::cmp::Reverse;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList};

use crate::engine::Tally;
use crate::input::Source;
use crate::output::{Payload, Piece};

/// A dict with these keys, whose values may differ in type.
macro_rules! dict {
    ($py:expr, $($key:literal: $value:expr),+ $(,)?) => {{
        let dict = PyDict::new($py);
        $(dict.set_item(pyo3::intern!($py, $key), $value)?;)+
        dict
    }};
}
pub(super) use dict;

pub fn outcome<'py>(
    py: Python<'py>,
    tally: &Tally,
    sources: &[Source],
    entities: &[&str],
) -> PyResult<Bound<'py, PyDict>> {
    let files = PyList::empty(py);
    for counts in &tally.files {
        let source = &sources[counts.end.file];
        files.append(dict!(py,
            "path": &source.name, "table_name": entities.get(source.entity).unwrap_or(&""), "lines": counts.lines,
            "loaded": counts.loaded, "rejected": counts.rejected, "filtered": counts.filtered, "blank": counts.blank,
            "error": &counts.end.error, "size": counts.end.size, "hash": &counts.end.hash,
        ))?;
    }
    let mut groups: Vec<_> = tally.causes.groups.iter().collect();
    groups.sort_by_key(|(_, cause)| Reverse(cause.count));
    let causes = PyList::empty(py);
    for (key, cause) in groups {
        causes.append(dict!(py,
            "table_name": entities[key.entity], "code": key.code.name(), "path": &key.path, "keyword": key.keyword,
            "expected": cause.expected.as_deref(), "count": cause.count, "lines": cause.lines, "files": cause.files,
            "sample": &cause.sample, "message": &cause.message, "source_file": &sources[cause.first.0].name,
            "line_no": cause.first.1,
        ))?;
    }
    let mut pointers: Vec<_> = tally.undeclared.iter().collect();
    pointers.sort_by_key(|(place, count)| (Reverse(**count), *place));
    let undeclared = PyDict::new(py);
    for ((table, pointer), count) in pointers {
        undeclared.call_method1("setdefault", (table, PyDict::new(py)))?.set_item(pointer, count)?;
    }
    let reason_counts = tally.reason_counts.iter().map(|(code, count)| (code.name(), count));
    Ok(dict!(py,
        "files": files, "causes": causes, "undeclared": undeclared, "transform_failures": tally.transform_failures,
        "row_counts": pyo3::types::IntoPyDict::into_py_dict(&tally.row_counts, py)?,
        "reason_counts": pyo3::types::IntoPyDict::into_py_dict(reason_counts, py)?,
    ))
}

/// Batches that any Arrow library can take, any number of times.
#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct ArrowTable {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl ArrowTable {
    pub fn batches_of(piece: Piece) -> Vec<RecordBatch> {
        if let Payload::Batches(batches) = piece.payload { batches } else { Vec::new() }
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
