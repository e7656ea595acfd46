//! The addresses in settings, checked once.

use std::fmt;

use http::Uri;
use percent_encoding::percent_decode_str;

/// An HTTP address.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub https: bool,
    /// In lower case, without a default port.
    pub authority: String,
    /// Path and query, never empty.
    pub target: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (https, default_port) = match uri.scheme_str()? {
            "http" => (false, ":80"),
            "https" => (true, ":443"),
            _ => return None,
        };
        let authority = uri.authority()?.as_str().to_ascii_lowercase();
        // Whatever is not the host must be a port: no credentials, and no port past 65535.
        let only_host = uri.host()?.len() == authority.len();
        if authority.contains(['@', ',']) || uri.host()?.is_empty() || !(only_host || uri.port().is_some()) {
            return None;
        }
        let query = uri.query().map(|query| format!("?{query}"));
        Some(Self {
            https,
            authority: authority.strip_suffix(default_port).unwrap_or(&authority).to_owned(),
            target: uri.path().to_owned() + &query.unwrap_or_default(),
        })
    }

    /// A URL to which paths are appended.
    pub fn base(text: &str) -> Option<Self> {
        Self::parse(text).filter(|url| !url.target.contains('?'))
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }

    /// The authority without its port.
    pub fn host(&self) -> &str {
        self.authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(&self.authority, |(host, _)| host)
    }

    /// A request to this address.
    pub fn request(&self, method: http::Method) -> http::request::Builder {
        http::Request::builder().method(method).uri([self.scheme(), "://", &self.authority, &self.target].concat())
    }

    /// The path of a base URL: empty, or with a slash in front and none behind.
    pub fn base_path(&self) -> &str {
        self.target.trim_end_matches('/')
    }
}

/// Shows a base URL.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme(), self.authority, self.base_path())
    }
}

/// A Redis URL in parts, so that other nodes can be reached with the same credentials.
#[derive(Clone)]
pub struct RedisUrl {
    /// Scheme and credentials.
    head: String,
    /// Host and port. The port is always there.
    pub node: String,
    tail: String,
    pub database: u32,
}

impl RedisUrl {
    pub const FORM: &str = "redis://[user:password@]host[:port][/database], or rediss://";

    pub fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let scheme = uri.scheme_str()?.to_ascii_lowercase();
        let authority = uri.authority()?.as_str();
        let (credentials, node) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = if host == node { 6379 } else { uri.port_u16()? };
        let database = match uri.path().trim_matches('/') {
            "" => 0,
            digits => digits.parse().ok()?,
        };
        let known = matches!(scheme.as_str(), "redis" | "rediss") && uri.query().is_none();
        let fragment = text.find('#').and_then(|at| text.get(at..));
        known.then(|| Self {
            head: format!("{scheme}://{credentials}"),
            node: format!("{host}:{port}"),
            tail: format!("/{database}{}", fragment.unwrap_or_default()),
            database,
        })
    }

    /// Whether it is `rediss://`.
    pub fn has_tls(&self) -> bool {
        self.head.starts_with("rediss:")
    }

    /// Whether it ends in `#insecure`, so that the server's certificate is not checked.
    pub fn is_insecure(&self) -> bool {
        self.tail.ends_with("#insecure")
    }

    /// The arguments of `AUTH`: a user if there is one, and the password. Empty without a password.
    pub fn login(&self) -> Vec<Vec<u8>> {
        let credentials = self.head.split_once("://").and_then(|(_, rest)| rest.strip_suffix('@')?.split_once(':'));
        let parts = credentials.filter(|(_, password)| !password.is_empty()).into_iter().flat_map(<[&str; 2]>::from);
        parts.filter(|part| !part.is_empty()).map(|part| percent_decode_str(part).collect()).collect()
    }

    pub fn at(&self, node: &str) -> String {
        [&self.head, node, &self.tail].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_at_redis_is_a_password_with_or_without_a_user() {
        let cases: [(&str, &[&str]); 5] =
            [("", &[]), ("ann@", &[]), ("ann:@", &[]), (":p%40:s@", &["p@:s"]), ("a%20b:p@", &["a b", "p"])];
        for (credentials, expected) in cases {
            let url = RedisUrl::parse(&format!("redis://{credentials}host/2")).expect("a valid URL");
            assert_eq!(url.login(), expected.iter().map(|part| part.as_bytes()).collect::<Vec<_>>(), "{credentials}");
        }
    }
}
