//! Takes a bound session away from a request that lacks its short cookie.
//!
//! Such a request is a stranger's. It can't use, extend, change or end the session, and no origin gets its id. But the
//! owner's browser may merely have failed to renew the cookie, and as a stranger it would lose the session's own cookie
//! to the next origin that sets one. So a request that looks like that gets no further, and may try again.

use std::rc::Rc;

use super::{Visitor, name_in_log};
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::proxy::{Exchange, device};
use crate::session::Session;
use crate::session::binding::Validity;
use crate::store::Store;
use crate::time::{self, Millis, SECOND};
use crate::{log, trace};

/// How long after a login a request waits for the browser's registration, which races the first page.
const REGISTRATION_TIME: Millis = 5 * SECOND;
const LONGEST_PAUSE: Millis = 400;

/// What a request has shown of its session's binding.
#[derive(Clone, Default, PartialEq)]
pub enum Device {
    /// There is no session, or it has no binding.
    #[default]
    Unbound,
    /// The login at this time offered one, and no key has been registered.
    Offered(Millis),
    Proven,
    /// The session is bound, and the request is a stranger's.
    Refused,
    /// Its short cookie has expired. This `Set-Cookie` line has the browser renew it.
    Expired(String),
    /// The browser says that it could not renew the cookie.
    NotRenewed,
}

impl Device {
    /// What the request has shown for this session.
    pub(super) fn of(exchange: &Exchange, session: &Session) -> Self {
        let binding = if exchange.config.session.device_binding { session.binding() } else { None };
        match binding {
            None => Self::Unbound,
            Some(offer) if offer.key.is_none() => Self::Offered(offer.offered_at),
            Some(binding) => match device::check_cookie(exchange, &binding) {
                Validity::Valid => Self::Proven,
                Validity::Expired => Self::Expired(device::clearing_line(exchange, &binding)),
                Validity::Forged if device::has_skipped_renewal(&exchange.request, &binding) => Self::NotRenewed,
                Validity::Forged => Self::Refused,
            },
        }
    }

    /// Whether the request may have the session.
    pub(super) fn admits(&self) -> bool {
        matches!(self, Self::Unbound | Self::Offered(_) | Self::Proven)
    }

    /// Whether the request may be the owner's, and could pass after a renewal.
    pub fn awaits_renewal(&self) -> bool {
        matches!(self, Self::Expired(_) | Self::NotRenewed)
    }

    /// The problem of a request that [awaits a renewal](Self::awaits_renewal).
    pub fn unconfirmed() -> Problem {
        Kind::DeviceUnconfirmed.because("the session is bound to a device, and its short cookie has not been renewed")
    }
}

impl Visitor {
    /// The session, unless it is bound and the request has not shown its short cookie.
    pub(super) async fn check_binding<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
        session: Session,
    ) -> Option<Session> {
        self.device = Device::of(exchange, &session);
        if self.device.admits() {
            return Some(session);
        }
        // With its ids a logout would end the session.
        self.offered.clear();
        Box::pin(report(store, exchange, &session, &self.device)).await;
        None
    }

    /// On a route with `require_bound`, looks again until the browser that has just logged in has registered its key.
    pub(super) async fn await_registration<H: Host>(
        mut self,
        store: &Rc<Store<H>>,
        exchange: &Exchange<'_>,
    ) -> Result<Self, Problem> {
        let mut pause = 25;
        while let Device::Offered(at) = self.device
            && time::now().saturating_sub(at).abs() < REGISTRATION_TIME
        {
            H::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            self = Self::load(store, exchange, None).await?;
        }
        Ok(self)
    }
}

/// Logs and counts the refusal, once in ten minutes for each session.
async fn report<H: Host>(store: &Store<H>, exchange: &Exchange<'_>, session: &Session, device: &Device) {
    if !store.events().count_refused_cookie(&session.handle).await {
        return;
    }
    let cause = match device {
        Device::Expired(_) => "a bound session's cookie came with a short cookie that has expired",
        Device::NotRenewed => "a bound session's cookie came from a browser which says that it could not renew",
        _ => "a bound session's cookie came without its short cookie: it was copied, or the browser has lost its key",
    };
    let address = exchange.client.address.map(|address| address.to_string());
    // The request's own lines must not name a user whom it did not get in as.
    trace::beside(async {
        name_in_log(session);
        log::warn_with("cookie-refused", cause, vec![("client", address.into())]);
    })
    .await;
}
