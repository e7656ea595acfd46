//! One request is held at the origin while another changes its session.

use edge_support::{Request, each_form, in_parallel};
use serde_json::{Value, json};

use crate::successors::keep_change_fresh;
use crate::{number, status};

#[test]
fn writes_to_different_attributes_both_stay() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 0, "b": 0}}));
        let held = browser.hold_update(json!({"set": {"a": 1}}));
        browser.update(json!({"set": {"b": 2}, "timeout": 7200}));
        held.release().ok();
        assert_eq!(browser.data(), json!({"a": 1, "b": 2}));
        assert_eq!(number(rig, &browser.id(), "maxInactiveInterval"), 7200);

        in_parallel(8, |n| browser.clone().update(json!({"set": {n.to_string(): n}})));
        assert_eq!(browser.data().as_object().unwrap().len(), 10);
    });
}

#[test]
fn a_write_does_not_revive_an_ended_session() {
    each_form(|rig| {
        let browser = rig.logged_in("revived");
        let updates =
            [json!({"set": {"a": 1}}), json!({"rotate": true}), json!({"timeout": 600}), json!({"remember": true})];
        let held = updates.map(|update| browser.hold_update(update));
        browser.clone().update(json!({"logout": true}));
        for response in held.map(|held| held.release()) {
            response.problem(409, "session-ended");
            assert_eq!(response.session_cookie(), None);
        }
        assert_eq!(status(&browser), "unknown");
        assert!(!rig.hash(&browser.id()).contains_key("sessionAttr:a"));
    });
}

#[test]
fn login_and_logout_succeed_on_an_ended_session() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "again"}, "set": {"old": 1}}));
        let [login, logout] =
            [json!({"login": {"user": "again"}}), json!({"logout": true})].map(|u| browser.hold_update(u));
        browser.update(json!({"logout": true}));
        assert!(logout.release().ok().session_cookie().unwrap().contains("Max-Age=0"));
        browser.accept(login.release().ok());
        assert_eq!((browser.member("user"), browser.data()), (json!("again"), json!({})));
    });
}

#[test]
fn a_write_does_not_reach_a_session_that_passed_to_a_user() {
    each_form(|rig| {
        let mut victim = rig.browser_with(json!({"set": {"a": 0}}));
        let [write, logout, login] =
            [json!({"set": {"a": 1}}), json!({"logout": true}), json!({"login": {"user": "mallory"}})]
                .map(|update| victim.hold_update(update));
        victim.log_in("victim");
        write.release().problem(409, "session-ended");
        logout.release().ok();
        let mut other = rig.browser();
        other.accept(login.release().ok());
        assert_eq!((victim.member("user"), victim.data()), (json!("victim"), json!({"a": 0})));
        assert_eq!((other.member("user"), other.data()), (json!("mallory"), json!({})));
    });
}

#[test]
fn an_update_follows_a_change_of_id_and_is_not_told_it() {
    each_form(|rig| {
        let mut browser = rig.logged_in("follower");
        let [write, logout] =
            [json!({"set": {"a": 1}, "remember": true}), json!({"logout": true})].map(|u| browser.hold_update(u));
        browser.update(json!({"rotate": true}));
        browser.update(json!({"rotate": true}));
        assert_eq!(write.release().ok().session_cookie(), None);
        assert_eq!(browser.data(), json!({"a": 1}));
        logout.release().ok();
        assert_eq!(status(&browser), "unknown");
    });
}

#[test]
fn two_changes_of_id_leave_one_live_session_and_a_live_cookie() {
    each_form(|rig| {
        for update in [json!({"rotate": true}), json!({"login": {"user": "twice"}})] {
            let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
            let handle = browser.handle();
            let held = [(); 2].map(|()| browser.hold_update(update.clone()));
            for response in held.map(|held| held.release().ok()) {
                browser.accept(response);
                assert_eq!((browser.handle(), browser.data()), (handle.clone(), json!({"a": 1})));
            }
        }
        assert_eq!(rig.admin("GET", "users/twice/sessions")["sessions"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn a_straggler_is_anonymous_and_cannot_overwrite_the_cookie() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 0}}));
        let mut straggler = browser.clone();
        browser.log_in("straggled");
        let moved = rig.keys(&format!("edge:moved:*{}*", straggler.id()));
        assert!((1..=30_000).contains(&rig.redis.run::<i64>("PTTL", rig.key(&moved[0]))));
        keep_change_fresh(rig, &straggler);
        let response = straggler.try_update(json!({"set": {"a": 1}}));
        response.problem(409, "session-ended");
        assert_eq!((response.session_cookie(), browser.data()), (None, json!({"a": 0})));

        straggler.log_in("straggler");
        assert_eq!((straggler.data(), browser.member("user")), (json!({}), Value::from("straggled")));
    });
}

#[test]
fn a_slow_request_never_moves_the_expiry_back() {
    each_form(|rig| {
        let browser = rig.browser_with(json!({"set": {"a": 0}}));
        let held = browser.hold(Request::get("/").update(json!({"set": {"a": 1}})));
        // As by a Spring node whose clock is ahead.
        let later = edge_support::now() + 600_000;
        rig.put(&browser.id(), "lastAccessedTime", &crate::encoding(rig).long(later));
        held.release().ok();
        assert_eq!((number(rig, &browser.id(), "lastAccessedTime"), browser.data()), (later, json!({"a": 1})));
    });
}
