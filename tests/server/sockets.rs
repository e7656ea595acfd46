//! WebSockets: the handshake is a request like any other, and the socket ends with its session.

use edge_support::{Held, Request, Setup, eventually, now};
use serde_json::json;

use crate::{SWITCHING, Socket, handshake, rig};

#[test]
fn a_handshake_gets_the_session_and_may_change_it_and_then_bytes_pass() {
    let rig = rig("", &[]);
    let mut browser = rig.logged_in("talker");
    let Held { mut origin, mut client } = browser.hold(handshake("/chat").header("sec-websocket-protocol", "chat"));
    assert_eq!(origin.request.context().unwrap()["user"], "talker");
    let offer = ["upgrade", "connection", "sec-websocket-protocol"].map(|name| origin.request.header(name).unwrap());
    assert_eq!(offer, ["websocket", "upgrade", "chat"]);

    // The first frame comes in the same packet as the head.
    let lines = "sec-websocket-accept: yes\r\nedge-session-update: {\"set\":{\"a\":1},\"rotate\":true}\r\n\r\n";
    origin.wire.write([SWITCHING.as_bytes(), lines.as_bytes(), b"\x81\x02hi"].concat()).unwrap();
    let accepted = browser.accept(client.head().unwrap());
    assert_eq!((accepted.status, accepted.header("sec-websocket-accept")), (101, Some("yes")));
    assert_eq!((accepted.header("upgrade"), accepted.header("edge-session-update")), (Some("websocket"), None));
    assert_eq!((client.read(4).unwrap(), browser.data()), (b"\x81\x02hi".to_vec(), json!({"a": 1})));

    let large: Vec<_> = (0..8_000_000).map(|n| (n % 251) as u8).collect();
    let mut origin = origin.wire;
    let pass = |from: &mut edge_support::Wire, to: &mut edge_support::Wire| {
        std::thread::scope(|threads| {
            threads.spawn(|| from.write(&large).unwrap());
            assert!(to.read(large.len()).unwrap() == large);
        });
    };
    pass(&mut client, &mut origin);
    pass(&mut origin, &mut client);
}

#[test]
fn when_one_end_closes_so_does_the_other() {
    let rig = rig("", &[]);
    let Socket { mut client, origin } = Socket::open(&rig.browser());
    drop(origin);
    assert_eq!(client.rest().unwrap(), b"");
    let Socket { client, mut origin } = Socket::open(&rig.browser());
    drop(client);
    assert_eq!(origin.rest().unwrap(), b"");
}

#[test]
fn a_handshake_must_pass_the_guards_and_come_from_a_trusted_page() {
    let rig =
        rig("[[route]]\nprefix = '/private'\nrequire = 'login'\ntrusted_origins = ['https://friend.example']", &[]);
    rig.browser().send(handshake("/private")).problem(401, "login-required");
    let mut browser = rig.logged_in("talker");
    browser.send(handshake("/private").header("origin", "https://other.example")).problem(403, "cross-site");
    for page in ["https://friend.example".to_owned(), format!("http://127.0.0.1:{}", rig.edge.port)] {
        let seen = browser.send(handshake("/private").header("origin", page)).ok().seen();
        assert_eq!(seen.header("upgrade"), Some("websocket"));
    }
    rig.browser().send(handshake("/").header("origin", "https://other.example")).ok();
}

#[test]
fn nothing_but_an_accepted_websocket_becomes_a_tunnel() {
    let rig = rig("[[route]]\nprefix = '/private'\nrequire = 'login'", &[]);
    let other_offer = Request::get("/").header("connection", "upgrade").header("upgrade", "h2c");
    for (request, protocol) in [(Request::get("/"), "websocket"), (other_offer, "h2c"), (handshake("/"), "h2c")] {
        let mut held = rig.browser().hold(request);
        held.origin.wire.write(SWITCHING.replace("websocket", protocol) + "\r\n").unwrap();
        held.client.message().unwrap().problem(502, "origin-failed");
    }

    let mut client = handshake("/").answer_status(426).open(rig.edge.port).unwrap();
    assert_eq!(client.message().unwrap().status, 426);
    client.write("GET /private HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    client.message().unwrap().problem(401, "login-required");
}

#[test]
fn a_socket_closes_when_its_session_or_its_login_ends_and_not_before() {
    let rig = rig("", &["--threads", "1"]);
    let (mut rotated, mut guest) = (rig.logged_in("rotated"), rig.browser_with(json!({"set": {"a": 1}})));
    let mut lasting = [&rotated, &guest, &rig.browser()].map(Socket::open);
    rotated.update(json!({"rotate": true}));
    guest.log_in("guest");

    let (revoked, mut left, mut swapped) = (rig.logged_in("revoked"), rig.logged_in("left"), rig.logged_in("one"));
    // More than one batch of them.
    let mut ending = Vec::from_iter(std::iter::repeat_n(&revoked, 210).chain([&left, &swapped]).map(Socket::open));
    assert!(ending.iter_mut().all(Socket::works));
    rig.admin("DELETE", "users/revoked/sessions");
    left.update(json!({"logout": true}));
    swapped.log_in("another");
    assert!(ending.into_iter().all(|socket| socket.close_code() == 1008));

    assert!(lasting.iter_mut().all(Socket::works));
    rotated.update(json!({"logout": true}));
    let [followed, ..] = lasting;
    assert_eq!(followed.close_code(), 1008);
}

#[test]
fn messages_keep_a_session_alive_but_not_pings_nor_on_peek_routes_nor_for_ever() {
    let rig = Setup::new("[[route]]\nprefix = '/peek'\nsession = 'peek'").form("indexed", "json").native(&[]).start();
    let open = |user, target| {
        let mut browser = rig.logged_in(user);
        let (handle, socket) = (browser.handle(), Socket::open_at(&browser, target));
        browser.update(json!({"timeout": 8}));
        (browser, handle, socket)
    };
    let (typist, _, mut typing) = open("typist", "/");
    let [mut pinger, mut peeker, mut heartbeat] =
        [("pinger", "/"), ("peeker", "/peek"), ("heartbeat", "/")].map(|(user, target)| open(user, target));
    let as_if_last_request_was_nine_hours_ago = |id: &str| {
        let accessed = rig.hash(id).remove("lastAccessedTime").unwrap_or_default();
        let note = format!("\"{} {}\"", now() - 9 * 3_600_000, String::from_utf8(accessed).unwrap());
        rig.put(id, "sessionAttr:edge.requested", note.as_bytes());
    };
    eventually("the other three have closed", || {
        assert!(typing.carries_message());
        as_if_last_request_was_nine_hours_ago(&heartbeat.0.id());
        [pinger.2.works(), peeker.2.carries_message(), heartbeat.2.carries_message()] == [false; 3]
    });
    assert_eq!(typist.context_at("/peek").unwrap()["user"], "typist");
    assert!(typing.works());
    for (_, handle, _) in [pinger, peeker, heartbeat] {
        assert_eq!(rig.await_ending(&handle)["reason"], "idle");
    }
    assert_eq!(typing.close_code(), 1008);
}

#[test]
fn a_socket_stays_open_while_redis_is_down() {
    let rig = rig("store.timeout = '2s'", &[]);
    let mut socket = Socket::open(&rig.logged_in("patient"));
    rig.redis.node().kill();
    rig.edge.process.await_output("sockets-unchecked");
    assert!(socket.works());
    // It comes back without the session.
    rig.redis.node().revive();
    assert_eq!(socket.close_code(), 1008);
}

#[test]
fn the_close_frame_never_lands_inside_another() {
    let rig = rig("", &[]);
    let mut browser = rig.logged_in("cut");
    let mut socket = Socket::open(&browser);
    socket.origin.write(b"\x81\x20half").unwrap();
    assert_eq!(socket.client.read(6).unwrap(), b"\x81\x20half");
    browser.update(json!({"logout": true}));
    assert_eq!(socket.client.rest().unwrap(), b"");
}

#[test]
fn an_event_stream_is_cut_when_its_session_ends_and_a_download_is_not() {
    let rig = rig("", &[]);
    let (mut leaver, stayer) = (rig.logged_in("leaver"), rig.logged_in("stayer"));
    let kinds = [(&stayer, "text/event-stream"), (&leaver, "text/csv"), (&leaver, "Text/Event-Stream; charset=utf-8")];
    let [others, download, mut ending] = kinds.map(|(browser, kind)| {
        let mut held = browser.hold(Request::get("/"));
        held.origin
            .wire
            .write(format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n"))
            .unwrap();
        held.client.head().unwrap().ok();
        held
    });
    leaver.update(json!({"logout": true}));
    assert!(ending.client.chunk().is_err());
    for mut held in [others, download] {
        held.origin.wire.write_chunk("more").unwrap();
        assert_eq!(held.client.chunk().unwrap().unwrap(), b"more");
    }
}
