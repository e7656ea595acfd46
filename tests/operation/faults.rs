//! Each fault under mixed load: requests end with the contract's answer, nothing acknowledged is
//! lost, nobody is logged out or in, and recovery needs no restart.

use std::sync::Arc;

use edge_support::{Browser, Redis, Request, Rig, Setup, eventually, free_port, until};
use serde_json::json;

use crate::history::{Load, under_load};
use crate::relay::Relay;

pub const SETTINGS: &str = "store.timeout = '1s'\nsession.touch_interval = '100ms'\nevents.max_length = 10000000\n\
    context.max_bytes = 50000\nstore.linger = '5s'\n";

pub fn rig(layout: &'static str, settings: &str) -> (Rig, Relay) {
    // A killed process loses nothing that it wrote, so no fsync is needed.
    let redis = Arc::new(Redis::single("appendonly yes\nappendfsync no\naof-load-truncated no"));
    let relay = Relay::to(redis.node().port);
    let setup = Setup::new(&format!("{SETTINGS}{settings}")).form(layout, "jdk").on(&redis);
    (setup.variable("redis_url", &relay.url()).without_reaper().start(), relay)
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Frozen,
    Killed,
    OutOfMemory,
    ReadOnly,
    ScriptsFlushed,
    ConnectionsCut,
    ReplyLost,
    ReplyNeverComes,
    EdgeKilled,
    ClockSkewed,
}

impl Fault {
    pub const ALL: [Self; 10] = [
        Self::Frozen,
        Self::Killed,
        Self::OutOfMemory,
        Self::ReadOnly,
        Self::ScriptsFlushed,
        Self::ConnectionsCut,
        Self::ReplyLost,
        Self::ReplyNeverComes,
        Self::EdgeKilled,
        Self::ClockSkewed,
    ];

    /// `meanwhile` runs while a lasting fault lasts.
    pub fn inflict(self, rig: &Rig, relay: &Relay, load: &Load, meanwhile: impl FnOnce()) {
        let redis = rig.redis.node();
        let last = || {
            meanwhile();
            let enough = load.operations() + 12;
            eventually("the clients have met the fault", || load.operations() >= enough);
        };
        match self {
            Self::Frozen => {
                redis.signal("STOP");
                last();
                redis.signal("CONT");
            }
            Self::Killed => {
                redis.kill();
                last();
                redis.repair_append_only_file();
                redis.revive();
            }
            Self::OutOfMemory => while_full(rig, last),
            Self::ReadOnly => {
                redis.run::<()>("REPLICAOF 127.0.0.1", free_port());
                last();
                redis.exec("REPLICAOF NO ONE");
            }
            Self::ScriptsFlushed => redis.exec("SCRIPT FLUSH"),
            Self::ConnectionsCut => redis.exec("CLIENT KILL TYPE normal"),
            Self::ReplyLost | Self::ReplyNeverComes => {
                relay.answer_next("EVALSHA", matches!(self, Self::ReplyNeverComes).then_some(""));
                eventually("a reply is lost", || relay.has_struck());
            }
            Self::EdgeKilled => load.kill_an_edge(),
            Self::ClockSkewed => load.skew_a_clock(),
        }
    }
}

/// Runs `work` while every master is out of memory.
pub fn while_full(rig: &Rig, work: impl FnOnce()) {
    let masters: Vec<_> = rig.redis.masters().collect();
    // An edge that could see so low a limit would trim the events that the checker needs.
    let on_each =
        |commands: [&str; 2]| masters.iter().for_each(|node| commands.iter().for_each(|command| node.exec(command)));
    on_each(["ACL SETUSER default -info", "CONFIG SET maxmemory 1"]);
    work();
    on_each(["CONFIG SET maxmemory 0", "ACL SETUSER default +info"]);
}

/// Has every master evict about a third of the keys that expire, whether or not they are in use.
pub fn evict_some(rig: &Rig) {
    for node in rig.redis.masters() {
        node.exec("CONFIG SET maxmemory-policy volatile-random");
        let number = |field| node.info(field).map_or(0, |text| text.parse::<usize>().unwrap());
        let used = number("used_memory") - number("mem_not_counted_for_evict");
        let keys: usize = node.run("DBSIZE", [""; 0].as_slice());
        node.run::<()>("CONFIG SET maxmemory", used - (keys * 150).min(used / 4));
        node.exec("CONFIG SET maxmemory 0");
        node.exec("CONFIG SET maxmemory-policy noeviction");
    }
}

/// Repeats a request that a busy machine made time out.
fn patiently(mut send: impl FnMut() -> edge_support::Message) -> edge_support::Message {
    until("the request succeeds", || Some(send()).filter(|response| response.status != 503)).ok()
}

fn outage(fault: Fault, layout: &'static str, reads_work: bool) {
    let (rig, relay) = rig(layout, "");
    let mut browser = rig.browser();
    patiently(|| browser.try_update(json!({"login": {"user": "patient"}, "set": {"a": 1}})));
    let verdict = under_load(&rig, 2, |load| {
        fault.inflict(&rig, &relay, load, || {
            let refusals =
                [rig.browser().try_update(json!({"set": {"a": 1}})), rig.browser().get("/.edge-session/ready")];
            let read = if reads_work { patiently(|| browser.get("/")) } else { browser.get("/") };
            for response in refusals.iter().chain((!reads_work).then_some(&read)) {
                response.problem(503, "store-unavailable");
                assert_eq!((response.session_cookie(), response.header("retry-after")), (None, Some("1")));
            }
            browser.try_update(json!({"set": {"a": 2}})).problem(503, "store-unavailable");
            rig.browser().get("/").ok();
            rig.browser().get("/.edge-session/health").ok();
        });
        let context = patiently(|| browser.get("/")).seen().context().unwrap();
        assert_eq!((&context["user"], &context["data"]), (&json!("patient"), &json!({"a": 1})));
    });
    verdict.assert_clean();
}

#[test]
fn redis_frozen() {
    outage(Fault::Frozen, "indexed", false);
}

#[test]
fn redis_killed_and_restarted_from_its_append_only_file() {
    outage(Fault::Killed, "plain", false);
}

#[test]
fn redis_out_of_memory() {
    outage(Fault::OutOfMemory, "indexed-sorted", true);
}

#[test]
fn redis_turned_read_only() {
    outage(Fault::ReadOnly, "reactive-indexed", true);
}

#[test]
fn brief_faults_under_load() {
    let (rig, relay) = rig("indexed", "");
    let verdict = under_load(&rig, 3, |load| {
        for fault in Fault::ALL[4..].repeat(2) {
            fault.inflict(&rig, &relay, load, || ());
            load.await_successes(100);
        }
    });
    verdict.assert_clean();
}

#[test]
fn flushed_scripts_cut_connections_and_lost_replies_go_unnoticed() {
    let redis = Arc::new(Redis::single(""));
    let relay = Relay::to(redis.node().port);
    let setup = Setup::new("store.timeout = '4s'\nsession.touch_interval = '3m'").on(&redis);
    let rig = setup.variable("redis_url", &relay.url()).without_reaper().start();
    let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
    let handle = browser.handle();
    for command in ["SCRIPT FLUSH", "CLIENT KILL TYPE normal"] {
        let held = browser.hold_update(json!({"rotate": true}));
        redis.node().exec(command);
        browser.accept(held.release().ok());
    }
    for reply in [None, Some("")] {
        relay.answer_next("EVALSHA", reply);
        browser.log_in("once");
        assert!(relay.has_struck());
        assert_eq!((browser.handle(), browser.member("user")), (handle.clone(), json!("once")));
    }
    assert_eq!(rig.history(&handle), ["created", "login", "login"]);
    eventually("the new id is known to have arrived", || {
        !rig.hash(&browser.id()).contains_key("sessionAttr:edge.previous")
    });
    for reply in [None, Some("")] {
        relay.answer_next("EVALSHA", reply);
        browser.update(json!({"increment": {"a": 1}, "append": {"list": [0]}}));
        assert!(relay.has_struck());
    }
    assert_eq!(browser.data(), json!({"a": 3, "list": [0, 0]}));
}

/// The request starts a session under the old id, and another changes that id before the request has stored its update.
#[test]
fn a_request_after_a_lost_answer_does_not_learn_an_id_that_another_has_made() {
    let mut rig = Setup::new("").form("indexed", "jdk").on(&Arc::new(Redis::single(""))).without_reaper().start();
    let relay = Relay::to(rig.redis.node().port);
    rig.variables.insert("redis_url", relay.url());
    let slow_edge = rig.another_edge();
    let mut quick = rig.browser_with(json!({"set": {"a": 1}}));
    let mut slow = Browser { port: slow_edge.port, ..quick.clone() };
    quick.clone().update(json!({"rotate": true}));
    // The change now seems four seconds old.
    let pointer = rig.keys(&format!("edge:moved:*{}*", quick.id())).remove(0);
    rig.redis.run::<()>("PEXPIRE", (rig.key(&pointer), 26_000));

    relay.hold_at(format!("sessions:expires:{}", quick.id()));
    std::thread::scope(|threads| {
        let answer = threads.spawn(|| slow.update(json!({"set": {"b": 2}})));
        eventually("the old id has a session", || quick.context().is_some());
        quick.update(json!({"rotate": true}));
        relay.hold(false);
        assert_eq!(answer.join().unwrap().session_cookie(), None);
    });
    assert_eq!(quick.data(), json!({"b": 2}));
}

#[test]
fn on_error_anonymous_serves_pages_but_stores_and_admits_nothing() {
    let settings =
        "store.on_error = 'anonymous'\nsession.create = 'always'\n[[route]]\nprefix = '/private'\nrequire = 'login'";
    let (rig, _relay) = rig("indexed", settings);
    let mut browser = rig.browser();
    patiently(|| browser.try_update(json!({"login": {"user": "patient"}})));
    rig.redis.node().kill();
    let response = browser.get("/").ok();
    assert_eq!((response.seen().header("edge-session-status"), response.session_cookie()), (Some("unavailable"), None));
    browser.get("/private").problem(503, "store-unavailable");

    let logout = Request::post("/").header("cookie", "remember-me=1").update(json!({"logout": true}));
    let response = browser.send(logout);
    assert_eq!((response.status, response.header("set-cookie")), (503, None));

    let held = browser.hold_update(json!({"set": {"a": 1}}));
    rig.redis.node().revive();
    held.release().problem(503, "store-unavailable");
    assert_eq!(patiently(|| browser.get("/private")).seen().context().unwrap()["data"], json!({}));
}

#[test]
fn bad_origins_and_bad_clients_harm_nobody_else() {
    let down = format!("[[route]]\nprefix = '/down'\norigin = 'http://127.0.0.1:{}'\n", free_port());
    let rig = Setup::new(&(down + "[[route]]\nprefix = '/stall'\nhead_timeout = '3s'")).without_reaper().start();
    let verdict = under_load(&rig, 4, |load| {
        let mut browser = rig.logged_in("hasty");
        browser.get("/down").problem(502, "origin-failed");
        let mut stalled = browser.hold(Request::get("/stall"));
        // More than one instance takes at a time.
        let crawling: Vec<_> =
            (0..40).map(|_| browser.hold(Request::new("POST", "/").header("content-length", 9))).collect();
        load.await_successes(100);
        drop(crawling);
        stalled.client.message().unwrap().problem(504, "origin-too-slow");

        for answer in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\ncut"] {
            let mut held = browser.hold(Request::get("/"));
            held.origin.wire.write(answer).unwrap();
            drop(held.origin);
            assert!(!held.client.message().is_ok_and(|response| response.status != 502));
        }

        // The origin has done its part of a logout, so the edge does too, with nobody waiting.
        let held = browser.hold(Request::post("/"));
        drop(held.client);
        held.origin.answer(200, b"connection: close\r\nedge-session-update: {\"logout\":true}\r\n", "");
        eventually("the session has ended", || browser.context().is_none());
    });
    verdict.assert_clean();
    assert!(verdict.statuses.keys().all(|status| matches!(status, Some(200 | 409))), "{verdict}");
}
