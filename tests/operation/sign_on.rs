//! Logins and logouts at a provider, for the tests of what Redis does to them.

use edge_support::{Browser, Message, Provider, Request, Rig, Setup};
use serde_json::json;

const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

/// `settings` may end with routes. `/api` relays the access token.
pub fn setup(provider: &Provider, settings: &str) -> Setup {
    let tables = format!(
        "[[route]]\nprefix = '/'\nforward_cookie = true\n\
        [[route]]\nprefix = '/api'\nlogin_provider = 'corp'\nrelay_token = true\n\
        [[provider]]\nname = 'corp'\nissuer = '{}'\nclient_id = 'edge'\nallow = 'anyone'",
        provider.issuer
    );
    Setup::new(&format!("{settings}\n{tables}"))
        .variable("encryption_key", KEY)
        .variable("client_secrets", "corp=s3cret")
}

pub fn logged_in(provider: &Provider, rig: &Rig, user: &str) -> Browser {
    let mut browser = rig.browser();
    let address = browser.get("/.edge-session/oidc/corp/login").header("location").unwrap().to_owned();
    browser.get(&provider.visit(&address, json!({"sub": user, "sid": format!("{user}'s")})));
    assert!(browser.member("user").is_string());
    browser
}

/// The provider's word that the user has logged out there.
pub fn log_out(provider: &Provider, rig: &Rig, user: &str) -> Message {
    let events = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    let token = provider.sign(json!({"jti": user, "sid": format!("{user}'s"), "events": events}));
    Request::post("/.edge-session/oidc/corp/backchannel-logout")
        .body(format!("logout_token={token}"))
        .send(rig.edge.port)
}
