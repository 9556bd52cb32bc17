//! A transform's table that has no schema is kept as lines until all its rows are known. A row that could not
//! then be stored is refused here, while its line can still be rejected.

use arrow_schema::Fields;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::columns::{Extras, Float, Provenance, Purpose, TableBuilder};
use crate::json::pointer::{Locator, Place};
use crate::json::{Mark, Node, repr, same_key};
use crate::reject::{Code, Reason};
use crate::schema::MAX_INFERRED_FIELDS;

/// It leaves room for provenance.
const MAX_COLUMNS: usize = MAX_INFERRED_FIELDS - 2;

pub(super) struct UntypedRows {
    columns: IndexSet<Box<str>, RandomState>,
    /// Of the types that earlier runs gave the table.
    stored: Option<TableBuilder>,
}

impl UntypedRows {
    pub fn new(stored: Option<&Fields>) -> Self {
        let stored = stored.map(|fields| TableBuilder::new(fields, &Extras::default(), Purpose::Arrow));
        Self { columns: IndexSet::default(), stored }
    }

    pub fn admit(&mut self, row: Node) -> Result<(), Vec<Reason>> {
        let is_unusual = |value: Node| {
            value.entry().mark == Mark::Decimal || (value.is_number() && Float::DOUBLE.convert(value).is_none())
        };
        if row.descendants().any(is_unusual) {
            self.admit_numbers(row)?;
        }
        let known = self.columns.len();
        self.admit_keys(row).inspect_err(|_| self.columns.truncate(known))
    }

    /// A value of another type than its column's is no fault of its line. That ends the run.
    fn admit_numbers(&mut self, row: Node) -> Result<(), Vec<Reason>> {
        let overflows = |value: &Node| value.entry().mark == Mark::Decimal && value.as_float().is_infinite();
        if let Some(value) = row.descendants().find(|value| overflows(value) && !value.text().ends_with("Infinity")) {
            return Err(misfit(row, value, format!("{} is too large for any column", value.text())));
        }
        let Some(stored) = &mut self.stored else {
            return Ok(());
        };
        let reasons = stored.append(row, Provenance::default()).err().unwrap_or_default();
        stored.truncate(0);
        let is_number = |reason: &Reason| Locator::new(row).find(reason.pointer.as_deref().unwrap_or("")).is_number();
        if reasons.iter().any(is_number) { Err(reasons) } else { Ok(()) }
    }

    fn admit_keys(&mut self, row: Node) -> Result<(), Vec<Reason>> {
        for (index, member) in row.children().enumerate() {
            let key = member.key();
            if self.columns.get_index(index).is_some_and(|usual| same_key(usual, key)) || self.columns.contains(key) {
                continue;
            }
            if key.contains('\0') {
                return Err(misfit(
                    row,
                    member,
                    format!("The key {} has a NUL, which no column's name may", repr::of_str(key)),
                ));
            }
            if self.columns.len() == MAX_COLUMNS {
                let advice = "If the keys are data, move them into a field";
                return Err(misfit(
                    row,
                    row,
                    format!("The row would give its table more than {MAX_COLUMNS} columns. {advice}"),
                ));
            }
            self.columns.insert(key.into());
        }
        Ok(())
    }
}

fn misfit(row: Node, value: Node, message: String) -> Vec<Reason> {
    vec![Reason::of_value(Code::DoesNotFit, Place::of(row, value), value, message)]
}
