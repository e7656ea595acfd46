//! Settings, read once an instance and checked before any is used. docs/configuration.md lists them.

mod cookie;
mod events;
mod layout;
mod member;
mod proxy;
mod reader;
mod route;
mod session;
mod store;
mod url;

pub use self::cookie::CookieConfig;
pub use self::events::EventsConfig;
pub use self::layout::{ExpiryIndex, Layout};
pub use self::member::Member;
pub use self::proxy::ProxyConfig;
use self::reader::Section;
pub use self::route::{Route, SessionUse};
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
    pub config: String,
    pub origin_secret: String,
    pub signing_key: String,
    pub admin_token: String,
    pub sweep_token: String,
    pub webhook_secret: String,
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
    /// Longest prefix first.
    pub routes: Vec<Route>,
    /// For paths under none of `routes`.
    pub default_route: Route,
}

impl Config {
    /// Checks every setting, and stops at the first mistake.
    pub fn parse(variables: Variables) -> Result<Self, Error> {
        let origin = match variables.origin.as_str() {
            "" => None,
            text => Some(Url::base(text).ok_or_else(|| variable("origin", Url::BASE))?),
        };
        let redis_url = match variables.redis_url.as_str() {
            "" => "redis://127.0.0.1:6379",
            text => text,
        };
        let redis_url = RedisUrl::parse(redis_url).ok_or_else(|| variable("redis_url", RedisUrl::FORM))?;
        if !variables.origin_secret.bytes().all(|b| matches!(b, b' '..=b'~')) {
            return Err(variable("origin_secret", "printable ASCII"));
        }

        let mut root = Section::parse(&variables.config)?;
        let store = StoreConfig::read(root.section("store")?, redis_url)?;
        let session = SessionConfig::read(root.section("session")?)?;
        let cookie = CookieConfig::read(root.section("cookie")?)?;
        let context = ContextConfig::read(root.section("context")?)?;
        let events = EventsConfig::read(root.section("events")?)?;

        let mut proxy = root.section("proxy")?;
        let default_route = Route::default_for(origin, &mut proxy)?;
        let proxy = ProxyConfig::read(proxy)?;

        let routes = Route::read_all(root.sections("route")?, &default_route)?;
        root.finish()?;
        Ok(Self { variables, store, session, cookie, context, events, proxy, routes, default_route })
    }

    /// Only middleware can do without the variable `origin`.
    pub fn ensure_origin(&self) -> Result<(), Error> {
        self.default_route.origin.as_ref().map(drop).ok_or_else(|| variable("origin", Url::BASE))
    }

    /// The first setting in use that only the native server can honour.
    pub fn server_setting(&self) -> Option<&'static str> {
        let for_all = self.default_route.preserve_host.then_some("proxy.preserve_host");
        let for_one = self.routes.iter().any(|route| route.preserve_host).then_some("route.preserve_host");
        for_all.or(for_one).or(self.proxy.server_setting())
    }

    /// Whether any route keeps its origin's cookies in the session.
    pub fn has_vault(&self) -> bool {
        self.routes.iter().any(|route| !route.vault.is_empty())
    }
}

/// The value is left out, since a variable may hold a secret.
pub fn variable(name: &str, allowed: &str) -> Error {
    Error(format!("the variable {name} must be {allowed}"))
}

fn ensure(holds: bool, message: &str) -> Result<(), Error> {
    holds.then_some(()).ok_or_else(|| Error(message.to_owned()))
}
