//! The HTTP/1.1 connections that a thread keeps.
//!
//! A request is handed over only once it has a connection, so one that found none can still go elsewhere with its body.
//! A connection is given up when its host's name no longer has its address.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{Instant, sleep};

use super::connect::Endpoint;
use super::resolve;
use crate::body::Body;
use crate::limits;

/// Gunicorn closes an idle connection after 2 s, and Node, Apache and uvicorn after 5 s. A POST that met that would be lost.
pub const IDLE_TIME: Duration = Duration::from_millis(1500);
const IDLE_CONNECTIONS: usize = 256;

thread_local! {
    /// By [`Endpoint::url`], the most recently used last. [`close_idle`] runs while this is not empty.
    static IDLE: RefCell<HashMap<String, Vec<(Connection, Instant)>>> = RefCell::default();
}

/// One that is ready for a request.
pub struct Connection {
    sender: SendRequest<Body>,
    task: AbortHandle,
    url: String,
    address: IpAddr,
    /// It has carried a request before, so the server may have closed it as idle.
    pub is_reused: bool,
}

/// Closes the connection of a request that is given up on, also if hyper is stuck writing to it.
struct AbortUnlessAnswered(Option<AbortHandle>);

impl Drop for AbortUnlessAnswered {
    fn drop(&mut self) {
        self.0.iter().for_each(AbortHandle::abort);
    }
}

impl Connection {
    /// One that was kept, if there is any.
    pub fn kept(endpoint: &Endpoint) -> Option<Self> {
        let is_usable = |(kept, since): &(Self, Instant)| {
            since.elapsed() < IDLE_TIME && kept.sender.is_ready() && resolve::still_has(&endpoint.host, kept.address)
        };
        IDLE.with_borrow_mut(|idle| {
            let idle = idle.get_mut(&endpoint.url)?;
            std::iter::from_fn(|| idle.pop()).find(is_usable).map(|(kept, _)| kept)
        })
    }

    /// A new one. The caller sets the time limit.
    pub async fn open(endpoint: &Endpoint) -> io::Result<Self> {
        let (transport, address) = endpoint.connect().await?;
        let mut builder = Builder::new();
        builder.max_headers(limits::RESPONSE_HEADERS).max_buf_size(limits::RESPONSE_HEAD_BYTES);
        let (sender, connection) = builder.handshake(TokioIo::new(transport)).await.map_err(io::Error::other)?;
        let task = spawn_local(connection.with_upgrades()).abort_handle();
        Ok(Self { sender, task, url: endpoint.url.clone(), address, is_reused: false })
    }

    /// Waits for the response's head. The error gives the request back if nothing of it was written.
    pub async fn send(
        mut self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Box<TrySendError<Request<Body>>>> {
        let mut guard = AbortUnlessAnswered(Some(self.task.clone()));
        let response = self.sender.try_send_request(request).await?;
        guard.0 = None;
        // After an app's exception, uvicorn closes the connection without saying so.
        if response.status() == StatusCode::INTERNAL_SERVER_ERROR {
            return Ok(response);
        }
        if self.sender.is_ready() {
            self.keep();
        } else {
            spawn_local(async move {
                if self.sender.ready().await.is_ok() {
                    self.keep();
                }
            });
        }
        Ok(response)
    }

    fn keep(mut self) {
        self.is_reused = true;
        IDLE.with_borrow_mut(|idle| {
            if idle.is_empty() {
                spawn_local(close_idle());
            }
            match idle.get_mut(&self.url) {
                Some(kept) if kept.len() >= IDLE_CONNECTIONS => {}
                Some(kept) => kept.push((self, Instant::now())),
                None => drop(idle.insert(self.url.clone(), vec![(self, Instant::now())])),
            }
        });
    }
}

async fn close_idle() {
    while !IDLE.with_borrow(HashMap::is_empty) {
        sleep(IDLE_TIME / 4).await;
        IDLE.with_borrow_mut(|idle| {
            idle.values_mut().for_each(|kept| kept.retain(|(_, since)| since.elapsed() < IDLE_TIME));
            idle.retain(|_, kept| !kept.is_empty());
        });
    }
}
