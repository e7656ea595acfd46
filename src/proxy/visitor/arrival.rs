//! Finds a request's session, before the request is forwarded.

use std::rc::Rc;

use http::Method;

use super::{Absence, Device, Visitor, name_in_log, near, visit};
use crate::config::{CsrfToken, SessionUse};
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::proxy::transport::{self, LATE, STILL_OPEN};
use crate::proxy::{Exchange, Next, access, guard};
use crate::session::Session;
use crate::session::decision::{Cookie, MAX_LATE_CHANGES};
use crate::store::{self, Requester, Store};
use crate::{log, time, trace};

impl Visitor {
    /// Loads the session that the request's id names, and checks its login, as far as the route needs either.
    pub(in crate::proxy) async fn identify<H: Host>(
        store: &Rc<Store<H>>,
        exchange: &Exchange<'_>,
    ) -> Result<Self, Problem> {
        let needs_session =
            exchange.route.session != SessionUse::Off || exchange.guards().any(|route| route.require_login);
        if !needs_session || guard::lets_preflight_pass(exchange) {
            return Ok(Self::default());
        }
        if exchange.guards().any(|route| !route.bearer.is_empty())
            && let Some(visitor) = Box::pin(Self::by_token(store, exchange)).await?
        {
            return Ok(visitor);
        }
        if exchange.route.takes_only_tokens {
            return Ok(Self::default());
        }
        let has_replica = store.config.store.read_url.is_some();
        if has_replica && let Some(visitor) = Box::pin(Self::from_replica(store, exchange)).await {
            trace::with(|trace| trace.read_from = Some("replica"));
            return Ok(visitor);
        }
        let mut visitor = Self::load(store, exchange, None).await?;
        if matches!(visitor.device, Device::Offered(_)) && exchange.guards().any(|route| route.require_bound) {
            visitor = Box::pin(visitor.await_registration(store, exchange)).await?;
        }
        if has_replica && visitor.had_session {
            trace::with(|trace| trace.read_from = Some("primary"));
        }
        visitor.check_login(store, exchange).await;
        Ok(visitor)
    }

    /// None unless the replica's word is enough to let the request pass.
    async fn from_replica<H: Host>(store: &Rc<Store<H>>, exchange: &Exchange<'_>) -> Option<Self> {
        let session = near::load(store, exchange).await?;
        let mut visitor = Self::load(store, exchange, Some(session)).await.ok()?;
        visitor.check_login(store, exchange).await;
        (visitor.had_session && access::authorize(exchange, &visitor).is_ok()).then_some(visitor)
    }

    /// For the edge's own routes, where an outage must not look like a logout, whatever `store.on_error` says.
    pub(in crate::proxy) async fn load_surely<H: Host>(
        store: &Rc<Store<H>>,
        exchange: &Exchange<'_>,
    ) -> Result<Self, Problem> {
        let visitor = Self::load(store, exchange, None).await?;
        match visitor.absence {
            Absence::Unavailable => Err(Kind::StoreUnavailable.because("the session could not be loaded")),
            _ if visitor.device.awaits_renewal() => Err(Device::unconfirmed()),
            _ => Ok(visitor),
        }
    }

    /// Loads the session unless the replica has given it, or starts one where the settings say so.
    pub(super) async fn load<H: Host>(
        store: &Rc<Store<H>>,
        exchange: &Exchange<'_>,
        near: Option<Session>,
    ) -> Result<Self, Problem> {
        let mut visitor = Self::default();
        match visitor.find(store, exchange, near).await.map_err(Problem::from) {
            Ok(session) => visitor.session = session.map(Rc::new),
            Err(problem) if problem.kind == Kind::StoreUnavailable && store.config.store.anonymous_on_error => {
                problem.log();
                return Ok(Self { absence: Absence::Unavailable, ..Self::default() });
            }
            Err(problem) => return Err(problem),
        }
        visitor.session.as_deref().into_iter().for_each(name_in_log);
        visitor.confirm_id(store);
        Ok(visitor)
    }

    /// A request that shows a new id proves that it arrived, also one that is then refused.
    fn confirm_id<H: Host>(&self, store: &Rc<Store<H>>) {
        let is_news = |session: &&Rc<Session>| {
            !session.is_copy && self.offered.contains(&session.id) && session.previous_id().is_some()
        };
        if let Some(session) = self.session.as_ref().filter(is_news) {
            let store = Rc::clone(store);
            let session = Rc::clone(session);
            spawn_write::<H>(async move { store.sessions().confirm_id(&session).await });
        }
    }

    async fn find<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
        near: Option<Session>,
    ) -> store::Loaded {
        let config = &store.config;
        let offers = transport::offered(&exchange.request.headers, &config.cookie);
        self.absence = if offers.is_some() { Absence::Unknown } else { Absence::None };
        let offers = offers.unwrap_or_default();
        self.offered = offers.iter().map(|offer| offer.id.clone()).collect();
        // A browser keeps no cookie from a preflight.
        let may_create = exchange.route.session == SessionUse::On
            && exchange.request.method != Method::OPTIONS
            && exchange.next != Next::Gateway;

        let base64 = offers.first().and_then(|offer| offer.form.tells_base64(config));
        let mut session = match near {
            Some(session) => Some(session),
            None => store.sessions().load(&self.offered, base64).await?,
        };
        if let Some(found) = session {
            session = self.check_binding(store, exchange, found).await;
        }
        let mut offer = offers.iter().find(|offer| session.as_ref().is_some_and(|found| found.id == offer.id));
        if config.routes.any_has_vault {
            session = Box::pin(self.open_vault(store, exchange, session, may_create)).await?;
            if session.is_some() {
                offer = offer.or(offers.first());
            }
        }
        self.had_session = session.is_some();
        self.form = offer.map(|offer| offer.form.clone());

        if session.is_none() && config.session.create_always && may_create && !self.device.awaits_renewal() {
            let by =
                Requester { seen: None, offered: &self.offered, arrived: exchange.arrived, visit: &visit(exchange) };
            session = match Box::pin(store.sessions().create(&by)).await {
                Err(error) if error.is_refused_write() => {
                    error.log();
                    None
                }
                created => created?,
            };
            let is_new = session.as_ref().is_some_and(|session| !self.offered.contains(&session.id));
            self.cookie = if is_new { Cookie::Set } else { Cookie::Keep };
        }
        match session {
            Some(session) if config.context.csrf != CsrfToken::Off && !session.is_copy => {
                Box::pin(store.sessions().with_csrf_token(session)).await
            }
            session => Ok(session),
        }
    }

    /// Finds what an id that the vault has replaced may still see, and the late changes that count.
    async fn open_vault<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
        found: Option<Session>,
        may_create: bool,
    ) -> store::Loaded {
        let (handle, session) = match (found, self.offered.first()) {
            (Some(session), _) => (session.handle.clone(), session),
            (None, Some(id)) => {
                let visit = may_create.then(|| visit(exchange));
                let Some((handle, copy)) = store.sessions().load_copy(id, visit.as_ref()).await? else {
                    return Ok(None);
                };
                let Some(copy) = self.check_binding(store, exchange, copy).await else {
                    return Ok(None);
                };
                (handle, copy)
            }
            (None, None) => return Ok(None),
        };
        let session = self.tidy_vault(store, exchange, session).await?;

        let cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
        let is_token = |text: &str| text.len() <= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let held = cookies.filter(|(suffix, value)| suffix.strip_prefix(LATE).is_some_and(is_token) && is_token(value));
        let (suffixes, vouchers): (Vec<_>, Vec<_>) = held.take(MAX_LATE_CHANGES).unzip();
        self.voucher_cookies = suffixes.into_iter().map(str::to_owned).collect();
        self.redeemed = store.sessions().late_changes(&handle, &vouchers).await?;
        self.redeemed
            .retain(|change| change.still_applies(&session) && change.cookie != session.kept_cookie(&change.field));
        Ok(Some(session))
    }

    /// Drops the cookies that a browser would have dropped since the last request.
    async fn tidy_vault<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
        session: Session,
    ) -> Result<Session, store::Error> {
        let mut next = session.clone();
        let config = &exchange.config.cookie;
        let mut was_closed = false;
        if let Some(limit) = session.ordinary_idle_limit() {
            let mut cookies = transport::own_cookies(&exchange.request.headers, config);
            let has_cookie = transport::id_header(&exchange.request.headers, config).is_none();
            was_closed = has_cookie && !cookies.any(|(suffix, _)| suffix == STILL_OPEN);
            if was_closed || session.accessed.saturating_add(limit) <= time::now() {
                next.drop_cookies(|kept| kept.expires.is_none());
            }
        }
        let is_stored = match next.changes().count() {
            _ if session.is_copy => false,
            0 => true,
            _ => match store.sessions().store_tidied(&session, &mut next).await {
                Err(error) if error.is_refused_write() => false,
                outcome => outcome?,
            },
        };
        if was_closed && is_stored {
            self.other_cookies.push(transport::cookie_line(exchange, STILL_OPEN, "1", None));
        }
        // What could not be stored is a view like a copy: a touch would bring the dropped cookies back.
        next.is_copy = !is_stored;
        Ok(next.stored())
    }

    /// Touches the session beside the call to the origin. The request does not wait for it.
    pub(in crate::proxy) fn refresh<H: Host>(&mut self, store: &Rc<Store<H>>, exchange: &Exchange) {
        let Some(session) = self.session.as_ref().filter(|session| !session.is_copy && session.is_tracked()) else {
            return;
        };
        self.is_extended =
            exchange.route.session == SessionUse::On && session.needs_touch(time::now(), &store.config.session);
        let is_in_step = session.digest() == session.stored_digest();
        if self.is_extended || !is_in_step {
            let store = Rc::clone(store);
            let session = Rc::clone(session);
            let visit = visit(exchange);
            spawn_write::<H>(async move { store.sessions().touch(&session, visit, is_in_step).await });
        }
    }
}

/// Starts a write that the request does not wait for.
fn spawn_write<H: Host>(write: impl Future<Output = Result<(), store::Error>> + 'static) {
    let write = Box::pin(write);
    H::spawn(trace::beside(async move {
        if let Err(error) = write.await {
            log::warn("touch-failed", error);
        }
    }));
}
