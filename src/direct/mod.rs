//! Reads a valid line straight into the columns, with no tape between.
//!
//! It can only accept. On anything unexpected the row is taken back, and the line goes to
//! [`crate::record::Checker`], which alone rejects, words and prunes. The readers below the root are
//! made when their key is first seen, so a schema's unused parts cost nothing.

mod checks;
mod keys;
mod line;
mod reader;
mod scalar;
mod value;

pub use line::Line;
pub use reader::DirectReader;
