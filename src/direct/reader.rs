//! Reads whole lines, and stands back while most of them need the general path.

use super::checks::{Checks, Context};
use super::line::Line;
use super::value::{ObjectReader, Place};
use crate::columns::{Provenance, TableBuilder, UndeclaredFields};
use crate::input::PADDING_BYTES;
use crate::json::scan::next_token;
use crate::json::{Entry, Kind};
use crate::record::{MAX_VALUES, Rules};

/// After this many lines in a row have been given up, some are not tried.
const PATIENCE: u32 = 8;
const MAX_SKIPPED: u32 = 64;

/// One per thread and table builder.
pub struct DirectReader<'p> {
    root: ObjectReader<'p>,
    checks: Checks<'p>,
    place: Place<'p>,
    max_line_bytes: usize,
    failures: u32,
    skipping: u32,
}

impl<'p> DirectReader<'p> {
    /// None if the schema's root is not plain.
    pub fn new(rules: &'p Rules, builder: &mut TableBuilder, undeclared: UndeclaredFields) -> Option<Self> {
        let subschema = rules.schema.root()?;
        let plain = subschema.plain().filter(|plain| plain.kinds.has(Kind::Object))?;
        // The general path takes an empty name for that of every item, and of the root.
        if rules.prune.may_concern("") {
            return None;
        }
        let context = Context::new(rules, undeclared == UndeclaredFields::Drop);
        let checks = Checks::new(subschema, Some(&plain), false, &context)?;
        let place = Place { context, tree: &rules.tree, loose: rules.respells_keys.then_some(&rules.tree), depth: 0 };
        let root = ObjectReader::new(plain, builder.root(), place.clone())?;
        // Only the general path counts a line's values, and times its patterns.
        let max_line_bytes = rules.schema.max_unwatched_bytes().min(2 * MAX_VALUES);
        Some(Self { root, checks, place, max_line_bytes, failures: 0, skipping: 0 })
    }

    /// Adds a line as a row. If it returns false, nothing was added.
    ///
    /// `bytes` is the line and [`PADDING_BYTES`] more, whatever they are. `text` starts with the line too.
    #[inline]
    pub fn read<'a>(
        &mut self,
        line: &mut Line<'a>,
        (bytes, text): (&'a [u8], &'a str),
        builder: &mut TableBuilder,
        provenance: Provenance,
    ) -> bool {
        if self.skipping > 0 {
            self.skipping -= 1;
            return false;
        }
        let length = bytes.len() - PADDING_BYTES;
        line.bytes = bytes;
        line.text = &text[..text.floor_char_boundary(bytes.len())];
        line.undeclared.clear();
        line.converted.clear();
        line.item_cells = 0;
        if self.read_row(line, length, builder, provenance).is_some() {
            self.failures = 0;
            return true;
        }
        builder.truncate(builder.rows());
        self.failures = self.failures.saturating_add(1);
        self.skipping = self.failures.saturating_sub(PATIENCE).min(MAX_SKIPPED);
        false
    }

    #[inline(always)]
    fn read_row(&mut self, line: &mut Line, length: usize, builder: &mut TableBuilder, from: Provenance) -> Option<()> {
        let bytes = &line.bytes[..length];
        let (at, token) = next_token(bytes, 0);
        if token != b'{' || length > self.max_line_bytes {
            return None;
        }
        let row = builder.rows();
        let (end, members) = self.root.read(line, at, builder.root(), row)?;
        let root = builder.root().number;
        let undeclared = line.undeclared.iter().filter(|(record_type, _)| *record_type == root).count();
        let has_only_undeclared = members > 0 && undeclared == members;
        if next_token(bytes, end).0 != length
            || has_only_undeclared
            || !self.checks.pass(Entry::hollow(Kind::Object, members))
        {
            return None;
        }
        builder.end_row(line.item_cells, from)?;
        for (record_type, name) in &line.undeclared {
            builder.count_undeclared(*record_type, &self.place.context.undeclared_names.borrow()[*name], from);
        }
        Some(())
    }
}
