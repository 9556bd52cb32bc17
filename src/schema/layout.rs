//! Maps a schema's shape to Arrow columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};

use super::shape::{Contents, Form, Shape, Type, expands_too_far};
use super::shaper::shape_of;
use super::validator::Schema;
use crate::columns::{
    ADDITIONAL_FIELD, ADDITIONAL_LABEL, ITEMS_FIELD, JSON_LABEL, LABEL_KEY, MAX_NESTING, SCALAR_FIELD, is_json,
};
use crate::error::{Error, Result};
use crate::json::pointer::joined;
use crate::json::{Kind, Node, repr};

pub const MAX_FIELDS: usize = 50_000;
const WAY_OUT: &str =
    "Set json_fallback=True to store it as JSON text or, in the pipeline, give the table an OUTPUT_SCHEMAS entry.";

/// The names given to `prune`: fields, and scalar branches such as `calibration__string`.
#[derive(Clone, Debug, Default)]
pub struct PruneNames(pub Vec<String>);

impl PruneNames {
    pub fn has_field(&self, name: &str) -> bool {
        self.0.iter().any(|pruned| pruned == name)
    }

    /// Whether any of the names could concern a field called `name`.
    #[inline]
    pub fn may_concern(&self, name: &str) -> bool {
        let ends_at = |pruned: &str| matches!(pruned.as_bytes().get(name.len()..), Some([] | [b'_', b'_', ..]));
        self.0.iter().any(|pruned| ends_at(pruned) && pruned.starts_with(name))
    }

    /// Whether any of the names could concern a field at any depth of `value`.
    #[inline]
    pub fn may_apply_in(&self, value: Node) -> bool {
        !self.0.is_empty() && value.entries().iter().any(|entry| self.may_concern(entry.key))
    }

    fn has_branch(&self, name: &str, kind: &Type) -> bool {
        let suffixes: &[&str] = match kind {
            Type::String(_) => &["__string"],
            Type::Integer => &["__integer", "__number"],
            Type::Number => &["__number"],
            Type::Boolean => &["__boolean"],
            _ => &[],
        };
        self.0.iter().filter_map(|pruned| pruned.strip_prefix(name)).any(|suffix| suffixes.contains(&suffix))
    }

    pub fn has_scalar(&self, name: &str, value: Node) -> bool {
        let kind = match value.kind() {
            Kind::String => Type::String(None),
            Kind::Int | Kind::BigInt => Type::Integer,
            Kind::Float => Type::Number,
            Kind::Bool => Type::Boolean,
            _ => return false,
        };
        self.has_branch(name, &kind)
    }
}

#[derive(Clone, Default)]
pub struct LayoutOptions {
    pub json_fallback: bool,
    pub prune: PruneNames,
    pub prune_invalid: bool,
    /// The pointers of columns that will be given another type, so that they need have none of their own.
    pub retyped: Vec<String>,
}

impl Schema {
    pub fn layout(&self, options: &LayoutOptions) -> Result<arrow_schema::Schema> {
        let root = shape_of(self)?;
        let refuse = |problem: String| {
            let way_out = "Declare the record's `properties` or, in the pipeline, give the table a transform or an OUTPUT_SCHEMAS entry.";
            Err(Error::Layout(format!("{problem}. {way_out}")))
        };
        if !root.admits(&Type::Object) {
            let found = repr::of_str(&label(root.types.as_deref().unwrap_or_default()));
            return refuse(format!("Root schema must be of type 'object' to map to a struct schema, got: {found}"));
        }
        let fields =
            Mapper { options, fields: 0 }.record(&root.object, ColumnPath { path: "", depth: 0, holder: "" })?;
        match (fields.is_empty(), root.object.form) {
            (false, _) => Ok(arrow_schema::Schema::new(fields)),
            (true, Form::Uniform) => {
                refuse("Top-level root schema cannot be a dynamic map without fixed properties".into())
            }
            (true, _) => {
                refuse("Empty object schema with no properties cannot be converted to a PyArrow struct".into())
            }
        }
    }
}

struct Mapper<'o> {
    options: &'o LayoutOptions,
    fields: usize,
}

/// Where a column is: for messages, for the nesting limit and for pruning.
#[derive(Clone, Copy)]
struct ColumnPath<'a> {
    path: &'a str,
    depth: usize,
    /// The record field that holds it, directly or in a list or map.
    holder: &'a str,
}

impl Mapper<'_> {
    /// An object's fields, and a map for the other members that the schema describes.
    fn record(&mut self, contents: &Contents, column: ColumnPath) -> Result<Vec<Field>> {
        let mut fields = self.fields(contents, column.path, column.depth)?;
        if let Some(each) = contents.additional().filter(|_| !fields.is_empty()) {
            // A schema has a layout whatever its other members are like.
            let options = LayoutOptions { json_fallback: true, ..self.options.clone() };
            let mut mapper = Mapper { options: &options, fields: self.fields };
            let map = mapper.map(each, ColumnPath { depth: column.depth + 1, ..column })?;
            self.fields = mapper.fields;
            fields.push(labelled(ADDITIONAL_FIELD, map, ADDITIONAL_LABEL.into()));
        }
        Ok(fields)
    }

    fn map(&mut self, each: &Shape, column: ColumnPath) -> Result<DataType> {
        let entry = vec![Field::new("key", DataType::Utf8, false), self.each("value", each, column)?];
        Ok(DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false))
    }

    /// The items of a list, or the values of a map.
    fn each(&mut self, name: &str, shape: &Shape, column: ColumnPath) -> Result<Field> {
        self.field(name, shape, ColumnPath { path: &joined(column.path, "*"), depth: column.depth + 1, ..column })
    }

    fn fields(&mut self, contents: &Contents, path: &str, depth: usize) -> Result<Vec<Field>> {
        let options = self.options;
        let can_be_emptied = options.prune_invalid || !options.prune.0.is_empty();
        let kept = contents.fields.iter().filter(|(name, _)| !options.prune.has_field(name));
        kept.map(|(name, shape)| {
            let field =
                self.field(name, shape, ColumnPath { path: &joined(path, name), depth: depth + 1, holder: name })?;
            let is_collection = matches!(field.data_type(), DataType::List(_) | DataType::Map(..)) || is_json(&field);
            let nullable =
                field.is_nullable() || !contents.required.contains(name) || (can_be_emptied && is_collection);
            Ok(field.with_nullable(nullable))
        })
        .collect()
    }

    fn field(&mut self, name: &str, shape: &Shape, column: ColumnPath) -> Result<Field> {
        self.fields += 1;
        if self.fields > MAX_FIELDS {
            return Err(expands_too_far());
        }
        if name.contains('\0') {
            return Err(Error::Layout(format!(
                "The name of {} has a NUL, which Arrow does not allow.",
                repr::of_str(column.path)
            )));
        }
        let implied = shape.implied_types();
        let nullable = implied.as_ref().is_none_or(|types| types.is_empty() || types.contains(&Type::Null));
        let (data_type, type_label) =
            self.data_type(shape, column)?.unwrap_or((DataType::Utf8, Some(JSON_LABEL.into())));
        let comment = shape.comment.as_ref().map(|comment| ("comment".to_owned(), comment.clone()));
        let metadata: HashMap<_, _> =
            comment.into_iter().chain(type_label.map(|text| (LABEL_KEY.to_owned(), text))).collect();
        Ok(Field::new(name, data_type, nullable).with_metadata(metadata))
    }

    fn is_retyped(&self, path: &str) -> bool {
        let is_within =
            |pointer: &String| path.strip_prefix(pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.options.retyped.iter().any(is_within)
    }

    /// The column's type and label, or None for JSON text.
    fn data_type(&mut self, shape: &Shape, column: ColumnPath) -> Result<Option<(DataType, Option<String>)>> {
        let mut shape = std::borrow::Cow::Borrowed(shape);
        if let Some(types) = shape.types.as_ref().filter(|types| types.contains(&Type::Object)) {
            let kept: Vec<_> =
                types.iter().filter(|kind| !self.options.prune.has_branch(column.holder, kind)).cloned().collect();
            if kept.len() < types.len() {
                shape.to_mut().types = Some(kept);
            }
        }
        let place = repr::of_str(column.path);
        match (&shape.cycle, shape.incompatible_branch()) {
            (None, None) => {}
            _ if self.options.json_fallback && shape.is_scalar_or_array() => {}
            _ if self.options.json_fallback || self.is_retyped(column.path) => return Ok(None),
            (Some(reference), _) => {
                let reference = repr::of_str(reference);
                let problem = format!("Circular $ref {reference} at {place}: maximum recursion depth exceeded");
                return Err(Error::Reference(format!("{problem}. {WAY_OUT}")));
            }
            (_, Some(branch)) => {
                return Err(Error::Layout(format!(
                    "Incompatible branch shape '{branch}' in the union at {place}. {WAY_OUT}"
                )));
            }
        }
        let types = shape.implied_types().unwrap_or_default();
        let scalars: Vec<_> =
            types.iter().filter(|kind| !matches!(kind, Type::Null | Type::Array | Type::Object)).cloned().collect();
        let is_array = types.contains(&Type::Array);
        if !is_array && !types.contains(&Type::Object) {
            return Ok(scalar_type(&scalars).map(|data_type| (data_type, Some(label(&scalars)))));
        }
        if column.depth > MAX_NESTING {
            return Ok(None);
        }
        if is_array && !scalars.is_empty() {
            let array = Shape { types: Some(vec![Type::Array]), comment: None, ..Shape::clone(&shape) };
            let items = self.field(ITEMS_FIELD, &array, ColumnPath { depth: column.depth + 1, ..column })?;
            let fields = scalar_field(&scalars).into_iter().chain([items.with_nullable(true)]);
            return Ok(Some((DataType::Struct(fields.collect()), None)));
        }
        let contents = if is_array { &shape.array } else { &shape.object };
        let nested = match (contents.form, &contents.each) {
            (Form::Uniform, Some(each)) if is_array => Some(DataType::List(self.each("item", each, column)?.into())),
            (Form::Uniform, Some(each)) => Some(self.map(each, column)?),
            (Form::Fixed, _) if is_array => record_type(self.fields(contents, column.path, column.depth)?, &scalars),
            (Form::Fixed, _) => record_type(self.record(contents, column)?, &scalars),
            _ => None,
        };
        Ok(nested.map(|data_type| (data_type, None)))
    }
}

/// A struct, with one more field for scalars if the union has any. Parquet has no empty struct.
fn record_type(mut fields: Vec<Field>, scalars: &[Type]) -> Option<DataType> {
    if fields.is_empty() {
        return None;
    }
    if let Some(scalar) = scalar_field(scalars) {
        if fields.iter().any(|field| field.name() == SCALAR_FIELD) {
            return None;
        }
        fields.iter_mut().for_each(|field| field.set_nullable(true));
        fields.push(scalar);
    }
    Some(DataType::Struct(Fields::from(fields)))
}

fn scalar_field(scalars: &[Type]) -> Option<Field> {
    Some(labelled(SCALAR_FIELD, scalar_type(scalars)?, label(scalars)))
}

fn labelled(name: &str, data_type: DataType, label: String) -> Field {
    Field::new(name, data_type, true).with_metadata(HashMap::from([(LABEL_KEY.to_owned(), label)]))
}

fn scalar_type(scalars: &[Type]) -> Option<DataType> {
    let alone = |kind: &Type| match kind {
        Type::Boolean => DataType::Boolean,
        Type::Integer => DataType::Int64,
        Type::Number => DataType::Float64,
        Type::Decimal(precision @ ..=38, scale) => DataType::Decimal128(*precision, *scale),
        Type::Decimal(precision, scale) => DataType::Decimal256(*precision, *scale),
        Type::String(Some(flavour)) if flavour == "date" => DataType::Date32,
        // Two encodings in one column could not be told apart.
        Type::String(Some(flavour)) if matches!(flavour.as_str(), "base64" | "base16") && scalars.len() == 1 => {
            DataType::Binary
        }
        _ => DataType::Utf8,
    };
    scalars.iter().map(alone).reduce(|a, b| match (a, b) {
        (a, b) if a == b => a,
        (DataType::Int64 | DataType::Float64, DataType::Int64 | DataType::Float64) => DataType::Float64,
        _ => DataType::Utf8,
    })
}

fn label(types: &[Type]) -> String {
    let name = |kind: &Type| match kind {
        Type::String(Some(flavour)) => format!("string ({flavour})"),
        Type::String(None) => "string".into(),
        Type::Decimal(..) => "number".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    types.iter().map(name).collect::<Vec<_>>().join(" | ")
}
