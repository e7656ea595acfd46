//! Java's types of number, and which JSON values each of them holds without loss.

use serde_json::Value;

/// The longest `BigDecimal` or `BigInteger` that is written, so that it can be read again.
const MAX_LITERAL: usize = 280;

/// The class of a stored number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NumberType {
    Byte,
    Short,
    Integer,
    Long,
    /// A JSON integer past 32 bits with no hint. Jackson picks the class by the size.
    Unhinted,
    Float,
    Double,
    BigInteger,
    BigDecimal,
}

/// A number to be written.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Number {
    Byte(i8),
    Short(i16),
    /// An `Integer`, or past 32 bits a `Long`. It needs no type hint.
    Whole(i64),
    Long(i64),
    Float(f32),
    Double(f64),
    BigInteger(Decimal),
    BigDecimal(Decimal),
}

/// A number in decimal digits.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Decimal {
    pub(super) negative: bool,
    /// The digits before the point: one at least, and no needless zero.
    pub(super) whole: String,
    /// The digits after the point.
    pub(super) fraction: String,
}

impl NumberType {
    /// The type of this fully qualified Java class.
    pub(super) fn of_class(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"java.lang.Byte" => Self::Byte,
            b"java.lang.Short" => Self::Short,
            b"java.lang.Integer" => Self::Integer,
            b"java.lang.Long" => Self::Long,
            b"java.lang.Float" => Self::Float,
            b"java.lang.Double" => Self::Double,
            b"java.math.BigInteger" => Self::BigInteger,
            b"java.math.BigDecimal" => Self::BigDecimal,
            _ => return None,
        })
    }

    /// The class's simple name.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Byte => "Byte",
            Self::Short => "Short",
            Self::Integer => "Integer",
            Self::Long | Self::Unhinted => "Long",
            Self::Float => "Float",
            Self::Double => "Double",
            Self::BigInteger => "BigInteger",
            Self::BigDecimal => "BigDecimal",
        }
    }

    /// Whether origins are shown a long one as a string, and so may send one.
    pub(super) fn is_big(self) -> bool {
        matches!(self, Self::BigInteger | Self::BigDecimal)
    }

    /// The sum, for a `stored` number of this type. It is taken in decimal digits, so that 0.1 and 0.2
    /// make 0.3 in a `BigDecimal` or a `Float`. None if it is out of range.
    pub(super) fn sum(self, stored: &Value, amount: &serde_json::Number) -> Option<Value> {
        let exact = || Decimal::of(stored, 0)?.plus(&Decimal::of(&amount.clone().into(), 0)?);
        if self.is_big() {
            return Some(exact()?.to_string().into());
        }
        if let (false, Some(stored), Some(amount)) =
            (matches!(self, Self::Float | Self::Double), stored.as_i64(), whole(amount))
        {
            return stored.checked_add(amount).map(Value::from);
        }
        let sum =
            exact().and_then(|sum| sum.to_string().parse().ok()).or_else(|| Some(stored.as_f64()? + amount.as_f64()?));
        serde_json::Number::from_f64(sum?).map(Value::Number)
    }

    /// `value` as this type, unless that would change it. A `BigDecimal` gets `places` digits after
    /// the point at least.
    pub(super) fn hold(self, value: &Value, places: usize) -> Option<Number> {
        let whole = || whole(value.as_number()?);
        Some(match self {
            Self::Byte => Number::Byte(whole()?.try_into().ok()?),
            Self::Short => Number::Short(whole()?.try_into().ok()?),
            Self::Integer => Number::Whole(i32::try_from(whole()?).ok()?.into()),
            Self::Long => Number::Long(whole()?),
            Self::Unhinted => Number::Whole(whole()?),
            Self::Double => Number::Double(double(value)?),
            Self::Float => {
                // Origins see a `Float` by its shortest digits, so those must be the same number.
                let wide = double(value)?;
                Number::Float(Some(wide as f32).filter(|narrow| narrow.to_string().parse() == Ok(wide))?)
            }
            Self::BigInteger => Number::BigInteger(Decimal::of(value, 0).filter(|n| n.fraction.is_empty())?),
            Self::BigDecimal => Number::BigDecimal(Decimal::of(value, places)?),
        })
    }
}

/// Whether two numbers are equal, as 2 and 2.0 are. Many languages can't tell those apart.
pub(super) fn are_equal(a: &serde_json::Number, b: &serde_json::Number) -> bool {
    a == b || whole(a).is_some_and(|a| Some(a) == whole(b))
}

fn whole(number: &serde_json::Number) -> Option<i64> {
    let exact = |n: f64| (n.fract() == 0.0).then(|| i64::try_from(n as i128).ok())?;
    number.as_i64().or_else(|| exact(number.as_f64()?))
}

fn double(value: &Value) -> Option<f64> {
    // JavaScript writes a large double as its shortest digits followed by zeros.
    let is_same = |wide: f64, n: i64| wide as i128 == i128::from(n) || wide.to_string() == n.to_string();
    value.as_f64().filter(|wide| value.as_i64().is_none_or(|n| is_same(*wide, n)))
}

impl Decimal {
    /// None past 38 digits.
    fn plus(&self, other: &Self) -> Option<Self> {
        let places = self.fraction.len().max(other.fraction.len());
        let scaled = |n: &Self| {
            let digits: i128 = format!("{}{:0<places$}", n.whole, n.fraction).parse().ok()?;
            Some(if n.negative { -digits } else { digits })
        };
        let sum = scaled(self)?.checked_add(scaled(other)?)?;
        let mut whole = format!("{:0>width$}", sum.unsigned_abs(), width = places + 1);
        let fraction = whole.split_off(whole.len() - places);
        Some(Self { negative: sum < 0, whole, fraction })
    }

    fn of(value: &Value, places: usize) -> Option<Self> {
        let text = match value {
            Value::String(text) => text.clone(),
            // Rust prints a float without an exponent.
            Value::Number(n) => n.as_i64().map(|n| n.to_string()).or_else(|| Some(n.as_f64()?.to_string()))?,
            _ => return None,
        };
        let unsigned = text.strip_prefix('-').unwrap_or(&text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let is_number = is_digits(whole) && is_digits(fraction) && !unsigned.ends_with('.');
        let has_one_form = whole == "0" || !(whole.is_empty() || whole.starts_with('0'));
        (is_number && has_one_form && whole.len() + fraction.len().max(places) <= MAX_LITERAL).then(|| Self {
            negative: text.starts_with('-') && unsigned.contains(|c| matches!(c, '1'..='9')),
            whole: whole.to_owned(),
            fraction: format!("{fraction:0<places$}"),
        })
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        let point = if self.fraction.is_empty() { "" } else { "." };
        write!(f, "{sign}{}{point}{}", self.whole, self.fraction)
    }
}

#[cfg(test)]
mod tests {
    use super::NumberType::*;
    use super::*;

    #[test]
    fn a_sum_is_exact_or_out_of_range() {
        let cases = [
            (Integer, "1", "-3", Some("-2")),
            (Integer, "1", "2.0", Some("3")),
            (Integer, "1", "0.5", Some("1.5")),
            (Long, "9007199254740993", "2", Some("9007199254740995")),
            (Long, "9223372036854775807", "1", None),
            (Double, "0.1", "0.2", Some("0.3")),
            (Double, "2.0", "1", Some("3.0")),
            (Double, "1e300", "1e300", Some("2e300")),
            (Double, "1.7e308", "1.7e308", None),
            (BigDecimal, "19.99", "-20", Some(r#""-0.01""#)),
            (BigDecimal, r#""12345678901234567890.12""#, "0.01", Some(r#""12345678901234567890.13""#)),
            (BigInteger, "1e60", "1", None),
        ];
        let parse = |text: &str| serde_json::from_str::<Value>(text).expect("JSON");
        for (class, stored, amount, sum) in cases {
            assert_eq!(
                class.sum(&parse(stored), &amount.parse().expect("a number")),
                sum.map(parse),
                "{stored} + {amount}"
            );
        }
    }
}
