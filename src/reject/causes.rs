//! Errors grouped by what went wrong, for summaries.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::reason::{Reason, SAMPLE_BYTES};

/// Keys made of data can give every error a path of its own. Past this many, paths are lumped as `*`.
const MAX_CAUSES: usize = 1000;
const MESSAGE_BYTES: usize = 500;

/// A code or a keyword. It is owned only in counts that came from another process.
pub type Label = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CauseKey {
    pub entity: usize,
    pub code: Label,
    pub path: String,
    pub keyword: Option<Label>,
    /// Tells `required` errors apart: each missing name is a cause of its own.
    missing: Option<Arc<str>>,
}

impl CauseKey {
    pub fn new(entity: usize, code: Label, path: String, keyword: Option<Label>, expected: Option<&Arc<str>>) -> Self {
        let missing = if keyword.as_deref() == Some("required") { expected.cloned() } else { None };
        Self { entity, code, path, keyword, missing }
    }
}

/// The first error of a cause.
#[derive(Clone, Debug)]
pub struct Example {
    pub expected: Option<Arc<str>>,
    pub sample: Option<String>,
    pub sample_keys: Vec<String>,
    pub suggests_values_framing: bool,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub count: u64,
    pub lines: u64,
    pub files: u64,
    pub example: Example,
    /// The source and line where it was first seen.
    pub first: (usize, Option<u64>),
    last_file: usize,
    last_rejection: u64,
}

impl Cause {
    pub fn new(example: Example, first: (usize, Option<u64>)) -> Self {
        Self { count: 0, lines: 0, files: 1, example, first, last_file: first.0, last_rejection: 0 }
    }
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
        for Reason { code, message, closest, cause_detail: detail, .. } in reasons {
            let keyword = detail.keyword.map(Label::from);
            let key = CauseKey::new(entity, code.name().into(), detail.path, keyword, detail.expected.as_ref());
            let key = self.within_limit(key);
            let cause = self.groups.entry(key).or_insert_with(|| {
                let example = Example {
                    expected: detail.expected,
                    sample: detail.sample.as_deref().or(text).map(|sample| shortened(sample, SAMPLE_BYTES)),
                    sample_keys: detail.sample_keys.split_terminator('\n').map(String::from).collect(),
                    suggests_values_framing: detail.suggests_values_framing,
                    message: shortened(&closest.map_or(message, |branch| branch.message), MESSAGE_BYTES),
                };
                Cause::new(example, (file, line))
            });
            cause.count += 1;
            cause.lines += u64::from(line.is_some() && cause.last_rejection != self.rejections);
            cause.files += u64::from(cause.last_file != file);
            cause.last_file = file;
            cause.last_rejection = self.rejections;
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
