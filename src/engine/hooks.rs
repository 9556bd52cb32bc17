//! The user's functions, as the engine calls them.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::transform_output::{TransformError, TransformOutput};
use crate::error::Result;
use crate::json::Node;

/// The outer error stops the run; the inner one rejects the line.
pub type Applied = Result<Result<(), TransformError>>;

pub trait RecordTransform: Send + Sync {
    /// Calls `work`, which applies this to many records, so that an interpreter is entered only once.
    fn enter(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()>;

    fn apply(&self, record: Node, output: &mut TransformOutput) -> Applied;
}

pub trait BatchTransform: Send + Sync {
    fn apply(&self, batch: RecordBatch, output: &mut TransformOutput) -> Applied;
}

pub trait RecordCheck: Send + Sync {
    /// For each record, as JSON text, what is wrong with it.
    fn check(&self, records: &[String]) -> Result<Vec<Option<String>>>;
}

#[derive(Clone)]
pub enum Transform {
    Records(Arc<dyn RecordTransform>),
    Batches(Arc<dyn BatchTransform>),
}
