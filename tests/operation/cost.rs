//! Cost as counts and sizes. Times are the benchmark's business.

use std::sync::Arc;

use edge_support::{Redis, Request, Setup, each_layout, eventually, in_parallel};
use serde_json::json;

use crate::open_socket;

fn setup() -> Setup {
    Setup::new("session.touch_interval = '3m'\n[[route]]\nprefix = '/off'\nsession = 'off'").without_reaper()
}

#[test]
fn no_cookie_costs_no_command_a_read_one_and_a_write_one_more() {
    each_layout(setup(), |rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "frugal"}, "set": {"a": 0}}));
        let (redis, read) = (rig.redis.node(), format!("HGETALL spring:session:sessions:{}", browser.id()));
        let free = redis.commands_during(|| {
            rig.browser().get("/").ok();
            browser.get("/off").ok();
            Request::get("/").header("cookie", "SESSION=%").send(rig.edge.port).ok();
        });
        assert_eq!(free, [""; 0]);
        assert_eq!(redis.commands_during(|| drop(browser.get("/"))), [read.as_str()]);

        let write = redis.commands_during(|| drop(browser.update(json!({"set": {"b": 1}}))));
        assert!(write[0] == read && write[1].starts_with("EVALSHA"), "{write:?}");
        let is_wasteful = |command: &String| {
            command.starts_with("EVAL") || command.contains("sessionAttr:a ") || command.contains("{edge}")
        };
        assert!(write.len() <= 11 && !write[2..].iter().any(is_wasteful), "{write:?}");

        let many = (0..60).map(|n| format!("SESSION=dead-{n}; ")).collect::<String>();
        let looks =
            redis.commands_during(|| drop(Request::get("/").header("cookie", many.repeat(3)).send(rig.edge.port)));
        assert_eq!(looks.iter().filter(|command| command.starts_with("HGETALL")).count(), 60);
    });
}

#[test]
fn lists_and_idle_sweeps_cost_the_same_with_more_sessions() {
    each_layout(setup(), |rig| {
        let _own = [rig.logged_in("listed"), rig.logged_in("listed")];
        let cost = || {
            let routes = ["users/listed/sessions", "sessions?limit=2", "metrics", "sweep"];
            routes.iter().for_each(|route| drop(rig.edge.admin("GET", route, "").ok()));
            let commands = rig
                .redis
                .node()
                .commands_during(|| routes.iter().for_each(|route| drop(rig.edge.admin("GET", route, "").ok())));
            assert!(!commands.iter().any(|command| command.starts_with("KEYS") || command.starts_with("SCAN")));
            // How many minute buckets are probed depends on the time of day, and a new instance asks for the format.
            let varies = |command: &str| {
                command.starts_with("EXISTS spring:session:expirations:") || command.ends_with("format_3")
            };
            commands.iter().filter(|command| !varies(command)).count()
        };
        let few = cost();
        (0..100).for_each(|n| drop(rig.logged_in(&n.to_string())));
        assert_eq!(cost(), few);
    });
}

#[test]
fn a_login_and_the_first_use_of_its_id_take_few_commands_and_none_for_an_older_format() {
    for (redis, most) in [(Redis::single(""), 30), (Redis::cluster(), 48)] {
        let rig = setup().on(&Arc::new(redis)).start();
        let mut browser = rig.logged_in("frugal");
        let mut cost = || {
            let commands = rig.redis.commands_during(|| {
                browser.log_in("frugal");
                browser.get("/").ok();
                eventually("the id is confirmed", || {
                    !rig.hash(&browser.id()).contains_key("sessionAttr:edge.previous")
                });
            });
            let is_old = |command: &&String| {
                !command.starts_with("EVAL") && command.contains(":snapshot:") || command.contains("}:id:")
            };
            assert_eq!(commands.iter().find(is_old), None);
            // The next request's read counts as its own, and the rest is this test's.
            let is_ours =
                |command: &&String| !["HGETALL", "INFO", "CLUSTER"].iter().any(|name| command.starts_with(name));
            commands.iter().filter(is_ours).count() + 1
        };
        // Some logins also load a script, start the reaper's clock or begin a minute's counts.
        let costs: Vec<_> = (0..8).map(|_| cost()).collect();
        assert!(costs.iter().min() <= Some(&most), "{costs:?}");
    }
}

#[test]
fn a_small_change_to_a_large_session_adds_little_to_redis_s_log() {
    let rig = setup().on(&Arc::new(Redis::single("appendonly yes\nappendfsync no"))).start();
    let mut browser = rig.logged_in("large");
    let large = json!({"set": {"text": "x".repeat(900_000)}}).to_string();
    rig.edge.admin("PATCH", &format!("sessions/{}", browser.handle()), &large).ok();
    let logged = || rig.redis.node().info("aof_current_size").unwrap().parse::<usize>().unwrap();
    for update in [json!({"increment": {"n": 1}}), json!({"timeout": 600}), json!({"rotate": true})] {
        let before = logged();
        browser.update(update.clone());
        let most = if update.get("increment").is_some() { 2000 } else { 4000 };
        assert!((1..=most).contains(&(logged() - before)), "{update}: {}", logged() - before);
    }
    // So does one that Spring made.
    let before = logged();
    rig.put(&browser.id(), "sessionAttr:cart", b"7");
    browser.get("/").ok();
    let snapshot = rig.key(&rig.keys("edge:data:*")[0]);
    eventually("the snapshot has it", || rig.redis.run("HEXISTS", (&snapshot, "sessionAttr:cart")));
    assert!(logged() - before < 4000, "{}", logged() - before);
}

#[test]
fn a_page_of_a_users_sessions_costs_in_proportion_to_the_page() {
    let rig = setup().on(&Arc::new(Redis::single(""))).start();
    in_parallel(4, |_| (0..300).for_each(|_| drop(rig.logged_in("robot"))));
    let page =
        || assert_eq!(rig.admin("GET", "users/robot/sessions?limit=10")["sessions"].as_array().unwrap().len(), 10);
    page();
    let commands = rig.redis.node().commands_during(page);
    assert!(commands.len() <= 100, "{}", commands.len());
}

#[test]
fn sockets_cost_one_look_at_a_few_fields_of_their_session() {
    let rig = setup().on(&Arc::new(Redis::single(""))).native(&["--threads", "1"]).start();
    let browser = rig.logged_in("listener");
    let _sockets: Vec<_> = (0..50).map(|_| open_socket(&browser)).collect();
    let node = rig.redis.node();
    let commands = node.commands_during(|| {
        let before = node.calls("hmget");
        eventually("the sockets have been reviewed", || node.calls("hmget") > before);
    });
    let reads: Vec<_> = commands.iter().filter(|command| command.contains(&browser.id())).collect();
    assert!(reads.len() <= 2 && reads.iter().all(|read| read.starts_with("HMGET")), "{reads:?}");
}

#[test]
fn reads_from_a_replica_do_not_open_a_connection_each() {
    let rig = Setup::new("session.touch_interval = 0").on(&Arc::new(Redis::single(""))).native(&["--threads", "1"]);
    let rig = rig.without_reaper().start();
    let (browser, node) = (rig.logged_in("reader"), rig.redis.node());
    node.run::<()>("REPLICAOF 127.0.0.1", edge_support::free_port());
    let connections = || node.info("total_connections_received").unwrap().parse::<i64>().unwrap();
    let (before, began) = (connections(), edge_support::now());
    (0..100).for_each(|_| assert_eq!(browser.member("user"), "reader"));
    let opened = connections() - before - 1;
    assert!(opened <= 2 + (edge_support::now() - began) / 1000, "{opened}");
}
