//! `[[route]]`: where a path goes, who may take it, and how far its origin is trusted.

use http::HeaderName;

use super::reader::{Section, header_name, non_empty, token, word};
use super::{Error, Member, Url, ensure};
use crate::time::{MINUTE, Millis};

/// What a route does with the session.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SessionUse {
    #[default]
    On,
    /// Reads it without extending it.
    Peek,
    /// Makes no call to Redis.
    Off,
}

/// One `[[route]]`, or the defaults for paths that have none.
#[derive(Default)]
pub struct Route {
    /// The prefix's segments.
    pub prefix: Vec<String>,
    /// Middleware needs none.
    pub origin: Option<Url>,
    pub session: SessionUse,
    pub head_timeout: Millis,
    pub body_timeout: Millis,
    pub preserve_host: bool,
    /// `cache = "origin"`: the origin's cache headers are left alone.
    pub origin_decides_caching: bool,

    pub require_login: bool,
    pub require_roles: Vec<String>,
    pub login_url: Option<String>,
    pub return_parameter: String,
    /// `preflight = "guard"`: a CORS preflight needs a login like any other request.
    pub guards_preflight: bool,
    pub csrf: bool,
    pub trusted_origins: Vec<Url>,

    /// Cookie names, or `*`.
    pub vault: Vec<String>,
    pub user_header: Option<HeaderName>,
    pub roles_header: Option<HeaderName>,

    pub allow: Option<Vec<Member>>,
    pub attributes: Option<Vec<String>>,
    /// The origin never sees the id.
    pub hide_id: bool,
}

impl Route {
    pub(super) fn default_for(origin: Option<Url>, proxy: &mut Section) -> Result<Self, Error> {
        Ok(Self {
            origin,
            head_timeout: proxy.duration("head_timeout", 1)?.unwrap_or(MINUTE),
            body_timeout: proxy.duration("body_timeout", 1)?.unwrap_or(10 * MINUTE),
            preserve_host: proxy.flag("preserve_host")?.unwrap_or(false),
            ..Self::default()
        })
    }

    pub(super) fn read_all(sections: Vec<Section>, default: &Self) -> Result<Vec<Self>, Error> {
        let mut routes: Vec<Self> = Vec::new();
        for section in sections {
            let route = Self::read(section, default)?;
            if routes.iter().any(|other| other.prefix == route.prefix) {
                let prefix = route.prefix.join("/");
                return Err(Error(format!("route.prefix = \"/{prefix}\" is given twice")));
            }
            let place = routes.partition_point(|other| other.prefix.len() > route.prefix.len());
            routes.insert(place, route);
        }
        for url in routes.iter().filter_map(|route| route.login_url.as_ref()) {
            let path = url.split('?').next().unwrap_or_default();
            let segments: Vec<_> = path.split('/').filter(|s| !s.is_empty()).collect();
            let route = routes.iter().find(|route| route.covers(&segments));
            if url.starts_with('/') && route.is_some_and(|route| route.require_login) {
                return Err(Error(format!(
                    "route.login_url = \"{path}\" itself requires a login: give it a route without require"
                )));
            }
        }
        Ok(routes)
    }

    fn read(mut section: Section, default: &Self) -> Result<Self, Error> {
        let allowed = "a path such as \"/shop\", with no wildcard, escape or dot segment";
        let prefix = section.text("prefix", allowed, segments)?;
        let origin = section.text("origin", Url::BASE, Url::base)?;
        let uses = [("on", SessionUse::On), ("peek", SessionUse::Peek), ("off", SessionUse::Off)];
        let head_timeout = section.duration("head_timeout", 1)?;
        let body_timeout = section.duration("body_timeout", 1)?;
        let require_login = section.choice("require", &[("none", false), ("login", true)])?;
        let require_roles = section.list("require_roles", "roles", non_empty)?;
        let require_roles = require_roles.unwrap_or_default();
        let login_url = section.text("login_url", "a path or a URL", |text| {
            let legal = text.bytes().all(|b| b.is_ascii_graphic() && b != b'#');
            let placed = text.starts_with('/') || Url::parse(text).is_some();
            (legal && placed).then(|| text.to_owned())
        })?;
        let return_parameter = section.text("return_parameter", "a parameter name", non_empty)?;
        let trusted = section.list("trusted_origins", "origins like \"https://a.example\"", |text| {
            Url::parse(text).filter(|url| url.target == "/" && !url.authority.contains('*'))
        })?;
        let vault = section.list("vault", "cookie names, or \"*\"", token)?;
        let members = Member::ALL.map(|member| (member.name(), member));
        let allow = section.list("allow", &Member::ALL.map(Member::name).join(" | "), |text| word(&members, text))?;
        let attributes = section.list("attributes", "attribute names", non_empty)?;
        let route = Self {
            preserve_host: section.flag("preserve_host")?.unwrap_or(default.preserve_host),
            origin_decides_caching: section.choice("cache", &[("private", false), ("origin", true)])?,
            guards_preflight: section.choice("preflight", &[("pass", false), ("guard", true)])?,
            session: section.choice("session", &uses)?,
            csrf: section.flag("csrf")?.unwrap_or(false),
            user_header: section.text("user_header", "a header name", header_name)?,
            roles_header: section.text("roles_header", "a header name", header_name)?,
            // With the id an origin could act as the user on a route that has no such limits.
            hide_id: !section.flag("forward_cookie")?.unwrap_or(allow.is_none() && attributes.is_none()),
            allow,
            attributes,
            origin: origin.or_else(|| default.origin.clone()),
            head_timeout: head_timeout.unwrap_or(default.head_timeout),
            body_timeout: body_timeout.unwrap_or(default.body_timeout),
            require_login: require_login || !require_roles.is_empty(),
            require_roles,
            login_url,
            return_parameter: return_parameter.unwrap_or_else(|| "next".to_owned()),
            trusted_origins: trusted.unwrap_or_default(),
            vault: vault.unwrap_or_default(),
            prefix: prefix.clone().unwrap_or_default(),
        };
        section.finish()?;
        ensure(prefix.is_some(), "each [[route]] needs a route.prefix")?;
        ensure(
            route.session != SessionUse::Off || !route.is_personal(),
            r#"route.session = "off" is not allowed with require, require_roles, vault, user_header or roles_header"#,
        )?;
        Ok(route)
    }

    /// Whether a path with these segments lies under the prefix.
    pub fn covers(&self, segments: &[impl AsRef<str>]) -> bool {
        let mut pairs = self.prefix.iter().zip(segments);
        self.prefix.len() <= segments.len() && pairs.all(|(ours, given)| ours == given.as_ref())
    }

    /// Whether taking a wrong turn around this route would get past a check, or past the vault.
    pub fn is_guarded(&self) -> bool {
        self.require_login || self.csrf || self.is_restricted() || !self.vault.is_empty()
    }

    /// Whether the origin may answer for one user without knowing that a session is involved.
    pub fn is_personal(&self) -> bool {
        self.require_login || !self.vault.is_empty() || self.user_headers().next().is_some()
    }

    /// The headers in which the edge names the user and the roles.
    pub fn user_headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.user_header.iter().chain(&self.roles_header)
    }

    /// Whether the origin is denied some of what a session's holder could do.
    pub fn is_restricted(&self) -> bool {
        self.hide_id || self.allow.is_some() || self.attributes.is_some()
    }
}

fn segments(prefix: &str) -> Option<Vec<String>> {
    let segments = prefix.strip_prefix('/')?.split('/').filter(|s| !s.is_empty());
    let plain = |s: &str| !s.ends_with('.') && !s.contains(['*', '%', '?', '#', ';', '\\']);
    segments.map(|s| plain(s).then(|| s.to_owned())).collect()
}
