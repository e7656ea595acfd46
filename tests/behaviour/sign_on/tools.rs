//! A provider's route believes only that provider, and the tool behind it can't open other tools.

use edge_support::{Provider, Request, now};
use serde_json::json;

use super::{begin, logged_in, setup, start};

#[test]
fn an_origins_login_counts_only_where_other_logins_says_so() {
    let provider = Provider::start();
    let mixed = "[[route]]\nprefix = '/mixed'\nlogin_provider = 'corp'\nother_logins = true";
    let rig = setup(&provider, mixed, "allow = { groups = 'staff' }").start();
    let mut customer = rig.logged_in("ann");
    customer.get("/tool").problem(401, "login-required");
    customer.get("/mixed").ok();
    assert!(begin(&mut customer, "/tool").starts_with(&provider.issuer));

    // An origin that logs the same name in again does not keep the provider's word for roles of its own.
    let mut staff = logged_in(&provider, &rig, json!({"sub": "ann", "groups": ["staff"]}));
    staff.get("/tool").ok();
    staff.update(json!({"login": {"user": "ann", "roles": ["sre"]}}));
    staff.get("/tool").problem(401, "login-required");
}

#[test]
fn a_tool_may_not_log_in_revoke_or_prolong_unless_allow_names_that() {
    let provider = Provider::start();
    let routes = "[[route]]\nprefix = '/tool/static'\nrequire = 'none'\nforward_cookie = false\n\
        [[route]]\nprefix = '/trusted'\nlogin_provider = 'corp'\nallow = ['timeout']";
    let rig = setup(&provider, routes, "allow = 'anyone'").start();
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let updates = [
        json!({"login": {"user": "ann", "roles": ["sre"]}}),
        json!({"revoke": "others"}),
        json!({"remember": true}),
        json!({"timeout": 7200}),
    ];
    for update in &updates {
        for path in ["/tool", "/tool/static"] {
            let response = browser.send(Request::get(path).update(update));
            assert!(response.problem(502, "bad-update").contains("allow"), "{update}");
            assert_eq!(response.session_cookie(), None);
        }
    }
    browser.send(Request::get("/tool").update(json!({"set": {"a": 1}}))).ok();
    browser.send(Request::get("/trusted").update(&updates[3])).ok();
    assert_eq!((browser.member("roles"), browser.data()), (json!([]), json!({"a": 1})));
}

#[test]
fn a_tool_neither_gets_nor_sets_the_cookie_and_one_log_line_names_the_setting() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    browser.cookies.insert("theme".into(), "dark".into());
    for _ in 0..3 {
        let response = browser.send(Request::get("/tool").answer("Set-Cookie", "SESSION=own; Path=/")).ok();
        assert_eq!((response.seen().header("cookie"), response.header("set-cookie")), (Some("theme=dark"), None));
    }
    rig.edge.process.await_output("forward_cookie = true");
    assert_eq!(rig.edge.process.log().matches("session-cookie-dropped").count(), 1);
}

#[test]
fn spring_gets_no_id_but_the_one_whose_login_was_checked() {
    let (provider, rig) = start();
    let unchecked = logged_in(&provider, &rig, json!({"sub": "ann"})).cookies["SESSION"].clone();
    let checked = rig.browser_with(json!({"set": {"a": 1}})).cookies["SESSION"].clone();
    let cookies = format!("SESSION={checked}; a=1; SESSION={unchecked}; b=2, SESSION={unchecked}");
    let seen = Request::get("/").header("cookie", cookies).send(rig.edge.port).ok().seen();
    assert_eq!(seen.header("cookie"), Some(&*format!("SESSION={checked}; a=1")));
}

#[test]
fn authenticated_at_is_when_the_password_was_entered_and_no_lifetime_counts_from_it() {
    let provider = Provider::start();
    let rig = setup(&provider, "session.max_lifetime = '8h'", "allow = 'anyone'").start();
    let a_month_ago = now() / 1000 - 30 * 86_400;
    let context =
        logged_in(&provider, &rig, json!({"sub": "ann", "auth_time": a_month_ago})).context_at("/tool").unwrap();
    assert_eq!(context["authenticated_at"], a_month_ago * 1000);
    assert!(context["expires"].as_i64() > Some(now()));
}
