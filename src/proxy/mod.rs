//! One request: check it, find its session, forward it, store the origin's changes, answer.
//!
//! A host calls [`Edge::admit`] with a request's head, and gets a reply or a head to forward. With
//! the latter comes a [`Ticket`], which takes the head of the origin's response. Bodies, tunnels
//! and retries are the host's business.

mod access;
mod account_pages;
mod address;
mod caching;
mod client;
mod context;
pub mod device;
pub mod gateway;
mod guard;
mod handshake;
mod jar;
pub mod link;
pub mod logout;
pub mod me;
mod path;
mod request;
mod response;
mod return_url;
pub mod set_cookie;
pub mod sign_on;
pub mod signing;
mod transport;
mod vault;
mod visitor;
mod watch;

use std::net::IpAddr;
use std::rc::Rc;

use http::header::{ALLOW, MAX_FORWARDS};
use http::{HeaderMap, Method, StatusCode};

pub use self::client::{Client, Connection};
pub use self::handshake::Handshake;
use self::signing::Signer;
use self::visitor::Visitor;
pub use self::watch::Watch;
use crate::config::{self, Config, Origin, Route, hosts};
use crate::header::{Headers, has_other_coding};
use crate::host::Host;
use crate::message::{self, Head, Reply, With};
use crate::problem::{Kind, Problem};
use crate::session::SessionId;
use crate::store::Store;
use crate::time::{self, Millis};
use crate::trace;

const METHODS: &str = "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS";

/// Where requests go next.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    /// Over the network, to the route's origin.
    Origin,
    /// To the component that this one wraps as middleware.
    Component,
    /// Nowhere: a gateway has asked about the request, and carries it itself.
    Gateway,
}

/// The proxy. One serves any number of requests at once, on one thread.
pub struct Edge<H: Host> {
    store: Rc<Store<H>>,
    signer: Option<Rc<Signer>>,
    next: Next,
    /// Each recheck or touch that is under way for a socket holds a clone.
    socket_rechecks: Rc<()>,
}

/// What the host is to do with a request.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Admission<'a, H: Host> {
    Reply(Reply),
    Forward(Forward, Ticket<'a, H>),
}

/// A request to send on, with the client's body.
pub struct Forward {
    /// Its URI is absolute. It has a `Host` header only under `preserve_host`.
    pub head: Head,
    /// The URI names its first instance, and the host may choose another. None for a component or a gateway.
    pub origin: Option<Origin>,
    pub head_timeout: Millis,
    pub body_timeout: Millis,
    /// A CORS preflight is passing a guard, and must take no body with it.
    pub drops_body: bool,
}

/// A request that is at its origin.
pub struct Ticket<'a, H: Host> {
    store: &'a Rc<Store<H>>,
    exchange: Exchange<'a>,
    visitor: Visitor,
    /// The attributes that the origin could not be shown.
    omitted: Vec<String>,
}

/// What is known of a request before its session is.
#[derive(Clone)]
struct Exchange<'a> {
    config: &'a Config,
    route: &'a Route,
    /// The guarded routes that a `POST` would take if its body named another method.
    overridable: Vec<&'a Route>,
    request: Head,
    client: Client,
    /// The client's host, in normal form.
    host: String,
    next: Next,
    arrived: Millis,
}

impl<H: Host> Edge<H> {
    /// Checks the variables that only the proxy needs.
    pub fn new(store: Rc<Store<H>>, next: Next) -> Result<Self, config::Error> {
        Ok(Self {
            signer: Signer::new(&store.config.variables.signing_key)?,
            store,
            next,
            socket_rechecks: Rc::default(),
        })
    }

    /// The settings in use.
    pub fn config(&self) -> &Config {
        &self.store.config
    }

    /// The ids that a request with these headers would have looked up.
    pub fn offered_ids(&self, headers: &HeaderMap) -> Vec<SessionId> {
        transport::offered_ids(headers, &self.config().cookie)
    }

    /// Finds the request's session and applies its route's guards.
    pub async fn admit(&self, request: Head, connection: Connection) -> Admission<'_, H> {
        if let Some(reply) = answer_as_last_hop(&request) {
            return Admission::Reply(reply);
        }
        let mut ticket = match Exchange::new(self.config(), request, connection, self.next) {
            Ok(exchange) => Ticket { store: &self.store, exchange, visitor: Visitor::default(), omitted: Vec::new() },
            Err(problem) => return Admission::Reply(problem.report()),
        };
        let outcome = match self.identify(&ticket.exchange).await {
            Ok(visitor) => {
                ticket.visitor = visitor;
                self.pass(&mut ticket).await
            }
            Err(problem) => Err(problem.report().into()),
        };
        match outcome {
            Ok(forward) => Admission::Forward(forward, ticket),
            Err(reply) => Admission::Reply(ticket.complete(*reply)),
        }
    }

    async fn identify(&self, exchange: &Exchange<'_>) -> Result<Visitor, Problem> {
        if self.next == Next::Origin && exchange.route.origin.is_none() {
            self.config().ensure_origin()?;
            return Err(Kind::NotFound.because("no route has an origin for this host and path"));
        }
        if let Err(problem) = guard::refuse_cross_site(exchange) {
            Box::pin(self.name_victim(exchange)).await;
            return Err(problem);
        }
        let visitor = Visitor::identify(&self.store, exchange).await?;
        guard::refuse_cross_site_socket(exchange, &visitor)?;
        Ok(visitor)
    }

    /// For the log's line about a forged request, which must not count as a use of the session.
    async fn name_victim(&self, exchange: &Exchange<'_>) {
        let found = self.store.sessions().peek(&self.offered_ids(&exchange.request.headers)).await;
        found.into_iter().flatten().for_each(|session| visitor::name_in_log(&session));
    }

    async fn pass(&self, ticket: &mut Ticket<'_, H>) -> Result<Forward, Box<Reply>> {
        let Ticket { exchange, visitor, .. } = ticket;
        if let Some(reply) = address::redirect(exchange) {
            return Err(reply.into());
        }
        if let Err(denial) = access::authorize(exchange, visitor) {
            return Err(Box::pin(access::refuse(&self.store, exchange, visitor, denial)).await.into());
        }
        visitor.refresh(&self.store, exchange);
        visitor.may_have_written = !message::is_safe(&exchange.request.method);
        let signer = self.signer.as_deref().filter(|_| !exchange.route.is_unsigned);
        let context = context::of(&self.store, exchange, visitor, signer).await.map_err(Problem::report)?;
        ticket.omitted = context.omitted;
        let forward = request::forward(exchange, visitor, context.header).map_err(Problem::report)?;
        if self.next != Next::Gateway {
            trace::with(|trace| trace.at_origin.start());
        }
        Ok(forward)
    }
}

impl<H: Host> Ticket<'_, H> {
    /// Stores what the origin asked for, and makes the response's head fit for the client. If this
    /// gives a reply, the client gets that, and nothing of the origin's response.
    pub async fn finish(&mut self, response: &mut http::response::Parts) -> Option<Reply> {
        let Self { store, exchange, visitor, omitted } = self;
        trace::with(|trace| trace.at_origin.stop());
        if guard::lets_preflight_pass(exchange) {
            return Some(response::to_preflight(response));
        }
        if has_other_coding(&response.headers) {
            return Some(
                self.fail(Kind::OriginFailed.because("its response has a transfer coding other than chunked")),
            );
        }
        response::drop_hop_by_hop(exchange, response);
        let instructions = response::take_instructions(exchange, &mut response.headers);
        let was_logged_in = visitor.is_logged_in();
        let applied = visitor.apply_instructions(store, exchange, instructions, response.status, omitted).await;
        if visitor.has_logged_out {
            logout::follow_origins(store, exchange, visitor);
        }
        if let Err(problem) = applied {
            return Some(self.complete(problem.report()));
        }
        if let Some(reply) = return_url::without_parameter(exchange, response.status) {
            return Some(self.complete(reply));
        }
        address::publish_headers(exchange, &mut response.headers);
        if visitor.has_logged_out {
            logout::redirect_to_own_page(exchange, visitor, response);
        }
        if !was_logged_in && visitor.is_logged_in() {
            return_url::after_login(exchange, visitor, response);
        }
        caching::restrict(exchange, visitor, &mut response.headers);
        response::add_cookies(exchange, visitor, &mut response.headers);
        None
    }

    /// The reply for a request that got no response.
    pub fn fail(&self, error: impl Into<Problem>) -> Reply {
        trace::with(|trace| trace.at_origin.stop());
        self.complete(error.into().report())
    }

    /// The client's address, as far as the edge can vouch for it.
    pub fn client_address(&self) -> Option<IpAddr> {
        self.exchange.client.address
    }

    /// For a WebSocket that the origin has accepted: the session or the token whose end must close it.
    pub fn watch(&self) -> Option<Watch> {
        self.visitor.session.as_deref().map(Watch::of).or_else(|| self.visitor.caller.as_deref().map(Watch::of_token))
    }

    /// For a reply of the edge's own. A session that was made or renamed before a failure must not be lost with it.
    fn complete(&self, mut reply: Reply) -> Reply {
        response::add_cookies(&self.exchange, &self.visitor, reply.headers_mut());
        guard::share_with_trusted_site(&self.exchange, reply)
    }
}

/// Whether the request asks to become a WebSocket. Any other `Upgrade` is an offer that may be ignored.
pub fn is_websocket_handshake(request: &Head) -> bool {
    let offers = request.headers.items("upgrade").any(|to| to.eq_ignore_ascii_case("websocket"));
    request.method == Method::GET && offers
}

/// Answers the requests that go no further than the edge, whatever their route.
fn answer_as_last_hop(request: &Head) -> Option<Reply> {
    let method = request.method.as_str();
    // An origin would echo the first two, with the edge's secret and the session's id in them.
    if ["TRACE", "TRACK", "CONNECT"].iter().any(|refused| refused.eq_ignore_ascii_case(method)) {
        return Some(Kind::MethodNotAllowed.because("this method is never forwarded").report().with(ALLOW, METHODS));
    }
    if has_other_coding(&request.headers) {
        return Some(Kind::BadRequest.because("Transfer-Encoding may only be chunked: use Content-Encoding").report());
    }
    let is_for_us = request.uri.path() == "*" || request.headers.text(MAX_FORWARDS).is_some_and(|n| n.parse() == Ok(0));
    (method == "OPTIONS" && is_for_us).then(|| message::empty(StatusCode::OK).with(ALLOW, METHODS))
}

impl<'a> Exchange<'a> {
    /// Finds the client and the route.
    fn new(config: &'a Config, request: Head, connection: Connection, next: Next) -> Result<Self, Problem> {
        let mut exchange = Self::on(&config.routes.default, config, request, connection, next)?;
        let Self { host, request, .. } = &exchange;
        let route = path::route_of(&config.routes, host, request)?;
        exchange.overridable = path::overridable(&config.routes, host, request, route)?;
        exchange.route = route;
        let origin = exchange.origin().map(|origin| origin.name().clone());
        trace::with(|trace| (trace.route, trace.origin) = (Some(route.name.clone()), origin));
        Ok(exchange)
    }

    /// For a request that the edge answers itself, with the session as that route would have it.
    fn with_edge(
        config: &'a Config,
        request: &Head,
        connection: Connection,
        route: &'a Route,
    ) -> Result<Self, Problem> {
        Self::on(route, config, request.clone(), connection, Next::Origin)
    }

    fn on(
        route: &'a Route,
        config: &'a Config,
        request: Head,
        connection: Connection,
        next: Next,
    ) -> Result<Self, Problem> {
        let client = Client::of(&request, connection, &config.proxy)?;
        let host = hosts::normal_form(client.authority.host());
        Ok(Self { config, route, overridable: Vec::new(), request, client, host, next, arrived: time::now() })
    }

    /// The routes whose guards the request must pass. A gateway does not tell whether a request has a body.
    fn guards(&self) -> impl Iterator<Item = &'a Route> {
        let may_override = !self.overridable.is_empty() && (self.next == Next::Gateway || path::is_form(&self.request));
        let others = if may_override { self.overridable.as_slice() } else { &[] };
        [self.route].into_iter().chain(others.iter().copied())
    }

    /// The origin, if the edge itself sends the request there.
    fn origin(&self) -> Option<&'a Origin> {
        if self.next == Next::Origin { self.route.origin.as_ref() } else { None }
    }

    /// The request's path or target as the origin gets it.
    fn at_origin(&self, public: &str) -> String {
        let base = self.origin().map_or("", Origin::base_path);
        let rest = if self.strips_prefix() { path::after_prefix(self.route, public) } else { public };
        [base, if rest.starts_with('/') { "" } else { "/" }, rest].concat()
    }

    fn strips_prefix(&self) -> bool {
        self.route.strip_prefix && self.next != Next::Gateway
    }
}
