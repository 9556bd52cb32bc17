//! Bounds the time that a pattern with look-around or a back-reference may take over a long string.
//!
//! The validator bounds such a pattern's backtracking steps, but one step may scan the rest of the string. So a
//! record with a long string gets few steps at first, and more for as long as they prove quick.

use std::time::{Duration, Instant};

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;

use super::validator::{LEVELS, MAX_STEPS, Schema};
use crate::json::{Node, TapeJson, within_error_budget};

/// Scanning a string of this length from each of its bytes takes a fraction of a second.
const LONG_BYTES: usize = 1 << 14;
const QUICK: Duration = Duration::from_millis(125);

impl Schema {
    /// The length up to which any line may be validated with no regard to this.
    pub fn max_unwatched_bytes(&self) -> usize {
        if self.findings.has_backtracking { LONG_BYTES } else { usize::MAX }
    }

    #[inline]
    pub fn validator_for(&self, record: Node) -> &Validator<TapeJson> {
        if self.findings.has_backtracking { self.watched_validator(record) } else { &self.validator }
    }

    #[inline(never)]
    fn watched_validator(&self, record: Node) -> &Validator<TapeJson> {
        let longest = record.entries().iter().map(|entry| entry.key.len().max(entry.text.len())).max().unwrap_or(0);
        if longest <= LONG_BYTES {
            return &self.validator;
        }
        let steps = |level: usize| MAX_STEPS >> (2 * level);
        let safe_steps = LONG_BYTES * LONG_BYTES / 4 / longest;
        let first = (1..LEVELS).find(|level| steps(*level) <= safe_steps).unwrap_or(LEVELS - 1);
        for level in (1..=first).rev() {
            let Some(validator) = self.impatient[level].get_or_init(|| self.with_step_limit(steps(level))) else {
                break;
            };
            let started = Instant::now();
            let error = within_error_budget(|| validator.validate(record).err()).flatten();
            let gave_up =
                error.is_some_and(|error| matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }));
            if !gave_up || started.elapsed() > QUICK {
                return validator;
            }
        }
        &self.validator
    }
}
