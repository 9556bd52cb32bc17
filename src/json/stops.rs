//! Finds the bytes that interrupt a JSON string: quotes, backslashes and control characters.

use wide::u8x16;

#[inline(always)]
fn mask(block: [u8; 16]) -> u16 {
    let block = u8x16::from_array(block);
    let control = block.min(u8x16::splat(0x1f)).simd_eq(block);
    (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | control).to_bitmask() as u16
}

/// The mask for the last, incomplete block of `bytes`. Every position past the end is a stop.
#[inline(always)]
fn last_mask(bytes: &[u8]) -> u16 {
    let left = bytes.len() % 16;
    match bytes.last_chunk() {
        Some(block) => ((0xffff_0000 | u32::from(mask(*block))) >> (16 - left)) as u16,
        None => mask(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))),
    }
}

/// The offset of the first stop, or the length.
pub fn first_stop(bytes: &[u8]) -> usize {
    let masks = bytes.as_chunks().0.iter().map(|block| mask(*block)).chain(std::iter::once_with(|| last_mask(bytes)));
    let found = masks.enumerate().find(|(_, mask)| *mask != 0);
    found.map_or(bytes.len(), |(block, mask)| block * 16 + mask.trailing_zeros() as usize)
}

/// A bit for each byte of a line. Where one string ends decides where the next is looked for, and
/// reading that from a bitmap has half the latency of comparing bytes each time.
#[derive(Default)]
pub struct Stops(Vec<[u8; 2]>);

impl Stops {
    #[inline]
    pub fn index(&mut self, bytes: &[u8]) {
        self.0.clear();
        self.0.extend(bytes.as_chunks().0.iter().map(|block| mask(*block).to_le_bytes()));
        self.0.extend_from_slice(&[last_mask(bytes).to_le_bytes(), [0xff; 2], [0xff; 2], [0xff; 2], [0xff; 2]]);
    }

    /// The first stop from `at` on, or the line's length.
    #[inline(always)]
    pub fn next(&self, mut at: usize) -> usize {
        while let Some(word) = self.0.as_flattened()[at / 8..].first_chunk() {
            let bits = u64::from_le_bytes(*word) >> (at % 8);
            if bits != 0 {
                return at + bits.trailing_zeros() as usize;
            }
            at += 56;
        }
        unreachable!("the bitmap ends in stops")
    }
}
