//! Runs a job: shares chunks out among workers, and puts their work back in order.

mod account;
mod infer;
mod job;
mod keys;
mod load;
mod outlet;
mod run;
mod schedule;
mod stage;
mod tally;
mod transform;

pub use infer::infer;
pub use job::{EntitySpec, InputOptions, Job, Options, check_table_name};
pub use keys::Keys;
pub use outlet::{Outlet, Refusal};
pub use run::WriteOptions;
pub use schedule::{Host, POLL_INTERVAL, Progress};
pub use tally::{FileCounts, Tally};
pub use transform::{Applied, BatchTransform, Hook, RecordCheck, RecordTransform};
