//! The server hears key events wherever the masters are. With the sweep off, nothing else ends a session.

use std::collections::BTreeMap;
use std::sync::Arc;

use edge_support::{Node, Redis, Rig, Setup, eventually, now, until};
use serde_json::json;

fn rig(redis: Redis) -> Rig {
    Setup::new("events.sweep_interval = 'off'").on(&Arc::new(redis)).native(&[]).start()
}

fn is_heard(node: &Node) -> bool {
    let flags: Vec<String> = node.run("CONFIG GET", "notify-keyspace-events");
    channels(node) == 2 && flags[1].contains('E')
}

fn channels(node: &Node) -> usize {
    node.run::<Vec<String>>("PUBSUB CHANNELS", "__keyevent@*").len()
}

/// Lets a session expire on each master, and waits for their events.
fn sessions_expire_on_every_master(rig: &Rig) {
    eventually("each master has a listener", || rig.redis.masters().all(is_heard));
    let mut by_master = BTreeMap::new();
    while by_master.len() < rig.redis.masters().count() {
        let mut browser = rig.browser();
        until("a session is made", || browser.try_update(json!({"set": {"a": 1}})).session_cookie().map(drop));
        by_master.insert(rig.redis.master_of(&rig.key(&format!("sessions:expires:{}", browser.id()))).port, browser);
    }
    let handles: Vec<_> = by_master.values().map(|browser| browser.handle()).collect();
    by_master.values_mut().for_each(|browser| drop(browser.update(json!({"timeout": 1}))));
    handles.iter().for_each(|handle| assert_eq!(rig.await_ending(handle)["reason"], "idle"));
    assert_eq!(rig.admin("GET", "stats")["swept_at"], json!(null));
}

#[test]
fn across_a_restart_of_redis() {
    let rig = rig(Redis::single(""));
    sessions_expire_on_every_master(&rig);
    rig.redis.node().kill();
    rig.edge.process.await_output("key-events-lost");
    rig.redis.node().revive();
    sessions_expire_on_every_master(&rig);
}

#[test]
fn across_a_sentinel_failover() {
    let rig = rig(Redis::sentinel());
    sessions_expire_on_every_master(&rig);
    rig.redis.crash_master_of("any");
    sessions_expire_on_every_master(&rig);
}

#[test]
fn on_every_master_of_a_cluster_and_across_its_failovers() {
    let rig = rig(Redis::cluster());
    sessions_expire_on_every_master(&rig);
    rig.redis.swap_roles(0);
    rig.redis.crash_master_of("{edge}");
    sessions_expire_on_every_master(&rig);
    let replicas = || rig.redis.nodes.iter().filter(|node| !node.is_master());
    eventually("no replica has a listener", || replicas().all(|node| channels(node) == 0));
}

/// A master that has just become a replica says `del` for each key that expires.
#[test]
fn a_deletion_of_a_hash_whose_time_is_up_is_an_expiry() {
    let setup = Setup::new("events.sweep_interval = 'off'").form("plain", "json");
    let rig = setup.on(&Arc::new(Redis::sentinel())).native(&[]).start();
    eventually("the master has a listener", || rig.redis.masters().all(is_heard));
    for (due, reason) in [(now() - 1, "idle"), (now() + 600_000, "external")] {
        let browser = rig.browser_with(json!({"set": {"a": 1}}));
        let handle = browser.handle();
        rig.redis.run::<()>("ZADD", (rig.ledger_key(&handle, "due"), due, &handle));
        rig.redis.run::<()>("DEL", rig.key(&format!("sessions:{}", browser.id())));
        assert_eq!(rig.await_ending(&handle)["reason"], reason);
    }
}
