//! `GET session`: an origin reads the session that its context's `link` is for, as far as its route may.

use http::StatusCode;

use super::{access, sessions};
use crate::host::Host;
use crate::message::{self, Head, Reply};
use crate::problem::Problem;
use crate::proxy::link;
use crate::session::attribute;
use crate::store::Store;

pub async fn show<H: Host>(store: &Store<H>, request: &Head) -> Result<Reply, Problem> {
    let config = &store.config;
    let (session, route) = link::follow(store, access::bearer(request).unwrap_or_default()).await?;
    let mut summary = sessions::summary(store, &session);
    summary["roles"] = session.identity.roles.iter().filter(|role| config.context.shows_role(role)).cloned().collect();
    let mut fields = session.fields().clone();
    fields.retain(|field, _| attribute::data_name(field).is_none_or(|name| config.shows(route, name)));
    let text = attribute::describe(&summary, &fields, &session.id, config.store.encoding);
    Ok(message::reply(StatusCode::OK, "application/json", text))
}
