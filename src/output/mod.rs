//! Tables on their way out: encoded by the workers, then put in order by a sink.

mod dictionary;
mod encode;
mod encoded;
mod footer;
mod lines;
mod parquet;
mod part;
mod parts;
mod quarantine;
mod sink;
mod table;

pub use encode::{Encoders, Encoding, Payload, TableChunk};
pub use encoded::Encoded;
pub use lines::LineCodec;
pub use parquet::Codec;
pub use part::Part;
pub use parts::PartWriter;
pub use quarantine::{Quarantine, Split, Staged};
pub use sink::{Gathered, Merge, Sink};
pub use table::{Batch, Rename, Rows, Table, bytes_in_memory};
