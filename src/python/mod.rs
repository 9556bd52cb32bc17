//! The Python binding, described in `_native.pyi`. It converts arguments, releases the GIL, calls
//! the engine and converts the result.

mod arguments;
mod arrow_table;
mod counts;
mod disk;
mod hooks;
mod job;
mod names;
mod profiles;
mod source;
mod stored;
mod stream;
mod values;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

import_exception!(cdm_jsonl.errors, UnsupportedJsonlSchemaDialectError);
import_exception!(cdm_jsonl.errors, InvalidJsonlEntitySchemaError);
import_exception!(cdm_jsonl.errors, UnresolvableJsonlSchemaRefError);
import_exception!(cdm_jsonl.errors, UnsupportedJsonlArrowSchemaError);

pyo3::create_exception!(cdm_jsonl._native, WrongGuessError, pyo3::exceptions::PyException);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Dialect(message) => UnsupportedJsonlSchemaDialectError::new_err(message),
            Error::InvalidSchema(message) => InvalidJsonlEntitySchemaError::new_err(message),
            Error::Reference(message) => UnresolvableJsonlSchemaRefError::new_err(message),
            Error::Layout(message) => UnsupportedJsonlArrowSchemaError::new_err(message),
            Error::Usage(message) => PyValueError::new_err(message),
            Error::WrongGuess => WrongGuessError::new_err(error.to_string()),
            Error::Io(error) => error.into(),
            Error::External(error) => {
                error.downcast().map_or_else(|other| PyRuntimeError::new_err(other.to_string()), |error| *error)
            }
            other => PyRuntimeError::new_err(other.to_string()),
        }
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::External(Box::new(error))
    }
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<job::Schema>()?;
    module.add_class::<job::Entity>()?;
    module.add_class::<job::Job>()?;
    module.add_class::<source::Source>()?;
    module.add_class::<stored::Merge>()?;
    module.add_function(wrap_pyfunction!(stored::hash_keys, module)?)?;
    module.add_class::<stream::Stream>()?;
    module.add_function(wrap_pyfunction!(profiles::infer, module)?)?;
    module.add_function(wrap_pyfunction!(profiles::guess, module)?)?;
    module.add_function(wrap_pyfunction!(profiles::describe, module)?)?;
    module.add_function(wrap_pyfunction!(values::json_lines, module)?)?;
    module.add("WrongGuessError", module.py().get_type::<WrongGuessError>())?;
    module.add_function(wrap_pyfunction!(counts::merge_counts, module)?)?;
    module.add_function(wrap_pyfunction!(source::digest, module)?)?;
    module.add_function(wrap_pyfunction!(disk::describe_files, module)?)?;
    module.add_function(wrap_pyfunction!(disk::wait_out_tick, module)?)?;
    module.add_function(wrap_pyfunction!(disk::stamps_of, module)?)?;
    names::add_to(module)
}
