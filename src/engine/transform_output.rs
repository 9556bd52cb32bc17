//! Takes what a transform returns. One call's rows land together or not at all.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::SchemaRef;
use foldhash::{HashMap, HashSet};

use super::runs::{ChunkRuns, Line};
use super::tables::{Tables, check_table_name};
use super::untyped::UntypedRows;
use super::verdicts::{GivenRow, Verdicts};
use crate::columns::{Provenance, Purpose};
use crate::error::Result;
use crate::json::{Entry, Kind, Mark, Node, text};
use crate::output::{Batch, Rows, Table};
use crate::reject::{Code, REJECTED, Reason};

/// Why a call's rows do not land.
pub enum TransformError {
    /// The transform raised, or returned the wrong shape.
    Failed(String),
    Misfit(Vec<Reason>),
}

struct TableOutput {
    /// For rows of Python's own, and for those from a batch, in which JSON columns are text already.
    rows: [Option<Rows>; 2],
    table: Arc<Table>,
    untyped: Option<UntypedRows>,
    /// What the current call has given.
    pushed: usize,
    is_from_batch: bool,
    offered: Vec<Vec<ArrayRef>>,
    undeclared: Vec<(usize, Box<str>)>,
}

impl TableOutput {
    /// Keeps what the current call gave, and returns the number of its rows.
    fn commit(&mut self, from: Provenance, finished: &mut Vec<(Arc<Table>, Batch)>) -> Result<usize> {
        let mut count = std::mem::take(&mut self.pushed);
        if let Some(rows) = &mut self.rows[usize::from(self.is_from_batch)] {
            if let Some(builder) = rows.builder() {
                for (record_type, key) in self.undeclared.drain(..) {
                    builder.count_undeclared(record_type, &key, from);
                }
            }
            // The next call may offer a batch, which must come after these rows.
            if self.is_from_batch
                && let Some(batch) = rows.take()?
            {
                finished.push((self.table.clone(), batch));
            }
        }
        for columns in self.offered.drain(..) {
            count += columns[0].len();
            finished.push((self.table.clone(), Batch::Columns(columns)));
        }
        Ok(count)
    }

    fn abort(&mut self) {
        if let Some(rows) = &mut self.rows[usize::from(self.is_from_batch)] {
            rows.truncate(rows.count() - self.pushed);
        }
        self.pushed = 0;
        self.offered.clear();
        self.undeclared.clear();
    }
}

/// What one call gave.
pub(super) struct CallOutput {
    /// The rows for the entity's own table if it was named, or else the most that one table got.
    pub rows: usize,
    /// Whether any table got a row.
    pub gave_rows: bool,
    pub rejected: Vec<(GivenRow, Reason)>,
}

pub struct TransformOutput<'j> {
    tables: &'j Tables,
    outputs: Vec<TableOutput>,
    by_name: HashMap<String, usize>,
    /// A table with no schema has an output for each schema that its batches have had.
    by_schema: HashMap<(String, SchemaRef), usize>,
    /// The outputs that the current call has used.
    touched: Vec<usize>,
    /// The tables for which it returned an empty batch.
    given_nothing: Vec<String>,
    rejected: Vec<(GivenRow, Reason)>,
    is_batch: bool,
    /// The bits of the doubles, without their signs, that stand for longer numbers in the current batch.
    rounded: HashSet<u64>,
    provenance: Provenance<'j>,
    finished: Vec<(Arc<Table>, Batch)>,
}

impl<'j> TransformOutput<'j> {
    pub(super) fn new(tables: &'j Tables) -> Self {
        Self {
            tables,
            outputs: Vec::new(),
            by_name: HashMap::default(),
            by_schema: HashMap::default(),
            rounded: HashSet::default(),
            touched: Vec::new(),
            given_nothing: Vec::new(),
            rejected: Vec::new(),
            is_batch: false,
            provenance: Provenance::default(),
            finished: Vec::new(),
        }
    }

    /// Adds one row, perhaps from a `batch` that could not be offered.
    pub fn push(&mut self, table: &str, batch: Option<&SchemaRef>, row: Node) -> Result<(), TransformError> {
        if table == REJECTED {
            self.rejected.push(given_row(row));
            return Ok(());
        }
        let marked = self.with_rounded_marked(row);
        let row = marked.as_deref().map_or(row, Node::new);
        let (is_from_batch, provenance) = (self.is_batch || batch.is_some(), self.provenance);
        let output = self.output(table, batch)?;
        if output.pushed > 0 && output.is_from_batch != is_from_batch {
            return Err(TransformError::Failed(format!(
                "The table '{table}' was given both a batch and a list of rows"
            )));
        }
        output.is_from_batch = is_from_batch;
        let misfit = |reasons| misfit_in(table, reasons);
        output.untyped.iter_mut().try_for_each(|untyped| untyped.admit(row)).map_err(misfit)?;
        let purpose = if is_from_batch { Purpose::BatchRows } else { Purpose::Arrow };
        let rows =
            output.rows[usize::from(is_from_batch)].get_or_insert_with(|| Rows::new(output.table.clone(), purpose));
        let undeclared = rows.append(row, provenance).map_err(misfit)?;
        output.undeclared.extend(undeclared.into_iter().map(|(record, member)| (record, member.key().into())));
        output.pushed += 1;
        Ok(())
    }

    /// Adds batches as they are, if their columns are the table's. If not, push their rows instead.
    pub fn offer(&mut self, table: &str, batches: &[RecordBatch]) -> Result<bool, TransformError> {
        let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else {
            self.given_nothing.push(table.to_owned());
            return Ok(true);
        };
        if table == REJECTED {
            return Ok(false);
        }
        let from = self.provenance;
        let output = self.output(table, Some(first.schema_ref()))?;
        let conformed: Option<Vec<_>> = batches.iter().map(|batch| conformed(batch, &output.table, from)).collect();
        let Some(batches) = conformed else {
            return Ok(false);
        };
        output.offered.extend(batches);
        Ok(true)
    }

    #[inline]
    fn with_rounded_marked<'a>(&self, row: Node<'a>) -> Option<Vec<Entry<'a>>> {
        if self.rounded.is_empty() {
            return None;
        }
        let is_rounded = |value: Node| {
            value.kind() == Kind::Float
                && value.text().is_empty()
                && self.rounded.contains(&value.as_float().abs().to_bits())
        };
        Some(
            row.descendants()
                .map(|value| if is_rounded(value) { value.entry().marked(Mark::Rounded) } else { *value.entry() })
                .collect(),
        )
    }

    fn output(&mut self, name: &str, batch: Option<&SchemaRef>) -> Result<&mut TableOutput, TransformError> {
        let key =
            batch.filter(|_| !self.tables.by_name.contains_key(name)).map(|schema| (name.to_owned(), schema.clone()));
        let known = key.as_ref().map_or_else(|| self.by_name.get(name), |key| self.by_schema.get(key));
        let index = match known.copied() {
            Some(index) => index,
            None => self.add_output(name, key)?,
        };
        if !self.touched.contains(&index) {
            self.touched.push(index);
        }
        Ok(&mut self.outputs[index])
    }

    #[cold]
    fn add_output(&mut self, name: &str, key: Option<(String, SchemaRef)>) -> Result<usize, TransformError> {
        check_table_name(name).map_err(|error| TransformError::Failed(error.to_string()))?;
        let table = self.tables.get_or_make(name, key.as_ref().map(|(_, schema)| schema.as_ref()));
        let stored = self.tables.stored.get(name).map(|schema| schema.fields());
        let index = self.outputs.len();
        self.outputs.push(TableOutput {
            rows: [None, None],
            untyped: table.is_lines().then(|| UntypedRows::new(stored)),
            table,
            pushed: 0,
            is_from_batch: false,
            offered: Vec::new(),
            undeclared: Vec::new(),
        });
        match key {
            Some(key) => self.by_schema.insert(key, index),
            None => self.by_name.insert(name.to_owned(), index),
        };
        Ok(index)
    }

    pub(super) fn begin_record(&mut self, provenance: Provenance<'j>) {
        self.is_batch = false;
        self.provenance = provenance;
        self.rounded.clear();
    }

    pub(super) fn begin_batch(&mut self, provenance: Provenance<'j>, rounded: impl Iterator<Item = f64>) {
        self.is_batch = true;
        self.provenance = provenance;
        self.rounded = rounded.map(|double| double.abs().to_bits()).collect();
    }

    /// Keeps what the current call gave. `line` is the first that it was given.
    pub(super) fn commit(&mut self, entity: &str, line: Line, mut runs: Option<&mut ChunkRuns>) -> Result<CallOutput> {
        let named_own_table = self.given_nothing.iter().any(|table| table == entity);
        self.given_nothing.clear();
        let mut own_rows = if named_own_table { Some(0) } else { None };
        let mut most_rows = 0;
        for index in self.touched.drain(..) {
            let output = &mut self.outputs[index];
            let rows = output.commit(self.provenance, &mut self.finished)?;
            if let Some(runs) = &mut runs {
                runs.add(&output.table.name, [(line, rows as u64)]);
            }
            most_rows = most_rows.max(rows);
            if own_rows.is_none() && output.table.name == entity {
                own_rows = Some(rows);
            }
        }
        let rejected = std::mem::take(&mut self.rejected);
        Ok(CallOutput { rows: own_rows.unwrap_or(most_rows), gave_rows: most_rows > 0, rejected })
    }

    /// Takes back what the current call gave.
    pub(super) fn abort(&mut self) {
        for index in self.touched.drain(..) {
            self.outputs[index].abort();
        }
        self.rejected.clear();
        self.given_nothing.clear();
    }

    /// The rows that have landed since the last call.
    pub(super) fn take(&mut self, verdicts: &mut Verdicts) -> Result<Vec<(Arc<Table>, Batch)>> {
        for rows in self.outputs.iter_mut().flat_map(|output| &mut output.rows).flatten() {
            self.finished.extend(rows.take()?.map(|batch| (rows.table.clone(), batch)));
            verdicts.count_fields(rows);
        }
        Ok(std::mem::take(&mut self.finished))
    }
}

/// Says which table a row did not fit.
fn misfit_in(table: &str, mut reasons: Vec<Reason>) -> TransformError {
    for reason in &mut reasons {
        reason.message.push_str(&format!(" (a row for the table '{table}')"));
    }
    TransformError::Misfit(reasons)
}

/// The batch's columns in the table's order, if each has the table's type and none is left over.
fn conformed(batch: &RecordBatch, table: &Table, from: Provenance) -> Option<Vec<ArrayRef>> {
    if table.is_lines() {
        return None;
    }
    let extras = table.extras.fields();
    let mut columns = Vec::new();
    let mut used = 0;
    for field in table.declared.iter().map(AsRef::as_ref).chain(&extras) {
        if table.extras.partitions.find(field.name()).is_some() {
            let values = std::iter::repeat_n(from.partition_value(field.name()), batch.num_rows());
            columns.push(Arc::new(StringArray::from_iter(values)) as ArrayRef);
            continue;
        }
        let column = match batch.column_by_name(field.name()) {
            Some(given) if !given.data_type().is_null() => given.clone(),
            _ => new_null_array(field.data_type(), batch.num_rows()),
        };
        used += usize::from(batch.column_by_name(field.name()).is_some());
        let fits = column.data_type() == field.data_type() && (field.is_nullable() || column.logical_null_count() == 0);
        if !fits || !has_no_stray_nulls(&column.to_data()) {
            return None;
        }
        columns.push(column);
    }
    (used == batch.num_columns()).then_some(columns)
}

/// pyarrow lets a nested field that is not nullable hold nulls; Parquet does not.
fn has_no_stray_nulls(data: &arrow_data::ArrayData) -> bool {
    data.validate_nulls().is_ok() && data.child_data().iter().all(has_no_stray_nulls)
}

fn given_row(row: Node) -> (GivenRow, Reason) {
    let member = |name| row.member(name).filter(|value| value.kind() != Kind::Null);
    let text = |name| {
        member(name)
            .map(|value| if value.kind() == Kind::String { value.text().to_owned() } else { text::compact(value) })
    };
    let line_no = member("line_no").filter(|value| value.kind() == Kind::Int).map(|value| value.as_int() as u64);
    let given = GivenRow {
        table_name: text("table_name"),
        source_file: text("source_file"),
        line_no,
        raw_record: text("raw_record"),
    };
    let message = text("error_detail").unwrap_or_else(|| "Set aside by the transform".into());
    (given, Reason::of_record(Code::Transform, message))
}
