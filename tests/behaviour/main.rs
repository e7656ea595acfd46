//! What users are promised, checked over HTTP and Redis against the native server and the built
//! components. plan.txt says in which deployments scripts/test runs each module.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod admin;
mod also_cookie;
mod bearer;
mod binding;
mod browser_routes;
mod caching;
mod clients;
mod config;
mod context;
mod cookies;
mod edits;
mod events;
mod forwarding;
mod gateways;
mod guards;
mod hosts;
mod instances;
mod layouts;
mod lifetime;
mod links;
mod logouts;
mod omissions;
mod operators;
mod origins;
mod pages;
mod races;
mod request_ids;
mod sign_on;
mod signing;
mod stored;
mod successors;
mod trust;
mod updates;
mod users;
mod vault;
mod vault_races;
mod webhooks;

use edge_session::codec::Encoding;
use edge_support::{Browser, Rig};

fn encoding(rig: &Rig) -> Encoding {
    match rig.encoding {
        "jdk" => Encoding::Jdk,
        "json" => Encoding::Json,
        _ => Encoding::JsonTyped,
    }
}

fn number(rig: &Rig, id: &str, field: &str) -> i64 {
    encoding(rig).read_integer(&rig.hash(id)[field]).unwrap()
}

/// Moves one of a session's times back, in place of waiting.
fn age(rig: &Rig, browser: &Browser, field: &str, millis: i64) {
    let id = browser.id();
    rig.put(&id, field, &encoding(rig).long(number(rig, &id, field) - millis));
}

/// Why the origin is told that there is no session.
#[track_caller]
fn status(browser: &Browser) -> String {
    let response = browser.clone().get("/").ok();
    assert_eq!((response.seen().context(), response.session_cookie()), (None, None));
    response.seen().header("edge-session-status").unwrap().to_owned()
}
