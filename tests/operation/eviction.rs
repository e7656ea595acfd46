//! A Redis that evicts keys may drop a session. It can't make one outlive its logout.

use std::sync::Arc;

use edge_support::{Browser, Provider, Redis, Rig, Setup, eventually};
use serde_json::json;

use crate::{alive, await_jobs, sign_on};

fn evicting(policy: &str) -> Arc<Redis> {
    // With the default of five samples, chance decides how long an old key stays, and whether a used one goes.
    Arc::new(Redis::single(&format!("maxmemory 4mb\nmaxmemory-policy {policy}\nmaxmemory-samples 64")))
}

fn evict(rig: &Rig, patterns: &[&str]) {
    patterns.iter().flat_map(|pattern| rig.keys(pattern)).for_each(|key| rig.redis.run("DEL", rig.key(&key)));
}

#[test]
fn every_logout_finds_users_whose_records_visitors_have_crowded_out() {
    for policy in ["volatile-lru", "allkeys-lru"] {
        let provider = Provider::start();
        let rig =
            sign_on::setup(&provider, "session.touch_interval = '3m'").on(&evicting(policy)).without_reaper().start();
        let [by_handle, by_user, mut owner, other, named, rest] =
            ["handle", "user", "owner", "owner", "owner", "rest"].map(|user| rig.logged_in(user));
        let signed_on = sign_on::logged_in(&provider, &rig, "ann");
        let users = [&by_handle, &by_user, &owner, &other, &named, &rest, &signed_on].map(Browser::clone);
        let handles = users.each_ref().map(Browser::handle);
        eventually("their records and lists have gone", || {
            for _ in 0..5 {
                assert_eq!(alive(users.each_ref()), [true; 7]);
                rig.browser().try_update(json!({"set": {"text": "x".repeat(2000)}}));
            }
            // Keys of a visitor's size, faster than requests make them.
            let fill = "for i = 1, 40 do redis.call('SET', ARGV[1] .. i, string.rep('x', 2000), 'EX', 1800) end";
            let _ = rig.redis.node().try_run::<()>("EVAL", (fill, 0, edge_support::now()));
            let has_record = |handle: &String| !rig.keys(&format!("{{edge}}:session:{handle}")).is_empty();
            !handles.iter().any(has_record) && rig.keys("edge:user:*").is_empty() && rig.keys("edge:mark:*").is_empty()
        });
        rig.redis.node().exec("CONFIG SET maxmemory 100mb");

        assert_eq!(rig.edge.admin("DELETE", &format!("sessions/{}", handles[0]), "").status, 204);
        assert_eq!(rig.admin("DELETE", "users/user/sessions"), json!({"revoked": 1, "finished": true}));
        owner.update(json!({"revoke": [handles[4], handles[5]]}));
        assert_eq!(alive(users.each_ref()), [false, false, true, true, false, true, true]);
        owner.update(json!({"revoke": "others"}));
        sign_on::log_out(&provider, &rig, "ann").ok();
        assert_eq!(alive([&owner, &other, &rest, &signed_on]), [true, false, true, false]);
        rig.admin("POST", "revoke-all");
        await_jobs(&rig);
        assert_eq!(alive([&owner, &rest]), [false, false]);
    }
}

#[test]
fn a_session_is_entered_again_when_it_is_used_and_keeps_its_handle() {
    let rig = Setup::new("session.touch_interval = 0")
        .form("plain", "jdk")
        .on(&evicting("allkeys-lru"))
        .without_reaper()
        .start();
    let mut browser = rig.browser_with(json!({"login": {"user": "ann"}, "set": {"a": 1}}));
    let handle = browser.handle();
    let is_listed = |route| rig.admin("GET", route)["sessions"][0]["handle"] == handle;
    for lost in [
        &["{edge}:session:*", "edge:user:*", "edge:data:*"][..],
        &["edge:user:*"],
        &["{edge}:handles"],
        &["{edge}:due"],
    ] {
        evict(&rig, lost);
        eventually("it is listed again", || {
            assert_eq!(browser.handle(), handle);
            is_listed("sessions") && is_listed("users/ann/sessions") && rig.admin("GET", "stats")["live"] == 1
        });
    }
    evict(&rig, &["edge:data:*"]);
    browser.update(json!({"set": {"b": 2}, "timeout": 1}));
    assert_eq!(rig.await_ending(&handle)["data"], json!({"a": 1, "b": 2}));
    assert_eq!(rig.history(&handle), ["created", "login", "expired/idle"]);
}

#[test]
fn a_session_whose_record_was_evicted_still_has_its_ending_event() {
    let rig = Setup::new("session.touch_interval = '3m'").on(&evicting("volatile-lru")).without_reaper().start();
    let mut browser = rig.logged_in("ann");
    let handle = browser.handle();
    evict(&rig, &["{edge}:session:*"]);
    browser.update(json!({"logout": true}));
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/logout"]);
}

#[test]
fn a_logout_finds_a_session_whose_new_id_nothing_leads_to() {
    for layout in ["plain", "indexed"] {
        let setup = Setup::new("session.touch_interval = '3m'").form(layout, "jdk");
        let rig = setup.on(&evicting("volatile-lru")).without_reaper().start();
        for (is_operator, has_record) in [(false, false), (false, true), (true, true)] {
            let mut browser = rig.logged_in("ann");
            let (old_id, handle) = (browser.id(), browser.handle());
            let logout = browser.hold_update(json!({"logout": true}));
            browser.update(json!({"rotate": true}));
            evict(&rig, &["edge:moved:*"]);
            let record = rig.ledger_key(&handle, &format!("session:{handle}"));
            match has_record {
                // So it is on a cluster, until the ledger has heard of the change.
                true => rig.redis.run::<()>("HSET", (record, "id", old_id)),
                false => rig.redis.run::<()>("DEL", record),
            }
            match is_operator {
                true => assert_eq!(rig.edge.admin("DELETE", &format!("sessions/{handle}"), "").status, 204),
                false => drop(logout.release().ok()),
            }
            assert_eq!(browser.context(), None, "{layout}, {is_operator}, {has_record}");
        }

        // A double click is no reason to search.
        let mut browser = rig.logged_in("ann");
        let second = browser.hold_update(json!({"logout": true}));
        browser.update(json!({"logout": true}));
        let commands = rig.redis.commands_during(|| drop(second.release().ok()));
        assert!(!commands.iter().any(|command| command.starts_with("SCAN")), "{commands:?}");
    }
}

#[test]
fn keys_are_searched_only_where_redis_may_have_evicted_some() {
    let provider = Provider::start();
    let rig = sign_on::setup(&provider, "").on(&Arc::new(Redis::single(""))).without_reaper().start();
    let scans = |user: &str| {
        let commands = rig.redis.node().commands_during(|| {
            rig.logged_in(user).update(json!({"revoke": "others"}));
            rig.admin("DELETE", &format!("users/{user}/sessions"));
            sign_on::log_out(&provider, &rig, user).ok();
            rig.edge.admin("DELETE", &format!("sessions/{:032}", 0), "").problem(404, "not-found");
        });
        commands.iter().filter(|command| command.starts_with("SCAN")).count()
    };
    assert_eq!(scans("ann"), 0);
    // A Redis that does not tell may have.
    rig.redis.node().exec("ACL SETUSER default -info");
    assert!(scans("bob") >= 4);
    assert!(rig.admin("GET", "doctor").to_string().contains("can't tell whether"));
}
