//! Recognises what lies between two values of an object: a comma, a key and a colon, with any white space.

use wide::u8x16;

use crate::json::Padded;
use crate::json::scan::{next_stop, next_token};

/// Keys mostly come in the same order in every record, so each field remembers the bytes that led from its
/// value to the next one. Only if they differ is the key scanned and looked up.
#[derive(Clone, Copy)]
pub struct Guess {
    bytes: [[u8; 16]; 2],
    /// A bit for each of the bytes that count.
    mask: u32,
    length: u32,
    field: u32,
}

impl Guess {
    /// It matches nothing, since no line has this byte.
    pub const NONE: Self = Self { bytes: [[0xff; 16]; 2], mask: u32::MAX, length: 0, field: 0 };

    /// That the first `length` of these bytes lead to the value of `field`.
    #[inline(always)]
    pub fn new(ahead: &[u8; 32], length: usize, field: usize) -> Self {
        let halves = ahead.as_chunks().0;
        match 32_usize.checked_sub(length) {
            Some(spare) => Self {
                bytes: [halves[0], halves[1]],
                mask: u32::MAX >> spare,
                length: length as u32,
                field: field as u32,
            },
            None => Self::NONE,
        }
    }

    /// The field, and the distance to its value.
    #[inline(always)]
    pub fn matches(&self, ahead: &[u8; 32]) -> Option<(usize, usize)> {
        let halves = ahead.as_chunks::<16>().0;
        let same =
            |half: usize| u8x16::from_array(halves[half]).simd_eq(u8x16::from_array(self.bytes[half])).to_bitmask();
        (!(same(0) | same(1) << 16) & self.mask == 0).then_some((self.field as usize, self.length as usize))
    }
}

/// The text between the quotes of the key at `at`, escapes and all, and the offset of its value.
#[inline(always)]
pub fn scan_key(bytes: &[u8], at: usize) -> Option<(Padded<'_>, usize)> {
    let mut end = next_stop(bytes, at + 1);
    while *bytes.get(end)? != b'"' {
        bytes.get(end + 1).filter(|_| bytes[end] == b'\\')?;
        end = next_stop(bytes, end + 2);
    }
    let (colon, token) = next_token(bytes, end + 1);
    (token == b':').then(|| (Padded::new(bytes, at + 1, end), next_token(bytes, colon + 1).0))
}
