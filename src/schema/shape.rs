//! What a schema says about the form of its values, and how two such statements combine.
//!
//! `allOf` and `$ref` intersect shapes; `anyOf`, `oneOf` and the conditionals unite them. Where
//! branches disagree on a value, its shape is the wider one.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::columns::ADDITIONAL_FIELD;
use crate::error::{Error, Result};

/// The work allowed for one layout. The largest real schemas take a few hundred thousand steps.
const MAX_STEPS: usize = 3_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    /// With its precision and scale.
    Decimal(u8, i8),
    /// With its format or content encoding.
    String(Option<String>),
    Array,
    Object,
}

/// How the inside of an object or array is described. An intersection mostly takes the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    #[default]
    Free,
    /// Fixed in some branches and uniform in others.
    Mixed,
    /// A map or a list.
    Uniform,
    /// A record or a tuple.
    Fixed,
}

/// The inside of an object or array. A tuple's fields are named `item_0` and so on.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub form: Form,
    pub fields: IndexMap<String, Rc<Shape>>,
    pub required: BTreeSet<String>,
    /// Of a list's items or a map's values. In a record, of the members that are not among `fields`.
    pub each: Option<Rc<Shape>>,
}

impl Contents {
    /// For an object with fields: the shape of its other members, if they can have a map beside those.
    pub fn additional(&self) -> Option<&Rc<Shape>> {
        let is_impossible = |each: &Shape| each.types.as_ref().is_some_and(Vec::is_empty);
        self.each.as_ref().filter(|each| !is_impossible(each) && !self.fields.contains_key(ADDITIONAL_FIELD))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// None if any type will do.
    pub types: Option<Vec<Type>>,
    /// A format or content encoding that awaits a `type`.
    pub flavour: Option<String>,
    pub object: Contents,
    pub array: Contents,
    /// It holds in only some branches of a union, so it may widen another shape but not narrow it.
    pub tentative: bool,
    /// The `$ref` by which it contains itself.
    pub cycle: Option<String>,
    pub comment: Option<String>,
    /// Other keys for the property that has this shape.
    pub aliases: BTreeSet<String>,
}

impl Shape {
    pub fn admits(&self, wanted: &Type) -> bool {
        self.types.as_ref().is_none_or(|types| types.contains(wanted))
    }

    /// The declared types or, failing those, the ones that `properties` and `items` imply.
    pub fn implied_types(&self) -> Option<Vec<Type>> {
        self.types.clone().or_else(|| match (self.object.form, self.array.form) {
            (Form::Free, Form::Free) => None,
            (Form::Free, _) => Some(vec![Type::Array]),
            _ => Some(vec![Type::Object]),
        })
    }

    /// Whether it is a union of scalars and one kind of array.
    pub fn is_scalar_or_array(&self) -> bool {
        self.incompatible_branch() == Some("array")
            && self.cycle.is_none()
            && self.array.form != Form::Mixed
            && !self.admits(&Type::Object)
    }

    /// The branch, `array` or `map`, that cannot share a column with the others.
    pub fn incompatible_branch(&self) -> Option<&'static str> {
        let types = self.implied_types()?;
        let is_union = types.iter().filter(|kind| **kind != Type::Null).count() > 1;
        if types.contains(&Type::Array) && (is_union || self.array.form == Form::Mixed) {
            Some("array")
        } else if types.contains(&Type::Object) {
            (self.object.form == Form::Mixed || (is_union && self.object.form == Form::Uniform)).then_some("map")
        } else {
            None
        }
    }
}

#[derive(Default)]
pub struct Combiner {
    steps: usize,
}

pub type Combine = fn(&mut Combiner, &Rc<Shape>, &Rc<Shape>) -> Result<Rc<Shape>>;

impl Combiner {
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps > MAX_STEPS { Err(expands_too_far()) } else { Ok(()) }
    }

    /// The shape of values that satisfy both.
    pub fn intersect(&mut self, a: &Rc<Shape>, b: &Rc<Shape>) -> Result<Rc<Shape>> {
        if Rc::ptr_eq(a, b) {
            return Ok(a.clone());
        }
        let both = match (a.tentative, b.tentative) {
            (true, true) => return self.unite(a, b),
            _ => Rc::new(self.intersect_firmly(a, b)?),
        };
        let widened = match (a.tentative, b.tentative) {
            (true, _) => self.unite(&both, b)?,
            (_, true) => self.unite(a, &both)?,
            _ => return Ok(both),
        };
        Ok(Rc::new(Shape { comment: both.comment.clone(), ..Rc::unwrap_or_clone(widened) }))
    }

    fn intersect_firmly(&mut self, a: &Shape, b: &Shape) -> Result<Shape> {
        let flavour = b.flavour.clone().or_else(|| a.flavour.clone());
        let types = match (&a.types, &b.types) {
            (Some(a), Some(b)) => {
                Some(a.iter().flat_map(|a| b.iter().filter_map(move |b| common_type(a, b))).collect())
            }
            (only, None) | (None, only) => only.clone(),
        };
        let flavoured = |kind| if kind == Type::String(None) { Type::String(flavour.clone()) } else { kind };
        let types = types.map(|types: Vec<Type>| distinct(types.into_iter().map(flavoured)));
        let mut contents = |kind: Type, a: &Contents, b: &Contents| -> Result<Contents> {
            let (fields, each) = self.merge(a, b, Self::intersect, Rc::clone)?;
            // A list holds any tuple, and a map any record whose fields are only constrained.
            let only_constrains = kind == Type::Array || fields.values().all(|field| field.implied_types().is_none());
            let is_uniform = only_constrains && (a.form == Form::Uniform || b.form == Form::Uniform);
            let form = if is_uniform { Form::Uniform } else { a.form.max(b.form) };
            Ok(Contents { form, fields, required: &a.required | &b.required, each })
        };
        Ok(Shape {
            object: contents(Type::Object, &a.object, &b.object)?,
            array: contents(Type::Array, &a.array, &b.array)?,
            flavour: flavour.filter(|_| types.is_none()),
            types,
            tentative: false,
            cycle: a.cycle.clone().or_else(|| b.cycle.clone()),
            comment: b.comment.clone().or_else(|| a.comment.clone()),
            aliases: &a.aliases | &b.aliases,
        })
    }

    /// The shape of values that satisfy either.
    pub fn unite(&mut self, a: &Rc<Shape>, b: &Rc<Shape>) -> Result<Rc<Shape>> {
        if Rc::ptr_eq(a, b) {
            return Ok(a.clone());
        }
        let (a_types, b_types) = match (&a.types, &b.types) {
            (None, None) => (None, None),
            _ => (a.implied_types(), b.implied_types()),
        };
        let mut contents = |kind: Type, a: &Contents, b: &Contents| {
            let admits = |types: &Option<Vec<Type>>| types.as_ref().is_none_or(|types| types.contains(&kind));
            match (admits(&a_types), admits(&b_types)) {
                (true, true) => self.unite_contents(a, b),
                (true, false) => Ok(a.clone()),
                (false, _) => Ok(b.clone()),
            }
        };
        let object = contents(Type::Object, &a.object, &b.object)?;
        let mut array = contents(Type::Array, &a.array, &b.array)?;
        // Lists of different depths, as in GeoJSON, read better as one JSON text than as a list of texts.
        let clashes = |list: &Contents| list.each.as_ref().is_some_and(|each| each.incompatible_branch().is_some());
        if array.form == Form::Uniform && clashes(&array) && !clashes(&a.array) && !clashes(&b.array) {
            array.form = Form::Mixed;
        }
        Ok(Rc::new(Shape {
            types: a_types.zip(b_types).map(|(a, b)| distinct(a.into_iter().chain(b))),
            flavour: a.flavour.clone().filter(|_| a.flavour == b.flavour),
            object,
            array,
            tentative: a.tentative || b.tentative,
            cycle: a.cycle.clone().or_else(|| b.cycle.clone()),
            comment: a.comment.clone().filter(|_| a.comment == b.comment),
            aliases: &a.aliases | &b.aliases,
        }))
    }

    fn unite_contents(&mut self, a: &Contents, b: &Contents) -> Result<Contents> {
        let tentative = |shape: &Rc<Shape>| match shape.tentative {
            true => shape.clone(),
            false => Rc::new(Shape { tentative: true, ..Shape::clone(shape) }),
        };
        let (fields, each) = self.merge(a, b, Self::unite, tentative)?;
        let form = match (a.form, b.form) {
            (Form::Free, _) | (_, Form::Free) => Form::Free,
            (a, b) if a == b => a,
            _ => Form::Mixed,
        };
        Ok(Contents { form, fields, required: &a.required & &b.required, each })
    }

    /// Pairs up the children of two containers, keeping each name's first position.
    #[expect(clippy::type_complexity, reason = "two members of `Contents`")]
    fn merge(
        &mut self,
        a: &Contents,
        b: &Contents,
        combine: Combine,
        alone: fn(&Rc<Shape>) -> Rc<Shape>,
    ) -> Result<(IndexMap<String, Rc<Shape>>, Option<Rc<Shape>>)> {
        self.spend(1 + a.fields.len() + b.fields.len())?;
        let mut pair = |a: Option<&Rc<Shape>>, b: Option<&Rc<Shape>>| match (a, b) {
            (Some(a), Some(b)) => combine(self, a, b).map(Some),
            _ => Ok(a.or(b).map(alone)),
        };
        let mut fields = IndexMap::new();
        for name in a.fields.keys().chain(b.fields.keys().filter(|name| !a.fields.contains_key(*name))) {
            fields.extend(pair(a.fields.get(name), b.fields.get(name))?.map(|shape| (name.clone(), shape)));
        }
        Ok((fields, pair(a.each.as_ref(), b.each.as_ref())?))
    }
}

pub fn expands_too_far() -> Error {
    Error::Reference(
        "The schema, with its $refs expanded, has more columns than a table can have. Declare the repeated parts as \
         {\"type\": \"object\"}, which is stored as JSON text or, in the pipeline, give the table an OUTPUT_SCHEMAS entry."
            .into(),
    )
}

fn common_type(a: &Type, b: &Type) -> Option<Type> {
    match (a, b) {
        (Type::Integer, Type::Number) | (Type::Number, Type::Integer) => Some(Type::Integer),
        (Type::String(a), Type::String(b)) => Some(Type::String(b.clone().or_else(|| a.clone()))),
        _ => (a == b).then(|| a.clone()),
    }
}

pub fn distinct(types: impl Iterator<Item = Type>) -> Vec<Type> {
    types.fold(Vec::new(), |mut seen, kind| {
        if !seen.contains(&kind) {
            seen.push(kind);
        }
        seen
    })
}
