//! One thread's copy of the core, and the choice between the proxy and the operator's API.
//!
//! Each request is a task of its own. So its origin's update is stored even if the client has left,
//! and a panic costs that request alone.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use edge_session::admin;
use edge_session::config::{self, Config, Variables};
use edge_session::message::{Reply, With};
use edge_session::problem::Kind;
use edge_session::proxy::{Connection, Edge, Next};
use edge_session::store::Store;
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
use crate::{limits, proxy};

/// What `--admin-listen` leaves on the public port: load balancers and origins ask for these with no token.
const PUBLIC_ROUTES: [&str; 3] = ["/health", "/ready", "/jwks.json"];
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
        let mut response = isolated(async move {
            let outcome = worker.route(request, port, connection).await;
            outcome.unwrap_or_else(|reply| own(reply, is_head)).map(|body| body.holding(busy))
        })
        .await;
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
        let is_hidden = |route| port == Port::Public && self.shared.has_admin_port && !PUBLIC_ROUTES.contains(&route);
        let problem = match route.filter(|route| route.is_empty() || route.starts_with('/')) {
            None if port == Port::Public => return proxy::forward(self, request, connection).await,
            None => Kind::NotFound.because("this port serves only /.edge-session/"),
            Some(route) if is_hidden(route) => Kind::NotFound.because("this port does not serve that route"),
            Some("/ready") if self.is_stopping() => Kind::Stopping.because("it takes no more traffic"),
            // Boxed, so that the future of each proxied request is not as large as this one.
            Some(_) => return Err(Box::pin(self.administer(request)).await),
        };
        Err(problem.report())
    }

    async fn administer(&self, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        let read = async |limit| {
            let collected = timeout(limits::ADMIN_BODY_TIME, Limited::new(body, limit).collect()).await;
            Some(collected.ok()?.ok()?.to_bytes().into())
        };
        admin::handle(Ok(Rc::clone(&self.store)), &head, read).await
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

async fn isolated(work: impl Future<Output = Response<Body>> + 'static) -> Response<Body> {
    let failed = |_| Kind::Internal.because("this is a bug in edge-session; its log has the place").report();
    host::spawn(work).await.unwrap_or_else(|panic| failed(panic).map(Body::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_costs_one_request() {
        let statuses = host::runtime().unwrap().block_on(async {
            let (go_on, wait) = tokio::sync::oneshot::channel::<()>();
            let neighbour = isolated(async { wait.await.map(|()| Response::default()).unwrap() });
            let faulty = async {
                let response = isolated(async { panic!("a bug") }).await;
                go_on.send(()).unwrap();
                response
            };
            let (neighbour, faulty) = tokio::join!(neighbour, faulty);
            [faulty, neighbour, isolated(async { Response::default() }).await].map(|response| response.status())
        });
        assert_eq!(statuses, [500, 200, 200]);
    }
}
