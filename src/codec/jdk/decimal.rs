//! `BigDecimal` and `BigInteger`: a JSON number when that loses no digit, and otherwise text.

use serde_json::Value;

/// About 300 digits. Finding the digits takes quadratic time.
const MAX_MAGNITUDE_BYTES: usize = 128;
const MAX_SCALE: u64 = 290;

/// A double keeps any decimal number of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// The number `magnitude` (big-endian) divided by ten to the power of `scale`.
pub(super) fn to_json(negative: bool, magnitude: &[u8], scale: i64) -> Option<Value> {
    if magnitude.len() > MAX_MAGNITUDE_BYTES || scale.unsigned_abs() > MAX_SCALE {
        return None;
    }
    let places = usize::try_from(scale.unsigned_abs()).ok()?;
    let mut text = digits(magnitude);
    let fits_double = text.trim_end_matches('0').len() <= DOUBLE_DIGITS;
    if scale > 0 {
        text.insert_str(0, &"0".repeat((places + 1).saturating_sub(text.len())));
        text.insert(text.len() - places, '.');
    } else {
        text += &"0".repeat(places);
    }
    if negative {
        text.insert(0, '-');
    }
    Some(match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(n), _) => n.into(),
        (_, Ok(n)) if scale > 0 && fits_double && n.is_finite() => n.into(),
        _ => text.into(),
    })
}

fn digits(magnitude: &[u8]) -> String {
    let mut lowest_first = vec![0u8];
    for byte in magnitude {
        let mut carry = u32::from(*byte);
        for digit in &mut lowest_first {
            carry += u32::from(*digit) * 256;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            lowest_first.push((carry % 10) as u8);
            carry /= 10;
        }
    }
    let digits = lowest_first.iter().rev();
    digits.map(|digit| char::from(b'0' + digit)).collect()
}

/// The big-endian bytes of a number in ASCII digits. Zero has none.
pub(super) fn magnitude(digits: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut lowest_first: Vec<u8> = Vec::new();
    for digit in digits {
        let mut carry = u32::from(digit & 0x0f);
        for byte in &mut lowest_first {
            carry += u32::from(*byte) * 10;
            *byte = carry as u8;
            carry >>= 8;
        }
        if carry > 0 {
            lowest_first.push(carry as u8);
        }
    }
    lowest_first.reverse();
    lowest_first
}
