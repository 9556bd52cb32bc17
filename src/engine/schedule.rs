//! Decides what a worker reads next, and bounds the output that waits for its turn.
//!
//! Sources are put into file groups, each held by one worker at a time. A worker takes the earliest free group,
//! cuts a chunk from it or claims a range, and lets go of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::order::ChunkId;
use crate::error::Result;
use crate::input::{ReadOptions, Reader, Signals, Source};

/// For each thread.
const WAITING_BYTES: usize = 16 << 20;

/// One large file, or several small ones.
struct FileGroup<'s> {
    /// None while a worker holds it.
    reader: Option<Reader<'s>>,
    chunks: usize,
}

#[derive(Default)]
struct State<'s> {
    /// The groups that have more to read, by number.
    open: BTreeMap<usize, FileGroup<'s>>,
    opened: usize,
    /// The chunk that the sink is waiting for.
    head: ChunkId,
    /// The size of each chunk's output that has not been through the sink.
    waiting: BTreeMap<ChunkId, usize>,
    waiting_bytes: usize,
}

pub struct Scheduler<'s> {
    sources: &'s [Source],
    plan: Vec<Range<usize>>,
    options: ReadOptions,
    pub signals: &'s Signals,
    budget: usize,
    state: Mutex<State<'s>>,
    changed: Condvar,
}

impl<'s> Scheduler<'s> {
    pub fn new(sources: &'s [Source], options: ReadOptions, signals: &'s Signals) -> Self {
        let (plan, budget) = (plan_groups(sources, options.chunk_bytes), options.threads * WAITING_BYTES);
        Self { sources, plan, options, signals, budget, state: Mutex::default(), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State<'s>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether work on this chunk may go on. Later groups cannot hold up the first, which must finish before
    /// they do, so it has a budget to itself. Nothing holds up the chunk that the sink is waiting for.
    fn has_room(&self, state: &State, id: ChunkId) -> bool {
        let in_group = || state.waiting.range(..id.next(true)).map(|(_, bytes)| bytes).sum::<usize>();
        state.waiting_bytes < self.budget
            || (id.group == state.head.group && in_group() < self.budget)
            || (id == state.head && !state.waiting.contains_key(&id))
    }

    /// Waits for a group to read from. None when there is no more to read.
    pub fn take(&self) -> Option<(Reader<'s>, ChunkId)> {
        let mut state = self.state();
        while self.signals.check().is_ok() {
            let free = state.open.iter().find(|(_, group)| group.reader.is_some());
            let free = free.map(|(number, group)| ChunkId { group: *number, number: group.chunks });
            let unopened = (state.opened < self.plan.len()).then_some(ChunkId { group: state.opened, number: 0 });
            match free.or(unopened) {
                Some(id) if self.has_room(&state, id) => {
                    state.opened = state.opened.max(id.group + 1);
                    let group = state.open.entry(id.group).or_insert(FileGroup { reader: None, chunks: 0 });
                    group.chunks += 1;
                    let open = || Reader::new(self.sources, self.plan[id.group].clone(), self.options, self.signals);
                    return Some((group.reader.take().unwrap_or_else(open), id));
                }
                None if state.open.is_empty() => break,
                _ => state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
        None
    }

    /// Lets another worker read the group's next chunk.
    pub fn give_back(&self, id: ChunkId, reader: Reader<'s>) {
        let mut state = self.state();
        if reader.is_finished() {
            state.open.remove(&id.group);
        } else if let Some(group) = state.open.get_mut(&id.group) {
            group.reader = Some(reader);
        }
        self.changed.notify_all();
    }

    /// Whether so much output would have to wait for an earlier group, and then hold up its own.
    pub fn is_backed_up(&self, id: ChunkId, bytes: usize) -> bool {
        let state = self.state();
        id.group > state.head.group + usize::from(!state.open.contains_key(&state.head.group))
            && state.waiting_bytes + bytes >= self.budget
    }

    /// Counts output that is about to be sent to the sink.
    pub fn hold(&self, id: ChunkId, bytes: usize) {
        if bytes > 0 {
            let mut state = self.state();
            *state.waiting.entry(id).or_default() += bytes;
            state.waiting_bytes += bytes;
        }
    }

    pub fn wait_for_room(&self, id: ChunkId) -> Result<()> {
        let mut state = self.state();
        while !self.has_room(&state, id) {
            self.signals.check()?;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }

    /// The sink has reached `head`, and taken this much of its output.
    pub fn release(&self, head: ChunkId, bytes: usize) {
        let mut state = self.state();
        if state.head == head && bytes == 0 {
            return;
        }
        state.head = head;
        state.waiting_bytes -= bytes;
        if let Some(left) = state.waiting.remove(&head).filter(|held| *held > bytes) {
            state.waiting.insert(head, left - bytes);
        }
        self.changed.notify_all();
    }

    pub fn stop(&self) {
        let _state = self.state();
        self.signals.cancel();
        self.changed.notify_all();
    }
}

/// Gives a large file a group of its own, and puts small ones together until they fill a chunk.
fn plan_groups(sources: &[Source], chunk_bytes: usize) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut room = 0;
    for (index, source) in sources.iter().enumerate() {
        let stands_alone = source.is_table() || source.slice.is_some();
        let size = source.expected_text_size().filter(|_| !stands_alone).map_or(usize::MAX, |size| size as usize);
        match groups.last_mut() {
            Some(files) if size < chunk_bytes && room > 0 && sources[files.start].entity == source.entity => {
                files.end += 1
            }
            _ => {
                groups.push(index..index + 1);
                room = chunk_bytes;
            }
        }
        room = room.saturating_sub(size);
    }
    groups
}
