//! From sources to chunks of whole records.

mod chunk;
mod decode;
mod reader;
mod rows;
mod source;
mod split;

pub use chunk::{Chunk, Extent, FileEnd, ReadOptions};
pub use decode::{COMPRESSION_SUFFIXES, encoding_for, has_compression_suffix};
pub use reader::Reader;
pub use source::{Algorithm, Batches, Content, Signals, Source, digest};
pub use split::{Framing, OVERSIZE_SAMPLE, Span};
