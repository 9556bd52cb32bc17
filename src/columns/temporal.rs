//! ISO 8601 dates, times and timestamps. What a column's unit cannot hold exactly does not parse.

use arrow_schema::TimeUnit;

use crate::json::scan::digit_pairs;

const NANOS: i128 = 1_000_000_000;

#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + u32::from(digit - b'0')))
}

/// Days since 1970 for `YYYY-MM-DD`. Year 0 is refused because Python cannot read it back.
#[inline]
pub fn parse_date(text: &str) -> Option<i32> {
    date_of(text.as_bytes().try_into().ok()?)
}

#[inline(always)]
pub fn date_of(text: &[u8; 10]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else {
        return None;
    };
    let [century, year_of_century, month, day] = digit_pairs([y0, y1, y2, y3, m0, m1, d0, d1])?;
    // Dates are common and come in no order, so this has no branch that depends on the month.
    const DAYS_BEFORE: [[u16; 13]; 2] = [
        [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365],
        [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335, 366],
    ];
    const DAYS_TO_1970: i32 = 719_162;
    let (year, month) = (century * 100 + year_of_century, month as usize);
    let is_leap = if year_of_century == 0 { century } else { year_of_century }.is_multiple_of(4);
    let days_before = &DAYS_BEFORE[usize::from(is_leap)];
    let day_of_year = u32::from(*days_before.get(month.checked_sub(1)?)?) + day.checked_sub(1)?;
    let years = year.checked_sub(1)?;
    let days = years * 365 + years / 4 - years / 100 + years / 400 + day_of_year;
    (day_of_year < u32::from(*days_before.get(month)?)).then_some(days as i32 - DAYS_TO_1970)
}

/// Nanoseconds since midnight for `HH:MM[:SS[.fraction]]`.
fn clock(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (hours, minutes, seconds) = match *whole.as_bytes() {
        [h0, h1, b':', m0, m1] if whole == text => ([h0, h1], [m0, m1], *b"00"),
        [h0, h1, b':', m0, m1, b':', s0, s1] => ([h0, h1], [m0, m1], [s0, s1]),
        _ => return None,
    };
    let below = |digits: [u8; 2], limit| number(&digits).filter(|value| *value < limit);
    let seconds = below(hours, 24)? * 3600 + below(minutes, 60)? * 60 + below(seconds, 60)?;
    let fraction = fraction.trim_end_matches('0');
    let scale = 10_i128.pow(9_usize.checked_sub(fraction.len())? as u32);
    Some(i128::from(seconds) * NANOS + i128::from(number(fraction.as_bytes())?) * scale)
}

fn in_unit(nanos: i128, unit: TimeUnit) -> Option<i64> {
    let size = match unit {
        TimeUnit::Second => NANOS,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    };
    (nanos % size == 0).then(|| (nanos / size).try_into().ok())?
}

/// A time column has no zone, so only a zero offset is taken.
pub fn parse_time(text: &str, unit: TimeUnit) -> Option<i64> {
    in_unit(clock(text.strip_suffix(['Z', 'z']).or(text.strip_suffix("+00:00")).unwrap_or(text))?, unit)
}

pub fn parse_timestamp(text: &str, unit: TimeUnit) -> Option<i64> {
    in_unit(parse_instant(text)?, unit)
}

/// Nanoseconds since 1970 in UTC. A value with no offset is taken as UTC, and a date as its midnight.
pub fn parse_instant(text: &str) -> Option<i128> {
    let (date, rest) = text.split_at_checked(10)?;
    let midnight = i128::from(parse_date(date)?) * 86_400 * NANOS;
    if rest.is_empty() {
        return Some(midnight);
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?;
    let (time, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let offset = match *zone.as_bytes() {
        [] | [b'Z' | b'z'] => 0,
        [sign @ (b'+' | b'-'), h0, h1, ref minutes @ ..] => {
            let minutes = match *minutes {
                [] => 0,
                [b':', m0, m1] | [m0, m1] => number(&[m0, m1]).filter(|minutes| *minutes < 60)?,
                _ => return None,
            };
            let seconds = i128::from(number(&[h0, h1]).filter(|hours| *hours < 24)? * 3600 + minutes * 60);
            if sign == b'-' { -seconds } else { seconds }
        }
        _ => return None,
    };
    Some(midnight + clock(time)? - offset * NANOS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_chrono() {
        for year in [1, 4, 100, 1600, 1899, 1900, 1970, 2000, 2023, 2024, 9999] {
            for (month, day) in (0..14).flat_map(|month| (0..33).map(move |day| (month, day))) {
                let expected = chrono::NaiveDate::from_ymd_opt(year, month, day).map(|date| date.to_epoch_days());
                assert_eq!(parse_date(&format!("{year:04}-{month:02}-{day:02}")), expected);
            }
        }
    }

    #[test]
    fn parses_exactly_or_not_at_all() {
        assert_eq!(parse_date("1969-12-31"), Some(-1));
        assert_eq!(parse_date("2023-02-29"), None);
        assert_eq!(parse_time("00:00:01.5", TimeUnit::Millisecond), Some(1500));
        assert_eq!(parse_time("00:00:01+01:00", TimeUnit::Millisecond), None);
        assert_eq!(parse_timestamp("1970-01-01T01:00:01+01:00", TimeUnit::Microsecond), Some(1_000_000));
        assert_eq!(parse_timestamp("1970-01-01 00:00:00.0001", TimeUnit::Millisecond), None);
        assert_eq!(parse_timestamp("9999-01-01", TimeUnit::Nanosecond), None);
    }
}
