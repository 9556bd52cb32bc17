//! What the readers of one line's values share.

use bumpalo::Bump;

use crate::input::PADDING_BYTES;
use crate::json::Parser;

/// The bytes from some place in a line on. Within them, no offset needs a check of its own.
pub type Ahead = [u8; PADDING_BYTES];

/// Reused for the lines of one block of text.
pub struct Line<'a> {
    /// The line, and what follows it. That is only there to be loaded in blocks, and never becomes part of a row.
    pub(super) bytes: &'a [u8],
    /// The same from its start, up to somewhere at or past the line's end.
    pub(super) text: &'a str,
    /// For the values that are not read directly.
    pub(super) parser: Parser<'a>,
    /// The members that have no column: their record type's number, and their name's in [`super::checks::Context`].
    pub(super) undeclared: Vec<(usize, usize)>,
    pub(super) item_cells: usize,
    /// As [`crate::record::Workspace::converted`].
    pub converted: Vec<usize>,
}

impl<'a> Line<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            bytes: &[],
            text: "",
            parser: Parser::new(arena),
            undeclared: Vec::new(),
            item_cells: 0,
            converted: Vec::new(),
        }
    }
}
