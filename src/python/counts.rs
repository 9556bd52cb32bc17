//! A run's counts as Python's dicts, and back again so that those of several processes can be merged.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::columns::Sightings;
use crate::engine::{Counts, FileCounts};
use crate::input::{FileEnd, Source};
use crate::output::Merge;
use crate::reject::{Cause, CauseKey, Example};

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct CountsDict {
    files: Vec<FileDict>,
    causes: Vec<CauseDict>,
    row_counts: IndexMap<String, u64>,
    undeclared: ByField<SightingsDict>,
    converted: ByField<u64>,
    reason_counts: IndexMap<String, u64>,
    transform_failures: u64,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct FileDict {
    path: String,
    table_name: String,
    lines: u64,
    loaded: u64,
    rejected: u64,
    filtered: u64,
    blank: u64,
    error: Option<String>,
    size: u64,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct CauseDict {
    table_name: String,
    code: String,
    path: String,
    keyword: Option<String>,
    expected: Option<String>,
    count: u64,
    lines: u64,
    files: u64,
    sample: Option<String>,
    sample_keys: Vec<String>,
    suggests_values_framing: bool,
    message: String,
    source_file: String,
    line_no: Option<u64>,
}

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct SightingsDict {
    count: u64,
    source_file: String,
    line_no: Option<u64>,
}

/// By table, and then by pointer.
type ByField<T> = IndexMap<String, IndexMap<String, T>>;

/// In each table, the most frequent first.
fn by_field<T, U>(found: &IndexMap<(String, String), T>, count: fn(&T) -> u64, convert: fn(&T) -> U) -> ByField<U> {
    let mut fields: Vec<_> = found.iter().collect();
    fields.sort_by_key(|&((table, pointer), each)| (table, Reverse(count(each)), pointer));
    let mut tables = ByField::new();
    for ((table, pointer), each) in fields {
        tables.entry(table.clone()).or_default().insert(pointer.clone(), convert(each));
    }
    tables
}

fn flattened<T>(tables: ByField<T>) -> impl Iterator<Item = ((String, String), T)> {
    tables
        .into_iter()
        .flat_map(|(table, fields)| fields.into_iter().map(move |(pointer, each)| ((table.clone(), pointer), each)))
}

/// What the indices in [`Counts`] stand for.
#[derive(Default)]
struct Names {
    /// Each file's name and entity.
    files: Vec<(String, usize)>,
    entities: IndexSet<String>,
}

impl Names {
    /// Inference has no entities.
    fn entity(&self, index: usize) -> String {
        self.entities.get_index(index).cloned().unwrap_or_default()
    }
}

impl CountsDict {
    pub fn new<'e>(counts: &Counts, sources: &[Source], entities: impl IntoIterator<Item = &'e str>) -> Self {
        let files = sources.iter().map(|source| (source.name.clone(), source.entity)).collect();
        Self::named(counts, &Names { files, entities: entities.into_iter().map(String::from).collect() })
    }

    /// Every order is decided to the last tie, so that none depends on how the input was shared out.
    fn named(counts: &Counts, names: &Names) -> Self {
        let mut causes: Vec<_> = counts.causes.groups.iter().collect();
        causes.sort_by_key(|&(key, cause)| (Reverse(cause.count), cause.first, key));

        let mut row_counts = counts.row_counts.clone();
        row_counts.sort_by_cached_key(|table, _| (table.starts_with('_'), table.clone()));

        let sightings = |each: &Sightings| SightingsDict {
            count: each.count,
            source_file: each.file.clone(),
            line_no: Some(each.line).filter(|line| *line > 0),
        };
        Self {
            files: counts.files.iter().map(|file| FileDict::new(file, names)).collect(),
            causes: causes.into_iter().map(|(key, cause)| CauseDict::new(key, cause, names)).collect(),
            row_counts,
            undeclared: by_field(&counts.undeclared, |each| each.count, sightings),
            converted: by_field(&counts.converted, |count| *count, |count| *count),
            reason_counts: counts.reason_counts.iter().map(|(code, count)| (code.to_string(), *count)).collect(),
            transform_failures: counts.transform_failures,
        }
    }

    /// Its files are numbered after those that `names` has already.
    fn into_counts(self, names: &mut Names) -> PyResult<Counts> {
        let mut counts = Counts {
            row_counts: self.row_counts,
            converted: flattened(self.converted).collect(),
            reason_counts: self.reason_counts.into_iter().map(|(code, count)| (code.into(), count)).collect(),
            transform_failures: self.transform_failures,
            ..Counts::default()
        };
        let mut indices = IndexMap::new();
        for FileDict { path, table_name, lines, loaded, rejected, filtered, blank, error, size } in self.files {
            let end = FileEnd { file: names.files.len(), size, text: None, error };
            indices.entry(path.clone()).or_insert(end.file);
            names.files.push((path, names.entities.insert_full(table_name).0));
            counts.files.push(FileCounts { lines, loaded, rejected, filtered, blank, end });
        }
        for cause in self.causes {
            let file = *indices.get(&cause.source_file).ok_or_else(|| PyValueError::new_err("a cause has no file"))?;
            let entity = names.entities.insert_full(cause.table_name.clone()).0;
            let (key, cause) = cause.into_cause(entity, file);
            counts.causes.groups.insert(key, cause);
        }
        for (field, SightingsDict { count, source_file, line_no }) in flattened(self.undeclared) {
            counts.undeclared.insert(field, Sightings { count, file: source_file, line: line_no.unwrap_or(0) });
        }
        Ok(counts)
    }
}

impl FileDict {
    fn new(file: &FileCounts, names: &Names) -> Self {
        let FileCounts { lines, loaded, rejected, filtered, blank, end } = file.clone();
        let FileEnd { file, size, error, .. } = end;
        let (path, entity) = names.files[file].clone();
        Self { path, table_name: names.entity(entity), lines, loaded, rejected, filtered, blank, error, size }
    }
}

impl CauseDict {
    fn new(key: &CauseKey, cause: &Cause, names: &Names) -> Self {
        let Example { expected, sample, sample_keys, suggests_values_framing, message } = cause.example.clone();
        Self {
            table_name: names.entity(key.entity),
            code: key.code.to_string(),
            path: key.path.clone(),
            keyword: key.keyword.as_deref().map(String::from),
            expected: expected.as_deref().map(String::from),
            count: cause.count,
            lines: cause.lines,
            files: cause.files,
            sample,
            sample_keys,
            suggests_values_framing,
            message,
            source_file: names.files[cause.first.0].0.clone(),
            line_no: cause.first.1,
        }
    }

    fn into_cause(self, entity: usize, file: usize) -> (CauseKey, Cause) {
        let Self { sample, sample_keys, suggests_values_framing, message, .. } = self;
        let expected = self.expected.map(Into::into);
        let key = CauseKey::new(entity, self.code.into(), self.path, self.keyword.map(Into::into), expected.as_ref());
        let example = Example { expected, sample, sample_keys, suggests_values_framing, message };
        let mut cause = Cause::new(example, (file, self.line_no));
        cause.count = self.count;
        cause.lines = self.lines;
        cause.files = self.files;
        (key, cause)
    }
}

#[pyfunction]
#[pyo3(signature = (shares, *, of_one_file=false))]
pub fn merge_counts(shares: Vec<CountsDict>, of_one_file: bool) -> PyResult<CountsDict> {
    let mut names = Names::default();
    let mut total = Counts::default();
    for share in shares {
        if of_one_file {
            names.files.clear();
        }
        total.merge(share.into_counts(&mut names)?);
    }
    Ok(CountsDict::named(&total, &names))
}
