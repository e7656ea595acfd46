//! The context's `link`: a token with which an origin reads the attributes that did not fit in its header.
//!
//! It is encrypted with a key that the replicas agree on through Redis, so it needs no set-up, and a client can't make
//! one from its id. Each hour has a key of its own, which the link names.

use serde::{Deserialize, Serialize};

use crate::config::Route;
use crate::oidc::Keyring;
use crate::problem::{Kind, Problem};
use crate::redis::Driver;
use crate::session::{Handle, Session, SessionId};
use crate::store::Store;
use crate::time::{self, HOUR, MINUTE, Millis};

const VALID_FOR: Millis = 5 * MINUTE;
const PURPOSE: &str = "link";

/// The session's id and handle, the time of its login, the route's name, and when the link expires.
#[derive(Serialize, Deserialize)]
struct Link(String, String, Option<Millis>, String, Millis);

/// None if Redis gives no key, and for a copy, whose id must not lead to the session as it is now.
pub(super) async fn issue<H: Driver>(store: &Store<H>, session: &Session, route: &Route) -> Option<String> {
    if session.is_copy {
        return None;
    }
    let now = time::now();
    let hour = now / HOUR;
    let key = store.memos().key_of_hour(hour).await.inspect_err(|error| error.log()).ok()??;
    let [id, handle, route] = [session.id.reveal(), session.handle.as_str(), &route.name].map(str::to_owned);
    let link = Link(id, handle, session.authenticated_at(), route, now + VALID_FOR);
    Some(format!("{hour}.{}", Keyring::derived_from(&key).seal(PURPOSE, &link)))
}

/// The session that a link is for, as it is now, and the route that it was given to.
pub async fn follow<'a, H: Driver>(store: &'a Store<H>, link: &str) -> Result<(Session, &'a Route), Problem> {
    let refused = || Kind::Unauthorized.because("the link is wrong or has expired, or its session or login has ended");
    let (hour, sealed) = link.split_once('.').ok_or_else(refused)?;
    let key = store.memos().stored_key_of_hour(hour.parse().map_err(|_| refused())?).await?.ok_or_else(refused)?;
    let Link(id, handle, login, route, expires) =
        Keyring::derived_from(&key).open(PURPOSE, sealed).ok_or_else(refused)?;
    let route = store.config.routes.iter().find(|known| *known.name == route).ok_or_else(refused)?;
    let (Some(id), Some(handle), true) = (SessionId::parse(&id), Handle::parse(&handle), time::now() < expires) else {
        return Err(refused());
    };
    let session = store.sessions().find_known(&id, &handle).await?;
    Ok((session.filter(|session| session.authenticated_at() == login).ok_or_else(refused)?, route))
}
