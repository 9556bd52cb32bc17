//! Why lines are set aside, and the tables and counts that say so. None of this runs for a good line.

mod causes;
mod reason;
mod tables;

pub use causes::{Cause, CauseKey, Causes, Example, Label};
pub use reason::{Branch, CauseDetail, Code, MAX_ERROR_BYTES, OWN_ROW, Reason, SAMPLE_BYTES, WHOLE_LINE, cap_reasons};
pub use tables::{
    ERRORS, PRUNED, REJECTED, RejectedRow, RejectedTables, SIDE_TABLES, errors_schema, origin_fields, rejected_schema,
};
