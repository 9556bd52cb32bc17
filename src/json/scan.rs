//! Finds where tokens, strings and numbers end. The parser and the direct reader both scan with these.

use wide::u8x16;

use super::tape::{Entry, Kind, Node};

/// The next byte that is not white space, and its offset. The byte is 0 at the end of the text.
#[inline(always)]
pub fn next_token(bytes: &[u8], mut at: usize) -> (usize, u8) {
    loop {
        match bytes.get(at) {
            Some(&byte) if byte > b' ' => return (at, byte),
            Some(b' ' | b'\t' | b'\n' | b'\r') => at += 1,
            _ => return (at, 0),
        }
    }
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
fn stops(block: &[u8; 16]) -> u32 {
    let block = u8x16::from_array(*block);
    // Flipping this bit moves the quote next to the control characters, so one comparison finds both.
    let flipped = block ^ u8x16::splat(0x02);
    (flipped.min(u8x16::splat(0x20)).simd_eq(flipped) | block.simd_eq(u8x16::splat(b'\\'))).to_bitmask()
}

#[inline(always)]
fn wide_stops(block: &[u8; 32]) -> u32 {
    let halves = block.as_chunks().0;
    stops(&halves[0]) | stops(&halves[1]) << 16
}

/// The first byte that interrupts a string, or else 32. Most strings end within that, so the branch on it is
/// easier to predict than for 16.
#[inline(always)]
pub fn stop_within(block: &[u8; 32]) -> usize {
    wide_stops(block).trailing_zeros() as usize
}

/// The first byte from `at` on that interrupts a string, or else the length.
#[inline(always)]
pub fn next_stop(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes[at..].first_chunk() {
        if let found @ ..32 = stop_within(block) {
            return at + found;
        }
        at += 32;
    }
    last_stop(bytes, at)
}

/// With fewer than 32 bytes left.
#[inline(never)]
fn last_stop(bytes: &[u8], at: usize) -> usize {
    let left = bytes.len() - at;
    let Some(block) = bytes.last_chunk() else {
        return at + bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)).unwrap_or(left);
    };
    let found = u64::from(wide_stops(block)) | 1 << 32;
    at + (found >> (32 - left)).trailing_zeros() as usize
}

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// Eight bytes less `0`, and the number of digits that they start with.
#[inline(always)]
fn leading_digits(word: [u8; 8]) -> (u64, usize) {
    // A digit becomes 0 to 9, the only bytes that adding 0x76 leaves below 0x80.
    let digits = u64::from_le_bytes(word) ^ (EACH_BYTE * 0x30);
    let others = (digits | digits.wrapping_add(EACH_BYTE * 0x76)) & (EACH_BYTE * 0x80);
    (digits, others.trailing_zeros() as usize / 8)
}

/// Each two digits as a number, in the lower of their bytes.
#[inline(always)]
fn join_pairs(digits: u64) -> u64 {
    (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff
}

/// The number whose eight digits are these bytes, the lowest byte first.
#[inline(always)]
fn join_digits(digits: u64) -> u64 {
    let fours = (join_pairs(digits).wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Eight digits as four numbers of two.
#[inline(always)]
pub fn digit_pairs(word: [u8; 8]) -> Option<[u32; 4]> {
    let (digits, count) = leading_digits(word);
    let [a, _, b, _, c, _, d, _] = join_pairs(digits).to_le_bytes();
    (count == 8).then_some([a.into(), b.into(), c.into(), d.into()])
}

const POWERS: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// Appends digits to `value`, which wraps if there are too many; returns it and the offset after them.
#[inline(always)]
fn digit_run(bytes: &[u8], at: usize, value: u64) -> (u64, usize) {
    match bytes[at..].first_chunk().map(|word| leading_digits(*word)) {
        Some((digits, count @ ..8)) => {
            let run = join_digits(digits << 8 << (56 - 8 * count));
            (value.wrapping_mul(POWERS[count]).wrapping_add(run), at + count)
        }
        _ => long_digit_run(bytes, at, value),
    }
}

/// With eight digits or more, or near the end.
#[inline(never)]
fn long_digit_run(bytes: &[u8], mut at: usize, mut value: u64) -> (u64, usize) {
    while let Some((digits, 8)) = bytes[at..].first_chunk().map(|word| leading_digits(*word)) {
        value = value.wrapping_mul(100_000_000).wrapping_add(join_digits(digits));
        at += 8;
    }
    while let Some(digit @ b'0'..=b'9') = bytes.get(at) {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        at += 1;
    }
    (value, at)
}

/// The digits of a number, up to its exponent.
pub(super) struct Digits {
    /// Without the point. It wraps past 19 digits.
    pub mantissa: u64,
    pub first: usize,
    /// The same as `end` if there is no fraction.
    pub point: usize,
    pub end: usize,
}

/// Like Python, takes the longest prefix that is a number. None if there is no digit.
#[inline(always)]
pub(super) fn digits(bytes: &[u8], start: usize) -> Option<Digits> {
    let first = start + usize::from(*bytes.get(start)? == b'-');
    let (mut mantissa, mut point) = digit_run(bytes, first, 0);
    if point == first {
        return None;
    }
    if (bytes[first] == b'0') & (point > first + 1) {
        (mantissa, point) = (0, first + 1);
    }
    let mut end = point;
    if bytes.get(point) == Some(&b'.') && bytes.get(point + 1).is_some_and(u8::is_ascii_digit) {
        (mantissa, end) = digit_run(bytes, point + 1, mantissa);
    }
    Some(Digits { mantissa, first, point, end })
}

/// The number at `start` and the offset after it, if it has no exponent and few enough digits to need no rounding.
/// The entry has no text.
#[inline(always)]
pub fn short_number<'a>(bytes: &[u8], start: usize, key: &'a str) -> Option<(Entry<'a>, usize)> {
    const SCALES: [f64; 16] = [1., 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let Digits { mantissa, first, point, end } = digits(bytes, start)?;
    let (mantissa, negative) = (mantissa as i64, first > start);
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        None
    } else if end == point && end - first <= 18 {
        Some((Entry::int(key, if negative { -mantissa } else { mantissa }), end))
    } else if end > point && end - first <= SCALES.len() {
        // Both operands are exact doubles, so one division rounds correctly.
        let value = mantissa as f64 / SCALES[end - point - 1];
        Some((Entry::float(key, if negative { -value } else { value }, ""), end))
    } else {
        None
    }
}

/// As [`short_number`], with the text that a tape keeps.
#[inline(always)]
pub(super) fn short_entry<'a>(text: &'a str, start: usize, key: &'a str) -> Option<(Entry<'a>, usize)> {
    let (mut entry, end) = short_number(text.as_bytes(), start, key)?;
    if entry.kind == Kind::Float || text.as_bytes()[start..].starts_with(b"-0") {
        entry.text = &text[start..end];
    }
    Some((entry, end))
}

/// Any number, even one that overflows.
pub(super) fn long_entry<'a>(text: &'a str, start: usize, key: &'a str) -> Option<(Entry<'a>, usize)> {
    let bytes = text.as_bytes();
    let Digits { point, mut end, .. } = digits(bytes, start)?;
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let digits = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if bytes.get(digits).is_some_and(u8::is_ascii_digit) {
            (_, end) = digit_run(bytes, digits, 0);
        }
    }
    let literal = &text[start..end];
    let entry = if end == point {
        literal.parse().map_or_else(|_| Entry::big_int(key, literal), |value| Entry::int(key, value))
    } else {
        Entry::float(key, literal.parse().unwrap_or(f64::NAN), literal)
    };
    Some((entry, end))
}

/// The number or boolean that a string's content would be without its quotes. `007`, `+1` and `NaN` are none.
#[inline]
pub fn unquoted<'a>(key: &'a str, text: &'a str) -> Option<Entry<'a>> {
    match text.as_bytes() {
        b"true" => Some(Entry::bool(key, true)),
        b"false" => Some(Entry::bool(key, false)),
        [b'-' | b'0'..=b'9', ..] => {
            let (entry, end) = short_entry(text, 0, key).or_else(|| long_entry(text, 0, key))?;
            (end == text.len() && Node::new(&[entry]).as_float().is_finite()).then_some(entry)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_read_alike_at_any_distance_from_the_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let number = random.u64(..) >> random.u32(..64);
            let mut bytes = number.to_string().into_bytes();
            let length = bytes.len();
            bytes.extend((0..random.usize(..10)).map(|_| [b'/', b':', b',', 0xb0, 0xff, 0][random.usize(..6)]));
            assert_eq!(digit_run(&bytes, 0, 0), (number, length));
        }
    }

    #[test]
    fn a_stop_is_found_at_any_place() {
        for length in 0..80 {
            for stop in 0..=length {
                let bytes: Vec<u8> = (0..length).map(|at| if at == stop { b'\\' } else { 0xe9 }).collect();
                for from in 0..=length {
                    assert_eq!(next_stop(&bytes, from), if from <= stop { stop } else { length });
                }
            }
        }
    }
}
