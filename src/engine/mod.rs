//! Runs a job: shares chunks out among workers, and puts their work back in order.

mod counts;
mod hooks;
mod infer;
mod job;
mod keys;
mod load;
mod run;
mod schedule;
mod stage;
mod tables;
mod transform;
mod transform_output;
mod verdicts;

pub use counts::{Counts, FileCounts};
pub use hooks::{Applied, BatchTransform, Hook, RecordCheck, RecordTransform};
pub use infer::infer;
pub use job::{EntitySpec, InputOptions, Job, Options};
pub use keys::Keys;
pub use run::WriteOptions;
pub use schedule::{OnProgress, POLL_INTERVAL, Progress};
pub use tables::{LOAD_INFO, check_table_name};
pub use transform_output::{TransformError, TransformOutput};
