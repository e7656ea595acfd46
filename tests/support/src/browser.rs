//! A cookie jar in front of the edge. A clone is another tab that has not seen later cookies.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::wait::PATIENCE;
use crate::{Call, Message, Request, Wire};

#[derive(Clone)]
pub struct Browser {
    pub port: u16,
    pub cookies: BTreeMap<String, String>,
}

/// A request that the origin holds, so that a race is forced and not hoped for.
pub struct Held {
    pub origin: Call,
    pub client: Wire,
}

impl Held {
    /// Lets the origin answer as the request asked, and gives the client's end to wait on.
    pub fn let_go(self) -> Wire {
        self.origin.echo("connection: close\r\n");
        self.client
    }

    pub fn release(self) -> Message {
        self.let_go().message().unwrap()
    }
}

impl Browser {
    pub fn new(port: u16) -> Self {
        Self { port, cookies: BTreeMap::new() }
    }

    pub fn with_cookies(&self, request: Request) -> Request {
        let pairs: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if pairs.is_empty() { request } else { request.header("cookie", pairs.join("; ")) }
    }

    /// Keeps the response's cookies.
    pub fn accept(&mut self, response: Message) -> Message {
        for line in response.all("set-cookie") {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            match value.trim_matches('"').is_empty() || line.contains("Max-Age=0") {
                true => self.cookies.remove(name),
                false => self.cookies.insert(name.into(), value.into()),
            };
        }
        response
    }

    #[track_caller]
    pub fn send(&mut self, request: Request) -> Message {
        self.accept(self.with_cookies(request).send(self.port))
    }

    #[track_caller]
    pub fn get(&mut self, target: &str) -> Message {
        self.send(Request::get(target))
    }

    pub fn hold(&self, request: Request) -> Held {
        let (request, call) = Call::expect(self.with_cookies(request));
        let client = request.open(self.port).unwrap();
        Held { origin: call.recv_timeout(PATIENCE).expect("the request did not reach the origin"), client }
    }

    pub fn hold_update(&self, update: Value) -> Held {
        self.hold(Request::post("/").update(update))
    }

    #[track_caller]
    pub fn try_update(&mut self, update: impl ToString) -> Message {
        self.send(Request::post("/").update(update))
    }

    #[track_caller]
    pub fn update(&mut self, update: Value) -> Message {
        self.try_update(update).ok()
    }

    #[track_caller]
    pub fn log_in(&mut self, user: &str) -> Message {
        self.update(json!({"login": {"user": user, "roles": ["ROLE_USER"]}}))
    }

    #[track_caller]
    pub fn context_at(&self, target: &str) -> Option<Value> {
        self.with_cookies(Request::get(target)).send(self.port).ok().seen().context()
    }

    #[track_caller]
    pub fn context(&self) -> Option<Value> {
        self.context_at("/")
    }

    #[track_caller]
    pub fn member(&self, name: &str) -> Value {
        self.context().expect("no session")[name].take()
    }

    #[track_caller]
    pub fn data(&self) -> Value {
        self.member("data")
    }

    #[track_caller]
    pub fn handle(&self) -> String {
        self.member("handle").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn id(&self) -> String {
        let value = self.cookies.get("SESSION").expect("no cookie");
        BASE64_STANDARD.decode(value).map_or(value.clone(), |id| String::from_utf8(id).unwrap())
    }
}
