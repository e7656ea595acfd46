//! Everything but the session passes as it was sent.

use edge_support::{Mode, Request, Rig};
use serde_json::json;

#[test]
fn method_target_headers_and_body_pass() {
    let rig = Rig::new("");
    for method in ["POST", "PUT", "PATCH", "DELETE", "PROPFIND", "GET"] {
        let target = "/api/%2F/x//y/../%7e?q=a+b%20c&q=%ff";
        let request = Request::new(method, target).header("x-twice", 1).header("x-twice", "é").body("Zoë");
        let response = request.answer("x-back", "1").answer("x-back", "2").answer_status(418).send(rig.edge.port);
        assert_eq!((response.status, response.all("x-back")), (418, vec!["1", "2"]));
        let seen = response.seen();
        assert_eq!(
            (&*seen.method, &*seen.target, &*seen.body, seen.all("x-twice")),
            (method, target, "Zoë", vec!["1", "é"])
        );
    }
    let seen = rig.browser().get("/").seen();
    assert_eq!((seen.header("transfer-encoding"), seen.header("content-length")), (None, None));
}

#[test]
fn responses_without_a_body_can_carry_an_update() {
    let rig = Rig::new("");
    for (method, status) in [("HEAD", 200), ("DELETE", 204), ("GET", 304), ("POST", 303)] {
        let mut browser = rig.browser();
        let response =
            browser.send(Request::new(method, "/").answer_status(status).update(json!({"set": {"a": status}})));
        assert_eq!((response.status, browser.data()), (status, json!({"a": status})));
        assert!(method != "HEAD" || response.header("content-length").is_some_and(|length| length != "0"));
    }
}

#[test]
fn both_bodies_stream() {
    let rig = Rig::new("");
    for update in ["", "edge-session-update: {\"set\":{\"a\":1}}\r\n"] {
        let request = Request::new("POST", "/").header("transfer-encoding", "chunked");
        let mut held = rig.browser().hold(request);
        held.client.write_chunk("first half").unwrap();
        assert_eq!(held.origin.wire.chunk().unwrap().unwrap(), b"first half");
        held.client.write_chunk("").unwrap();
        assert_eq!(held.origin.wire.chunk().unwrap(), None);

        held.origin
            .wire
            .write(format!("HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{update}\r\n"))
            .unwrap();
        held.origin.wire.write_chunk("data: one\n\n").unwrap();
        assert_eq!(held.client.head().unwrap().session_cookie().is_some(), !update.is_empty());
        assert_eq!(held.client.chunk().unwrap().unwrap(), b"data: one\n\n");
        held.origin.wire.write_chunk("").unwrap();
        assert_eq!(held.client.chunk().unwrap(), None);
    }
}

#[test]
fn the_edge_is_an_intermediary_as_rfc_9110_has_it() {
    let rig = Rig::new("");
    let request = Request::get("/").header("via", "1.1 cdn").header("te", "gzip, trailers");
    let seen = request.header("connection", "Upgrade").header("upgrade", "TLS/1.2").send(rig.edge.port).ok().seen();
    assert_eq!(seen.all("via"), ["1.1 cdn", "1.1 edge-session"]);
    assert_eq!((seen.header("te"), seen.header("upgrade")), (Some("trailers"), None));
    assert_eq!(Request::get("/").header("te", "gzip").send(rig.edge.port).seen().header("te"), None);

    let options = |hops| Request::new("OPTIONS", "/").header("max-forwards", hops).send(rig.edge.port).ok();
    assert_eq!(options(2).seen().header("max-forwards"), Some("1"));
    assert!(options(0).body.is_empty() && options(0).header("allow").is_some());
}

#[test]
fn a_chunked_body_arrives_or_is_refused() {
    let rig = Rig::new("");
    for method in ["GET", "PUT", "DELETE", "OPTIONS"] {
        let mut wire = Request::new(method, "/").header("transfer-encoding", "chunked").open(rig.edge.port).unwrap();
        wire.write("3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n").unwrap();
        match wire.message().unwrap() {
            response if method == "GET" && response.status != 200 => drop(response.problem(411, "length-required")),
            // The test's relay, which is no part of the product, drops a GET's body.
            _ if method == "GET" && Mode::current() == Mode::Middleware => {}
            response => assert_eq!(response.ok().seen().body, "onetwo", "{method}"),
        }
    }
}

#[test]
fn only_the_server_forwards_upgrades_and_no_host_the_edges_own_paths() {
    let rig = Rig::new("");
    let socket = Request::get("/ws")
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-key", "a");
    match socket.send(rig.edge.port) {
        response if Mode::current().is_native() => assert_eq!(response.seen().header("upgrade"), Some("websocket")),
        response => assert!(response.problem(501, "upgrade-unsupported").contains("WebSockets")),
    }
    for path in
        ["/.edge-session", "/.edge-session/nothing", "/%2Eedge-session/x", "/a/../.edge-session/x", "//.edge-session/x"]
    {
        let response = Request::get(path).send(rig.edge.port);
        assert!(matches!(response.status, 401 | 404), "{path}: {response:?}");
    }
    rig.browser().get("/.edge-sessions").ok();
}
