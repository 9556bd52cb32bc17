//! From sources to chunks of whole records.

mod chunk;
mod decode;
mod framing;
mod local;
mod ranges;
mod reader;
mod rows;
mod seekable;
mod signals;
mod source;
mod split;
mod stream;
mod text;
mod values;

pub use chunk::{Chunk, Extent, FileEnd, PADDING_BYTES, ReadOptions};
pub use decode::{COMPRESSION_SUFFIXES, encoding_for, has_compression_suffix};
pub use framing::START_BYTES;
pub use local::{LocalFile, Version, modified};
pub use reader::Reader;
pub use seekable::Fetch;
pub use signals::Signals;
pub use source::{Algorithm, Batches, Content, RangeOpener, Slice, Source, digest};
pub use split::{Framing, OVERSIZE_SAMPLE, Span};
pub use text::{Hashes, Hashing, Resume, TEXT_START_BYTES, Text};
