//! Takes what a transform returns. One call's rows land together or not at all.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_schema::Fields;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::account::{Account, GivenRow};
use super::job::{Job, check_table_name};
use crate::columns::Provenance;
use crate::error::Result;
use crate::json::{Kind, Node, text};
use crate::output::{Batch, Rows, Table};
use crate::reject::{Code, REJECTED, Reason};

/// Why a call's rows do not land.
pub enum Refusal {
    /// The transform raised, or returned the wrong shape.
    Failed(String),
    Misfit(Vec<Reason>),
}

struct Destination {
    /// For the rows of record transforms, and of batch transforms, in which JSON columns are text already.
    rows: [Option<Rows>; 2],
    table: Arc<Table>,
    /// What the current call has given.
    pushed: usize,
    offered: Vec<Vec<ArrayRef>>,
    undeclared: Vec<(usize, Box<str>)>,
}

/// What one call gave.
pub(super) struct Yield {
    /// The rows for the entity's own table if it was named, or else the most that one table got.
    pub rows: usize,
    pub rejected: Vec<(GivenRow, Reason)>,
}

pub struct Outlet<'j> {
    job: &'j Job,
    destinations: IndexMap<String, Destination, RandomState>,
    /// The destinations that the current call has used.
    touched: Vec<usize>,
    /// The tables for which it returned an empty batch.
    given_nothing: Vec<String>,
    rejected: Vec<(GivenRow, Reason)>,
    is_batch: bool,
    provenance: Provenance<'j>,
    finished: Vec<(Arc<Table>, Batch)>,
}

impl<'j> Outlet<'j> {
    pub(super) fn new(job: &'j Job) -> Self {
        let (destinations, provenance) = Default::default();
        Self {
            job,
            destinations,
            touched: Vec::new(),
            given_nothing: Vec::new(),
            rejected: Vec::new(),
            is_batch: false,
            provenance,
            finished: Vec::new(),
        }
    }

    /// Adds one row.
    pub fn push(&mut self, table: &str, row: Node) -> Result<(), Refusal> {
        if table == REJECTED {
            self.rejected.push(given_row(row));
            return Ok(());
        }
        let (is_batch, provenance) = (self.is_batch, self.provenance);
        let job = self.job;
        let destination = self.destination(table, None)?;
        let rows = destination.rows[usize::from(is_batch)]
            .get_or_insert_with(|| Rows::new(destination.table.clone(), is_batch));
        let undeclared = rows.append(row, provenance).map_err(|mut reasons| {
            let advice = if job.tables.contains_key(table) {
                ""
            } else {
                ", which has the types of its first batch; declare it in OUTPUT_SCHEMAS"
            };
            reasons
                .iter_mut()
                .for_each(|reason| reason.message.push_str(&format!(" (a row for the table '{table}'{advice})")));
            Refusal::Misfit(reasons)
        })?;
        destination.undeclared.extend(undeclared.into_iter().map(|(record, member)| (record, member.key().into())));
        destination.pushed += 1;
        Ok(())
    }

    /// Adds batches as they are, if their columns are the table's. If not, push their rows instead.
    pub fn offer(&mut self, table: &str, batches: &[RecordBatch]) -> Result<bool, Refusal> {
        let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else {
            self.given_nothing.push(table.to_owned());
            return Ok(true);
        };
        if table == REJECTED {
            return Ok(false);
        }
        let destination = self.destination(table, Some(first))?;
        let conformed: Option<Vec<_>> = batches.iter().map(|batch| conformed(batch, &destination.table)).collect();
        Ok(conformed.map(|batches| destination.offered.extend(batches)).is_some())
    }

    fn destination(&mut self, name: &str, first_batch: Option<&RecordBatch>) -> Result<&mut Destination, Refusal> {
        let index = match self.destinations.get_index_of(name) {
            Some(index) => index,
            None => {
                check_table_name(name).map_err(|error| Refusal::Failed(error.to_string()))?;
                let table = self.job.tables.get(name).cloned().or_else(|| self.adopt(name, first_batch?));
                let table = table.unwrap_or_else(|| Table::of_lines(name));
                let destination =
                    Destination { rows: [None, None], table, pushed: 0, offered: Vec::new(), undeclared: Vec::new() };
                self.destinations.insert_full(name.to_owned(), destination).0
            }
        };
        if !self.touched.contains(&index) {
            self.touched.push(index);
        }
        Ok(&mut self.destinations[index])
    }

    /// A table with no declared schema takes its first batch's, if that can be stored.
    fn adopt(&self, name: &str, batch: &RecordBatch) -> Option<Arc<Table>> {
        let extras = self.job.extras.fields();
        let is_own = |field: &&arrow_schema::FieldRef| extras.iter().all(|extra| extra.name() != field.name());
        let schema =
            arrow_schema::Schema::new(batch.schema().fields().iter().filter(is_own).cloned().collect::<Fields>());
        Table::new(name, &schema, &Fields::empty(), self.job.extras.clone(), self.job.rename.as_ref()).ok()
    }

    pub(super) fn begin(&mut self, is_batch: bool, provenance: Provenance<'j>) {
        (self.is_batch, self.provenance) = (is_batch, provenance);
    }

    /// Keeps what the current call gave.
    pub(super) fn commit(&mut self, entity: &str) -> Result<Yield> {
        let (mut own, mut most) = (self.given_nothing.drain(..).any(|table| table == entity).then_some(0), 0);
        for index in self.touched.drain(..) {
            let destination = &mut self.destinations[index];
            let offered: usize = destination.offered.iter().map(|columns| columns[0].len()).sum();
            let count = std::mem::take(&mut destination.pushed) + offered;
            most = most.max(count);
            own = own.or((destination.table.name == entity).then_some(count));
            if let Some(rows) = &mut destination.rows[usize::from(self.is_batch)] {
                if let Some(builder) = rows.builder() {
                    destination.undeclared.drain(..).for_each(|(record, key)| builder.count_undeclared(record, &key));
                }
                // The next call may offer a batch, which must come after these rows.
                if self.is_batch {
                    self.finished.extend(rows.take()?.map(|batch| (destination.table.clone(), batch)));
                }
            }
            self.finished.extend(
                destination.offered.drain(..).map(|columns| (destination.table.clone(), Batch::Columns(columns))),
            );
        }
        Ok(Yield { rows: own.unwrap_or(most), rejected: std::mem::take(&mut self.rejected) })
    }

    /// Takes back what the current call gave.
    pub(super) fn abort(&mut self) {
        for index in self.touched.drain(..) {
            let destination = &mut self.destinations[index];
            if let Some(rows) = &mut destination.rows[usize::from(self.is_batch)] {
                rows.truncate(rows.count() - std::mem::take(&mut destination.pushed));
            }
            destination.offered.clear();
            destination.undeclared.clear();
        }
        self.rejected.clear();
        self.given_nothing.clear();
    }

    /// The rows that have landed since the last call.
    pub(super) fn take(&mut self, account: &mut Account) -> Result<Vec<(Arc<Table>, Batch)>> {
        for rows in self.destinations.values_mut().flat_map(|destination| &mut destination.rows).flatten() {
            self.finished.extend(rows.take()?.map(|batch| (rows.table.clone(), batch)));
            account.count_undeclared(rows);
        }
        Ok(std::mem::take(&mut self.finished))
    }
}

/// The batch's columns in the table's order, if each has the table's type and none is left over.
fn conformed(batch: &RecordBatch, table: &Table) -> Option<Vec<ArrayRef>> {
    let extras = table.extras.fields();
    let mut used = 0;
    let columns = table.declared.iter().map(AsRef::as_ref).chain(&extras).map(|field| {
        let given = batch.column_by_name(field.name()).inspect(|_| used += 1).cloned();
        let column = given.unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()));
        let fits = column.data_type() == field.data_type() && (field.is_nullable() || column.logical_null_count() == 0);
        (fits && has_no_stray_nulls(&column.to_data())).then_some(column)
    });
    let columns: Vec<_> = columns.collect::<Option<_>>()?;
    (!table.is_lines() && used == batch.num_columns()).then_some(columns)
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
    (
        given,
        Reason::of_record(Code::Transform, text("error_detail").unwrap_or_else(|| "Set aside by the transform".into())),
    )
}
