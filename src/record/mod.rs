//! From one line's bytes to a verdict: parse, match keys, prune, validate, check the unique key.

mod loose;
mod prune;
mod screen;
mod unique;

pub use prune::Removal;
pub use screen::{DEFAULT_MAX_LINE_BYTES, Rules, Screen, Unread, Verdict, Workspace, shown_text};
pub use unique::{KeySet, UniqueKey, shared_keys};
