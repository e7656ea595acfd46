//! A Redis that has reached `maxmemory` still ends sessions, and the edge's own keys are not what fills it.

use std::sync::Arc;

use edge_support::{Provider, Redis, Request, Rig, Setup, eventually, free_port, in_parallel};
use serde_json::json;

use crate::{alive, await_jobs, sign_on};

/// With keys that nobody will remove, so that no ending makes room.
pub fn fill(redis: &Redis) {
    for node in &redis.nodes {
        node.exec("CONFIG SET maxmemory 0");
    }
    for node in redis.masters() {
        let key = (0..).map(|n| format!("ballast{n}")).find(|key| node.serves(key)).unwrap();
        node.run::<()>("SETRANGE", (key, 30_000_000, "x"));
        node.exec("CONFIG SET maxmemory 20mb");
    }
}

fn every_kind_of_logout_works(redis: Redis, layout: &'static str) {
    let provider = Provider::start();
    let rig = sign_on::setup(&provider, "").form(layout, "jdk").on(&Arc::new(redis)).without_reaper().start();
    let [mut leaver, mut by_route, by_handle, by_user, mut owner, other, rest, mut idle] =
        ["leaver", "route", "handle", "user", "owner", "owner", "rest", "idle"].map(|user| rig.logged_in(user));
    let signed_on = sign_on::logged_in(&provider, &rig, "ann");
    let (stolen, handle, idle_handle) = ([leaver.clone(), by_route.clone()], by_handle.handle(), idle.handle());
    idle.update(json!({"timeout": 2}));
    fill(&rig.redis);
    rig.browser().try_update(json!({"set": {"a": 1}})).problem(503, "store-unavailable");
    owner.try_update(json!({"set": {"a": 1}})).problem(503, "store-unavailable");

    leaver.update(json!({"logout": true, "set": {"flash": "bye"}}));
    assert!(by_route.send(Request::post("/.edge-session/logout")).status < 300);
    assert_eq!(rig.edge.admin("DELETE", &format!("sessions/{handle}"), "").status, 204);
    assert_eq!(rig.admin("DELETE", "users/user/sessions"), json!({"revoked": 1, "finished": true}));
    owner.update(json!({"revoke": "others"}));
    sign_on::log_out(&provider, &rig, "ann").ok();
    assert_eq!(alive([&stolen[0], &stolen[1], &by_handle, &by_user, &other, &signed_on]), [false; 6]);
    assert_eq!(alive([&owner, &rest]), [true; 2]);
    assert_eq!(rig.await_ending(&idle_handle)["reason"], "idle");
    rig.admin("POST", "revoke-all");
    await_jobs(&rig);
    assert_eq!(alive([&owner, &rest]), [false; 2]);
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/revoked"]);
    rig.browser().get("/.edge-session/ready").problem(503, "store-unavailable");
}

#[test]
fn every_kind_of_logout_works_on_one_redis() {
    every_kind_of_logout_works(Redis::single(""), "indexed");
}

#[test]
fn every_kind_of_logout_works_on_a_cluster() {
    every_kind_of_logout_works(Redis::cluster(), "plain");
}

#[test]
fn a_users_list_says_that_it_lacks_what_the_ledger_has_no_room_for() {
    let rig = Setup::new("").on(&Arc::new(Redis::single(""))).without_reaper().start();
    let _known = rig.logged_in("ann");
    crate::search::logged_in_by_spring(&rig, "unseen", "ann");
    rig.redis.run::<()>("SET", (rig.key("sessions:expires:unseen"), ""));
    let index = rig.keys("index:*:ann").remove(0);
    rig.redis.run::<()>("SADD", (rig.key(&index), edge_session::codec::Encoding::Jdk.string("unseen")));
    let list = || {
        let list = rig.admin("GET", "users/ann/sessions");
        (list["sessions"].as_array().unwrap().len(), list["complete"] == true)
    };
    fill(&rig.redis);
    assert_eq!(list(), (1, false));
    rig.redis.node().exec("CONFIG SET maxmemory 0");
    assert_eq!(list(), (2, true));
}

/// The bytes of the streams and the outbox.
fn own_memory(rig: &Rig) -> usize {
    let keys =
        ["events*", "failed*", "outbox", "letters"].iter().flat_map(|name| rig.keys(&format!("{{edge}}:{name}")));
    keys.map(|key| rig.redis.run::<usize>("MEMORY USAGE", (rig.key(&key), "SAMPLES", 0))).sum()
}

fn visit(rig: &Rig, count: usize, bytes: usize) {
    in_parallel(4, |_| {
        for _ in 0..count / 4 {
            let mut browser = rig.browser_with(json!({"login": {"user": "ann"}, "set": {"text": "x".repeat(bytes)}}));
            browser.update(json!({"logout": true}));
        }
    });
}

#[test]
fn the_streams_and_the_outbox_take_at_most_a_third_of_maxmemory() {
    const MAXMEMORY: usize = 4_000_000;
    let webhook = format!("events.webhook = 'http://127.0.0.1:{}'", free_port());
    // Both far more than fits: events that are weighed, and events that are only counted.
    for (count, bytes) in [(200, 8000), (800, 1000)] {
        let redis = Arc::new(Redis::single(&format!("maxmemory {MAXMEMORY}")));
        let rig = Setup::new(&webhook).form("plain", "jdk").on(&redis).without_reaper().start();
        visit(&rig, count, bytes);
        assert!((100_000..MAXMEMORY / 3).contains(&own_memory(&rig)), "{}", own_memory(&rig));
        rig.browser().get("/.edge-session/ready").ok();
        assert!(rig.admin("GET", "doctor").to_string().contains("each get 0.4 MB of it, and not the 256.0 MB"));
    }
}

#[test]
fn a_sweep_frees_a_redis_that_the_stream_has_filled() {
    let rig = Setup::new("").form("plain", "jdk").on(&Arc::new(Redis::single(""))).without_reaper().start();
    visit(&rig, 40, 50_000);
    rig.redis.node().exec("CONFIG SET maxmemory 5mb");
    rig.browser().get("/.edge-session/ready").problem(503, "store-unavailable");
    rig.admin("POST", "sweep");
    eventually("Redis takes writes", || rig.browser().get("/.edge-session/ready").status == 200);
    assert!(!rig.events().is_empty());
}
