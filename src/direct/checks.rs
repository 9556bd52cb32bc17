//! The validators for the value at one place.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jsonschema::Validator;
use serde_json::{Map, Value};

use crate::columns::MAX_UNDECLARED_NAMES;
use crate::json::scan::short_number;
use crate::json::{Entry, Kind, Kinds, Node, TapeJson};
use crate::record::Rules;
use crate::schema::{Plain, Subschema};

/// A longer key is not worth remembering.
pub const MAX_KEY_BYTES: usize = 1000;

/// What the readers of one thread share.
pub struct Context<'p> {
    pub rules: &'p Rules,
    /// Whether a member with no column is just counted.
    drops_undeclared: bool,
    pub undeclared_names: RefCell<IndexSet<Box<str>, RandomState>>,
    /// By their JSON text. Each thread has its own, since a shared pattern takes a lock for each match.
    validators: RefCell<HashMap<String, Arc<Validator<TapeJson>>>>,
}

impl<'p> Context<'p> {
    pub fn new(rules: &'p Rules, drops_undeclared: bool) -> Rc<Self> {
        Rc::new(Self { rules, drops_undeclared, undeclared_names: RefCell::default(), validators: RefCell::default() })
    }

    /// The number of a name that has no column. None if its line needs the general path.
    pub fn undeclared_name(&self, name: &str) -> Option<usize> {
        let mut names = self.undeclared_names.borrow_mut();
        names.get_index_of(name).or_else(|| {
            let has_room = names.len() < MAX_UNDECLARED_NAMES && name.len() <= MAX_KEY_BYTES;
            (self.drops_undeclared && has_room).then(|| names.insert_full(name.into()).0)
        })
    }

    fn compile(&self, keywords: Map<String, Value>) -> Option<Arc<Validator<TapeJson>>> {
        let keywords = Value::Object(keywords);
        let (text, mut validators) = (keywords.to_string(), self.validators.borrow_mut());
        if !validators.contains_key(&text) {
            validators.insert(text.clone(), Arc::new(self.rules.schema.compile_keywords(&keywords)?));
        }
        validators.get(&text).cloned()
    }
}

pub struct Checks<'p> {
    /// The kinds of value that `own` settles, apart from their members and items.
    pub kinds: Kinds,
    own: Vec<Arc<Validator<TapeJson>>>,
    /// Whether `own` has only bounds, so that a number between two valid ones is valid.
    has_only_bounds: bool,
    /// The least and the greatest number that have passed those bounds.
    passed: Cell<(f64, f64)>,
    describes_contents: bool,
    subschema: Box<Subschema<'p>>,
    whole: OnceCell<Option<Vec<Arc<Validator<TapeJson>>>>>,
}

impl<'p> Checks<'p> {
    /// With `is_date`, the column takes no string but a date, so that need not be checked twice.
    pub fn new(subschema: Subschema<'p>, plain: Option<&Plain>, is_date: bool, context: &Context) -> Option<Self> {
        let (kinds, own): (_, Vec<_>) = match plain {
            Some(plain) => {
                let mut keywords = plain.keywords.clone();
                for each in &mut keywords {
                    each.retain(|keyword, value| !(is_date && keyword == "format" && value == "date"));
                }
                keywords.retain(|each| !each.is_empty());
                (plain.kinds, keywords.into_iter().map(|each| context.compile(each)).collect::<Option<_>>()?)
            }
            None => (Kinds::ALL.without(&[Kind::Array, Kind::Object]), subschema.validators()?),
        };
        let describes_contents = plain.is_none_or(|plain| plain.describes_contents);
        let is_bound =
            |keyword: &String| ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"].contains(&&**keyword);
        let has_only_bounds = plain.is_some_and(|plain| plain.keywords.iter().flat_map(Map::keys).all(is_bound));
        let far = if own.is_empty() { f64::INFINITY } else { f64::NEG_INFINITY };
        let passed = Cell::new((-far, far));
        Some(Self {
            kinds,
            own,
            has_only_bounds,
            passed,
            describes_contents,
            subschema: Box::new(subschema),
            whole: OnceCell::new(),
        })
    }

    /// Whether every scalar of the right kind is valid.
    #[inline(always)]
    pub fn are_empty(&self) -> bool {
        self.own.is_empty()
    }

    /// For a scalar or a hollow container that is one of `kinds`.
    #[inline(always)]
    pub fn pass(&self, entry: Entry) -> bool {
        self.are_empty() || all_pass(&self.own, Node::new(&[entry]))
    }

    /// As `pass`. The comparisons are strict because a long integer is rounded.
    #[inline(always)]
    pub fn pass_number(&self, entry: Entry, text: &[u8]) -> bool {
        let (value, (least, greatest)) = (Node::new(&[entry]).as_float(), self.passed.get());
        (least < value && value < greatest) || self.pass_new_number(value, text)
    }

    #[cold]
    #[inline(never)]
    fn pass_new_number(&self, value: f64, text: &[u8]) -> bool {
        let (Some((mut entry, _)), Ok(text)) = (short_number(text, 0, ""), str::from_utf8(text)) else {
            return false;
        };
        entry.text = text;
        let (least, greatest) = self.passed.get();
        let is_valid = self.pass(entry);
        if is_valid && self.has_only_bounds {
            self.passed.set((least.min(value), greatest.max(value)));
        }
        is_valid
    }

    /// For any value on a tape. It also fails if the validators cannot be had.
    pub fn pass_whole(&self, value: Node) -> bool {
        if self.kinds.has(value.kind()) && !(value.is_container() && self.describes_contents) {
            return all_pass(&self.own, value);
        }
        self.whole.get_or_init(|| self.subschema.validators()).as_ref().is_some_and(|whole| all_pass(whole, value))
    }
}

#[inline(always)]
fn all_pass(validators: &[Arc<Validator<TapeJson>>], value: Node) -> bool {
    validators.iter().all(|validator| validator.is_valid(value))
}
