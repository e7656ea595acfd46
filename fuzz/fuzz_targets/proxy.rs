//! Any request and any response's headers, through the whole proxy, with a Redis that holds no session
//! and takes every write: no panic, no forged header at the origin, and none of the edge's at the client.
//!
//! The input is a path, after a method if that is not `GET`, and then header lines. Those that start with `<` are the
//! response's.

#![no_main]

use std::rc::Rc;

use edge_session::admin;
use edge_session::config::{Config, Variables};
use edge_session::host::{Fetched, Host, SendError};
use edge_session::message::Reply;
use edge_session::proxy::gateway::{self, Dialect};
use edge_session::proxy::set_cookie::SetCookie;
use edge_session::proxy::{Admission, Connection, Edge, Next};
use edge_session::reception::Reception;
use edge_session::redis::{self, Driver, Value};
use edge_session::runtime::Runtime;
use edge_session::session::attribute::Fields;
use edge_session::session::encoding::Encodings;
use edge_session::session::grant::{Grant, Subject};
use edge_session::store::Store;
use futures::FutureExt;
use http::{HeaderName, HeaderValue};

const SETTINGS: &str = "proxy.trusted_proxies = ['10.0.0.0/8']
    provider = [{name = 'p', issuer = 'https://p.example', client_id = 'c', allow = 'anyone'}]
    bearer = [{name = 'b', issuer = 'https://b.example', audiences = 'api', allow = 'anyone'}]
    route = [
        {prefix = '/', require = 'none', forward_cookie = true},
        {prefix = '/v', vault = ['sid']},
        {prefix = '/g', require = 'login', login_url = '/login', trusted_origins = ['https://t.example']},
        {prefix = '/s/t', strip_prefix = true},
        {prefix = '/p', login_provider = 'p'},
        {prefix = '/f', login_provider = 'p', max_auth_age = '5m', bearer = 'b', claim_headers = {x-name = 'name'}},
        {prefix = '/n', methods = ['DELETE'], require = 'login'},
        {host = '*.h', prefix = '/h', methods = ['PUT'], require = 'login'},
    ]";

struct Idle;

impl Runtime for Idle {
    async fn sleep(_: i64) {
        std::future::pending().await
    }

    fn spawn(_: impl Future<Output = ()>) {}
}

impl Driver for Idle {
    type Connection = ();

    async fn open(_: &str) -> Result<(), redis::Error> {
        Ok(())
    }

    async fn execute((): &(), command: &str, _: &[Vec<u8>]) -> redis::Answer {
        Ok(if command == "EVALSHA" { vec![Value::Int(1)] } else { Vec::new() })
    }
}

impl Host for Idle {
    async fn fetch(_: http::Request<Vec<u8>>, _: i64, _: Option<usize>) -> Fetched {
        Err(SendError::TooSlow)
    }
}

fn store() -> Rc<Store<Idle>> {
    let variables = Variables {
        origin: "http://o:81/b".into(),
        config: SETTINGS.into(),
        encryption_key: "07".repeat(32),
        ..Variables::default()
    };
    Rc::new(Store::new(Config::parse(variables).unwrap()))
}

/// No page holds markup from the request, and no redirect names another host.
fn check_reply(reply: &Reply) {
    assert!(!reply.headers().contains_key("edge-session") && !reply.body().windows(7).any(|text| text == b"<script"));
    let location = reply.headers().get("location").map_or(&[][..], HeaderValue::as_bytes);
    assert!(!location.starts_with(b"//") && !location.starts_with(b"/\\"));
}

async fn exchange(store: &Rc<Store<Idle>>, input: &[u8]) {
    let edge = &Edge::new(Rc::clone(store), Next::Origin).unwrap();
    let mut lines = input.split(|byte| *byte == b'\n');
    let mut words = lines.next().unwrap_or_default().rsplitn(2, |byte| *byte == b' ');
    let request = http::Request::get(words.next().unwrap_or_default()).method(words.next().unwrap_or(b"GET"));
    let Ok(request) = request.header("host", "a.example").body(()) else {
        return;
    };
    let (mut request, mut response) = (request.into_parts().0, http::Response::new(()).into_parts().0);
    for line in lines {
        let headers = if line.starts_with(b"<") { &mut response.headers } else { &mut request.headers };
        let mut sides = line.strip_prefix(b"<").unwrap_or(line).splitn(2, |byte| *byte == b':');
        let name = sides.next().and_then(|name| HeaderName::from_bytes(name).ok());
        headers.extend(name.zip(sides.next().and_then(|value| HeaderValue::from_bytes(value).ok())));
    }
    let connection = Connection { peer: "10.0.0.1".parse().ok(), https: false };
    let reception = Reception::open(&request, connection.peer, Some(edge.config()));
    check_reply(&reception.present(gateway::check(edge, &request, Dialect::Nginx).await));
    if request.uri.path().starts_with("/.edge-session/") {
        let reply = admin::handle(Ok(Rc::clone(store)), &request, connection, async |_| Some(input.to_vec())).await;
        return check_reply(&reception.present(reply));
    }
    if let Admission::Forward(forward, mut ticket) = edge.admit(request, connection).await {
        assert!(!forward.head.headers.contains_key("edge-session") && forward.head.uri.path().starts_with("/b/"));
        if ticket.finish(&mut response).await.is_none() {
            assert!(!response.headers.keys().any(|name| name.as_str().starts_with("edge-session")));
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    thread_local!(static STORE: Rc<Store<Idle>> = store());
    STORE.with(|store| {
        exchange(store, bytes).now_or_never();
        if let Ok(grant) = serde_json::from_slice::<Grant>(bytes) {
            grant.urgency(&store.config.providers[0], bytes.len().is_multiple_of(2), 1 << 40);
        }
    });
    SetCookie::parse(bytes).map(|cookie| cookie.expiry(1));
    let _ = str::from_utf8(bytes).map(edge_session::store::Cursor::parse);
    edge_session::layout::ledger::Snapshot::read_packed(bytes);
    edge_session::session::revocation::Target::parse(bytes);
    let _ = str::from_utf8(bytes).map(Subject::of_token);
    Encodings::detect(&Fields::from([("sessionAttr:a".into(), bytes.to_vec())]), edge_session::codec::Encoding::Jdk);
});
