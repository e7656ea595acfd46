//! The hop over the network, which middleware does not have.

use std::sync::atomic::{AtomicUsize, Ordering};

use edge_support::{Mode, Request, Rig, Server, Setup, free_port};
use serde_json::json;

#[test]
fn the_longest_prefix_chooses_the_origin_by_whole_segments() {
    let other = Server::echoing();
    let rig = Rig::new(&format!(
        "[[route]]\nprefix = '/shop'\norigin = '{}'\n[[route]]\nprefix = '/shop/old/'\norigin = 'ORIGIN/base/'",
        other.url()
    ));
    let mut browser = rig.logged_in("roamer");
    for (path, server, target) in [
        ("/shop", other, "/shop"),
        ("/shop/older?a", other, "/shop/older?a"),
        ("/shopping", rig.origin, "/shopping"),
        ("/shop/old/x?a", rig.origin, "/base/shop/old/x?a"),
    ] {
        let seen = browser.get(path).seen();
        assert_eq!((format!("http://{}", seen.header("host").unwrap()), &*seen.target), (server.url(), target));
        assert_eq!(seen.context().unwrap()["user"], "roamer");
    }
    browser.get("/shop/old/%2e%2e%2f..%2f..%2fsecret").problem(400, "ambiguous-path");
}

#[test]
fn a_redirect_to_the_origins_own_address_names_the_public_one() {
    let rig = Rig::new("[[route]]\nprefix = '/app'\norigin = 'ORIGIN/base'");
    let origin = rig.origin.url();
    for (path, location, public) in [
        ("/", format!("{origin}/login?a=b"), "http://shop.example/login?a=b".to_owned()),
        ("/", format!("{origin}0/x"), format!("{origin}0/x")),
        ("/", format!("/go?to={origin}/"), format!("/go?to={origin}/")),
        ("/app", format!("{origin}/base/app/x"), "http://shop.example/app/x".into()),
        ("/app", "/base//other.example".into(), "/other.example".into()),
    ] {
        let request = Request::get(path).header("host", "shop.example").answer_status(302).answer("location", location);
        assert_eq!(request.send(rig.edge.port).header("location"), Some(public.as_str()));
    }
}

#[test]
fn every_header_that_names_the_origins_host_or_base_path_is_mapped() {
    let rig = Rig::new("proxy.trusted_proxies = ['127.0.0.1']\n[[route]]\nprefix = '/app'\norigin = 'ORIGIN/base'");
    for (name, sent, expected) in [
        ("set-cookie", "a=/base; Path=/base; HttpOnly", "a=/base; Path=/; HttpOnly"),
        ("set-cookie", "a=1; path=/base/app/; Domain=127.0.0.1", "a=1; Path=/app/"),
        ("set-cookie", "a=1; Path=/basement; Domain=shop.example", "a=1; Path=/basement; Domain=shop.example"),
        ("set-cookie", "SESSION=abc; Path=/base/", "SESSION=abc; Path=/; Secure"),
        ("location", "ORIGIN/base/app/x", "PUBLIC/app/x"),
        ("location", "PUBLIC/base/app/x?a", "PUBLIC/app/x?a"),
        ("location", "PUBLIC/base/other", "PUBLIC/base/other"),
        ("content-location", "/base/app/x.json", "/app/x.json"),
        ("refresh", "5; URL=ORIGIN/base/app", "5; URL=PUBLIC/app"),
        (
            "link",
            "</base/app/a.css>; rel=preload, <ORIGIN/base/app?p=2>; rel=next",
            "</app/a.css>; rel=preload, <PUBLIC/app?p=2>; rel=next",
        ),
        ("hx-redirect", "/base/app", "/app"),
        ("access-control-allow-origin", "ORIGIN", "PUBLIC"),
        ("content-security-policy", "img-src ORIGIN; form-action 'self'", "img-src ORIGIN PUBLIC; form-action 'self'"),
        ("reporting-endpoints", "main=\"ORIGIN/base/app/r\"", "main=\"PUBLIC/app/r\""),
        ("etag", "/base/app", "/base/app"),
    ] {
        let fill =
            |text: &str| text.replace("ORIGIN", &rig.origin.url()).replace("PUBLIC", "https://shop.example:8443");
        let request = Request::get("/app").header("x-forwarded-host", "shop.example").header("x-forwarded-port", 8443);
        let response = request.header("x-forwarded-proto", "https").answer(name, fill(sent)).send(rig.edge.port);
        assert_eq!(response.header(name), Some(fill(expected).as_str()), "{sent}");
    }
}

#[test]
fn a_link_with_the_base_path_is_redirected_and_then_guarded() {
    let settings = "[[route]]\nprefix = '/admin'\nrequire = 'login'\n[[route]]\nprefix = '/app/real'";
    let rig = Setup::new(settings).variable("origin", "ORIGIN/app").start();
    for (path, public) in
        [("/app/login?a", "/login?a"), ("/app/admin", "/admin"), ("/app//other.example", "/other.example")]
    {
        let response = Request::post(path).send(rig.edge.port);
        assert_eq!((response.status, response.header("location")), (307, Some(public)));
    }
    for path in ["/apple", "/app/real/x"] {
        assert_eq!(rig.browser().get(path).ok().seen().target, format!("/app{path}"));
    }
}

#[test]
fn a_request_that_is_safe_to_repeat_survives_the_closing_of_an_idle_connection() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    // It hangs up on each request the first time, and on `/never` always.
    let flaky = Server::start(|call| {
        let answers = CALLS.fetch_add(1, Ordering::Relaxed) == 1 && call.request.target != "/never";
        answers.then(|| call.answer(200, b"", ""))?
    });
    let rig = Setup::new("").variable("origin", &flaky.url()).start();
    for (request, expected) in [
        (Request::get("/"), (200, 2)),
        (Request::new("DELETE", "/"), (200, 2)),
        (Request::get("/never"), (502, 2)),
        (Request::post("/"), (502, 1)),
        (Request::new("PUT", "/").body("once"), (502, 1)),
    ] {
        assert_eq!((request.send(rig.edge.port).status, CALLS.swap(0, Ordering::Relaxed)), expected);
    }
}

#[test]
fn headers_of_one_connection_stay_on_it() {
    let rig = Rig::new("");
    let request = Request::get("/").header("keep-alive", "timeout=5").header("proxy-authorization", "Basic x");
    let response = request
        .answer("Connection", "x-hop")
        .answer("x-hop", "1")
        .answer("Keep-Alive", "timeout=5")
        .send(rig.edge.port);
    assert_eq!(["connection", "x-hop", "keep-alive"].map(|name| response.header(name)), [None; 3]);
    assert_eq!(["keep-alive", "proxy-authorization"].map(|name| response.seen().all(name).len()), [0; 2]);
}

#[test]
fn an_origin_that_fails_or_stalls_gets_the_edges_answer() {
    let rig = Rig::new(&format!(
        "[[route]]\nprefix = '/down'\norigin = 'http://127.0.0.1:{}'\n\
         [[route]]\nprefix = '/head'\nhead_timeout = '3s'\n[[route]]\nprefix = '/body'\nbody_timeout = '500ms'",
        free_port()
    ));
    let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
    assert!(browser.get("/down").problem(502, "origin-failed").contains("refused"));
    let mut held = browser.hold(Request::get("/head"));
    held.client.message().unwrap().problem(504, "origin-too-slow");

    let mut held = browser.hold(Request::post("/"));
    drop(held.origin);
    held.client.message().unwrap().problem(502, "origin-failed");

    let mut held = browser.hold(Request::post("/"));
    held.origin.wire.write("not HTTP\r\n\r\n").unwrap();
    held.client.message().unwrap().problem(502, "origin-failed");

    // Neither a cut body nor a stalled one may look complete.
    for (path, update) in [("/", ""), ("/", "edge-session-update: {\"set\":{\"a\":2}}\r\n"), ("/body", "")] {
        let mut held = browser.hold(Request::get(path));
        held.origin
            .wire
            .write(format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n{update}\r\n4\r\nhalf\r\n"))
            .unwrap();
        let head = held.client.head().unwrap();
        let _still_open = (path == "/body").then_some(held.origin);
        assert_eq!(held.client.body(&head).unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
    }
    assert_eq!(browser.data(), json!({"a": 2}));
}

#[test]
fn the_allow_list_can_be_narrowed_without_a_rebuild() {
    // The list is Spin's.
    if Mode::current().is_native() {
        return;
    }
    let other = Server::echoing();
    let rig = Setup::new(&format!("[[route]]\nprefix = '/other'\norigin = '{}'", other.url()))
        .variable("allow_origin", "ORIGIN")
        .variable("allow_redis", "redis://127.0.0.1:*")
        .start();
    let mut browser = rig.logged_in("narrow");
    assert!(browser.get("/other").problem(502, "origin-failed").contains("allowed_outbound_hosts"));
}

#[test]
fn an_origin_is_required() {
    for origin in ["", "shop.example", "http://user:s3cret@shop.example"] {
        for detail in Setup::new("").variable("origin", origin).mistake(&["/", "/.edge-session/ready"]) {
            assert!(detail.contains("origin must be") && !detail.contains("s3cret"), "{detail}");
        }
    }
}
