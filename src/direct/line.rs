//! What the readers of one line's values share.

use bumpalo::Bump;

use crate::json::Parser;

/// Reused for the lines of one block of text.
pub struct Line<'a> {
    /// The line, and a little of what follows it, so that scanning can load whole blocks.
    pub(super) text: &'a str,
    /// For the values that are not read directly.
    pub(super) parser: Parser<'a>,
    /// The members that have no column: their record type's number, and their name's in [`super::checks::Context`].
    pub(super) undeclared: Vec<(usize, usize)>,
    pub(super) item_cells: usize,
}

impl<'a> Line<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self { text: "", parser: Parser::new(arena), undeclared: Vec::new(), item_cells: 0 }
    }
}
