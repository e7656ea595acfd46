//! After a logout no page starts a login by itself, and the next login has the provider ask who is there.

use edge_support::{Browser, GATEWAY_TOKEN, Provider, Request, Rig, eventually, gateway_question, parameters};
use serde_json::json;

use super::{LOGOUT, assert_page, begin, form, link, location, logged_in, page, setup, start};
use crate::age;

const OWED: &[&str] = &["You are logged out", "may still be logged in", "Log out at corp"];

/// Checks the page that the next person gets, and that their login asks who they are and ends the state.
#[track_caller]
fn assert_stays_logged_out(provider: &Provider, browser: &mut Browser, words: &[&str]) {
    browser.get("/tool").problem(401, "login-required");
    browser.send(page("/tool"));
    let response = browser.send(page("/tool/a?b"));
    assert_page(&response, 401, words);
    assert!(!response.body.contains("as ann") && !response.body.contains("reference"));
    let address = location(browser.send(page(&link(&response, "Log in"))));
    assert_eq!([&parameters(&address)["prompt"], &parameters(&address)["max_age"]], ["login", "0"]);
    assert_eq!(location(browser.send(page(&provider.visit(&address, json!({"sub": "bob"}))))), "/tool/a?b");
    assert_eq!((browser.member("user"), browser.cookies.get("SESSION.out")), (json!("bob"), None));
}

fn ann(provider: &Provider, rig: &Rig) -> Browser {
    logged_in(provider, rig, json!({"sub": "ann"}))
}

/// As Spring's logout does.
fn delete_hash(rig: &Rig, browser: &Browser) {
    rig.redis.run::<()>("DEL", rig.key(&format!("sessions:{}", browser.id())));
}

#[test]
fn the_edges_logout_stays_one_also_once_the_browser_has_been_closed() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    assert_page(&browser.send(page(LOGOUT)), 200, &["Log out?", "logged in as ann"]);
    let response = browser.send(form(LOGOUT));
    let marker = response.all("set-cookie").into_iter().find(|line| line.starts_with("SESSION.out=")).unwrap();
    assert!(marker.contains("Max-Age=34560000"), "{marker}");
    browser.cookies.retain(|name, _| name == "SESSION.out");
    assert_stays_logged_out(&provider, &mut browser, &["You are logged out", "passed on"]);
}

#[test]
fn so_does_an_origins_and_its_page_leads_to_the_providers_logout() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    let logout = form("/tool/out").update(json!({"logout": true})).answer_status(302).answer("Location", "/tool/bye");
    let onward = location(browser.send(logout));
    let response = browser.send(page(&onward));
    assert_page(&response, 200, OWED);
    assert!(link(&response, "Log in").ends_with("next=/tool"));
    eventually("the token is revoked", || provider.calls("/revoke").len() == 1);
    assert_stays_logged_out(&provider, &mut browser.clone(), OWED);

    let address = location(browser.send(form(LOGOUT)));
    let onward = location(browser.send(page(&provider.visit(&address, json!({"sub": "ann"})))));
    assert!(onward.starts_with(&format!("{}/logout?", provider.issuer)) && onward.contains("id_token_hint=eyJ"));
    assert_stays_logged_out(&provider, &mut browser, &["passed on"]);
}

#[test]
fn so_does_springs_whether_or_not_the_edge_sees_it() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    browser.cookies.insert("remember-me".into(), "token".into());
    let held = browser.hold(form("/logout").answer("Set-Cookie", "SESSION=; Path=/; Max-Age=0"));
    delete_hash(&rig, &browser);
    browser.accept(held.release().ok());
    assert!(browser.cookies.contains_key("SESSION.out") && !browser.cookies.contains_key("remember-me"));
    assert_stays_logged_out(&provider, &mut browser, OWED);

    // Behind a gateway the edge sees no response, and only finds the cookie gone.
    let mut browser = ann(&provider, &rig);
    delete_hash(&rig, &browser);
    browser.cookies.remove("SESSION");
    for (site, next) in [("same-origin", "next=/tool"), ("none", "next=/tool/login?logout")] {
        let response = browser.clone().send(page("/tool/login?logout").header("sec-fetch-site", site));
        assert!(link(&response, "Log in").ends_with(next), "{site}");
    }
    assert_stays_logged_out(&provider, &mut browser, OWED);
}

#[test]
fn so_does_one_of_springs_that_leaves_the_session() {
    let provider = Provider::start();
    let rig = setup(&provider, "store.identity = 'security-context'", "allow = 'anyone'").start();
    let mut browser = ann(&provider, &rig);
    let key = rig.key(&format!("sessions:{}", browser.id()));
    rig.redis.run::<()>("HDEL", (key, "sessionAttr:SPRING_SECURITY_CONTEXT"));
    assert_stays_logged_out(&provider, &mut browser, OWED);
}

#[test]
fn a_session_that_only_ran_out_logs_in_again_with_no_question() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    age(&rig, &browser, "lastAccessedTime", 3_600_000);
    assert_eq!(parameters(&begin(&mut browser, "/tool")).get("prompt"), None);
}

#[test]
fn the_providers_logout_is_not_skipped_after_the_idle_limit_or_a_double_click() {
    let (provider, rig) = start();
    let (idle, hasty) = (ann(&provider, &rig), ann(&provider, &rig));
    age(&rig, &idle, "lastAccessedTime", 3_600_000);
    hasty.clone().send(form(LOGOUT));
    for mut browser in [idle, hasty, rig.browser()] {
        let address = location(browser.send(form(LOGOUT)));
        assert_eq!(parameters(&address)["prompt"], "none");
        let has_left = browser.clone().send(page(&provider.decline(&address, "login_required")));
        assert_eq!(location(has_left), format!("http://127.0.0.1:{}/", browser.port));

        let response = browser.send(page(&provider.visit(&address, json!({"sub": "ann"}))));
        assert_eq!(response.session_cookie(), None);
        assert!(location(response).contains("id_token_hint=eyJ"));
        assert_stays_logged_out(&provider, &mut browser, &["passed on"]);
    }
}

#[test]
fn a_provider_with_no_logout_gets_a_page_that_says_so() {
    let (provider, rig) = start();
    provider.state().lacks = vec!["end_session_endpoint"];
    let mut browser = ann(&provider, &rig);
    assert_eq!(location(browser.send(form(LOGOUT))), LOGOUT);
    assert_page(&browser.send(page(LOGOUT)), 200, &["You are logged out", "offers no logout"]);
    assert_stays_logged_out(&provider, &mut browser, &["offers no logout"]);
    assert_eq!(ann(&provider, &rig).send(Request::post(LOGOUT)).status, 204);
}

#[test]
fn a_provider_that_is_down_gets_our_page_and_its_logout_stays_owed() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    provider.state().is_down = true;
    let onward = location(browser.send(form(LOGOUT))).replace(&format!("http://127.0.0.1:{}", browser.port), "");
    assert_page(&browser.send(page(&onward)), 200, &["be reached right now", "Log out at corp"]);
    provider.state().is_down = false;
    assert_stays_logged_out(&provider, &mut browser, OWED);
}

#[test]
fn a_login_that_began_before_the_logout_does_not_undo_it() {
    let (provider, rig) = start();
    let mut browser = rig.browser();
    let [first, second] = [(); 2].map(|()| provider.visit(&begin(&mut browser, "/tool"), json!({"sub": "ann"})));
    browser.send(page(&first));
    browser.send(form(LOGOUT));
    for stale in [first, second] {
        assert_eq!((location(browser.send(page(&stale))), browser.context()), ("/tool".into(), None));
    }
    assert_stays_logged_out(&provider, &mut browser, &["You are logged out"]);
}

#[test]
fn whoever_logs_in_at_an_origin_next_is_not_told_of_a_logout_and_is_asked_who_they_are() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    browser.send(form(LOGOUT));
    browser.log_in("customer");
    assert_eq!(parameters(&begin(&mut browser, "/tool"))["prompt"], "login");
}

#[test]
fn a_form_whose_login_has_run_out_offers_the_logout_that_it_may_have_meant() {
    let (provider, rig) = start();
    let mut browser = ann(&provider, &rig);
    age(&rig, &browser, "lastAccessedTime", 3_600_000);
    assert_page(&browser.send(form("/tool/logout")), 401, &["Nothing was changed", &format!("action=\"{LOGOUT}\"")]);
}

#[test]
fn nginx_is_told_where_the_page_is() {
    let provider = Provider::start();
    let rig = setup(&provider, "", "allow = 'anyone'").variable("gateway_token", GATEWAY_TOKEN).start();
    let mut browser = ann(&provider, &rig);
    browser.send(form(LOGOUT));
    let mut ask =
        |dialect| browser.send(gateway_question(dialect, GATEWAY_TOKEN, "GET", "/tool").header("accept", "text/html"));
    assert_page(&ask("forward-auth"), 401, &["You are logged out"]);
    let answer = ask("nginx");
    assert_eq!((answer.status, location(answer)), (401, format!("{LOGOUT}?next=/tool")));
}
