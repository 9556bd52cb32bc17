//! Skips quickly through the inside of a JSON value, for the splitter of `framing="values"`.

use wide::u8x16;

/// One bit for each of 64 bytes.
struct Masks {
    quotes: u64,
    brackets: u64,
    /// Backslashes and line ends.
    stops: u64,
}

#[inline(always)]
fn masks(block: &[u8; 64]) -> Masks {
    let mut masks = Masks { quotes: 0, brackets: 0, stops: 0 };
    for (index, part) in block.as_chunks::<16>().0.iter().enumerate() {
        let part = u8x16::from_array(*part);
        let is = |bytes: u8x16, byte: u8| bytes.simd_eq(u8x16::splat(byte));
        let bits = |found: u8x16| u64::from(found.to_bitmask()) << (16 * index);
        // Square brackets differ from braces in one bit.
        let folded = part | u8x16::splat(0x20);
        masks.quotes |= bits(is(part, b'"'));
        masks.brackets |= bits(is(folded, b'{') | is(folded, b'}'));
        masks.stops |= bits(is(part, b'\\') | is(part, b'\n') | is(part, b'\r'));
    }
    masks
}

/// Goes from `at` to the next backslash, line end, or bracket outside a string, or to near the end of `bytes`.
/// Returns that offset, and whether it is inside a string.
#[inline(always)]
pub fn skip_plain(bytes: &[u8], mut at: usize, mut in_string: bool) -> (usize, bool) {
    while let Some(block) = bytes[at..].first_chunk() {
        let Masks { quotes, brackets, stops } = masks(block);
        // Each bit becomes the parity of the quotes up to it.
        let parity = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        let inside = parity ^ 0_u64.wrapping_sub(in_string.into());
        let found = stops | brackets & !inside;
        if found != 0 {
            return (at + found.trailing_zeros() as usize, inside >> found.trailing_zeros() & 1 == 1);
        }
        in_string = inside >> 63 == 1;
        at += 64;
    }
    (at, in_string)
}
