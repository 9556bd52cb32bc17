//! Reads a string or a number that is of its column's usual kind.
//!
//! Each is a function apart: inside the loop over members, the compiler takes its calls for rare ones and does not
//! inline them. A result's length is never zero, which lets it fit in two registers.

use std::num::NonZero;

use super::checks::Checks;
use super::line::{Ahead, Line};
use crate::columns::{Bytes, Float, Integer, date_of};
use crate::json::scan::{next_stop, short_number, stop_within};
use crate::json::{Entry, Kind, Node, Padded};

pub type Length = NonZero<usize>;

/// The string that opens at `quote`, where `ahead` starts.
#[inline(never)]
pub fn read_string(
    line: &mut Line,
    quote: usize,
    ahead: &Ahead,
    strings: &mut Bytes,
    checks: &Checks,
) -> Option<Length> {
    let stop = 1 + stop_within(ahead[1..].first_chunk()?);
    if stop > 32 || ahead[stop] != b'"' {
        return read_long_string(line, quote, stop, strings, checks);
    }
    let accept = || line.text.get(quote + 1..quote + stop).is_some_and(|text| checks.pass(Entry::string("", text)));
    strings.push(Padded::new(ahead, 1, stop), (!checks.are_empty()).then_some(accept))?;
    NonZero::new(stop + 1)
}

/// Or one with escapes. Its first `plain` bytes have been scanned.
#[inline(never)]
fn read_long_string(
    line: &mut Line,
    quote: usize,
    plain: usize,
    strings: &mut Bytes,
    checks: &Checks,
) -> Option<Length> {
    let text = line.text.get(quote..)?;
    let stop = next_stop(text.as_bytes(), plain.min(text.len()));
    let (value, padded, end) = match text.as_bytes().get(stop)? {
        b'"' => (&text[1..stop], Padded::new(line.bytes, quote + 1, quote + stop), stop + 1),
        _ => line
            .parser
            .parse_escaped(text, 0, stop)
            .map(|(value, end)| (value, Padded::whole(value.as_bytes()), end))?,
    };
    strings.push(padded, (!checks.are_empty()).then_some(|| checks.pass(Entry::string("", value))))?;
    NonZero::new(end)
}

#[inline(never)]
pub fn read_integer(ahead: &Ahead, rule: &Integer, checks: &Checks) -> Option<(i64, Length)> {
    let (entry, length) = short_number(ahead, 0, "").filter(|(entry, _)| entry.kind == Kind::Int)?;
    let value = rule.convert(Node::new(&[entry]))?;
    checks.pass_number(entry, &ahead[..length]).then_some((value, NonZero::new(length)?))
}

#[inline(never)]
pub fn read_float(ahead: &Ahead, rule: &Float, checks: &Checks) -> Option<(f64, Length)> {
    let (entry, length) = short_number(ahead, 0, "")?;
    let value = rule.convert(Node::new(&[entry]))?;
    checks.pass_number(entry, &ahead[..length]).then_some((value, NonZero::new(length)?))
}

/// For a column with nothing else to check.
#[inline(never)]
pub fn read_date(ahead: &Ahead) -> Option<(i64, Length)> {
    let [b'"', date @ .., b'"'] = ahead.first_chunk::<12>()? else {
        return None;
    };
    Some((date_of(date)?.into(), NonZero::new(12)?))
}
