//! `GET me`, for single-page apps. It takes the session's cookie, and no token.

use std::rc::Rc;

use serde_json::json;

use super::visitor::{Device, Visitor};
use super::{Connection, Exchange};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Head, Reply};
use crate::problem::Problem;
use crate::store::Store;

/// The user, the roles, any claims and the expiry. It does not extend the session.
pub async fn describe<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let config = &store.config;
    let route = Route::peeking();
    let exchange = Exchange::with_edge(config, request, connection, &route)?;
    let mut visitor = Visitor::load_surely(store, &exchange).await?;
    visitor.check_login(store, &exchange).await;
    let claims = visitor.claims(config);
    let session = visitor.session;
    let identity = session.as_ref().map(|session| &session.identity);
    let roles = identity.iter().flat_map(|identity| &identity.roles).filter(|role| config.context.shows_role(role));
    let mut description = json!({
        "authenticated": identity.is_some_and(|identity| identity.logged_in),
        "user": identity.and_then(|identity| identity.user.as_ref()),
        "roles": roles.collect::<Vec<_>>(),
        "expires": session.as_ref().and_then(|session| session.expires(&config.session)),
    });
    if config.session.device_binding {
        description["bound"] = (session.is_some() && visitor.device == Device::Proven).into();
    }
    if let Some(claims) = claims {
        description["claims"] = claims.into();
    }
    Ok(message::json(&description))
}
