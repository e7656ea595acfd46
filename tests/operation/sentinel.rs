//! Sentinel. scripts/test also runs the behaviour suite on it.

use std::time::{Duration, Instant};

use edge_support::{Browser, Node, Redis, Rig, eventually, until};
use serde_json::json;

use crate::faults::SETTINGS;
use crate::history::under_load;
use crate::topology::rig;

#[test]
fn the_history_holds_through_sentinel_failovers() {
    let rig = rig(Redis::sentinel(), SETTINGS);
    let verdict = under_load(&rig, 7, |load| {
        rig.redis.crash_master_of("any");
        load.await_successes(200);
        rig.redis.crash_master_of("any");
        rig.redis.sentinels[0].signal("STOP");
    });
    eprintln!("{verdict}");
    verdict.assert_clean();
}

#[test]
fn the_history_holds_through_planned_sentinel_failovers() {
    let rig = rig(Redis::sentinel(), SETTINGS);
    let verdict = under_load(&rig, 8, |load| {
        for _ in 0..2 {
            rig.redis.begin_sentinel_failover();
            load.await_successes(200);
            rig.redis.finish_sentinel_failover();
        }
    });
    eprintln!("{verdict}");
    verdict.assert_clean();
}

#[test]
fn logouts_just_after_a_planned_sentinel_failover_hold() {
    let rig = rig(Redis::sentinel(), "");
    let browsers: Vec<_> = (0..10).map(|n| rig.logged_in(&n.to_string())).collect();
    let reader = rig.another_edge();
    let at_reader = |browser: &Browser| Browser { port: reader.port, ..browser.clone() }.context();
    assert!(browsers.iter().all(|browser| at_reader(browser).is_some()));
    rig.redis.begin_sentinel_failover();
    for browser in &browsers {
        browser.clone().update(json!({"logout": true}));
        assert_eq!(at_reader(browser), None);
    }
    rig.redis.finish_sentinel_failover();
    assert!(browsers.iter().all(|browser| browser.context().is_none()));
}

#[test]
fn a_sentinel_that_names_a_replica_is_not_believed() {
    let mut group = Redis::sentinel();
    let port = group.nodes[1].port;
    let stale = Node::with_flags(&format!("sentinel monitor main 127.0.0.1 {port} 1"), &["--sentinel"]);
    group.settings =
        group.settings.replace("store.nodes = [", &format!("store.nodes = ['redis://127.0.0.1:{}', ", stale.port));
    assert_eq!(rig(group, "").logged_in("current").member("user"), "current");
}

/// Has the sentinels replace no server while a test runs, and logs a browser in.
fn with_patience(group: Redis) -> (Rig, Browser) {
    group.sentinels.iter().for_each(|sentinel| sentinel.exec("SENTINEL SET main down-after-milliseconds 600000"));
    let rig = rig(group, "store.timeout = '500ms'");
    let browser = until("a login is stored", || {
        let mut browser = rig.browser();
        (browser.try_update(json!({"login": {"user": "pat"}})).status == 200).then_some(browser)
    });
    (rig, browser)
}

/// A failover as it looks to an edge that can't hear the sentinel which leads it. No sentinel can undo it.
fn promote_unannounced(replica: &Node) {
    replica.exec("ACL SETUSER default -slaveof");
    replica.exec("REPLICAOF NO ONE");
}

#[test]
fn a_logout_is_not_done_while_a_failover_that_no_sentinel_tells_of_would_undo_it() {
    let (rig, browser) = with_patience(Redis::sentinel());
    let replica = &rig.redis.nodes[1];
    promote_unannounced(replica);
    browser.clone().try_update(json!({"logout": true})).problem(503, "store-unavailable");
    assert!(replica.run::<bool>("EXISTS", rig.key(&format!("sessions:expires:{}", browser.id()))));
}

#[test]
fn an_edge_that_does_not_hear_every_sentinel_shows_nothing_from_a_master_that_was_replaced() {
    for is_named in [true, false] {
        let mut group = Redis::sentinel();
        let leader = format!(", \"redis://127.0.0.1:{}\"", group.sentinels[2].port);
        if !is_named {
            group.settings = group.settings.replace(&leader, "");
        }
        let (rig, mut browser) = with_patience(group);
        rig.redis.sentinels[2].signal("STOP");
        // A real leader takes this long from the start of a failover to the promotion.
        std::thread::sleep(Duration::from_millis(100));
        eventually("reads pass", || browser.get("/").status == 200);
        promote_unannounced(&rig.redis.nodes[1]);
        browser.get("/").problem(503, "store-unavailable");
    }
}

#[test]
fn a_write_waits_for_a_replica_that_could_be_promoted_and_not_for_one_that_is_lost() {
    let stalls: [fn(&Node); 2] = [|node| node.exec("CLIENT PAUSE 600000 WRITE"), |node| node.signal("STOP")];
    for stall in stalls {
        let (rig, mut browser) = with_patience(Redis::sentinel());
        let stalled_at = Instant::now();
        stall(&rig.redis.nodes[1]);
        eventually("reads pass", || browser.get("/").status == 200);
        eventually("writes pass again", || browser.try_update(json!({"set": {"a": 1}})).status == 200);
        // Sentinel may promote a replica for five seconds from its last answer, and pings it each second.
        assert!(stalled_at.elapsed() > Duration::from_secs(2), "a write was done that the replica lacks");
        rig.redis.nodes[1].signal("CONT");
    }
}
