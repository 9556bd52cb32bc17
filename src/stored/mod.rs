//! Work on rows that a dataset already has, which come as Arrow columns: hashing their keys, and merging by them.

mod keys;
mod merge;

pub use keys::{from_key_columns, hash_keys, key_columns, key_schema};
pub use merge::{Merge, PartRun};
