//! `[cookie]`: how the id travels. Combinations that browsers would silently drop are refused.

use cookie::SameSite;
use http::HeaderName;

use super::reader::{Section, header_name, token};
use super::{Error, ensure};

/// The session cookie's name and attributes.
pub struct CookieConfig {
    pub name: String,
    pub domain: Option<String>,
    pub path: String,
    pub same_site: SameSite,
    pub partitioned: bool,
    /// Unset, it follows the cookie that is replaced, or else the layout.
    pub base64: Option<bool>,
    /// Unset, it follows the request's host.
    pub secure: Option<bool>,
    /// Carries the id in place of a cookie.
    pub header: Option<HeaderName>,
    /// With `header`, the cookie carries it too.
    pub also_cookie: bool,
}

impl CookieConfig {
    pub(super) fn read(mut section: Section) -> Result<Self, Error> {
        let name = section.text("name", "a cookie name", token)?;
        let path = section.text("path", "a path that starts with /", |text| {
            let legal = text.bytes().all(|b| b.is_ascii_graphic() && b != b';');
            (legal && text.starts_with('/')).then(|| text.to_owned())
        })?;
        let sites = [("lax", SameSite::Lax), ("strict", SameSite::Strict), ("none", SameSite::None)];
        let mut cookie = Self {
            name: name.unwrap_or_else(|| "SESSION".to_owned()),
            domain: section.text("domain", "a domain name", token)?,
            path: path.unwrap_or_else(|| "/".to_owned()),
            same_site: section.choice("same_site", &sites)?,
            partitioned: section.flag("partitioned")?.unwrap_or(false),
            base64: section.flag("base64")?,
            secure: section.flag("secure")?,
            header: section.text("header", "a header name", header_name)?,
            also_cookie: section.flag("also_cookie")?.unwrap_or(false),
        };
        section.finish()?;
        ensure(cookie.header.is_some() || !cookie.also_cookie, "cookie.also_cookie needs cookie.header")?;

        let host_only = cookie.name.starts_with("__Host-");
        ensure(
            !host_only || (cookie.domain.is_none() && cookie.path == "/"),
            r#"a cookie.name that starts with __Host- needs cookie.path = "/" and no cookie.domain"#,
        )?;
        let prefixed = host_only || cookie.name.starts_with("__Secure-");
        if prefixed || cookie.partitioned || cookie.same_site == SameSite::None {
            ensure(
                cookie.secure != Some(false),
                r#"cookie.secure = false is not allowed with same_site = "none", partitioned, or a __Host- or __Secure- name"#,
            )?;
            cookie.secure = Some(true);
        }
        Ok(cookie)
    }

    /// Refuses what would lock a bound session's owner out, or let a copy of its id in.
    pub(super) fn ensure_fit_for_binding(&self, has_gateway: bool) -> Result<(), Error> {
        let needs = [
            (self.has_cookie(), "a cookie: remove cookie.header, or add cookie.also_cookie = true"),
            (
                self.domain.is_none(),
                "a cookie for one host, since a browser renews it only there: remove cookie.domain",
            ),
            (self.path == "/", r#"cookie.path = "/", or the cookie does not reach the routes that renew it"#),
            (self.secure != Some(false), "HTTPS: remove cookie.secure = false"),
            (!self.partitioned, "a cookie that browsers can bind: remove cookie.partitioned"),
            (
                self.header.is_none() || !has_gateway,
                "to hold back a copied id, which a gateway would pass on in cookie.header: remove that, or gateway_token",
            ),
        ];
        needs.into_iter().try_for_each(|(holds, need)| ensure(holds, &format!("session.device_binding needs {need}")))
    }

    /// Whether any client may have its id in the cookie.
    pub fn has_cookie(&self) -> bool {
        self.header.is_none() || self.also_cookie
    }
}
