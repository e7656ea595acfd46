//! `[[route]]`: where a request goes, who may take it, and how far its origin is trusted.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::HeaderName;
use toml::de::DeValue;

use super::reader::{DURATIONS, Section, duration, header_name, list, non_empty, pairs, token, word};
use super::{Bearer, Error, Member, Origin, Provider, Url, ensure, hosts};
use crate::header;
use crate::time::{MINUTE, Millis, SECOND};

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
    /// For logs and metrics: its methods, host and prefix, or `default`.
    pub name: Arc<str>,
    /// A name or `*.` and a domain, in normal form.
    pub host: Option<String>,
    /// In upper case. Empty for all.
    pub methods: Vec<String>,
    /// The prefix's segments.
    pub prefix: Vec<String>,
    /// The origin gets the path without the prefix.
    pub strip_prefix: bool,
    /// Middleware and gateways need none.
    pub origin: Option<Origin>,
    pub session: SessionUse,
    /// `read = "primary"`: the session never comes from the replica.
    pub reads_primary: bool,
    pub head_timeout: Millis,
    pub body_timeout: Millis,
    pub preserve_host: bool,
    /// `cache = "origin"`: the origin's cache headers are left alone.
    pub origin_decides_caching: bool,
    /// `sign = false`: the origin gets plain JSON in spite of `signing_key`.
    pub is_unsigned: bool,

    pub require_login: bool,
    require_roles: Vec<String>,
    require_any_role: Vec<String>,
    pub login_url: Option<String>,
    pub return_parameter: String,
    pub login_provider: Option<String>,
    /// Logins that origins made count beside the provider's.
    pub other_logins: bool,
    /// The user must have proved who they are to the provider within this time.
    pub max_auth_age: Option<Millis>,
    /// Only a login that is bound to its browser's key counts.
    pub require_bound: bool,
    /// The names of the `[[bearer]]` tables whose tokens count as a login.
    pub bearer: Vec<String>,
    /// No session counts, so none is looked up.
    pub takes_only_tokens: bool,
    /// The origin gets the provider's access token, or the request's own token, as a bearer.
    pub relay_token: bool,
    /// `preflight = "guard"`: a CORS preflight needs a login like any other request.
    pub guards_preflight: bool,
    pub csrf: bool,
    pub trusted_origins: Vec<Url>,

    /// Cookie names, or `*`.
    pub vault: Vec<String>,
    pub user_header: Option<HeaderName>,
    pub roles_header: Option<HeaderName>,
    /// Each header, and the claim that it holds.
    pub claim_headers: Vec<(HeaderName, String)>,

    /// None for all.
    pub(super) allow: Option<Vec<Member>>,
    /// None for all.
    pub attributes: Option<Vec<String>>,
    /// The origin never sees the id.
    pub hide_id: bool,
    /// The origin is a tool behind a provider, so by default it has only [`Member::FOR_TOOLS`].
    pub(super) serves_tool: bool,

    /// The keys that its table has. Leaving one out is not the same as giving its default.
    stated: BTreeSet<&'static str>,
}

impl Route {
    pub(super) fn default_for(origin: Option<Origin>, proxy: &mut Section) -> Result<Self, Error> {
        Ok(Self {
            name: "default".into(),
            origin,
            head_timeout: proxy.duration("head_timeout", 1)?.unwrap_or(MINUTE),
            body_timeout: proxy.duration("body_timeout", 1)?.unwrap_or(10 * MINUTE),
            preserve_host: proxy.flag("preserve_host")?.unwrap_or(false),
            ..Self::default()
        })
    }

    /// For the edge's own routes that take a cookie.
    pub fn peeking() -> Self {
        Self { session: SessionUse::Peek, ..Self::default() }
    }

    pub(super) fn read(mut section: Section, default: &Self, binds_devices: bool) -> Result<Self, Error> {
        let allowed = "a path such as \"/shop\", with no wildcard, escape or dot segment";
        let prefix = section.text("prefix", allowed, segments)?;
        let allowed = r#"a name such as "a.example.com" or "*.example.com", in ASCII, with no scheme or port"#;
        let host = section.text("host", allowed, hosts::pattern)?;
        let methods = section.list("methods", r#"methods such as "POST""#, |text| token(&text.to_ascii_uppercase()))?;
        ensure(
            methods.as_ref().is_none_or(|methods| !methods.is_empty()),
            "route.methods is empty: leave it out for all methods",
        )?;
        let is_placed = prefix.is_some() || host.is_some() || methods.is_some();
        let prefix = prefix.unwrap_or_default();
        let methods = methods.unwrap_or_default();
        let name = format!("{} {}/{}", methods.join(","), host.as_deref().unwrap_or_default(), prefix.join("/"));
        let origin = section.take("origin", Origin::FORM, |value| Origin::new(list(value, Url::base)?))?;
        let origin = origin.or_else(|| default.origin.clone());
        let uses = [("on", SessionUse::On), ("peek", SessionUse::Peek), ("off", SessionUse::Off)];
        let head_timeout = section.duration("head_timeout", 1)?;
        let body_timeout = section.duration("body_timeout", 1)?;
        let asks_for_login = section.choice("require", &[("none", false), ("login", true)])?;
        let require_roles = section.list("require_roles", "roles", non_empty)?;
        let require_roles = require_roles.unwrap_or_default();
        let require_any_role = section.list("require_any_role", "roles", non_empty)?;
        ensure(
            require_any_role.as_ref().is_none_or(|roles| !roles.is_empty()),
            "route.require_any_role is empty, so nobody could pass",
        )?;
        let login_url = section.text("login_url", "a path or a URL", |text| {
            let legal = text.bytes().all(|b| b.is_ascii_graphic() && b != b'#');
            let placed = text.starts_with('/') || Url::parse(text).is_some();
            (legal && placed).then(|| text.to_owned())
        })?;
        let return_parameter = section.text("return_parameter", "a parameter name", non_empty)?;
        let login_provider = section.text("login_provider", "a provider's name", non_empty)?;
        let relay_token = section.flag("relay_token")?.unwrap_or(false);
        ensure(
            login_provider.is_none() || login_url.is_none(),
            "a route has route.login_provider or route.login_url, not both",
        )?;
        let bearer = section.list("bearer", "names of [[bearer]] tables", non_empty)?.unwrap_or_default();
        ensure(
            login_provider.is_some() || !bearer.is_empty() || !relay_token,
            "route.relay_token needs route.login_provider or route.bearer",
        )?;
        let allowed = format_args!(r#""off", or 1s to 10 years, written like {DURATIONS}"#);
        let max_auth_age = section.take("max_auth_age", allowed, age_or_off)?.flatten();
        ensure(
            login_provider.is_some() || max_auth_age.is_none(),
            "route.max_auth_age needs route.login_provider, since only a provider tells when a user last logged in",
        )?;
        let allowed = r#"header names and their claims, as in { "X-Name" = "name" }"#;
        let claim_header = |name: &str, claim: &DeValue| Some((header_name(name)?, non_empty(claim.as_str()?.trim())?));
        let claim_headers = section.take("claim_headers", allowed, |value| pairs(value, claim_header))?;
        let trusted = section.list("trusted_origins", "origins like \"https://a.example\"", |text| {
            Url::parse(text).filter(|url| url.target == "/" && !url.authority.contains('*'))
        })?;
        let vault = section.list("vault", "cookie names, or \"*\"", token)?;
        let members = Member::ALL.map(|member| (member.name(), member));
        let allowed = Member::ALL.map(Member::name).join(" | ");
        let allow = section.list_or_all("allow", &allowed, |text| word(&members, text))?;
        let attributes = section.list_or_all("attributes", "attribute names", non_empty)?;
        let require_bound = section.flag("require_bound")?.unwrap_or(false);
        ensure(binds_devices || !require_bound, "route.require_bound needs session.device_binding = true")?;
        let session = section.choice("session", &uses)?;
        // With no look at the session, the edge can't tell whether a cookie is a copy.
        let is_unchecked = binds_devices && session == SessionUse::Off;
        let implies_login = require_bound
            || !require_roles.is_empty()
            || require_any_role.is_some()
            || login_provider.is_some()
            || !bearer.is_empty();
        // With the id an origin could act as the user on a route that has no such limits.
        let is_limited = allow.is_some() || attributes.is_some() || login_provider.is_some();
        let route = Self {
            preserve_host: section.flag("preserve_host")?.unwrap_or(default.preserve_host),
            origin_decides_caching: section.choice("cache", &[("private", false), ("origin", true)])?,
            is_unsigned: !section.flag("sign")?.unwrap_or(true),
            guards_preflight: section.choice("preflight", &[("pass", false), ("guard", true)])?,
            session,
            reads_primary: section.choice("read", &[("near", false), ("primary", true)])?,
            csrf: section.flag("csrf")?.unwrap_or(false),
            user_header: section.text("user_header", "a header name", header_name)?,
            roles_header: section.text("roles_header", "a header name", header_name)?,
            hide_id: !section.flag("forward_cookie")?.unwrap_or(!is_limited && !is_unchecked),
            other_logins: section.flag("other_logins")?.unwrap_or(false),
            serves_tool: login_provider.is_some(),
            allow,
            attributes,
            origin,
            head_timeout: head_timeout.unwrap_or(default.head_timeout),
            body_timeout: body_timeout.unwrap_or(default.body_timeout),
            require_login: asks_for_login || implies_login,
            takes_only_tokens: !bearer.is_empty() && !asks_for_login && login_provider.is_none(),
            claim_headers: claim_headers.unwrap_or_default(),
            login_provider,
            max_auth_age,
            require_bound,
            bearer,
            relay_token,
            require_roles,
            require_any_role: require_any_role.unwrap_or_default(),
            login_url,
            return_parameter: return_parameter.unwrap_or_else(|| "next".to_owned()),
            trusted_origins: trusted.unwrap_or_default(),
            vault: vault.unwrap_or_default(),
            strip_prefix: section.flag("strip_prefix")?.unwrap_or(false) && !prefix.is_empty(),
            name: name.trim_start().into(),
            host,
            methods,
            prefix,
            stated: section.given(),
        };
        section.finish()?;
        ensure(
            asks_for_login || !implies_login || !route.states("require"),
            r#"route.require = "none" is not allowed with require_roles, require_any_role, require_bound, login_provider or bearer"#,
        )?;
        ensure(is_placed, "each [[route]] needs a route.prefix, host or methods")?;
        ensure(
            route.session != SessionUse::Off || !route.is_personal() || route.takes_only_tokens,
            r#"route.session = "off" is not allowed with require, require_roles, require_any_role, require_bound, login_provider, vault, user_header, roles_header or claim_headers"#,
        )?;
        ensure(
            !is_unchecked || route.hide_id,
            r#"with session.device_binding, an origin gets the cookie only once it is checked: for route.forward_cookie = true, use session = "peek" in place of "off""#,
        )?;
        ensure(
            !require_bound || !route.takes_only_tokens,
            r#"no bearer token meets route.require_bound, so nobody could pass: add require = "login" for sessions"#,
        )?;
        let distinct: BTreeSet<_> = route.user_headers().map(|name| header::plain_form(name.as_str())).collect();
        ensure(
            distinct.len() == route.user_headers().count(),
            "route.user_header, roles_header and claim_headers name one header twice",
        )?;
        Ok(route)
    }

    /// Refuses the name of a provider, a bearer or a claim that the other tables lack.
    pub(super) fn check_names(&self, providers: &[Provider], bearers: &[Bearer]) -> Result<(), Error> {
        let may_log_in = |provider: &&Provider| self.login_provider.as_ref().is_none_or(|name| *name == provider.name);
        if let Some(name) = &self.login_provider
            && !providers.iter().any(|provider| provider.name == *name)
        {
            return Err(Error(format!("route.login_provider = \"{name}\" is the name of no [[provider]]")));
        }
        if let Some(name) = self.bearer.iter().find(|name| !bearers.iter().any(|bearer| bearer.name == **name)) {
            return Err(Error(format!("route.bearer has \"{name}\", which is the name of no [[bearer]]")));
        }
        // A token brings all of its claims along.
        let is_kept = |claim: &String| {
            !self.bearer.is_empty()
                || providers.iter().filter(may_log_in).any(|provider| provider.claims.contains(claim))
        };
        match self.claim_headers.iter().find(|(_, claim)| !is_kept(claim)) {
            Some((_, claim)) => Err(Error(format!(
                "route.claim_headers has the claim \"{claim}\", which no login keeps: add it to provider.claims"
            ))),
            None => Ok(()),
        }
    }

    /// Whether it stands for the requests that no `[[route]]` covers.
    pub(super) fn is_default(&self) -> bool {
        self.stated.is_empty()
    }

    /// Whether its table has this key.
    pub(super) fn states(&self, key: &str) -> bool {
        self.stated.contains(key)
    }

    /// Empty if it has no origin.
    pub fn origin_name(&self) -> &str {
        self.origin.as_ref().map_or("", |origin| origin.name())
    }

    /// Whether both lead to one app, or neither names an origin.
    pub fn shares_origin_with(&self, other: &Self) -> bool {
        Origin::are_one_app(self.origin_name(), other.origin_name())
    }

    /// The members that its origin's updates may have.
    pub fn members(&self) -> &[Member] {
        match &self.allow {
            Some(members) => members,
            None if self.serves_tool && !self.states("allow") => &Member::FOR_TOOLS,
            None => &Member::ALL,
        }
    }

    /// Whether a path with these segments lies under the prefix.
    pub fn covers(&self, segments: &[impl AsRef<str>]) -> bool {
        let mut pairs = self.prefix.iter().zip(segments);
        self.prefix.len() <= segments.len() && pairs.all(|(ours, given)| ours == given.as_ref())
    }

    /// Whether it is for this method. Many servers ignore a method's case, and answer `HEAD` as `GET`.
    pub fn takes(&self, method: &str) -> bool {
        let is = |name: &str| name.eq_ignore_ascii_case(method);
        self.methods.is_empty() || self.methods.iter().any(|ours| is(ours) || (ours == "GET" && is("HEAD")))
    }

    /// Whether neither route has `methods`, or both have them and one method would take either.
    pub(super) fn shares_method_with(&self, other: &Self) -> bool {
        let overlaps = |one: &Self, other: &Self| one.methods.iter().any(|method| other.takes(method));
        match (self.methods.is_empty(), other.methods.is_empty()) {
            (false, false) => overlaps(self, other) || overlaps(other, self),
            (ours, theirs) => ours && theirs,
        }
    }

    /// Whether its host and prefix alone would make the other win over it.
    pub fn is_wider_than(&self, other: &Self) -> bool {
        let closeness = |route: &Self| {
            let host = route.host.as_ref().map(|host| (!host.starts_with('*'), host.len()));
            (host, route.prefix.len())
        };
        closeness(self) < closeness(other)
    }

    /// Whether a login alone is not enough.
    pub(super) fn requires_roles(&self) -> bool {
        !(self.require_roles.is_empty() && self.require_any_role.is_empty())
    }

    /// Whether it asks for this role.
    pub fn names_role(&self, role: &String) -> bool {
        self.require_roles.contains(role) || self.require_any_role.contains(role)
    }

    /// Whether its origin may get the session's cookie.
    pub(super) fn forwards_id(&self) -> bool {
        !self.hide_id && !self.takes_only_tokens
    }

    /// Whether a user with these roles may take it.
    pub fn admits(&self, roles: &[String]) -> bool {
        let has = |role| roles.contains(role);
        self.require_roles.iter().all(has)
            && (self.require_any_role.is_empty() || self.require_any_role.iter().any(has))
    }

    /// Whether taking a wrong turn around this route would get past a check, or past the vault.
    pub fn is_guarded(&self) -> bool {
        self.require_login || self.csrf || self.reads_primary || self.is_restricted() || !self.vault.is_empty()
    }

    /// Whether the origin may answer for one user without knowing that a session is involved.
    pub fn is_personal(&self) -> bool {
        self.require_login || !self.vault.is_empty() || self.user_headers().next().is_some()
    }

    /// The headers in which the edge names the user, the roles and claims.
    pub fn user_headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.user_header.iter().chain(&self.roles_header).chain(self.claim_headers.iter().map(|(name, _)| name))
    }

    /// Whether the origin is denied some of what a session's holder could do.
    pub fn is_restricted(&self) -> bool {
        self.hide_id || self.allow.is_some() || self.attributes.is_some()
    }
}

fn age_or_off(value: &DeValue) -> Option<Option<Millis>> {
    match value.as_str().and_then(|text| word(&[("off", ())], text)) {
        Some(()) => Some(None),
        None => duration(value, SECOND).map(Some),
    }
}

fn segments(prefix: &str) -> Option<Vec<String>> {
    let segments = prefix.strip_prefix('/')?.split('/').filter(|s| !s.is_empty());
    let plain = |s: &str| !s.ends_with('.') && !s.contains(['*', '%', '?', '#', ';', '\\']);
    segments.map(|s| plain(s).then(|| s.to_owned())).collect()
}
