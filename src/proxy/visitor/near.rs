//! Decides which requests may have their session from the replica, and keeps a client that writes on the primary.
//!
//! The replica only ever lets a request pass. Whatever would refuse, end or refresh is decided on the primary's word.

use std::rc::Rc;

use http::Method;

use super::{Device, Visitor};
use crate::config::Config;
use crate::host::Host;
use crate::proxy::transport::{self, WROTE};
use crate::proxy::{Exchange, Next, is_websocket_handshake};
use crate::session::Session;
use crate::session::decision::Cookie;
use crate::store::Store;
use crate::time::{self, SECOND};
use crate::{log, trace};

/// The request's session, if the replica may answer this request and has one that needs no further work.
pub(super) async fn load<H: Host>(store: &Rc<Store<H>>, exchange: &Exchange<'_>) -> Option<Session> {
    let request = &exchange.request;
    let cookie = &exchange.config.cookie;
    // A gateway passes on no cookie of ours, and a client with its id in a header keeps none.
    let can_mark_writes = exchange.next != Next::Gateway && transport::id_header(&request.headers, cookie).is_none();
    let may_ask = can_mark_writes
        && [Method::GET, Method::HEAD].contains(&request.method)
        && !exchange.route.reads_primary
        && !is_websocket_handshake(request)
        && !transport::own_cookies(&request.headers, cookie).any(|(suffix, _)| suffix == WROTE);
    let offers = if may_ask { transport::offered(&request.headers, cookie)? } else { return None };
    let read = store.replica().load(&offers.first()?.id).await;
    if read.is_beat_due {
        let store = Rc::clone(store);
        H::spawn(trace::beside(async move {
            if let Err(error) = store.replica().beat().await {
                log::warn("heartbeat-failed", error);
            }
        }));
    }
    read.session.filter(|session| Device::of(exchange, session).admits() && !needs_work(session, exchange))
}

/// Whether its login is due for a recheck or its vault for tidying, which a newer state may have seen to.
fn needs_work(session: &Session, exchange: &Exchange) -> bool {
    let now = time::now();
    let is_recheck_due = session.grant().is_some_and(|grant| match exchange.config.provider(&grant.provider) {
        Some(provider) => {
            grant.urgency(provider, exchange.route.relay_token, now).is_some() || grant.has_lapsed(provider, now)
        }
        None => true,
    });
    is_recheck_due || session.ordinary_idle_limit().is_some_and(|limit| session.accessed.saturating_add(limit) <= now)
}

impl Visitor {
    /// The `Set-Cookie` line that sends this client's next requests to the primary, if it may have changed its session.
    pub(in crate::proxy) fn write_marker(&self, exchange: &Exchange) -> Option<String> {
        let config = exchange.config;
        if config.store.read_url.is_none() || !config.cookie.has_cookie() {
            return None;
        }
        let has_new_id = self.cookie == Cookie::Set || self.origins_id_lines.iter().any(|line| line.value.is_some());
        let has_id = || transport::offered(&exchange.request.headers, &config.cookie).is_some();
        (has_new_id || self.may_have_written && has_id())
            .then(|| transport::cookie_line(exchange, WROTE, "1", Some(marker_seconds(config))))
    }
}

/// One second more than is needed, since some clients count a cookie's age in whole seconds.
fn marker_seconds(config: &Config) -> i64 {
    (config.store.max_staleness + SECOND - 1) / SECOND + 1
}
