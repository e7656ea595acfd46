//! No secret leaves, and no client is believed about who or where it is.

use edge_support::{Mode, Request, Rig, Setup};
use serde_json::json;

const CLAIMS: [&str; 16] = [
    "X-Real-IP",
    "X-Client-IP",
    "Client-IP",
    "True-Client-IP",
    "CF-Connecting-IP",
    "Fastly-Client-IP",
    "X-Cluster-Client-IP",
    "X-Original-Forwarded-For",
    "X-Forwarded",
    "X-Forwarded-Prefix",
    "X-Forwarded-Ssl",
    "X-Envoy-External-Address",
    "Front-End-Https",
    "X-SSL-Client-Verify",
    "Remote-User",
    "X-Auth-Request-Email",
];

#[test]
fn no_method_that_echoes_reaches_an_origin() {
    let rig = Setup::new("").variable("origin_secret", "s3cret").start();
    for method in ["TRACE", "TRACK", "trace"] {
        let response = Request::new(method, "/").send(rig.edge.port);
        response.problem(405, "method-not-allowed");
        assert!(!response.body.contains("s3cret") && response.header("allow").unwrap().contains("GET"));
    }
}

#[test]
fn a_client_cannot_speak_for_the_edge() {
    let rig = Setup::new("[[route]]\nprefix = '/off'\nsession = 'off'").variable("origin_secret", "s3cret").start();
    let ours =
        ["Edge-Session", "edge_session", "EDGE.SESSION", "Edge-Session-Secret", "Edge_Session-Status", "Edge-Sessions"];
    let others = ["Spin-Client-Addr", "spin_full_url", "X-Forwarded-For", "X_Forwarded_Host", "Forwarded", "Proxy"];
    let names = ours.into_iter().chain(others).chain(CLAIMS).chain(["X_Real_IP", "SCRIPT_NAME"]);
    for path in ["/", "/off"] {
        let request = names.clone().fold(Request::get(path), |request, name| request.header(name, "forged"));
        let response = request.answer("Edge-Session", "{}").answer("Edge_Session_Later", "1").send(rig.edge.port);
        assert!(!response.body.contains("forged"), "{}", response.body);
        assert!(!response.headers.iter().any(|(name, _)| name.starts_with("edge")), "{response:?}");
        let seen = response.seen();
        assert_eq!(seen.header("edge-session-secret"), Some("s3cret"));
        // A wrapped component is owed Spin's own headers.
        assert_eq!(seen.header("spin-full-url").is_some(), Mode::current() == Mode::Middleware);
    }
    // Naming a header in `Connection` removes the client's line of it, and never the edge's.
    let request = Request::get("/").header("connection", "edge-session-secret, x-forwarded-for, edge-session-status");
    let seen = request.send(rig.edge.port).seen();
    assert!(
        ["edge-session-secret", "x-forwarded-for", "edge-session-status"].iter().all(|name| seen.all(name).len() == 1)
    );
}

#[test]
fn forwarded_headers_are_believed_only_from_a_trusted_proxy() {
    let request = Request::get("/")
        .header("host", "inner.example")
        .header("x-forwarded-for", "192.0.2.1, 198.51.100.7, 10.0.0.9")
        .header("x-forwarded-host", "shop.example")
        .header("x-forwarded-proto", "https")
        .header("true-client-ip", "203.0.113.5")
        .update(json!({"set": {"a": 1}}));
    for (settings, expected, address) in [
        ("", ["127.0.0.1", "inner.example", "http"], "127.0.0.1"),
        (
            "proxy.trusted_proxies = ['127.0.0.1', '10.0.0.0/8']",
            ["192.0.2.1, 198.51.100.7, 10.0.0.9, 127.0.0.1", "shop.example", "https"],
            "198.51.100.7",
        ),
    ] {
        let rig = Rig::new(settings);
        let seen = request.send(rig.edge.port).seen();
        assert_eq!(["for", "host", "proto"].map(|name| seen.header(&format!("x-forwarded-{name}")).unwrap()), expected);
        assert_eq!(rig.admin("GET", "sessions")["sessions"][0]["client_address"], address);
    }
}

#[test]
fn a_trusted_proxy_passes_on_nothing_that_its_client_made_up() {
    let rig = Rig::new("proxy.trusted_proxies = ['127.0.0.1']");
    let request = Request::get("/")
        .header("forwarded", "host=forged.example")
        .header("x_real_ip", "forged")
        .header("x-forwarded-for", "198.51.100.7")
        .header("x-forwarded-host", "forged.example, shop.example")
        .header("x-forwarded-proto", "forged, https");
    let response = CLAIMS.iter().fold(request, |request, name| request.header(name, "vouched")).send(rig.edge.port);
    assert!(!response.body.contains("forged"), "{}", response.body);
    assert_eq!(response.body.matches("vouched").count(), CLAIMS.len());
    assert_eq!(response.seen().header("x-forwarded-host"), Some("shop.example"));

    for host in ["shop.example/x", "a@shop.example", "shop.example:port"] {
        Request::get("/").header("x-forwarded-host", host).send(rig.edge.port).problem(400, "bad-request");
    }
}

#[test]
fn where_the_platform_names_the_client_no_other_address_counts() {
    let rig = Rig::new("proxy.client_ip_header = 'True-Client-IP'");
    let request = Request::get("/").header("spin-client-addr", "192.0.2.1:1").header("x-forwarded-for", "192.0.2.1");
    let seen = request.clone().header("true-client-ip", "203.0.113.5").update(json!({"set": {"a": 1}}));
    let seen = seen.send(rig.edge.port).seen();
    assert_eq!(rig.admin("GET", "sessions")["sessions"][0]["client_address"], "203.0.113.5");

    // On Spin the peer's address comes in a header, which such a platform may let a client set.
    let peer = Mode::current().is_native().then_some("127.0.0.1");
    let hops: Vec<_> = ["203.0.113.5"].into_iter().chain(peer).collect();
    assert_eq!(seen.header("x-forwarded-for"), Some(hops.join(", ").as_str()));
    assert_eq!(request.send(rig.edge.port).seen().header("x-forwarded-for"), peer);
}
