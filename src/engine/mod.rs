//! Runs a job: shares chunks out among workers, and puts their work back in order.

mod batches;
mod check;
mod chunk_output;
mod counts;
mod drive;
mod hooks;
mod infer;
mod job;
mod keys;
mod load;
mod options;
mod order;
mod run;
mod runs;
mod schedule;
mod stage;
mod survey;
mod tables;
mod transform;
mod transform_output;
mod untyped;
mod verdicts;

pub use counts::{Counts, FileCounts};
pub use drive::{OnProgress, POLL_INTERVAL, Progress};
pub use hooks::{Applied, BatchTransform, RecordCheck, RecordTransform, Transform};
pub use infer::{describe, infer, infer_from_sample};
pub use job::{EntitySpec, Job};
pub use keys::{KEYS_PREFIX, Keys, OtherKeys, StoredKeys};
pub use options::{InputOptions, Options};
pub use run::{ForDataset, WriteOptions};
pub use runs::RunBreaks;
pub use tables::{LOAD_INFO, check_table_name};
pub use transform_output::{TransformError, TransformOutput};
