//! Recognises an object's keys as they are written.

use wide::u8x16;

use crate::json::scan::{next_stop, next_token};
use crate::json::{Interner, Padded};

/// One way of writing a key, as `"name":`.
struct Spelling {
    /// Its first bytes, and a bit for each of them.
    start: [[u8; 16]; 2],
    mask: u32,
    length: u32,
    field: u32,
    /// The spelling that came after it last time.
    next: u32,
}

/// Keys mostly come in the same order in every record. So the bytes ahead are compared with the key
/// that came next last time, and only if that fails is the key scanned and looked up.
pub struct Keys {
    /// The first matches nothing, and stands for the start of an object.
    spellings: Vec<Spelling>,
    /// The text between the quotes, for each of the rest.
    texts: Interner,
}

/// The last key that was read of an object.
#[derive(Clone, Copy, Default)]
pub struct Cursor(usize);

impl Keys {
    pub fn new() -> Self {
        let start = Spelling { start: [[0xff; 16]; 2], mask: 1, length: 0, field: 0, next: 0 };
        Self { spellings: vec![start], texts: Interner::default() }
    }

    pub fn count(&self) -> usize {
        self.texts.count()
    }

    /// The field whose key is at `at`, and the offset after its colon. None if the key is not known.
    #[inline(always)]
    pub fn read(&mut self, bytes: &[u8], at: usize, cursor: &mut Cursor) -> Option<(usize, usize)> {
        let guess = self.spellings[cursor.0].next as usize;
        let spelling = &self.spellings[guess];
        if let Some([first, second]) = bytes.get(at..at + 32).map(|pair| pair.as_chunks::<16>().0) {
            let same =
                |found: &[u8; 16], wanted| u8x16::from_array(*found).simd_eq(u8x16::from_array(wanted)).to_bitmask();
            let same = same(first, spelling.start[0]) | same(second, spelling.start[1]) << 16;
            if same & spelling.mask == spelling.mask && spelling.length <= 32 {
                cursor.0 = guess;
                return Some((spelling.field as usize, at + spelling.length as usize));
            }
        }
        let (text, end) = scan_key(bytes, at)?;
        let found = self.texts.find(text)? + 1;
        self.spellings[cursor.0].next = found as u32;
        cursor.0 = found;
        Some((self.spellings[found].field as usize, end))
    }

    /// Learns the key at `at`, which `read` does not know.
    pub fn add(&mut self, bytes: &[u8], at: usize, field: usize) -> Option<()> {
        let (text, _) = scan_key(bytes, at)?;
        self.texts.add(text);
        let written = [b"\"", text.bytes(), b"\":"].concat();
        let compared = written.len().min(32);
        let mut start = [[0; 16]; 2];
        start.as_flattened_mut()[..compared].copy_from_slice(&written[..compared]);
        let mask = u32::MAX >> (32 - compared);
        self.spellings.push(Spelling { start, mask, length: written.len() as u32, field: field as u32, next: 0 });
        Some(())
    }
}

/// The text between a key's quotes, escapes and all, and the offset after its colon.
#[inline(always)]
fn scan_key(bytes: &[u8], at: usize) -> Option<(Padded<'_>, usize)> {
    if *bytes.get(at)? != b'"' {
        return None;
    }
    let mut end = next_stop(bytes, at + 1);
    while *bytes.get(end)? != b'"' {
        bytes.get(end + 1).filter(|_| bytes[end] == b'\\')?;
        end = next_stop(bytes, end + 2);
    }
    let (colon, token) = next_token(bytes, end + 1);
    (token == b':').then(|| (Padded::new(bytes, at + 1, end), colon + 1))
}
