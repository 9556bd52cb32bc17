//! Schemas, entities and jobs.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use pyo3_arrow::PySchema;

use super::arguments::{self, Names, choice, poll};
use super::arrow_table::ArrowTable;
use super::counts::CountsDict;
use super::hooks::PythonHook;
use super::source::{Source, unwrapped};
use super::stored::{TextTuple, key_batches, text_tuple};
use super::stream::Stream;
use crate::engine::{self, EntitySpec, ForDataset, OtherKeys, RecordCheck, RunBreaks, Transform, WriteOptions};
use crate::input::{self, Hashing};
use crate::output::{Gathered, Part, Rename, TableChunk};
use crate::record::KeySet;
use crate::reject::SIDE_TABLES;
use crate::schema::{self, LayoutOptions, PruneNames, ReadReference, SchemaOptions};

/// A part's footer is held in memory until the part ends, so this also bounds memory.
pub const MAX_PART_BYTES: u64 = 128 << 20;

type Dict<'py> = Bound<'py, PyDict>;

/// A dict with these keys, whose values may differ in type.
macro_rules! dict {
    ($py:expr, $($key:literal: $value:expr),+ $(,)?) => {{
        let dict = PyDict::new($py);
        $(dict.set_item(pyo3::intern!($py, $key), $value)?;)+
        dict
    }};
}

#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct Schema(Arc<schema::Schema>);

#[pymethods]
impl Schema {
    #[new]
    #[pyo3(signature = (document, *, require_dialect=false, ignore_formats=Names::default(), base_uri=None, read_reference=None))]
    fn new(
        py: Python,
        document: &str,
        require_dialect: bool,
        ignore_formats: Names,
        base_uri: Option<String>,
        read_reference: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let read_reference = read_reference.map(|read| -> ReadReference {
            Box::new(move |uri| {
                Python::attach(|py| {
                    read.call1(py, (uri,))
                        .and_then(|text| text.extract(py))
                        .map_err(|error| error.value(py).to_string())
                })
            })
        });
        let options = SchemaOptions { require_dialect, ignore_formats: ignore_formats.0, base_uri, read_reference };
        Ok(Self(Arc::new(py.detach(|| schema::Schema::new(document, options))?)))
    }

    #[pyo3(signature = (*, json_fallback, prune=Names::default(), prune_invalid=false, retyped=Names::default()))]
    fn layout(
        &self,
        py: Python,
        json_fallback: bool,
        prune: Names,
        prune_invalid: bool,
        retyped: Names,
    ) -> PyResult<PySchema> {
        let options = LayoutOptions { json_fallback, prune: PruneNames(prune.0), prune_invalid, retyped: retyped.0 };
        Ok(PySchema::new(py.detach(|| self.0.layout(&options))?.into()))
    }
}

#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct Entity(EntitySpec);

#[pymethods]
impl Entity {
    #[new]
    #[pyo3(signature = (name, schema, *, unique_key=Names::default(), transform=None, batch_columns=None, record_check=None))]
    fn new(
        name: String,
        schema: &Schema,
        unique_key: Names,
        transform: Option<Py<PyAny>>,
        batch_columns: Option<PySchema>,
        record_check: Option<Py<PyAny>>,
    ) -> Self {
        let columns = batch_columns.map(PySchema::into_inner);
        let transform = transform.map(PythonHook::new).map(|hook| match columns {
            Some(_) => Transform::Batches(hook),
            None => Transform::Records(hook),
        });
        let check = record_check.map(|function| PythonHook::new(function) as Arc<dyn RecordCheck>);
        Self(EntitySpec { name, schema: schema.0.clone(), unique_key: unique_key.0, transform, columns, check })
    }
}

#[pyclass(frozen, module = "cdm_jsonl._native")]
pub struct Job(Arc<engine::Job>);

#[pymethods]
impl Job {
    #[new]
    #[pyo3(signature = (entities, tables, options, *, keep_columns=None, column_name=None, is_guess=false))]
    fn new(
        entities: Vec<Bound<Entity>>,
        tables: &Bound<PyAny>,
        options: &Dict,
        keep_columns: Option<PySchema>,
        column_name: Option<Py<PyAny>>,
        is_guess: bool,
    ) -> PyResult<Self> {
        let entities = entities.iter().map(|entity| entity.get().0.clone()).collect();
        let tables = Vec::from_iter(arguments::schemas(tables)?);
        let kept = keep_columns.map(|schema| schema.into_inner().fields.clone()).unwrap_or_default();
        let rename = column_name.map(|rename| -> Rename {
            Box::new(move |name| Ok(Python::attach(|py| rename.call1(py, (name,))?.extract::<String>(py))?))
        });
        let options = engine::Options { is_guess, ..arguments::options(options)? };
        Ok(Self(Arc::new(engine::Job::new(entities, &tables, &options, &kept, rename)?)))
    }

    #[getter]
    fn schemas<'py>(&self, py: Python<'py>) -> PyResult<Dict<'py>> {
        pyo3::types::IntoPyDict::into_py_dict(
            self.0.tables().map(|table| (&table.name, PySchema::new(table.schema.clone()))),
            py,
        )
    }

    #[pyo3(signature = (sources, *, keep_rows=true, progress=None))]
    fn collect<'py>(
        &self,
        py: Python<'py>,
        sources: Vec<Bound<Source>>,
        keep_rows: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(CountsDict, Dict<'py>)> {
        let sources = unwrapped(&sources);
        let mut table_chunks = Gathered::<Vec<TableChunk>>::default();
        let counts = py.detach(|| {
            self.0.read(&sources, keep_rows, true, &mut |done| poll(progress.as_ref(), done), &mut table_chunks)
        })?;
        let (mut table_chunks, tables) = (table_chunks.finish(), PyDict::new(py));
        for table in self.0.tables().filter(|table| keep_rows || SIDE_TABLES.contains(&table.name.as_str())) {
            let batches = table_chunks
                .extract_if(.., |table_chunk| table_chunk.table.name == table.name)
                .flat_map(ArrowTable::batches_of)
                .collect();
            tables.set_item(&table.name, ArrowTable { schema: table.schema.clone(), batches })?;
        }
        Ok((CountsDict::new(&counts, &sources, self.0.entity_names()), tables))
    }

    #[pyo3(signature = (sources, *, keep_rows=true, progress=None))]
    fn stream(&self, sources: Vec<Bound<Source>>, keep_rows: bool, progress: Option<Py<PyAny>>) -> PyResult<Stream> {
        Stream::start(self.0.clone(), unwrapped(&sources), keep_rows, progress)
    }

    #[pyo3(signature = (sources, directory, *, compression="snappy", single_part=false, always=Names::default(), progress=None))]
    #[expect(clippy::too_many_arguments, reason = "keyword arguments")]
    fn write<'py>(
        &self,
        py: Python<'py>,
        sources: Vec<Bound<Source>>,
        directory: PathBuf,
        compression: &str,
        single_part: bool,
        always: Names,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(CountsDict, Bound<'py, PyList>)> {
        let sources = unwrapped(&sources);
        let options = WriteOptions {
            directory: &directory,
            codec: compression.parse()?,
            max_part_bytes: if single_part { u64::MAX } else { MAX_PART_BYTES },
            always: &always.0,
            dataset: None,
        };
        let (counts, parts) =
            py.detach(|| self.0.write(&sources, options, &mut |done| poll(progress.as_ref(), done)))?;
        Ok((CountsDict::new(&counts, &sources, self.0.entity_names()), part_list(py, &parts)?))
    }

    #[pyo3(signature = (sources, directory, *, compression, run_breaks, shared_keys, stored_keys, progress=None))]
    #[expect(clippy::too_many_arguments, reason = "keyword arguments")]
    fn load<'py>(
        &self,
        py: Python<'py>,
        sources: Vec<Bound<Source>>,
        directory: PathBuf,
        compression: &str,
        run_breaks: &Bound<PyAny>,
        shared_keys: Vec<Bound<PyBytes>>,
        stored_keys: &Bound<PyAny>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Dict<'py>> {
        let sources = unwrapped(&sources);
        let key_set = |hashes: &Bound<PyBytes>| {
            hashes.as_bytes().as_chunks().0.iter().copied().map(u128::from_be_bytes).collect::<KeySet>()
        };
        let breaks = [("files", RunBreaks::Files), ("rejections", RunBreaks::Rejections), ("lines", RunBreaks::Lines)];
        let other_keys = OtherKeys {
            shared: shared_keys.iter().map(key_set).collect(),
            stored: Box::new(key_batches(stored_keys.try_iter()?.unbind())),
        };
        let options = WriteOptions {
            directory: &directory,
            codec: compression.parse()?,
            max_part_bytes: MAX_PART_BYTES,
            always: &[],
            dataset: Some(ForDataset { run_breaks: choice("run_breaks", run_breaks, &breaks)?, other_keys }),
        };
        let (counts, parts) =
            py.detach(|| self.0.write(&sources, options, &mut |done| poll(progress.as_ref(), done)))?;
        let texts: Vec<_> = counts.files.iter().map(|file| text_tuple(&file.end, false)).collect();
        let runs = PyDict::new(py);
        for (table, own) in &counts.runs {
            runs.set_item(table, own.iter().map(|run| (run.file, run.line, run.rows)).collect::<Vec<_>>())?;
        }
        let counts = CountsDict::new(&counts, &sources, self.0.entity_names());
        Ok(dict!(py, "counts": counts, "parts": part_list(py, &parts)?, "texts": texts, "runs": runs))
    }

    fn keys<'py>(&self, py: Python<'py>, sources: Vec<Bound<Source>>) -> PyResult<Dict<'py>> {
        let sources = unwrapped(&sources);
        let keys = py.detach(|| self.0.keys(&sources, &mut |done| poll(None, done)))?;
        let mut hashes = Vec::new();
        for found in keys.found {
            let bytes: Vec<_> = found.into_iter().flat_map(|keys| keys.hashes).flat_map(u128::to_be_bytes).collect();
            hashes.push(PyBytes::new(py, &bytes));
        }
        Ok(dict!(py, "hashes": hashes, "failures": keys.failures))
    }

    #[pyo3(signature = (sources, *, in_blocks=true, decodes=true))]
    fn read_texts(
        &self,
        py: Python,
        sources: Vec<Bound<Source>>,
        in_blocks: bool,
        decodes: bool,
    ) -> PyResult<Vec<(Option<TextTuple>, Option<String>)>> {
        let (sources, hashing) = (unwrapped(&sources), if in_blocks { Hashing::Blocks } else { Hashing::Whole });
        let ends = py.detach(|| self.0.read_texts(&sources, hashing, decodes, &mut |done| poll(None, done)))?;
        Ok(ends.into_iter().map(|end| (text_tuple(&end, true), end.error)).collect())
    }

    fn survey<'py>(&self, py: Python<'py>, source: Bound<Source>) -> PyResult<Dict<'py>> {
        let sources = unwrapped(&[source]);
        let (cuts, end) = py.detach(|| self.0.survey(&sources[0], &mut |done| poll(None, done)))?;
        Ok(dict!(py, "cuts": cuts, "text": text_tuple(&end, false)))
    }

    #[pyo3(signature = (source, accepted, quarantine, accepted_lines, *, progress=None))]
    fn stage<'py>(
        &self,
        py: Python<'py>,
        source: PathBuf,
        accepted: PathBuf,
        quarantine: PathBuf,
        accepted_lines: PathBuf,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(CountsDict, Dict<'py>)> {
        let name = source.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let sources = [input::Source::new(name, 0, input::Content::Path(input::LocalFile::new(source, None)))];
        let (counts, staged) = py.detach(|| {
            self.0
                .stage(&sources[0], &accepted, &quarantine, &accepted_lines, &mut |done| poll(progress.as_ref(), done))
        })?;
        let staged =
            dict!(py, "accepted_sha256": staged.accepted_sha256, "quarantine_sha256": staged.quarantine_sha256);
        Ok((CountsDict::new(&counts, &sources, self.0.entity_names()), staged))
    }
}

fn part_list<'py>(py: Python<'py>, parts: &[Part]) -> PyResult<Bound<'py, PyList>> {
    let listed = PyList::empty(py);
    for part in parts {
        let (table, path, format) = (&part.table.name, part.path.as_os_str(), part.table.file_format());
        listed.append(dict!(py, "table": table, "path": path, "format": format, "rows": part.rows()))?;
    }
    Ok(listed)
}
