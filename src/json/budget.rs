//! Bounds the errors that the validator makes for one record.
//!
//! It makes them all at once, at about 500 bytes each, and has no limit of its own. Under a
//! recursive union their number is exponential in the depth of a record. It does ask the tape for
//! each error's value, so that is where they are counted, and unwinding is the only way out.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub const MAX_ERRORS: usize = 200_000;

thread_local! {
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Exhausted;

/// The result of `collect`, unless it makes more than [`MAX_ERRORS`].
pub fn within_error_budget<T>(collect: impl FnOnce() -> T) -> Option<T> {
    LEFT.set(Some(MAX_ERRORS));
    let outcome = catch_unwind(AssertUnwindSafe(collect));
    LEFT.set(None);
    match outcome {
        Ok(value) => Some(value),
        Err(cause) if cause.is::<Exhausted>() => None,
        Err(cause) => resume_unwind(cause),
    }
}

pub(super) fn count_error() {
    match LEFT.get() {
        Some(0) => resume_unwind(Box::new(Exhausted)),
        left => LEFT.set(left.map(|left| left - 1)),
    }
}
