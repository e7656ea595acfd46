//! SIGTERM: `ready` fails, the port closes, and what had begun is finished.

use edge_support::{Edge, Request, Wire, eventually, until};
use serde_json::json;

use crate::{Socket, rig};

fn await_closed_port(edge: &Edge) {
    eventually("the port is closed", || Wire::connect(edge.port).is_err());
}

#[test]
fn ready_fails_while_the_port_still_serves_and_a_second_signal_ends_it() {
    let rig = rig("proxy.drain_timeout = '1h'", &["--drain-delay", "1000"]);
    let mut browser = rig.logged_in("late");
    rig.edge.process.signal("TERM");
    let refusal = until("ready fails", || Some(browser.get("/.edge-session/ready")).filter(|r| r.status != 200));
    refusal.problem(503, "stopping");
    browser.get("/.edge-session/health").ok();
    assert_eq!(browser.update(json!({"set": {"a": 1}})).header("connection"), Some("close"));
    rig.edge.process.signal("TERM");
    rig.edge.process.wait();
}

#[test]
fn requests_in_flight_finish_and_their_logins_are_stored() {
    let rig = rig("proxy.drain_timeout = '1h'", &["--drain-delay", "0"]);
    let log_in = |n| rig.browser().hold_update(json!({"login": {"user": format!("u{n}")}}));
    let (held, socket): (Vec<_>, _) = ((0..50).map(log_in).collect(), Socket::open(&rig.browser()));
    let mut idle = Request::get("/").open(rig.edge.port).unwrap();
    idle.message().unwrap().ok();

    rig.edge.process.signal("TERM");
    await_closed_port(&rig.edge);
    assert_eq!((socket.close_code(), idle.rest().unwrap()), (1001, Vec::new()));
    let responses: Vec<_> = held.into_iter().map(|held| held.release().ok()).collect();
    assert!(rig.edge.process.wait().success());
    assert!(!rig.edge.process.log().contains("drain-cut-short"));

    let next = rig.another_edge();
    for (n, response) in responses.into_iter().enumerate() {
        let mut browser = edge_support::Browser::new(next.port);
        browser.accept(response);
        assert_eq!(browser.member("user"), format!("u{n}"));
    }
}

#[test]
fn a_touch_that_no_request_waits_for_is_finished_too() {
    let rig = rig("session.touch_interval = '1ms'\nevents.sweep_interval = 'off'", &["--drain-delay", "0"]);
    let (mut browser, redis) = (rig.logged_in("touched"), rig.redis.node());
    let before = rig.hash(&browser.id()).remove("lastAccessedTime");
    redis.exec("CLIENT PAUSE 600000 WRITE");
    eventually("a touch waits", || browser.get("/").status == 200 && redis.info("blocked_clients").unwrap() != "0");
    // Idle connections are closed last, so after this one only the touch is left.
    let mut idle = Request::get("/").open(rig.edge.port).unwrap();
    idle.message().unwrap().ok();
    rig.edge.process.signal("TERM");
    assert_eq!(idle.rest().unwrap(), b"");
    drop(idle);
    await_closed_port(&rig.edge);

    redis.exec("CLIENT UNPAUSE");
    assert!(rig.edge.process.wait().success());
    assert_ne!(rig.hash(&browser.id()).remove("lastAccessedTime"), before);
}

#[test]
fn a_request_that_never_ends_is_cut_at_the_drain_timeout() {
    let rig = rig("proxy.drain_timeout = '1s'", &[]);
    let mut held = rig.browser().hold(Request::get("/"));
    rig.edge.process.signal("TERM");
    rig.edge.process.wait();
    eventually("the log says why", || rig.edge.process.log().contains("proxy.drain_timeout"));
    assert!(held.client.message().is_err());
}
