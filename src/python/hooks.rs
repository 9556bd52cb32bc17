//! The user's transforms and record checks.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use bumpalo::Bump;
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyMapping, PySequence, PyString};
use pyo3_arrow::{PyRecordBatch, PyTable};

use super::values::{Keys, TapeWriter};
use crate::engine::{Applied, BatchTransform, RecordCheck, RecordTransform, TransformError, TransformOutput};
use crate::json::{Kind, Node, repr};
use crate::reject::{Code, Reason};
use crate::{Error, Result};

pub struct PythonHook {
    function: Py<PyAny>,
    /// Taken out while in use, so that no lock is held while Python runs.
    scratch: Mutex<Option<Box<(Keys, Bump)>>>,
}

/// Why a call gave nothing.
enum CallError {
    Raised(PyErr),
    Refused(TransformError),
}

impl From<PyErr> for CallError {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl From<TransformError> for CallError {
    fn from(error: TransformError) -> Self {
        Self::Refused(error)
    }
}

fn bad_shape(problem: impl Into<String>) -> CallError {
    TransformError::Failed(problem.into()).into()
}

/// The text of an exception that is the record's fault. Ctrl-C, `SystemExit` and lack of memory stop the run.
fn blamed_on_record(py: Python, error: PyErr) -> Result<String> {
    if error.is_instance_of::<PyException>(py) && !error.is_instance_of::<PyMemoryError>(py) {
        Ok(error.to_string())
    } else {
        Err(error.into())
    }
}

impl PythonHook {
    pub fn new(function: Py<PyAny>) -> Arc<Self> {
        Arc::new(Self { function, scratch: Mutex::default() })
    }

    fn with_scratch<T>(&self, work: impl FnOnce(&mut Keys, &Bump) -> T) -> T {
        let slot = || self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = slot().take().unwrap_or_default();
        scratch.1.reset();
        let result = work(&mut scratch.0, &scratch.1);
        *slot() = Some(scratch);
        result
    }

    fn transform(
        &self,
        output: &mut TransformOutput,
        argument: impl for<'py> FnOnce(Python<'py>, &mut Keys) -> PyResult<Bound<'py, PyAny>>,
    ) -> Applied {
        Python::attach(|py| {
            let outcome = self.with_scratch(|keys, arena| {
                let returned = self.function.bind(py).call1((argument(py, keys)?,))?;
                route(&returned, &mut TapeWriter::new(arena, keys), output)
            });
            Ok(match outcome {
                Ok(()) => Ok(()),
                Err(CallError::Refused(error)) => Err(error),
                Err(CallError::Raised(error)) => {
                    Err(TransformError::Failed(format!("The transform raised {}", blamed_on_record(py, error)?)))
                }
            })
        })
    }
}

/// Sends each table's rows on.
fn route(returned: &Bound<PyAny>, writer: &mut TapeWriter, output: &mut TransformOutput) -> Result<(), CallError> {
    let copy;
    let tables = match (returned.cast_exact::<PyDict>(), returned) {
        (Ok(dict), _) => dict,
        (_, other) => {
            let not_mapping =
                |_| bad_shape("transform_fn must return a mapping of table names to sequences of row dicts");
            copy = PyDict::new(other.py());
            copy.update(other.cast::<PyMapping>().map_err(not_mapping)?)?;
            &copy
        }
    };
    for (name, rows) in tables {
        let table = name.cast::<PyString>().ok().and_then(|name| name.to_str().ok()).map_or("", str::trim);
        if table.is_empty() {
            return Err(bad_shape("transform_fn output keys must be non-empty table names"));
        }
        let bad_rows =
            |expected| bad_shape(format!("transform_fn rows for table {} must be {expected}", repr::of_str(table)));
        let mut batch = None;
        let rows = match rows.cast_into::<PyList>().map_err(|error| error.into_inner()) {
            Ok(list) => list,
            Err(arrow) if arrow.hasattr("__arrow_c_stream__")? => {
                let (batches, schema) = arrow.extract::<PyTable>()?.into_inner();
                if output.offer(table, &batches)? {
                    continue;
                }
                batch = Some(schema.clone());
                batch_rows(arrow.py(), batches, schema)?
            }
            Err(text) if text.is_instance_of::<PyString>() => return Err(bad_rows("a sequence of dicts")),
            Err(other) => other.cast::<PySequence>().map_err(|_| bad_rows("a sequence of dicts"))?.to_list()?,
        };
        for row in rows {
            let py = row.py();
            let row = writer.read(&row).map_err(|error| match error.is_instance_of::<PyException>(py) {
                true => TransformError::Misfit(vec![Reason::of_record(Code::DoesNotFit, error.value(py).to_string())])
                    .into(),
                false => CallError::Raised(error),
            })?;
            if row.kind() != Kind::Object || row.count() == 0 {
                return Err(bad_rows("non-empty dicts"));
            }
            output.push(table, batch.as_ref(), row)?;
        }
    }
    Ok(())
}

/// The rows of batches whose types are not their table's, for the builders to convert one by one.
fn batch_rows(py: Python<'_>, batches: Vec<RecordBatch>, schema: SchemaRef) -> Result<Bound<'_, PyList>, CallError> {
    let mut names = HashSet::new();
    if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name())) {
        return Err(bad_shape(format!("The batch has two columns named {}", repr::of_str(field.name()))));
    }
    // Python's times stop at microseconds, and pyarrow drops the rest without a word.
    if schema.flattened_fields().iter().any(|field| field.data_type() == &DataType::Time64(TimeUnit::Nanosecond)) {
        return Err(bad_shape("A batch with a time64[ns] column must have exactly its table's columns and types"));
    }
    let table = PyTable::try_new(batches, schema)?.into_pyarrow(py)?;
    let options = [("maps_as_pydicts", "strict")].into_py_dict(py)?;
    Ok(table.call_method("to_pylist", (), Some(&options))?.cast_into().map_err(PyErr::from)?)
}

impl RecordTransform for PythonHook {
    fn enter(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        Python::attach(|py| py.check_signals().map_err(Error::from).and_then(|()| work()))
    }

    fn apply(&self, record: Node, output: &mut TransformOutput) -> Applied {
        self.transform(output, |py, keys| keys.convert_record(py, record))
    }
}

impl BatchTransform for PythonHook {
    fn apply(&self, batch: RecordBatch, output: &mut TransformOutput) -> Applied {
        self.transform(output, |py, _| PyRecordBatch::new(batch).into_pyarrow(py))
    }
}

impl RecordCheck for PythonHook {
    fn check(&self, records: &[String]) -> Result<Vec<Option<String>>> {
        Python::attach(|py| {
            let problem = |text: &String| {
                py.check_signals()?;
                match self.function.bind(py).call1((text,)).and_then(|answer| complaint(&answer)) {
                    Ok(problem) => Ok(problem),
                    Err(error) => blamed_on_record(py, error).map(Some),
                }
            };
            records.iter().map(problem).collect()
        })
    }
}

/// A check passes by returning None or something true, other than a message.
fn complaint(answer: &Bound<PyAny>) -> PyResult<Option<String>> {
    Ok(match answer.cast::<PyString>() {
        Ok(message) => Some(message.to_string_lossy().into_owned()).filter(|message| !message.is_empty()),
        Err(_) if answer.is_none() || answer.is_truthy()? => None,
        Err(_) => Some(format!("record_check returned {}", answer.repr()?)),
    })
}
