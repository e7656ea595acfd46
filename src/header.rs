//! Header names that the edge treats specially, and shorthands for [`HeaderMap`].
//!
//! Many servers read `Edge_Session` and `Edge.Session` as `Edge-Session`, so names are compared
//! with every punctuation mark counting as a hyphen.

use http::header::{AsHeaderName, Entry, IntoHeaderName, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};

/// The headers that concern one connection, as RFC 9110 lists them in section 7.6.1.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Whether a header of this lower-case name must not be passed to the next connection.
pub fn is_hop_by_hop(name: &str) -> bool {
    HOP_BY_HOP.contains(&name)
}

/// Whether the body has a transfer coding other than chunks. Hosts undo only those, and would pass it on unlabelled.
pub fn has_other_coding(headers: &HeaderMap) -> bool {
    let mut codings = headers.items(TRANSFER_ENCODING).filter(|coding| !coding.eq_ignore_ascii_case("identity"));
    codings.next().is_some_and(|first| !first.eq_ignore_ascii_case("chunked") || codings.next().is_some())
}

/// Whether the name belongs to the contract between the edge and its origins.
pub fn is_ours(name: &str) -> bool {
    starts_like(name, "edge-session")
}

/// Whether a client's header of this name is dropped under any settings. An origin that runs on
/// Spin takes `Spin-*` for its host's word, and CGI makes `Proxy` the program's own outgoing proxy.
pub fn never_forwarded(name: &str) -> bool {
    is_hop_by_hop(name) || name == "host" || name == "proxy" || is_ours(name) || starts_like(name, "spin-")
}

fn plain(byte: u8) -> u8 {
    if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'-' }
}

/// The one spelling of all the names that some server would read as this one.
pub fn plain_form(name: &str) -> String {
    name.bytes().map(plain).map(char::from).collect()
}

/// Whether some server would read `name` as starting with `prefix`.
pub fn starts_like(name: &str, prefix: &str) -> bool {
    name.len() >= prefix.len() && name.bytes().zip(prefix.bytes()).all(|(a, b)| plain(a) == plain(b))
}

/// Whether some server would read the two names as one.
pub fn is_like(name: &str, other: &str) -> bool {
    name.len() == other.len() && starts_like(name, other)
}

/// Reads and writes headers as text and as lists.
pub trait Headers {
    /// The lines of that name, in order.
    fn lines(&self, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]>;

    /// The first line, if it is UTF-8.
    fn text(&self, name: impl AsHeaderName) -> Option<&str> {
        str::from_utf8(self.lines(name).next()?).ok()
    }

    /// The items of a comma-separated header, over all its lines.
    fn items(&self, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
        let items = self.lines(name).flat_map(|line| line.split(|byte| *byte == b','));
        items.filter_map(|item| str::from_utf8(item.trim_ascii()).ok()).filter(|item| !item.is_empty())
    }

    /// Adds a line. Callers escape what a header can't hold: a value with a line break is left out.
    fn add(&mut self, name: impl IntoHeaderName, value: impl Into<Vec<u8>>);

    /// As [`Self::add`], in place of any lines of that name.
    fn set(&mut self, name: impl IntoHeaderName, value: impl Into<Vec<u8>>);

    /// Removes the lines of that name that `wanted` picks, and gives them.
    fn take(&mut self, name: &HeaderName, wanted: impl FnMut(&[u8]) -> bool) -> Vec<HeaderValue>;

    /// Removes every header whose name `unwanted` picks.
    fn remove_where(&mut self, unwanted: impl FnMut(&str) -> bool);
}

impl Headers for HeaderMap {
    fn lines(&self, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]> {
        self.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }

    fn add(&mut self, name: impl IntoHeaderName, value: impl Into<Vec<u8>>) {
        let _ = HeaderValue::try_from(value.into()).map(|value| self.try_append(name, value));
    }

    fn set(&mut self, name: impl IntoHeaderName, value: impl Into<Vec<u8>>) {
        let _ = HeaderValue::try_from(value.into()).map(|value| self.try_insert(name, value));
    }

    fn take(&mut self, name: &HeaderName, mut wanted: impl FnMut(&[u8]) -> bool) -> Vec<HeaderValue> {
        let Ok(Entry::Occupied(lines)) = self.try_entry(name) else {
            return Vec::new();
        };
        let (taken, left): (Vec<_>, Vec<_>) = lines.remove_entry_mult().1.partition(|line| wanted(line.as_bytes()));
        self.extend(left.into_iter().map(|line| (name.clone(), line)));
        taken
    }

    fn remove_where(&mut self, mut unwanted: impl FnMut(&str) -> bool) {
        for name in self.keys().filter(|name| unwanted(name.as_str())).cloned().collect::<Vec<_>>() {
            self.remove(name);
        }
    }
}
