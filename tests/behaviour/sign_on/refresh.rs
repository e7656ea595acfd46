//! Access tokens that run out.

use std::sync::Arc;
use std::time::Duration;

use edge_support::{Browser, Mode, Provider, Redis, Request, Rig, eventually, in_parallel, now, until};
use serde_json::json;

use super::{MINUTE, REFRESH, bearer, edit_grant, logged_in, setup, start};
use crate::status;

/// Makes a session's access token one that has run out, in place of waiting.
fn run_out(rig: &Rig, browser: &Browser) {
    edit_grant(rig, browser, |grant| (grant["refresh_at"], grant["expires"]) = (json!(1), json!(1)));
}

#[test]
fn a_read_that_needs_no_recheck_is_one_command() {
    let (provider, redis) = (Provider::start(), Arc::new(Redis::single("")));
    let rig = setup(&provider, "session.touch_interval = '3m'", "allow = 'anyone'").on(&redis).without_reaper().start();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    bearer(&browser);
    eventually("the new id's use is noted", || !rig.hash(&browser.id()).contains_key("sessionAttr:edge.previous"));
    for path in ["/api", "/tool", "/"] {
        let commands = redis.node().commands_during(|| drop(browser.context_at(path).unwrap()));
        assert_eq!(commands, [format!("HGETALL spring:session:sessions:{}", browser.id())], "{path}");
    }
}

#[test]
fn many_requests_on_two_replicas_refresh_once() {
    let (provider, rig) = start();
    let (browser, other) = (logged_in(&provider, &rig, json!({"sub": "ann"})), rig.another_edge());
    for round in 1..=3 {
        run_out(&rig, &browser);
        let tokens = in_parallel(20, |index| {
            bearer(&Browser { port: [rig.edge.port, other.port][index % 2], ..browser.clone() })
        });
        assert_eq!((tokens, provider.calls(REFRESH).len()), (vec![format!("access-s3cret-{}", round + 1); 20], round));
    }
}

#[test]
fn a_token_is_refreshed_before_it_runs_out() {
    let (provider, rig) = start();
    provider.state().life = 4;
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    provider.state().life = 3600;
    assert_eq!(
        until("a new token comes", || Some(bearer(&browser)).filter(|token| !token.ends_with("-1"))),
        "access-s3cret-2"
    );
}

#[test]
fn a_request_waits_for_the_next_token_if_its_own_runs_out_on_the_way() {
    let (provider, rig) = start();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    // With a token that is still good, a request waits two seconds for an overdue check.
    edit_grant(&rig, &browser, |grant| {
        (grant["confirmed_at"], grant["expires"]) = (json!(now() - 11 * MINUTE), json!(now() + 1500));
        grant["refresh_at"] = json!(now());
    });
    let held = provider.hold_tokens();
    let mut client = browser.with_cookies(Request::get("/api")).open(browser.port).unwrap();
    let release = held();
    std::thread::sleep(Duration::from_millis(2500));
    drop(release);
    assert_eq!(client.message().unwrap().ok().seen().header("authorization"), Some("Bearer access-s3cret-2"));
}

#[test]
fn a_rotated_token_outlives_a_client_that_leaves_and_a_change_of_id() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    run_out(&rig, &browser);
    let held = provider.hold_tokens();
    let client = browser.with_cookies(Request::get("/api")).open(browser.port).unwrap();
    let release = held();
    drop(client);
    browser.update(json!({"rotate": true, "set": {"a": 1}}));
    drop(release);

    assert_eq!(bearer(&browser), "access-s3cret-2");
    run_out(&rig, &browser);
    assert_eq!((bearer(&browser), browser.data()), ("access-s3cret-3".into(), json!({"a": 1})));
}

#[test]
fn a_refresh_does_not_undo_a_logout() {
    let (provider, rig) = start();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    run_out(&rig, &browser);
    let held = provider.hold_tokens();
    let mut client = browser.with_cookies(Request::get("/api")).open(browser.port).unwrap();
    let release = held();
    rig.admin("DELETE", "users/ann/sessions");
    drop(release);
    client.message().unwrap().problem(401, "login-required");
    assert_eq!(status(&browser), "unknown");
}

#[test]
fn an_outage_ends_no_session_and_invalid_grant_does() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let handle = browser.handle();
    run_out(&rig, &browser);
    provider.state().is_down = true;
    browser.get("/api").problem(503, "provider-unavailable");
    assert_eq!(browser.context_at("/tool").unwrap()["user"], "ann");
    provider.state().is_down = false;
    until("the pause is over", || (browser.get("/api").status == 200).then_some(()));

    run_out(&rig, &browser);
    provider.state().refresh_tokens.clear();
    browser.get("/api").problem(401, "login-required");
    browser.get("/tool").problem(401, "login-required");
    assert_eq!(rig.await_ending(&handle)["reason"], "revoked");
}

#[test]
fn a_token_endpoint_that_hangs_holds_back_no_page_of_a_route_that_relays_nothing() {
    let (provider, rig) = start();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    edit_grant(&rig, &browser, |grant| (grant["refresh_at"], grant["expires"]) = (json!(now() - 1), json!(now())));
    let held = provider.hold_tokens();
    let mut first = browser.with_cookies(Request::get("/tool")).open(browser.port).unwrap();
    let release = held();
    let head = first.head().unwrap();
    // On Spin the page arrives, and only the end of the response waits for the new tokens.
    let page =
        if Mode::current().is_native() { first.body(&head).unwrap().into() } else { first.chunk().unwrap().unwrap() };
    assert!(head.status == 200 && !page.is_empty());
    (0..5).for_each(|_| drop(browser.clone().get("/tool").ok()));
    drop(release);

    // Had a page waited for the call's timeout, the rotated token would be lost.
    assert_eq!((bearer(&browser), provider.calls(REFRESH).len()), ("access-s3cret-2".into(), 1));
}

#[test]
fn a_refresh_whose_edge_is_killed_is_taken_over_and_a_slow_one_is_not() {
    let (provider, rig) = start();
    let browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let other = rig.another_edge();
    let start_refresh = || {
        run_out(&rig, &browser);
        let held = provider.hold_tokens();
        let client = browser.with_cookies(Request::get("/api")).open(other.port).unwrap();
        (client, held())
    };
    let lease_left = || rig.keys("edge:refresh:*").first().map(|key| rig.redis.run::<i64>("PTTL", rig.key(key)));

    let (_client, release) = start_refresh();
    let mut waiting = browser.with_cookies(Request::get("/api")).open(browser.port).unwrap();
    eventually("a silent holder would have lost its lease", || lease_left() < Some(43_500));
    drop(release);
    assert_eq!(waiting.message().unwrap().ok().seen().header("authorization"), Some("Bearer access-s3cret-2"));
    assert_eq!(provider.calls(REFRESH).len(), 1);

    // The provider has not spent the token when the edge dies.
    provider.state().token_error = Some((503, "temporarily_unavailable"));
    let (_client, _release) = start_refresh();
    drop(other);
    provider.state().token_error = None;
    assert_eq!(bearer(&browser), "access-s3cret-3");
}
