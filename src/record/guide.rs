//! A schema's layout as a tree to walk beside a record, and loose matching of keys against it.

use std::collections::hash_map::Entry as MapEntry;

use arrow_schema::{DataType, Field, Fields};
use foldhash::HashMap;

use crate::columns::{is_json, is_tuple};
use crate::json::pointer::{Place, Step};
use crate::json::{Entry, Kind, Node};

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
    fields: Vec<(Box<str>, Guide)>,
    exact: HashMap<Box<str>, usize>,
    /// None where two declared names fold alike, so that neither is guessed.
    folded: HashMap<Vec<u8>, Option<usize>>,
}

/// Drops case, `_` and `-`.
fn fold(name: &str, out: &mut Vec<u8>) {
    out.clear();
    let kept = |byte: &u8| !matches!(byte, b'_' | b'-');
    if name.is_ascii() {
        out.extend(name.bytes().filter(kept).map(|byte| byte.to_ascii_lowercase()));
    } else {
        out.extend(name.to_lowercase().bytes().filter(kept));
    }
}

impl Guide {
    pub fn of_fields(fields: &Fields) -> Self {
        let mut folded = HashMap::default();
        for (index, field) in fields.iter().enumerate() {
            let mut name = Vec::new();
            fold(field.name(), &mut name);
            match folded.entry(name) {
                MapEntry::Occupied(mut taken) => *taken.get_mut() = None,
                MapEntry::Vacant(free) => drop(free.insert(Some(index))),
            }
        }
        Self::Record(Box::new(RecordGuide {
            fields: fields.iter().map(|field| (field.name().as_str().into(), Self::of(field))).collect(),
            exact: fields.iter().enumerate().map(|(index, field)| (field.name().as_str().into(), index)).collect(),
            folded,
        }))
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
            Self::Record(record) => record.exact.get(key).map_or(&Self::Plain, |field| &record.fields[*field].1),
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
        matches!(self, Self::Record(record) if !record.exact.contains_key(name))
    }

    /// Respells the keys of the value at `at` as they are declared. Fails with the place of a key
    /// that then repeats another.
    pub fn match_keys<'a>(&'a self, tape: &mut [Entry<'a>], at: usize, scratch: &mut Vec<u8>) -> Result<(), usize> {
        let end = at + tape[at].size();
        let (mut child, mut index, mut respelled) = (at + 1, 0, false);
        while child < end {
            let entry = &mut tape[child];
            let size = entry.size();
            let guide = match self {
                Self::Plain | Self::Json => return Ok(()),
                Self::Record(record) => {
                    let found = record.exact.get(entry.key).copied().or_else(|| {
                        fold(entry.key, scratch);
                        let field = (*record.folded.get(scratch.as_slice())?)?;
                        (entry.key, respelled) = (&record.fields[field].0, true);
                        Some(field)
                    });
                    found.map_or(&Self::Plain, |field| &record.fields[field].1)
                }
                _ => self.child("", index),
            };
            if size > 1 {
                guide.match_keys(tape, child, scratch)?;
            }
            (child, index) = (child + size, index + 1);
        }
        match self {
            Self::Record(record) if respelled && tape[at].kind == Kind::Object => {
                record.check_repeats(Node::new(&tape[at..]), at, scratch)
            }
            _ => Ok(()),
        }
    }
}

impl RecordGuide {
    fn check_repeats(&self, object: Node, at: usize, seen: &mut Vec<u8>) -> Result<(), usize> {
        seen.clear();
        seen.resize(self.fields.len(), 0);
        let mut is_repeat = |member: &Node| {
            self.exact.get(member.key()).is_some_and(|field| std::mem::replace(&mut seen[*field], 1) == 1)
        };
        let repeat = object.children().find(&mut is_repeat).and_then(|member| object.offset_of(member));
        repeat.map_or(Ok(()), |offset| Err(at + offset))
    }
}
