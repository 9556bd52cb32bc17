//! From sources to chunks of whole records.

mod decode;
mod reader;
mod rows;
mod source;
mod split;

pub use decode::encoding_for;
pub use reader::{Chunk, Extent, FileEnd, ReadOptions, Reader};
pub use source::{Algorithm, Batches, Content, Signals, Source, digest};
pub use split::{Framing, OVERSIZE_SAMPLE, Span};
