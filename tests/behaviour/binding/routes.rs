//! Routes with `require_bound`, and logins at a provider.

use edge_session::session::binding::Binding;
use edge_support::{Device, GATEWAY_TOKEN, Provider, Request, gateway_question};
use serde_json::json;

use super::{BINDING, MINUTE, binding, bound, page, setup};
use crate::encoding;

#[test]
fn require_bound_takes_only_bound_logins_and_tells_others_why() {
    let rig = setup("").variable("gateway_token", GATEWAY_TOKEN).start();
    rig.browser().get("/bound").problem(401, "login-required");

    let mut unbound = rig.logged_in("fay");
    let mut offer: Binding = binding(&rig, &unbound);
    offer.offered_at -= MINUTE;
    rig.put(&unbound.id(), BINDING, &encoding(&rig).string(&json!(offer).to_string()));
    unbound.get("/bound").problem(403, "binding-required");
    let refusal = unbound.send(page("/bound"));
    for words in ["tied to your device", "href=\"/login?next=%2Fbound\">Log in again"] {
        assert!(refusal.status == 403 && refusal.body.contains(words), "{refusal:?}");
    }
    let check = || gateway_question("nginx", GATEWAY_TOKEN, "GET", "/bound");
    assert_eq!(unbound.send(check()).status, 403);
    assert_eq!(bound(&rig, "olga").0.send(check()).ok().context().unwrap()["bound"], true);

    let login = unbound.log_in("fay");
    Device::bind(&mut unbound, &login);
    unbound.get("/bound").ok();
}

#[test]
fn the_first_page_waits_for_the_registration_and_not_for_ever() {
    let rig = setup("").start();
    let mut browser = rig.browser();
    let login = browser.log_in("olga");
    // The wait counts from the offer, which a slow machine must not outlast.
    let mut offer = binding(&rig, &browser);
    offer.offered_at = edge_support::now() + 4000;
    rig.put(&browser.id(), BINDING, &encoding(&rig).string(&json!(offer).to_string()));
    let mut first_page = browser.with_cookies(Request::get("/bound")).open(rig.edge.port).unwrap();
    browser.get("/").ok();
    Device::bind(&mut browser, &login);
    assert_eq!(first_page.message().unwrap().ok().seen().context().unwrap()["bound"], true);

    rig.logged_in("fay").get("/bound").problem(403, "binding-required");
}

#[test]
fn a_login_at_a_provider_is_bound_and_no_token_is() {
    let provider = Provider::start();
    let issuer = &provider.issuer;
    let settings = format!(
        "provider = [{{name = 'corp', issuer = '{issuer}', client_id = 'edge', allow = 'anyone'}}]\n\
        bearer = [{{name = 'ci', issuer = '{issuer}', audiences = 'api', allow = 'anyone'}}]\n\
        [[route]]\nprefix = '/'\nforward_cookie = true\n\
        [[route]]\nprefix = '/tool'\nlogin_provider = 'corp'\nrequire_bound = true\nbearer = ['ci']"
    );
    let rig = setup(&settings).variable("encryption_key", &"ab".repeat(32)).start();
    let mut browser = rig.browser();
    // The second time, the browser has lost its key.
    for _ in 0..2 {
        browser = browser.ten_minutes_later();
        let start = browser.send(page("/tool"));
        let away = browser.get(start.header("location").unwrap());
        let callback = browser.get(&provider.visit(away.header("location").unwrap(), json!({"sub": "ann"})));
        Device::bind(&mut browser, &callback).renew(&mut browser);
        assert_eq!(browser.context_at("/tool").unwrap()["bound"], true);
    }
    let token = provider.sign(json!({"sub": "job", "aud": "api"}));
    let refusal = browser.send(Request::get("/tool").header("authorization", format!("Bearer {token}")));
    assert!(refusal.problem(401, "invalid-token").contains("require_bound"));
}
