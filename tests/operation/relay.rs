//! A TCP relay in front of Redis, which can lose, replace or hold back the reply to a command that Redis ran.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

/// With None the connection is cut. An empty text is silence.
type Reply = Option<&'static str>;

pub struct Relay {
    pub port: u16,
    is_holding: Arc<(Mutex<bool>, Condvar)>,
    hold_at: Arc<Mutex<Option<String>>>,
    next: Arc<Mutex<Option<(&'static str, Reply)>>>,
}

impl Relay {
    pub fn to(redis_port: u16) -> Self {
        Self::at(0, redis_port)
    }

    /// On a port that the caller chooses.
    pub fn at(port: u16, redis_port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Self { port, is_holding: Arc::default(), hold_at: Arc::default(), next: Arc::default() };
        let is_holding = Arc::clone(&relay.is_holding);
        let (hold_at, next) = (Arc::clone(&relay.hold_at), Arc::clone(&relay.next));
        thread::spawn(move || {
            for edge in listener.incoming().flatten() {
                let Ok(redis) = TcpStream::connect(("127.0.0.1", redis_port)) else { continue };
                let (next, armed) = (Arc::clone(&next), Arc::<Mutex<Option<Reply>>>::default());
                let (arm, hold_at, gate) = (Arc::clone(&armed), Arc::clone(&hold_at), Arc::clone(&is_holding));
                pump(&edge, &redis, move |bytes| {
                    let text = String::from_utf8_lossy(bytes);
                    if hold_at.lock().unwrap().take_if(|word| text.contains(word.as_str())).is_some() {
                        *gate.0.lock().unwrap() = true;
                    }
                    if let Some((_, reply)) = next.lock().unwrap().take_if(|(word, _)| text.contains(*word)) {
                        *arm.lock().unwrap() = Some(reply);
                    }
                    Some(bytes.to_vec())
                });
                let gate = Arc::clone(&is_holding);
                pump(&redis, &edge, move |bytes| {
                    drop(gate.1.wait_while(gate.0.lock().unwrap(), |is_holding| *is_holding));
                    let mut armed = armed.lock().unwrap();
                    // Silence lasts, or later replies would answer the wrong commands.
                    let reply = if *armed == Some(Some("")) { *armed } else { armed.take() };
                    reply.map_or(Some(bytes.to_vec()), |reply| reply.map(Into::into))
                });
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Changes the reply to the next command that contains this word.
    pub fn answer_next(&self, word: &'static str, reply: Reply) {
        *self.next.lock().unwrap() = Some((word, reply));
    }

    /// While it holds, all that Redis sends waits in the relay, and no connection breaks.
    pub fn hold(&self, is_holding: bool) {
        *self.is_holding.0.lock().unwrap() = is_holding;
        self.is_holding.1.notify_all();
    }

    /// Begins to hold at the next command that contains this word.
    pub fn hold_at(&self, word: String) {
        *self.hold_at.lock().unwrap() = Some(word);
    }

    pub fn has_struck(&self) -> bool {
        self.next.lock().unwrap().is_none()
    }
}

fn pump(from: &TcpStream, to: &TcpStream, change: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && change(&buffer[..length]).is_some_and(|bytes| to.write_all(&bytes).is_ok())
        {}
        let _ = to.shutdown(Shutdown::Both);
    });
}
