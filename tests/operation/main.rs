//! The edge in operation: what it costs, how it reaps, and what it does when things fail. These
//! tests choose their own Redis. `EDGE_MODE=native` runs them on the server.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod batches;
mod binding;
mod bounds;
mod clocks;
mod cost;
mod doctor;
mod eviction;
mod faults;
mod full;
mod history;
mod launcher;
mod manifests;
mod migration;
mod reaper;
mod relay;
mod release;
mod replica;
mod search;
mod secured;
mod sentinel;
mod sign_on;
mod topology;

use edge_support::{Browser, Held, Request, Rig, Wire};

fn alive<const N: usize>(browsers: [&Browser; N]) -> [bool; N] {
    browsers.map(|browser| browser.context().is_some())
}

fn await_jobs(rig: &Rig) {
    rig.with_sweeps("no revocation is left", || (rig.admin("GET", "stats")["revocations_pending"] == 0).then_some(()));
}

fn socket_request(target: &str) -> Request {
    let request = Request::get(target).header("connection", "Upgrade").header("upgrade", "websocket");
    request.header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==").header("sec-websocket-version", 13)
}

/// The client's end and the origin's end of a WebSocket.
fn open_socket(browser: &Browser) -> (Wire, Wire) {
    let Held { mut origin, mut client } = browser.hold(socket_request("/"));
    origin.wire.write("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n").unwrap();
    assert_eq!(client.head().unwrap().status, 101);
    (client, origin.wire)
}
