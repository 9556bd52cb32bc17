//! A table's definition, and the rows being gathered for it.

use core::fmt::NumBuffer;
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::schema::types::SchemaDescPtr;

use super::lines::LineCodec;
use crate::columns::{
    Extras, LINE_NO, Provenance, Purpose, SOURCE_FILE, TableBuilder, Undeclared, count_leaves, not_a_row, select,
    storable,
};
use crate::error::{Error, Result};
use crate::json::pointer::{Place, steps_of};
use crate::json::text::{self, Style};
use crate::json::{Kind, Node, repr};
use crate::reject::{Code, Reason};

/// Gives a top-level column the name it is stored under.
pub type Rename = Box<dyn Fn(&str) -> Result<String> + Send + Sync>;

#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// The columns that records fill. Empty for a table of JSON Lines, which takes records whole.
    pub declared: Fields,
    pub extras: Extras,
    /// As stored: the kept columns, the declared ones and the extras.
    pub schema: SchemaRef,
    pub leaves: usize,
    /// How a table of JSON Lines writes its records.
    style: Style,
    pub(super) line_codec: LineCodec,
    selection: Option<Selection>,
    parquet_schema: OnceLock<SchemaDescPtr>,
}

/// What `columns` leaves of a table.
#[derive(Clone)]
struct Selection {
    declared: Fields,
    /// For each column that is stored, its place among the kept columns, those declared ones and the extras.
    order: Vec<usize>,
}

impl Table {
    pub fn new(
        name: &str,
        declared: &Schema,
        kept: &Fields,
        mut extras: Extras,
        rename: Option<&Rename>,
    ) -> Result<Arc<Self>> {
        let refuse = |problem| Error::Usage(format!("The table {} cannot be stored: {problem}", repr::of_str(name)));
        let metadata = declared.metadata.clone();
        let declared = storable(declared.fields(), "").map_err(refuse)?;
        let is_free = |field: &&FieldRef| declared.find(field.name()).or(kept.find(field.name())).is_none();
        extras.partitions = extras.partitions.iter().filter(is_free).cloned().collect();
        if !extras.partitions.is_empty() {
            extras.partitions = storable(&extras.partitions, "").map_err(refuse)?;
        }
        let all = kept.iter().chain(&declared).cloned().chain(extras.fields().into_iter().map(Arc::new));
        let mut stored = indexmap::IndexMap::<String, FieldRef>::new();
        for field in all {
            let name = rename.map_or_else(|| Ok(field.name().clone()), |rename| rename(field.name()))?;
            if let Some(other) = stored.insert(name.clone(), field.clone()) {
                let [first, second, name] = [other.name(), field.name(), &name].map(|name| repr::of_str(name));
                return Err(refuse(format!("the columns {first} and {second} would both be named {name}")));
            }
        }
        let fields: Fields = stored.into_iter().map(|(name, field)| Field::clone(&field).with_name(name)).collect();
        let leaves = count_leaves(&DataType::Struct(fields.clone()));
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        Ok(Arc::new(Self {
            name: name.to_owned(),
            declared,
            extras,
            schema,
            leaves,
            style: Style::Compact,
            line_codec: LineCodec::None,
            selection: None,
            parquet_schema: OnceLock::new(),
        }))
    }

    pub fn plain(name: &str, schema: &Schema) -> Result<Arc<Self>> {
        Self::new(name, schema, &Fields::empty(), Extras::default(), None)
    }

    /// The table with only these columns, each a name or a pointer, and those that other options asked for.
    pub fn selecting(&self, columns: &[String]) -> Result<Arc<Self>> {
        let (all, paths): (_, Vec<_>) = (self.schema.fields(), columns.iter().map(|name| steps_of(name)).collect());
        let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
        let unknown = paths.iter().position(|path| select(all, &[path]).is_none());
        let (Some(chosen), None) = (select(all, &paths), unknown) else {
            let names: Vec<_> = all.iter().take(20).map(|field| repr::of_str(field.name())).collect();
            return Err(Error::Usage(format!(
                "columns has {}, which names no column. Give a pointer such as '/a/*/b', or one of {}{}",
                repr::of_str(&columns[unknown.unwrap_or(0)]),
                names.join(", "),
                if all.len() > names.len() { ", ..." } else { "" }
            )));
        };
        let is_in = |fields: &Fields, field: &FieldRef| fields.find(field.name()).is_some();
        let extras = self.extras.fields().len();
        let (kept, extras) = (&all[..all.len() - extras - self.declared.len()], &all[all.len() - extras..]);
        let is_added = |field: &&FieldRef| !is_in(&chosen, field) && !is_in(&self.extras.partitions, field);
        let stored: Fields =
            kept.iter().filter(is_added).chain(&chosen).chain(extras.iter().filter(is_added)).cloned().collect();

        let declared: Fields = chosen.iter().filter(|field| is_in(&self.declared, field)).cloned().collect();
        let built: Vec<_> = kept.iter().chain(&declared).chain(extras).map(|field| field.name()).collect();
        let order = stored.iter().filter_map(|field| built.iter().position(|name| *name == field.name())).collect();
        Ok(Arc::new(Self {
            schema: Arc::new(Schema::new_with_metadata(stored, self.schema.metadata.clone())),
            selection: Some(Selection { declared, order }),
            ..self.clone()
        }))
    }

    /// The columns to store, of the kept ones and those that [`Rows`] built.
    pub fn arranged(&self, columns: Vec<ArrayRef>) -> Vec<ArrayRef> {
        match &self.selection {
            Some(selection) => selection.order.iter().map(|index| columns[*index].clone()).collect(),
            None => columns,
        }
    }

    pub fn of_lines(name: &str, extras: Extras, style: Style, line_codec: LineCodec) -> Arc<Self> {
        let schema = Arc::new(Schema::empty());
        Arc::new(Self {
            name: name.to_owned(),
            declared: Fields::empty(),
            extras,
            schema,
            leaves: 0,
            style,
            line_codec,
            selection: None,
            parquet_schema: OnceLock::new(),
        })
    }

    pub(super) fn parquet_schema(&self) -> Result<SchemaDescPtr> {
        if let Some(schema) = self.parquet_schema.get() {
            return Ok(schema.clone());
        }
        // Spark and Iceberg expect the standard names for the parts of lists and maps.
        let schema = ArrowSchemaConverter::new().with_coerce_types(true).convert(&self.schema)?;
        Ok(self.parquet_schema.get_or_init(|| schema.into()).clone())
    }

    pub fn file_format(&self) -> &'static str {
        match self.line_codec {
            _ if !self.is_lines() => "parquet",
            LineCodec::Gzip => "jsonl.gz",
            _ => "jsonl",
        }
    }

    pub fn is_lines(&self) -> bool {
        self.declared.is_empty()
    }
}

pub enum Batch {
    Columns(Vec<ArrayRef>),
    Lines { text: Vec<u8>, rows: usize },
}

pub fn bytes_in_memory(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| column.get_array_memory_size()).sum()
}

enum Store {
    Columns(Box<TableBuilder>),
    /// The text, and where each line starts.
    Lines(String, Vec<usize>),
}

pub struct Rows {
    pub table: Arc<Table>,
    store: Store,
}

impl Rows {
    pub fn new(table: Arc<Table>, purpose: Purpose) -> Self {
        if table.is_lines() {
            return Self { table, store: Store::Lines(String::new(), Vec::new()) };
        }
        let mut builder = TableBuilder::new(&table.declared, &table.extras, purpose);
        if let Some(selection) = &table.selection {
            builder.narrow(&selection.declared);
        }
        let store = Store::Columns(Box::new(builder));
        Self { table, store }
    }

    pub fn count(&self) -> usize {
        match &self.store {
            Store::Columns(builder) => builder.rows(),
            Store::Lines(_, starts) => starts.len(),
        }
    }

    /// See [`TableBuilder::is_full`].
    #[inline]
    pub fn is_full(&self) -> bool {
        matches!(&self.store, Store::Columns(builder) if builder.is_full())
    }

    /// See [`TableBuilder::append`].
    #[inline]
    pub fn append<'a>(&mut self, record: Node<'a>, provenance: Provenance) -> Result<Undeclared<'a>, Vec<Reason>> {
        match &mut self.store {
            Store::Columns(builder) => builder.append(record, provenance),
            Store::Lines(..) if record.kind() != Kind::Object => Err(vec![not_a_row(record)]),
            Store::Lines(lines, starts) => {
                let start = lines.len();
                push_line(lines, record, &self.table, provenance)?;
                starts.push(start);
                Ok(Vec::new())
            }
        }
    }

    /// Appends a row that is sure to stay.
    #[inline]
    pub fn add(&mut self, record: Node, provenance: Provenance) -> Result<(), Vec<Reason>> {
        let undeclared = self.append(record, provenance)?;
        if let Some(builder) = self.builder() {
            for (record_type, member) in undeclared {
                builder.count_undeclared(record_type, member.key(), provenance);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn builder(&mut self) -> Option<&mut TableBuilder> {
        if let Store::Columns(builder) = &mut self.store { Some(builder) } else { None }
    }

    pub fn truncate(&mut self, rows: usize) {
        match &mut self.store {
            Store::Columns(builder) => builder.truncate(rows),
            Store::Lines(lines, starts) => {
                lines.truncate(starts.get(rows).copied().unwrap_or(lines.len()));
                starts.truncate(rows);
            }
        }
    }

    /// The rows so far, if there are any.
    pub fn take(&mut self) -> Result<Option<Batch>> {
        let rows = self.count();
        Ok(match &mut self.store {
            _ if rows == 0 => None,
            Store::Columns(builder) => Some(Batch::Columns(builder.finish()?)),
            Store::Lines(lines, starts) => {
                starts.clear();
                // A copy has no spare room to hold on to.
                let text = lines.as_bytes().to_vec();
                lines.clear();
                Some(Batch::Lines { text, rows })
            }
        })
    }
}

fn push_line(lines: &mut String, record: Node, table: &Table, from: Provenance) -> Result<(), Vec<Reason>> {
    let added: &[&str] = if table.extras.provenance { &[SOURCE_FILE, LINE_NO] } else { &[] };
    if let Some(member) = added.iter().find_map(|name| record.member(name)) {
        let message = format!("The record has a field {}, which provenance would replace", repr::of_str(member.key()));
        return Err(vec![Reason::of_value(Code::DoesNotFit, Place::of(record, member), member, message)]);
    }
    text::push(lines, record, table.style);
    let mut add = |key: &str, push_value: &dyn Fn(&mut String)| {
        lines.pop();
        lines.push_str(if lines.ends_with('{') { "" } else { "," });
        text::push_string(lines, key, table.style);
        lines.push(':');
        push_value(lines);
        lines.push('}');
    };
    for key in table.extras.partitions.iter().map(|field| field.name()).filter(|key| record.member(key).is_none()) {
        if let Some(value) = from.partition_value(key) {
            add(key, &|lines| text::push_string(lines, value, table.style));
        }
    }
    if table.extras.provenance {
        add(SOURCE_FILE, &|lines| text::push_string(lines, from.file, table.style));
        add(LINE_NO, &|lines| lines.push_str(from.line.format_into(&mut NumBuffer::new())));
    }
    lines.push('\n');
    Ok(())
}
