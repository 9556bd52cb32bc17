//! Reads one value into its column. Objects and arrays hold readers for theirs, so the three are one recursive type.
//!
//! Each `read` returns the offset after the value, or None if the line must take the general path.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::checks::{Checks, Context, MAX_KEY_BYTES};
use super::keys::{Guess, scan_key};
use super::line::{Ahead, Line};
use super::scalar::{read_date, read_float, read_integer, read_string};
use crate::columns::{Column, Integer, Notes, Record, Values};
use crate::json::pointer::Step;
use crate::json::scan::next_token;
use crate::json::{Entry, Interner, Kind, MAX_DEPTH};
use crate::record::{LooseKeys, Spellings};
use crate::schema::{Members, Plain, Reach, ShapeTree, Subschema};

/// Keys made of data could be endless.
const MAX_EXTRA_KEYS: usize = 2000;

/// Where a value is.
#[derive(Clone)]
pub struct Place<'p> {
    pub context: Rc<Context<'p>>,
    pub tree: &'p ShapeTree,
    /// The shape there, if its keys are to be matched loosely.
    pub loose: Option<&'p ShapeTree>,
    /// How many containers it lies in.
    pub depth: usize,
}

impl Place<'_> {
    fn child(&self, step: Step) -> Self {
        let loose = self.loose.map(|tree| tree.child(step)).filter(|tree| !tree.is_text);
        Self { context: self.context.clone(), tree: self.tree.certain_child(step), loose, depth: self.depth + 1 }
    }
}

/// The usual value for a column, which is read with no tape.
#[repr(u8)]
enum Expected<'p> {
    String,
    Integer,
    Float,
    Boolean,
    Date,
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
        let is_retyped = column.as_ref().is_some_and(|column| column.is_retyped());
        let mut values = column.as_mut().map(|column| &mut column.values);
        let is_date = matches!(values, Some(Values::Integers(_, Integer::Date))) && !is_retyped;
        let checks = Checks::new(subschema, plain.as_ref(), is_date, &place.context)?;
        let has = |kind| checks.kinds.has(kind) && place.depth < MAX_DEPTH;
        let keeps_strings = has(Kind::String) && !place.context.rules.conversions.concern(place.tree);
        let expected = match &mut values {
            Some(Values::Bytes(bytes)) if bytes.takes_strings() && keeps_strings => {
                if !checks.are_empty() {
                    bytes.intern();
                }
                Expected::String
            }
            Some(Values::Integers(_, Integer::Within(..))) if has(Kind::Int) => Expected::Integer,
            Some(Values::Integers(_, Integer::Bool)) if has(Kind::Bool) => Expected::Boolean,
            _ if is_date && keeps_strings && checks.are_empty() => Expected::Date,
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
        let (ahead, checks): (&Ahead, _) = (line.bytes.get(at..)?.first_chunk()?, &self.checks);
        let first = ahead[0];
        match (&mut self.expected, &mut column.values) {
            (Expected::String, Values::Bytes(strings)) if first == b'"' => {
                column.presence.add(row);
                return Some(at + read_string(line, at, ahead, strings, checks)?.get());
            }
            (Expected::Integer, Values::Integers(values, rule)) => {
                if let Some((value, length)) = read_integer(ahead, rule, checks) {
                    column.presence.add(row);
                    values.push(value);
                    return Some(at + length.get());
                }
            }
            (Expected::Float, Values::Floats(values, rule)) => {
                if let Some((value, length)) = read_float(ahead, rule, checks) {
                    column.presence.add(row);
                    values.push(value);
                    return Some(at + length.get());
                }
            }
            (Expected::Date, Values::Integers(values, _)) => {
                if let Some((value, length)) = read_date(ahead) {
                    column.presence.add(row);
                    values.push(value);
                    return Some(at + length.get());
                }
            }
            (Expected::Boolean, Values::Integers(values, _)) => {
                // Which of the two it is cannot be predicted, so this does not branch on it.
                let value = ahead.starts_with(b"true");
                if value | ahead.starts_with(b"false") {
                    column.presence.add(row);
                    values.push(value.into());
                    return checks.pass(Entry::bool("", value)).then_some(at + 5 - usize::from(value));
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
        if self.takes_null && ahead.starts_with(b"null") {
            return Some(at + 4);
        }
        self.read_through_tape(line, at, Some((column, row)))
    }

    /// Reads the items of the array that opens at `at`, and also returns their number.
    #[inline(never)]
    fn read_items(&mut self, line: &mut Line, at: usize, items: &mut Column, first: usize) -> Option<(usize, usize)> {
        let bytes = line.bytes;
        let (mut at, token) = next_token(bytes, at + 1);
        if token == b']' {
            return Some((at + 1, 0));
        }
        let mut count = 0;
        loop {
            let end = self.read(line, at, items, first + count)?;
            count += 1;
            match next_token(bytes, end) {
                (comma, b',') => at = next_token(bytes, comma + 1).0,
                (bracket, b']') => return Some((bracket + 1, count)),
                _ => return None,
            }
        }
    }

    /// Any value: it is parsed, validated whole, and put as the general path puts it.
    #[inline(never)]
    fn read_through_tape(&mut self, line: &mut Line, at: usize, target: Option<(&mut Column, usize)>) -> Option<usize> {
        let end = line.parser.parse_value(line.text, at, self.place.depth)?;
        let (context, conversions) = (&self.place.context, &self.place.context.rules.conversions);
        if conversions.are_any() {
            conversions.apply(&mut line.parser.tape, self.place.tree, Reach::Certain, &mut line.converted);
        }
        let value = line.parser.root();
        if value.is_container() && (self.has_loose_keys || context.rules.prune.may_apply_in(value)) {
            return None;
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
    next: Guess,
    /// The number of the last object that had it.
    seen_in: u64,
    value: ValueReader<'p>,
}

pub struct ObjectReader<'p> {
    first: Guess,
    /// Keys as they are written, and the field of each.
    keys: Interner,
    field_of_key: Vec<usize>,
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
        Some(Self {
            first: Guess::NONE,
            keys: Interner::default(),
            field_of_key: Vec::new(),
            fields: Vec::new(),
            objects: 0,
            required,
            by_name,
            spellings,
            plain,
            place,
        })
    }

    /// Reads the object that opens at `at`, and also returns the number of its members.
    #[inline(never)]
    pub fn read(&mut self, line: &mut Line, at: usize, record: &mut Record, row: usize) -> Option<(usize, usize)> {
        self.objects += 1;
        let (mut at, mut members, mut required) = (at, 0, 0);
        let (mut previous, mut guess) = (None, &self.first);
        loop {
            let ahead = line.bytes.get(at..)?.first_chunk()?;
            let (index, distance) = match guess.matches(ahead) {
                Some(found) => found,
                None => match next_token(line.bytes, at + usize::from(previous.is_none())) {
                    (brace, b'}') => return (required == self.required.len()).then_some((brace + 1, members)),
                    token => self.read_key(line, at, token, previous, record)?,
                },
            };
            let (field, value_at) = (&mut self.fields[index], at + distance);
            if std::mem::replace(&mut field.seen_in, self.objects) == self.objects {
                return None;
            }
            at = match field.target {
                Target::Column(column) => field.value.read(line, value_at, &mut record.columns[column], row)?,
                Target::Undeclared(name) => {
                    line.undeclared.push((record.number, name));
                    field.value.read_through_tape(line, value_at, None)?
                }
                Target::Refused => return None,
            };
            members += 1;
            required += usize::from(field.is_required);
            (previous, guess) = (Some(index), &field.next);
        }
    }

    /// What a guess would have given. `token` is the first after `from`, which is the end of the `previous` field's
    /// value, or the opening brace.
    #[inline(never)]
    fn read_key(
        &mut self,
        line: &mut Line,
        from: usize,
        token: (usize, u8),
        previous: Option<usize>,
        record: &mut Record,
    ) -> Option<(usize, usize)> {
        let bytes = line.bytes;
        let (quote, b'"') = (match (previous, token) {
            (Some(_), (comma, b',')) => next_token(bytes, comma + 1),
            (Some(_), _) => return None,
            (None, _) => token,
        }) else {
            return None;
        };
        let (key, value_at) = scan_key(bytes, quote)?;
        let field = match self.keys.find(key) {
            Some(known) => self.field_of_key[known],
            None => {
                let field = self.field_for_new_key(line, quote, record)?;
                self.keys.add(key);
                self.field_of_key.push(field);
                field
            }
        };
        let guess = Guess::new(bytes[from..].first_chunk()?, value_at - from, field);
        *previous.map_or(&mut self.first, |previous| &mut self.fields[previous].next) = guess;
        Some((field, value_at - from))
    }

    #[cold]
    fn field_for_new_key(&mut self, line: &mut Line, at: usize, record: &mut Record) -> Option<usize> {
        if self.keys.count() > 2 * record.columns.len() + MAX_EXTRA_KEYS {
            return None;
        }
        let end = line.parser.parse_value(line.text, at, self.place.depth)?;
        let key = (end - at <= MAX_KEY_BYTES).then(|| line.parser.root())?;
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
        Some(self.by_name[name])
    }

    fn field(&self, name: &str, record: &mut Record) -> Option<Field<'p>> {
        let context = &self.place.context;
        let column = record.column_of(name);
        let target = match column {
            _ if context.rules.prune.may_concern(name) => Target::Refused,
            Some(column) => Target::Column(column),
            None if record.has_additional() => Target::Refused,
            None => context.undeclared_name(name).map_or(Target::Refused, Target::Undeclared),
        };
        let column = column.map(|column| &mut record.columns[column]);
        let value = ValueReader::new(self.plain.member(name)?, column, self.place.child(Step::Key(name)))?;
        Some(Field { target, is_required: self.required.contains(name), next: Guess::NONE, seen_in: 0, value })
    }
}
