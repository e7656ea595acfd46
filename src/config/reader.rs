//! Reads TOML tables so that each mistake names the key, the value and what is allowed.
//!
//! Words are matched in any letter case. A key that nothing asked for is an error.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use http::HeaderName;
use jiff::Span;
use toml::de::{DeTable, DeValue};

use super::Error;
use crate::header;
use crate::time::{DAY, HOUR, MINUTE, Millis, SECOND, TEN_YEARS};

pub struct Section<'a> {
    source: &'a str,
    name: &'static str,
    table: DeTable<'a>,
    known: Vec<&'static str>,
    given: BTreeSet<&'static str>,
}

/// The likely cause of a syntax error at that line, as a further sentence.
fn advice(message: &str, source: &str, line: usize) -> String {
    let is_typographic = |c: &char| !c.is_ascii() && !c.is_alphanumeric();
    let text = source.lines().nth(line - 1).unwrap_or_default();
    if message.contains("duplicate") {
        ". A table and a key may each be given once: change the first".into()
    } else if let Some(odd) = text.chars().find(is_typographic) {
        format!(". That line has U+{:04X}, where TOML may need a plain space or quote", u32::from(odd))
    } else if source.contains(['=', '[']) {
        String::new()
    } else {
        ". To give a file, use --variable config=@FILE".into()
    }
}

impl<'a> Section<'a> {
    pub fn parse(source: &'a str) -> Result<Self, Error> {
        let table = DeTable::parse(source).map_err(|error| {
            // The parser's own display quotes the line, which may hold a password.
            let before = error.span().and_then(|span| source.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            let advice = advice(error.message(), source, line);
            Error(format!("config is not TOML at line {line}: {}{advice}", error.message()))
        })?;
        Ok(Self::new(source, "", table.into_inner()))
    }

    fn new(source: &'a str, name: &'static str, table: DeTable<'a>) -> Self {
        Self { source, name, table, known: Vec::new(), given: BTreeSet::new() }
    }

    pub fn section(&mut self, key: &'static str) -> Result<Self, Error> {
        let table = self.take(key, format_args!("a [{key}] table"), |value| value.as_table().cloned())?;
        Ok(Self::new(self.source, key, table.unwrap_or_default()))
    }

    pub fn sections(&mut self, key: &'static str) -> Result<Vec<Self>, Error> {
        let source = self.source;
        let sections = self.take(key, format_args!("[[{key}]] tables"), |value| {
            let section = |item: &DeValue<'a>| Some(Self::new(source, key, item.as_table()?.clone()));
            let items = value.as_array()?.iter();
            items.map(|item| section(item.get_ref())).collect()
        })?;
        Ok(sections.unwrap_or_default())
    }

    pub fn take<T>(
        &mut self,
        key: &'static str,
        allowed: impl Display,
        read: impl FnOnce(&DeValue<'a>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        self.known.push(key);
        let Some(value) = self.table.remove(key) else {
            return Ok(None);
        };
        self.given.insert(key);
        match read(value.get_ref()) {
            Some(value) => Ok(Some(value)),
            None => Err(self.refuse(key, value.span(), &allowed)),
        }
    }

    fn refuse(&self, key: &str, span: std::ops::Range<usize>, allowed: &dyn Display) -> Error {
        let written = self.source.get(span).unwrap_or_default();
        // A URL may hold a password before its `@`, or a token after its `?`.
        let shown = written.rsplit('@').next().unwrap_or_default();
        let shown = shown.split('?').next().unwrap_or_default();
        let key = self.path(key);
        Error(format!("{key} = {shown} is not allowed: use {allowed}"))
    }

    fn path(&self, key: &str) -> String {
        match self.name {
            "" => key.to_owned(),
            name => format!("{name}.{key}"),
        }
    }

    pub fn text<T>(
        &mut self,
        key: &'static str,
        allowed: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        self.take(key, allowed, |value| read(value.as_str()?.trim()))
    }

    /// A list of strings. One string alone counts as a list of one.
    pub fn list<T>(
        &mut self,
        key: &'static str,
        allowed: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<Vec<T>>, Error> {
        self.take(key, format_args!("a list of {allowed}"), |value| list(value, read))
    }

    /// As [`Self::list`], where the word `all` is the same as no list.
    pub fn list_or_all<T>(
        &mut self,
        key: &'static str,
        allowed: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<Vec<T>>, Error> {
        let listed = self.take(key, format_args!("\"all\", or a list of {allowed}"), |value| {
            value
                .as_str()
                .and_then(|text| word(&[("all", ())], text))
                .map(|()| None)
                .or_else(|| list(value, read).map(Some))
        });
        Ok(listed?.flatten())
    }

    /// One of the words. The first is the default.
    pub fn choice<T: Copy, const N: usize>(&mut self, key: &'static str, words: &[(&str, T); N]) -> Result<T, Error> {
        let allowed = std::fmt::from_fn(|f| f.write_str(&words.map(|(w, _)| w).join(" | ")));
        let chosen = self.take(key, allowed, |value| word(words, value.as_str()?))?;
        Ok(chosen.unwrap_or(words[0].1))
    }

    pub fn flag(&mut self, key: &'static str) -> Result<Option<bool>, Error> {
        self.take(key, "true or false", |value| {
            let quoted = || word(&[("true", true), ("false", false)], value.as_str()?);
            value.as_bool().or_else(quoted)
        })
    }

    pub fn count(&mut self, key: &'static str, range: RangeInclusive<usize>) -> Result<Option<usize>, Error> {
        let least = range.start();
        let most = range.end();
        self.take(key, format_args!("{least} to {most}"), |value| {
            let count = usize::try_from(integer(value)?).ok()?;
            range.contains(&count).then_some(count)
        })
    }

    /// A length of time from `least` up to ten years.
    pub fn duration(&mut self, key: &'static str, least: Millis) -> Result<Option<Millis>, Error> {
        let allowed = format_args!("{least}ms to 10 years, written like {DURATIONS}");
        self.take(key, allowed, |value| duration(value, least))
    }

    /// Those of the keys read so far that the table had.
    pub fn given(&self) -> BTreeSet<&'static str> {
        self.given.clone()
    }

    pub fn finish(self) -> Result<(), Error> {
        match self.table.keys().next() {
            None => Ok(()),
            Some(key) => {
                Err(Error(format!("{} is not a setting: use {}", self.path(key.get_ref()), self.known.join(", "))))
            }
        }
    }
}

/// The number of the line on which a table, or a key of it, is first named.
pub fn line_of(source: &str, table: &str, key: Option<&str>) -> Option<usize> {
    let root = DeTable::parse(source).ok()?.into_inner();
    let (name, value) = root.get_key_value(table)?;
    let name = key.map_or(Some(name), |key| Some(value.get_ref().as_table()?.get_key_value(key)?.0))?;
    Some(source.get(..name.span().start)?.matches('\n').count() + 1)
}

pub const DURATIONS: &str = r#""30m", 1800 or "PT30M""#;

pub fn word<T: Copy>(words: &[(&str, T)], given: &str) -> Option<T> {
    let given = given.trim().replace('_', "-");
    let found = words.iter().find(|(w, _)| w.eq_ignore_ascii_case(&given));
    found.map(|(_, meaning)| *meaning)
}

pub fn list<T>(value: &DeValue, read: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let one = |value: &DeValue| read(value.as_str()?.trim());
    match value.as_array() {
        Some(items) => items.iter().map(|item| one(item.get_ref())).collect(),
        None => Some(vec![one(value)?]),
    }
}

/// A string as it is, or a boolean or a whole number as text.
pub fn scalar(value: &DeValue) -> Option<String> {
    let other = || value.as_bool().map(|flag| flag.to_string()).or_else(|| Some(integer(value)?.to_string()));
    value.as_str().map(str::to_owned).or_else(other)
}

/// A table's keys and values, in the order of the keys.
pub fn pairs<T>(value: &DeValue, read: impl Fn(&str, &DeValue) -> Option<T>) -> Option<Vec<T>> {
    value.as_table()?.iter().map(|(key, value)| read(key.get_ref().trim(), value.get_ref())).collect()
}

fn integer(value: &DeValue) -> Option<i64> {
    match value {
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).ok(),
        _ => value.as_str()?.trim().parse().ok(),
    }
}

/// A bare number is seconds, as in Spring's session timeouts.
pub fn duration(value: &DeValue, least: Millis) -> Option<Millis> {
    let length = match integer(value) {
        Some(seconds) => seconds.checked_mul(SECOND)?,
        None => {
            let span: Span = value.as_str()?.trim().to_ascii_lowercase().parse().ok()?;
            if span.get_years() != 0 || span.get_months() != 0 {
                return None;
            }
            (Millis::from(span.get_weeks()) * 7 + Millis::from(span.get_days())) * DAY
                + Millis::from(span.get_hours()) * HOUR
                + span.get_minutes() * MINUTE
                + span.get_seconds() * SECOND
                + span.get_milliseconds()
        }
    };
    (least..=TEN_YEARS).contains(&length).then_some(length)
}

pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// A name that is legal for a cookie, which is one that is legal for a header.
pub fn token(text: &str) -> Option<String> {
    HeaderName::try_from(text).is_ok().then(|| text.to_owned())
}

/// A header that the edge may fill or read without breaking HTTP or its own contract.
pub fn header_name(text: &str) -> Option<HeaderName> {
    let name = HeaderName::try_from(text).ok()?;
    let taken = ["cookie", "set-cookie", "content-length"].contains(&name.as_str());
    (!taken && !header::never_forwarded(name.as_str())).then_some(name)
}
