//! Each limit refuses what passes it, harms nobody else, and lifts again.

use std::process::Command;

use edge_support::{Browser, Edge, Request, Server, Wire, environment, eventually, free_port, server_program};

use crate::{Socket, rig};

fn status(port: u16, path: &str) -> Option<u16> {
    Request::get(path).try_send(port).ok().map(|response| response.status)
}

#[test]
fn a_full_port_refuses_and_the_operators_port_still_answers() {
    let admin = free_port();
    let rig = rig("", &["--max-connections", "3", "--admin-listen", &format!("127.0.0.1:{admin}")]);
    let _taken = (Socket::open(&rig.browser()), rig.browser().hold(Request::get("/")));
    let last = rig.browser().hold(Request::get("/"));
    let refusal = Request::get("/").send(rig.edge.port);
    assert!(refusal.problem(503, "overloaded").contains("--max-connections"));
    assert_eq!((refusal.header("retry-after"), status(admin, "/.edge-session/health")), (Some("1"), Some(200)));
    drop(last);
    eventually("there is room again", || status(rig.edge.port, "/") == Some(200));
}

#[test]
fn more_event_streams_than_the_limit_on_files_allows_are_refused() {
    let streams = Server::start(|mut call| {
        call.wire.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").ok()?;
        call.wire.rest().ok().and(None)
    });
    let rig = rig(&format!("[[route]]\nprefix = '/events'\norigin = '{}'", streams.url()), &[]);
    let mut command = Command::new("bash");
    command.args(["-c", "ulimit -n 400 && exec \"$@\"", "-", &server_program(), "serve", "--threads", "2"]);
    let edge = Edge::listening(command.envs(environment("EDGE_SESSION", &rig.variables)), free_port());
    let browser = Browser { port: edge.port, ..rig.logged_in("listener") };

    let open = |_| {
        let mut client = browser.with_cookies(Request::get("/events")).open(edge.port).unwrap();
        let status = client.head().unwrap().status;
        assert!(matches!(status, 200 | 503), "{status}");
        (status == 200).then_some(client)
    };
    let served: Vec<_> = (0..250).filter_map(open).collect();
    assert!((100..200).contains(&served.len()), "{}", served.len());
    assert!(edge.process.log().contains(&format!("room for {} connections", served.len())));
    drop(served);
    eventually("there is room again", || status(edge.port, "/") == Some(200));
}

#[test]
fn a_head_that_is_too_large_is_refused() {
    let rig = rig("", &[]);
    let of_bytes = |length| Request::get("/").header("x-pad", "x".repeat(length)).send(rig.edge.port).status;
    assert_eq!([130_000, 131_072, 2_000_000].map(of_bytes), [200, 431, 431]);
    let of_lines = |count| (1..count).fold(Request::get("/"), |r, n| r.header("x-pad", n)).send(rig.edge.port).status;
    assert_eq!([100, 101].map(of_lines), [200, 431]);
}

#[test]
fn a_head_that_never_ends_loses_its_connection_and_a_quiet_client_does_not() {
    let rig = rig("", &[]);
    let used = || {
        let mut client = Request::get("/").open(rig.edge.port).unwrap();
        client.message().unwrap().ok();
        client
    };
    let (mut idle, mut socket, held) = (used(), Socket::open(&rig.browser()), rig.browser().hold(Request::get("/")));
    let [mut silent, fresh] = [(); 2].map(|()| Wire::connect(rig.edge.port).unwrap());
    let mut crawlers = [fresh, used()];
    crawlers.iter_mut().for_each(|client| client.write("GET / HTTP/1.1\r\nx-slow: ").unwrap());
    eventually("both are cut off", || crawlers.iter_mut().filter_map(|client| client.write("x").ok()).count() == 0);
    assert_eq!(silent.rest().unwrap(), b"");

    idle.write("GET / HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    assert_eq!((idle.message().unwrap().status, held.release().status, socket.works()), (200, 200, true));
}

#[test]
fn an_origin_that_hangs_takes_no_other_down() {
    let other = format!("[[route]]\nprefix = '/other'\norigin = '{}'", Server::echoing().url());
    // With few connections, one origin gets half of them at most.
    for (setting, connections) in [("proxy.max_pending = 10", "1000"), ("", "20")] {
        let rig = rig(&format!("{setting}\n{other}"), &["--max-connections", connections]);
        let mut browser = rig.logged_in("patient");
        let mut waiting: Vec<_> = (0..10).map(|_| browser.hold(Request::get("/"))).collect();
        let refusal = browser.get("/");
        assert!(refusal.problem(503, "origin-busy").contains("proxy.max_pending"));
        assert_eq!((refusal.header("retry-after"), refusal.session_cookie()), (Some("1"), None));
        assert_eq!(browser.context_at("/other").unwrap()["user"], "patient");
        browser.get("/.edge-session/health").ok();

        // A request whose response has begun no longer counts.
        waiting[0].origin.wire.write("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n").unwrap();
        waiting[0].client.head().unwrap().ok();
        browser.get("/").ok();
    }
}
