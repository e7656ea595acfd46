//! Exactly one ending for each of many sessions, whatever the reapers and sweeps go through.

use std::sync::Arc;

use edge_support::{Crowd, Edge, Mode, Redis, Request, Rig, Setup, each_layout, eventually};
use serde_json::json;

const CROWD: usize = 10_000;

fn setup(settings: &str) -> Setup {
    Setup::new(&format!("store.linger = '3s'\n{settings}")).without_reaper()
}

fn start_clock(rig: &Rig) {
    rig.admin("GET", "ready");
}

#[test]
fn with_two_reapers_and_parallel_sweeps() {
    let rig = setup("events.sweep_interval = '1s'").start();
    let _reapers = [rig.reaper(), rig.reaper()];
    start_clock(&rig);
    let crowd = Crowd::gather(&rig, CROWD);
    edge_support::in_parallel(2, |_| crowd.await_endings());
    crowd.check();
}

#[test]
fn with_notifications_off() {
    let rig =
        setup("events.sweep_interval = '1s'\nevents.configure_redis = false").form("indexed-sorted", "json").start();
    let _reapers = [rig.reaper(), rig.reaper()];
    start_clock(&rig);
    Crowd::gather(&rig, CROWD).check();
    assert_eq!(rig.redis.node().run::<Vec<String>>("CONFIG GET", "notify-keyspace-events")[1], "");
}

#[test]
fn with_no_reaper_until_the_hashes_are_gone_and_then_one_killed_in_mid_sweep() {
    let rig = setup("events.sweep_batch = 20").form("reactive-indexed", "json-typed").start();
    let crowd = Crowd::gather(&rig, CROWD);
    eventually("only the live hashes are left", || {
        rig.keys("sessions:????????-????-????-????-????????????").len() == Crowd::LIVE
    });
    for _ in 0..3 {
        let (before, reaper) = (crowd.endings(), rig.reaper());
        start_clock(&rig);
        eventually("the sweep is under way", || crowd.endings() > before);
        drop(reaper);
    }
    assert!(crowd.endings() < CROWD);
    crowd.check();
}

#[test]
fn key_events_alone_tell_expired_from_deleted() {
    each_layout(Setup::new("events.sweep_interval = 'off'"), |rig| {
        rig.redis.node().exec("CONFIG SET notify-keyspace-events Egx");
        let (mut idle, deleted, mut rotated) =
            (rig.logged_in("idle"), rig.logged_in("deleted"), rig.logged_in("rotated"));
        let handles = [&idle, &deleted, &rotated].map(|browser| browser.handle());
        rotated.update(json!({"rotate": true}));
        for other in ["other:sessions:expires:1", "spring:session:sessions:expires:", "\u{0}", "123"] {
            rig.redis.run::<()>("SET", (other, 1, "PX", 1));
        }
        // Spring's logout.
        rig.redis.run::<()>(
            "DEL",
            [format!("sessions:expires:{}", deleted.id()), format!("sessions:{}", deleted.id())]
                .map(|key| rig.key(&key))
                .to_vec(),
        );
        idle.update(json!({"timeout": 1}));
        assert_eq!(rig.await_ending(&handles[0])["reason"], "idle");
        assert_eq!(rig.await_ending(&handles[1])["reason"], "external");
        assert_eq!(rig.history(&handles[2]), ["created", "login"]);
        assert!(rig.keys("*:idle").is_empty() && rig.keys("*:deleted").is_empty());
        // Spring's listeners read the hash.
        assert_eq!(rig.hash(&idle.id()).is_empty(), !rig.is_indexed());
        assert_eq!(rig.admin("GET", "stats")["swept_at"], json!(null));
    });
}

#[test]
fn the_reaper_sweeps_by_itself_and_keeps_other_notification_flags() {
    for (config, flags) in [("notify-keyspace-events Kl", Some("EKglx")), ("rename-command CONFIG ''", None)] {
        let redis = Arc::new(Redis::single(config));
        let setup = Setup::new("events.sweep_interval = '500ms'").on(&redis);
        let rig = setup.variable("redis_url", &format!("{}/3", redis.url())).variable("redis_db", "3").start();
        rig.browser_with(json!({"set": {"a": 1}, "timeout": 1}));
        eventually("the session has expired", || rig.events().iter().any(|event| event["type"] == "expired"));
        let found = redis.node().try_run::<Vec<String>>("CONFIG GET", "notify-keyspace-events").ok();
        let sorted = |reply: Vec<String>| {
            reply[1].chars().collect::<std::collections::BTreeSet<_>>().into_iter().collect::<String>()
        };
        assert_eq!(found.map(sorted).as_deref(), flags);
        assert_eq!(rig.edge.process.log().contains("notifications-off"), flags.is_none());
    }
}

#[test]
fn the_cron_component_sweeps() {
    let rig = setup("").start();
    rig.browser_with(json!({"set": {"a": 1}, "timeout": 1}));
    let directory = tempfile::tempdir().unwrap();
    let manifest = std::fs::read_to_string("deploy/cron.toml").unwrap().replace("\"0 * ", "\"* * ");
    let path = directory.path().join("cron.toml");
    std::fs::write(&path, manifest.replace("..", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let _cron = Edge::on_stand_in(path.to_str().unwrap(), &rig.variables);
    eventually("the session has expired", || rig.events().iter().any(|event| event["type"] == "expired"));
}

#[test]
fn serve_outlives_redis_and_brings_the_reaper_back() {
    let rig = setup("events.sweep_interval = '500ms'").start();
    let served = [(); 2].map(|()| Edge::serve(&rig.variables));
    rig.redis.node().kill();
    let sign = if Mode::current().is_native() { "store-unavailable" } else { "Starting it again" };
    served.iter().for_each(|edge| edge.process.await_output(sign));
    rig.redis.node().revive();
    Request::get("/").update(json!({"set": {"a": 1}, "timeout": 1})).send(served[1].port).ok();
    eventually("the session has expired", || rig.events().iter().any(|event| event["type"] == "expired"));

    served.iter().for_each(|edge| edge.process.signal("INT"));
    eventually("nothing is left running", || rig.redis.node().info("pubsub_channels").unwrap() == "0");
    eventually("the scripts have ended", || served.iter().all(|edge| edge.process.has_ended()));
}

#[test]
fn serve_exits_with_the_message_of_a_mistake() {
    let variables = [("origin", "http://127.0.0.1:1".to_owned()), ("config", "session.idle_timout = '30m'".to_owned())];
    let address = format!("127.0.0.1:{}", edge_support::free_port());
    let script =
        edge_support::Process::spawn(edge_support::serve_script(&variables.into()).args(["--listen", &address]));
    assert!(!script.wait().success());
    eventually("it has said why", || script.log().contains("error: session.idle_timout is not a setting"));
}

#[test]
fn a_server_that_refuses_some_flags_is_given_those_that_it_takes() {
    let redis = std::sync::Arc::new(edge_support::Redis::single(""));
    let relay = crate::relay::Relay::to(redis.node().port);
    let rig = Setup::new("").on(&redis).variable("redis_url", &relay.url()).without_reaper().start();
    // As Dragonfly answers.
    relay
        .answer_next("Egx", Some("-ERR CONFIG SET failed (possibly related to argument 'notify_keyspace_events')\r\n"));
    rig.admin("POST", "sweep");
    assert_eq!(redis.node().run::<Vec<String>>("CONFIG GET", "notify-keyspace-events")[1], "xE");
}
