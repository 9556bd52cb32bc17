//! The counts of a chunk, or of a whole run.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::runs::Runs;
use crate::columns::Sightings;
use crate::input::FileEnd;
use crate::output::Merge;
use crate::reject::{Causes, Label};

/// `lines` is counted by the reader and the rest by the verdicts, so their balance is a real check.
#[derive(Clone, Debug, Default)]
pub struct FileCounts {
    pub lines: u64,
    pub loaded: u64,
    pub rejected: u64,
    pub filtered: u64,
    pub blank: u64,
    /// Complete once the file has ended.
    pub end: FileEnd,
}

#[derive(Debug, Default)]
pub struct Counts {
    pub files: Vec<FileCounts>,
    pub causes: Causes,
    pub row_counts: IndexMap<String, u64>,
    /// By table and pointer.
    pub undeclared: IndexMap<(String, String), Sightings>,
    pub converted: IndexMap<(String, String), u64>,
    /// Lines for each code.
    pub reason_counts: IndexMap<Label, u64, RandomState>,
    pub transform_failures: u64,
    /// Only for a dataset.
    pub runs: Runs,
    /// For a dataset: the source and the unique key of each record that gave no row.
    pub unloaded_keys: Vec<(usize, u128)>,
}

impl Counts {
    pub(super) fn loaded(&self) -> u64 {
        self.files.iter().map(|file| file.loaded).sum()
    }

    /// Call it in input order.
    pub(super) fn add_undeclared(&mut self, found: impl IntoIterator<Item = ((String, String), Sightings)>) {
        for (field, more) in found {
            self.undeclared.entry(field).and_modify(|sightings| sightings.count += more.count).or_insert(more);
        }
    }
}

pub fn add_counts<K: Hash + Eq>(
    counts: &mut IndexMap<K, u64, impl BuildHasher>,
    more: impl IntoIterator<Item = (K, u64)>,
) {
    for (key, count) in more {
        *counts.entry(key).or_default() += count;
    }
}

impl Merge for Counts {
    fn merge(&mut self, later: Self) {
        for more in later.files {
            match self.files.last_mut() {
                Some(counts) if counts.end.file == more.end.file => {
                    counts.lines += more.lines;
                    counts.loaded += more.loaded;
                    counts.rejected += more.rejected;
                    counts.filtered += more.filtered;
                    counts.blank += more.blank;
                    counts.end = more.end;
                }
                _ => self.files.push(more),
            }
        }
        self.causes.merge(later.causes);
        add_counts(&mut self.row_counts, later.row_counts);
        self.add_undeclared(later.undeclared);
        add_counts(&mut self.converted, later.converted);
        add_counts(&mut self.reason_counts, later.reason_counts);
        self.transform_failures += later.transform_failures;
        for (table, runs) in later.runs {
            self.runs.entry(table).or_default().extend(runs);
        }
        self.unloaded_keys.extend(later.unloaded_keys);
    }
}
