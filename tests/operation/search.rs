//! The search of all keys, while Spring changes the ids of the sessions that it is after.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use edge_session::codec::{Encoding, security};
use edge_support::{Redis, Rig, Setup, now};
use serde_json::json;

use crate::await_jobs;

/// With so many keys of another app's.
fn rig(other_keys: usize) -> Rig {
    let rig = Setup::new("").form("plain", "jdk").on(&Arc::new(Redis::single(""))).without_reaper().start();
    rig.redis.run::<()>("EVAL", ("for i = 1, ARGV[1] + 0 do redis.call('SET', 'other' .. i, '') end", 0, other_keys));
    rig
}

fn logged_in_by_spring(rig: &Rig, id: &str, user: &str) {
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
