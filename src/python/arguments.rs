//! Options and callbacks as Python gives them.

use arrow_schema::SchemaRef;
use indexmap::IndexMap;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};
use pyo3_arrow::PySchema;

use crate::columns::UndeclaredFields;
use crate::engine::{Options, Progress};
use crate::input::Framing;
use crate::json::Syntax;

/// Any collection of strings. A lone string would be read letter by letter, so it is refused.
#[derive(Default)]
pub struct Names(pub Vec<String>);

impl FromPyObject<'_, '_> for Names {
    type Error = PyErr;

    fn extract(names: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if names.is_instance_of::<PyString>() {
            return Err(PyTypeError::new_err(format!("expected a collection of names, such as [{}]", names.repr()?)));
        }
        names.try_iter()?.map(|name| name?.extract()).collect::<PyResult<_>>().map(Self)
    }
}

pub fn choice<T: Copy>(name: &str, value: &Bound<PyAny>, choices: &[(&str, T)]) -> PyResult<T> {
    let given: Option<String> = value.extract().ok();
    choices.iter().find(|(choice, _)| Some(*choice) == given.as_deref()).map(|(_, chosen)| *chosen).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(choice, _)| format!("'{choice}'")).collect();
        PyValueError::new_err(format!("{name} must be one of {}, not {value:?}", names.join(", ")))
    })
}

/// Takes the engine's options from among all of a run's. `options.py` has refused the unknown ones.
pub fn options(given: &Bound<PyDict>) -> PyResult<Options> {
    let mut options = Options::default();
    for (name, value) in given.iter().filter(|(_, value)| !value.is_none()) {
        let name: String = name.extract()?;
        let count = || -> PyResult<usize> {
            value
                .extract()
                .map_err(|_| PyValueError::new_err(format!("{name} must be a positive integer, not {value:?}")))
        };
        match name.as_str() {
            "encoding" => options.input.encoding = value.extract()?,
            "framing" => {
                options.input.framing = choice(
                    &name,
                    &value,
                    &[("auto", Framing::Auto), ("lines", Framing::Lines), ("values", Framing::Values)],
                )?
            }
            "max_line_bytes" => options.input.max_line_bytes = count()?,
            "threads" => options.input.threads = Some(count()?),
            "chunk_bytes" => options.input.chunk_bytes = Some(count()?),
            "n_rows" => options.input.max_rows = Some(count()? as u64),
            "coerce" => options.conversions.coerce = value.extract()?,
            "null_values" => options.conversions.null_values = value.extract::<Names>()?.0,
            "columns" => options.columns = value.extract::<Names>()?.0,
            "partitions" => options.partitions = schemas(&value)?,
            "copies_lines" => options.copies_lines = Some(value.extract::<&str>()?.parse()?),
            "match_keys" => options.loose_keys = choice(&name, &value, &[("exact", false), ("loose", true)])?,
            "undeclared_fields" => {
                use UndeclaredFields::{Drop, Keep, Reject};
                options.undeclared_fields =
                    choice(&name, &value, &[("drop", Drop), ("keep", Keep), ("reject", Reject)])?;
            }
            "prune" => options.prune = value.extract::<Names>()?.0,
            "prune_invalid" => options.prune_invalid = value.extract()?,
            "marks_lines" => options.marks_lines = value.extract()?,
            "reads_marks" if value.extract()? => options.input.syntax = Syntax::Marked,
            "stored_columns" => options.stored_columns = schemas(&value)?,
            "provenance" => options.provenance = value.extract()?,
            _ => {}
        }
    }
    Ok(options)
}

/// A dict of them, by table.
pub fn schemas(given: &Bound<PyAny>) -> PyResult<IndexMap<String, SchemaRef>> {
    let schemas: Vec<(String, PySchema)> = given.cast::<PyMapping>()?.items()?.extract()?;
    Ok(schemas.into_iter().map(|(name, schema)| (name, schema.into_inner())).collect())
}

/// Lets Python see Ctrl-C, and tells it how far the run has got.
pub fn poll(callback: Option<&Py<PyAny>>, progress: Progress) -> crate::Result<()> {
    Python::attach(|py| {
        py.check_signals()?;
        callback.map(|callback| callback.call1(py, (progress.bytes, progress.rejected))).transpose()?;
        Ok(())
    })
}
