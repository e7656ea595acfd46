//! The vault changes the id at each new cookie value. Browsers send requests in parallel and abandon
//! them, and a stranger may hold the old id.

use edge_support::{Browser, Request, eventually};
use serde_json::{Value, json};

use crate::encoding;
use crate::vault::{RIG, holding, replayed, setting};

fn renewing(line: &str) -> Request {
    Request::get("/app").answer("Set-Cookie", format!("{line}; Path=/"))
}

/// Has the change of id that led to this browser's session lie a minute back.
fn a_minute_passes(browser: &Browser) {
    let field = "sessionAttr:edge.previous";
    let text = encoding(&RIG).read_string(&RIG.hash(&browser.id())[field]).unwrap();
    let mut previous: Value = serde_json::from_str(&text).unwrap();
    previous["at"] = (previous["at"].as_i64().unwrap() - 60_000).into();
    RIG.put(&browser.id(), field, &encoding(&RIG).string(&previous.to_string()));
}

#[test]
fn a_login_changes_the_id_and_a_planted_one_gains_nothing() {
    let mut browser = holding("sid=anonymous; Path=/");
    let (planted, handle) = (browser.clone(), browser.handle());
    assert_eq!(browser.send(setting("sid=anonymous; Path=/")).session_cookie(), None);
    let held = planted.hold(setting("sid=planted; Path=/"));
    let held_update = planted.hold_update(json!({"set": {"planted": 1}}));
    browser.send(setting("sid=alice; Path=/"));
    assert!(browser.id() != planted.id());
    assert_eq!(replayed(&planted, "/app"), "sid=anonymous");

    held_update.release().problem(409, "session-ended");
    for update in [json!({"set": {"planted": 1}}), json!({"timeout": 9}), json!({"remember": true})] {
        planted.clone().try_update(update).problem(409, "session-ended");
    }
    planted.clone().send(setting("sid=; Path=/; Max-Age=0")).ok();
    let mut planter = planted.clone();
    planter.accept(held.release());
    assert_eq!([replayed(&planter, "/app"), replayed(&browser, "/app")], ["sid=planted", "sid=alice"]);
    assert_eq!((browser.handle(), browser.data()), (handle, json!({})));
    eventually("the planted id is dead", || planted.context().is_none());
    assert_eq!(planter.context(), None);
}

#[test]
fn parallel_requests_are_not_logged_out_by_a_changing_cookie() {
    let mut browser = holding("sid=1; Path=/");
    let (mut parallel, handle) = (browser.clone(), browser.handle());
    let held = browser.hold(renewing("sid=2b"));
    browser.send(renewing("sid=2a"));
    let late = parallel.send(renewing("sid=2c")).ok();
    assert!(late.seen().header("cookie").unwrap().starts_with("sid=1;"));
    assert_eq!((held.release().ok().header("set-cookie"), late.header("set-cookie")), (None, None));
    assert_eq!((replayed(&browser, "/app"), browser.handle()), ("sid=2a".into(), handle));

    let before_logout = browser.clone();
    browser.send(setting("sid=; Path=/; Max-Age=0"));
    assert_eq!([replayed(&browser, "/app"), replayed(&before_logout, "/app")], ["", ""]);
}

#[test]
fn an_abandoned_request_logs_nobody_out() {
    let mut browser = holding("sid=1; Path=/");
    for round in 1..4 {
        let mut lost = browser.clone();
        lost.send(renewing("sid=never-arrived"));
        let copy = RIG.key(&format!("edge:copy:{{{}}}", RIG.key(&format!("sessions:{}", browser.id()))));
        assert!(RIG.redis.run::<i64>("TTL", copy) > 1500);
        a_minute_passes(&lost);

        let seen = browser.send(renewing(&format!("sid={}", round + 1))).ok().seen();
        assert!(seen.header("cookie").unwrap().starts_with(&format!("sid={round};")));
        // Had a stranger held the old id, they would have neither read nor changed the new session.
        assert_eq!(replayed(&lost, "/app"), "sid=never-arrived");
    }
    assert_eq!(replayed(&browser, "/app"), "sid=4");
}

#[test]
fn a_slow_answers_cookie_is_not_overwritten_by_another_tabs() {
    let mut browser = holding("sid=anonymous; Path=/");
    let mut tab = browser.clone();
    browser.send(setting("sid=alice; Path=/"));
    a_minute_passes(&browser);
    let click = tab.get("/app").ok();
    assert_eq!(click.session_cookie(), None);
    assert_eq!([replayed(&tab, "/app"), replayed(&browser, "/app")], ["sid=anonymous", "sid=alice"]);
}

#[test]
fn a_revocation_holds_for_the_old_id_too() {
    let browser = holding("sid=1; Path=/");
    let (mut lost, handle) = (browser.clone(), browser.handle());
    lost.send(renewing("sid=2"));
    a_minute_passes(&lost);
    RIG.edge.admin("DELETE", &format!("sessions/{handle}"), "");
    assert_eq!((browser.context(), RIG.keys(&format!("edge:copy:*{}*", browser.id()))), (None, vec![]));
}

#[test]
fn two_parallel_renewals_of_different_cookies_both_stay() {
    let mut browser = holding("sid=1; Path=/");
    browser.send(renewing("pref=1"));
    let held = browser.hold(renewing("pref=2"));
    browser.send(renewing("sid=2"));
    let without_voucher = browser.clone();
    browser.accept(held.release());

    let mut stranger = holding("sid=other; Path=/");
    stranger.cookies.extend(browser.cookies.clone().into_iter().filter(|(name, _)| name != "SESSION"));
    assert_eq!((stranger.cookies.len(), replayed(&stranger, "/app")), (2, "sid=other".into()));
    assert_eq!(browser.get("/other").seen().header("cookie").unwrap().matches("SESSION").count(), 1);

    assert!(browser.get("/app").seen().header("cookie").unwrap().starts_with("sid=2; pref=2;"));
    assert_eq!((browser.cookies.len(), replayed(&browser, "/app")), (1, "sid=2; pref=2".into()));
    assert!(!replayed(&without_voucher, "/app").contains("pref=2"));
}

#[test]
fn a_late_login_or_logout_beats_a_renewal_and_nothing_beats_a_logout() {
    let (login, logout) = (setting("sid=alice; Path=/"), setting("sid=; Path=/; Max-Age=0"));
    for (first, late, expected) in [
        (renewing("sid=2"), login.clone(), "sid=alice"),
        (renewing("sid=2"), logout.clone(), ""),
        (logout.clone(), login, ""),
        (logout, renewing("sid=2"), ""),
    ] {
        let mut browser = holding("sid=1; Path=/");
        let held = browser.hold(late);
        browser.send(first);
        browser.accept(held.release().ok());
        browser.get("/app").ok();
        assert_eq!((replayed(&browser, "/app").as_str(), browser.cookies.len()), (expected, 1));
    }
}
