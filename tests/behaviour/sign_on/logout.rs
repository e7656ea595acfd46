//! Logouts that begin here, and those that begin at the provider.

use std::sync::Arc;

use edge_support::{Browser, Message, Mode, Provider, Redis, Request, Rig, each_layout, eventually, now, parameters};
use serde_json::{Value, json};

use super::{LOGOUT, begin, location, logged_in, setup, start};

fn logout_claims(jti: &str, whom: Value) -> Value {
    let mut claims = json!({"jti": jti, "events": {"http://schemas.openid.net/event/backchannel-logout": {}}});
    claims.as_object_mut().unwrap().extend(whom.as_object().unwrap().clone());
    claims
}

fn tell(rig: &Rig, token: &str) -> Message {
    Request::post("/.edge-session/oidc/corp/backchannel-logout")
        .body(format!("logout_token={token}"))
        .send(rig.edge.port)
}

#[test]
fn a_logout_ends_the_session_then_revokes_the_token_and_visits_the_provider() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let before = browser.clone();
    browser.send(Request::post(LOGOUT).header("sec-fetch-site", "cross-site")).problem(403, "cross-site");
    let onward = location(
        browser.send(Request::post(LOGOUT).header("sec-fetch-mode", "navigate").header("accept", "text/html")),
    );
    assert!(onward.starts_with(&format!("{}/logout?", provider.issuer)) && onward.contains("id_token_hint=eyJ"));
    assert_eq!(parameters(&onward)["post_logout_redirect_uri"], format!("http://127.0.0.1:{}/", browser.port));
    assert_eq!(
        (before.context(), &*parameters(&provider.calls("/revoke")[0].body)["token"]),
        (None, "refresh-s3cret-1")
    );

    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let for_script = browser.clone().send(Request::post(LOGOUT)).ok().json();
    assert!(parameters(for_script["logout_url"].as_str().unwrap())["id_token_hint"].starts_with("eyJ"));
    assert_eq!(browser.context(), None);

    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    provider.state().is_down = true;
    let for_script = browser.clone().send(Request::post(LOGOUT)).ok().json();
    assert_eq!(for_script["logout_url"], format!("http://127.0.0.1:{}{LOGOUT}?unreachable", browser.port));
    assert_eq!(browser.context(), None);
}

#[test]
fn the_providers_logout_ends_its_sid_or_its_sub_and_no_others() {
    let provider = Provider::start();
    each_layout(setup(&provider, "", "allow = 'anyone'"), |rig| {
        let logins = [("ann", "1"), ("ann", "2"), ("ann", "3"), ("bob", "4")];
        let mut browsers = logins.map(|(sub, sid)| logged_in(&provider, rig, json!({"sub": sub, "sid": sid}))).to_vec();
        browsers.push(rig.logged_in("ann"));
        browsers[0].update(json!({"rotate": true}));
        let handle = browsers[0].handle();
        let live_after = |jti, whom| {
            let answer = tell(rig, &provider.sign(logout_claims(jti, whom))).ok();
            assert!(answer.header("cache-control").unwrap().contains("no-store"));
            browsers.iter().map(|browser: &Browser| browser.context().is_some()).collect::<Vec<_>>()
        };
        assert_eq!(live_after("a", json!({"sid": "5"})), [true; 5]);
        assert_eq!(live_after("b", json!({"sub": "ann", "sid": "1"})), [false, true, true, true, true]);
        assert_eq!(live_after("c", json!({"sub": "ann"})), [false, false, false, true, true]);
        assert_eq!(live_after("d", json!({"sid": "4"})), [false, false, false, false, true]);
        assert_eq!(rig.await_ending(&handle)["reason"], "revoked");
    });
}

#[test]
fn a_forged_replayed_expired_or_misaddressed_logout_changes_nothing() {
    let (provider, rig) = start();
    let claims = logout_claims("a", json!({"sub": "ann"}));
    let used = provider.sign(logout_claims("used", json!({"sub": "ann"})));
    tell(&rig, &used).ok();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));

    let wrong = [
        ("iss", json!("https://else.example")),
        ("aud", json!("other")),
        ("exp", json!(now() / 1000 - 120)),
        ("iat", json!(now() / 1000 - 3600)),
        ("events", json!(null)),
        ("nonce", json!("n")),
        ("jti", json!(null)),
        ("sub", json!(null)),
    ];
    let mut tokens =
        vec![used, provider.sign_with(1, claims.clone()), String::new(), "a.b.c".into(), "x".repeat(40_000)];
    tokens.extend(wrong.map(|(name, value)| {
        let mut claims = claims.clone();
        claims[name] = value;
        provider.sign(claims)
    }));
    tokens.iter().for_each(|token| _ = tell(&rig, token).problem(400, "bad-request"));
    assert_eq!(browser.member("user"), "ann");
    tell(&rig, &provider.sign(claims)).ok();
    assert_eq!(browser.context(), None);
}

#[test]
fn the_providers_logout_reaches_a_login_that_is_being_made() {
    let (provider, rig) = start();
    let mut browser = rig.browser();
    let callback = provider.visit(&begin(&mut browser, "/tool"), json!({"sub": "ann", "sid": "1"}));
    let held = provider.hold_tokens();
    let mut client = browser.with_cookies(Request::get(&callback)).open(browser.port).unwrap();
    let release = held();
    tell(&rig, &provider.sign(logout_claims("a", json!({"sid": "1"})))).ok();
    drop(release);
    client.message().unwrap().problem(403, "login-refused");
    assert_eq!(rig.admin("GET", "users/ann/sessions")["sessions"], json!([]));
}

#[test]
fn the_providers_logout_outlasts_a_stall_of_redis() {
    let (provider, redis) = (Provider::start(), Arc::new(Redis::single("")));
    let rig = setup(&provider, "store.timeout = '2s'", "allow = 'anyone'").on(&redis).without_reaper().start();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let form = format!("logout_token={}", provider.sign(logout_claims("a", json!({"sub": "ann"}))));

    redis.node().signal("STOP");
    let call = Request::post("/.edge-session/oidc/corp/backchannel-logout").body(form).open(rig.edge.port).unwrap();
    // Each of these waits as long as one try of the logout does.
    for _ in 0..2 {
        browser.clone().get("/tool").problem(503, "store-unavailable");
    }
    // The provider gives up. Spin may stop an instance whose client has left.
    let _waiting = if Mode::current().is_native() {
        drop(call);
        None
    } else {
        Some(call)
    };
    redis.node().signal("CONT");
    eventually("the session has ended", || browser.clone().get("/tool").status == 401);
}
