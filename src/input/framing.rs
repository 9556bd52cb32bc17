//! Tells a file of lines from a JSON array or pretty-printed objects, by how it starts.
//!
//! A file of lines may start with a bad one, so anything doubtful is taken for lines.

use bumpalo::Bump;

use super::split::Framing;
use crate::json::{EXTRA_DATA, Fault, FaultKind, Parser};

/// How much of a file's text is looked at.
pub const START_BYTES: usize = 16 << 10;
const LINE_ENDS: [char; 2] = ['\n', '\r'];

impl Framing {
    /// What `Auto` means for a text with this start. It is the whole text if it is shorter than [`START_BYTES`].
    pub(super) fn for_start(self, start: &[u8]) -> Self {
        match self {
            Self::Auto if !starts_with_a_record_line(start) && holds_values(start) => Self::Values,
            Self::Auto => Self::Lines,
            given => given,
        }
    }
}

/// The usual case, which needs no parsing.
fn starts_with_a_record_line(start: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', start)
        .is_some_and(|end| matches!(&start[..end], [b'{', .., b'}']) && end + 2 < start.len())
}

fn holds_values(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let is_cut = start.len() >= START_BYTES;
    match text.strip_prefix('[').map(str::trim_start) {
        Some(items) if items.starts_with('{') => {
            let is_a_bad_line = matches!(first_value(text, is_cut), First::Whole(array, rest)
                if !array.contains(LINE_ENDS) && rest.trim_start().starts_with(|next| next != '['));
            !is_a_bad_line && !matches!(first_value(items, is_cut), First::Malformed)
        }
        Some(items) => items.trim_end() == "]",
        None if !text.starts_with('{') => false,
        None => match first_value(text, is_cut) {
            First::Whole(object, _) if object.contains(LINE_ENDS) => true,
            First::Whole(_, rest) => rest.trim_start().starts_with('{') && !rest.trim_end().contains(LINE_ENDS),
            // A line that was cut short after a colon would run on into the next record.
            First::Unfinished => text.split_once(LINE_ENDS).is_some_and(|(_, rest)| rest.trim_start().starts_with('"')),
            First::Malformed => false,
        },
    }
}

enum First<'t> {
    /// With the text that follows it.
    Whole(&'t str, &'t str),
    /// It is sound up to where the text was cut.
    Unfinished,
    Malformed,
}

fn first_value(text: &str, is_cut: bool) -> First<'_> {
    // The longest token that a cut can spoil is a pair of escapes.
    const TOKEN_BYTES: usize = 12;
    let arena = Bump::new();
    match Parser::new(&arena).parse(text) {
        Err(Fault { kind: FaultKind::Syntax(EXTRA_DATA), offset, .. }) => {
            let value = text[..offset].trim_end();
            First::Whole(value, &text[value.len()..])
        }
        Err(Fault { kind: FaultKind::Syntax(words), offset, .. }) => {
            let reaches_the_cut = words.starts_with("Unterminated") || offset + TOKEN_BYTES >= text.len();
            if is_cut && reaches_the_cut { First::Unfinished } else { First::Malformed }
        }
        Ok(()) | Err(Fault { entry: Some(_), .. }) => First::Whole(text.trim_end(), ""),
        Err(_) => First::Malformed,
    }
}
