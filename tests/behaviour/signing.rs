//! Which requests have their context signed. tests/outside has PyJWT check the signatures.

use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use edge_support::{Message, Setup};
use serde_json::{Value, json};

fn claims(seen: &Message) -> Value {
    let payload = seen.header("edge-session").unwrap().split('.').nth(1).unwrap();
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap()).unwrap()
}

#[test]
fn every_request_is_signed_unless_its_route_says_otherwise() {
    let key = Command::new("openssl").args(["ecparam", "-name", "prime256v1", "-genkey"]).output().unwrap().stdout;
    let routes = "route = [{prefix = '/plain', sign = false}, {prefix = '/off', session = 'off'}]";
    let rig = Setup::new(routes).variable("signing_key", str::from_utf8(&key).unwrap()).start();
    let (mut user, mut stranger) = (rig.logged_in("ann"), rig.browser());
    assert_eq!(claims(&user.get("/").seen())["user"], "ann");
    for (seen, status) in [(stranger.get("/").seen(), Some("none")), (user.get("/off").seen(), None)] {
        let claims = claims(&seen);
        let shown = ["handle", "user", "roles", "data", "iss"].map(|name| claims[name].clone());
        assert_eq!(json!(shown), json!([null, null, [], {}, "edge-session"]));
        assert_eq!(seen.header("edge-session-status"), status);
    }
    assert_eq!(user.context_at("/plain").unwrap()["user"], "ann");
    assert_eq!(stranger.get("/plain").seen().header("edge-session"), None);
}
