//! Streams JSON Lines through JSON Schema validation into Arrow and Parquet.
//!
//! ```text
//! input ─ chunks ─┬─ worker: json (parse) → record (validate) → columns → output (encode) ─┬─ sink
//!                 └─ worker: …              └ reject (wording, `_rejected`) ───────────────┘ (in input order)
//! ```
//!
//! [`engine`] drives all of it. `docs/architecture.md` gives each module's job and the order of imports.

#![forbid(unsafe_code)]

pub mod columns;
pub mod direct;
pub mod engine;
mod error;
pub mod input;
pub mod json;
pub mod output;
#[cfg(feature = "python")]
mod python;
pub mod record;
pub mod reject;
pub mod schema;
pub mod stored;

pub use error::{Error, Result};
