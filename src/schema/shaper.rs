//! Walks a schema, through its references, to find its shape.

use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::Draft;
use referencing::Resolver;
use serde_json::Value;

use super::prepare::ALIASES;
use super::shape::{Combine, Combiner, Contents, Form, Shape, Type, distinct, expands_too_far};
use super::validator::{Schema, reference_error};
use crate::error::{Error, Result};
use crate::json::repr;

const MAX_OPEN_REFERENCES: usize = 200;
/// Combining shapes one by one takes time as the square of their number, so more than this go by halves.
const MAX_COMBINED_IN_TURN: usize = 64;
/// Gives a number its precision and scale, in the schema that is inferred for what a transform returned.
pub(super) const DECIMAL: &str = "x-cdm-decimal";

pub fn shape_of(schema: &Schema) -> Result<Rc<Shape>> {
    let mut shaper = Shaper { schema, combiner: Combiner::default(), done: HashMap::new(), open: Vec::new() };
    shaper.reference("#", &Scope { resolver: schema.resolver()?, draft: schema.draft, depth: 0 })
}

#[derive(Clone)]
struct Scope<'s> {
    resolver: Resolver<'s>,
    draft: Draft,
    /// How many objects and arrays down the record we are.
    depth: usize,
}

struct Shaper<'s> {
    schema: &'s Schema,
    combiner: Combiner,
    done: HashMap<*const Value, Rc<Shape>>,
    /// The reference targets being walked, each with the depth where it was entered.
    open: Vec<(*const Value, usize)>,
}

impl<'s> Shaper<'s> {
    fn reference(&mut self, reference: &str, scope: &Scope<'s>) -> Result<Rc<Shape>> {
        let resolved =
            scope.resolver.lookup(reference).map_err(|error| reference_error(&error, &self.schema.findings))?;
        let (target, resolver, draft) = resolved.into_inner();
        let written = self.schema.findings.original_text(reference);
        match self.open.iter().find(|(open, _)| std::ptr::eq(*open, target)) {
            Some((_, depth)) if *depth == scope.depth => {
                let written = repr::of_str(written);
                return Err(Error::Reference(format!("Circular $ref detected at {written}. It leads only to itself.")));
            }
            Some(_) => return Ok(cyclic(written)),
            None if self.open.len() > MAX_OPEN_REFERENCES => return Err(expands_too_far()),
            None => {}
        }
        if let Some(shape) = self.done.get(&std::ptr::from_ref(target)) {
            return Ok(shape.clone());
        }
        self.open.push((target, scope.depth));
        let shape = self.entered(target, &Scope { resolver, draft, depth: scope.depth })?;
        self.open.pop();
        self.done.insert(target, shape.clone());
        Ok(shape)
    }

    fn subschema(&mut self, schema: &Value, scope: &Scope<'s>) -> Result<Rc<Shape>> {
        let resolver = scope.resolver.in_subresource(scope.draft.create_resource_ref(schema));
        let resolver = resolver.map_err(|error| reference_error(&error, &self.schema.findings))?;
        self.entered(schema, &Scope { resolver, ..*scope })
    }

    fn entered(&mut self, schema: &Value, scope: &Scope<'s>) -> Result<Rc<Shape>> {
        self.combiner.spend(1)?;
        if schema == &Value::Bool(false) {
            return Ok(Rc::new(Shape { types: Some(Vec::new()), ..Shape::default() }));
        }
        let mut parts = Vec::new();
        if let Some(reference) = schema["$ref"].as_str() {
            let target = self.reference(reference, scope)?;
            if scope.draft < Draft::Draft201909 {
                return Ok(target);
            }
            parts.push(target);
        }
        if let Some(reference) = schema["$dynamicRef"].as_str().or(schema["$recursiveRef"].as_str()) {
            return Ok(cyclic(reference));
        }
        for branch in list(&schema["allOf"]) {
            parts.push(self.subschema(branch, scope)?);
        }
        let own = self.own(schema, scope)?;
        // A bare reference stays the same shape as its target, which makes uniting them free.
        if parts.is_empty() || schema.as_object().is_some_and(|keywords| keywords.len() > 1) {
            parts.push(own);
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches = self.union(list(&schema[keyword]).iter(), scope)?;
            parts.extend(branches.map(|union| Rc::new(Shape { comment: None, ..Rc::unwrap_or_clone(union) })));
        }
        let dependent = if scope.draft < Draft::Draft201909 { "dependencies" } else { "dependentSchemas" };
        let dependent = members(&schema[dependent]).map(|(_, schema)| schema).filter(|schema| schema.is_object());
        let conditional: Vec<_> = dependent.chain(schema.get("then")).chain(schema.get("else")).collect();
        if !conditional.is_empty() {
            parts.extend(self.union(conditional.into_iter().chain([&Value::Bool(true)]), scope)?);
        }
        self.fold(parts, Combiner::intersect).map(Option::unwrap_or_default)
    }

    fn union<'v>(&mut self, branches: impl Iterator<Item = &'v Value>, scope: &Scope<'s>) -> Result<Option<Rc<Shape>>> {
        let shapes = branches.map(|branch| self.subschema(branch, scope)).collect::<Result<_>>()?;
        self.fold(shapes, Combiner::unite)
    }

    fn fold(&mut self, mut shapes: Vec<Rc<Shape>>, combine: Combine) -> Result<Option<Rc<Shape>>> {
        if shapes.len() > MAX_COMBINED_IN_TURN {
            let later = shapes.split_off(shapes.len() / 2);
            shapes = [self.fold(shapes, combine)?, self.fold(later, combine)?].into_iter().flatten().collect();
        }
        let mut shapes = shapes.into_iter();
        let first = shapes.next();
        first.map(|first| shapes.try_fold(first, |all, next| combine(&mut self.combiner, &all, &next))).transpose()
    }

    /// The shape given by a schema's own keywords, without references and combinators.
    fn own(&mut self, schema: &Value, scope: &Scope<'s>) -> Result<Rc<Shape>> {
        let inner = Scope { depth: scope.depth + 1, ..scope.clone() };
        let encoding = schema["contentEncoding"].as_str().filter(|name| matches!(*name, "base64" | "base16"));
        // Dates that are not checked need a column that takes any text.
        let format = schema["format"]
            .as_str()
            .filter(|name| *name != "date" || !self.schema.ignore_formats.iter().any(|ignored| ignored == name));
        let flavour = encoding.or(format).map(String::from);
        let decimal = schema.get(DECIMAL).and_then(|given| serde_json::from_value(given.clone()).ok());
        let named_type = |name: &Value| match decimal {
            Some((precision, scale)) if name == "number" => Type::Decimal(precision, scale),
            _ => named_type(name, &flavour),
        };
        let types = match (&schema["type"], schema.get("const"), schema["enum"].as_array()) {
            (Value::Array(names), ..) => Some(distinct(names.iter().map(named_type))),
            (name @ Value::String(_), ..) => Some(vec![named_type(name)]),
            (_, Some(literal), _) => Some(vec![literal_type(literal, &flavour)]),
            (_, _, Some(literals)) => Some(distinct(literals.iter().map(|literal| literal_type(literal, &flavour)))),
            _ => None,
        };
        Ok(Rc::new(Shape {
            flavour: flavour.filter(|_| types.is_none()),
            types,
            object: self.object(schema, &inner)?,
            array: self.array(schema, &inner)?,
            comment: schema["description"].as_str().filter(|text| !text.is_empty()).map(String::from),
            aliases: list(&schema[ALIASES]).iter().filter_map(Value::as_str).map(String::from).collect(),
            ..Shape::default()
        }))
    }

    fn object(&mut self, schema: &Value, inner: &Scope<'s>) -> Result<Contents> {
        let required = list(&schema["required"]).iter().filter_map(Value::as_str).map(String::from).collect();
        let mut object = Contents { required, ..Contents::default() };
        for (name, property) in members(&schema["properties"]) {
            object.fields.insert(name.clone(), self.subschema(property, inner)?);
        }
        let additional = &schema["additionalProperties"];
        let values = members(&schema["patternProperties"]).map(|(_, value)| value);
        let constrains = |value: &&Value| value.as_object().is_some_and(|keywords| !keywords.is_empty());
        object.each = self.union(values.chain(Some(additional).filter(constrains)), inner)?;
        if object.each.is_some() && object.fields.is_empty() {
            object.form = Form::Uniform;
        } else if !object.fields.is_empty() || additional == &Value::Bool(false) {
            object.form = Form::Fixed;
        }
        Ok(object)
    }

    fn array(&mut self, schema: &Value, inner: &Scope<'s>) -> Result<Contents> {
        let (prefix, rest) = match &schema["items"] {
            Value::Array(prefix) => (&prefix[..], &schema["additionalItems"]),
            items if inner.draft == Draft::Draft202012 => (list(&schema["prefixItems"]), items),
            items => (&[][..], items),
        };
        let mut array = Contents::default();
        if prefix.is_empty() && rest.is_object() {
            (array.form, array.each) = (Form::Uniform, Some(self.subschema(rest, inner)?));
        } else if !prefix.is_empty() && matches!(rest, Value::Null | Value::Bool(false)) {
            array.form = Form::Fixed;
            for (index, item) in prefix.iter().enumerate() {
                array.fields.insert(format!("item_{index}"), self.subschema(item, inner)?);
            }
            let least = schema["minItems"].as_u64().unwrap_or(0);
            array.required = array.fields.keys().take(least as usize).cloned().collect();
        }
        Ok(array)
    }
}

fn cyclic(reference: &str) -> Rc<Shape> {
    Rc::new(Shape { cycle: Some(reference.to_owned()), ..Shape::default() })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn named_type(name: &Value, flavour: &Option<String>) -> Type {
    match name.as_str() {
        Some("boolean") => Type::Boolean,
        Some("integer") => Type::Integer,
        Some("number") => Type::Number,
        Some("string") => Type::String(flavour.clone()),
        Some("array") => Type::Array,
        Some("object") => Type::Object,
        _ => Type::Null,
    }
}

fn literal_type(literal: &Value, flavour: &Option<String>) -> Type {
    match literal {
        Value::Null => Type::Null,
        Value::Bool(_) => Type::Boolean,
        Value::Number(number) if number.is_f64() => Type::Number,
        Value::Number(_) => Type::Integer,
        Value::String(_) => Type::String(flavour.clone()),
        Value::Array(_) => Type::Array,
        Value::Object(_) => Type::Object,
    }
}
