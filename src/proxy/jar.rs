//! What a browser would keep of a `Set-Cookie` line, and when it would send it back: RFC 6265,
//! sections 5.3 and 5.4. [`super::vault`] applies this to a session.

use std::cmp::Reverse;

use super::set_cookie::{SetCookie, domain_matches};
use crate::config::{Origin, Url};
use crate::session::vault::{KeptCookie, SameSite};
use crate::time::Millis;

/// A request, as far as cookies depend on it.
pub struct Place<'a> {
    /// The origin's [name](Origin::name).
    pub origin: &'a str,
    /// Its instances, each of which may take its own host name for the public one.
    pub instances: &'a [Url],
    /// The host that the browser asked for.
    pub host: &'a str,
    /// The id's cookie goes to several hosts, so that the vault must tell them apart.
    pub shares_id: bool,
    /// As the origin sees it, which is what its cookies' paths refer to.
    pub path: String,
    /// The strictest `SameSite` that a browser would send with this request. None lets neither pass.
    pub same_site: Option<SameSite>,
}

impl Place<'_> {
    /// The cookie that the line sets here, with no `order` yet. None if a browser would ignore the line.
    pub fn accept(&self, line: &[u8], now: Millis) -> Option<KeptCookie> {
        let cookie = SetCookie::parse(line)?;
        let hosts = match cookie.domain.map(|domain| String::from_utf8_lossy(domain).to_ascii_lowercase()) {
            Some(domain) if domain_matches(self.host, &domain) => format!(".{domain}"),
            Some(domain) if !self.instances.iter().any(|url| domain_matches(url.host(), &domain)) => return None,
            _ if self.shares_id => self.host.to_ascii_lowercase(),
            _ => String::new(),
        };
        let directory = self.path.rsplit_once('/').map(|(directory, _)| directory).filter(|path| !path.is_empty());
        let parts = [cookie.name, cookie.value, cookie.path.unwrap_or(directory.unwrap_or("/").as_bytes())];
        let latin1 = parts.iter().any(|part| str::from_utf8(part).is_err());
        let [name, value, path] = parts.map(|part| match latin1 {
            true => part.iter().copied().map(char::from).collect(),
            false => String::from_utf8_lossy(part).into_owned(),
        });
        let origin = self.origin.to_owned();
        let expires = cookie.expiry(now);
        let same_site = cookie.same_site;
        Some(KeptCookie { origin, name, value, path, expires, hosts, same_site, order: 0, latin1 })
    }

    /// The `name=value` pairs to send here: longest path first, and then the oldest.
    pub fn pairs(&self, cookies: impl Iterator<Item = KeptCookie>, now: Millis) -> Vec<Vec<u8>> {
        let mut sent: Vec<_> = cookies.filter(|kept| kept.is_fresh(now) && self.gets(kept)).collect();
        sent.sort_by_key(|kept| (Reverse(kept.path.len()), kept.order));
        let bytes = |kept: &KeptCookie| match [&kept.name, "=", &kept.value].concat() {
            pair if kept.latin1 => pair.chars().map(|letter| letter as u8).collect(),
            pair => pair.into_bytes(),
        };
        sent.iter().map(bytes).collect()
    }

    fn gets(&self, kept: &KeptCookie) -> bool {
        let rest = self.path.strip_prefix(&kept.path);
        let on_path = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || kept.path.ends_with('/'));
        let on_host = match kept.hosts.strip_prefix('.') {
            Some(domain) => domain_matches(self.host, domain),
            None => kept.hosts.is_empty() || kept.hosts.eq_ignore_ascii_case(self.host),
        };
        on_path && on_host && kept.same_site <= self.same_site && Origin::are_one_app(&kept.origin, self.origin)
    }
}
