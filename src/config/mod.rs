//! Settings, read once an instance and checked before any is used. docs/configuration.md lists them.

mod bearer;
mod claim_rules;
mod cookie;
mod events;
pub mod hosts;
mod layout;
mod member;
mod omissions;
mod origin;
mod provider;
mod proxy;
mod reader;
mod route;
mod routes;
mod session;
mod store;
mod url;

pub use self::bearer::Bearer;
pub use self::claim_rules::{ClaimRules, is_private_channel};
pub use self::cookie::CookieConfig;
pub use self::events::EventsConfig;
pub use self::layout::{ExpiryIndex, Layout};
pub use self::member::Member;
pub use self::origin::Origin;
pub use self::provider::Provider;
pub use self::proxy::ProxyConfig;
use self::reader::Section;
pub use self::reader::line_of;
pub use self::route::{Route, SessionUse};
pub use self::routes::Routes;
pub use self::session::{ContextConfig, CsrfToken, SessionConfig};
pub use self::store::{ENCODINGS, LAYOUTS, StoreConfig, Topology};
pub use self::url::{RedisUrl, Url};

/// A mistake in a variable or a setting. The text names it, and never holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// What differs between deployments, as the host gives it. Empty means unset.
#[derive(Clone, Default)]
pub struct Variables {
    pub origin: String,
    pub redis_url: String,
    pub redis_read_url: String,
    pub config: String,
    pub origin_secret: String,
    pub signing_key: String,
    pub admin_token: String,
    pub operator_tokens: String,
    pub sweep_token: String,
    pub webhook_secret: String,
    pub gateway_token: String,
    pub client_secrets: String,
    pub encryption_key: String,
}

impl Variables {
    /// Whether any token opens the operator's routes.
    pub fn has_operators(&self) -> bool {
        !(self.admin_token.is_empty() && self.operator_tokens.is_empty())
    }
}

/// The secrets in a variable, one a line. There are several while one is being rotated.
pub fn secrets(variable: &str) -> impl Iterator<Item = &str> {
    variable.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// The variables, and the settings in the variable `config`.
pub struct Config {
    pub variables: Variables,
    pub store: StoreConfig,
    pub session: SessionConfig,
    pub cookie: CookieConfig,
    pub context: ContextConfig,
    pub events: EventsConfig,
    pub proxy: ProxyConfig,
    /// `log.access`: a line for each request.
    pub log_access: bool,
    pub providers: Vec<Provider>,
    pub bearers: Vec<Bearer>,
    pub routes: Routes,
}

impl Config {
    /// Checks every setting, and stops at the first mistake.
    pub fn parse(mut variables: Variables) -> Result<Self, Error> {
        let origin = match variables.origin.as_str() {
            "" => None,
            text => Some(Origin::parse(text).ok_or_else(|| variable("origin", Origin::FORM))?),
        };
        let redis_url = match variables.redis_url.as_str() {
            "" => "redis://127.0.0.1:6379",
            text => text,
        };
        let redis_url = RedisUrl::parse(redis_url).ok_or_else(|| variable("redis_url", RedisUrl::FORM))?;
        let read_url = match variables.redis_read_url.as_str() {
            "" => None,
            text => Some(RedisUrl::parse(text).ok_or_else(|| variable("redis_read_url", RedisUrl::FORM))?),
        };
        if !secrets(&variables.origin_secret).flat_map(str::bytes).all(|b| matches!(b, b' '..=b'~')) {
            return Err(variable("origin_secret", "printable ASCII"));
        }
        // Origins are sent only the first.
        let origin_secret = secrets(&variables.origin_secret).next().unwrap_or_default().to_owned();
        variables.origin_secret = origin_secret;

        let mut root = Section::parse(&variables.config)?;
        let store = StoreConfig::read(root.section("store")?, redis_url, read_url)?;
        let mut session = SessionConfig::read(root.section("session")?)?;
        let cookie = CookieConfig::read(root.section("cookie")?)?;
        if session.device_binding {
            cookie.ensure_fit_for_binding(!variables.gateway_token.is_empty())?;
        }
        let context = ContextConfig::read(root.section("context")?)?;
        let events = EventsConfig::read(root.section("events")?)?;

        let mut proxy = root.section("proxy")?;
        let default_route = Route::default_for(origin, &mut proxy)?;
        let proxy = ProxyConfig::read(proxy)?;

        let mut log = root.section("log")?;
        let log_access = log.flag("access")?.unwrap_or(false);
        log.finish()?;

        let routes = Routes::read(root.sections("route")?, default_route, &cookie, &session)?;
        let providers = Provider::read_all(root.sections("provider")?)?;
        let bearers = Bearer::read_all(root.sections("bearer")?, &providers)?;
        root.finish()?;
        routes.iter().try_for_each(|route| route.check_names(&providers, &bearers))?;
        omissions::check(&routes, &cookie, &store)?;
        ensure(
            providers.is_empty() || cookie.has_cookie(),
            "a [[provider]] needs a cookie: remove cookie.header, or add cookie.also_cookie = true",
        )?;
        session.browser_routes |= !providers.is_empty();
        ensure(
            !session.browser_routes || cookie.path == "/",
            r#"session.browser_routes and [[provider]] need cookie.path = "/", or the cookie does not reach their routes"#,
        )?;
        Ok(Self { variables, store, session, cookie, context, events, proxy, log_access, providers, bearers, routes })
    }

    /// Whether that route's origin may read this attribute.
    pub fn shows(&self, route: &Route, attribute: &str) -> bool {
        let shown = route.attributes.as_ref().or(self.context.attributes.as_ref());
        shown.is_none_or(|shown| shown.iter().any(|name| name == attribute))
    }

    /// The `[[provider]]` of that name.
    pub fn provider(&self, name: &str) -> Option<&Provider> {
        self.providers.iter().find(|provider| provider.name == name)
    }

    /// The `[[bearer]]` of that name.
    pub fn bearer(&self, name: &str) -> Option<&Bearer> {
        self.bearers.iter().find(|bearer| bearer.name == name)
    }

    /// Those of each `[[provider]]` and each `[[bearer]]`.
    pub fn claim_rules(&self) -> impl Iterator<Item = &ClaimRules> {
        self.providers.iter().map(|provider| &provider.rules).chain(self.bearers.iter().map(|bearer| &bearer.rules))
    }

    /// Only middleware can do without an origin, and an edge that gateways ask.
    pub fn ensure_origin(&self) -> Result<(), Error> {
        let has_use =
            !self.variables.gateway_token.is_empty() || self.routes.iter().any(|route| route.origin.is_some());
        has_use.then_some(()).ok_or_else(|| variable("origin", Origin::FORM))
    }

    /// Refuses a setting that only the native server can honour, and that Spin would silently not.
    pub fn ensure_fit_for_spin(&self) -> Result<(), Error> {
        let for_all = self.routes.default.preserve_host.then_some("proxy.preserve_host");
        let for_one = self.routes.iter().any(|route| route.preserve_host).then_some("route.preserve_host");
        match for_all.or(for_one).or(self.proxy.server_setting()) {
            Some(key) => Err(Error(format!("{key} needs the native server: Spin can't honour it"))),
            None => Ok(()),
        }
    }
}

/// The value is left out, since a variable may hold a secret.
pub fn variable(name: &str, allowed: &str) -> Error {
    Error(format!("the variable {name} must be {allowed}"))
}

fn ensure(holds: bool, message: &str) -> Result<(), Error> {
    holds.then_some(()).ok_or_else(|| Error(message.to_owned()))
}
