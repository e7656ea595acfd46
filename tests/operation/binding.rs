//! Bound sessions: what they cost, and what becomes of them when Redis is gone, full or far, or when time passes.

use std::sync::Arc;

use edge_support::{Browser, Device, Redis, Request, Rig, Setup, eventually};
use serde_json::json;

use crate::full::fill;
use crate::replica::{PRIMARY, Replica};
use crate::{open_socket, socket_request};

fn setup(settings: &str) -> Setup {
    let always = "session.device_binding = true\nsession.touch_interval = '3m'";
    Setup::new(&format!("{always}\n{settings}\n[[route]]\nprefix = '/guarded'\nrequire = 'login'")).without_reaper()
}

fn bound(rig: &Rig) -> (Browser, Device) {
    let mut browser = rig.browser();
    let login = edge_support::until("a login is stored", || {
        Some(browser.try_update(json!({"login": {"user": "olga"}}))).filter(|login| login.status == 200)
    });
    let device = Device::bind(&mut browser, &login);
    (browser, device)
}

#[test]
fn a_bound_read_is_one_command() {
    let rig = setup("").on(&Arc::new(Redis::single(""))).start();
    let (browser, _) = bound(&rig);
    let commands = rig.redis.commands_during(|| assert_eq!(browser.member("bound"), true));
    assert_eq!(commands, [format!("HGETALL {}", rig.key(&format!("sessions:{}", browser.id())))]);
}

#[test]
fn an_outage_of_redis_ends_no_binding_and_hands_no_origin_an_unchecked_id() {
    let redis = Arc::new(Redis::single(""));
    let rig = setup("store.on_error = 'anonymous'").on(&redis).start();
    let (browser, device) = bound(&rig);
    let mut browser = browser.ten_minutes_later();
    redis.node().exec("SAVE");
    redis.node().kill();
    browser.send(device.question()).problem(503, "store-unavailable");
    // A Spring app that got no id starts a session.
    let passed = browser.send(Request::get("/").answer("set-cookie", "SESSION=new; Path=/")).ok();
    assert_eq!((passed.seen().header("cookie"), passed.header("set-cookie")), (None, None));

    redis.node().revive();
    eventually("Redis is back", || browser.send(device.question()).status == 403);
    device.renew(&mut browser);
    assert_eq!(browser.member("user"), "olga");
}

#[test]
fn a_full_redis_binds_renews_and_counts() {
    let rig = setup("").on(&Arc::new(Redis::single(""))).start();
    let mut browser = rig.browser();
    let login = browser.log_in("olga");
    fill(&rig.redis);
    Device::bind(&mut browser, &login).renew(&mut browser);
    assert_eq!((browser.member("bound"), browser.ten_minutes_later().context()), (json!(true), None));
    assert_eq!(rig.admin("GET", "stats")["refused_cookies"], 1);
}

#[test]
fn a_replica_lets_the_owner_in_and_no_copy() {
    let redis = Arc::new(Redis::single(PRIMARY));
    let replica = Replica::of(&redis);
    let rig = setup("").on(&redis).variable("redis_read_url", &replica.url()).start();
    let (mut browser, _) = bound(&rig);
    browser.cookies.remove("SESSION.wrote");
    eventually("the replica answers", || {
        let mut is_bound = false;
        let commands = redis.commands_during(|| is_bound = browser.member("bound") == true);
        is_bound && !commands.iter().any(|command| command.contains("HGETALL"))
    });
    assert_eq!(browser.ten_minutes_later().context(), None);
}

#[test]
fn by_a_clock_ten_minutes_on_a_copy_opens_no_socket_and_the_owner_renews() {
    let rig = setup("").on(&Arc::new(Redis::single(""))).native(&[]).start();
    let (mut owner, device) = bound(&rig);
    let [sooner, later] = [300, 600].map(|seconds| rig.edge_with_clock_ahead(seconds));
    open_socket(&Browser { port: sooner.port, ..owner.clone() });

    owner.port = later.port;
    let mut thief = owner.clone();
    assert_eq!([(); 2].map(|()| thief.send(socket_request("/guarded")).status), [307, 401]);
    device.renew(&mut owner);
    owner.get("/guarded").ok();
}
