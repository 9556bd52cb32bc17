//! The passes that need no schema: inferring one, and describing the fields.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arguments::{self, poll};
use super::counts::CountsDict;
use super::source::{Source, unwrapped};
use crate::schema::{FieldProfile, TypeCount};
use crate::{engine, input};

#[derive(IntoPyObject)]
struct TypeDict {
    name: &'static str,
    count: u64,
    source_file: String,
    line_no: u64,
}

fn type_dicts(types: &[TypeCount], sources: &[input::Source]) -> Vec<TypeDict> {
    let named = |&TypeCount { name, count, first: (file, line_no) }| TypeDict {
        name,
        count,
        source_file: sources[file as usize].name.clone(),
        line_no,
    };
    types.iter().map(named).collect()
}

/// An inferred column whose values are of several types.
#[derive(IntoPyObject)]
pub struct MixedDict {
    path: String,
    types: Vec<TypeDict>,
}

#[derive(Default, IntoPyObject)]
pub struct FieldDict {
    path: String,
    present: u64,
    nulls: u64,
    objects: Option<u64>,
    types: Vec<TypeDict>,
    distinct: Option<u64>,
    is_estimate: bool,
    is_tuple: bool,
    min: Option<String>,
    max: Option<String>,
    examples: Vec<String>,
    forms: Vec<&'static str>,
    words: Vec<String>,
}

impl FieldDict {
    fn new(field: FieldProfile, sources: &[input::Source]) -> Self {
        let FieldProfile { path, objects, types, is_tuple, statistics } = field;
        let present = types.iter().map(|each| each.count).sum();
        let nulls = types.iter().filter(|each| each.name == "null").map(|each| each.count).sum();
        let counted =
            Self { path, present, nulls, objects, is_tuple, types: type_dicts(&types, sources), ..Self::default() };
        let Some(statistics) = statistics else {
            return counted;
        };
        let has_numbers = types.iter().any(|each| matches!(each.name, "integer" | "number"));
        let (min, max) = statistics.range(has_numbers).map(Into::into).unzip();
        let (distinct, is_exact) = statistics.distinct();
        Self {
            distinct: Some(distinct.min(present - nulls)),
            is_estimate: !is_exact,
            min,
            max,
            forms: statistics.forms(),
            words: if statistics.has_text() { Vec::new() } else { statistics.words },
            examples: statistics.examples,
            ..counted
        }
    }
}

#[pyfunction]
#[pyo3(signature = (sources, options, *, progress=None))]
pub fn infer(
    py: Python,
    sources: Vec<Bound<Source>>,
    options: &Bound<PyDict>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(CountsDict, String, Vec<MixedDict>)> {
    let (sources, options) = (unwrapped(&sources), arguments::options(options)?);
    let (counts, inferred) =
        py.detach(|| engine::infer(&sources, &options, &mut |done| poll(progress.as_ref(), done)))?;
    let mixed = inferred.mixed.into_iter().map(|(path, types)| MixedDict { path, types: type_dicts(&types, &sources) });
    Ok((CountsDict::new(&counts, &sources, []), inferred.schema.to_string(), mixed.collect()))
}

#[pyfunction]
pub fn guess(py: Python, sources: Vec<Bound<Source>>, options: &Bound<PyDict>) -> PyResult<Option<(String, String)>> {
    let (sources, options) = (unwrapped(&sources), arguments::options(options)?);
    let inferred = py.detach(|| engine::infer_from_sample(&sources, &options, &mut |done| poll(None, done)))?;
    Ok(inferred.confirming_schema().map(|confirming| (inferred.schema.to_string(), confirming.to_string())))
}

#[pyfunction]
#[pyo3(signature = (sources, options, *, progress=None))]
pub fn describe(
    py: Python,
    sources: Vec<Bound<Source>>,
    options: &Bound<PyDict>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(CountsDict, Vec<FieldDict>)> {
    let (sources, options) = (unwrapped(&sources), arguments::options(options)?);
    let (counts, fields) =
        py.detach(|| engine::describe(&sources, &options, &mut |done| poll(progress.as_ref(), done)))?;
    let fields = fields.into_iter().map(|field| FieldDict::new(field, &sources)).collect();
    Ok((CountsDict::new(&counts, &sources, []), fields))
}
