//! The names, limits and rules on names that the Python package shares with the engine.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3_arrow::PySchema;

use super::job::MAX_PART_BYTES;
use crate::json::{self, pointer};
use crate::{columns, engine, input, record, reject, schema, stored};

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("REJECTED", reject::REJECTED)?;
    module.add("ERRORS", reject::ERRORS)?;
    module.add("PRUNED", reject::PRUNED)?;
    module.add("LOAD_INFO", engine::LOAD_INFO)?;
    module.add("KEYS_PREFIX", engine::KEYS_PREFIX)?;
    module.add("LABEL_KEY", columns::LABEL_KEY)?;
    module.add("RETYPED_KEY", columns::RETYPED_KEY)?;
    module.add("PROVENANCE_COLUMNS", (columns::SOURCE_FILE, columns::LINE_NO))?;
    module.add("OWN_ROW", reject::OWN_ROW)?;
    module.add("MAX_PART_BYTES", MAX_PART_BYTES)?;
    module.add("HEAD_BYTES", input::START_BYTES)?;
    module.add("TEXT_START_BYTES", input::TEXT_START_BYTES)?;
    module.add("DEFAULT_MAX_LINE_BYTES", record::DEFAULT_MAX_LINE_BYTES)?;
    module.add("COMPRESSION_SUFFIXES", PyTuple::new(module.py(), input::COMPRESSION_SUFFIXES)?)?;
    module.add("FORMATS", PyTuple::new(module.py(), schema::FORMATS.map(|(name, _)| name))?)?;
    module.add_function(wrap_pyfunction!(side_table_schema, module)?)?;
    module.add_function(wrap_pyfunction!(check_table_name, module)?)?;
    module.add_function(wrap_pyfunction!(join_pointer, module)?)?;
    module.add_function(wrap_pyfunction!(split_pointer, module)?)?;
    module.add_function(wrap_pyfunction!(steps_of, module)?)?;
    module.add_function(wrap_pyfunction!(fold_key, module)?)
}

#[pyfunction]
fn side_table_schema(name: &str) -> PyResult<PySchema> {
    match name {
        reject::REJECTED => Ok(PySchema::new(reject::rejected_schema())),
        reject::ERRORS => Ok(PySchema::new(reject::errors_schema())),
        engine::KEYS_PREFIX => Ok(PySchema::new(stored::key_schema().into())),
        _ => Err(PyValueError::new_err(format!("{name} has no fixed schema"))),
    }
}

#[pyfunction]
fn check_table_name(name: &str) -> PyResult<()> {
    Ok(engine::check_table_name(name)?)
}

#[pyfunction]
fn join_pointer(pointer: &str, key: &str) -> String {
    pointer::joined(pointer, key)
}

#[pyfunction]
fn split_pointer(pointer: &str) -> Vec<String> {
    pointer::tokens(pointer).map(String::from).collect()
}

#[pyfunction]
fn steps_of(column: &str) -> Vec<String> {
    pointer::steps_of(column)
}

#[pyfunction]
fn fold_key(key: &str) -> String {
    let mut folded = Vec::new();
    json::fold_key(key, &mut folded);
    String::from_utf8_lossy_owned(folded)
}
