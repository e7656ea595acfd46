//! A client that stalls or is greedy, or a server that hangs, holds only what nobody else needs.

use std::sync::{Arc, Mutex};

use edge_support::{ADMIN_TOKEN, Browser, Held, Request, Server, Setup, Wire, eventually};
use serde_json::json;

use crate::tls::curl;
use crate::{Socket, metric, raise_file_limit, rig};

/// Over the default of `proxy.max_pending`.
const CROWD: usize = 1030;

#[test]
fn uploads_of_one_byte_give_way_and_an_honest_one_does_not() {
    raise_file_limit();
    let rig = rig("", &[]);
    let mut browser = rig.logged_in("reader");
    let upload = || browser.hold(Request::new("POST", "/").header("transfer-encoding", "chunked"));
    let (mut honest, mut stalled) = (upload(), Vec::new());
    for _ in 0..CROWD {
        honest.client.write_chunk(&"x".repeat(1024)).unwrap();
        honest.origin.wire.chunk().unwrap().unwrap();
        let mut held = upload();
        held.client.write_chunk("x").unwrap();
        stalled.push(held);
    }
    (0..10).for_each(|_| drop(browser.update(json!({"set": {"a": 1}}))));
    honest.client.write_chunk("").unwrap();
    honest.release().ok();
    stalled[0].client.message().unwrap().problem(503, "origin-busy");
    assert!(stalled.swap_remove(0).origin.read_body().is_none());
}

#[test]
fn requests_whose_clients_have_left_give_way() {
    raise_file_limit();
    let rig = rig("", &[]);
    let mut browser = rig.logged_in("reader");
    let patient = browser.hold(Request::get("/hung"));
    let mut at_origin: Vec<_> = (0..CROWD).map(|_| browser.hold(Request::get("/hung")).origin).collect();
    browser.get("/hung").ok();
    patient.release().ok();
    assert!(metric(&rig.edge, r#"evictions_total{limit="pending"}"#) > Some(0.0));
    assert_eq!(at_origin[0].wire.rest().unwrap(), b"");
}

#[test]
fn a_path_that_hangs_leaves_room_for_the_others_and_loses_no_post() {
    let rig = rig("proxy.max_pending = 8", &[]);
    let mut browser = rig.logged_in("reader");
    let post = browser.hold(Request::post("/hung"));
    let mut waiting: Vec<_> = (0..7).map(|n| browser.hold(Request::get(&format!("/hung?{n}")))).collect();
    browser.get("/hung").problem(503, "origin-busy");
    browser.get("/other").ok();
    waiting[0].client.message().unwrap().problem(503, "origin-busy");
    post.release().ok();
}

#[test]
fn one_address_cannot_keep_all_of_an_origins_places_also_behind_a_proxy() {
    let rig = rig("proxy.max_pending = 8\nproxy.trusted_proxies = ['127.0.0.1']", &[]);
    let from = |address| Request::post("/").header("x-forwarded-for", address);
    let _waiting: Vec<Held> = (0..8).map(|_| rig.browser().hold(from("192.0.2.1"))).collect();
    from("192.0.2.1").send(rig.edge.port).problem(503, "origin-busy");
    from("192.0.2.2").send(rig.edge.port).ok();
}

#[test]
fn one_address_cannot_keep_all_connections_unless_it_is_a_trusted_proxy() {
    for (settings, expected) in [("", "200"), ("proxy.trusted_proxies = ['127.0.0.1']", "503")] {
        let rig = rig(settings, &["--max-connections", "8"]);
        let mut sockets: Vec<_> = (0..8).map(|_| Socket::open(&rig.browser())).collect();
        Request::get("/").send(rig.edge.port).problem(503, "overloaded");
        let url = format!("http://127.0.0.1:{}/", rig.edge.port);
        assert_eq!(curl(&["--interface", "127.0.0.2", "-o", "/dev/null", "-w", "%{http_code}", &url]), expected);
        assert!(sockets[1..].iter_mut().all(Socket::works));
    }
}

#[test]
fn connections_that_are_silent_idle_or_never_read_give_way() {
    let streams = Server::start(|mut call| {
        call.wire.write("HTTP/1.1 200 OK\r\n\r\n").ok()?;
        while call.request.target == "/stream/endless" && call.wire.write([b'x'; 65_536]).is_ok() {}
        call.wire.rest().ok().and(None)
    });
    let rig = rig(&format!("[[route]]\nprefix = '/stream'\norigin = '{}'", streams.url()), &["--max-connections", "4"]);
    let (port, mut socket) = (rig.edge.port, Socket::open(&rig.browser()));
    let [mut idle, mut unread] = ["/", "/stream/endless"].map(|path| Request::get(path).open(port).unwrap());
    idle.message().unwrap().ok();
    unread.head().unwrap().ok();
    let mut silent = Wire::connect(port).unwrap();

    let mut newcomers = Vec::new();
    eventually("three newcomers have a place", || {
        let mut client = Request::get("/stream/quiet").open(port).unwrap();
        newcomers.extend(client.head().is_ok_and(|head| head.status == 200).then_some(client));
        newcomers.len() == 3
    });
    assert_eq!([idle.rest().unwrap(), silent.rest().unwrap()], [b"", b""]);
    assert!(unread.rest().is_ok() && socket.works());
}

#[test]
fn a_provider_that_hangs_keeps_nobody_else_out() {
    let provider = Server::start(|mut call| call.wire.rest().ok().and(None));
    let settings = format!(
        "[[route]]\nprefix = '/'\nforward_cookie = false\n[[route]]\nprefix = '/tool'\nlogin_provider = 'corp'\n\
        [[provider]]\nname = 'corp'\nissuer = '{}'\nclient_id = 'edge'\nallow = 'anyone'",
        provider.url()
    );
    let setup = Setup::new(&format!("proxy.max_pending = 10\n{settings}")).variable("client_secrets", "corp=s3cret");
    let rig = setup.variable("encryption_key", &"ab".repeat(32)).native(&["--max-connections", "60"]).start();
    let browser = rig.browser_with(json!({"set": {"a": 1}}));
    let log_in = |_| Request::get("/.edge-session/oidc/corp/login").open(rig.edge.port).ok();
    let strangers: Vec<_> = (0..300).filter_map(log_in).collect();
    let read = || browser.with_cookies(Request::get("/")).try_send(rig.edge.port);
    eventually("a stranger has given way", || read().is_ok_and(|response| response.status == 200));
    eventually("that was counted", || {
        let metrics = Request::get("/.edge-session/metrics").header("authorization", format!("Bearer {ADMIN_TOKEN}"));
        metrics.try_send(rig.edge.port).is_ok_and(|it| it.body.contains(r#"evictions_total{limit="connections"}"#))
    });
    drop(strangers);
}

#[test]
fn an_ordinary_request_overtakes_the_readers_of_a_large_session() {
    const READERS: usize = 40;
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&arrivals);
    let origin = Server::start(move |call| {
        noted.lock().unwrap().push(call.request.target.clone());
        call.answer(200, b"", "")
    });
    let settings = format!("[[route]]\nprefix = '/noted'\norigin = '{}'", origin.url());
    let rig = Setup::new(&settings).form("indexed", "json").native(&["--threads", "1"]).start();
    let (mut ordinary, mut large) = (rig.logged_in("ordinary"), rig.logged_in("large"));
    rig.put(&large.id(), "sessionAttr:history", json!(vec!["an item of twenty bytes"; 20_000]).to_string().as_bytes());
    (0..3).for_each(|_| drop(large.get("/").ok()));

    let open = |browser: &Browser| browser.with_cookies(Request::get("/noted/large")).open(rig.edge.port).unwrap();
    let readers: Vec<_> = (0..READERS).map(|_| open(&large)).collect();
    ordinary.get("/noted/ordinary").ok();
    readers.into_iter().for_each(|mut reader| drop(reader.message().unwrap().ok()));
    let ahead = arrivals.lock().unwrap().iter().position(|target| target == "/noted/ordinary").unwrap();
    assert!(ahead < READERS / 2, "{ahead} of the readers came first");
}
