//! The owner of a bound session works as before.

use edge_support::{Browser, Device, Request, Rig, each_layout, in_parallel};
use serde_json::json;

use super::{MINUTE, assert_stranger, bound, page, setup, with_cookie_from};

#[test]
fn a_login_is_bound_and_goes_on_through_renewals_and_changes_of_id() {
    each_layout(setup(""), |rig| {
        let mut browser = rig.browser();
        assert_eq!(browser.update(json!({"set": {"a": 1}})).header("secure-session-registration"), None);
        let login = browser.log_in("olga");
        let mut in_flight = browser.clone();
        assert_eq!(browser.member("bound"), false);

        let mut device = Device::default();
        let registered = device.register(&mut browser, &login);
        let name = browser.short_cookie();
        let line = registered.header("set-cookie").unwrap();
        assert!(line.ends_with("; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=570"), "{line}");
        let cookie = json!({"type": "cookie", "name": name, "attributes": "HttpOnly; SameSite=Lax; Secure; Path=/"});
        assert_eq!(registered.json()["credentials"], json!([cookie]));
        // The first page was sent before the registration was answered.
        assert_eq!(in_flight.get("/guarded").ok().seen().context().unwrap()["bound"], true);

        for update in [json!({"rotate": true}), json!({"login": {"user": "olga"}}), json!({"increment": {"a": 1}})] {
            assert_eq!(browser.update(update).header("secure-session-registration"), None);
            browser = browser.ten_minutes_later();
            assert_stranger(&browser, Request::get("/"));
            device.renew(&mut browser);
            assert_eq!(browser.member("user"), "olga");
        }
        let seen = browser.get("/bound").ok().seen();
        assert_eq!(seen.all("cookie"), [format!("SESSION={}", browser.cookies["SESSION"])]);
        assert_eq!(seen.context().unwrap()["data"], json!({"a": 2}));
        assert_eq!(browser.get("/.edge-session/me").ok().json()["bound"], true);
        assert_eq!(rig.admin("GET", &format!("sessions/{}", browser.handle()))["bound"], true);
    });
}

#[test]
fn a_browser_that_does_not_know_the_protocol_works_as_before() {
    let rig = setup("").start();
    let mut browser = rig.logged_in("fay").ten_minutes_later();
    browser.update(json!({"set": {"a": 1}}));
    assert_eq!((browser.data(), browser.member("bound")), (json!({"a": 1}), json!(false)));
    assert_eq!(rig.admin("GET", "sessions")["sessions"][0]["bound"], false);

    let plain = Rig::new("");
    let mut browser = plain.browser();
    let login = browser.log_in("fay");
    assert_eq!((login.header("secure-session-registration"), browser.cookies.len()), (None, 1));
    assert!(browser.context().unwrap().get("bound").is_none());
    browser.send(Device::default().question()).problem(404, "not-found");
}

#[test]
fn a_proof_counts_with_an_id_that_has_been_replaced_with_no_cookie_and_with_no_record() {
    each_layout(setup(""), |rig| {
        let mut browser = rig.browser();
        let login = browser.log_in("olga");
        let mut before_change = browser.clone();
        browser.update(json!({"rotate": true}));
        let device = Device::bind(&mut before_change, &login);
        // A request that another site has caused has no Lax cookie.
        let mut from_elsewhere = rig.browser();
        device.renew(&mut from_elsewhere);
        browser.cookies.extend(from_elsewhere.cookies);
        assert_eq!(browser.member("bound"), true);

        let handle = browser.handle();
        rig.redis.run::<()>("DEL", rig.ledger_key(&handle, &format!("session:{handle}")));
        rig.browser().send(device.question()).problem(503, "store-unavailable");
        device.renew(&mut browser);
    });
}

#[test]
fn a_registration_is_not_lost_to_a_write_that_began_before_it() {
    each_layout(setup(""), |rig| {
        for update in [json!({"rotate": true}), json!({"login": {"user": "olga"}}), json!({"set": {"a": 1}})] {
            let mut browser = rig.browser();
            let login = browser.log_in("olga");
            let held = browser.hold_update(update);
            let device = Device::bind(&mut browser, &login);
            assert_eq!(browser.accept(held.release()).ok().header("secure-session-registration"), None);
            assert_eq!(browser.member("bound"), true);
            device.renew(&mut browser);
        }
    });
}

#[test]
fn parallel_tabs_pass_while_the_cookie_is_renewed() {
    let rig = setup("").start();
    let (browser, device) = bound(&rig, "olga");
    in_parallel(5, |tab| {
        let mut browser = browser.clone();
        for _ in 0..5 {
            match tab {
                0 => device.renew(&mut browser),
                _ => drop(browser.update(json!({"increment": {"n": 1}}))),
            }
        }
    });
    assert_eq!(browser.data(), json!({"n": 20}));
}

#[test]
fn a_browser_whose_clock_stood_still_is_made_to_renew_and_loses_nothing() {
    let rig = setup("").start();
    let (browser, device) = bound(&rig, "olga");
    let mut browser = with_cookie_from(&rig, &browser, 5 * 60 * MINUTE);
    browser.get("/.edge-session/me").problem(503, "device-unconfirmed");
    let again = browser.send(Request::post("//a/b?c").update(json!({"set": {"a": 1}})));
    assert_eq!((again.status, again.header("location")), (307, Some("/a/b?c")));
    assert_eq!(browser.cookies.keys().collect::<Vec<_>>(), ["SESSION"]);
    device.renew(&mut browser);
    assert_eq!((browser.member("user"), browser.data()), (json!("olga"), json!({})));
}

#[test]
fn a_browser_that_could_not_renew_gets_nothing_and_keeps_its_session() {
    let rig = setup("session.create = 'always'").start();
    let (browser, device) = bound(&rig, "olga");
    let mut browser = browser.ten_minutes_later();
    let excuse =
        format!(r#"unreachable;session_identifier="other", server_error;session_identifier="{}""#, device.identifier);
    for request in [Request::get("/"), Request::get("/.edge-session/me"), Request::post("/.edge-session/logout")] {
        let refusal = browser.send(request.header("secure-session-skipped", &excuse));
        refusal.problem(503, "device-unconfirmed");
        assert_eq!((refusal.header("retry-after"), refusal.header("set-cookie")), (Some("1"), None));
    }
    device.renew(&mut browser);
    assert_eq!(browser.member("user"), "olga");
}

#[test]
fn a_browser_that_has_lost_its_key_logs_in_again() {
    let rig = setup("").start();
    let (browser, lost) = bound(&rig, "olga");
    let mut browser = browser.ten_minutes_later();
    assert_eq!(browser.send(page("/guarded")).header("location"), Some("/login?next=%2Fguarded"));
    browser.send(page("/login")).ok();
    let login = browser.log_in("olga");
    let device = Device::bind(&mut browser, &login);
    assert_ne!(device.identifier, lost.identifier);
    browser.get("/bound").ok();
}

#[test]
fn a_renewal_does_not_extend_the_session_and_the_binding_ends_with_it() {
    let rig = setup("session.touch_interval = '1m'").start();
    let (mut browser, first) = bound(&rig, "olga");
    crate::age(&rig, &browser, "lastAccessedTime", 10 * MINUTE);
    let accessed = crate::number(&rig, &browser.id(), "lastAccessedTime");
    first.renew(&mut browser);
    assert_eq!(crate::number(&rig, &browser.id(), "lastAccessedTime"), accessed);

    let has_ended =
        |browser: &mut Browser, device: &Device| browser.send(device.question()).ok().json()["continue"] == false;
    let login = browser.log_in("another");
    let second = Device::bind(&mut browser, &login);
    assert!(browser.short_cookie().ends_with(&second.identifier[25..]) && has_ended(&mut browser, &first));
    let challenge = second.fetch_challenge(&mut browser);
    browser.update(json!({"logout": true}));
    assert!(has_ended(&mut browser, &second));
    assert_eq!(browser.send(second.answer(&challenge)).header("set-cookie"), None);
}
