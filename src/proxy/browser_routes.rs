//! `GET me` and `POST logout`, for single-page apps. They take the session's cookie, and no token.

use std::rc::Rc;

use http::StatusCode;
use http::header::LOCATION;
use serde_json::json;

use super::visitor::{Absence, Visitor};
use super::{Connection, Exchange, Next, guard, response};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Head, Reply, With};
use crate::oidc::Client;
use crate::problem::{Kind, Problem};
use crate::session::update::{Step, Update};
use crate::store::Store;

/// The user, the roles and the expiry. It does not extend the session.
pub async fn me<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let (config, route) = (&store.config, Route::peeking());
    let exchange = Exchange::new(config, request.clone(), connection, Next::Origin, Some(&route))?;
    let session = identify(store, &exchange).await?.session;
    let identity = session.as_ref().map(|session| &session.identity);
    let roles = identity.iter().flat_map(|identity| &identity.roles).filter(|role| config.context.shows_role(role));
    Ok(message::json(&json!({
        "authenticated": identity.is_some_and(|identity| identity.logged_in),
        "user": identity.and_then(|identity| identity.user.as_ref()),
        "roles": roles.collect::<Vec<_>>(),
        "expires": session.as_ref().and_then(|session| session.expires(&config.session)),
    })))
}

/// Ends the session and clears its cookie. A form is sent on to the provider's logout, or else to `/`.
pub async fn log_out<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let route = Route::peeking();
    let exchange = Exchange::new(&store.config, request.clone(), connection, Next::Origin, Some(&route))?;
    guard::ensure_own_site(&exchange)?;
    let mut visitor = identify(store, &exchange).await?;
    let grant = visitor.session.as_ref().and_then(|session| session.grant());
    visitor.apply(store, &exchange, &Update { steps: vec![Step::Logout], ..Update::default() }).await?;
    let (is_form, home) = (message::is_navigation(request), exchange.client.base_url() + "/");
    let onward = match grant.and_then(|grant| Some((Client::new(store, &grant.provider).ok()?, grant))) {
        Some((client, grant)) => client.log_out(&grant, &home, is_form).await,
        None => None,
    };
    let mut reply = match onward {
        onward if is_form => message::empty(StatusCode::SEE_OTHER).with(LOCATION, onward.unwrap_or_else(|| "/".into())),
        Some(onward) => message::json(&json!({"logout_url": onward})),
        None => message::empty(StatusCode::NO_CONTENT),
    };
    response::add_cookies(&exchange, &visitor, reply.headers_mut());
    Ok(reply)
}

/// An outage must not look like a logout, whatever `store.on_error` says.
async fn identify<H: Host>(store: &Rc<Store<H>>, exchange: &Exchange<'_>) -> Result<Visitor, Problem> {
    let visitor = Visitor::identify(store, exchange).await?;
    match visitor.absence {
        Absence::Unavailable => Err(Kind::StoreUnavailable.because("the session could not be loaded")),
        _ => Ok(visitor),
    }
}
