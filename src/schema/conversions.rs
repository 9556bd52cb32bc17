//! `coerce` and `null_values`: strings that become other values before a record is validated.

use super::shape_tree::{Members, ShapeTree};
use crate::json::pointer::Step;
use crate::json::scan::unquoted;
use crate::json::{Entry, Kind, Mark, Node, same_key};

#[derive(Clone, Debug, Default)]
pub struct Conversions {
    pub coerce: bool,
    pub null_values: Vec<String>,
}

/// Which places to convert at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Those where the shape holds for every valid record.
    Certain,
    /// Also those that only some branches of a union declare. Another branch might take the string as it is.
    All,
}

impl Conversions {
    #[inline(always)]
    pub fn are_any(&self) -> bool {
        self.coerce || !self.null_values.is_empty()
    }

    #[inline]
    pub fn is_null(&self, text: &str) -> bool {
        self.null_values.iter().any(|null| same_key(null, text))
    }

    /// Whether a string at this place could become something else.
    pub fn concern(&self, tree: &ShapeTree) -> bool {
        (self.coerce && !tree.kinds.has(Kind::String)) || (!self.null_values.is_empty() && takes_null_values(tree))
    }

    /// Converts strings in the value that starts `tape`, and adds the number of each one's tree to `converted`.
    /// Returns whether it left any that [`Reach::All`] would convert.
    #[inline]
    pub fn apply(&self, tape: &mut [Entry], tree: &ShapeTree, reach: Reach, converted: &mut Vec<usize>) -> bool {
        let may_convert = |entry: &Entry| {
            let may_be_quoted = || matches!(entry.text.as_bytes(), [b'-' | b'0'..=b'9', ..] | b"true" | b"false");
            entry.kind == Kind::String && ((self.coerce && may_be_quoted()) || self.is_null(entry.text))
        };
        let mut walk = Walk { conversions: self, reach, converted, has_left_some: false };
        if tape.iter().any(may_convert) {
            walk.value(tape, tree, true);
        }
        walk.has_left_some
    }

    #[inline]
    fn convert<'a>(&self, string: &Entry<'a>, tree: &ShapeTree) -> Option<Entry<'a>> {
        if takes_null_values(tree) && self.is_null(string.text) {
            return Some(Entry::null(string.key));
        }
        if !self.coerce || tree.kinds.has(Kind::String) {
            return None;
        }
        let entry = unquoted(string.key, string.text)?;
        let is_whole = || entry.kind == Kind::Float && Node::new(&[entry]).as_float().fract() == 0.0;
        (tree.kinds.has(entry.kind) || (tree.kinds.has(Kind::Int) && is_whole())).then_some(entry)
    }
}

/// A string with a format may be valid, so it gives way only to a null that is.
#[inline]
fn takes_null_values(tree: &ShapeTree) -> bool {
    !tree.allows_text && (tree.kinds.has(Kind::Null) || !tree.kinds.has(Kind::String))
}

struct Walk<'w> {
    conversions: &'w Conversions,
    reach: Reach,
    converted: &'w mut Vec<usize>,
    has_left_some: bool,
}

impl Walk<'_> {
    #[inline]
    fn value(&mut self, tape: &mut [Entry], tree: &ShapeTree, is_certain: bool) {
        if tape[0].kind != Kind::String {
            return self.children(tape, tree, is_certain);
        }
        match self.conversions.convert(&tape[0], tree) {
            Some(entry) if is_certain || self.reach == Reach::All => {
                tape[0] = entry.marked(Mark::Converted);
                self.converted.push(tree.number);
            }
            Some(_) => self.has_left_some = true,
            None => {}
        }
    }

    fn children(&mut self, tape: &mut [Entry], tree: &ShapeTree, is_certain: bool) {
        let (is_object, mut at, mut index) = (tape[0].kind == Kind::Object, 1, 0);
        while at < tape[0].size() {
            let Entry { key, kind, .. } = tape[at];
            if matches!(kind, Kind::String | Kind::Array | Kind::Object) {
                let child = tree.child(if is_object { Step::Key(key) } else { Step::Index(index) });
                match &tree.object {
                    // Its shape may come from `patternProperties`, which say nothing of other keys.
                    Members::Fixed(record) if is_object && child.number == 0 => {
                        record.additional.iter().for_each(|each| self.value(&mut tape[at..], each, false));
                    }
                    _ => self.value(&mut tape[at..], child, is_certain && !child.is_tentative),
                }
            }
            at += tape[at].size();
            index += 1;
        }
    }
}
