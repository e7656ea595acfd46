//! Redis Cluster. scripts/test also runs the behaviour suite on one.

use std::sync::Arc;

use edge_support::{Browser, Node, Redis, Request, Rig, Setup, eventually, until};
use serde_json::json;

use crate::faults::SETTINGS;
use crate::history::under_load;
use crate::open_socket;

pub fn rig(redis: Redis, settings: &str) -> Rig {
    Setup::new(settings).on(&Arc::new(redis)).without_reaper().start()
}

#[test]
fn the_history_holds_through_a_resharding_and_failovers() {
    let rig = rig(Redis::cluster(), SETTINGS);
    let verdict = under_load(&rig, 6, |load| {
        let some = rig.redis.keys_by_master("*:sessions:*").into_values().flat_map(|keys| keys.into_iter().take(10));
        for key in some.chain(rig.redis.keys("*}:due").into_iter().step_by(8)) {
            rig.redis.move_slot_of(&key, || ());
            load.await_successes(10);
        }
        rig.redis.swap_roles(0);
        load.kill_an_edge();
        for key in ["{edge}", "a", "b"] {
            load.await_successes(200);
            rig.redis.crash_master_of(key);
        }
    });
    eprintln!("{verdict}");
    verdict.assert_clean();
}

/// A session whose hash and record are both on other masters than this one.
fn session_away_from(rig: &Rig, node: &Node) -> Browser {
    until("a session is elsewhere", || {
        let browser = rig.browser_with(json!({"set": {"a": 1}}));
        let keys = [rig.key(&format!("sessions:{}", browser.id())), rig.ledger_key(&browser.handle(), "due")];
        (!keys.iter().any(|key| node.serves(key))).then_some(browser)
    })
}

fn session_on(rig: &Rig, node: &Node) -> Browser {
    until("a session is there", || {
        let browser = rig.browser_with(json!({"set": {"a": 1}}));
        node.serves(&rig.key(&format!("sessions:{}", browser.id()))).then_some(browser)
    })
}

/// One thread, and a cluster that replaces no master, so that one stays frozen for as long as a test needs.
fn rig_for_freezing() -> Rig {
    let cluster = Redis::cluster();
    cluster.nodes.iter().for_each(|node| node.exec("CONFIG SET cluster-node-timeout 600000"));
    let setup = Setup::new("store.timeout = '2s'\nsession.touch_interval = '3m'").form("plain", "jdk");
    setup.on(&Arc::new(cluster)).native(&["--threads", "1"]).without_reaper().start()
}

#[test]
fn reads_on_healthy_shards_do_not_notice_a_frozen_seed() {
    let rig = rig_for_freezing();
    let seed = rig.redis.node();
    let (healthy, mut frozen) = (session_away_from(&rig, seed), session_on(&rig, seed));
    let maps_told =
        || rig.redis.nodes[1..].iter().map(|node| node.calls("cluster|nodes") + node.calls("cluster")).sum::<usize>();
    seed.signal("STOP");
    for _ in 0..2 {
        frozen.get("/").problem(503, "store-unavailable");
        let before = maps_told();
        assert_eq!((healthy.data(), maps_told()), (json!({"a": 1}), before));
    }
    seed.signal("CONT");
    eventually("its sessions are back", || frozen.get("/").status == 200);
}

#[test]
fn sockets_on_healthy_shards_close_while_a_master_is_frozen() {
    let rig = rig_for_freezing();
    let node = &rig.redis.nodes[1];
    let mut healthy = session_away_from(&rig, node);
    let [(mut ending, _first), (mut unknown, mut origin)] = [&healthy, &session_on(&rig, node)].map(open_socket);
    node.signal("STOP");
    healthy.update(json!({"logout": true}));
    assert_eq!(ending.rest().unwrap()[0], 0x88);
    origin.write(b"\x81\x02hi").unwrap();
    assert_eq!(unknown.read(4).unwrap(), b"\x81\x02hi");
    node.signal("CONT");
}

#[test]
fn ready_fails_where_one_address_hides_several_shards_and_names_the_cure() {
    let node = Node::start("save ''\ncluster-enabled yes");
    node.run::<()>("CLUSTER ADDSLOTS", Vec::from_iter(0..16384));
    eventually("it serves", || node.try_run::<()>("GET", "a").is_ok());
    let redis = Arc::new(Redis { nodes: vec![node], sentinels: Vec::new(), settings: String::new() });
    let setup = Setup::new("").on(&redis).without_reaper();
    let detail = setup.clone().start().browser().get("/.edge-session/ready").problem(503, "store-unavailable");
    assert!(detail.contains("put a hash tag in store.namespace"), "{detail}");

    let rig = setup.namespace("{spring}:session").start();
    rig.browser().get("/.edge-session/ready").ok();
    let [mut owner, other] = [(); 2].map(|()| rig.logged_in("tagged"));
    owner.update(json!({"rotate": true, "set": {"a": 1}, "revoke": "others"}));
    assert_eq!((owner.data(), other.context()), (json!({"a": 1}), None));
}

#[test]
fn sessions_spread_over_the_shards_and_a_warm_read_is_one_call() {
    let rig = rig(Redis::cluster(), "session.touch_interval = '3m'");
    let mut browsers: Vec<_> = (0..40).map(|_| rig.logged_in("spread")).collect();
    assert!(rig.redis.masters().all(|node| !node.run::<Vec<String>>("KEYS", "*:sessions:*").is_empty()));

    assert!(rig.redis.masters().all(|node| !node.run::<Vec<String>>("KEYS", "*}:session:*").is_empty()));

    let key = rig.key(&format!("sessions:{}", browsers[0].id()));
    let mut waiting = None;
    rig.redis.move_slot_of(&key, || {
        assert_eq!(browsers[0].member("user"), "spread");
        // Redis runs no script on several keys of a split slot, so a write waits for the move.
        let write = Request::post("/").update(json!({"set": {"asked": true}}));
        waiting = browsers[0].with_cookies(write).open(rig.edge.port).ok();
        let is_refused = |node: &Node| node.info("errorstat_TRYAGAIN").is_some();
        eventually("the write has met the split", || rig.redis.masters().any(is_refused));
    });
    waiting.unwrap().message().unwrap().ok();
    assert_eq!(browsers[0].data(), json!({"asked": true}));
    let owner = rig.redis.master_of(&key);
    let asked_for_map = || rig.redis.nodes.iter().map(|node| node.info("cmdstat_cluster|nodes")).collect::<Vec<_>>();
    eventually("a read meets a warm instance", || {
        let before = asked_for_map();
        let commands = owner.commands_during(|| drop(browsers[0].data()));
        let is_one_call = matches!(&commands[..], [call, inner]
            if call.starts_with("EVALSHA ") && *inner == format!("HGETALL {key}"));
        is_one_call && asked_for_map() == before
    });

    browsers.iter_mut().for_each(|browser| drop(browser.update(json!({"timeout": 1}))));
    rig.with_sweeps("every shard is swept", || (rig.admin("GET", "stats")["events"]["expired"] == 40).then_some(()));
    assert!(rig.keys("*spread").is_empty());
}

/// In a planned failover the old master pauses writes, and answers reads until it hears that the
/// replica has taken over. That is milliseconds after the replica's first write; here it is longer.
#[test]
fn a_master_that_is_handing_over_is_not_believed() {
    let rig = rig(Redis::cluster(), "session.touch_interval = '3m'");
    let (browser, other) = (rig.logged_in("leaver"), rig.another_edge());
    let old = rig.redis.master_of(&rig.key(&format!("sessions:{}", browser.id())));
    old.exec("CLIENT PAUSE 600000 WRITE");
    std::thread::scope(|threads| {
        let read = threads.spawn(|| browser.context());
        eventually("the read has arrived", || read.is_finished() || old.info("blocked_clients").unwrap() == "1");
        rig.redis.promote(rig.redis.replica_of(old));
        Browser { port: other.port, ..browser.clone() }.update(json!({"logout": true}));
        old.exec("CLIENT UNPAUSE");
        assert_eq!(read.join().unwrap(), None);
    });
}

#[test]
fn the_sweep_repairs_a_write_whose_follow_ups_were_lost() {
    let rig = rig(Redis::cluster(), "store.timeout = '500ms'");
    let mut browser = rig.browser();
    eventually("the login is stored", || browser.try_update(json!({"login": {"user": "torn"}})).status == 200);
    let handle = browser.handle();
    // Redis lets the guarded part through and refuses the first command that follows it.
    let allow = |rule| rig.redis.nodes.iter().for_each(|node| node.run::<()>("ACL SETUSER default", rule));
    allow("-xadd");
    browser.clone().try_update(json!({"logout": true})).problem(503, "store-unavailable");
    allow("+xadd");
    assert_eq!((browser.context(), rig.history(&handle).len()), (None, 2));
    assert_eq!(rig.await_ending(&handle)["reason"], "logout");
    rig.with_sweeps("nothing is unfinished", || rig.keys("{edge*}:unfinished").is_empty().then_some(()));
}

#[test]
fn a_session_is_ended_while_its_record_still_has_its_first_id() {
    let rig = rig(Redis::cluster(), "session.touch_interval = '3m'");
    let mut browser = rig.browser();
    browser.update(json!({"set": {"a": 1}}));
    let (first_id, handle) = (browser.id(), browser.handle());
    browser.update(json!({"rotate": true}));
    // So it is between the change of id and the call that tells the ledger.
    let record = rig.ledger_key(&handle, &format!("session:{handle}"));
    rig.redis.run::<()>("HSET", (record, "id", first_id));
    assert_eq!(rig.edge.admin("DELETE", &format!("sessions/{handle}"), "").status, 204);
    assert_eq!(browser.context(), None);
}

#[test]
fn a_write_that_the_ledger_hears_of_late_does_not_put_off_an_ending() {
    let setup = Setup::new("session.touch_interval = '3m'").form("plain", "jdk");
    let rig = setup.on(&Arc::new(Redis::cluster())).without_reaper().start();
    let slow = rig.another_edge();
    for shortening in [json!({"timeout": 1}), json!({"timeout": 1, "rotate": true})] {
        let (mut browser, node) = until("a session is on another shard than the ledger", || {
            let browser = rig.browser_with(json!({"set": {"a": 1}}));
            let node = rig.redis.master_of(&rig.key(&format!("sessions:{}", browser.id())));
            (!node.serves(&rig.ledger_key(&browser.handle(), "due"))).then_some((browser, node))
        });
        let handle = browser.handle();

        // The slow edge stops between its write to the hash and its call to the ledger.
        let held =
            Browser { port: slow.port, ..browser.clone() }.hold_update(json!({"set": {"b": 2}, "timeout": 1800}));
        node.exec("CLIENT PAUSE 60000 WRITE");
        let mut late = held.let_go();
        eventually("the write waits", || node.info("blocked_clients").as_deref() == Some("1"));
        slow.process.signal("STOP");
        node.exec("CLIENT UNPAUSE");
        eventually("the hash is written", || rig.hash(&browser.id()).contains_key("sessionAttr:b"));
        browser.update(shortening);
        slow.process.signal("CONT");
        late.message().unwrap().ok();

        let ending = rig.await_ending(&handle);
        assert_eq!((&ending["reason"], &ending["data"]), (&json!("idle"), &json!({"a": 1, "b": 2})));
    }
}

#[test]
fn a_write_of_attributes_does_not_visit_the_ledger() {
    let rig = rig(Redis::cluster(), "session.touch_interval = '3m'");
    let mut browser = rig.logged_in("frugal");
    let ledger = rig.redis.master_of(&rig.ledger_key(&browser.handle(), "due"));
    let commands = ledger.commands_during(|| drop(browser.update(json!({"set": {"a": 1}}))));
    assert!(!commands.iter().any(|command| command.contains("{edge")), "{commands:?}");
}

#[test]
fn a_node_that_lists_itself_with_no_host_is_where_it_was_reached() {
    let node = Node::start("save ''\ncluster-enabled yes");
    node.run::<()>("CLUSTER ADDSLOTS", Vec::from_iter(0..16384));
    eventually("it serves", || node.try_run::<()>("GET", "a").is_ok());
    assert!(node.run::<String>("CLUSTER", "NODES").contains(" :"));
    let settings = "store.topology = 'cluster'\n".into();
    let rig = rig(Redis { nodes: vec![node], sentinels: Vec::new(), settings }, "");
    assert_eq!(rig.logged_in("alone").member("user"), "alone");
}

#[test]
fn keep_host_reaches_each_node_by_the_name_in_redis_url() {
    let cluster = Arc::new(Redis::cluster());
    let url = cluster.url().replace("127.0.0.1", "localhost");
    let rig = Setup::new("store.keep_host = true").on(&cluster).variable("redis_url", &url).without_reaper().start();
    (0..10).for_each(|n| assert_eq!(rig.logged_in(&n.to_string()).member("user"), n.to_string()));
    let report = rig.admin("GET", "doctor").to_string();
    assert!(cluster.masters().all(|node| report.contains(&format!("localhost:{} is a master", node.port))), "{report}");
}
