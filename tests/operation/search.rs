//! The search of all keys, while Spring changes the ids of the sessions that it is after.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use edge_session::codec::{Encoding, security};
use edge_support::{Redis, Request, Rig, Setup, eventually, now};
use serde_json::json;

use crate::await_jobs;

/// With so many keys of another app's.
fn rig(other_keys: usize) -> Rig {
    let rig = Setup::new("").form("plain", "jdk").on(&Arc::new(Redis::single(""))).without_reaper().start();
    rig.redis.run::<()>("EVAL", ("for i = 1, ARGV[1] + 0 do redis.call('SET', 'other' .. i, '') end", 0, other_keys));
    rig
}

pub fn logged_in_by_spring(rig: &Rig, id: &str, user: &str) {
    rig.put(id, "creationTime", &Encoding::Jdk.long(now()));
    rig.put(id, "lastAccessedTime", &Encoding::Jdk.long(now()));
    rig.put(id, "maxInactiveInterval", &Encoding::Jdk.int(1800));
    rig.put(id, "sessionAttr:SPRING_SECURITY_CONTEXT", &security::write(Encoding::Jdk, user, &[]));
}

#[test]
fn a_logout_leaves_no_session_that_keeps_changing_its_id() {
    const SESSIONS: usize = 40;
    for (other_keys, method, route) in
        [(0, "POST", "revoke-all"), (0, "DELETE", "users/ann/sessions"), (20_000, "POST", "revoke-all")]
    {
        let rig = rig(other_keys);
        (0..SESSIONS).for_each(|n| logged_in_by_spring(&rig, &format!("{n}-0"), "ann"));
        let has_finished = AtomicBool::new(false);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                for round in (0..).take_while(|_| !has_finished.load(SeqCst)) {
                    for n in 0..SESSIONS {
                        let [old, new] = [round, round + 1].map(|round| rig.key(&format!("sessions:{n}-{round}")));
                        let _ = rig.redis.node().try_run::<()>("RENAME", (old, new));
                    }
                }
            });
            if rig.admin(method, route)["finished"] == false {
                await_jobs(&rig);
            }
            has_finished.store(true, SeqCst);
        });
        assert_eq!(rig.keys("sessions:*"), [""; 0], "{route} among {other_keys}");
    }
}

#[test]
fn one_pass_is_enough_if_only_the_edge_changes_ids() {
    let rig = rig(20_000);
    logged_in_by_spring(&rig, "unseen", "ann");
    let mut bystander = rig.logged_in("bob");
    let has_finished = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !has_finished.load(SeqCst) {
                bystander.update(json!({"rotate": true}));
            }
        });
        rig.admin("DELETE", "users/ann/sessions");
        await_jobs(&rig);
        has_finished.store(true, SeqCst);
    });
    let scans = rig.redis.node().calls("scan");
    assert!(rig.hash("unseen").is_empty() && (40..80).contains(&scans), "{scans}");
}

#[test]
fn a_logout_that_outlasts_its_call_shows_its_progress_and_keeps_its_operator() {
    let redis = Arc::new(Redis::single(""));
    let setup = Setup::new("").form("plain", "jdk").on(&redis).without_reaper();
    let rig = setup.variable("operator_tokens", "ada admin adas-own-s3cret-token").start();
    let known = rig.logged_in("ann").handle();
    (0..30).for_each(|n| logged_in_by_spring(&rig, &n.to_string(), "bob"));
    // The call files its job, and can then search no keys.
    redis.node().exec("ACL SETUSER default -scan");
    let request = Request::post("/.edge-session/revoke-all").header("authorization", "Bearer adas-own-s3cret-token");
    let cut_short = rig.edge.line_about(&request.send(rig.edge.port), "log-out-everyone");
    assert_eq!(cut_short["result"], "store-unavailable");
    redis.node().exec("ACL SETUSER default +scan");

    let logout = rig.admin("GET", "logouts")["logouts"][0].take();
    assert_eq!(json!([logout["operator"], logout["user"], logout["revoked"]]), json!(["ada", null, 0]));
    let finding = || {
        let findings = rig.admin("GET", "doctor")["findings"].take();
        findings.as_array().unwrap().iter().find(|finding| finding["check"] == "logouts").map(|it| it["status"].clone())
    };
    assert!(finding().is_some_and(|status| status != "ok"));
    let id = logout["id"].as_str().unwrap();
    redis.run::<()>("HSET", (rig.key(&format!("{{edge}}:logout:{id}")), "began", now() - 60_000));
    let shown = || rig.admin("GET", &format!("logouts/{id}"));
    assert_eq!((shown()["state"].take(), finding()), (json!("stalled"), Some(json!("error"))));

    let other = rig.another_edge();
    eventually("another edge has finished it", || other.admin("POST", "sweep", "").ok().json()["finished"] == true);
    assert_eq!((json!([shown()["state"], shown()["revoked"]]), finding()), (json!(["finished", 31]), None));
    other.process.await_output("logout-finished");
    let end = other.log_lines().into_iter().find(|line| line["type"] == "logout-finished").unwrap();
    assert_eq!(json!([end["operator"], end["logout"], end["revoked"]]), json!(["ada", id, 31]));
    assert_eq!(rig.events().iter().filter(|event| event["operator"] == "ada").count(), 31);
    assert_eq!(rig.history(&known), ["created", "login", "deleted/revoked"]);
}
