//! What only the native server does. What it shares with Spin is in tests/behaviour and
//! tests/operation, which `EDGE_MODE=native` runs on it.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod drain;
mod exchanges;
mod limits;
mod metrics;
mod reaper;
mod rechecks;
mod replicas;
mod sockets;
mod tls;

use edge_support::{Browser, Call, Held, Request, Rig, Setup, Wire};

const SWITCHING: &str = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n";

fn rig(settings: &str, flags: &[&str]) -> Rig {
    Setup::new(settings).native(flags).start()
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
        let Held { origin: Call { wire: mut origin, .. }, mut client } = browser.hold(handshake("/"));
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

    /// Waits for the edge to close both ends, and gives the code of its close frame.
    #[track_caller]
    fn close_code(mut self) -> u16 {
        let frame = self.client.rest().unwrap();
        assert_eq!((frame[0], usize::from(frame[1])), (0x88, frame.len() - 2));
        assert_eq!(self.origin.rest().unwrap(), b"");
        u16::from_be_bytes([frame[2], frame[3]])
    }
}
