//! Numbers the distinct strings of a column, or the keys of an object.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

/// Strings up to this long are hashed and compared with no branch on their length.
const SHORT: usize = 16;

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
        match self.bytes.first_chunk::<32>() {
            Some(block) if self.length <= block.len() => {
                let end = out.len() + self.length;
                out.extend_from_slice(block);
                out.truncate(end);
            }
            _ => out.extend_from_slice(self.bytes()),
        }
    }

    /// The first [`SHORT`] bytes, with zeros past the string's end.
    #[inline(always)]
    fn start(self) -> [u64; 2] {
        const MASKS: [[u8; SHORT]; 2] = [[0xff; SHORT], [0; SHORT]];
        let Some(block) = self.bytes.first_chunk::<SHORT>() else {
            return self.copied_start();
        };
        let (block, mask) = (words(block), words(&MASKS.as_flattened()[SHORT.saturating_sub(self.length)..]));
        [block[0] & mask[0], block[1] & mask[1]]
    }

    #[inline(always)]
    fn copied_start(self) -> [u64; 2] {
        let start = self.bytes().iter().rev().fold(0, |start, byte| start << 8 | u128::from(*byte));
        [start as u64, (start >> 64) as u64]
    }
}

#[inline(always)]
fn words(bytes: &[u8]) -> [u64; 2] {
    let words = bytes[..SHORT].as_chunks().0;
    [u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])]
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// A short string's bytes, or a long one's hash.
    key: [u64; 2],
    length: u32,
    /// The string's number plus one, or zero if the slot is free.
    number: u32,
}

/// An open-addressed table, in which a short string is found with no call and no second load.
pub struct Interner {
    /// A power of two of them, at most half in use.
    slots: Vec<Slot>,
    hasher: RandomState,
    seeds: [u64; 2],
    /// The strings end to end, and their offsets as Arrow has them.
    data: Vec<u8>,
    offsets: Vec<i32>,
}

impl Default for Interner {
    fn default() -> Self {
        let hasher = RandomState::default();
        let seeds = [0, 1].map(|index| hasher.hash_one(index));
        Self { slots: vec![Slot::default(); 8], hasher, seeds, data: Vec::new(), offsets: vec![0] }
    }
}

impl Interner {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn buffers(&self) -> (&[i32], &[u8]) {
        (&self.offsets, &self.data)
    }

    #[inline(always)]
    pub fn get(&self, id: usize) -> Padded<'_> {
        Padded::new(&self.data, self.offsets[id] as usize, self.offsets[id + 1] as usize)
    }

    #[inline(always)]
    fn key(&self, value: Padded) -> [u64; 2] {
        if value.length <= SHORT { value.start() } else { [self.hasher.hash_one(value.bytes()), 0] }
    }

    #[inline(always)]
    fn first_slot(&self, key: [u64; 2]) -> usize {
        let product = u128::from(key[0] ^ self.seeds[0]) * u128::from(key[1] ^ self.seeds[1]);
        ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
    }

    #[inline(always)]
    pub fn find(&self, value: Padded) -> Option<usize> {
        if value.length <= SHORT { self.probe(value, |_| true) } else { self.find_long(value) }
    }

    #[inline(never)]
    fn find_long(&self, value: Padded) -> Option<usize> {
        self.probe(value, |id| self.get(id).bytes() == value.bytes())
    }

    #[inline(always)]
    fn probe(&self, value: Padded, is_same: impl Fn(usize) -> bool) -> Option<usize> {
        let key = self.key(value);
        let mut at = self.first_slot(key);
        loop {
            let slot = &self.slots[at & (self.slots.len() - 1)];
            let id = (slot.number as usize).checked_sub(1)?;
            if slot.key[0] == key[0] && slot.key[1] == key[1] && slot.length as usize == value.length && is_same(id) {
                return Some(id);
            }
            at += 1;
        }
    }

    /// Adds a string that `find` does not know. The caller keeps the total under 2 GiB.
    pub fn add(&mut self, value: Padded) -> usize {
        let id = self.count();
        value.append_to(&mut self.data);
        self.offsets.push(self.data.len() as i32);
        // A small table is kept emptier, since a second probe is a mispredicted branch.
        let slots_each = if id < 32 { 8 } else { 2 };
        if id * slots_each >= self.slots.len() {
            let larger = vec![Slot::default(); 2 * self.slots.len()];
            for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.number > 0) {
                self.occupy(slot);
            }
        }
        self.occupy(Slot { key: self.key(value), length: value.length as u32, number: id as u32 + 1 });
        id
    }

    fn occupy(&mut self, slot: Slot) {
        let (mut at, mask) = (self.first_slot(slot.key), self.slots.len() - 1);
        while self.slots[at & mask].number > 0 {
            at += 1;
        }
        self.slots[at & mask] = slot;
    }

    pub fn clear(&mut self) {
        if self.count() > 0 {
            self.slots.fill(Slot::default());
            self.data.clear();
            self.offsets.truncate(1);
        }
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
            let length = random.usize(..44);
            let bytes: Vec<u8> = (0..length + random.usize(..60)).map(|_| u8::from(random.u8(..25) == 0)).collect();
            let value = Padded::new(&bytes, 0, length);
            let id = interner.find(value).unwrap_or_else(|| interner.add(value));
            assert_eq!(id, expected.insert_full(bytes[..length].to_vec()).0);
            assert_eq!(interner.get(id).bytes(), &bytes[..length]);
        }
    }
}
