//! A schema's shape as a tree to walk beside a record: it tells records from maps, and tuples from lists.

use super::layout::MAX_FIELDS;
use super::shape::{Contents, Form, Shape, Type};
use super::shaper::shape_of;
use super::validator::Schema;
use crate::columns::MAX_NESTING;
use crate::json::pointer::{Place, Step, joined};
use crate::json::{KeyIndex, Kind, Kinds};

pub struct ShapeTree {
    /// Its place among [`Self::pointers`]. Zero for the root, and where nothing is known.
    pub(super) number: usize,
    pub object: Members,
    pub array: Members,
    pub declares_object: bool,
    /// Whether the value is stored as JSON text although its inside is described.
    pub is_text: bool,
    pub(super) kinds: Kinds,
    pub(super) is_date: bool,
    /// Whether it allows a string that has no format.
    pub(super) allows_text: bool,
    /// Whether only some branches of a union declare it.
    pub(super) is_tentative: bool,
}

pub enum Members {
    Unknown,
    /// A record or a tuple.
    Fixed(Box<FieldTrees>),
    /// A map or a list.
    Each(Box<ShapeTree>),
}

pub struct FieldTrees {
    pub keys: KeyIndex,
    pub fields: Vec<ShapeTree>,
    pub(super) required: Vec<usize>,
    pub(super) additional: Option<ShapeTree>,
    /// Other keys that stand for a field, each with its index.
    pub aliases: Vec<(String, usize)>,
    /// Whether keys are matched without regard to case, `_` and `-`.
    pub is_loose: bool,
}

static NOTHING_KNOWN: ShapeTree = UNKNOWN;
const UNKNOWN: ShapeTree = ShapeTree {
    number: 0,
    allows_text: true,
    object: Members::Unknown,
    array: Members::Unknown,
    declares_object: false,
    is_text: false,
    kinds: Kinds::ALL,
    is_date: false,
    is_tentative: false,
};

impl Schema {
    /// Where the schema has no shape, or too large a one, the tree knows nothing.
    pub fn shape_tree(&self, is_loose: bool) -> ShapeTree {
        let Ok(root) = shape_of(self) else {
            return UNKNOWN;
        };
        // The root is a record even if some branch of it is free-form.
        let object = Contents { form: Form::Fixed, ..root.object.clone() };
        ShapeTree {
            object: TreeBuilder { size: 0, trees: 0, is_loose }.members(&object, 0),
            kinds: kinds_of(&root),
            ..UNKNOWN
        }
    }
}

struct TreeBuilder {
    size: usize,
    trees: usize,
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
            required: contents.required.iter().filter_map(|name| contents.fields.get_index_of(name)).collect(),
            additional: contents.additional().map(|each| self.tree(each, depth + 1)),
            aliases,
            is_loose: self.is_loose,
        }
    }

    fn tree(&mut self, shape: &Shape, depth: usize) -> ShapeTree {
        self.trees += 1;
        ShapeTree {
            number: self.trees,
            allows_text: shape.implied_types().is_none_or(|types| types.iter().any(is_plain_string)),
            object: self.members(&shape.object, depth),
            array: self.members(&shape.array, depth),
            declares_object: shape.cycle.is_some()
                || shape.implied_types().is_some_and(|types| types.contains(&Type::Object)),
            is_text: shape.cycle.is_some() || (shape.incompatible_branch().is_some() && !shape.is_scalar_or_array()),
            kinds: kinds_of(shape),
            is_date: shape.types.as_ref().is_some_and(|types| types.iter().all(is_date_or_null)),
            is_tentative: shape.tentative,
        }
    }
}

fn is_date_or_null(kind: &Type) -> bool {
    matches!(kind, Type::String(Some(flavour)) if flavour == "date") || *kind == Type::Null
}

fn is_plain_string(kind: &Type) -> bool {
    matches!(kind, Type::String(flavour) if matches!(flavour.as_deref(), None | Some("base64" | "base16")))
}

fn kinds_of(shape: &Shape) -> Kinds {
    let Some(types) = shape.implied_types() else {
        return Kinds::ALL;
    };
    types.iter().fold(Kinds::NONE, |kinds, kind| {
        kinds.with(match kind {
            Type::Null => &[Kind::Null],
            Type::Boolean => &[Kind::Bool],
            Type::Integer => &[Kind::Int, Kind::BigInt],
            Type::Number | Type::Decimal(..) => &[Kind::Int, Kind::BigInt, Kind::Float],
            Type::String(_) => &[Kind::String],
            Type::Array => &[Kind::Array],
            Type::Object => &[Kind::Object],
        })
    })
}

impl ShapeTree {
    pub fn child(&self, step: Step) -> &Self {
        let found = match (step, &self.object, &self.array) {
            (Step::Key(_), Members::Each(each), _) | (Step::Index(_), _, Members::Each(each)) => Some(&**each),
            (Step::Key(key), Members::Fixed(record), _) => record.keys.get(key).map(|field| &record.fields[field]),
            (Step::Index(index), _, Members::Fixed(tuple)) => tuple.fields.get(index),
            _ => None,
        };
        found.unwrap_or(&NOTHING_KNOWN)
    }

    /// As `child`, but it knows nothing of what only some branches of a union declare.
    pub fn certain_child(&self, step: Step) -> &Self {
        Some(self.child(step)).filter(|child| !child.is_tentative).unwrap_or(&NOTHING_KNOWN)
    }

    /// For the root: the pointer of each tree within it, by its number.
    pub fn pointers(&self) -> Vec<String> {
        let (mut pointers, mut waiting) = (Vec::new(), vec![(self, String::new())]);
        while let Some((tree, pointer)) = waiting.pop() {
            for members in [&tree.object, &tree.array] {
                match members {
                    Members::Each(each) => waiting.push((each, joined(&pointer, "*"))),
                    Members::Fixed(record) => {
                        let named = |(index, field)| (field, joined(&pointer, record.keys.name(index)));
                        waiting.extend(record.fields.iter().enumerate().map(named));
                        waiting.extend(record.additional.iter().map(|each| (each, joined(&pointer, "*"))));
                    }
                    Members::Unknown => {}
                }
            }
            pointers.resize(pointers.len().max(tree.number + 1), String::new());
            pointers[tree.number] = pointer;
        }
        pointers
    }

    /// Whether a container of this kind has fields, rather than entries or elements.
    pub fn has_fields(&self, kind: Kind) -> bool {
        if kind == Kind::Object {
            !matches!(self.object, Members::Each(_))
        } else {
            matches!(self.array, Members::Fixed(_))
        }
    }

    /// Whether the schema says that the value may be an array.
    pub fn declares_array(&self) -> bool {
        self.kinds != Kinds::ALL && self.kinds.has(Kind::Array)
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
