//! How the server finds an origin: among its instances, and among a name's addresses.
//!
//! nss_wrapper gives the server a hosts file of the test's own.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use edge_support::{Edge, Request, Rig, Server, Setup, eventually, free_port, in_parallel, server_command};

use crate::{metric, rig};

/// Answers each request with its own address, over kept connections.
fn serve_at(address: &str, port: u16) {
    let (listener, answer) = (TcpListener::bind((address, port)).unwrap(), address.to_owned());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{answer}", answer.len());
            std::thread::spawn(move || {
                let lines = std::io::BufRead::lines(std::io::BufReader::new(stream.try_clone().unwrap()));
                lines
                    .map_while(Result::ok)
                    .filter(String::is_empty)
                    .try_for_each(|_| stream.write_all(response.as_bytes()))
            });
        }
    });
}

/// A port whose queue is full, so that the system ignores further connections as a firewall would.
fn silent_at(address: &str, port: u16) -> (TcpListener, Vec<TcpStream>) {
    let listener = TcpListener::bind((address, port)).unwrap();
    let address: SocketAddr = listener.local_addr().unwrap();
    crate::raise_file_limit();
    let queued = std::iter::from_fn(|| TcpStream::connect_timeout(&address, Duration::from_millis(500)).ok()).collect();
    (listener, queued)
}

fn with_hosts_file(rig: &Rig, hosts: &Path, origin: &str) -> Edge {
    let mut command = server_command("serve", &rig.variables);
    command.args(["--origin", origin]).env("LD_PRELOAD", "libnss_wrapper.so").env("NSS_WRAPPER_HOSTS", hosts);
    let edge = Edge::listening(&mut command, free_port());
    assert!(!edge.process.log().contains("cannot be preloaded"), "please install libnss-wrapper");
    edge
}

#[test]
fn a_name_that_moves_is_followed_under_steady_traffic() {
    let (rig, files, port) = (rig("", &[]), tempfile::tempdir().unwrap(), free_port());
    let hosts = files.path().join("hosts");
    ["127.0.0.2", "127.0.0.3"].into_iter().for_each(|address| serve_at(address, port));
    std::fs::write(&hosts, "127.0.0.2 app.test\n").unwrap();
    let edge = with_hosts_file(&rig, &hosts, &format!("http://app.test:{port}"));
    let answerer = || Request::get("/").send(edge.port).ok().body;
    (0..10).for_each(|_| assert_eq!(answerer(), "127.0.0.2"));

    std::fs::write(files.path().join("next"), "127.0.0.3 app.test\n").unwrap();
    std::fs::rename(files.path().join("next"), &hosts).unwrap();
    eventually("every thread has followed", || (0..10).all(|_| answerer() == "127.0.0.3"));
}

#[test]
fn an_address_that_is_silent_or_refuses_is_passed_over() {
    let (rig, files, port) = (rig("", &[]), tempfile::tempdir().unwrap(), free_port());
    let (hosts, _silent) = (files.path().join("hosts"), silent_at("127.0.0.2", port));
    serve_at("127.0.0.4", port);
    std::fs::write(&hosts, "127.0.0.2 app.test\n127.0.0.3 app.test\n127.0.0.4 app.test\n").unwrap();
    let edge = with_hosts_file(&rig, &hosts, &format!("http://app.test:{port}"));
    assert_eq!(Request::post("/").send(edge.port).ok().body, "127.0.0.4");
}

#[test]
fn a_body_goes_to_the_instance_that_can_be_reached_and_one_that_is_back_is_used_again() {
    let (down, silent) = (free_port(), free_port());
    let _silent = silent_at("127.0.0.1", silent);
    let origins = format!("http://127.0.0.1:{down},http://127.0.0.1:{silent},ORIGIN");
    let rig = Setup::new("").variable("origin", &origins).native(&[]).start();
    in_parallel(4, |_| {
        (0..5).for_each(|_| assert_eq!(Request::post("/").body("once").send(rig.edge.port).ok().seen().body, "once"));
    });
    let series = |name, port| metric(&rig.edge, &format!(r#"origin_{name}{{instance_url="http://127.0.0.1:{port}"}}"#));
    assert_eq!([down, silent, rig.origin.port].map(|port| series("up", port)), [0.0, 0.0, 1.0].map(Some));
    assert_eq!(series("responses_total", rig.origin.port), Some(20.0));
    rig.edge.process.await_output("instance-down");

    serve_at("127.0.0.1", down);
    eventually("it is used again", || Request::get("/").send(rig.edge.port).ok().body == "127.0.0.1");
    assert_eq!(series("up", down), Some(1.0));
}

#[test]
fn a_request_that_may_have_arrived_goes_to_another_instance_only_if_that_is_safe() {
    let hanging_up = Server::start(|_| None);
    let rig = Setup::new("").variable("origin", &format!("{},ORIGIN", hanging_up.url())).native(&[]).start();
    let series =
        |name, server: Server| metric(&rig.edge, &format!(r#"origin_{name}{{instance_url="{}"}}"#, server.url()));
    let mut answered = 0.0;
    eventually("a POST has met it", || {
        let status = Request::post("/").body("once").send(rig.edge.port).status;
        answered += f64::from(status == 200);
        status == 502
    });
    assert_eq!(series("responses_total", rig.origin), Some(answered));
    eventually("a GET has met it", || {
        Request::get("/").send(rig.edge.port).ok();
        series("unreachable_total", hanging_up) > Some(1.0)
    });
}

#[test]
fn a_post_is_not_sent_on_a_connection_that_common_servers_are_about_to_close() {
    // This origin closes at the worst moment: when the next request has arrived.
    let origin = Server::start(|call| match call.request.target[1..].parse() {
        Ok(status) => call.answer(status, b"", &"x".repeat(1 << 20))?.head().ok().and(None),
        Err(_) => call.read_body()?.answer(200, b"", "posted"),
    });
    // What uvicorn does after an exception, and gunicorn after two idle seconds.
    for (status, pause) in [(500, 0), (200, 2)] {
        let rig = Setup::new("").variable("origin", &origin.url()).native(&[]).start();
        let mut client = Request::get(&format!("/{status}")).open(rig.edge.port).unwrap();
        let first = client.message().unwrap();
        assert_eq!((first.status, first.body.len()), (status, 1 << 20));
        std::thread::sleep(Duration::from_secs(pause));
        client.write("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 4\r\n\r\nonce").unwrap();
        assert_eq!(client.message().unwrap().ok().body, "posted");
    }
}

#[test]
fn an_instance_that_is_slow_gets_fewer_requests() {
    let rig = Setup::new("").variable("origin", &format!("{},ORIGIN", Server::echoing().url())).native(&[]).start();
    let held = rig.browser().hold(Request::get("/"));
    for _ in 0..10 {
        assert_ne!(rig.browser().get("/").ok().seen().header("host"), held.origin.request.header("host"));
    }
}
