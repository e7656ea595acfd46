//! Each page of a login that failed has a way on, and none leads round in a circle.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use edge_support::{Provider, parameters};
use serde_json::json;

use super::{assert_page, begin, link, location, logged_in, page, setup, start};

#[test]
fn a_refused_user_is_named_and_gets_in_with_another_account() {
    let provider = Provider::start();
    let rig = setup(&provider, "", "allow = { groups = 'staff' }").start();
    let mut browser = rig.browser();
    let private = json!({"sub": "1", "email": "<b>ann@home.example", "groups": []});
    let callback = provider.visit(&begin(&mut browser, "/tool/a?b"), private);
    let refusal = browser.send(page(&callback));
    assert_page(&refusal, 403, &["&#60;b&#62;ann@home.example may not use"]);
    assert_eq!(rig.edge.line_about(&refusal, "login-refused")["user"], "<b>ann@home.example");

    let again = location(browser.send(page(&link(&refusal, "Try this account again"))));
    let other = location(browser.send(page(&link(&refusal, "Use another account"))));
    assert_eq!((parameters(&again).get("prompt"), &*parameters(&other)["prompt"]), (None, "login"));
    let callback = provider.visit(&other, json!({"sub": "2", "groups": "staff"}));
    assert_eq!((location(browser.send(page(&callback))), browser.member("user")), ("/tool/a?b".into(), json!("2")));
}

#[test]
fn a_user_who_lacks_a_role_can_have_it_checked_again_or_choose_another_account() {
    let provider = Provider::start();
    let ops = "[[route]]\nprefix = '/ops'\nlogin_provider = 'corp'\nrequire_roles = ['sre']";
    let rig = setup(&provider, ops, "allow = 'anyone'\nroles_claim = 'roles'").start();
    for (label, prompt, user) in [("Check my access again", None, "ann"), ("Use another account", Some("login"), "bob")]
    {
        let mut browser = logged_in(&provider, &rig, json!({"sub": "ann", "roles": ["dev"]}));
        let refusal = browser.send(page("/ops/a?b"));
        assert_page(&refusal, 403, &["logged in as ann"]);
        let address = location(browser.send(page(&link(&refusal, label))));
        assert_eq!(parameters(&address).get("prompt").map(String::as_str), prompt);
        let callback = provider.visit(&address, json!({"sub": user, "roles": ["sre"]}));
        assert_eq!(location(browser.send(page(&callback))), "/ops/a?b");
        assert_eq!(browser.context_at("/ops").unwrap()["user"], user);
    }
}

#[test]
fn back_after_a_login_leads_to_the_page_that_was_asked_for() {
    let (provider, rig) = start();
    let mut browser = rig.browser();
    let address = begin(&mut browser, "/tool/a?b");
    browser.send(page(&provider.visit(&address, json!({"sub": "ann"}))));
    let id = browser.id();
    let again = provider.visit(&address, json!({"sub": "ann"}));
    assert_eq!((location(browser.send(page(&again))), browser.id()), ("/tool/a?b".into(), id));
}

#[test]
fn a_bookmark_or_a_stale_tab_starts_afresh_once_and_keeps_its_page() {
    let (provider, rig) = start();
    // The cookie that binds an attempt to its browser runs out with the attempt.
    let bookmark = begin(&mut rig.browser(), "/tool/a?b");
    let restart = |browser: &mut edge_support::Browser| {
        let login = location(browser.send(page(&provider.visit(&bookmark, json!({"sub": "ann"})))));
        provider.visit(&location(browser.send(page(&login))), json!({"sub": "ann"}))
    };
    let mut browser = rig.browser();
    let callback = restart(&mut browser);
    assert_eq!((location(browser.send(page(&callback))), browser.member("user")), ("/tool/a?b".into(), json!("ann")));

    let callback = restart(&mut rig.browser());
    let without_cookies = rig.browser().send(page(&callback));
    assert_page(&without_cookies, 400, &["Allow cookies"]);
    assert!(link(&without_cookies, "Try again").ends_with("next=/tool/a?b"));
}

#[test]
fn try_again_after_a_failure_at_the_provider_keeps_the_page() {
    let provider = Provider::start();
    let rig = setup(&provider, "", "allow = { groups = 'staff' }").start();
    let mut browser = rig.browser();
    let cancelled = provider.decline(&begin(&mut browser, "/tool/a?b"), "access_denied");
    assert_page(&browser.send(page(&cancelled)), 403, &["Try again", "Use another account"]);

    provider.state().user_info = (500, json!({}));
    let callback = provider.visit(&begin(&mut browser, "/tool/a?b"), json!({"sub": "ann"}));
    let failure = browser.send(page(&callback));
    assert_page(&failure, 503, &["not available"]);
    provider.state().user_info = (200, json!({"sub": "ann", "groups": "staff"}));
    let by_reload = location(browser.clone().send(page(&callback)));
    for login in [by_reload, link(&failure, "Try again")] {
        let mut browser = browser.clone();
        let callback = provider.visit(&location(browser.send(page(&login))), json!({"sub": "ann"}));
        assert_eq!(
            (location(browser.send(page(&callback))), browser.member("user")),
            ("/tool/a?b".into(), json!("ann"))
        );
    }
}

#[test]
fn a_state_that_the_edge_cannot_read_gets_a_page_with_a_way_on() {
    let (_provider, rig) = start();
    let callback = format!("/.edge-session/oidc/corp/callback?code=a&state={}", BASE64_URL_SAFE_NO_PAD.encode([7; 90]));
    assert_eq!(link(&rig.browser().send(page(&callback)), "Go to the home page"), "/");
}

#[test]
fn a_long_address_leads_to_a_login_by_redirects_that_a_gateway_takes() {
    let (provider, rig) = start();
    let table = [
        (format!("/tool/a?{}", "x".repeat(1400)), None),
        (format!("/tool/a?{}", "%22".repeat(490)), None),
        (format!("/tool/a?{}", "x&".repeat(3000)), Some("/tool/a")),
        (format!("/tool/{}", "x".repeat(6000)), Some("/")),
    ];
    for (target, shortened) in table {
        let (mut browser, mut address) = (rig.browser(), target.clone());
        for _ in 0..2 {
            let response = browser.send(page(&address));
            assert!(response.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() < 4000);
            address = location(response);
        }
        let callback = provider.visit(&address, json!({"sub": "ann"}));
        assert_eq!(location(browser.send(page(&callback))), shortened.unwrap_or(&target));
    }
}

#[test]
fn a_login_leaves_no_short_cookie_on_the_pages_that_vary_by_cookie() {
    let (_provider, rig) = start();
    let response = rig.browser().send(page("/.edge-session/oidc/corp/login"));
    assert!(response.header("set-cookie").unwrap().contains("Path=/.edge-session/;"), "{response:?}");
}
