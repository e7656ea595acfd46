//! `max_auth_age`: a route that asks for a fresh login.

use edge_support::{Browser, Message, Provider, Request, Rig, now, parameters};
use serde_json::{Value, json};

use super::{
    LOGOUT, MINUTE, after_recheck, assert_page, begin, edit_grant, form, link, location, logged_in, page, setup,
};

const PAY: &str = "[[route]]\nprefix = '/pay'\nlogin_provider = 'corp'\nmax_auth_age = '5m'\nother_logins = true";

fn start() -> (Provider, Rig) {
    let provider = Provider::start();
    let rig = setup(&provider, PAY, "allow = 'anyone'").start();
    (provider, rig)
}

fn proved(minutes_ago: i64) -> Value {
    json!({"sub": "ann", "auth_time": (now() - minutes_ago * MINUTE) / 1000})
}

/// Follows redirects from `/pay` as a browser does, and counts the visits to the provider.
fn follow(browser: &mut Browser, provider: &Provider, visit: impl Fn(&str) -> String) -> (Message, usize) {
    let mut address = "/pay".to_owned();
    let mut visits = 0;
    for _ in 0..12 {
        if address.starts_with(&provider.issuer) {
            visits += 1;
            address = visit(&address);
        }
        let response = browser.send(page(&address));
        match response.header("location") {
            Some(next) => address = next.to_owned(),
            None => return (response, visits),
        }
    }
    panic!("the browser goes round in circles");
}

#[test]
fn an_older_login_is_made_again_and_a_form_has_five_more_minutes() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, proved(4));
    browser.send(page("/pay")).ok();

    edit_grant(&rig, &browser, |grant| grant["auth_time"] = (now() - 6 * MINUTE).into());
    browser.get("/pay").problem(401, "fresh-login-required");
    browser.send(form("/pay")).ok();
    browser.get("/tool").ok();

    edit_grant(&rig, &browser, |grant| grant["auth_time"] = (now() - 11 * MINUTE).into());
    browser.send(Request::post("/pay")).problem(401, "fresh-login-required");
    let refused = browser.send(form("/pay"));
    assert_page(&refused, 401, &["log in again", "Nothing was changed"]);
    assert!(link(&refused, "Log in again").contains("max_age=300"));

    let (address, old_id) = (begin(&mut browser, "/pay/a?b"), browser.id());
    assert_eq!((&*parameters(&address)["prompt"], &*parameters(&address)["max_age"]), ("login", "300"));
    assert_eq!(location(browser.send(page(&provider.visit(&address, proved(0))))), "/pay/a?b");
    browser.send(page("/pay/a?b")).ok();
    assert_ne!(browser.id(), old_id);
}

#[test]
fn only_the_auth_time_of_a_login_at_the_provider_counts() {
    let (provider, rig) = start();
    rig.logged_in("bob").get("/pay").problem(401, "fresh-login-required");
    for claims in [json!({"sub": "ann"}), proved(60)] {
        let mut browser = logged_in(&provider, &rig, claims);
        browser.get("/pay").problem(401, "fresh-login-required");
        // This provider moves it with each refresh.
        provider.state().refreshed_claims = Some(json!({"sub": "ann", "auth_time": now() / 1000 + 1}));
        after_recheck(&rig, &browser).ok();
        browser.get("/pay").problem(401, "fresh-login-required");
    }
}

#[test]
fn a_provider_that_ignores_or_refuses_the_request_gives_a_page_and_no_loop() {
    let (provider, rig) = start();
    for (claims, cause) in [(proved(6), "ignored the request"), (json!({"sub": "ann"}), "needs the claim auth_time")] {
        for mut browser in [rig.browser(), logged_in(&provider, &rig, claims.clone())] {
            let (response, visits) = follow(&mut browser, &provider, |address| provider.visit(address, claims.clone()));
            assert_page(&response, 403, &["could not be confirmed", "Log out"]);
            assert_eq!((visits, browser.get("/tool").status, browser.get("/pay").status), (1, 200, 401));
        }
        rig.edge.process.await_output(cause);
    }
    let mut browser = logged_in(&provider, &rig, proved(6));
    let (response, visits) = follow(&mut browser, &provider, |address| provider.decline(address, "invalid_request"));
    assert_eq!((response.status, visits), (403, 2));
    let wrong = json!({"sub": "ann", "aud": "other"});
    let (response, visits) = follow(&mut browser, &provider, |address| provider.visit(address, wrong.clone()));
    assert_eq!((response.status, visits), (400, 2));
    let (response, visits) = follow(&mut rig.browser(), &provider, |address| provider.visit(address, proved(0)));
    assert_eq!((response.status, visits), (200, 1));
}

#[test]
fn a_provider_that_refuses_an_age_of_0_and_tells_an_auth_time_of_0_still_logs_users_in() {
    let (provider, rig) = start();
    let claims = json!({"sub": "ann", "auth_time": 0});
    let mut browser = logged_in(&provider, &rig, claims.clone());
    assert!(browser.member("authenticated_at").as_i64() > Some(now() - 5 * MINUTE));

    browser.send(form(LOGOUT));
    let first = location(browser.send(page("/.edge-session/oidc/corp/login?next=/tool")));
    assert_eq!(parameters(&first)["max_age"], "0");
    let retry = location(browser.send(page(&provider.decline(&first, "invalid_request"))));
    let second = location(browser.send(page(&retry)));
    assert_eq!((&*parameters(&second)["prompt"], parameters(&second).get("max_age")), ("login", None));
    assert_eq!(location(browser.send(page(&provider.visit(&second, claims)))), "/tool");
}
