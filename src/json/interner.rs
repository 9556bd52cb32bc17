//! Numbers the distinct strings of a column, or the keys of an object.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// A string, with whatever follows it in memory. A short one can then be loaded or copied as a block
/// of fixed size, with no branch on its length.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    bytes: &'a [u8],
    length: usize,
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], start: usize, end: usize) -> Self {
        Self { bytes: &bytes[start..], length: end - start }
    }

    #[inline(always)]
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, length: bytes.len() }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.bytes[..self.length]
    }

    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        match self.bytes.first_chunk::<48>() {
            Some(block) if self.length <= block.len() => {
                let end = out.len() + self.length;
                out.extend_from_slice(block);
                out.truncate(end);
            }
            _ => out.extend_from_slice(self.bytes()),
        }
    }

    /// The first and last eight bytes. With the length, they are the whole of a string of up to 16.
    #[inline(always)]
    fn ends(self) -> [u64; 2] {
        let last = self.length.saturating_sub(8);
        match (self.bytes.first_chunk(), self.bytes[last..].first_chunk()) {
            (Some(head), Some(tail)) => {
                let mask = u64::MAX.unbounded_shr(8 * 8_usize.saturating_sub(self.length) as u32);
                [u64::from_le_bytes(*head) & mask, u64::from_le_bytes(*tail) & mask]
            }
            _ => [self.bytes().iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)); 2],
        }
    }
}

struct Slot {
    ends: [u64; 2],
    hash: u64,
    length: u32,
    id: u32,
}

pub struct Interner {
    table: HashTable<Slot>,
    hasher: RandomState,
    /// The strings end to end, and their offsets as Arrow has them.
    data: Vec<u8>,
    offsets: Vec<i32>,
}

impl Default for Interner {
    fn default() -> Self {
        Self { table: HashTable::new(), hasher: RandomState::default(), data: Vec::new(), offsets: vec![0] }
    }
}

impl Interner {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.table.len()
    }

    pub fn buffers(&self) -> (&[i32], &[u8]) {
        (&self.offsets, &self.data)
    }

    #[inline(always)]
    pub fn get(&self, id: usize) -> Padded<'_> {
        Padded::new(&self.data, self.offsets[id] as usize, self.offsets[id + 1] as usize)
    }

    #[inline(always)]
    fn hash(&self, value: Padded, ends: [u64; 2]) -> u64 {
        if value.length <= 16 {
            self.hasher.hash_one((ends[0], ends[1].wrapping_add(value.length as u64)))
        } else {
            self.hasher.hash_one(value.bytes())
        }
    }

    #[inline(always)]
    pub fn find(&self, value: Padded) -> Option<usize> {
        let ends = value.ends();
        let is_same = |slot: &Slot| {
            ((slot.ends == ends) & (slot.length as usize == value.length))
                && (value.length <= 16 || self.get(slot.id as usize).bytes() == value.bytes())
        };
        self.table.find(self.hash(value, ends), is_same).map(|slot| slot.id as usize)
    }

    /// Adds a string that `find` does not know. The caller keeps the total under 2 GiB.
    pub fn add(&mut self, value: Padded) -> usize {
        let (id, ends) = (self.count(), value.ends());
        let hash = self.hash(value, ends);
        self.table
            .insert_unique(hash, Slot { ends, hash, length: value.length as u32, id: id as u32 }, |slot| slot.hash);
        value.append_to(&mut self.data);
        self.offsets.push(self.data.len() as i32);
        id
    }

    pub fn clear(&mut self) {
        self.table.clear();
        self.data.clear();
        self.offsets.truncate(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_and_no_others_share_a_number_whatever_follows_them() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut interner, mut expected) = (Interner::default(), indexmap::IndexSet::new());
        for _ in 0..20_000 {
            let length = random.usize(..24);
            let bytes: Vec<u8> = (0..length + random.usize(..60)).map(|_| u8::from(random.u8(..12) == 0)).collect();
            let value = Padded::new(&bytes, 0, length);
            let id = interner.find(value).unwrap_or_else(|| interner.add(value));
            assert_eq!(id, expected.insert_full(bytes[..length].to_vec()).0);
            assert_eq!(interner.get(id).bytes(), &bytes[..length]);
        }
    }
}
