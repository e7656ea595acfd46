//! The least that a proxy on Spin can do: the benchmark's floor, and what middleware tests wrap.
//!
//! - Every request goes to the base URL in `origin`, with all the headers that a guest may send.
//! - The origin's response goes back untouched, and a request's body is handed on unread.
//! - With `floor_redis_url` set, a request with a `SESSION` cookie first costs one `HGETALL`.
//! - The cost is in calls to the host, so variables are read and Redis is dialled once an instance.
//! - Any failure is returned as an error code, which Spin answers with an empty 500.

// The export's symbol names are not valid in a native library.
#![cfg(target_family = "wasm")]

use std::cell::RefCell;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use spin_sdk::redis::{Connection, RedisParameter};
use spin_sdk::variables;
use spin_sdk::wasip3::exports::http::handler::Guest;
use spin_sdk::wasip3::http::client;
use spin_sdk::wasip3::http::types::{ErrorCode, Fields, Request, Response, Scheme};
use spin_sdk::wasip3::{self, wit_future};

/// Spin leaves these in what a guest reads, and refuses them in what it writes.
const FORBIDDEN: [&str; 9] = [
    "connection",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

type Headers = Vec<(String, Vec<u8>)>;

struct Relay;

wasip3::http::service::export!(Relay);

impl Guest for Relay {
    async fn handle(request: Request) -> Result<Response, ErrorCode> {
        let settings = Settings::get().await?;
        let headers = request.get_headers().copy_all();
        if !settings.redis_url.is_empty()
            && let Some(id) = session_id(&headers)
        {
            load_session(&settings.redis_url, &id).await?;
        }
        client::send(to_origin(request, headers, settings)?).await
    }
}

struct Settings {
    scheme: Scheme,
    authority: String,
    base_path: String,
    redis_url: String,
}

impl Settings {
    async fn get() -> Result<&'static Self, ErrorCode> {
        static SETTINGS: OnceLock<Settings> = OnceLock::new();
        if let Some(settings) = SETTINGS.get() {
            return Ok(settings);
        }
        let origin = variables::get("origin").await.map_err(internal)?;
        let (scheme, rest) = match origin.trim_end_matches('/').split_once("://") {
            Some(("http", rest)) => (Scheme::Http, rest),
            Some(("https", rest)) => (Scheme::Https, rest),
            _ => return Err(internal("origin must be an http or https URL")),
        };
        let (authority, base_path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        // A manifest that only wraps the relay in middleware need not declare this one.
        let redis_url = variables::get("floor_redis_url").await.unwrap_or_default();
        Ok(SETTINGS.get_or_init(|| Self {
            scheme,
            authority: authority.to_owned(),
            base_path: base_path.to_owned(),
            redis_url,
        }))
    }
}

fn session_id(headers: &Headers) -> Option<Vec<u8>> {
    let value = headers
        .iter()
        .filter(|(name, _)| name.eq_ignore_ascii_case("cookie"))
        .flat_map(|(_, value)| value.split(|byte| *byte == b';'))
        .find_map(|pair| pair.trim_ascii().strip_prefix(b"SESSION="))?;
    BASE64_STANDARD.decode(value).ok()
}

async fn load_session(url: &str, id: &[u8]) -> Result<(), ErrorCode> {
    thread_local! {
        static KEPT: RefCell<Option<Rc<Connection>>> = const { RefCell::new(None) };
    }
    // Requests that reach a new instance together may each dial; the last connection is kept.
    let connection = match KEPT.with_borrow(Clone::clone) {
        Some(connection) => connection,
        None => {
            let connection = Rc::new(Connection::open(url).await.map_err(internal)?);
            KEPT.set(Some(connection.clone()));
            connection
        }
    };
    let key = RedisParameter::Binary([b"spring:session:sessions:", id].concat());
    let reply = connection.execute("HGETALL", [key]).await;
    // Spin never mends a broken connection.
    reply.inspect_err(|_| KEPT.set(None)).map_err(internal)?;
    Ok(())
}

fn to_origin(request: Request, headers: Headers, to: &Settings) -> Result<Request, ErrorCode> {
    let method = request.get_method();
    let path = to.base_path.clone() + request.get_path_with_query().as_deref().unwrap_or("/");
    let (_, outcome) = wit_future::new(|| Ok(()));
    let (body, trailers) = Request::consume_body(request, outcome);
    let (request, _) = Request::new(writable(headers)?, Some(body), trailers, None);
    request
        .set_method(&method)
        .and_then(|()| request.set_scheme(Some(&to.scheme)))
        .and_then(|()| request.set_authority(Some(&to.authority)))
        .and_then(|()| request.set_path_with_query(Some(&path)))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    Ok(request)
}

fn writable(mut headers: Headers) -> Result<Fields, ErrorCode> {
    headers.retain(|(name, _)| !is_forbidden(name));
    Fields::from_list(&headers).map_err(internal)
}

fn is_forbidden(name: &str) -> bool {
    FORBIDDEN.iter().any(|n| n.eq_ignore_ascii_case(name))
}

fn internal(error: impl Debug) -> ErrorCode {
    ErrorCode::InternalError(Some(format!("{error:?}")))
}
