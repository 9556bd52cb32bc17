//! ISO 8601 dates, times and timestamps. What a column's unit cannot hold exactly does not parse.

use std::ops::Range;

use arrow_schema::TimeUnit;

use crate::json::scan::digit_pairs;

const NANOS: i64 = 1_000_000_000;
const POWERS: [i64; 10] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, NANOS];
/// The seconds since 1970 of the years 1 to 9999.
const CALENDAR: Range<i64> = -62_135_596_800..253_402_300_800;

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

/// Seconds, and the nanoseconds after them.
type Moment = (i64, i64);

/// `HH:MM[:SS[.fraction]]` since midnight, and what follows it.
#[inline]
fn clock(text: &[u8]) -> Option<(Moment, &[u8])> {
    let (digits, fraction, rest) = match *text {
        [h0, h1, b':', m0, m1, b':', s0, s1, b'.', ref rest @ ..] => {
            let (fraction, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            ([h0, h1, m0, m1, s0, s1, b'0', b'0'], fraction, rest)
        }
        [h0, h1, b':', m0, m1, b':', s0, s1, ref rest @ ..] => ([h0, h1, m0, m1, s0, s1, b'0', b'0'], &[][..], rest),
        [h0, h1, b':', m0, m1, ref rest @ ..] => ([h0, h1, m0, m1, b'0', b'0', b'0', b'0'], &[][..], rest),
        _ => return None,
    };
    let [hours @ ..24, minutes @ ..60, seconds @ ..60, _] = digit_pairs(digits)? else {
        return None;
    };
    let (fraction, finer) = fraction.split_at(fraction.len().min(9));
    let nanos = i64::from(number(fraction)?) * POWERS[9 - fraction.len()];
    finer.iter().all(|digit| *digit == b'0').then_some((((hours * 3600 + minutes * 60 + seconds).into(), nanos), rest))
}

/// The digits that it keeps after the seconds.
pub fn places(unit: TimeUnit) -> i8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

#[inline]
fn in_unit((seconds, nanos): Moment, unit: TimeUnit) -> Option<i64> {
    let places = places(unit) as usize;
    let (nanos, size) = (nanos as u32, POWERS[9 - places] as u32);
    let ticks = i128::from(seconds) * i128::from(POWERS[places]) + i128::from(nanos / size);
    ticks.try_into().ok().filter(|_| nanos.is_multiple_of(size))
}

/// Whether Python could read it back. Milliseconds that are taken for seconds fail this.
pub fn is_in_calendar(ticks: i64, unit: TimeUnit) -> bool {
    CALENDAR.contains(&ticks.div_euclid(POWERS[places(unit) as usize]))
}

/// A time column has no zone, so only a zero offset is taken.
pub fn parse_time(text: &str, unit: TimeUnit) -> Option<i64> {
    let (time, b"" | b"Z" | b"z" | b"+00:00") = clock(text.as_bytes())? else {
        return None;
    };
    in_unit(time, unit)
}

pub fn parse_timestamp(text: &str, unit: TimeUnit) -> Option<i64> {
    in_unit(instant(text)?, unit)
}

/// Nanoseconds since 1970 in UTC.
pub fn parse_instant(text: &str) -> Option<i128> {
    instant(text).map(|(seconds, nanos)| i128::from(seconds) * i128::from(NANOS) + i128::from(nanos))
}

/// A value with no offset is taken as UTC, and a date as its midnight.
#[inline]
fn instant(text: &str) -> Option<Moment> {
    let (date, rest) = text.as_bytes().split_first_chunk()?;
    let midnight = i64::from(date_of(date)?) * 86_400;
    let ((seconds, nanos), zone) = match rest {
        [] => return Some((midnight, 0)),
        [b'T' | b't' | b' ', time @ ..] => clock(time)?,
        _ => return None,
    };
    let offset = match *zone {
        [] | [b'Z' | b'z'] | [b' ', b'U', b'T', b'C'] => 0,
        [sign @ (b'+' | b'-'), h0, h1, ref minutes @ ..] => {
            let minutes = match *minutes {
                [] => 0,
                [b':', m0, m1] | [m0, m1] => number(&[m0, m1]).filter(|minutes| *minutes < 60)?,
                _ => return None,
            };
            let seconds = i64::from(number(&[h0, h1]).filter(|hours| *hours < 24)? * 3600 + minutes * 60);
            if sign == b'-' { -seconds } else { seconds }
        }
        _ => return None,
    };
    Some((midnight + seconds - offset, nanos))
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
        assert_eq!(parse_timestamp("1969-12-31 23:59:59.5 UTC", TimeUnit::Millisecond), Some(-500));
        assert_eq!(parse_timestamp("1970-01-01 00:00:00+01:00 UTC", TimeUnit::Millisecond), None);
        assert_eq!(parse_timestamp("9999-01-01", TimeUnit::Nanosecond), None);
    }
}
