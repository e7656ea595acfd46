//! Remembers how a WebSocket was opened, so that new settings can judge it again.

use std::rc::Rc;

use http::{HeaderName, HeaderValue, Uri};

use super::visitor::{Device, Token, Visitor};
use super::{Connection, Edge, Exchange, Ticket, Watch, access, guard};
use crate::config::SessionUse;
use crate::host::Host;
use crate::oidc::bearer::Caller;
use crate::session::Session;
use crate::store;
use crate::time::Millis;

/// The headers that choose a request's route or meet its guards, other than the session's id.
const DECISIVE: [&str; 8] = [
    "host",
    "origin",
    "sec-fetch-site",
    "upgrade",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
];

/// A socket's request. It holds copies, since the originals would keep the connection's whole buffer alive.
#[derive(Clone)]
pub struct Handshake {
    target: String,
    headers: Vec<(HeaderName, Box<[u8]>)>,
    connection: Connection,
    /// A login had to be fresh only then.
    arrived: Millis,
    caller: Option<Rc<Caller>>,
    /// Whether the socket's messages count as use of its session, as its route now has it.
    pub extends_session: bool,
}

impl<H: Host> Ticket<'_, H> {
    /// For a WebSocket that the origin has accepted.
    pub fn handshake(&self, connection: Connection) -> Handshake {
        let request = &self.exchange.request;
        let headers = request.headers.iter().filter(|(name, _)| DECISIVE.contains(&name.as_str()));
        Handshake {
            target: request.uri.to_string().split('?').next().unwrap_or_default().to_owned(),
            headers: headers.map(|(name, value)| (name.clone(), value.as_bytes().into())).collect(),
            connection,
            arrived: self.exchange.arrived,
            caller: self.visitor.caller.clone(),
            extends_session: self.exchange.route.session == SessionUse::On,
        }
    }
}

impl<H: Host> Edge<H> {
    /// For each socket, whether these settings would let its handshake pass, with its session as it is now.
    pub async fn readmit(&self, sockets: &mut [(Handshake, Option<Watch>)]) -> Vec<Result<bool, store::Error>> {
        let sessions = self.sessions_of(sockets.iter().filter_map(|(_, watch)| watch.as_ref())).await;
        let verdict = |(handshake, watch): &mut (Handshake, Option<Watch>)| {
            let found =
                watch.as_ref().and_then(|watch| sessions.get(watch.session()?.0)).cloned().transpose()?.flatten();
            let session_use = self.judge(handshake, found.as_deref().cloned());
            handshake.extends_session = session_use == Some(SessionUse::On);
            Ok(session_use.is_some())
        };
        sockets.iter_mut().map(verdict).collect()
    }

    /// What the socket's route does with the session. None if it refuses the socket.
    fn judge(&self, handshake: &Handshake, session: Option<Session>) -> Option<SessionUse> {
        let (mut request, ()) = http::Request::new(()).into_parts();
        request.uri = handshake.target.parse::<Uri>().ok()?;
        for (name, value) in &handshake.headers {
            request.headers.try_append(name, HeaderValue::from_bytes(value).ok()?).ok()?;
        }
        let mut exchange = Exchange::new(self.config(), request, handshake.connection, self.next).ok()?;
        exchange.arrived = handshake.arrived;
        exchange.origin()?;
        let mut visitor = Visitor::default();
        visitor.had_session = session.is_some() && exchange.route.session != SessionUse::Off;
        visitor.grant = session.as_ref().and_then(Session::grant);
        if session.as_ref().is_some_and(Session::is_bound) {
            visitor.device = Device::Proven;
        }
        visitor.session = session.map(Into::into);
        visitor.caller = handshake.caller.as_ref().and_then(|caller| caller.under(self.config())).map(Rc::new);
        if visitor.grant.is_some() {
            // The origin got its token at the handshake, and needs no other.
            visitor.token = Token::Valid(String::new());
        }
        guard::refuse_cross_site(&exchange).ok()?;
        guard::refuse_cross_site_socket(&exchange, &visitor).ok()?;
        access::authorize(&exchange, &visitor).ok()?;
        Some(exchange.route.session)
    }
}
