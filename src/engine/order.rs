//! Puts what the workers make back in input order.

use std::collections::{BTreeMap, VecDeque};

/// A chunk's place in the input: its file group, then its number there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkId {
    pub group: usize,
    pub number: usize,
}

impl ChunkId {
    pub fn next(self, ends_group: bool) -> Self {
        if ends_group { Self { group: self.group + 1, number: 0 } } else { Self { number: self.number + 1, ..self } }
    }
}

/// Hands on each chunk's items, after all those of the chunks before it.
pub struct InOrder<T> {
    head: ChunkId,
    /// Each chunk's items and, once it has no more, the chunk after it.
    waiting: BTreeMap<ChunkId, (VecDeque<T>, Option<ChunkId>)>,
}

impl<T> InOrder<T> {
    pub fn new() -> Self {
        Self { head: ChunkId::default(), waiting: BTreeMap::new() }
    }

    /// The chunk whose items come next.
    pub fn head(&self) -> ChunkId {
        self.head
    }

    pub fn push(&mut self, id: ChunkId, item: T) {
        self.waiting.entry(id).or_default().0.push_back(item);
    }

    pub fn close(&mut self, id: ChunkId, next: ChunkId) {
        self.waiting.entry(id).or_default().1 = Some(next);
    }

    pub fn has_next(&mut self) -> bool {
        self.head_items().is_some()
    }

    pub fn pop(&mut self) -> Option<T> {
        self.head_items()?.pop_front()
    }

    /// Moves on past the chunks that have ended. None if the head has nothing yet.
    fn head_items(&mut self) -> Option<&mut VecDeque<T>> {
        while let (items, next) = self.waiting.get(&self.head)?
            && items.is_empty()
        {
            let next = (*next)?;
            self.waiting.remove(&self.head);
            self.head = next;
        }
        self.waiting.get_mut(&self.head).map(|(items, _)| items)
    }
}
