//! Builds a table's rows, each whole or not at all.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, Fields};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::column::{Column, Compiler, Misfit, Notes, Purpose};
use super::record::Record;
use super::{JSON_LABEL, as_text};
use crate::error::Result;
use crate::json::pointer::{Locator, Place, joined};
use crate::json::text::{self, Style};
use crate::json::{Entry, Kind, Mark, Node, repr};
use crate::reject::{Code, MAX_ERROR_BYTES, Reason};

pub const SOURCE_FILE: &str = "_source_file";
pub const LINE_NO: &str = "_line_no";
const UNDECLARED: &str = "_undeclared";
/// Keys made of data could be endless. Past this many in one place, they are counted together as `*`.
pub const MAX_UNDECLARED_NAMES: usize = 10_000;
/// Bounds the nulls that a batch of sparse rows is padded with.
const MAX_BATCH_CELLS: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UndeclaredFields {
    #[default]
    Drop,
    Keep,
    Reject,
}

/// What a table does beyond its declared columns.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub undeclared: UndeclaredFields,
    pub provenance: bool,
    /// Fields that pruning took out of the layout. They are left only where they are null.
    pub pruned: Vec<String>,
}

impl Extras {
    /// The columns that follow the declared ones.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        if self.undeclared == UndeclaredFields::Keep {
            fields.push(Field::clone(&as_text(&Field::new(UNDECLARED, DataType::Utf8, true), JSON_LABEL)));
        }
        if self.provenance {
            fields.push(Field::new(SOURCE_FILE, DataType::Utf8, false));
            fields.push(Field::new(LINE_NO, DataType::Int64, false));
        }
        fields
    }
}

#[derive(Clone, Copy, Default)]
pub struct Provenance<'a> {
    pub file: &'a str,
    pub line: u64,
}

/// Members that projection dropped: their record type's number, and the member.
pub type Undeclared<'a> = Vec<(usize, Node<'a>)>;

pub struct TableBuilder {
    root: Record,
    extras: Extras,
    extra_columns: Vec<Column>,
    json_is_text: bool,
    rows: usize,
    /// The cells of one row, and those of the items in the batch's lists and maps.
    leaves: usize,
    item_cells: usize,
    record_paths: Vec<String>,
    undeclared: Vec<IndexMap<Box<str>, u64, RandomState>>,
}

impl TableBuilder {
    pub fn new(fields: &Fields, extras: &Extras, purpose: Purpose) -> Self {
        let mut compiler = Compiler { purpose, record_paths: Vec::new() };
        let root = Record::new(fields, "", &mut compiler);
        compiler.purpose = Purpose::BatchRows;
        let extra_columns = extras.fields().iter().map(|field| Column::new(field, "", &mut compiler)).collect();
        let undeclared = vec![IndexMap::default(); compiler.record_paths.len()];
        Self {
            leaves: root.columns.iter().map(|column| column.leaves).sum(),
            item_cells: 0,
            root,
            extras: extras.clone(),
            extra_columns,
            json_is_text: purpose == Purpose::BatchRows,
            rows: 0,
            record_paths: compiler.record_paths,
            undeclared,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether the batch should end, however little input it holds.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows * self.leaves + self.item_cells >= MAX_BATCH_CELLS
    }

    /// For a caller that puts the values of the next row itself, and then calls [`Self::end_row`] or [`Self::truncate`].
    #[inline]
    pub fn root(&mut self) -> &mut Record {
        &mut self.root
    }

    /// Ends a row that has nothing for `_undeclared`.
    #[inline]
    pub fn end_row(&mut self, item_cells: usize, provenance: Provenance) -> Option<()> {
        if self.extras.provenance {
            self.put_extras(None, provenance)?;
        }
        self.rows += 1;
        self.item_cells += item_cells;
        Some(())
    }

    /// Adds a row, or nothing. Pass what it returns to [`Self::count_undeclared`] once the row is sure to stay.
    #[inline]
    pub fn append<'a>(&mut self, record: Node<'a>, provenance: Provenance) -> Result<Undeclared<'a>, Vec<Reason>> {
        let mut notes = Notes::default();
        let matched = if record.kind() == Kind::Object { self.root.put(self.rows, record, &mut notes) } else { None };
        let is_ordinary = matched.is_some() && notes.undeclared.is_empty() && self.extra_columns.is_empty();
        if !is_ordinary && let Err(reasons) = self.complete(record, matched, &mut notes, provenance) {
            self.truncate(self.rows);
            return Err(reasons);
        }
        self.rows += 1;
        self.item_cells += notes.cells;
        Ok(notes.undeclared)
    }

    /// Deals with a misfit, undeclared fields and the extra columns.
    fn complete<'a>(
        &mut self,
        record: Node<'a>,
        matched: Option<usize>,
        notes: &mut Notes<'a>,
        from: Provenance,
    ) -> Result<(), Vec<Reason>> {
        let is_pruned =
            |member: Node| member.kind() == Kind::Null && self.extras.pruned.iter().any(|name| name == member.key());
        notes.undeclared.retain(|(_, member)| !is_pruned(*member));
        if matched.unwrap_or(0) == 0
            && !notes.undeclared.is_empty()
            && !self.root.has_additional()
            && record.children().all(|member| self.root.column_of(member.key()).is_none())
        {
            let names: Vec<_> = record.children().take(5).map(|member| repr::of_str(member.key())).collect();
            let more = if record.count() > names.len() { ", ..." } else { "" };
            let message = format!("None of the record's fields is declared: {}{more}", names.join(", "));
            return Err(vec![Reason::of_value(Code::NoDeclaredFields, Place::default(), record, message)]);
        }
        if matched.is_none() {
            return Err(vec![misfit_reason(record, notes.misfit.take())]);
        }
        if self.extras.undeclared == UndeclaredFields::Reject && !notes.undeclared.is_empty() {
            return Err(undeclared_reasons(record, &notes.undeclared));
        }
        let mut kept = None;
        if self.extras.undeclared == UndeclaredFields::Keep {
            kept = kept_text(record, notes.undeclared.clone(), self.json_is_text);
        }
        let too_large =
            || vec![Reason::of_record(Code::DoesNotFit, "The undeclared fields take more than 2 GiB".into())];
        self.put_extras(kept.as_deref(), from).ok_or_else(too_large)
    }

    fn put_extras(&mut self, kept: Option<&str>, from: Provenance) -> Option<()> {
        let kept = kept.map_or(Entry::null(""), |text| Entry::string("", text));
        let entries = [kept, Entry::string("", from.file), Entry::int("", from.line as i64)];
        let first = usize::from(self.extras.undeclared != UndeclaredFields::Keep);
        for (column, entry) in self.extra_columns.iter_mut().zip(entries[first..].chunks(1)) {
            column.put(self.rows, Node::new(entry), &mut Notes::default())?;
        }
        Some(())
    }

    #[inline]
    pub fn count_undeclared(&mut self, record_type: usize, key: &str) {
        let counts = &mut self.undeclared[record_type];
        if let Some(count) = counts.get_mut(key) {
            *count += 1;
        } else {
            *counts.entry(if counts.len() < MAX_UNDECLARED_NAMES { key } else { "*" }.into()).or_default() += 1;
        }
    }

    /// Pointers and their counts since the last call.
    pub fn take_undeclared(&mut self) -> impl Iterator<Item = (String, u64)> {
        let places = self.record_paths.iter().zip(&mut self.undeclared);
        places.flat_map(|(path, counts)| counts.drain(..).map(|(key, count)| (joined(path, &key), count)))
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = rows;
        if rows == 0 {
            self.item_cells = 0;
        }
        self.root.truncate(rows);
        self.extra_columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    /// The columns so far; the builder starts again empty.
    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = std::mem::take(&mut self.rows);
        self.item_cells = 0;
        let mut columns = self.root.finish(rows)?;
        for column in &mut self.extra_columns {
            columns.push(column.finish(rows)?);
        }
        Ok(columns)
    }
}

/// The `_undeclared` cell: a JSON object of pointers and values, or None if there are none.
fn kept_text(record: Node, members: Undeclared, is_batch_row: bool) -> Option<String> {
    let locator = Locator::new(record);
    let mut kept = String::new();
    for (_, member) in members {
        // A row of a batch brings the text that was kept when its line was read.
        let is_kept_already = is_batch_row && member.key() == UNDECLARED;
        if is_kept_already && member.kind() == Kind::Null {
            continue;
        }
        kept.push(if kept.is_empty() { '{' } else { ',' });
        match member.text().strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
            Some(earlier) if is_kept_already => kept.push_str(earlier),
            _ => {
                text::push_string(&mut kept, &locator.place(member).pointer, Style::Compact);
                kept.push(':');
                text::push(&mut kept, member, Style::Compact);
            }
        }
    }
    (!kept.is_empty()).then(|| kept + "}")
}

/// One for each member, stopping just past the cap on error text.
fn undeclared_reasons(record: Node, members: &Undeclared) -> Vec<Reason> {
    let locator = Locator::new(record);
    let (mut reasons, mut bytes) = (Vec::new(), 0);
    for &(_, member) in members {
        if bytes > MAX_ERROR_BYTES {
            break;
        }
        let place = locator.place(member);
        let message = format!("The field {} is not declared, so it has no column", repr::of_str(&place.pointer));
        bytes += message.len();
        reasons.push(Reason::of_value(Code::DoesNotFit, place, member, message));
    }
    reasons
}

pub fn not_a_row(record: Node) -> Reason {
    let message = format!("{} is not an object, so it cannot be a row", repr::of(record, MAX_ERROR_BYTES));
    Reason::of_value(Code::DoesNotFit, Place::default(), record, message)
}

fn misfit_reason(record: Node, misfit: Option<(Node, Misfit)>) -> Reason {
    let Some((value, misfit)) = misfit else {
        return not_a_row(record);
    };
    let place = Place::of(record, value);
    let column = repr::of_str(&place.pointer);
    let message = match misfit {
        Misfit::Null => format!("None does not fit the column {column}, which is not nullable"),
        Misfit::Missing(name) => {
            format!("No value for the column {}, which is not nullable", repr::of_str(&joined(&place.pointer, &name)))
        }
        Misfit::Type(data_type) => {
            let type_name = match &data_type {
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Dictionary(..) => "string".into(),
                DataType::Struct(_) => "struct".into(),
                DataType::List(_) | DataType::LargeList(_) => "list".into(),
                DataType::FixedSizeList(_, size) => format!("list of {size}"),
                DataType::Map(..) => "map".into(),
                other => other.to_string().to_lowercase(),
            };
            match value.entry().mark {
                Mark::Rounded if type_name.starts_with("decimal") => format!(
                    "The batch held this line's number as the double {}, which is not exact enough for the {type_name} \
                     column {column}; a transform of records keeps every digit",
                    text::number_text(value)
                ),
                // Its repr would be that of the double, which hides the trouble.
                _ if value.is_number() && !value.text().is_empty() && data_type.is_numeric() => {
                    format!("{} does not fit the {type_name} column {column}", value.text())
                }
                _ => format!("{} does not fit the {type_name} column {column}", repr::of(value, MAX_ERROR_BYTES)),
            }
        }
    };
    Reason::of_value(Code::DoesNotFit, place, value, message)
}
