//! A user's sessions: listed, revoked and limited.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use edge_support::{Browser, Request, Rig, Setup, each_form, each_layout, each_own_form, in_parallel};
use serde_json::{Value, json};

fn listed(rig: &Rig, user: &str) -> Vec<Value> {
    serde_json::from_value(rig.admin("GET", &format!("users/{user}/sessions"))["sessions"].take()).unwrap()
}

fn alive<const N: usize>(browsers: [&Browser; N]) -> [bool; N] {
    browsers.map(|browser| browser.context().is_some())
}

#[test]
fn the_list_tells_the_devices_apart() {
    each_form(|rig| {
        let (mut phone, _laptop, _neighbour) =
            (rig.browser(), rig.logged_in("a/b *<i>😀"), rig.logged_in("a/b x<i>😀"));
        phone.send(
            Request::post("/").header("user-agent", "Phone <b>").update(json!({"login": {"user": "a/b *<i>😀"}})),
        );
        let sessions = listed(rig, "a%2Fb%20*%3Ci%3E%F0%9F%98%80");
        let found = sessions.iter().find(|session| session["user_agent"] == "Phone <b>").unwrap();
        assert_eq!(
            (sessions.len(), &found["handle"], &found["client_address"]),
            (2, &json!(phone.handle()), &json!("127.0.0.1"))
        );
        assert!(["created", "last_accessed", "authenticated_at", "expires"].iter().all(|time| found[time].is_i64()));
        assert!(!json!(sessions).to_string().contains(&phone.id()));
        assert!(listed(rig, "*").is_empty());
    });
}

#[test]
fn revoke_ends_only_this_users_other_sessions() {
    each_form(|rig| {
        let [mut own, named, other, stranger] =
            ["revoker", "revoker", "revoker", "bystander"].map(|user| rig.logged_in(user));
        let handle = named.handle();
        own.update(json!({"revoke": [handle, stranger.handle(), own.handle(), "no handle"]}));
        assert_eq!(alive([&own, &named, &other, &stranger]), [true, false, true, true]);
        assert_eq!(rig.history(&handle), ["created", "login", "deleted/revoked"]);

        own.update(json!({"revoke": "others", "rotate": true}));
        assert_eq!(alive([&own, &other, &stranger]), [true, false, true]);

        let last = rig.logged_in("revoker");
        own.update(json!({"logout": true, "revoke": "others"}));
        assert_eq!((alive([&last]), listed(rig, "revoker").len()), ([false], 0));
    });
}

#[test]
fn a_revoked_session_cannot_revoke_back() {
    each_form(|rig| {
        let (thief, mut owner) = (rig.logged_in("robbed"), rig.logged_in("robbed"));
        let held = thief.hold_update(json!({"revoke": "others"}));
        owner.update(json!({"revoke": "others"}));
        held.release().problem(409, "session-ended");
        assert_eq!(alive([&thief, &owner]), [false, true]);
    });
}

#[test]
fn an_operator_logs_a_user_out_everywhere() {
    // On rigs of its own, since another operator's search would end some of these and count them as its own.
    each_own_form(Setup::new("events.sweep_interval = '1s'"), |rig| {
        let [first, second, other] = ["everywhere", "everywhere", "everywhere2"].map(|user| rig.logged_in(user));
        let held = first.hold_update(json!({"rotate": true}));
        assert_eq!(rig.admin("DELETE", "users/everywhere/sessions")["revoked"], 2);
        held.release().problem(409, "session-ended");
        assert_eq!(alive([&first, &second, &other]), [false, false, true]);
        assert!(rig.keys("*:everywhere").is_empty());
    });
}

#[test]
fn a_login_past_the_limit_ends_the_least_recently_used() {
    each_layout(Setup::new("session.max_per_user = 2"), |rig| {
        let (mut oldest, unused) = (rig.logged_in("limited"), rig.logged_in("limited"));
        let handle = unused.handle();
        oldest.update(json!({"set": {"used": true}}));
        let newest = rig.logged_in("limited");
        assert_eq!(alive([&oldest, &unused, &newest]), [true, false, true]);
        assert_eq!(rig.history(&handle), ["created", "login", "deleted/evicted"]);
    });
}

#[test]
fn the_limit_holds_under_parallel_logins() {
    each_layout(Setup::new("session.max_per_user = 3"), |rig| {
        let start = std::sync::Barrier::new(12);
        let browsers = in_parallel(12, |_| {
            let mut browser = rig.browser();
            let held = browser.hold_update(json!({"login": {"user": "crowd"}}));
            start.wait();
            browser.accept(held.release().ok());
            browser
        });
        assert_eq!(browsers.iter().filter(|browser| browser.context().is_some()).count(), 3);
        assert_eq!(rig.events().iter().filter(|event| event["reason"] == "evicted").count(), 9);
    });
}

#[test]
fn a_login_is_never_evicted_for_a_device_that_is_busier() {
    let rig = Setup::new("session.max_per_user = 1").start();
    for _ in 0..20 {
        let thief = rig.logged_in("robbed");
        let has_logged_in = AtomicBool::new(false);
        let owner = std::thread::scope(|threads| {
            threads.spawn(|| {
                while !has_logged_in.load(SeqCst) {
                    thief.clone().try_update(json!({"increment": {"n": 1}}));
                }
            });
            let owner = rig.logged_in("robbed");
            has_logged_in.store(true, SeqCst);
            owner
        });
        assert_eq!(alive([&thief, &owner]), [false, true]);
    }
}

#[test]
fn revoking_others_catches_sessions_that_keep_changing_their_ids() {
    let rig = Setup::new("").start();
    for _ in 0..4 {
        let mut owner = rig.logged_in("hunted");
        let start = std::sync::Barrier::new(9);
        let has_revoked = AtomicBool::new(false);
        std::thread::scope(|threads| {
            let thieves = threads.spawn(|| {
                in_parallel(8, |_| {
                    let mut thief = rig.logged_in("hunted");
                    start.wait();
                    while !has_revoked.load(SeqCst) {
                        thief.try_update(json!({"rotate": true}));
                    }
                    thief
                })
            });
            start.wait();
            let answer = owner.try_update(json!({"revoke": "others"}));
            has_revoked.store(true, SeqCst);
            answer.ok();
            assert!(thieves.join().unwrap().iter().all(|thief| thief.context().is_none()));
        });
        assert_eq!(owner.member("user"), "hunted");
    }
}

#[test]
fn a_session_that_a_revocation_has_condemned_gets_no_new_id() {
    let rig = Setup::new("session.touch_interval = '3m'").without_reaper().start();
    let mut thief = rig.logged_in("condemned");
    let handle = thief.handle();
    // So it is when a revocation has lost the race for its hash twice.
    rig.redis.run::<()>("HSET", (rig.ledger_key(&handle, &format!("session:{handle}")), "ending", "revoked"));
    let answer = thief.try_update(json!({"rotate": true}));
    answer.problem(409, "session-ended");
    assert_eq!((answer.session_cookie(), thief.context()), (None, None));
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/revoked"]);
}
