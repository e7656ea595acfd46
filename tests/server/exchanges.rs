//! Exchanges that Spin refuses or spoils, and that the server must get right.

use edge_support::{Held, Request, Server, Wire, eventually};
use serde_json::json;

use crate::rig;

#[test]
fn a_cookie_that_is_not_utf8_passes_and_hides_no_session() {
    let rig = rig("", &[]);
    let browser = rig.logged_in("søren");
    let mut client = Wire::connect(rig.edge.port).unwrap();
    let ours = format!("; SESSION={}\r\n\r\n", browser.cookies["SESSION"]);
    client.write([b"GET / HTTP/1.1\r\nhost: a\r\ncookie: t=K\xf8ge", ours.as_bytes()].concat()).unwrap();
    let seen = client.message().unwrap().ok().seen();
    assert_eq!(seen.context().unwrap()["user"], "søren");
    assert!(seen.header("cookie").unwrap().starts_with("t=K\u{fffd}ge"));
}

#[test]
fn only_http_1_0_may_leave_out_the_host() {
    let rig = rig("", &[]);
    let ask = |version| {
        let mut client = Wire::connect(rig.edge.port).unwrap();
        client.write(format!("GET / HTTP/{version}\r\n\r\n")).unwrap();
        client.message().unwrap()
    };
    assert_eq!(ask("1.0").ok().seen().header("x-forwarded-host").unwrap(), format!("127.0.0.1:{}", rig.edge.port));
    ask("1.1").problem(400, "bad-request");
}

#[test]
fn a_response_may_have_a_thousand_headers() {
    let rig = rig("", &[]);
    let answer = |count| {
        let mut held = rig.browser().hold(Request::get("/"));
        held.origin.answer(200, "link: </a>\r\n".repeat(count).as_bytes(), "");
        held.client.message().unwrap()
    };
    assert_eq!(answer(999).ok().all("link").len(), 999);
    assert!(answer(1000).problem(502, "origin-failed").contains("too large"));
}

#[test]
fn a_header_that_connection_names_stays_on_its_hop() {
    let rig = rig("", &[]);
    let request = Request::get("/").header("connection", "X-Hop, Edge-Session, Cookie").header("x-hop", 1);
    let seen = rig.logged_in("hopper").send(request).ok().seen();
    assert_eq!((seen.header("x-hop"), seen.header("connection")), (None, None));
    assert_eq!(seen.context().unwrap()["user"], "hopper");
}

#[test]
fn preserve_host_shows_the_origin_the_clients_host() {
    let rig = rig("proxy.preserve_host = true\n[[route]]\nprefix = '/own'\npreserve_host = false", &[]);
    let host = |path| Request::get(path).header("host", "shop.example").send(rig.edge.port).seen().all("host").concat();
    assert_eq!([host("/"), host("/own")], ["shop.example".to_owned(), format!("127.0.0.1:{}", rig.origin.port)]);
}

#[test]
fn an_early_refusal_reaches_a_client_that_is_still_uploading() {
    let hasty = Server::start(|mut call| {
        call.wire.read(100_000).ok()?;
        call.answer(413, b"connection: close\r\n", "too large").and(None)
    });
    let rig = rig(&format!("[[route]]\nprefix = '/upload'\norigin = '{}'", hasty.url()), &[]);
    let upload = vec![b'x'; 30_000_000];
    for _ in 0..10 {
        // As most clients do, this one reads only when it has written all.
        let request = Request::new("POST", "/upload").header("content-length", upload.len());
        let mut client = request.open(rig.edge.port).unwrap();
        client.write(&upload).unwrap();
        let refusal = client.message().unwrap();
        assert_eq!((refusal.status, &*refusal.body), (413, "too large"));
    }
}

#[test]
fn an_upload_that_is_cut_or_stalls_never_looks_complete() {
    let rig = rig("[[route]]\nprefix = '/brief'\nbody_timeout = '2s'", &[]);
    for path in ["/", "/brief"] {
        let mut held = rig.browser().hold(Request::new("POST", path).header("transfer-encoding", "chunked"));
        held.client.write_chunk("half").unwrap();
        assert_eq!(held.origin.wire.chunk().unwrap().unwrap(), b"half");
        let stalled = (path == "/brief").then_some(held.client);
        assert_eq!(held.origin.wire.chunk().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
        if let Some(mut client) = stalled {
            assert!(client.message().unwrap().problem(400, "bad-request").contains("the client's body"));
        }
    }
}

#[test]
fn chunks_overrule_a_length_in_both_directions() {
    let rig = rig("", &[]);
    let request = Request::new("POST", "/").header("content-length", 2).header("transfer-encoding", "chunked");
    let mut held = rig.browser().hold(request);
    held.client.write("4\r\nfour\r\n0\r\n\r\n").unwrap();
    let mut origin = held.origin.read_body().unwrap();
    assert_eq!((origin.request.header("content-length"), &*origin.request.body), (None, "four"));
    let head = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\ntransfer-encoding: chunked\r\n\r\n";
    origin.wire.write([head, "4\r\nfour\r\n0\r\n\r\n"].concat()).unwrap();
    assert_eq!(held.client.message().unwrap().body, "four");
}

#[test]
fn a_trailer_passes_if_it_was_announced_and_could_have_been_a_header() {
    let rig = rig("cookie.header = 'X-Token'\n[[route]]\nprefix = '/app'\nuser_header = 'X-User'", &[]);
    let both = ["Edge-Session", "edge_session_update", "X-Token", "X-Hop", "Set-Cookie", "CDN-Cache-Control"];
    let upwards = ["X-User", "X-Real-IP", "X-Forwarded-For"];
    let barred = both.into_iter().chain(upwards);
    let ending: String = barred.clone().map(|name| format!("{name}: forged\r\n")).collect();
    let ending = format!("1\r\na\r\n0\r\nx-sum: 7\r\n{ending}\r\n");
    for announced in barred.chain(["X-Sum"]) {
        let expected = if announced == "X-Sum" { "0\r\nx-sum: 7\r\n\r\n" } else { "0\r\n\r\n" };
        let request = Request::new("POST", "/").header("transfer-encoding", "chunked").header("te", "trailers");
        let mut held = rig.browser().hold(request.header("connection", "x-hop").header("trailer", announced));
        held.client.write(&ending).unwrap();
        assert_eq!(held.origin.wire.chunk().unwrap().unwrap(), b"a");
        assert_eq!(held.origin.wire.trailers().unwrap(), expected, "{announced}");

        if !upwards.contains(&announced) {
            let head = "HTTP/1.1 200 OK\r\nconnection: close, x-hop\r\ntransfer-encoding: chunked\r\n";
            held.origin.wire.write(format!("{head}trailer: {announced}\r\n\r\n{ending}")).unwrap();
            assert_eq!((held.client.head().unwrap().status, held.client.chunk().unwrap().unwrap()), (200, b"a".into()));
            assert_eq!(held.client.trailers().unwrap(), expected, "{announced}");
        }
    }
}

#[test]
fn an_update_is_stored_after_its_client_has_left() {
    let rig = rig("", &[]);
    let browser = rig.logged_in("hasty");
    let Held { origin, client } = browser.hold_update(json!({"set": {"a": 1}}));
    drop(client);
    browser.context();
    origin.answer(200, b"edge-session-update: {\"set\":{\"a\":1}}\r\n", "");
    eventually("the update is stored", || browser.data() == json!({"a": 1}));
}

#[test]
fn a_client_that_has_closed_its_sending_half_gets_its_answer() {
    let rig = rig("", &[]);
    let mut browser = rig.logged_in("netcat");
    let mut held = browser.hold(Request::post("/").body("all of it").update(json!({"set": {"a": 1}})));
    held.client.stop_writing().unwrap();
    browser.get("/").ok();
    assert_eq!(held.release().ok().seen().body, "all of it");
    assert_eq!(browser.data(), json!({"a": 1}));
}

#[test]
fn a_quiet_event_stream_ends_at_its_origin_when_its_client_leaves() {
    let rig = rig("", &[]);
    let Held { mut origin, mut client } = rig.browser().hold(Request::get("/"));
    origin.wire.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").unwrap();
    client.head().unwrap().ok();
    drop(client);
    assert_eq!(origin.wire.rest().unwrap(), b"");
}

#[test]
fn an_upload_may_take_longer_than_head_timeout_while_it_moves() {
    let rig = rig("proxy.head_timeout = '3s'", &[]);
    let upload = || rig.browser().hold(Request::new("POST", "/").header("transfer-encoding", "chunked"));
    let (mut steady, mut stalled, mut unanswered) = (upload(), upload(), upload());
    unanswered.client.write_chunk("").unwrap();
    // The others began later, so once they have timed out the steady one has outlasted the limit.
    std::thread::scope(|threads| {
        let others = threads.spawn(|| [&mut stalled, &mut unanswered].map(|held| held.client.message().unwrap()));
        eventually("the others have timed out", || {
            steady.client.write_chunk("more").unwrap();
            assert_eq!(steady.origin.wire.chunk().unwrap().unwrap(), b"more");
            others.is_finished()
        });
        let [stalled, unanswered] = others.join().unwrap();
        assert!(stalled.problem(400, "bad-request").contains("stalled"));
        unanswered.problem(504, "origin-too-slow");
    });
    steady.client.write_chunk("").unwrap();
    steady.release().ok();
}

#[test]
fn a_bad_chunk_is_the_clients_fault() {
    let rig = rig("", &[]);
    let mut held = rig.browser().hold(Request::new("POST", "/").header("transfer-encoding", "chunked"));
    held.client.write("4\r\nfour\r\nnot hex\r\n").unwrap();
    assert!(held.client.message().unwrap().problem(400, "bad-request").contains("malformed"));
    assert!(held.origin.read_body().is_none());
}

#[test]
fn a_transfer_coding_other_than_chunks_is_refused_in_both_directions() {
    let rig = rig("", &[]);
    let mut client =
        Request::new("POST", "/").header("transfer-encoding", "gzip, chunked").open(rig.edge.port).unwrap();
    client.write("1\r\na\r\n0\r\n\r\n").unwrap();
    assert!(client.message().unwrap().problem(400, "bad-request").contains("Transfer-Encoding"));
    for coding in ["gzip, chunked", "gzip"] {
        let mut held = rig.browser().hold(Request::get("/"));
        held.origin.wire.write(format!("HTTP/1.1 200 OK\r\ntransfer-encoding: {coding}\r\n\r\n0\r\n\r\n")).unwrap();
        assert!(held.client.message().unwrap().problem(502, "origin-failed").contains("transfer coding"));
    }
}

#[test]
fn an_idle_connection_is_closed_after_keep_alive() {
    let rig = rig("", &["--keep-alive", "1"]);
    let held = rig.browser().hold(Request::get("/"));
    let mut idle = Request::get("/").open(rig.edge.port).unwrap();
    idle.message().unwrap().ok();
    assert_eq!(idle.rest().unwrap(), b"");
    held.release().ok();
}
