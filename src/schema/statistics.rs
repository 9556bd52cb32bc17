//! What `describe` tells of the scalars at one place: how many differ, their range, and what their strings look like.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use hyperloglockless::HyperLogLog;
use jsonschema::formats::is_valid_datetime;

use crate::columns::parse_instant;
use crate::json::scan::unquoted;
use crate::json::text::{compact, number_text};
use crate::json::{Kind, Node};

/// More distinct values than this are estimated.
const MAX_EXACT_DISTINCT: usize = 1000;
/// It takes 4 KiB, for a usual error of 1.6%.
const PRECISION: u8 = 12;
const EXAMPLES: usize = 3;
/// With this many, a field has text, rather than a few words for a missing value.
const MAX_WORDS: usize = 4;
const MAX_TEXT_BYTES: usize = 100;
/// Fixed, so that an estimate is the same on every run.
const HASHER: FixedState = FixedState::with_seed(0);

/// What a string may spell.
#[derive(Clone, Copy)]
enum Form {
    Integer,
    Number,
    Boolean,
    Date,
    /// As JSON Schema's format has it.
    DateTime,
    /// Any other that a timestamp column takes.
    Timestamp,
    /// Beside one of those two, if a microsecond is too coarse for it.
    Nanoseconds,
    Text,
}

const FORM_NAMES: [&str; 8] = ["integer", "number", "boolean", "date", "date-time", "timestamp", "nanoseconds", "text"];

#[derive(Clone)]
enum Distinct {
    Exact(HashSet<u64>),
    Estimated(HyperLogLog<FixedState>),
}

impl Default for Distinct {
    fn default() -> Self {
        Self::Exact(HashSet::default())
    }
}

impl Distinct {
    /// Whether it may be new.
    #[inline(always)]
    fn insert(&mut self, hash: u64) -> bool {
        match self {
            Self::Estimated(sketch) => sketch.insert_hash(hash),
            Self::Exact(hashes) if hashes.contains(&hash) => return false,
            Self::Exact(_) => self.insert_new(hash),
        }
        true
    }

    #[inline(never)]
    fn insert_new(&mut self, hash: u64) {
        if let Self::Exact(hashes) = self
            && hashes.insert(hash)
            && hashes.len() > MAX_EXACT_DISTINCT
        {
            self.merge(Self::Estimated(HyperLogLog::with_hasher(PRECISION, HASHER)));
        }
    }

    fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Exact(hashes)) => hashes.into_iter().for_each(|hash| _ = self.insert(hash)),
            (Self::Estimated(own), Self::Estimated(more)) => own.union(&more).expect("they have one precision"),
            (Self::Exact(_), estimated) => {
                let exact = std::mem::replace(self, estimated);
                self.merge(exact);
            }
        }
    }
}

/// A number's double, its exact value if that tells it from others with the same double, and its text.
type Number = (f64, i128, String);

#[derive(Clone, Default)]
pub struct Statistics {
    distinct: Distinct,
    /// Each is the least and the greatest. Quoted numbers count as both.
    numbers: Option<[Number; 2]>,
    strings: Option<[String; 2]>,
    instants: Option<[(i128, String); 2]>,
    booleans: Option<[bool; 2]>,
    /// A bit for each [`Form`].
    forms: u8,
    /// The first distinct values, as JSON.
    pub examples: Vec<String>,
    /// The first distinct strings that spell nothing.
    pub words: Vec<String>,
}

impl Statistics {
    #[inline(always)]
    pub fn add(&mut self, value: Node) {
        let hash = match value.kind() {
            Kind::String => HASHER.hash_one(value.text().as_bytes()),
            Kind::Bool => HASHER.hash_one((0_u8, value.as_bool())),
            Kind::Int => HASHER.hash_one(value.as_int()),
            Kind::Float if value.as_float() as i64 as f64 == value.as_float() => {
                HASHER.hash_one(value.as_float() as i64)
            }
            Kind::Float => HASHER.hash_one((1_u8, value.as_float().to_bits())),
            Kind::BigInt => HASHER.hash_one((2_u8, value.text())),
            Kind::Null | Kind::Array | Kind::Object => return,
        };
        if self.distinct.insert(hash) {
            self.add_new(value);
        }
    }

    fn add_new(&mut self, value: Node) {
        if self.examples.len() < EXAMPLES {
            push_new(&mut self.examples, &shortened(&compact(value)), EXAMPLES);
        }
        match value.kind() {
            Kind::String => self.add_string(value.text()),
            Kind::Bool => widen(&mut self.booleans, value.as_bool()),
            _ => self.add_number(value),
        }
    }

    fn add_number(&mut self, number: Node) {
        let double = number.as_float();
        if double.is_nan() || self.numbers.as_ref().is_some_and(|[least, most]| least.0 < double && double < most.0) {
            return;
        }
        let exact = match number.kind() {
            Kind::Int => number.as_int().into(),
            _ => number.text().parse().unwrap_or(double as i128),
        };
        widen(&mut self.numbers, (double, exact, shortened(&number_text(number))));
    }

    fn add_string(&mut self, text: &str) {
        match &mut self.strings {
            Some([least, _]) if is_before(text, least) => write_shortened(text, least),
            Some([_, most]) if is_before(most, text) => write_shortened(text, most),
            Some(_) => {}
            None => self.strings = Some([shortened(text), shortened(text)]),
        }
        let form = match unquoted("", text) {
            Some(entry) if entry.kind == Kind::Bool => Form::Boolean,
            Some(entry) => {
                self.add_number(Node::new(&[entry]));
                if entry.kind == Kind::Float { Form::Number } else { Form::Integer }
            }
            None if self.has_text() => return,
            None => match parse_instant(text) {
                Some(instant) => self.add_instant(instant, text),
                None => {
                    push_new(&mut self.words, &shortened(text), MAX_WORDS);
                    Form::Text
                }
            },
        };
        self.forms |= 1 << form as u8;
    }

    fn add_instant(&mut self, nanoseconds: i128, text: &str) -> Form {
        let bounds = self.instants.get_or_insert_with(|| [(); 2].map(|()| (nanoseconds, shortened(text))));
        if nanoseconds < bounds[0].0 || nanoseconds > bounds[1].0 {
            let bound = &mut bounds[usize::from(nanoseconds > bounds[1].0)];
            bound.0 = nanoseconds;
            write_shortened(text, &mut bound.1);
        }
        // Only a long one can have such digits, and dividing an i128 is slow.
        if text.len() > "2025-01-01T00:00:00.000000".len() && nanoseconds % 1000 != 0 {
            self.forms |= 1 << Form::Nanoseconds as u8;
        }
        match text.len() {
            10 => Form::Date,
            _ if is_valid_datetime(text) => Form::DateTime,
            _ => Form::Timestamp,
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.distinct.merge(later.distinct);
        later.numbers.into_iter().flatten().for_each(|number| widen(&mut self.numbers, number));
        later.strings.into_iter().flatten().for_each(|string| widen(&mut self.strings, string));
        later.instants.into_iter().flatten().for_each(|instant| widen(&mut self.instants, instant));
        later.booleans.into_iter().flatten().for_each(|boolean| widen(&mut self.booleans, boolean));
        self.forms |= later.forms;
        later.examples.iter().for_each(|example| push_new(&mut self.examples, example, EXAMPLES));
        later.words.iter().for_each(|word| push_new(&mut self.words, word, MAX_WORDS));
    }

    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>()
            + match &self.distinct {
                Distinct::Exact(hashes) => hashes.capacity() * size_of::<u64>(),
                Distinct::Estimated(_) => 1 << PRECISION,
            }
    }

    /// Their number, and whether that is exact.
    pub fn distinct(&self) -> (u64, bool) {
        match &self.distinct {
            Distinct::Exact(hashes) => (hashes.len() as u64, true),
            Distinct::Estimated(sketch) => (sketch.count().max(MAX_EXACT_DISTINCT + 1) as u64, false),
        }
    }

    /// Whether the strings are more than a few words.
    pub fn has_text(&self) -> bool {
        self.words.len() == MAX_WORDS
    }

    /// What the strings spell, unless they are text.
    pub fn forms(&self) -> Vec<&'static str> {
        let found = FORM_NAMES.into_iter().enumerate().filter(|(form, _)| self.forms >> form & 1 == 1);
        if self.has_text() { vec![FORM_NAMES[Form::Text as usize]] } else { found.map(|(_, name)| name).collect() }
    }

    /// Of the numbers if it `has_numbers`, or its strings are quoted ones. Otherwise of the times that they spell, the
    /// strings themselves, or the booleans.
    pub fn range(&self, has_numbers: bool) -> Option<[String; 2]> {
        let are_spelled = !self.has_text() && self.distinct().0 > 2 * self.words.len() as u64;
        let numbers = self.numbers.clone().filter(|_| has_numbers || are_spelled);
        let instants = self.instants.clone().filter(|_| are_spelled);
        (numbers.map(|range| range.map(|(_, _, text)| text)))
            .or_else(|| instants.map(|range| range.map(|(_, text)| text)))
            .or_else(|| self.strings.clone())
            .or_else(|| Some(self.booleans?.map(|boolean| boolean.to_string())))
    }
}

fn widen<T: Clone + PartialOrd>(range: &mut Option<[T; 2]>, value: T) {
    match range {
        None => *range = Some([value.clone(), value]),
        Some([least, _]) if value < *least => *least = value,
        Some([_, most]) if value > *most => *most = value,
        Some(_) => {}
    }
}

fn push_new(texts: &mut Vec<String>, text: &str, most: usize) {
    if texts.len() < most && !texts.iter().any(|known| known == text) {
        texts.push(text.to_owned());
    }
}

/// Their first bytes mostly settle it, with no call.
#[inline(always)]
fn is_before(first: &str, second: &str) -> bool {
    match (first.as_bytes().first_chunk(), second.as_bytes().first_chunk()) {
        (Some(&a), Some(&b)) if a != b => u64::from_be_bytes(a) < u64::from_be_bytes(b),
        _ => first < second,
    }
}

fn shortened(text: &str) -> String {
    let mut short = String::new();
    write_shortened(text, &mut short);
    short
}

fn write_shortened(text: &str, out: &mut String) {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].clone_into(out);
    if out.len() < text.len() {
        out.push('…');
    }
}
