//! Errors grouped by what went wrong, for summaries.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::reason::{Code, Reason, SAMPLE_BYTES};

/// Keys made of data can give every error a path of its own. Past this many, paths are lumped as `*`.
const MAX_CAUSES: usize = 1000;
const MESSAGE_BYTES: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CauseKey {
    pub entity: usize,
    pub code: Code,
    pub path: String,
    pub keyword: Option<&'static str>,
    /// Tells `required` errors apart: each missing name is a cause of its own.
    missing: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub count: u64,
    pub lines: u64,
    pub files: u64,
    pub expected: Option<Arc<str>>,
    pub sample: Option<String>,
    pub message: String,
    /// The source and line where it was first seen.
    pub first: (usize, Option<u64>),
    last_file: usize,
    last_rejection: u64,
}

#[derive(Debug, Default)]
pub struct Causes {
    pub groups: IndexMap<CauseKey, Cause, RandomState>,
    rejections: u64,
}

impl Causes {
    /// Counts one rejection. Call in input order. `text` is the sample for reasons that have none.
    pub fn add(&mut self, entity: usize, (file, line): (usize, Option<u64>), text: Option<&str>, reasons: Vec<Reason>) {
        self.rejections += 1;
        for Reason { code, message, focus, .. } in reasons {
            let missing = focus.expected.clone().filter(|_| focus.keyword == Some("required"));
            let key = self.within_limit(CauseKey { entity, code, path: focus.path, keyword: focus.keyword, missing });
            let cause = self.groups.entry(key).or_insert_with(|| Cause {
                count: 0,
                lines: 0,
                files: 1,
                expected: focus.expected,
                sample: focus.sample.as_deref().or(text).map(|sample| shortened(sample, SAMPLE_BYTES)),
                message: shortened(focus.message.as_ref().unwrap_or(&message), MESSAGE_BYTES),
                first: (file, line),
                last_file: file,
                last_rejection: 0,
            });
            cause.count += 1;
            cause.lines += u64::from(line.is_some() && cause.last_rejection != self.rejections);
            cause.files += u64::from(cause.last_file != file);
            (cause.last_file, cause.last_rejection) = (file, self.rejections);
        }
    }

    /// Adds the causes of later input.
    pub fn merge(&mut self, later: Self) {
        for (key, more) in later.groups {
            let key = self.within_limit(key);
            self.groups
                .entry(key)
                .and_modify(|cause| {
                    cause.count += more.count;
                    cause.lines += more.lines;
                    cause.files += more.files - u64::from(cause.last_file == more.first.0);
                    cause.last_file = more.last_file;
                })
                .or_insert(more);
        }
    }

    fn within_limit(&self, key: CauseKey) -> CauseKey {
        if self.groups.len() < MAX_CAUSES || self.groups.contains_key(&key) {
            key
        } else {
            CauseKey { path: "*".into(), missing: None, ..key }
        }
    }
}

fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(limit - 3)]) }
}
