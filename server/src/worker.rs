//! One thread's copy of the core, and the choice between the proxy and the operator's API.
//!
//! Each request is a task of its own. So its origin's update is stored even if the client has left,
//! and a panic costs that request alone.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use edge_session::admin;
use edge_session::config::{self, Config, Variables};
use edge_session::message::{Reply, With};
use edge_session::problem::Kind;
use edge_session::proxy::{Connection, Edge, Next};
use edge_session::reception::Reception;
use edge_session::store::Store;
use futures::FutureExt;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::body::Body;
use crate::client::{Busy, Port};
use crate::host::{self, Native};
use crate::origin::Pending;
use crate::socket::Watches;
use crate::{limits, metrics, proxy};

/// An idle connection is left open for this long after its port has closed, in case a request is on its way.
const LAST_CALL: Duration = Duration::from_secs(1);

/// What all threads share.
pub struct Shared {
    pub variables: Variables,
    pub tls: Option<TlsAcceptor>,
    pub pending: Pending,
    pub has_admin_port: bool,
    /// Set by the first signal. From then on `ready` fails, and no connection is kept for another request.
    pub is_stopping: AtomicBool,
}

/// Answers the requests of one thread.
pub struct Worker {
    pub shared: Arc<Shared>,
    pub edge: Edge<Native>,
    store: Rc<Store<Native>>,
    pub watches: Watches,
    /// Tells connections to close once they are idle, and WebSockets to close now.
    pub closing: CancellationToken,
}

impl Worker {
    /// Connects to nothing until a request needs it.
    pub fn new(shared: Arc<Shared>) -> Result<Self, config::Error> {
        let store = Rc::new(Store::new(Config::parse(shared.variables.clone())?));
        let edge = Edge::new(Rc::clone(&store), Next::Origin)?;
        Ok(Self { shared, edge, store, watches: Watches::default(), closing: CancellationToken::new() })
    }

    /// Closes this thread's connections, and waits for its work to end.
    pub async fn drain(&self) {
        if timeout(LAST_CALL, host::work_done()).await.is_err() {
            self.closing.cancel();
            host::work_done().await;
        }
    }

    /// Answers any request. `busy` lasts until the response has gone, or would have.
    pub async fn answer(
        self: Rc<Self>,
        request: Request<Incoming>,
        (port, connection): (Port, Connection),
        busy: Busy,
    ) -> Response<Body> {
        let (is_head, version, worker) = (request.method() == Method::HEAD, request.version(), Rc::clone(&self));
        let task = host::spawn(async move {
            let (head, body) = request.into_parts();
            let reception = Reception::open(&head, connection.peer, Some(worker.edge.config()));
            let outcome =
                reception.attend(pin!(isolated(worker.route(Request::from_parts(head, body), port, connection)))).await;
            let (mut head, body) = outcome.unwrap_or_else(|reply| own(reception.present(reply), is_head)).into_parts();
            let summary = reception.close(&mut head);
            // With no token nobody could read them.
            if !worker.shared.variables.admin_token.is_empty() {
                metrics::count(head.status, &summary);
            }
            Response::from_parts(head, body.holding(busy))
        });
        let mut response = task.await.unwrap_or_else(|_| own(bug(), is_head));
        if self.is_stopping() && version < Version::HTTP_2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn route(
        self: &Rc<Self>,
        request: Request<Incoming>,
        port: Port,
        connection: Connection,
    ) -> Result<Response<Body>, Reply> {
        let route = request.uri().path().strip_prefix("/.edge-session");
        let is_hidden = |route| port == Port::Public && self.shared.has_admin_port && !admin::is_public(route);
        let problem = match route.filter(|route| route.is_empty() || route.starts_with('/')) {
            None if port == Port::Public => return proxy::forward(self, request, connection).await,
            None => Kind::NotFound.because("this port serves only /.edge-session/"),
            Some(route) if is_hidden(route) => Kind::NotFound.because("this port does not serve that route"),
            Some("/ready") if self.is_stopping() => Kind::Stopping.because("it takes no more traffic"),
            // Boxed, so that the future of each proxied request is not as large as this one.
            Some(_) => return Err(Box::pin(self.administer(request, connection)).await),
        };
        Err(problem.report())
    }

    async fn administer(&self, request: Request<Incoming>, connection: Connection) -> Reply {
        let (head, body) = request.into_parts();
        let read = async |limit| {
            let collected = timeout(limits::ADMIN_BODY_TIME, Limited::new(body, limit).collect()).await;
            Some(collected.ok()?.ok()?.to_bytes().into())
        };
        admin::handle(Ok(Rc::clone(&self.store)), &head, connection, read).await
    }

    fn is_stopping(&self) -> bool {
        self.shared.is_stopping.load(Ordering::Relaxed)
    }
}

/// One of the edge's own replies, as hyper takes it.
pub fn own(reply: Reply, is_head: bool) -> Response<Body> {
    match reply.body().len() {
        // Over HTTP/2, hyper would send the body.
        length @ 1.. if is_head => reply.with(CONTENT_LENGTH, length.to_string()).map(|_| Body::default()),
        _ => reply.map(Body::from),
    }
}

/// Catches a panic while the request's id is still at hand, so that the log and the answer have it.
fn isolated<T>(work: impl Future<Output = Result<T, Reply>>) -> impl Future<Output = Result<T, Reply>> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| outcome.unwrap_or_else(|_| Err(bug())))
}

fn bug() -> Reply {
    Kind::Internal.because("this is a bug in edge-session; its log has the place").report()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_costs_one_request() {
        let outcomes = host::runtime().unwrap().block_on(async {
            let (go_on, wait) = tokio::sync::oneshot::channel::<()>();
            let neighbour = isolated(async { wait.await.map_err(|_| Reply::default()) });
            let faulty = async {
                let outcome = isolated(async { panic!("a bug") }).await;
                go_on.send(()).unwrap();
                outcome
            };
            let (neighbour, faulty) = tokio::join!(neighbour, faulty);
            [faulty, neighbour, isolated(async { Ok(()) }).await]
                .map(|outcome| outcome.map_err(|reply| reply.status().as_u16()))
        });
        assert_eq!(outcomes, [Err(500), Ok(()), Ok(())]);
    }
}
