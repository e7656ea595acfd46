//! Keeps the digits of a hinted `BigDecimal` or `BigInteger`, which parsing would round to a double.
//!
//! Such a number is put in quotes before the text is parsed, so origins get it as a string, as they
//! do from a Java stream. The hints can't occur inside a string, where their quotes would be escaped.

use std::borrow::Cow;

use serde_json::Number;

const PACKAGE: &str = r#"["java.math.Big"#;

pub(super) fn quote_long_numbers(json: &[u8]) -> Cow<'_, [u8]> {
    let Some((head, rest)) = str::from_utf8(json).ok().and_then(|json| json.split_once(PACKAGE)) else {
        return json.into();
    };
    let mut out = head.to_owned();
    for part in rest.split(PACKAGE) {
        out += PACKAGE;
        out += quote_first(part).as_deref().unwrap_or(part);
    }
    out.into_bytes().into()
}

/// `part` starts in the middle of a hint, as `Decimal",1.5]…` does.
fn quote_first(part: &str) -> Option<String> {
    let (class, rest) = part.split_once("\",")?;
    let (number, rest) = rest.split_once(']')?;
    let number = number.trim_ascii();
    let parsed: Number = number.parse().ok()?;
    let is_rounded = significant(&parsed.to_string()) != significant(number);
    (matches!(class, "Decimal" | "Integer") && is_rounded).then(|| format!(r#"{class}","{number}"]{rest}"#))
}

fn significant(number: &str) -> String {
    let digits: String = number.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}
