//! From one line's bytes to a verdict: parse, match keys, prune, validate, check the unique key.

mod checker;
mod loose;
mod prune;
mod unique;

pub use checker::{
    Checker, DEFAULT_MAX_LINE_BYTES, MAX_VALUES, Rules, Unread, Verdict, Workspace, push_as_it_came, shown_text,
};
pub use loose::{LooseKeys, Spellings};
pub use prune::Removal;
pub use unique::{Duplicates, KeySet, UniqueKey, shared_keys};
