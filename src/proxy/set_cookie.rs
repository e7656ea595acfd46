//! Reads a `Set-Cookie` line as browsers do, by RFC 6265, sections 5.1 and 5.2.
//!
//! Browsers take far more than servers are told to send: any bytes, and dates in almost any order.
//! A line that a browser obeys, a logout above all, must not be ignored here.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::session::vault::SameSite;
use crate::time::{Millis, SECOND};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// One line. Of a repeated attribute, the last that is valid counts.
#[derive(Debug, Default, PartialEq)]
pub struct SetCookie<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// None where the request's path decides.
    pub path: Option<&'a [u8]>,
    /// Without a leading dot.
    pub domain: Option<&'a [u8]>,
    /// In seconds.
    pub max_age: Option<i64>,
    pub expires: Option<Millis>,
    pub same_site: Option<SameSite>,
}

impl<'a> SetCookie<'a> {
    /// None for a line with no name.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut parts = line.split(|byte| *byte == b';').map(split_pair);
        let (name, value) = parts.next().filter(|(name, _)| !name.is_empty())?;
        let mut cookie = Self { name, value: value?, ..Self::default() };
        for (name, value) in parts.map(|(name, value)| (name.to_ascii_lowercase(), value.unwrap_or_default())) {
            match name.as_slice() {
                b"expires" => cookie.expires = date(value).or(cookie.expires),
                b"max-age" => cookie.max_age = seconds(value).or(cookie.max_age),
                b"domain" if !value.is_empty() => {
                    cookie.domain = Some(value.strip_prefix(b".").unwrap_or(value)).filter(|domain| !domain.is_empty());
                }
                b"path" => cookie.path = value.starts_with(b"/").then_some(value),
                b"samesite" => {
                    let known = [("lax", SameSite::Lax), ("strict", SameSite::Strict)].into_iter();
                    let mut named = known.filter(|(word, _)| word.as_bytes().eq_ignore_ascii_case(value));
                    cookie.same_site = named.next().map(|(_, meaning)| meaning);
                }
                _ => {}
            }
        }
        Some(cookie)
    }

    /// When the cookie ends, unless it ends with the browser.
    pub fn expiry(&self, now: Millis) -> Option<Millis> {
        self.max_age.map(|age| now.saturating_add(age.saturating_mul(SECOND))).or(self.expires)
    }
}

/// An attribute's name and value, or a cookie's, without the white space around them.
pub fn split_pair(pair: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut sides = pair.splitn(2, |byte| *byte == b'=').map(<[u8]>::trim_ascii);
    (sides.next().unwrap_or_default(), sides.next())
}

/// Whether a cookie for `domain` goes to `host`.
pub fn domain_matches(host: &str, domain: &str) -> bool {
    let host = host.to_ascii_lowercase();
    let domain = domain.to_ascii_lowercase();
    let is_name = host.parse::<std::net::Ipv4Addr>().is_err();
    // A domain of one label is a public suffix, for which browsers keep no cookie.
    host == domain || (is_name && domain.contains('.') && host.ends_with(&format!(".{domain}")))
}

fn seconds(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() {
        return None;
    }
    let size = digits.iter().try_fold(0_i64, |sum, byte| {
        byte.is_ascii_digit().then(|| sum.saturating_mul(10).saturating_add((byte - b'0').into()))
    });
    size.map(|size| if digits.len() < text.len() { -size } else { size })
}

/// Takes the first word that can be a time, a day, a month and a year, and ignores the rest, the zone too.
pub fn date(text: &[u8]) -> Option<Millis> {
    let is_delimiter = |byte: &u8| matches!(byte, b'\t' | b' '..=b'/' | b';'..=b'@' | b'['..=b'`' | b'{'..=b'~');
    let mut time = None;
    let mut day = None;
    let mut month = None;
    let mut year = None;
    for word in text.split(is_delimiter) {
        let as_month =
            || MONTHS.iter().position(|name| word.get(..3).is_some_and(|w| name.as_bytes().eq_ignore_ascii_case(w)));
        if let (None, Some(found)) = (time, time_of_day(word)) {
            time = Some(found);
        } else if let (None, Some((found, _))) = (day, leading_number(word, 1, 2)) {
            day = Some(found);
        } else if let (None, Some(found)) = (month, as_month()) {
            month = Some(found as i8 + 1);
        } else if let (None, Some((found, _))) = (year, leading_number(word, 2, 4)) {
            year = Some(found);
        }
    }
    let year = match year? {
        short @ 0..70 => short + 2000,
        short @ 70..100 => short + 1900,
        year => Some(year).filter(|year| *year > 1600)?,
    };
    let [hour, minute, second] = time?.map(|part| part as i8);
    let moment = DateTime::new(year, month?, day? as i8, hour, minute, second, 0).ok()?;
    // The last hours of the year 9999, a common way to say "never", lie past the library's range.
    Some(Offset::UTC.to_timestamp(moment).unwrap_or(jiff::Timestamp::MAX).as_millisecond())
}

fn time_of_day(word: &[u8]) -> Option<[i16; 3]> {
    let (hour, rest) = leading_number(word, 1, 2)?;
    let (minute, rest) = leading_number(rest.strip_prefix(b":")?, 1, 2)?;
    let (second, _) = leading_number(rest.strip_prefix(b":")?, 1, 2)?;
    Some([hour, minute, second])
}

/// The number that the word starts with and what follows it, if it has that many digits. `most` is 4 at most.
fn leading_number(word: &[u8], fewest: usize, most: usize) -> Option<(i16, &[u8])> {
    let (digits, rest) = word.split_at(word.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let value = || digits.iter().fold(0, |sum, byte| sum * 10 + i16::from(byte - b'0'));
    (fewest..=most).contains(&digits.len()).then(|| (value(), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_browsers_read_them() {
        let cases = [
            ("Thu, 01 Jan 1970 00:00:00 UTC", Some(0)),
            ("Thursday, 01-Jan-70 00:00:10 GMT", Some(10)),
            ("Fri Jan  2 0:0:1 1970", Some(86_401)),
            ("1970 JANUARY 1st 01:00:00 +0100", Some(3600)),
            ("1 Jan 69 00:00:00", Some(3_124_224_000)),
            ("31 Dec 1969 23:59:59", Some(-1)),
            ("30 Feb 2030 00:00:00", None),
            ("1 Jan 1600 00:00:00", None),
            ("1 Jan 2030 24:00:00", None),
            ("1 Jan 2030", None),
            ("0", None),
        ];
        for (text, seconds) in cases {
            assert_eq!(date(text.as_bytes()), seconds.map(|seconds| seconds * SECOND), "{text}");
        }
        assert!(date(b"Fri, 31 Dec 9999 23:59:59 GMT") > date(b"1 Jan 9999 00:00:00"));
    }

    #[test]
    fn the_last_valid_attribute_counts() {
        let line =
            b" a = \"\xf8=1\" ; PATH=/x; path=y; Max-Age=5; max-age=+6; Domain=.A.example; Domain=; SameSite=STRICT";
        let expected = SetCookie {
            name: b"a",
            value: b"\"\xf8=1\"",
            domain: Some(b"A.example"),
            max_age: Some(5),
            same_site: Some(SameSite::Strict),
            ..SetCookie::default()
        };
        assert_eq!(SetCookie::parse(line), Some(expected));
        for line in ["", "a", "=a", "a; b=c"] {
            assert_eq!(SetCookie::parse(line.as_bytes()), None, "{line}");
        }
    }
}
