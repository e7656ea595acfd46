//! HTTP/2, from a client that writes its own frames and so can misbehave.

use edge_support::{Call, Message, Request, Server, Setup, Wire, eventually};

use crate::tls::curl;
use crate::{metric, raise_file_limit, rig};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const CANCEL: [u8; 4] = [0, 0, 0, 8];

#[derive(Debug)]
struct Frame {
    kind: u8,
    flags: u8,
    payload: Vec<u8>,
}

struct Client {
    wire: Wire,
    next_stream: u32,
}

impl Client {
    /// Each stream starts with this window.
    fn connect(port: u16, window: u32) -> Self {
        let mut client = Self { wire: Wire::connect(port).unwrap(), next_stream: 1 };
        client.wire.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        client.send(SETTINGS, 0, 0, &[&[0, 4], &window.to_be_bytes()[..]].concat());
        client
    }

    /// A write that fails shows in the next read.
    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        let _ = self.wire.write([&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat());
    }

    /// Only a POST leaves its stream open.
    fn request(&mut self, method: &str, path: &str) -> u32 {
        let fields = [(":method", method), (":scheme", "http"), (":path", path), (":authority", "a")];
        let literal = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let block = fields.map(|(name, value)| [vec![0], literal(name), literal(value)].concat()).concat();
        let stream = self.next_stream;
        self.next_stream += 2;
        self.send(HEADERS, END_HEADERS | if method == "POST" { 0 } else { END_STREAM }, stream, &block);
        stream
    }

    /// The next frame of one of these kinds. None once the connection has closed.
    fn next(&mut self, kinds: &[u8]) -> Option<Frame> {
        loop {
            let head = self.wire.read(9).ok()?;
            let payload = self.wire.read(u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize).ok()?;
            if kinds.contains(&head[3]) {
                return Some(Frame { kind: head[3], flags: head[4], payload });
            }
        }
    }
}

#[test]
fn a_stream_whose_window_stays_shut_is_reset_and_a_slow_one_is_served() {
    let rig = rig("proxy.body_timeout = '3s'", &[]);
    let (mut slow, mut shut) = (Client::connect(rig.edge.port, 0), Client::connect(rig.edge.port, 0));
    let stream = slow.request("GET", &format!("/{}", "x".repeat(100)));
    slow.next(&[HEADERS]).unwrap();
    shut.request("GET", "/");
    let mut body = Vec::new();
    std::thread::scope(|threads| {
        let reset = threads.spawn(|| shut.next(&[DATA, RST_STREAM]).unwrap());
        eventually("the shut one is reset", || {
            slow.send(WINDOW_UPDATE, 0, stream, &1_u32.to_be_bytes());
            body.extend(slow.next(&[DATA, RST_STREAM]).unwrap().payload);
            reset.is_finished()
        });
        let reset = reset.join().unwrap();
        assert_eq!((reset.kind, &*reset.payload), (RST_STREAM, &CANCEL[..]));
    });
    slow.send(WINDOW_UPDATE, 0, stream, &10_000_u32.to_be_bytes());
    let rest = slow.next(&[DATA, RST_STREAM]).unwrap();
    assert_eq!((rest.kind, rest.flags), (DATA, END_STREAM));
    assert_eq!(serde_json::from_slice::<Message>(&[body, rest.payload].concat()).unwrap().method, "GET");
}

#[test]
fn streams_that_are_never_read_give_way_when_the_port_is_full() {
    raise_file_limit();
    let rig = rig("", &["--max-connections", "200"]);
    let mut browser = rig.logged_in("reader");
    let (held, mut hoarders) = (browser.hold(Request::get("/")), Vec::new());
    for _ in 0..4 {
        let mut hoarder = Client::connect(rig.edge.port, 0);
        for _ in 0..100 {
            hoarder.request("GET", "/");
            hoarder.next(&[HEADERS]);
        }
        hoarders.push(hoarder);
        (0..5).for_each(|_| drop(browser.get("/").ok()));
    }
    assert!(metric(&rig.edge, r#"evictions_total{limit="connections"}"#) > Some(0.0));
    held.release().ok();
}

#[test]
fn pings_do_not_keep_a_connection_open_and_it_ends_with_goaway() {
    let rig = rig("", &["--keep-alive", "1"]);
    let mut client = Client::connect(rig.edge.port, 65_535);
    let stream = client.request("GET", "/");
    client.next(&[DATA]).unwrap();
    let mut goaways = Vec::new();
    eventually("the connection has closed", || {
        client.send(PING, 0, 0, &[0; 8]);
        let frame = client.next(&[PING, GOAWAY]);
        goaways.extend(frame.iter().filter(|frame| frame.kind == GOAWAY).map(|frame| frame.payload.clone()));
        frame.is_none()
    });
    // The first lets requests that are on their way still count. The last names the last that did.
    assert_eq!(goaways, [i32::MAX as u32, stream].map(|last| [last.to_be_bytes(), [0; 4]].concat()));
}

#[test]
fn a_drain_says_goaway_and_does_not_wait_for_a_client_that_ignores_it() {
    let rig = rig("proxy.drain_timeout = '1h'", &["--drain-delay", "0", "--keep-alive", "3600"]);
    let mut client = Client::connect(rig.edge.port, 65_535);
    client.request("GET", "/");
    client.next(&[DATA]).unwrap();
    rig.edge.process.signal("TERM");
    client.next(&[GOAWAY]).unwrap();
    assert!(rig.edge.process.wait().success());
}

#[test]
fn a_client_that_expects_100_continue_gets_it_unless_it_is_refused() {
    let rig = rig("[[route]]\nprefix = '/private'\nrequire = 'login'", &[]);
    let upload = "0123456789".repeat(10_000);
    for (flag, version) in [("--http2-prior-knowledge", "HTTP/2"), ("--http1.1", "HTTP/1.1")] {
        let post = |path| {
            let url = format!("http://127.0.0.1:{}{path}", rig.edge.port);
            curl(&[flag, "-i", "-H", "expect: 100-continue", "--expect100-timeout", "100", "-d", &upload, &url])
        };
        let (accepted, refused) = (post("/"), post("/private"));
        assert!(accepted.starts_with(&format!("{version} 100")) && accepted.contains(&upload), "{version}");
        assert!(refused.starts_with(&format!("{version} 401")), "{refused}");
    }
}

#[test]
fn an_upload_that_is_reset_never_looks_complete() {
    let (sender, calls) = std::sync::mpsc::channel::<Call>();
    let origin = Server::start(move |call| sender.send(call).ok().and(None));
    let rig = Setup::new("").variable("origin", &origin.url()).native(&[]).start();
    let mut client = Client::connect(rig.edge.port, 65_535);
    for code in [[0; 4], CANCEL] {
        let stream = client.request("POST", "/");
        client.send(DATA, 0, stream, b"half");
        let mut call = calls.recv().unwrap();
        assert_eq!(call.wire.chunk().unwrap().unwrap(), b"half");
        client.send(RST_STREAM, 0, stream, &code);
        assert!(call.wire.chunk().is_err());
    }
}

#[test]
fn large_bodies_pass_in_both_directions() {
    let (rig, files) = (rig("", &[]), tempfile::tempdir().unwrap());
    let (upload, file) = ("0123456789".repeat(300_000), files.path().join("upload"));
    std::fs::write(&file, &upload).unwrap();
    let url = format!("http://127.0.0.1:{}/", rig.edge.port);
    let echo = curl(&["--http2-prior-knowledge", "--data-binary", &format!("@{}", file.display()), &url]);
    assert!(serde_json::from_str::<Message>(&echo).unwrap().body == upload);
}
