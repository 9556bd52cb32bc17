//! Lets the `jsonschema` crate validate the tape in place.

use std::borrow::Cow;

use jsonschema::JsonType;
use jsonschema::json::{self as traits, JsonNumber, NodeIdentity};
use jsonschema_value::LazyInstance;
use serde_json::{Number, Value};

use super::equality::{equals, fingerprint};
use super::tape::{Children, Entry, Kind, Node};

pub struct TapeJson;

impl traits::Json for TapeJson {
    type Node<'a> = Node<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup is itself a pass over the members, so one pass always beats several lookups.
    const KEYS_PER_LOOKUP: usize = 1 << 20;
    const MEMBERS_PER_PROPERTY: usize = 1 << 20;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(Node<'_>) -> T) -> T {
        visit(Node::new(&[Entry::string("", string)]))
    }
}

impl<'a> traits::Node<'a, TapeJson> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Self;

    #[inline]
    fn as_object(&self) -> Option<Self> {
        (self.kind() == Kind::Object).then_some(*self)
    }

    #[inline]
    fn as_array(&self) -> Option<Self> {
        (self.kind() == Kind::Array).then_some(*self)
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| Cow::Borrowed(self.text()))
    }

    #[inline]
    fn as_number(&self) -> Option<Self> {
        Node::is_number(*self).then_some(*self)
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.as_bool())
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    #[inline]
    fn is_string(&self) -> bool {
        self.kind() == Kind::String
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.kind() {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Int | Kind::BigInt | Kind::Float => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    #[inline]
    fn string_length_within(&self, min: u64, max: u64) -> Option<bool> {
        let text = self.as_string()?;
        // A character takes one to four bytes, which usually settles it without counting.
        let bytes = text.len() as u64;
        Some((bytes <= max && bytes.div_ceil(4) >= min) || (min..=max).contains(&(text.chars().count() as u64)))
    }

    #[inline]
    fn equals_value(&self, expected: &Value) -> bool {
        equals(*self, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let owned = |child: Node| child.to_value().into_owned();
        Cow::Owned(match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool => Value::Bool(self.as_bool()),
            Kind::Int | Kind::BigInt | Kind::Float => Value::Number(self.to_number().into_owned()),
            Kind::String => Value::from(self.text()),
            Kind::Array => self.children().map(owned).collect(),
            Kind::Object => self.children().map(|child| (child.key(), owned(child))).collect(),
        })
    }

    /// Messages take their value from the tape, so an error need carry none. Strings are the
    /// exception: under `propertyNames` the value is a key, which no path leads to.
    fn lazy_value(&self) -> LazyInstance<'a> {
        super::budget::count_error();
        LazyInstance::Ready(if self.is_string() { self.to_value() } else { Cow::Borrowed(&Value::Null) })
    }

    #[inline]
    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.entries().as_ptr().addr()))
    }
}

pub struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|member| (member.key(), member))
    }
}

impl<'a> traits::Object<'a, TapeJson> for Node<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = Members<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.count()
    }

    #[inline]
    fn get(&self, key: &Box<str>) -> Option<Self> {
        self.member(key)
    }

    #[inline]
    fn members(&self) -> Members<'a> {
        Members(self.children())
    }
}

impl<'a> traits::Array<'a, TapeJson> for Node<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.count()
    }

    #[inline]
    fn elements(&self) -> Children<'a> {
        self.children()
    }

    fn is_unique(&self) -> bool {
        if self.count() < 2 {
            return true;
        }
        let mut hashes: Vec<u128> = self.children().map(|child| fingerprint(child, None)).collect();
        hashes.sort_unstable();
        hashes.windows(2).all(|pair| pair[0] != pair[1])
    }
}

impl JsonNumber for Node<'_> {
    #[inline]
    fn as_u64(&self) -> Option<u64> {
        match self.kind() {
            Kind::Int => self.as_int().try_into().ok(),
            Kind::BigInt => self.text().parse().ok(),
            _ => None,
        }
    }

    #[inline]
    fn as_i64(&self) -> Option<i64> {
        (self.kind() == Kind::Int).then(|| self.as_int())
    }

    #[inline]
    fn as_f64(&self) -> Option<f64> {
        Some(self.as_float())
    }

    /// `multipleOf` would read the digitless text of NaN or an infinity as zero. The stand-in is a multiple of nothing.
    fn as_str(&self) -> Cow<'_, str> {
        if self.kind() == Kind::Float && !self.as_float().is_finite() {
            format!("0.{:0>400}", 1).into()
        } else {
            super::text::number_text(*self)
        }
    }

    /// For messages only, so NaN and the infinities, which `Number` cannot hold, may be zero.
    fn to_number(&self) -> Cow<'_, Number> {
        let exact = self.as_i64().map(Number::from).or_else(|| self.as_u64().map(Number::from));
        Cow::Owned(exact.or_else(|| Number::from_f64(self.as_float())).unwrap_or_else(|| 0.into()))
    }

    #[inline]
    fn is_integer(&self) -> bool {
        self.kind() != Kind::Float || self.as_float().fract() == 0.0
    }

    #[inline]
    fn is_written_as_integer(&self) -> bool {
        self.kind() != Kind::Float
    }
}

#[cfg(test)]
mod tests {
    use jsonschema::json::conformance;

    use super::*;
    use crate::json::Parser;

    #[test]
    fn the_tape_conforms_to_the_validator_traits() {
        let (text, arena) = (conformance::document().to_string(), bumpalo::Bump::new());
        let mut parser = Parser::new(&arena);
        parser.parse(&text).unwrap();
        conformance::assert_conformance::<TapeJson>(&parser.root());
    }
}
