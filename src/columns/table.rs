//! Builds a table's rows, each whole or not at all.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Fields};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::column::{Column, Compiler, Misfit, Notes, Purpose};
use super::extras::{Extras, Provenance, UNDECLARED, UndeclaredFields};
use super::record::Record;
use crate::error::Result;
use crate::json::pointer::{Locator, Place, joined};
use crate::json::text::{self, Style};
use crate::json::{Entry, Kind, Mark, Node, repr};
use crate::reject::{Code, MAX_ERROR_BYTES, Reason};

/// Keys made of data could be endless. Past this many in one place, they are counted together as `*`.
pub const MAX_UNDECLARED_NAMES: usize = 10_000;
/// Bounds the nulls that a batch of sparse rows is padded with.
const MAX_BATCH_CELLS: usize = 2 << 20;

/// How often an undeclared field was seen, and where first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sightings {
    pub count: u64,
    pub file: String,
    /// Zero if it is not known.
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
    undeclared: Vec<IndexMap<Box<str>, Sightings, RandomState>>,
    /// By pointer, for the batches that have ended. None if there is nothing to count.
    converted: Option<IndexMap<String, u64>>,
}

impl TableBuilder {
    pub fn new(fields: &Fields, extras: &Extras, purpose: Purpose) -> Self {
        let null_values = extras.null_values.clone();
        let mut compiler = Compiler { purpose, record_paths: Vec::new(), null_values, has_retyped: false };
        let root = Record::new(fields, "", &mut compiler);
        let mut extra_columns = Vec::new();
        for field in extras.fields() {
            if extra_columns.len() == extras.partitions.len() {
                compiler.purpose = Purpose::BatchRows;
            }
            extra_columns.push(Column::new(&field, &joined("", field.name()), &mut compiler));
        }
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
            // The rows of a batch were counted when it was built.
            converted: (compiler.has_retyped && purpose != Purpose::BatchRows).then(IndexMap::new),
        }
    }

    /// Has it build only these of its declared columns, which [`super::select`] gave.
    pub fn narrow(&mut self, fields: &Fields) {
        self.root.narrow(fields);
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
        if !self.extra_columns.is_empty() {
            self.put_partition(provenance).ok()?;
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
        self.put_partition(from).map_err(|key| {
            let folder = repr::of_str(&format!("{key}={}", from.partition_value(key).unwrap_or_default()));
            vec![Reason::of_record(Code::DoesNotFit, format!("The folder {folder} does not fit its column"))]
        })?;
        let too_large =
            || vec![Reason::of_record(Code::DoesNotFit, "The undeclared fields take more than 2 GiB".into())];
        self.put_extras(kept.as_deref(), from).ok_or_else(too_large)
    }

    /// Fails with the key whose value does not fit.
    fn put_partition(&mut self, from: Provenance) -> Result<(), &String> {
        for (column, field) in self.extra_columns.iter_mut().zip(&self.extras.partitions) {
            if let Some(value) = from.partition_value(field.name()) {
                let entry = [Entry::string("", value)];
                column.put(self.rows, Node::new(&entry), &mut Notes::default()).ok_or(field.name())?;
            }
        }
        Ok(())
    }

    fn put_extras(&mut self, kept: Option<&str>, from: Provenance) -> Option<()> {
        let kept = kept.map_or(Entry::null(""), |text| Entry::string("", text));
        let entries = [kept, Entry::string("", from.file), Entry::int("", from.line as i64)];
        let first = usize::from(self.extras.undeclared != UndeclaredFields::Keep);
        let columns = &mut self.extra_columns[self.extras.partitions.len()..];
        for (column, entry) in columns.iter_mut().zip(entries[first..].chunks(1)) {
            column.put(self.rows, Node::new(entry), &mut Notes::default())?;
        }
        Some(())
    }

    #[inline]
    pub fn count_undeclared(&mut self, record_type: usize, key: &str, from: Provenance) {
        let counts = &mut self.undeclared[record_type];
        if let Some(sightings) = counts.get_mut(key) {
            sightings.count += 1;
        } else {
            let key = if counts.len() < MAX_UNDECLARED_NAMES { key } else { "*" };
            let first = || Sightings { count: 0, file: from.file.to_owned(), line: from.line };
            counts.entry(key.into()).or_insert_with(first).count += 1;
        }
    }

    /// By pointer, since the last call.
    pub fn take_undeclared(&mut self) -> impl Iterator<Item = (String, Sightings)> {
        let places = self.record_paths.iter().zip(&mut self.undeclared);
        places.flat_map(|(path, counts)| counts.drain(..).map(|(key, sightings)| (joined(path, &key), sightings)))
    }

    /// By pointer, the values that were converted in the batches that have ended since the last call.
    pub fn take_converted(&mut self) -> impl Iterator<Item = (String, u64)> {
        self.converted.iter_mut().flat_map(|converted| converted.drain(..))
    }

    fn count_converted(&mut self) {
        let Some(converted) = &mut self.converted else {
            return;
        };
        for column in self.root.columns.iter_mut().chain(&mut self.extra_columns) {
            column.for_each(&mut |inner| {
                if let Some((pointer, count)) = inner.retyped.as_mut().and_then(|retyped| retyped.take_count()) {
                    *converted.entry(pointer.to_owned()).or_default() += count;
                }
            });
        }
    }

    /// Ends a batch that was built for its verdicts alone.
    pub fn discard(&mut self) {
        self.count_converted();
        self.truncate(0);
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
        self.count_converted();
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
        match member.text().strip_circumfix('{', '}') {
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
                DataType::Timestamp(unit, _) => format!("timestamp[{unit}]").replace('µ', "u"),
                other => other.to_string().to_lowercase(),
            };
            match value.entry().mark {
                Mark::Rounded if type_name.starts_with("decimal") => format!(
                    "The batch held this line's number as the double {}, which is not exact enough for the {type_name} \
                     column {column}; a transform of records keeps every digit",
                    text::number_text(value)
                ),
                // Its repr would be that of the double, which hides the trouble.
                _ if value.is_number()
                    && !value.text().is_empty()
                    && (data_type.is_numeric() || data_type.is_temporal()) =>
                {
                    format!("{} does not fit the {type_name} column {column}", value.text())
                }
                _ => format!("{} does not fit the {type_name} column {column}", repr::of(value, MAX_ERROR_BYTES)),
            }
        }
    };
    Reason::of_value(Code::DoesNotFit, place, value, message)
}
