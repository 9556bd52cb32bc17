//! JSON values: the parser, the flat tape it fills, and the ways a value is compared and printed.

mod budget;
mod equality;
mod held;
mod instance;
mod interner;
mod keys;
mod number;
mod parser;
pub mod pointer;
pub mod repr;
pub mod scan;
mod tape;
pub mod text;

pub use budget::{MAX_ERRORS, within_error_budget};
pub use equality::fingerprint;
pub use held::HeldRecords;
pub use instance::TapeJson;
pub use interner::{Interner, Padded};
pub use keys::{KeyIndex, fold_key};
pub use number::{Decimal, exact_decimal};
pub use parser::{EXTRA_DATA, Fault, FaultKind, MAX_DEPTH, Parser, Syntax};
pub use tape::{Entry, Kind, Kinds, Mark, Node, same_key};
pub use text::is_rounded;
