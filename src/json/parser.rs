//! The parser. It accepts what Python's `json.loads` does, and fails at the same place for the
//! same reason, so one pass gives both the tape and the wording of a syntax error.

use bumpalo::Bump;
use foldhash::{HashSet, HashSetExt};

use super::scan::{long_entry, next_stop, next_token, short_entry};
use super::tape::{Entry, Kind, Mark, Node, same_key};

pub const MAX_DEPTH: usize = 200;
/// The syntax error for text after a whole value.
pub const EXTRA_DATA: &str = "Extra data";
const MAX_INTEGER_DIGITS: usize = 4300;
/// Past this many members, repeated keys are found with a hash set.
const SMALL_OBJECT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Holds the first words of Python's message.
    Syntax(&'static str),
    TooDeep,
    /// Holds the limit.
    TooManyValues(usize),
    TooManyDigits(usize),
    RepeatedKey,
    LoneSurrogate,
    /// A number such as `1e400`, which no double holds.
    Overflow,
    /// `NaN` or `Infinity`, when they are not allowed.
    Constant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// A byte offset in the text.
    pub offset: usize,
    /// The offending value's place on the tape, for faults that leave the tape complete.
    pub entry: Option<usize>,
}

/// What may stand for a value, beyond standard JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    Standard,
    /// `NaN` and the infinities, as in `json.loads`.
    #[default]
    Python,
    /// Those, and what [`super::text::Style::Marked`] writes.
    Marked,
}

/// A syntax error has been recorded in the parser. Kept empty so that results fit in registers.
struct Stop;

/// Reused from line to line. Strings are borrowed from the text, or from `arena` if they have escapes.
pub struct Parser<'a> {
    pub tape: Vec<Entry<'a>>,
    pub max_values: usize,
    arena: &'a Bump,
    unescaped: String,
    syntax: Syntax,
    fault: Option<Fault>,
}

impl<'a> Parser<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            tape: Vec::new(),
            max_values: usize::MAX,
            arena,
            unescaped: String::new(),
            syntax: Syntax::Python,
            fault: None,
        }
    }

    pub fn with_syntax(mut self, syntax: Syntax) -> Self {
        self.syntax = syntax;
        self
    }

    /// The value that was last parsed.
    #[inline]
    pub fn root(&self) -> Node<'_> {
        Node::new(&self.tape)
    }

    pub fn parse(&mut self, text: &'a str) -> Result<(), Fault> {
        self.tape.clear();
        let bytes = text.as_bytes();
        if text.starts_with('\u{feff}') {
            self.syntax("Unexpected UTF-8 BOM (decode using utf-8-sig)", 0);
        } else if let Ok(end) = self.value(text, next_token(bytes, 0), "", 0) {
            let (end, _) = next_token(bytes, end);
            if end < bytes.len() {
                self.syntax(EXTRA_DATA, end);
            }
        }
        self.fault.take().map_or(Ok(()), Err)
    }

    /// Parses the one value at `at`, which lies inside `depth` containers. Returns the offset after it, unless it has
    /// any fault.
    pub fn parse_value(&mut self, text: &'a str, at: usize, depth: usize) -> Option<usize> {
        if !text.is_char_boundary(at) {
            return None;
        }
        self.tape.clear();
        let end = self.value(text, next_token(text.as_bytes(), at), "", depth).ok();
        self.fault.take().map_or(end, |_| None)
    }

    /// The content of the string that opens at `quote` and the offset after it, unless it has any fault.
    /// `stop` is its first escape.
    pub fn parse_escaped(&mut self, text: &str, quote: usize, stop: usize) -> Option<(&str, usize)> {
        let end = self.unescape(text, quote, stop).ok();
        self.fault.take().map_or(end, |_| None).map(|end| (self.unescaped.as_str(), end))
    }

    #[cold]
    fn stop(&mut self, kind: FaultKind, offset: usize) -> Stop {
        self.fault = Some(Fault { kind, offset, entry: None });
        Stop
    }

    #[cold]
    fn syntax(&mut self, message: &'static str, offset: usize) -> Stop {
        self.stop(FaultKind::Syntax(message), offset)
    }

    /// Notes a fault of the value at `entry` and reads on, since a later syntax error outranks it.
    #[cold]
    fn flaw(&mut self, kind: FaultKind, offset: usize, entry: usize) {
        self.fault.get_or_insert(Fault { kind, offset, entry: Some(entry) });
    }

    #[inline(always)]
    fn child(&mut self, text: &'a str, token: (usize, u8), key: &'a str, depth: usize) -> Result<usize, Stop> {
        if self.tape.len() >= self.max_values {
            return Err(self.stop(FaultKind::TooManyValues(self.max_values), token.0));
        }
        self.value(text, token, key, depth)
    }

    /// Pushes the value that starts with `token`, and returns the offset after it.
    #[inline(always)]
    fn value(&mut self, text: &'a str, token: (usize, u8), key: &'a str, depth: usize) -> Result<usize, Stop> {
        let (at, first) = token;
        let follows = |word: &[u8]| text.as_bytes()[at..].starts_with(word);
        let (entry, end) = match first {
            b'"' => {
                let (value, end) = self.string(text, at)?;
                (Entry::string(key, value), end)
            }
            b'{' => return self.object(text, at, key, depth + 1),
            b'[' => return self.array(text, at, key, depth + 1),
            b'0'..=b'9' | b'-' => return self.number(text, at, key),
            b't' if follows(b"true") => (Entry::bool(key, true), at + 4),
            b'f' if follows(b"false") => (Entry::bool(key, false), at + 5),
            b'n' if follows(b"null") => (Entry::null(key), at + 4),
            _ => return self.constant(text, at, key),
        };
        self.tape.push(entry);
        Ok(end)
    }

    #[cold]
    fn constant(&mut self, text: &'a str, at: usize, key: &'a str) -> Result<usize, Stop> {
        if self.syntax == Syntax::Marked
            && let Some((mark, first)) = match text.as_bytes()[at..] {
                [b'b', b'"', ..] => Some((Mark::Bytes, b'"')),
                [b'd', first @ (b'0'..=b'9' | b'-' | b'N' | b'I'), ..] => Some((Mark::Decimal, first)),
                _ => None,
            }
        {
            let (entry, end) = (self.tape.len(), self.value(text, (at + 1, first), key, 0)?);
            self.tape[entry].mark = mark;
            return Ok(end);
        }
        let constants = [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];
        let Some((word, value)) = constants.into_iter().find(|(word, _)| text[at..].starts_with(word)) else {
            return Err(self.syntax("Expecting value", at));
        };
        if self.syntax == Syntax::Standard {
            self.flaw(FaultKind::Constant, at, self.tape.len());
        }
        self.tape.push(Entry::float(key, value, word));
        Ok(at + word.len())
    }

    fn object(&mut self, text: &'a str, start: usize, key: &'a str, depth: usize) -> Result<usize, Stop> {
        if depth > MAX_DEPTH {
            return Err(self.stop(FaultKind::TooDeep, start));
        }
        let bytes = text.as_bytes();
        let object = Entry::open(&mut self.tape, key, Kind::Object);
        let (mut at, mut byte) = next_token(bytes, start + 1);
        if byte == b'}' {
            return Ok(at + 1);
        }
        let mut seen = KeyFilter::default();
        let mut count = 0;
        loop {
            if byte != b'"' {
                return Err(self.syntax("Expecting property name enclosed in double quotes", at));
            }
            let (name, end) = self.string(text, at)?;
            if seen.insert(name) && count <= SMALL_OBJECT {
                self.check_repeat(object, name, at);
            }
            (at, byte) = next_token(bytes, end);
            if byte != b':' {
                return Err(self.syntax("Expecting ':' delimiter", at));
            }
            let end = self.child(text, next_token(bytes, at + 1), name, depth)?;
            count += 1;
            let (comma, separator) = next_token(bytes, end);
            if separator == b'}' {
                Entry::close(&mut self.tape, object, count);
                if count > SMALL_OBJECT {
                    self.check_all_repeats(object, start);
                }
                return Ok(comma + 1);
            }
            if separator != b',' {
                return Err(self.syntax("Expecting ',' delimiter", comma));
            }
            (at, byte) = next_token(bytes, comma + 1);
            if byte == b'}' {
                return Err(self.syntax("Illegal trailing comma before end of object", comma));
            }
        }
    }

    #[inline(never)]
    fn check_repeat(&mut self, object: usize, name: &str, offset: usize) {
        let mut member = object + 1;
        while let Some(entry) = self.tape.get(member) {
            if same_key(entry.key, name) {
                return self.flaw(FaultKind::RepeatedKey, offset, member);
            }
            member += entry.size();
        }
    }

    #[inline(never)]
    fn check_all_repeats(&mut self, object: usize, offset: usize) {
        let node = Node::new(&self.tape[object..]);
        let mut seen = HashSet::with_capacity(node.count());
        let repeat = node.children().find(|member| !seen.insert(member.key()));
        if let Some(inner) = repeat.and_then(|member| node.offset_of(member)) {
            self.flaw(FaultKind::RepeatedKey, offset, object + inner);
        }
    }

    fn array(&mut self, text: &'a str, start: usize, key: &'a str, depth: usize) -> Result<usize, Stop> {
        if depth > MAX_DEPTH {
            return Err(self.stop(FaultKind::TooDeep, start));
        }
        let bytes = text.as_bytes();
        let array = Entry::open(&mut self.tape, key, Kind::Array);
        let mut token = next_token(bytes, start + 1);
        if token.1 == b']' {
            return Ok(token.0 + 1);
        }
        let mut count = 0;
        loop {
            let end = self.child(text, token, "", depth)?;
            count += 1;
            let (comma, separator) = next_token(bytes, end);
            if separator == b']' {
                Entry::close(&mut self.tape, array, count);
                return Ok(comma + 1);
            }
            if separator != b',' {
                return Err(self.syntax("Expecting ',' delimiter", comma));
            }
            token = next_token(bytes, comma + 1);
            if token.1 == b']' {
                return Err(self.syntax("Illegal trailing comma before end of array", comma));
            }
        }
    }

    /// The content of the string that opens at `quote`, and the offset after it.
    #[inline(always)]
    fn string(&mut self, text: &'a str, quote: usize) -> Result<(&'a str, usize), Stop> {
        let end = next_stop(text.as_bytes(), quote + 1);
        if text.as_bytes().get(end) == Some(&b'"') {
            return Ok((&text[quote + 1..end], end + 1));
        }
        let end = self.unescape(text, quote, end)?;
        Ok((self.arena.alloc_str(&self.unescaped), end))
    }

    /// Fills `unescaped`, and returns the offset after the string.
    #[inline(never)]
    fn unescape(&mut self, text: &str, quote: usize, mut at: usize) -> Result<usize, Stop> {
        let bytes = text.as_bytes();
        self.unescaped.clear();
        let mut run = quote + 1;
        loop {
            self.unescaped.push_str(&text[run..at]);
            let escape = match (bytes.get(at), bytes.get(at + 1)) {
                (Some(b'"'), _) => return Ok(at + 1),
                (Some(b'\\'), Some(&escape)) => escape,
                (Some(b'\\') | None, _) => return Err(self.syntax("Unterminated string starting at", quote)),
                _ => return Err(self.syntax("Invalid control character at", at)),
            };
            let (character, length) = match escape {
                b'"' | b'\\' | b'/' => (char::from(escape), 2),
                b'b' => ('\u{8}', 2),
                b'f' => ('\u{c}', 2),
                b'n' => ('\n', 2),
                b'r' => ('\r', 2),
                b't' => ('\t', 2),
                b'u' => self.unicode_escape(bytes, at)?,
                _ => return Err(self.syntax("Invalid \\escape", at)),
            };
            self.unescaped.push(character);
            run = at + length;
            at = next_stop(bytes, run);
        }
    }

    /// The character that `\uXXXX`, or a pair of them, stands for, and the bytes it takes.
    fn unicode_escape(&mut self, bytes: &[u8], at: usize) -> Result<(char, usize), Stop> {
        let unit = |at: usize| {
            let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
            digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)? as u16))
        };
        let Some(first) = unit(at) else {
            return Err(self.syntax("Invalid \\uXXXX escape", at + 1));
        };
        if let Some(character) = char::from_u32(u32::from(first)) {
            return Ok((character, 6));
        }
        if let Some(Ok(character)) = unit(at + 6).and_then(|second| char::decode_utf16([first, second]).next()) {
            return Ok((character, 12));
        }
        self.flaw(FaultKind::LoneSurrogate, at, self.tape.len());
        Ok((char::REPLACEMENT_CHARACTER, 6))
    }

    #[inline(always)]
    fn number(&mut self, text: &'a str, start: usize, key: &'a str) -> Result<usize, Stop> {
        let Some((entry, end)) = short_entry(text, start, key) else {
            return self.long_number(text, start, key);
        };
        self.tape.push(entry);
        Ok(end)
    }

    #[inline(never)]
    fn long_number(&mut self, text: &'a str, start: usize, key: &'a str) -> Result<usize, Stop> {
        let Some((entry, end)) = long_entry(text, start, key) else {
            return self.constant(text, start, key);
        };
        let digits = entry.text.trim_start_matches('-').len();
        if entry.kind == Kind::BigInt && digits > MAX_INTEGER_DIGITS {
            return Err(self.stop(FaultKind::TooManyDigits(digits), start));
        }
        if entry.kind == Kind::Float && !Node::new(&[entry]).as_float().is_finite() {
            self.flaw(FaultKind::Overflow, start, self.tape.len());
        }
        self.tape.push(entry);
        Ok(end)
    }
}

/// A Bloom filter over one object's keys, so that few keys are ever compared with each other.
#[derive(Default)]
struct KeyFilter([u64; 8]);

impl KeyFilter {
    /// Whether the key may have been inserted before.
    #[inline(always)]
    fn insert(&mut self, key: &str) -> bool {
        let bytes = key.as_bytes();
        let sample = match (bytes.first_chunk(), bytes.last_chunk()) {
            (Some(&head), Some(&tail)) => {
                u64::from(u32::from_le_bytes(head)) << 32 | u64::from(u32::from_le_bytes(tail))
            }
            _ => bytes.iter().fold(0, |sample, &byte| sample << 8 | u64::from(byte)),
        };
        let hash = (sample ^ (bytes.len() as u64) << 28).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let word = &mut self.0[(hash >> 61) as usize];
        let bits = 1 << (hash >> 55 & 63) | 1 << (hash >> 49 & 63);
        let seen = *word & bits == bits;
        *word |= bits;
        seen
    }
}
