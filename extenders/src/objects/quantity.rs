//! Kubernetes quantities, read with integers only so that byte counts stay exact.

use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::meta::SmallMap;

pub type ResourceList = SmallMap<Quantity>;

/// A quantity as written. It is parsed on use, so a bad one fails only whoever needs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Quantity(CompactString);

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity")]
    Malformed(CompactString),
    #[error("{0:?} is negative")]
    Negative(CompactString),
    #[error("{0:?} is too large")]
    TooLarge(CompactString),
}

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Quantity {
    /// Whole units, rounded up as Kubernetes does.
    pub fn value(&self) -> Result<i64, QuantityError> {
        self.scaled(0)
    }

    /// Thousandths, rounded up.
    pub fn milli_value(&self) -> Result<i64, QuantityError> {
        self.scaled(3)
    }

    /// Bytes with the largest binary suffix that is exact, which is Kubernetes' canonical form.
    pub fn from_bytes(bytes: i64) -> Self {
        let steps = if bytes == 0 { 0 } else { bytes.trailing_zeros() / 10 };
        match steps.checked_sub(1).and_then(|step| BINARY_SUFFIXES.get(step as usize)) {
            Some(suffix) => Self(compact_str::format_compact!("{}{suffix}", bytes >> (10 * steps))),
            None => bytes.into(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn scaled(&self, extra_power_of_ten: i64) -> Result<i64, QuantityError> {
        let shown = || self.0.chars().take(40).collect();
        let malformed = || QuantityError::Malformed(shown());
        let too_large = || QuantityError::TooLarge(shown());

        let text = self.0.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(number_end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(malformed());
        }
        let (binary_factor, power_of_ten) = multiplier(suffix).ok_or_else(malformed)?;

        let fraction = fraction.trim_end_matches('0');
        let digits = whole
            .bytes()
            .chain(fraction.bytes())
            .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(u128::from(digit - b'0')))
            .and_then(|digits| digits.checked_mul(binary_factor))
            .ok_or_else(too_large)?;
        if digits == 0 {
            return Ok(0);
        }
        if text.starts_with('-') {
            return Err(QuantityError::Negative(shown()));
        }

        let power = power_of_ten + extra_power_of_ten - fraction.len() as i64;
        let scale = u32::try_from(power.unsigned_abs()).ok().and_then(|power| 10u128.checked_pow(power));
        let value = if power < 0 {
            Some(scale.map_or(1, |scale| digits.div_ceil(scale)))
        } else {
            scale.and_then(|scale| digits.checked_mul(scale))
        };
        value.and_then(|value| i64::try_from(value).ok()).ok_or_else(too_large)
    }
}

/// A suffix as a binary factor and a power of ten.
fn multiplier(suffix: &str) -> Option<(u128, i64)> {
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1, 3 * step as i64 - 9));
    }
    if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (step + 1)), 0));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((1, exponent.into()))
}

impl From<i64> for Quantity {
    fn from(value: i64) -> Self {
        Self(value.to_compact_string())
    }
}

impl From<&str> for Quantity {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl de::Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity")
            }
            fn visit_str<E>(self, text: &str) -> Result<Quantity, E> {
                Ok(text.into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<Quantity, E> {
                Ok(number.into())
            }
            fn visit_u64<E>(self, number: u64) -> Result<Quantity, E> {
                Ok(Quantity(number.to_compact_string()))
            }
            fn visit_f64<E>(self, number: f64) -> Result<Quantity, E> {
                Ok(Quantity(number.to_compact_string()))
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_exactly() {
        for (text, value, milli) in [
            ("100", 100, 100_000),
            ("1k", 1000, 1_000_000),
            ("1.5Gi", 3 << 29, 3000 << 29),
            ("250m", 1, 250),
            ("1n", 1, 1),
            ("+.5", 1, 500),
            ("12e2", 1200, 1_200_000),
            ("1E-999999", 1, 1),
            ("-0", 0, 0),
            ("9007199254740993", 9_007_199_254_740_993, 9_007_199_254_740_993_000),
        ] {
            let quantity = Quantity::from(text);
            assert_eq!((quantity.value(), quantity.milli_value()), (Ok(value), Ok(milli)), "{text}");
        }
    }

    #[test]
    fn bad_quantities_say_what_is_wrong() {
        for text in ["", ".", "Gi", "1gi", "1.2.3", "1 Gi", "1e", "--1", "１"] {
            assert_eq!(Quantity::from(text).value(), Err(QuantityError::Malformed(text.into())));
        }
        assert_eq!(Quantity::from("-1").value(), Err(QuantityError::Negative("-1".into())));
        for text in ["8Ei", "1e99", "1e2147483647"] {
            assert_eq!(Quantity::from(text).value(), Err(QuantityError::TooLarge(text.into())));
        }
    }

    #[test]
    fn bytes_are_written_in_canonical_form() {
        for (bytes, text) in [(0, "0"), (1000, "1000"), (8 << 30, "8Gi"), (3 << 29, "1536Mi")] {
            assert_eq!(Quantity::from_bytes(bytes).as_str(), text);
        }
    }
}
