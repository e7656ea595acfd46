//! The check that nginx, Caddy, Traefik or Envoy makes before it carries a request itself.
//!
//! It is the first half of the proxy: the same routes, guards and touch. Its answer has the headers
//! that the origin is to get. A gateway can replace only headers that its recipe names, so a request
//! with any other that an origin might take for the edge's is refused.

use std::collections::BTreeSet;

use http::header::{AUTHORIZATION, COOKIE, HOST, LOCATION, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderName, Method, StatusCode};

use super::{Admission, Connection, Edge, client, request};
use crate::config::{Route, Routes};
use crate::header::{Headers, is_ours};
use crate::host::Host;
use crate::message::{self, Head, Reply};
use crate::problem::{Kind, Problem};
use crate::reception::Page;

/// The header with the `gateway_token`.
pub const TOKEN: HeaderName = HeaderName::from_static("edge-session-gateway");
/// Every recipe replaces or removes these.
const REPLACED: [&str; 4] = ["edge-session", "edge-session-gateway", "edge-session-secret", "edge-session-status"];
/// Envoy asks at this path followed by the client's own.
const ENVOY_PREFIX: &str = "/.edge-session/check/envoy";
/// Envoy removes the headers that this one lists from the client's request.
const ENVOY_REMOVES: HeaderName = HeaderName::from_static("x-envoy-auth-headers-to-remove");

/// How a gateway asks, and how it reads the answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Caddy and Traefik hand a refusal to the client as it is.
    ForwardAuth,
    /// nginx knows only 401 and 403, and makes any other refusal a 500.
    Nginx,
    /// Envoy's `ext_authz` asks with the client's own method, host and path, and hands a refusal on as it is.
    Envoy,
}

/// Answers a gateway that has shown its token. `edge` must be for [`super::Next::Gateway`].
pub async fn check<H: Host>(edge: &Edge<H>, question: &Head, dialect: Dialect) -> Reply {
    let routes = &edge.config().routes;
    let mut refusal = match original(question, dialect, routes) {
        Err(problem) => problem.report(),
        Ok((request, connection)) => match edge.admit(request, connection).await {
            Admission::Forward(forward, _) => return pass(&forward.head, dialect, routes),
            // The edge answers this `OPTIONS` itself, and no guard has seen it.
            Admission::Reply(reply) if reply.status().is_success() => {
                Kind::MethodNotAllowed.because("this request may not be forwarded").report()
            }
            Admission::Reply(reply) => reply,
        },
    };
    if dialect == Dialect::Nginx {
        // nginx would show a bare page of its own, with no way on.
        let page = refusal.extensions().get::<Page>().and_then(|page| page.address.clone());
        if let Some(address) = page
            && message::is_navigation(question)
        {
            refusal.headers_mut().set(LOCATION, address);
            *refusal.status_mut() = StatusCode::FOUND;
        }
        *refusal.status_mut() = match refusal.status().as_u16() {
            300..400 | 401 => StatusCode::UNAUTHORIZED,
            400..500 => StatusCode::FORBIDDEN,
            _ => refusal.status(),
        };
    }
    refusal
}

/// The request that the gateway asks about, and its client's connection to the gateway.
fn original(question: &Head, dialect: Dialect, routes: &Routes) -> Result<(Head, Connection), Problem> {
    let told = |name: &str| {
        let once = if question.headers.lines(name).count() == 1 { question.headers.text(name) } else { None };
        once.ok_or_else(|| Kind::BadRequest.because(format_args!("the gateway must send {name} once")))
    };
    let is_forged = |name: &str| {
        (is_ours(name) && !REPLACED.contains(&name))
            || routes.is_user_header(name)
            || (routes.any_is_guarded && request::names_path(name))
    };
    if question.headers.keys().any(|name| is_forged(name.as_str())) {
        return Err(Kind::BadRequest.because("the request has a header that only the edge may set"));
    }

    let mut request = question.clone();
    let unfit = |what| Kind::BadRequest.because(format_args!("the gateway told of no valid {what}"));
    let (method, host, target) = match dialect {
        Dialect::Envoy => {
            let host =
                told("host").or_else(|problem| question.uri.authority().map(|host| host.as_str()).ok_or(problem));
            (question.method.as_str(), host?, message::target(question).strip_prefix(ENVOY_PREFIX).unwrap_or_default())
        }
        _ => (told("x-forwarded-method")?, told("x-forwarded-host")?, told("x-forwarded-uri")?),
    };
    request.method = method.parse().map_err(|_| unfit("method"))?;
    // A fragment would be cut off here, and the origin would still get it.
    let target = Some(target).filter(|target| !target.contains('#'));
    request.uri = target.and_then(|target| target.parse::<PathAndQuery>().ok()).ok_or_else(|| unfit("path"))?.into();
    let https = client::is_secure(told("x-forwarded-proto")?);
    request.headers.remove_where(|name| name.starts_with("x-forwarded-"));
    request.headers.set(HOST, host);

    let mut hops: Vec<_> = question.headers.items("x-forwarded-for").collect();
    let peer = hops.pop().and_then(client::address);
    request.headers.add("x-forwarded-for", hops.join(", "));
    // `Upgrade` stays on the client's connection, and over HTTP/2 a handshake is a `CONNECT`.
    if ["sec-websocket-key", "sec-websocket-version"].iter().any(|name| request.headers.contains_key(*name)) {
        request.headers.set(UPGRADE, "websocket");
        if request.method == Method::CONNECT {
            request.method = Method::GET;
        }
    }
    Ok((request, Connection { peer, https }))
}

fn pass(forward: &Head, dialect: Dialect, routes: &Routes) -> Reply {
    let mut reply = message::empty(StatusCode::OK);
    let is_wanted = |name: &HeaderName| {
        is_ours(name.as_str()) || [COOKIE, AUTHORIZATION].contains(name) || routes.is_user_header(name.as_str())
    };
    let wanted = forward.headers.iter().filter(|(name, _)| is_wanted(name));
    wanted.for_each(|(name, value)| reply.headers_mut().add(name, value.as_bytes()));
    if dialect == Dialect::Envoy {
        // Envoy leaves a client's header in place unless the answer has it too.
        let of_users = routes.iter().flat_map(Route::user_headers).map(HeaderName::as_str);
        let ours: BTreeSet<_> = REPLACED.into_iter().chain(["cookie", "authorization"]).chain(of_users).collect();
        let absent: Vec<_> = ours.into_iter().filter(|name| !reply.headers().contains_key(*name)).collect();
        reply.headers_mut().set(ENVOY_REMOVES, absent.join(","));
    }
    reply
}
