//! Reads one value into its column. Objects and arrays hold readers for theirs, so the three are one recursive type.
//!
//! Each `read` returns the offset after the value, or None if the line must take the general path.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::checks::{Checks, Context};
use super::keys::{Cursor, Keys};
use super::line::Line;
use crate::columns::{Column, Integer, Notes, Record, Values, to_float};
use crate::json::pointer::Step;
use crate::json::scan::{next_stop, next_token, short_number};
use crate::json::{Entry, Kind, MAX_DEPTH, Node, Padded};
use crate::record::{LooseKeys, Spellings};
use crate::schema::{Members, Plain, ShapeTree, Subschema};

/// Keys made of data could be endless.
const MAX_EXTRA_KEYS: usize = 2000;
const MAX_KEY_BYTES: usize = 1000;

/// Where a value is.
#[derive(Clone)]
pub struct Place<'p> {
    pub context: Rc<Context<'p>>,
    /// The shape there, if its keys are to be matched loosely.
    pub loose: Option<&'p ShapeTree>,
    /// How many containers it lies in.
    pub depth: usize,
}

impl Place<'_> {
    fn child(&self, step: Step) -> Self {
        let loose = self.loose.map(|tree| tree.child(step)).filter(|tree| !tree.is_text);
        Self { context: self.context.clone(), loose, depth: self.depth + 1 }
    }
}

/// The usual value for a column, which is read with no tape.
enum Expected<'p> {
    String,
    Integer,
    Float,
    Boolean,
    /// A string that is stored as a date or a time.
    Temporal,
    Object(Box<ObjectReader<'p>>),
    Array(Box<ValueReader<'p>>),
    Nothing,
}

pub struct ValueReader<'p> {
    expected: Expected<'p>,
    checks: Checks<'p>,
    /// Whether a null has been found valid, and fit for the column.
    takes_null: bool,
    /// Whether keys inside the value may need respelling.
    has_loose_keys: bool,
    place: Place<'p>,
}

impl<'p> ValueReader<'p> {
    fn new(subschema: Subschema<'p>, mut column: Option<&mut Column>, place: Place<'p>) -> Option<Self> {
        let plain = subschema.plain();
        let mut values = column.as_mut().map(|column| &mut column.values);
        let is_date = matches!(values, Some(Values::Integers(_, Integer::Date)));
        let checks = Checks::new(subschema, plain.as_ref(), is_date, &place.context)?;
        let has = |kind| checks.kinds.has(kind) && place.depth < MAX_DEPTH;
        let expected = match &mut values {
            Some(Values::Bytes(bytes)) if bytes.takes_strings() && has(Kind::String) => {
                if !checks.are_empty() {
                    bytes.intern();
                }
                Expected::String
            }
            Some(Values::Integers(_, Integer::Within(..))) if has(Kind::Int) => Expected::Integer,
            Some(Values::Integers(_, Integer::Bool)) if has(Kind::Bool) => Expected::Boolean,
            Some(Values::Integers(..)) if has(Kind::String) => Expected::Temporal,
            Some(Values::Floats(..)) if has(Kind::Int) && has(Kind::Float) => Expected::Float,
            Some(Values::Record(record)) if has(Kind::Object) => {
                let object = ObjectReader::new(plain?, record, place.clone());
                object.map_or(Expected::Nothing, |object| Expected::Object(Box::new(object)))
            }
            Some(Values::List(_, items)) if has(Kind::Array) && place.loose.is_none_or(is_list_or_unknown) => {
                Expected::Array(Box::new(Self::new(plain?.item()?, Some(items), place.child(Step::Index(0)))?))
            }
            _ => Expected::Nothing,
        };
        let has_loose_keys = place.loose.is_some_and(|tree| !matches!(LooseKeys::new(tree), LooseKeys::None));
        Some(Self { expected, checks, takes_null: false, has_loose_keys, place })
    }

    #[inline(always)]
    fn read(&mut self, line: &mut Line, at: usize, column: &mut Column, row: usize) -> Option<usize> {
        let (text, checks) = (line.text, &self.checks);
        let bytes = text.as_bytes();
        let (at, first) = next_token(bytes, at);
        match (&mut self.expected, &mut column.values) {
            (Expected::String, Values::Bytes(strings)) if first == b'"' => {
                column.presence.add(row);
                let stop = next_stop(bytes, at + 1);
                if bytes.get(stop) == Some(&b'"') {
                    let accept = || checks.pass(Entry::string("", &text[at + 1..stop]));
                    strings.push(Padded::new(bytes, at + 1, stop), (!checks.are_empty()).then_some(accept))?;
                    return Some(stop + 1);
                }
                return self.read_escaped(line, at, stop, column);
            }
            (Expected::Integer, Values::Integers(values, rule)) => {
                if let Some((entry, end)) = short_number(text, at, "").filter(|(entry, _)| entry.kind == Kind::Int) {
                    column.presence.add(row);
                    values.push(rule.convert(Node::new(&[entry]))?);
                    return checks.pass(entry).then_some(end);
                }
            }
            (Expected::Float, Values::Floats(values, overflow)) => {
                if let Some((entry, end)) = short_number(text, at, "") {
                    column.presence.add(row);
                    values.push(to_float(Node::new(&[entry]), *overflow)?);
                    return checks.pass(entry).then_some(end);
                }
            }
            (Expected::Boolean, Values::Integers(values, _)) if first != b'n' => {
                // Which of the two it is cannot be predicted, so this does not branch on it.
                let value = first == b't';
                let end = at + 5 - usize::from(value);
                let wanted = if value { b"true" } else { b"alse" };
                column.presence.add(row);
                values.push(value.into());
                let is_word = (bytes.get(end - 4..end)? == wanted) & (value | (first == b'f'));
                return (is_word && checks.pass(Entry::bool("", value))).then_some(end);
            }
            (Expected::Temporal, Values::Integers(values, rule)) if first == b'"' => {
                let stop = next_stop(bytes, at + 1);
                if bytes.get(stop) == Some(&b'"') {
                    let entry = Entry::string("", &text[at + 1..stop]);
                    column.presence.add(row);
                    values.push(rule.convert(Node::new(&[entry]))?);
                    return checks.pass(entry).then_some(stop + 1);
                }
            }
            (Expected::Object(object), Values::Record(record)) if first == b'{' => {
                column.presence.add(row);
                let (end, members) = object.read(line, at, record, row)?;
                return checks.pass(Entry::hollow(Kind::Object, members)).then_some(end);
            }
            (Expected::Array(item), Values::List(offsets, items)) if first == b'[' => {
                column.presence.add(row);
                let (end, count) = item.read_items(line, at, items, offsets.end())?;
                offsets.push(offsets.end() + count)?;
                line.item_cells += count * column.leaves;
                return checks.pass(Entry::hollow(Kind::Array, count)).then_some(end);
            }
            _ => {}
        }
        if self.takes_null && bytes.get(at..at + 4) == Some(b"null") {
            return Some(at + 4);
        }
        self.read_through_tape(line, at, Some((column, row)))
    }

    #[inline(never)]
    fn read_escaped(&self, line: &mut Line, quote: usize, stop: usize, column: &mut Column) -> Option<usize> {
        let Values::Bytes(strings) = &mut column.values else {
            return None;
        };
        let (value, end) = line.parser.parse_escaped(line.text, quote, stop)?;
        strings.push(Padded::whole(value.as_bytes()), Some(|| self.checks.pass(Entry::string("", value))))?;
        Some(end)
    }

    /// Reads the items of the array that opens at `at`, and also returns their number.
    #[inline(never)]
    fn read_items(&mut self, line: &mut Line, at: usize, items: &mut Column, first: usize) -> Option<(usize, usize)> {
        let bytes = line.text.as_bytes();
        let (mut at, token) = next_token(bytes, at + 1);
        if token == b']' {
            return Some((at + 1, 0));
        }
        let mut count = 0;
        loop {
            let end = self.read(line, at, items, first + count)?;
            count += 1;
            match next_token(bytes, end) {
                (comma, b',') => at = comma + 1,
                (bracket, b']') => return Some((bracket + 1, count)),
                _ => return None,
            }
        }
    }

    /// Any value: it is parsed, validated whole, and put as the general path puts it.
    #[inline(never)]
    fn read_through_tape(&mut self, line: &mut Line, at: usize, target: Option<(&mut Column, usize)>) -> Option<usize> {
        let end = line.parser.parse_value(line.text, at, self.place.depth)?;
        let (value, context) = (line.parser.root(), &self.place.context);
        if value.is_container() {
            let prune = &context.rules.prune;
            let may_need_pruning =
                !prune.0.is_empty() && value.entries().iter().any(|entry| prune.may_concern(entry.key));
            if may_need_pruning || self.has_loose_keys {
                return None;
            }
        }
        if !self.checks.pass_whole(value) {
            return None;
        }
        if let Some((column, row)) = target {
            let mut notes = Notes::default();
            column.put(row, value, &mut notes)?;
            line.item_cells += notes.cells;
            for (record_type, member) in notes.undeclared {
                line.undeclared.push((record_type, context.undeclared_name(member.key())?));
            }
            self.takes_null |= value.kind() == Kind::Null;
        }
        Some(end)
    }
}

/// Whether the general path would match the keys of every item against the same shape.
fn is_list_or_unknown(tree: &ShapeTree) -> bool {
    matches!((&tree.object, &tree.array), (Members::Unknown, Members::Each(_) | Members::Unknown))
}

enum Target {
    Column(usize),
    /// With its name's number in the context.
    Undeclared(usize),
    /// Its lines need the general path.
    Refused,
}

struct Field<'p> {
    target: Target,
    is_required: bool,
    /// The number of the last object that had it.
    seen_in: u64,
    value: ValueReader<'p>,
}

pub struct ObjectReader<'p> {
    keys: Keys,
    fields: Vec<Field<'p>>,
    objects: u64,
    /// By the schema, or because the column is not nullable.
    required: HashSet<Box<str>>,
    by_name: HashMap<Box<str>, usize>,
    spellings: Option<Spellings>,
    plain: Plain<'p>,
    place: Place<'p>,
}

impl<'p> ObjectReader<'p> {
    pub fn new(plain: Plain<'p>, record: &Record, place: Place<'p>) -> Option<Self> {
        let spellings = match place.loose.map(|tree| (&tree.object, &tree.array)) {
            Some((Members::Fixed(tree), _)) => Some(Spellings::new(tree)),
            Some((Members::Each(_) | Members::Unknown, Members::Unknown)) | None => None,
            Some(_) => return None,
        };
        let not_nullable = (0..record.columns.len()).filter(|index| !record.columns[*index].nullable);
        let required =
            not_nullable.map(|index| record.keys.name(index)).chain(plain.required()).map(Box::from).collect();
        let by_name = HashMap::default();
        Some(Self { keys: Keys::new(), fields: Vec::new(), objects: 0, required, by_name, spellings, plain, place })
    }

    /// Reads the object that opens at `at`, and also returns the number of its members.
    #[inline(never)]
    pub fn read(&mut self, line: &mut Line, at: usize, record: &mut Record, row: usize) -> Option<(usize, usize)> {
        let bytes = line.text.as_bytes();
        let (mut at, token) = next_token(bytes, at + 1);
        if token == b'}' {
            return self.required.is_empty().then_some((at + 1, 0));
        }
        self.objects += 1;
        let (mut cursor, mut members, mut required) = (Cursor::default(), 0, 0);
        loop {
            let Some((field, value_at)) = self.keys.read(bytes, at, &mut cursor) else {
                self.learn_key(line, at, record)?;
                continue;
            };
            let field = &mut self.fields[field];
            if std::mem::replace(&mut field.seen_in, self.objects) == self.objects {
                return None;
            }
            let end = match field.target {
                Target::Column(column) => field.value.read(line, value_at, &mut record.columns[column], row)?,
                Target::Undeclared(name) => {
                    line.undeclared.push((record.number, name));
                    field.value.read_through_tape(line, value_at, None)?
                }
                Target::Refused => return None,
            };
            members += 1;
            required += usize::from(field.is_required);
            match next_token(bytes, end) {
                (comma, b',') => at = next_token(bytes, comma + 1).0,
                (brace, b'}') => return (required == self.required.len()).then_some((brace + 1, members)),
                _ => return None,
            }
        }
    }

    #[cold]
    fn learn_key(&mut self, line: &mut Line, at: usize, record: &mut Record) -> Option<()> {
        if self.keys.count() > 2 * record.columns.len() + MAX_EXTRA_KEYS {
            return None;
        }
        let end = line.parser.parse_value(line.text, at, self.place.depth)?;
        let key = Some(line.parser.root()).filter(|key| key.kind() == Kind::String && end - at <= MAX_KEY_BYTES)?;
        let mut name = key.text();
        if let (Some(spellings), Some(Members::Fixed(tree))) =
            (&mut self.spellings, self.place.loose.map(|tree| &tree.object))
            && let Some(declared) = tree.keys.get(name).or_else(|| spellings.find(name))
        {
            name = tree.keys.name(declared);
        }
        if !self.by_name.contains_key(name) {
            let field = self.field(name, record)?;
            self.by_name.insert(name.into(), self.fields.len());
            self.fields.push(field);
        }
        self.keys.add(line.text.as_bytes(), at, self.by_name[name])
    }

    fn field(&self, name: &str, record: &mut Record) -> Option<Field<'p>> {
        let context = &self.place.context;
        let column = record.keys.get(name);
        let target = match column {
            _ if context.rules.prune.may_concern(name) => Target::Refused,
            Some(column) => Target::Column(column),
            None => context.undeclared_name(name).map_or(Target::Refused, Target::Undeclared),
        };
        let column = column.map(|column| &mut record.columns[column]);
        let value = ValueReader::new(self.plain.member(name)?, column, self.place.child(Step::Key(name)))?;
        Some(Field { target, is_required: self.required.contains(name), seen_in: 0, value })
    }
}
