//! Reads from a replica near the edge. Whatever becomes of the replica costs time, and never a wrong answer.

use std::sync::Arc;

use edge_session::codec::Encoding;
use edge_support::{ADMIN_TOKEN, Browser, Edge, Message, Mode, Node, Redis, Request, Rig, Setup, eventually};
use serde_json::json;

use crate::relay::Relay;

pub const PRIMARY: &str = "repl-diskless-sync-delay 0";
const MARKER: &str = "SESSION.wrote";
/// With this a replica that is cut off counts for the rest of a test.
const LONG: &str = "store.max_staleness = '10m'\n";

/// A replica, and the link by which it follows its primary.
pub struct Replica {
    pub node: Node,
    pub link: Relay,
}

impl Replica {
    pub fn of(primary: &Redis) -> Self {
        let link = Relay::to(primary.node().port);
        let node = Node::start(&format!("replicaof 127.0.0.1 {}", link.port));
        eventually("the replica is in step", || node.info("master_link_status").as_deref() == Some("up"));
        Self { node, link }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.node.port)
    }
}

fn start(settings: &str) -> (Rig, Replica) {
    let redis = Arc::new(Redis::single(PRIMARY));
    let replica = Replica::of(&redis);
    (Setup::new(settings).on(&redis).variable("redis_read_url", &replica.url()).without_reaper().start(), replica)
}

/// Whether a request for this path passed without a read of the primary.
fn is_near(rig: &Rig, browser: &mut Browser, path: &str) -> bool {
    let commands = rig.redis.commands_during(|| _ = browser.get(path).ok());
    !commands.iter().any(|command| command.to_uppercase().contains("HGETALL"))
}

/// A browser that has logged in, whose last write is long past, and that reads from the replica.
fn settled(rig: &Rig, port: u16, user: &str) -> Browser {
    let mut browser = Browser::new(port);
    browser.log_in(user);
    assert!(browser.cookies.remove(MARKER).is_some());
    eventually("the replica answers", || is_near(rig, &mut browser, "/"));
    browser
}

#[test]
fn a_client_reads_its_own_writes_from_a_replica_that_is_behind() {
    let (rig, replica) = start(LONG);
    let mut browser = settled(&rig, rig.edge.port, "pat");
    replica.link.hold(true);
    let line = browser.update(json!({"set": {"a": 1}})).all("set-cookie").join("\n");
    assert!(line.starts_with(MARKER) && line.contains("Max-Age=601") && line.contains("HttpOnly"), "{line}");
    assert_eq!(browser.data(), json!({"a": 1}));
    assert!(!browser.get("/").seen().all("cookie").concat().contains(MARKER));
    browser.cookies.remove(MARKER);
    assert_eq!(browser.data(), json!({}), "the replica was not behind");

    // An update is decided on what the primary holds, where `a` is there to be removed.
    browser.send(Request::get("/").update(json!({"remove": ["a"]}))).ok();
    assert_eq!(browser.data(), json!({}));
}

#[test]
fn whatever_spring_may_have_written_in_marks_the_client() {
    let (rig, _replica) = start("[[route]]\nprefix = '/off'\nsession = 'off'");
    let mut browser = rig.logged_in("pat");
    browser.cookies.remove(MARKER);
    let is_marked = |response: Message| response.all("set-cookie").iter().any(|line| line.starts_with(MARKER));
    let answered = |browser: &Browser, request, status: u16| {
        let mut held = browser.hold(request);
        held.origin.wire.write(format!("HTTP/1.1 {status} X\r\nlocation: /\r\ncontent-length: 0\r\n\r\n")).unwrap();
        is_marked(held.client.head().unwrap())
    };
    for (method, path, status, expected) in [
        ("GET", "/", 200, false),
        ("GET", "/", 304, false),
        ("GET", "/", 302, true),
        ("POST", "/", 200, true),
        ("DELETE", "/", 500, true),
        ("POST", "/off", 200, true),
    ] {
        assert_eq!(answered(&browser, Request::new(method, path), status), expected, "{method} {path} {status}");
    }
    assert!(!answered(&rig.browser(), Request::post("/"), 302), "a visitor with no session was marked");
}

#[test]
fn the_replica_never_refuses_anyone_and_a_route_can_do_without_it() {
    let routes =
        "[[route]]\nprefix = '/admin'\nrequire_roles = ['admin']\n[[route]]\nprefix = '/pay'\nread = 'primary'";
    let (rig, replica) = start(&format!("{LONG}{routes}"));
    let mut browser = settled(&rig, rig.edge.port, "pat");
    replica.link.hold(true);

    let mut newcomer = rig.logged_in("sam");
    newcomer.cookies.remove(MARKER);
    assert_eq!(newcomer.member("user"), "sam");

    assert_eq!(browser.get("/admin").status, 403);
    let stamp = json!({"at": edge_support::now(), "user": "pat", "roles": ["admin"]}).to_string();
    rig.put(&browser.id(), "sessionAttr:edge.login", &Encoding::Jdk.string(&stamp));
    browser.get("/admin").ok();

    rig.admin("DELETE", "users/pat/sessions");
    assert!(browser.context().is_some(), "the replica was not behind");
    assert!(browser.context_at("/pay").is_none());
    assert!(browser.clone().send(Request::post("/")).seen().context().is_none());
    browser.send(Request::get("/").update(json!({"set": {"a": 1}}))).problem(409, "session-ended");
}

#[test]
fn a_logout_from_elsewhere_counts_within_the_bound_when_the_replica_is_cut_off() {
    let (rig, replica) = start("");
    // On Spin, each request gets a new instance.
    let forgetful = (!Mode::current().is_native())
        .then(|| Edge::start("deploy/hosted.toml", &rig.variables, &["--max-instance-reuse-count", "1"]));
    let port = forgetful.as_ref().unwrap_or(&rig.edge).port;
    let (leaver, mut stayer) = (settled(&rig, port, "pat"), settled(&rig, port, "sam"));
    replica.node.exec("SAVE");
    replica.link.hold(true);
    rig.admin("DELETE", "users/pat/sessions");
    let bound = edge_support::now() + 2000;
    eventually("the session has ended", || {
        let is_late = edge_support::now() > bound;
        let has_ended = leaver.context().is_none();
        assert!(has_ended || !is_late);
        is_late
    });
    assert_eq!(stayer.member("user"), "sam");

    replica.node.kill();
    assert_eq!(stayer.member("user"), "sam");
    replica.node.revive();
    assert!(replica.node.run::<bool>("EXISTS", rig.key(&format!("sessions:{}", leaver.id()))));
    assert!(leaver.context().is_none());

    replica.link.hold(false);
    eventually("the replica answers again", || is_near(&rig, &mut stayer, "/"));
    assert!(leaver.context().is_none());
    replica.node.signal("STOP");
    assert_eq!(stayer.member("user"), "sam");
    replica.node.signal("CONT");
}

#[test]
fn a_heartbeat_from_the_future_shows_nothing() {
    let (rig, replica) = start(LONG);
    let mut browser = settled(&rig, rig.edge.port, "pat");
    replica.link.hold(true);
    replica.node.exec("CONFIG SET replica-read-only no");
    let key = rig.key(&rig.keys("edge:heartbeat:*")[0]);
    replica.node.run::<()>("SET", (key, edge_support::now() + 60_000));
    assert!(!is_near(&rig, &mut browser, "/"));
}

#[test]
fn a_read_waits_for_no_touch_and_needs_no_primary() {
    let (rig, _replica) = start(&format!("{LONG}session.touch_interval = '1ms'"));
    let mut browser = Browser::new(rig.edge.port);
    browser.log_in("pat");
    browser.cookies.remove(MARKER);
    eventually("the replica answers", || is_near(&rig, &mut browser, "/"));
    rig.redis.node().signal("STOP");
    let user = browser.member("user");
    rig.redis.node().signal("CONT");
    assert_eq!(user, "pat");
}

#[test]
fn a_client_that_can_keep_no_marker_reads_from_the_primary() {
    let (rig, replica) = start(&format!("{LONG}cookie.header = 'x-auth-token'"));
    let login = Request::get("/").update(json!({"login": {"user": "pat"}})).send(rig.edge.port).ok();
    assert!(login.all("set-cookie").is_empty());
    let read = Request::get("/").header("x-auth-token", login.all("x-auth-token")[0]).send(rig.edge.port);
    assert!(read.seen().context().is_some());
    assert_eq!(replica.node.calls("hgetall"), 0);
}

#[test]
fn the_doctor_tells_whether_the_replica_follows_this_primary() {
    let (rig, replica) = start("");
    let finding = || {
        let report = rig.admin("GET", "doctor");
        report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == "replica").unwrap().clone()
    };
    eventually("the doctor is content", || finding()["status"] == "ok");
    replica.node.exec("REPLICAOF NO ONE");
    assert!(finding()["message"].as_str().unwrap().contains("no replica of redis_url"));
    replica.node.kill();
    assert!(finding()["message"].as_str().unwrap().contains("could not be checked"));
}

#[test]
fn the_server_shows_the_share_of_near_reads_and_the_lag() {
    let redis = Arc::new(Redis::single(PRIMARY));
    let replica = Replica::of(&redis);
    let rig = Setup::new("").on(&redis).variable("redis_read_url", &replica.url()).native(&[]).without_reaper().start();
    let metric = |name: &str| {
        let request = Request::get("/.edge-session/metrics").header("authorization", format!("Bearer {ADMIN_TOKEN}"));
        let text = request.send(rig.edge.port).ok().body;
        text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok())
    };
    eventually("a quiet server has a heartbeat", || {
        metric("edge_session_replica_lag_seconds").is_some_and(|lag| lag < 2.0)
    });
    settled(&rig, rig.edge.port, "pat").send(Request::post("/")).ok();
    for source in ["replica", "primary"] {
        assert!(metric(&format!("edge_session_session_reads_total{{source=\"{source}\"}}")) >= Some(1.0), "{source}");
    }
    replica.link.hold(true);
    eventually("the lag is unknown", || metric("edge_session_replica_lag_seconds") == Some(f64::INFINITY));
}

#[test]
fn settings_that_cannot_work_with_a_replica_are_refused() {
    let nested = "[[route]]\nprefix = '/pay'\nread = 'primary'\n[[route]]\nprefix = '/pay/slow'\nhead_timeout = '5m'";
    for (settings, url, expected) in [
        ("", "http://replica", "redis_read_url must be"),
        ("", "redis://127.0.0.1:1/3", "the same database"),
        ("store.topology = 'cluster'", "redis://127.0.0.1:1", "does not work with store.topology"),
        (nested, "", r#"read = "near""#),
    ] {
        for message in Setup::new(settings).variable("redis_read_url", url).mistake(&["/"]) {
            assert!(message.contains(expected), "{message}");
        }
    }
}
