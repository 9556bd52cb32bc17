//! Exact conversion of a number's text.

use arrow_buffer::i256;

use super::scan::{Digits, digits};

/// A decimal literal as `digits × 10^exponent`, with no zero at either end of the digits.
#[derive(PartialEq, Eq)]
pub struct Decimal {
    pub negative: bool,
    pub digits: String,
    pub exponent: i64,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_end_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
        Some(Self {
            negative: text.starts_with('-'),
            digits: significant.trim_start_matches('0').to_owned(),
            exponent: if significant.is_empty() { 0 } else { exponent + (all.len() - significant.len()) as i64 },
        })
    }

    /// Whether the double prints back as this number: in its shortest form, or with as many digits as this has.
    pub fn is_printed_by(&self, double: f64) -> bool {
        let is_same = |printed: &str| Self::parse(printed).is_some_and(|printed| printed == *self);
        // No double has more digits than this.
        const MAX_DIGITS: usize = 800;
        let places = self.digits.len().clamp(1, MAX_DIGITS) - 1;
        is_same(zmij::Buffer::new().format(double)) || is_same(&format!("{double:.places$e}"))
    }
}

/// `text × 10^scale`, if that is a whole number of at most `precision` digits.
#[inline]
pub fn exact_decimal(text: &str, precision: u8, scale: i8) -> Option<i256> {
    short_decimal(text, precision, scale).map(i256::from_i128).or_else(|| any_decimal(text, precision, scale))
}

/// The same for most numbers, which have few digits and no exponent. None says nothing.
#[inline(always)]
fn short_decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut index) = ([1; 39], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    let Digits { mantissa, first, point, end } = digits(text.as_bytes(), 0)?;
    let zeros = usize::try_from(scale).ok()?.checked_sub((end - point).saturating_sub(1))?;
    if end != text.len() || end - first > 19 || zeros > 18 {
        return None;
    }
    let value = i128::from(mantissa) * POWERS[zeros];
    (value < POWERS[usize::from(precision.min(38))]).then_some(if first > 0 { -value } else { value })
}

#[inline(never)]
fn any_decimal(text: &str, precision: u8, scale: i8) -> Option<i256> {
    let decimal = Decimal::parse(text)?;
    if decimal.digits.is_empty() {
        return Some(i256::ZERO);
    }
    let zeros = u32::try_from(decimal.exponent + i64::from(scale)).ok()?;
    if decimal.digits.len() + zeros as usize > usize::from(precision) {
        return None;
    }
    let value = i256::from_string(&decimal.digits)?.checked_mul(i256::from_i128(10).checked_pow(zeros)?)?;
    Some(if decimal.negative { -value } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_exactly_or_not_at_all() {
        let exact = |text, precision, scale| exact_decimal(text, precision, scale).map(|value| value.as_i128());
        assert_eq!(exact("9007199254740993.0", 20, 0), Some(9_007_199_254_740_993));
        assert_eq!(exact("-1.50e1", 4, 2), Some(-1500));
        assert_eq!(exact("0e-999", 1, 0), Some(0));
        assert_eq!(exact("1.005", 10, 2), None);
        assert_eq!(exact("100", 4, 2), None);
        assert_eq!(exact("NaN", 10, 0), None);
    }

    #[test]
    fn short_numbers_convert_as_any_other_does() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let [whole, fraction] = [0; 2].map(|_| random.u64(..) >> random.u32(..64));
            let text = [format!("{whole}"), format!("-{whole}.{fraction}"), format!("{whole}.{fraction:03}")];
            let (text, precision, scale) = (&text[random.usize(..3)], random.u8(1..77), random.i8(-3..24));
            assert_eq!(exact_decimal(text, precision, scale), any_decimal(text, precision, scale), "{text}");
        }
    }
}
