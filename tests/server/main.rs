//! What only the native server does. What it shares with Spin is in tests/behaviour and
//! tests/operation, which `EDGE_MODE=native` runs on it.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod drain;
mod exchanges;
mod http2;
mod limits;
mod log;
mod metrics;
mod neighbours;
mod origins;
mod reaper;
mod rechecks;
mod reload;
mod replicas;
mod rotation;
mod sockets;
mod tls;
mod traces;

use std::process::Command;

use edge_support::{Browser, Call, Edge, Held, Request, Rig, Setup, Wire};

const SWITCHING: &str = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n";

fn rig(settings: &str, flags: &[&str]) -> Rig {
    Setup::new(settings).native(flags).start()
}

/// The value of a series, named without its prefix.
fn metric(edge: &Edge, series: &str) -> Option<f64> {
    let text = edge.admin("GET", "metrics", "").ok().body;
    text.lines()
        .find_map(|line| line.strip_prefix("edge_session_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// Lets this process hold both ends of a few thousand connections.
fn raise_file_limit() {
    let raise = format!("prlimit --pid {} --nofile=$(ulimit -Hn):", std::process::id());
    assert!(Command::new("bash").args(["-c", &raise]).status().unwrap().success());
}

fn handshake(target: &str) -> Request {
    let request = Request::get(target).header("connection", "Upgrade").header("upgrade", "websocket");
    request.header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==").header("sec-websocket-version", 13)
}

/// Both ends of an open WebSocket.
struct Socket {
    client: Wire,
    origin: Wire,
}

impl Socket {
    fn open(browser: &Browser) -> Self {
        Self::open_at(browser, "/")
    }

    fn open_at(browser: &Browser, target: &str) -> Self {
        let Held { origin: Call { wire: mut origin, .. }, mut client } = browser.hold(handshake(target));
        origin.write([SWITCHING, "\r\n"].concat()).unwrap();
        assert_eq!(client.head().unwrap().status, 101);
        Self { client, origin }
    }

    /// Whether a ping and its pong get through.
    fn works(&mut self) -> bool {
        let pass = |from: &mut Wire, to: &mut Wire, frame: &[u8]| {
            from.write(frame).is_ok() && to.read(frame.len()).is_ok_and(|seen| seen == frame)
        };
        pass(&mut self.client, &mut self.origin, &[0x89, 0x80, 1, 2, 3, 4])
            && pass(&mut self.origin, &mut self.client, &[0x8a, 0])
    }

    /// Whether a text message from the client gets through.
    fn carries_message(&mut self) -> bool {
        let frame = [0x81, 0x81, 0, 0, 0, 0, b'a'];
        self.client.write(frame).is_ok() && self.origin.read(frame.len()).is_ok_and(|seen| seen == frame)
    }

    /// Waits for the edge to close both ends, and gives the code of its close frame.
    #[track_caller]
    fn close_code(mut self) -> u16 {
        let frame = self.client.rest().unwrap();
        assert_eq!((frame[0], usize::from(frame[1])), (0x88, frame.len() - 2));
        assert_eq!(self.origin.rest().unwrap(), b"");
        u16::from_be_bytes([frame[2], frame[3]])
    }
}
