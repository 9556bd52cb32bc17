//! Runs a job: shares chunks out among workers, and puts their work back in order.

mod account;
mod job;
mod load;
mod outlet;
mod passes;
mod schedule;
mod tally;
mod transform;

pub use job::{EntitySpec, InputOptions, Job, Options, check_table_name};
pub use outlet::{Outlet, Refusal};
pub use passes::{WriteOptions, infer};
pub use schedule::{Host, Progress};
pub use tally::{FileCounts, Tally};
pub use transform::{Applied, BatchTransform, Hook, RecordCheck, RecordTransform};
