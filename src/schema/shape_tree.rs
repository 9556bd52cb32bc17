//! A schema's shape as a tree to walk beside a record: it tells records from maps, and tuples from lists.

use super::layout::MAX_FIELDS;
use super::shape::{Contents, Form, Shape, Type};
use super::shaper::shape_of;
use super::validator::Schema;
use crate::columns::MAX_NESTING;
use crate::json::pointer::{Place, Step};
use crate::json::{KeyIndex, Kind};

#[derive(Default)]
pub struct ShapeTree {
    pub object: Members,
    pub array: Members,
    pub declares_object: bool,
    /// Whether the value is stored as JSON text although its inside is described.
    pub is_text: bool,
}

#[derive(Default)]
pub enum Members {
    #[default]
    Unknown,
    /// A record or a tuple.
    Fixed(Box<FieldTrees>),
    /// A map or a list.
    Each(Box<ShapeTree>),
}

pub struct FieldTrees {
    pub keys: KeyIndex,
    pub fields: Vec<ShapeTree>,
}

static UNKNOWN: ShapeTree =
    ShapeTree { object: Members::Unknown, array: Members::Unknown, declares_object: false, is_text: false };

impl Schema {
    /// Where the schema has no shape, or too large a one, the tree knows nothing.
    pub fn shape_tree(&self) -> ShapeTree {
        let Ok(root) = shape_of(self) else {
            return ShapeTree::default();
        };
        // The root is a record even if some branch of it is free-form.
        let object = Contents { form: Form::Fixed, ..root.object.clone() };
        ShapeTree { object: Members::of(&object, 0, &mut 0), ..ShapeTree::default() }
    }
}

impl Members {
    fn of(contents: &Contents, depth: usize, size: &mut usize) -> Self {
        *size += 1 + contents.fields.len();
        match (contents.form, &contents.each) {
            _ if *size > 4 * MAX_FIELDS || depth > MAX_NESTING => Self::Unknown,
            (Form::Uniform, Some(each)) => Self::Each(Box::new(ShapeTree::of(each, depth + 1, size))),
            (Form::Fixed, _) if !contents.fields.is_empty() => Self::Fixed(Box::new(FieldTrees {
                keys: KeyIndex::new(contents.fields.keys().map(String::as_str)),
                fields: contents.fields.values().map(|field| ShapeTree::of(field, depth + 1, size)).collect(),
            })),
            _ => Self::Unknown,
        }
    }
}

impl ShapeTree {
    fn of(shape: &Shape, depth: usize, size: &mut usize) -> Self {
        Self {
            object: Members::of(&shape.object, depth, size),
            array: Members::of(&shape.array, depth, size),
            declares_object: shape.cycle.is_some()
                || shape.implied_types().is_some_and(|types| types.contains(&Type::Object)),
            is_text: shape.cycle.is_some() || shape.incompatible_branch().is_some(),
        }
    }

    pub fn child(&self, step: Step) -> &Self {
        let found = match (step, &self.object, &self.array) {
            (Step::Key(_), Members::Each(each), _) | (Step::Index(_), _, Members::Each(each)) => Some(&**each),
            (Step::Key(key), Members::Fixed(record), _) => record.keys.get(key).map(|field| &record.fields[field]),
            (Step::Index(index), _, Members::Fixed(tuple)) => tuple.fields.get(index),
            _ => None,
        };
        found.unwrap_or(&UNKNOWN)
    }

    /// Whether a container of this kind has fields, rather than entries or elements.
    pub fn has_fields(&self, kind: Kind) -> bool {
        if kind == Kind::Object {
            !matches!(self.object, Members::Each(_))
        } else {
            matches!(self.array, Members::Fixed(_))
        }
    }

    /// Whether this is a record that has no field called `name`.
    pub fn lacks(&self, name: &str) -> bool {
        matches!(&self.object, Members::Fixed(record) if record.keys.get(name).is_none())
    }

    /// The place at the end of `steps`. Map keys are data, so its path has `*` for them too.
    pub fn place<'a>(&self, steps: impl Iterator<Item = Step<'a>>) -> Place {
        let (mut place, mut tree) = (Place::default(), self);
        for step in steps {
            place.push(step, matches!(step, Step::Index(_)) || !tree.has_fields(Kind::Object));
            tree = tree.child(step);
        }
        place
    }
}
