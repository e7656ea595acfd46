//! A login is checked again with its provider. By default that is due after 7.5 minutes and overdue after 10.

use edge_session::codec::security;
use edge_support::{Browser, Mode, Provider, Request, Rig, Setup, in_parallel, layouts, now, parameters};
use serde_json::{Value, json};

use super::{
    LOGOUT, MINUTE, REFRESH, after_recheck, age_grant, assert_page, await_rechecks, bearer, begin, edit_grant,
    forget_provider, form, grant, location, logged_in, page, setup,
};
use crate::{encoding, status};

const RULES: &str = "roles_claim = 'roles'\nallow = { groups = 'staff' }";
const OPS: &str = "[[route]]\nprefix = '/ops'\nlogin_provider = 'corp'\nrequire_roles = ['sre']";
const MAX_UNCHECKED: i64 = 12 * 60 * MINUTE;

fn staff(roles: &[&str]) -> Value {
    json!({"sub": "ann", "groups": ["staff"], "roles": roles})
}

fn start() -> (Provider, Rig) {
    let provider = Provider::start();
    let rig = setup(&provider, OPS, RULES).start();
    (provider, rig)
}

/// Has the login rechecked, however slow the machine is, and gives its roles. None if it is over.
fn roles_after_recheck(rig: &Rig, browser: &Browser) -> Option<Value> {
    let response = after_recheck(rig, browser);
    (response.status != 401).then(|| response.ok().seen().context().unwrap()["roles"].take())
}

#[test]
fn a_lost_role_costs_its_tool_alone_and_a_lost_group_the_login() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
    let (id, handle) = (browser.id(), browser.handle());
    provider.state().refreshed_claims = Some(staff(&["dev"]));
    age_grant(&rig, &browser, 7 * MINUTE);
    browser.get("/ops").ok();
    assert_eq!(provider.calls(REFRESH).len(), 0);

    assert_eq!(roles_after_recheck(&rig, &browser), Some(json!(["dev"])));
    browser.get("/ops").problem(403, "role-required");
    provider.state().refreshed_claims = Some(staff(&["dev", "sre"]));
    assert_eq!(roles_after_recheck(&rig, &browser), Some(json!(["dev", "sre"])));
    browser.get("/ops").ok();
    assert_eq!((browser.id(), provider.calls("/userinfo").len()), (id, 0));

    provider.state().refreshed_claims = Some(json!({"sub": "ann", "groups": ["alumni"], "roles": ["sre"]}));
    assert_eq!(roles_after_recheck(&rig, &browser), None);
    rig.await_ending(&handle);
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/revoked"]);
}

#[test]
fn the_roles_change_in_springs_context_and_only_as_a_set_and_the_name_never() {
    let provider = Provider::start();
    let rules = format!("user_claim = 'name'\n{RULES}");
    let claims = |name, roles| json!({"sub": "1", "name": name, "groups": "staff", "roles": roles});
    let setup = setup(&provider, "store.identity = 'security-context'", &rules);
    // Spring can't read a security context in plain JSON.
    for (layout, typed) in layouts().iter().zip(["jdk", "json-typed"].into_iter().cycle()) {
        let rig = &setup.clone().form(layout, typed).start();
        let browser = logged_in(&provider, rig, claims("ann", ["a", "b"]));
        let springs = || rig.hash(&browser.id()).remove("sessionAttr:SPRING_SECURITY_CONTEXT").unwrap();
        let before = springs();
        provider.state().refreshed_claims = Some(claims("renamed", ["b", "a"]));
        assert_eq!((roles_after_recheck(rig, &browser), springs()), (Some(json!(["a", "b"])), before));

        provider.state().refreshed_claims = Some(claims("renamed", ["b", "c"]));
        assert_eq!(roles_after_recheck(rig, &browser), Some(json!(["b", "c"])));
        assert_eq!(springs(), security::write(encoding(rig), "ann", &["b".into(), "c".into()]));
        assert_eq!(rig.admin("GET", "users/ann/sessions")["sessions"][0]["roles"], json!(["b", "c"]));
    }
}

#[test]
fn a_claim_that_no_new_id_token_has_is_asked_of_userinfo_and_else_is_gone() {
    let (provider, rig) = start();
    let without_roles = json!({"sub": "ann", "groups": ["staff"]});
    // The refresh's ID token, userinfo's answer, and the roles afterwards.
    let table = [
        (None, (200, staff(&["new"])), Some(json!(["new"]))),
        (Some(without_roles.clone()), (200, json!({"sub": "ann", "roles": ["new"]})), Some(json!(["new"]))),
        (Some(without_roles.clone()), (200, json!({"sub": "ann"})), Some(json!([]))),
        (Some(without_roles.clone()), (401, json!({})), Some(json!([]))),
        (Some(without_roles.clone()), (403, json!({})), Some(json!([]))),
        (Some(without_roles.clone()), (500, json!({})), Some(json!(["old"]))),
        (Some(without_roles), (200, json!({"sub": "bob", "roles": ["new"]})), Some(json!(["old"]))),
        (None, (200, json!({"sub": "ann", "roles": ["new"]})), None),
        (None, (401, json!({})), None),
        (Some(json!({"sub": "bob", "groups": "staff", "roles": "old"})), (401, json!({})), None),
    ];
    for (id_token, user_info, expected) in table {
        let browser = logged_in(&provider, &rig, staff(&["old"]));
        provider.state().refreshed_claims = id_token.clone();
        provider.state().user_info = user_info.clone();
        assert_eq!(roles_after_recheck(&rig, &browser), expected, "{id_token:?} {user_info:?}");
    }
}

#[test]
fn only_an_error_about_the_grant_ends_the_login_and_no_other_confirms_it() {
    let (provider, rig) = start();
    let table = [
        ((400, "invalid_grant"), true),
        ((400, "invalid_request"), true),
        ((400, "interaction_required"), true),
        ((403, "access_denied"), true),
        ((401, "invalid_client"), false),
        ((401, "unauthorized_client"), false),
        ((403, "Blocked by the firewall"), false),
        ((429, "too_many_requests"), false),
        ((500, "invalid_grant"), false),
        ((200, "no_token"), false),
    ];
    for (error, ends) in table {
        provider.state().token_error = None;
        let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
        provider.state().token_error = Some(error);
        assert_eq!(roles_after_recheck(&rig, &browser), (!ends).then(|| json!(["sre"])), "{error:?}");
        if ends {
            assert_eq!(parameters(&begin(&mut browser, "/api")).get("prompt"), None, "an ordinary new login");
        } else {
            assert!(grant(&rig, &browser)["confirmed_at"].as_i64() < Some(now() - 10 * MINUTE), "{error:?}");
        }
    }
}

#[test]
fn the_first_request_after_a_pause_waits_and_one_of_a_user_at_work_does_not() {
    let (provider, rig) = start();
    let browser = logged_in(&provider, &rig, staff(&["sre"]));
    provider.state().refreshed_claims = Some(staff(&["sre", "dev"]));
    age_grant(&rig, &browser, 8 * MINUTE);
    let token_call = provider.hold_tokens();
    let held = browser.hold(Request::get("/ops"));
    let release = token_call();
    assert_eq!(held.origin.request.context().unwrap()["roles"], json!(["sre"]));
    let mut client = held.let_go();
    browser.clone().get("/ops").ok();
    if Mode::current().is_native() {
        client.message().unwrap().ok();
        drop(release);
        await_rechecks(&rig);
    } else {
        // A host may stop the instance with its response, so by then the new tokens are stored.
        drop(release);
        client.message().unwrap().ok();
    }
    assert_eq!((bearer(&browser), browser.member("roles")), ("access-s3cret-2".into(), json!(["sre", "dev"])));

    // The wait is short, so a busy machine may need more than one try.
    let is_refused_at_once = || {
        let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
        provider.state().refreshed_claims = Some(staff(&[]));
        age_grant(&rig, &browser, 11 * MINUTE);
        browser.get("/ops").status == 403
    };
    assert!((0..5).any(|_| is_refused_at_once()));
}

#[test]
fn a_request_does_not_wait_long_for_a_provider_that_hangs() {
    let (provider, rig) = start();
    let browser = logged_in(&provider, &rig, staff(&["sre"]));
    provider.state().refreshed_claims = Some(staff(&[]));
    age_grant(&rig, &browser, 11 * MINUTE);
    let token_call = provider.hold_tokens();
    let held = browser.hold(Request::get("/ops"));
    let release = token_call();
    browser.clone().get("/ops").ok();
    drop(release);
    held.release().ok();
    await_rechecks(&rig);
    browser.clone().get("/ops").problem(403, "role-required");
}

#[test]
fn many_requests_on_two_replicas_recheck_once() {
    let (provider, rig) = start();
    let other = rig.another_edge();
    provider.state().refreshed_claims = Some(staff(&["sre"]));
    provider.state().user_info = (200, staff(&["sre"]));
    for question in [REFRESH, "/userinfo"] {
        let browser = logged_in(&provider, &rig, staff(&["sre"]));
        for (round, minutes) in [(1, 8), (2, 11)] {
            age_grant(&rig, &browser, minutes * MINUTE);
            in_parallel(20, |index| {
                Browser { port: [rig.edge.port, other.port][index % 2], ..browser.clone() }.get("/ops").ok()
            });
            await_rechecks(&rig);
            assert_eq!(provider.calls(question).len(), round, "{question}");
        }
        provider.state().lacks = vec!["refresh_token"];
    }
}

#[test]
fn an_outage_logs_nobody_out_before_max_unchecked_and_then_spring_gets_no_cookie() {
    let provider = Provider::start();
    let open = "[[route]]\nprefix = '/open'\nforward_cookie = false";
    let rig = setup(&provider, open, RULES).start();
    let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
    provider.state().token_error = Some((503, "temporarily_unavailable"));
    age_grant(&rig, &browser, MAX_UNCHECKED - 10 * MINUTE);
    browser.get("/tool").ok();
    await_rechecks(&rig);
    edit_grant(&rig, &browser, |grant| grant["failed_at"] = (now() + MINUTE).into());
    browser.get("/tool").ok();
    assert_eq!(provider.calls(REFRESH).len(), 1, "the next try comes after a pause");

    age_grant(&rig, &browser, 11 * MINUTE);
    for path in ["/tool", "/"] {
        assert!(browser.get(path).problem(401, "login-required").contains("max_unchecked"));
        assert!(location(browser.send(page(path))).starts_with("/.edge-session/oidc/corp/login"));
    }
    assert_eq!((browser.context_at("/open"), &browser.get("/.edge-session/me").json()["user"]), (None, &json!(null)));

    provider.state().token_error = None;
    provider.state().refreshed_claims = Some(staff(&["dev"]));
    assert_eq!(roles_after_recheck(&rig, &browser), Some(json!(["dev"])));

    provider.state().is_down = true;
    age_grant(&rig, &browser, MAX_UNCHECKED);
    let old_tab = browser.clone();
    assert_eq!((browser.send(form(LOGOUT)).status, status(&old_tab)), (303, "unknown".into()));
}

#[test]
fn a_login_whose_provider_has_left_the_settings_does_not_count() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
    let id = browser.id();
    let later = Setup::new("").on(&rig.redis).namespace(&rig.namespace).without_reaper().start();
    browser.port = later.edge.port;
    assert_eq!(status(&browser), "unknown");
    let interval = rig.hash(&id).get("maxInactiveInterval").map(|bytes| encoding(&rig).read_integer(bytes).unwrap());
    assert!(interval.is_none_or(|seconds| seconds == 0), "Spring would find it");
}

#[test]
fn with_no_refresh_token_userinfo_is_asked_while_the_access_token_lives() {
    let (provider, rig) = start();
    provider.state().lacks = vec!["refresh_token"];
    let table = [
        ((200, staff(&["new"])), Some(json!(["new"]))),
        ((503, json!({})), Some(json!(["old"]))),
        ((200, json!({"sub": "ann", "groups": "alumni", "roles": "old"})), None),
        ((401, json!({})), None),
    ];
    for (user_info, expected) in table {
        let browser = logged_in(&provider, &rig, staff(&["old"]));
        provider.state().user_info = user_info.clone();
        assert_eq!(roles_after_recheck(&rig, &browser), expected, "{user_info:?}");
    }
}

#[test]
fn after_that_the_next_page_goes_through_the_provider_and_no_script_or_form_does() {
    let (provider, rig) = start();
    provider.state().lacks = vec!["refresh_token"];
    let sent_to_provider = || {
        let mut browser = logged_in(&provider, &rig, staff(&["old"]));
        age_grant(&rig, &browser, 61 * MINUTE);
        for request in [Request::get("/tool"), form("/tool"), page("/tool").header("sec-fetch-dest", "iframe")] {
            browser.send(request).ok();
        }
        let address = begin(&mut browser, "/tool/a?b");
        assert_eq!(parameters(&address)["prompt"], "none");
        (browser, address)
    };
    let (mut browser, address) = sent_to_provider();
    let id = browser.id();
    assert_eq!(location(browser.send(page(&provider.visit(&address, staff(&["new"]))))), "/tool/a?b");
    assert_eq!(
        (&browser.send(page("/tool")).ok().seen().context().unwrap()["roles"], browser.id()),
        (&json!(["new"]), id)
    );

    let (mut browser, address) = sent_to_provider();
    assert_eq!(location(browser.send(page(&provider.decline(&address, "temporarily_unavailable")))), "/tool/a?b");
    edit_grant(&rig, &browser, |grant| grant["failed_at"] = (grant["failed_at"].as_i64().unwrap() + MINUTE).into());
    browser.send(page("/tool")).ok();

    let others =
        [json!({"sub": "bob", "groups": "staff", "roles": "r"}), json!({"sub": "ann", "groups": "x", "roles": "r"})];
    for claims in [None].into_iter().chain(others.map(Some)) {
        let (mut browser, address) = sent_to_provider();
        let callback =
            claims.map_or(provider.decline(&address, "login_required"), |claims| provider.visit(&address, claims));
        assert_eq!((location(browser.send(page(&callback))), status(&browser)), ("/tool/a?b".into(), "unknown".into()));
    }
}

#[test]
fn no_page_is_sent_to_a_provider_that_is_down() {
    let (provider, rig) = start();
    provider.state().lacks = vec!["refresh_token"];
    let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
    provider.state().is_down = true;
    forget_provider(&rig);
    age_grant(&rig, &browser, 61 * MINUTE);
    browser.send(page("/tool")).ok();

    age_grant(&rig, &browser, MAX_UNCHECKED);
    let login = location(browser.send(page("/tool")));
    assert_page(&browser.send(page(&login)), 503, &["not available", "Log out"]);
}

#[test]
fn roles_that_only_an_id_token_has_are_gone_until_a_page_fetches_one() {
    let (provider, rig) = start();
    provider.state().lacks = vec!["refresh_token"];
    let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
    provider.state().user_info = (200, json!({"sub": "ann", "groups": "staff"}));
    assert_eq!(roles_after_recheck(&rig, &browser), Some(json!([])));
    let callback = provider.visit(&begin(&mut browser, "/ops"), staff(&["sre"]));
    assert_eq!(location(browser.send(page(&callback))), "/ops");
    browser.send(page("/ops")).ok();
}

/// Leaves the members that the last release stored.
fn store_as_last_release(rig: &Rig, browser: &Browser) {
    let members = ["provider", "user", "subject", "refresh_at", "expires", "sealed"];
    edit_grant(rig, browser, |grant| grant.as_object_mut().unwrap().retain(|name, _| members.contains(&&**name)));
}

#[test]
fn a_login_of_the_last_release_counts_and_is_rechecked_at_its_next_use() {
    let (provider, rig) = start();
    let [mut first, mut second] = [(); 2].map(|()| logged_in(&provider, &rig, staff(&["sre"])));
    provider.state().refreshed_claims = Some(staff(&["dev"]));
    store_as_last_release(&rig, &first);
    first.get("/tool").ok();
    await_rechecks(&rig);
    assert_eq!((first.member("roles"), provider.calls(REFRESH).len()), (json!(["dev"]), 1));

    provider.state().is_down = true;
    store_as_last_release(&rig, &second);
    second.get("/ops").ok();
    age_grant(&rig, &second, MAX_UNCHECKED);
    second.get("/ops").problem(401, "login-required");
}

#[test]
fn one_that_only_scripts_use_and_that_has_no_token_left_lapses_too() {
    let (provider, rig) = start();
    provider.state().lacks = vec!["refresh_token"];
    let mut browser = logged_in(&provider, &rig, staff(&["sre"]));
    age_grant(&rig, &browser, 61 * MINUTE);
    store_as_last_release(&rig, &browser);
    browser.get("/ops").ok();
    age_grant(&rig, &browser, MAX_UNCHECKED);
    browser.get("/ops").problem(401, "login-required");
}
