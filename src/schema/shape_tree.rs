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
    /// Other keys that stand for a field, each with its index.
    pub aliases: Vec<(String, usize)>,
    /// Whether keys are matched without regard to case, `_` and `-`.
    pub is_loose: bool,
}

static UNKNOWN: ShapeTree =
    ShapeTree { object: Members::Unknown, array: Members::Unknown, declares_object: false, is_text: false };

impl Schema {
    /// Where the schema has no shape, or too large a one, the tree knows nothing.
    pub fn shape_tree(&self, is_loose: bool) -> ShapeTree {
        let Ok(root) = shape_of(self) else {
            return ShapeTree::default();
        };
        // The root is a record even if some branch of it is free-form.
        let object = Contents { form: Form::Fixed, ..root.object.clone() };
        ShapeTree { object: TreeBuilder { size: 0, is_loose }.members(&object, 0), ..ShapeTree::default() }
    }
}

struct TreeBuilder {
    size: usize,
    is_loose: bool,
}

impl TreeBuilder {
    fn members(&mut self, contents: &Contents, depth: usize) -> Members {
        self.size += 1 + contents.fields.len();
        match (contents.form, &contents.each) {
            _ if self.size > 4 * MAX_FIELDS || depth > MAX_NESTING => Members::Unknown,
            (Form::Uniform, Some(each)) => Members::Each(Box::new(self.tree(each, depth + 1))),
            (Form::Fixed, _) if !contents.fields.is_empty() => Members::Fixed(Box::new(self.fields(contents, depth))),
            _ => Members::Unknown,
        }
    }

    fn fields(&mut self, contents: &Contents, depth: usize) -> FieldTrees {
        let mut aliases = Vec::new();
        for (index, field) in contents.fields.values().enumerate() {
            aliases.extend(field.aliases.iter().map(|alias| (alias.clone(), index)));
        }
        FieldTrees {
            keys: KeyIndex::new(contents.fields.keys().map(String::as_str)),
            fields: contents.fields.values().map(|field| self.tree(field, depth + 1)).collect(),
            aliases,
            is_loose: self.is_loose,
        }
    }

    fn tree(&mut self, shape: &Shape, depth: usize) -> ShapeTree {
        ShapeTree {
            object: self.members(&shape.object, depth),
            array: self.members(&shape.array, depth),
            declares_object: shape.cycle.is_some()
                || shape.implied_types().is_some_and(|types| types.contains(&Type::Object)),
            is_text: shape.cycle.is_some() || shape.incompatible_branch().is_some(),
        }
    }
}

impl ShapeTree {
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
