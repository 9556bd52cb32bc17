//! Gives each line its verdict.

use std::borrow::Cow;
use std::sync::Arc;

use bumpalo::Bump;
use jsonschema::Validator;

use super::loose::LooseKeys;
use super::prune::{Pruned, Removal};
use super::unique::{Duplicates, UniqueKey};
use crate::input::{OVERSIZE_SAMPLE, Span};
use crate::json::pointer::{Locator, Place};
use crate::json::{Entry, FaultKind, Kind, Node, Parser, Syntax, TapeJson};
use crate::reject::{Branch, CauseDetail, Code, Reason};
use crate::schema::{Conversions, Explainer, PruneNames, Reach, Schema, ShapeTree, Violation};

pub const DEFAULT_MAX_LINE_BYTES: usize = 256 << 20;
/// For a line under the default limit. The tape takes 48 bytes a value, and a line of `0,0,0` has
/// one for every two bytes.
pub const MAX_VALUES: usize = 4_000_000;

/// What one entity's records must satisfy.
pub struct Rules {
    pub schema: Arc<Schema>,
    pub tree: ShapeTree,
    pub respells_keys: bool,
    pub conversions: Conversions,
    pub prune: PruneNames,
    pub prune_invalid: bool,
    pub unique_key: Option<UniqueKey>,
    pub max_line_bytes: usize,
}

pub enum Verdict<'t> {
    Valid(Node<'t>),
    Blank,
    /// Pruning took all of it.
    Filtered,
    Rejected(Vec<Reason>),
}

/// The tapes for one batch of lines.
pub struct Workspace<'a> {
    parser: Parser<'a>,
    pruned: Pruned<'a>,
    /// For each string of the last line that was converted, the number of its place in the shape tree.
    pub converted: Vec<usize>,
    /// The last line's tape as it came, if it may be both converted and pruned.
    unconverted: Vec<Entry<'a>>,
    /// Staging's rules: nothing is trimmed or skipped, and a record is a standard JSON object.
    strict: bool,
}

impl<'a> Workspace<'a> {
    /// The standard syntax is staging's, and brings its rules.
    pub fn new(arena: &'a Bump, syntax: Syntax) -> Self {
        let strict = syntax == Syntax::Standard;
        Self {
            parser: Parser::new(arena).with_syntax(syntax),
            pruned: Pruned::default(),
            converted: Vec::new(),
            unconverted: Vec::new(),
            strict,
        }
    }

    /// What pruning took out of the last line.
    #[inline]
    pub fn for_each_removal(&self, visit: impl FnMut(Removal)) {
        let original = if self.converted.is_empty() { &self.parser.tape } else { &self.unconverted };
        self.pruned.for_each_removal(original, visit);
    }

    /// Parses a line and nothing more.
    #[inline]
    pub fn parse(&mut self, bytes: &'a [u8], span: &Span, limit: usize) -> Result<Node<'_>, Unread> {
        self.pruned.forget();
        self.converted.clear();
        if span.dropped > 0 {
            let message = format!("The line has {} bytes, which is more than max_line_bytes ({limit})", span.length());
            return Err(Unread::Lost(Reason::unread(Code::LineTooLarge, message).into()));
        }
        let text = if self.strict { simdutf8::basic::from_utf8(bytes).map_err(|_| bytes) } else { line_text(bytes) };
        let text = text.map_err(|bytes| Unread::Lost(Reason::invalid_utf8(bytes).into()))?;
        if text.is_empty() || (self.strict && text.trim_start_matches([' ', '\t', '\r', '\n']).is_empty()) {
            return Err(Unread::Blank);
        }
        self.parser.max_values = MAX_VALUES * (limit / DEFAULT_MAX_LINE_BYTES).max(1);
        let Err(fault) = self.parser.parse(text) else {
            return Ok(self.parser.root());
        };
        let mut reason = Box::new(Reason::of_fault(fault, text, || self.parser.root()));
        Err(match fault.kind {
            FaultKind::LoneSurrogate | FaultKind::Overflow => Unread::Flawed(reason),
            FaultKind::Syntax(words) if self.strict => {
                reason.message = words.into();
                Unread::Lost(reason)
            }
            _ => Unread::Lost(reason),
        })
    }
}

pub enum Unread {
    Blank,
    /// One value is unusable, but the record is on the tape and has its key.
    Flawed(Box<Reason>),
    Lost(Box<Reason>),
}

/// A line without the white space that Python's `strip` removes, or a leading byte order mark.
/// If it is not UTF-8, the error holds its bytes.
#[inline]
fn line_text(bytes: &[u8]) -> Result<&str, &[u8]> {
    let is_space = |character: char| character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character);
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) if matches!(bytes, [b'{', .., b'}']) => Ok(text),
        Ok(text) => Ok(text
            .trim_start_matches(|character| is_space(character) || character == '\u{feff}')
            .trim_end_matches(is_space)),
        Err(_) => Err(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii()),
    }
}

/// Adds a valid record as a line of its own. It loses only what other readers would not take for JSON Lines.
pub fn push_as_it_came(bytes: &[u8], lines: &mut Vec<u8>) {
    let is_text = |byte: &&u8| !matches!(byte, b' ' | b'\t');
    let is_plain = bytes.iter().find(is_text) == Some(&b'{') && bytes.iter().rfind(is_text) == Some(&b'}');
    let text = if is_plain { bytes } else { line_text(bytes).map_or(bytes, str::as_bytes) };
    let start = lines.len();
    lines.extend_from_slice(text);
    // In valid JSON a line end is only ever white space.
    for at in memchr::memchr2_iter(b'\n', b'\r', text) {
        lines[start + at] = b' ';
    }
    lines.push(b'\n');
}

/// A rejected line as `raw_record` shows it, and its bytes if they are not UTF-8.
pub fn shown_text<'b>(bytes: &'b [u8], span: &Span, reasons: &[Reason]) -> (Cow<'b, str>, Option<&'b [u8]>) {
    // Escaping can make a long binary line four times longer still.
    const MAX_ESCAPED_BYTES: usize = 1 << 20;
    let escaped = |bytes: &[u8]| {
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        text
    };
    let sample = || {
        let kept = &bytes[..bytes.len().min(OVERSIZE_SAMPLE)];
        format!("{}... ({} more bytes)", escaped(kept), span.length() - kept.len() as u64).into()
    };
    match line_text(bytes) {
        _ if reasons.first().is_some_and(|reason| reason.code == Code::LineTooLarge) => (sample(), None),
        Ok(text) => (text.into(), None),
        Err(trimmed) if trimmed.len() > MAX_ESCAPED_BYTES => (sample(), Some(bytes)),
        Err(trimmed) => (escaped(trimmed).into(), Some(bytes)),
    }
}

/// One per thread and entity.
pub struct Checker<'p> {
    rules: &'p Rules,
    duplicates: Option<&'p Duplicates>,
    explainer: Explainer<'p>,
    loose_keys: Option<LooseKeys<'p>>,
}

impl<'p> Checker<'p> {
    pub fn new(rules: &'p Rules, duplicates: Option<&'p Duplicates>) -> Self {
        let duplicates = duplicates.filter(|duplicates| !duplicates.keys.is_empty());
        Self {
            rules,
            duplicates,
            explainer: Explainer::new(&rules.schema),
            loose_keys: rules.respells_keys.then(|| LooseKeys::new(&rules.tree)),
        }
    }

    /// Parses a line, respells its keys and converts its strings.
    #[inline]
    fn read<'a>(&mut self, space: &mut Workspace<'a>, bytes: &'a [u8], span: &Span) -> Result<(), Unread>
    where
        'p: 'a,
    {
        let outcome = space.parse(bytes, span, self.rules.max_line_bytes).map(drop);
        if let Some(loose_keys) = &mut self.loose_keys
            && matches!(outcome, Ok(()) | Err(Unread::Flawed(_)))
            && let Err(repeat) = loose_keys.respell(&mut space.parser.tape, 0)
        {
            let root = space.parser.root();
            return Err(Unread::Lost(Reason::repeated_key(root, root.at_offset(repeat)).into()));
        }
        if self.rules.conversions.are_any() && matches!(outcome, Ok(()) | Err(Unread::Flawed(_))) {
            self.convert(space);
        }
        outcome
    }

    /// What only some branches of a union declare is left alone in a record that is valid without that.
    fn convert(&self, space: &mut Workspace) {
        let Rules { conversions, tree, schema, prune, prune_invalid, .. } = self.rules;
        if *prune_invalid || !prune.0.is_empty() {
            space.unconverted.clone_from(&space.parser.tape);
        }
        let has_left_some = conversions.apply(&mut space.parser.tape, tree, Reach::Certain, &mut space.converted);
        if has_left_some && !schema.is_valid(space.parser.root()) {
            conversions.apply(&mut space.parser.tape, tree, Reach::All, &mut space.converted);
        }
    }

    /// The hash of a line's unique key, whether or not the record is valid.
    pub fn key<'a>(&mut self, space: &mut Workspace<'a>, bytes: &'a [u8], span: &Span) -> Option<u128>
    where
        'p: 'a,
    {
        let is_read = matches!(self.read(space, bytes, span), Ok(()) | Err(Unread::Flawed(_)));
        self.rules.unique_key.as_ref().filter(|_| is_read)?.hash(space.parser.root())
    }

    #[inline]
    pub fn judge<'t, 'a>(&mut self, space: &'t mut Workspace<'a>, bytes: &'a [u8], span: &Span) -> Verdict<'t>
    where
        'p: 'a,
    {
        let outcome = match self.read(space, bytes, span) {
            Ok(()) => self.validate(space),
            Err(Unread::Flawed(reason)) => Err(vec![*reason]),
            Err(Unread::Lost(reason)) => return Verdict::Rejected(vec![*reason]),
            Err(Unread::Blank) if space.strict => {
                return Verdict::Rejected(vec![Reason::unread(Code::BlankRecord, "The line is blank".into())]);
            }
            Err(Unread::Blank) => return Verdict::Blank,
        };
        let original = space.parser.root();
        if let (Some(duplicates), Some(key)) = (self.duplicates, &self.rules.unique_key)
            && key.hash(original).is_some_and(|hash| duplicates.rejects(hash, span))
        {
            let mut reasons = outcome.err().unwrap_or_default();
            reasons.push(key.reason(original));
            return Verdict::Rejected(reasons);
        }
        match outcome {
            Ok(true) => Verdict::Valid(space.pruned.root().unwrap_or(original)),
            Ok(false) => Verdict::Filtered,
            Err(reasons) => Verdict::Rejected(reasons),
        }
    }

    /// Prunes and validates. Returns whether anything of the record is left.
    #[inline]
    fn validate(&mut self, space: &mut Workspace) -> Result<bool, Vec<Reason>> {
        let Rules { schema, tree, prune, .. } = self.rules;
        let (tape, original) = (&space.parser.tape, space.parser.root());
        if space.strict && original.kind() != Kind::Object {
            let message = "The line is valid JSON, but not an object".into();
            return Err(vec![Reason::of_value(Code::RecordMustBeObject, Place::default(), original, message)]);
        }
        if prune.may_apply_in(original) && !space.pruned.copy(tape, tree, prune, &[]) {
            return Ok(false);
        }
        let record = space.pruned.root().unwrap_or(original);
        let validator = schema.validator_for(record);
        if validator.is_valid(record) {
            return Ok(true);
        }
        self.explain_or_repair(validator, space).map(|()| true)
    }

    #[inline(never)]
    fn explain_or_repair(&mut self, validator: &Validator<TapeJson>, space: &mut Workspace) -> Result<(), Vec<Reason>> {
        let Rules { tree, prune, prune_invalid, .. } = self.rules;
        let original = space.parser.root();
        let violations = self.explainer.violations(validator, space.pruned.root().unwrap_or(original));
        if violations.is_empty() {
            return Ok(());
        }
        let origin = |violation: &Violation| space.pruned.origin(original, violation.value);
        let mut invalid = Vec::new();
        if *prune_invalid {
            invalid.extend(violations.iter().flat_map(Violation::innermost).map(origin));
            invalid.sort_unstable();
        }
        let locator = Locator::new(original);
        let place = |violation: &Violation| tree.place(locator.steps(original.at_offset(origin(violation))));
        let mut reasons: Vec<_> = violations
            .into_iter()
            .filter(|violation| !violation.message.is_empty())
            .map(|violation| schema_reason(violation, place))
            .collect();
        if *prune_invalid
            && space.pruned.copy(&space.parser.tape, tree, prune, &invalid)
            && space.pruned.root().is_some_and(|repaired| {
                validator.is_valid(repaired) || self.explainer.violations(validator, repaired).is_empty()
            })
        {
            return Ok(());
        }
        reasons.sort_by(|a, b| a.message.cmp(&b.message));
        Err(reasons)
    }
}

fn schema_reason(violation: Violation, place: impl Fn(&Violation) -> Place) -> Reason {
    let Place { pointer, path } = place(&violation);
    let mut inner = &violation;
    while let Some(closer) = inner.closest.first() {
        inner = closer;
    }
    let (path, closest) = match violation.closest.is_empty() {
        true => (path, None),
        false => {
            let Place { pointer, path } = place(inner);
            (path, Some(Box::new(Branch { pointer, keyword: inner.keyword, message: inner.message.clone() })))
        }
    };
    let cause_detail = CauseDetail {
        expected: inner.expected.clone(),
        ..CauseDetail::of_value(Code::Schema, path, inner.keyword, inner.value)
    };
    Reason {
        code: Code::Schema,
        pointer: Some(pointer),
        keyword: violation.keyword,
        message: violation.message,
        closest,
        cause_detail,
    }
}
