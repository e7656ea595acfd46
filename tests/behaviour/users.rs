//! A user's sessions: listed, revoked and limited.

use edge_support::{Browser, Request, Rig, Setup, each_form, each_layout, in_parallel};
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
    each_layout(Setup::new("events.sweep_interval = '1s'"), |rig| {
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
