//! A request comes with an id that has just been replaced: by a double click, late, or because the answer was lost.

use edge_support::{Browser, Request, Rig, each_form, eventually};
use serde_json::json;

use crate::status;

/// Makes the change of this browser's id look older than it is, in place of waiting.
fn age_change(rig: &Rig, browser: &Browser, millis: i64) {
    let pointer = rig.keys(&format!("edge:moved:*{}*", browser.id())).remove(0);
    rig.redis.run::<()>("PEXPIRE", (rig.key(&pointer), 30_000 - millis));
}

/// Keeps a slow machine from turning a straggler into a lost answer.
pub(crate) fn keep_change_fresh(rig: &Rig, browser: &Browser) {
    age_change(rig, browser, -600_000);
}

#[test]
fn a_second_login_of_that_user_joins_the_first_and_no_other_does() {
    each_form(|rig| {
        let mut second = rig.browser_with(json!({"set": {"cart": [7]}}));
        let (mut first, mut other, handle) = (second.clone(), second.clone(), second.handle());
        first.log_in("hasty");
        first.update(json!({"rotate": true}));
        other.log_in("someone else");
        assert_eq!((other.data(), status(&second)), (json!({}), "unknown".into()));
        second.log_in("hasty");
        assert_eq!((second.id(), second.handle(), second.data()), (first.id(), handle, json!({"cart": [7]})));
        assert_eq!(rig.admin("GET", "users/hasty/sessions")["sessions"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn so_does_one_over_another_users_session_but_none_after_a_logout() {
    each_form(|rig| {
        let mut second = rig.logged_in("before");
        let (mut first, mut third) = (second.clone(), second.clone());
        first.update(json!({"login": {"user": "after"}, "set": {"cart": [7]}}));
        keep_change_fresh(rig, &second);
        second.try_update(json!({"set": {"a": 1}})).problem(409, "session-ended");
        second.log_in("after");
        assert_eq!((second.id(), second.data()), (first.id(), json!({"cart": [7]})));
        first.update(json!({"logout": true}));
        third.log_in("after");
        assert_eq!(third.data(), json!({}));
    });
}

#[test]
fn after_a_lost_answer_the_old_id_starts_a_session_and_learns_nothing() {
    each_form(|rig| {
        for update in [json!({"login": {"user": "unlucky"}}), json!({"rotate": true})] {
            let mut browser = rig.browser_with(json!({"set": {"cart": [7]}}));
            browser.clone().update(update);
            age_change(rig, &browser, 3100);
            browser.update(json!({"increment": {"visits": 1}}));
            assert_eq!((browser.member("user"), browser.data()), (json!(null), json!({"visits": 1})));
        }
    });
}

#[test]
fn a_login_whose_answer_is_slow_stands_though_another_tab_writes_meanwhile() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"cart": [7]}}));
        let (old, slow_answer) = (browser.clone(), browser.clone().log_in("patient"));
        age_change(rig, &old, 3400);
        let click = old.clone().update(json!({"set": {"seen": 1}}));
        browser.accept(slow_answer);
        assert_eq!(browser.accept(click).session_cookie(), None);
        assert_eq!((browser.member("user"), browser.data()), (json!("patient"), json!({"cart": [7]})));
        assert_eq!((old.member("user"), old.data()), (json!(null), json!({"seen": 1})));
        assert_ne!(old.handle(), browser.handle());
    });
}

/// Waits until the edge knows that the browser has its new id, and expects the old one to start nothing.
fn assert_straggler_is_refused(rig: &Rig, browser: &Browser, mut straggler: Browser) {
    eventually("the use is noted", || !rig.hash(&browser.id()).contains_key("sessionAttr:edge.previous"));
    age_change(rig, &straggler, 10_000);
    let response = straggler.try_update(json!({"set": {"a": 2}}));
    response.problem(409, "session-ended");
    assert_eq!(response.session_cookie(), None);
}

#[test]
fn a_straggler_never_overwrites_a_cookie_that_was_used() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
        let straggler = browser.clone();
        browser.log_in("lucky");
        browser.get("/peek").ok();
        assert_straggler_is_refused(rig, &browser, straggler);
    });
}

#[test]
fn a_use_counts_also_where_it_reaches_no_origin() {
    let rig = Rig::new("session.browser_routes = true\n[[route]]\nprefix = '/staff'\nrequire_any_role = ['STAFF']");
    for (path, status) in [("/.edge-session/me", 200), ("/staff", 403)] {
        let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
        let straggler = browser.clone();
        browser.log_in("lucky");
        assert_eq!(browser.get(path).status, status);
        assert_straggler_is_refused(&rig, &browser, straggler);
    }
}

#[test]
fn time_at_the_origin_does_not_make_a_straggler_a_lost_answer() {
    let rig = Rig::new("");
    let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
    browser.clone().log_in("slow");
    let held = browser.hold(Request::get("/").update(json!({"set": {"a": 2}})));
    // As if the change had come just as this request arrived, however busy the machine is.
    age_change(&rig, &browser, 0);
    eventually("a later request counts the answer as lost", || {
        browser.try_update(json!({"set": {"a": 3}})).status == 200
    });
    held.release().problem(409, "session-ended");
}

#[test]
fn a_session_that_is_always_made_follows_the_same_rule() {
    let rig = Rig::new("session.create = 'always'");
    let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
    browser.clone().log_in("unlucky");
    keep_change_fresh(&rig, &browser);
    assert_eq!(status(&browser), "unknown");
    age_change(&rig, &browser, 3100);
    let response = browser.get("/").ok();
    assert_eq!((response.session_cookie(), &response.seen().context().unwrap()["user"]), (None, &json!(null)));
}
