//! The tables that a job writes: those it was given, the side tables, and those that a transform names.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use indexmap::IndexMap;

use super::options::Options;
use crate::columns::{Extras, ITEMS_FIELD, JSON_LABEL, NULL_LABEL, as_text, is_json, map_children};
use crate::error::{Error, Result};
use crate::json::repr;
use crate::json::text::Style;
use crate::output::{LineCodec, Rename, Table};
use crate::reject::{ERRORS, PRUNED, REJECTED, SIDE_TABLES, errors_schema, origin_fields, rejected_schema};

/// The dataset's log, which lies beside the tables.
pub const LOAD_INFO: &str = "_load_info";

pub(super) struct Tables {
    /// The declared tables, then the side tables.
    pub by_name: IndexMap<String, Arc<Table>>,
    pub extras: Extras,
    /// The columns that earlier runs stored.
    pub stored: IndexMap<String, SchemaRef>,
    partitions: IndexMap<String, SchemaRef>,
    lines_style: Style,
    rename: Option<Rename>,
}

impl Tables {
    /// `kept` are the columns that a table source passes through.
    pub fn new(
        declared: &[(String, SchemaRef)],
        kept: &Fields,
        options: &Options,
        rename: Option<Rename>,
    ) -> Result<Self> {
        let extras = Extras {
            undeclared: options.undeclared_fields,
            provenance: options.provenance,
            partitions: Fields::empty(),
            pruned: options.prune.clone(),
            null_values: options.conversions.null_values.clone(),
        };
        let (stored, partitions) = (options.stored_columns.clone(), options.partitions.clone());
        let lines_style = if options.marks_lines { Style::Marked } else { Style::Compact };
        let mut tables = Self { by_name: IndexMap::new(), extras, stored, partitions, lines_style, rename };
        for (name, schema) in declared {
            check_table_name(name)?;
            let schema = keeping_json_text(schema, tables.stored.get(name));
            let table = Table::new(name, &schema, kept, tables.extras_of(name), tables.rename.as_ref())?;
            let table = if options.columns.is_empty() { table } else { table.selecting(&options.columns)? };
            tables.by_name.insert(name.clone(), table);
        }
        tables.by_name.insert(REJECTED.into(), Table::plain(REJECTED, &rejected_schema())?);
        tables.by_name.insert(ERRORS.into(), Table::plain(ERRORS, &errors_schema())?);
        tables.by_name.insert(PRUNED.into(), pruned_table(kept)?);
        Ok(tables)
    }

    fn extras_of(&self, table: &str) -> Extras {
        let partitions = self.partitions.get(table).map(|columns| columns.fields.clone()).unwrap_or_default();
        Extras { partitions, ..self.extras.clone() }
    }

    /// A table with no declared schema takes its batch's, if that can be stored. Otherwise it is JSON Lines.
    pub fn get_or_make(&self, name: &str, batch: Option<&Schema>) -> Arc<Table> {
        if let Some(table) = self.by_name.get(name) {
            return table.clone();
        }
        let adopted = batch.and_then(|schema| self.adopt(name, schema).ok());
        adopted.unwrap_or_else(|| Table::of_lines(name, self.extras_of(name), self.lines_style, LineCodec::Gzip))
    }

    fn adopt(&self, name: &str, schema: &Schema) -> Result<Arc<Table>> {
        let extras = self.extras.fields();
        let is_extra = |field: &Field| extras.iter().any(|extra| extra.name() == field.name());
        let own: Fields = schema.fields().iter().filter(|field| !is_extra(field)).map(with_nulls_as_text).collect();
        let own = following_stored(&Schema::new(own), self.stored.get(name), keep_double);
        Table::new(name, &own, &Fields::empty(), self.extras_of(name), self.rename.as_ref())
    }
}

/// Until another batch shows their type.
fn with_nulls_as_text(field: &FieldRef) -> FieldRef {
    if field.data_type().is_null() { as_text(field, NULL_LABEL) } else { map_children(field, with_nulls_as_text) }
}

/// A union of scalars and a list is a struct, unless the table already has it as JSON text.
pub(super) fn keeping_json_text(schema: &Schema, stored: Option<&SchemaRef>) -> Schema {
    following_stored(schema, stored, |field, stored| {
        let is_union = matches!(field.data_type(), DataType::Struct(own) if own.find(ITEMS_FIELD).is_some());
        (is_union && is_json(stored)).then(|| as_text(field, JSON_LABEL))
    })
}

/// Integers join a stored column of doubles now, while the line of one that is too long can still be rejected.
fn keep_double(field: &FieldRef, stored: &FieldRef) -> Option<FieldRef> {
    let joins = field.data_type().is_integer() && stored.data_type() == &DataType::Float64;
    joins.then(|| Arc::new(field.as_ref().clone().with_data_type(DataType::Float64)))
}

/// What a field becomes, if its stored namesake decides that.
type Rule = fn(&FieldRef, &FieldRef) -> Option<FieldRef>;

fn following_stored(schema: &Schema, stored: Option<&SchemaRef>, rule: Rule) -> Schema {
    fn keep(field: &FieldRef, stored: Option<&FieldRef>, rule: Rule) -> FieldRef {
        let Some(stored) = stored else {
            return field.clone();
        };
        rule(field, stored).unwrap_or_else(|| match stored.data_type() {
            DataType::Struct(stored) => map_children(field, |child| keep(child, named(stored, child), rule)),
            DataType::List(inner) | DataType::Map(inner, _) => {
                map_children(field, |child| keep(child, Some(inner), rule))
            }
            _ => field.clone(),
        })
    }
    fn named<'f>(fields: &'f Fields, like: &Field) -> Option<&'f FieldRef> {
        fields.find(like.name()).map(|(_, field)| field)
    }
    let Some(stored) = stored else {
        return schema.clone();
    };
    let fields: Fields = schema.fields().iter().map(|field| keep(field, named(stored.fields(), field), rule)).collect();
    Schema::new_with_metadata(fields, schema.metadata.clone())
}

fn pruned_table(kept: &Fields) -> Result<Arc<Table>> {
    let own = ["path", "value"].map(|name| Field::new(name, DataType::Utf8, true));
    let origin = origin_fields();
    let mut leading = origin.to_vec();
    for field in kept {
        // A kept column may well be called `path` or `value`.
        let is_taken = origin.iter().chain(&own).any(|other| other.name() == field.name());
        let name = if is_taken { format!("kept_{}", field.name()) } else { field.name().clone() };
        leading.push(Field::clone(field).with_name(name));
    }
    Table::new(PRUNED, &Schema::new(own.to_vec()), &leading.into(), Extras::default(), None)
}

/// A table's name becomes a folder's, so it must not be able to lead anywhere else.
pub fn check_table_name(name: &str) -> Result<()> {
    let problem = if SIDE_TABLES.iter().chain(&[LOAD_INFO]).any(|reserved| name.eq_ignore_ascii_case(reserved)) {
        "it is reserved"
    } else if name.trim().is_empty() || name.len() > 200 {
        "it must have from 1 to 200 bytes"
    } else if name.starts_with('.')
        || name.contains("..")
        || name.contains(['/', '\\'])
        || name.contains(char::is_control)
    {
        "it must be a plain name, with no separator, leading '.', '..' or control character"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("{} cannot be a table name: {problem}", repr::of_str(name))))
}
