//! What a dataset remembers of a file's decoded text: enough to know it again, and to go on from its end.
//!
//! Stored datasets hold these hashes, so they must never change. `specs/formats.md` defines them.

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::split::{Framing, Span, Splitter};

const BLOCK_BYTES: u64 = 64 << 10;
/// The start by which a known text is found.
pub const TEXT_START_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hashing {
    /// A chain of the hashes of fixed blocks, which workers can make apart.
    Blocks,
    /// One hash of it all, as format 1 has.
    Whole,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    pub length: u64,
    /// None if it was not read from its start.
    pub hashes: Option<Hashes>,
    pub resume: Resume,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hashes {
    pub whole: u128,
    pub start: u128,
    /// Each length that was asked for and reached, with the hash of the text up to there.
    pub prefixes: Vec<(u64, u128)>,
}

/// Where to go on reading a text that has grown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resume {
    /// Its old end, or the start of a last record that was cut short.
    pub offset: u64,
    pub line: u64,
    pub holds_values: bool,
}

impl Resume {
    /// For a text of this length, whose last record has no line end.
    pub(super) fn at_last_record(self, span: &Span, bytes: &[u8]) -> Self {
        let is_whole = span.dropped == 0 && is_closed(bytes);
        Self { offset: self.offset - if is_whole { 0 } else { span.length() }, line: span.line, ..self }
    }
}

/// True of any record that could load. What follows such a record cannot be a part of it.
fn is_closed(record: &[u8]) -> bool {
    let mut splitter = Splitter::new(Framing::Values, usize::MAX, 0, 0);
    splitter.scan(record, &mut Vec::new());
    matches!(record.iter().rfind(|byte| byte.is_ascii_graphic()), Some(b'}' | b']')) && !splitter.is_inside_value()
}

pub(super) struct TextHasher {
    block_bytes: u64,
    length: u64,
    /// Of the blocks that have ended.
    chain: Option<u128>,
    block: Box<Xxh3>,
    /// The lengths at which to note the hash, the next one last.
    marks: Vec<u64>,
    prefixes: Vec<(u64, u128)>,
}

impl TextHasher {
    pub fn new(hashing: Hashing, prefixes: &[u64]) -> Self {
        let mut marks: Vec<_> = prefixes.iter().copied().chain([TEXT_START_BYTES]).filter(|mark| *mark > 0).collect();
        marks.sort_unstable_by(|a, b| b.cmp(a));
        marks.dedup();
        let block_bytes = if hashing == Hashing::Blocks { BLOCK_BYTES } else { u64::MAX };
        Self { block_bytes, length: 0, chain: None, block: Box::default(), marks, prefixes: Vec::new() }
    }

    /// The hashes of the blocks that lie wholly within `bytes`, which start at `offset` in the text.
    pub fn whole_blocks(hashing: Hashing, offset: u64, bytes: &[u8]) -> Vec<u128> {
        let before = (offset.next_multiple_of(BLOCK_BYTES) - offset) as usize;
        let aligned = bytes.get(before..).filter(|_| hashing == Hashing::Blocks).unwrap_or_default();
        aligned.as_chunks::<{ BLOCK_BYTES as usize }>().0.iter().map(|block| xxh3_128(block)).collect()
    }

    /// `ready` is empty, or what [`Self::whole_blocks`] gave for these bytes.
    pub fn update(&mut self, mut bytes: &[u8], ready: &[u128]) {
        let first_ready = self.length.div_ceil(self.block_bytes);
        while !bytes.is_empty() {
            let to_block_end = self.block_bytes - self.length % self.block_bytes;
            let to_mark = self.marks.last().map_or(u64::MAX, |mark| mark - self.length);
            let length = to_block_end.min(to_mark).min(bytes.len() as u64);
            let piece = bytes.split_off(..length as usize).unwrap_or_default();
            if length == self.block_bytes {
                let known = ready.get((self.length / self.block_bytes - first_ready) as usize);
                self.chain = Some(self.linked(known.copied().unwrap_or_else(|| xxh3_128(piece))));
            } else {
                self.block.update(piece);
                if length == to_block_end {
                    self.chain = Some(self.linked(self.block.digest128()));
                    self.block.reset();
                }
            }
            self.length += length;
            if length == to_mark {
                self.marks.pop();
                self.prefixes.push((self.length, self.digest()));
            }
        }
    }

    pub fn finish(self) -> Hashes {
        let whole = self.digest();
        let start = self.prefixes.iter().find(|(length, _)| *length == TEXT_START_BYTES);
        Hashes { whole, start: start.map_or(whole, |(_, hash)| *hash), prefixes: self.prefixes }
    }

    fn digest(&self) -> u128 {
        let at_block_end = self.chain.filter(|_| self.length.is_multiple_of(self.block_bytes));
        at_block_end.unwrap_or_else(|| self.linked(self.block.digest128()))
    }

    fn linked(&self, block: u128) -> u128 {
        self.chain.map_or(block, |chain| xxh3_128([chain.to_be_bytes(), block.to_be_bytes()].as_flattened()))
    }
}
