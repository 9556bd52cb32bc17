//! A schema's layout as a tree to walk beside a record.

use arrow_schema::{DataType, Field, Fields};

use crate::columns::{is_json, is_tuple};
use crate::json::KeyIndex;
use crate::json::pointer::{Place, Step};

#[derive(Default)]
pub enum Guide {
    /// A scalar, or a value that the schema does not declare.
    #[default]
    Plain,
    Json,
    Record(Box<RecordGuide>),
    Tuple(Vec<Guide>),
    List(Box<Guide>),
    Map(Box<Guide>),
}

pub struct RecordGuide {
    pub(super) keys: KeyIndex,
    pub(super) fields: Vec<Guide>,
}

impl Guide {
    pub fn of_fields(fields: &Fields) -> Self {
        let keys = KeyIndex::new(fields.iter().map(|field| field.name().as_str()));
        Self::Record(Box::new(RecordGuide { keys, fields: fields.iter().map(|field| Self::of(field)).collect() }))
    }

    fn of(field: &Field) -> Self {
        match field.data_type() {
            DataType::Struct(fields) if is_tuple(fields) => {
                Self::Tuple(fields.iter().map(|field| Self::of(field)).collect())
            }
            DataType::Struct(fields) => Self::of_fields(fields),
            DataType::List(item) => Self::List(Box::new(Self::of(item))),
            DataType::Map(entry, _) => match entry.data_type() {
                DataType::Struct(pair) => Self::Map(Box::new(Self::of(&pair[1]))),
                _ => Self::Plain,
            },
            _ if is_json(field) => Self::Json,
            _ => Self::Plain,
        }
    }

    /// The guide for the child at `index`, whose name is `key`.
    pub fn child(&self, key: &str, index: usize) -> &Self {
        match self {
            Self::Record(record) => record.keys.get(key).map_or(&Self::Plain, |field| &record.fields[field]),
            Self::Tuple(items) => items.get(index).unwrap_or(&Self::Plain),
            Self::List(each) | Self::Map(each) => each,
            Self::Plain | Self::Json => &Self::Plain,
        }
    }

    /// The place at the end of `steps`. Map keys are data, so its path has `*` for them too.
    pub fn place<'a>(&self, steps: impl Iterator<Item = Step<'a>>) -> Place {
        let (mut place, mut guide) = (Place::default(), self);
        for step in steps {
            place.push(step, matches!(step, Step::Index(_)) || matches!(guide, Self::Map(_)));
            guide = match step {
                Step::Key(key) => guide.child(key, 0),
                Step::Index(index) => guide.child("", index),
            };
        }
        place
    }

    pub fn expects_object(&self) -> bool {
        matches!(self, Self::Record(_) | Self::Map(_) | Self::Json)
    }

    /// Whether this is a record that has no field called `name`.
    pub fn lacks(&self, name: &str) -> bool {
        matches!(self, Self::Record(record) if record.keys.get(name).is_none())
    }
}
