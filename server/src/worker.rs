//! One thread's copy of the core, and the choice between the proxy and the operator's API.
//!
//! Each request is a task of its own. So its origin's update is stored even if the client has left,
//! and a panic costs that request alone.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use edge_session::message::Reply;
use edge_session::problem::{Kind, Problem};
use edge_session::reception::Reception;
use edge_session::{admin, config, log};
use futures::FutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Limited};
use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::body::{Body, Upload, own};
use crate::client::{self, Accepted, Caller, Port, Service};
use crate::large_sessions::Load;
use crate::settings::{Core, Settings};
use crate::socket::Sockets;
use crate::{limits, metrics, proxy, spans, tasks};

/// An idle connection is left open for this long after its port has closed, in case a request is on its way.
const LAST_CALL: Duration = Duration::from_secs(1);

/// What all threads share.
pub struct Shared {
    pub settings: Receiver<Arc<Settings>>,
    pub tls: Receiver<Option<TlsAcceptor>>,
    pub idle_timeout: Duration,
    pub has_admin_port: bool,
    /// Set by the first signal. From then on `ready` fails, and no connection is kept for another request.
    pub is_stopping: AtomicBool,
}

/// Answers the requests of one thread.
pub struct Worker {
    shared: Arc<Shared>,
    settings: RefCell<Receiver<Arc<Settings>>>,
    core: RefCell<Rc<Core>>,
    sockets: Rc<Sockets>,
}

impl Worker {
    /// Connects to nothing until a request needs it.
    pub fn new(shared: Arc<Shared>) -> Result<Rc<Self>, config::Error> {
        let mut settings = shared.settings.clone();
        let core = Rc::new(Core::new(Arc::clone(&settings.borrow_and_update()))?);
        Ok(Rc::new(Self { shared, settings: settings.into(), core: core.into(), sockets: Rc::default() }))
    }

    /// Serves a connection beside the others.
    pub fn take(self: &Rc<Self>, accepted: Accepted) {
        let tls = self.shared.tls.borrow().clone();
        tasks::spawn(client::serve(Rc::clone(self), accepted, tls, self.shared.idle_timeout));
    }

    /// Closes this thread's sockets as their sessions end.
    pub async fn review_sockets(self: Rc<Self>) {
        let current = || {
            let core = self.core();
            (Rc::clone(&core.edge), core.settings.version)
        };
        self.sockets.watches.review_forever(current).await;
    }

    /// Keeps the replica's heartbeat going, so that the first read after a quiet time is near too.
    pub async fn tend_replica(self: Rc<Self>) {
        loop {
            let store = Rc::clone(&self.core().store);
            let replica = store.replica();
            let pause = sleep(tasks::duration(replica.beat_interval()));
            if store.config.store.read_url.is_some() {
                // A primary that is gone shows in the lag, and each request that needs it says why.
                let _ = replica.beat().await;
                metrics::set_replica_lag(replica.lag().await.map(tasks::duration));
            }
            pause.await;
        }
    }

    /// Closes this thread's connections, and waits for its work to end.
    pub async fn drain(&self) {
        if timeout(LAST_CALL, tasks::work_done()).await.is_err() {
            self.sockets.closing.cancel();
            tasks::work_done().await;
        }
    }

    /// The core on the newest settings. An older one lives on until its last request has ended.
    fn core(&self) -> Rc<Core> {
        let mut settings = self.settings.borrow_mut();
        if settings.has_changed().unwrap_or(false) {
            let newest = Arc::clone(&settings.borrow_and_update());
            match Core::new(newest) {
                Ok(core) => *self.core.borrow_mut() = Rc::new(core),
                Err(error) => log::error("bad-configuration", error),
            }
        }
        Rc::clone(&self.core.borrow())
    }

    async fn route(&self, core: &Core, request: Request<Upload>, caller: &Caller) -> Result<Response<Body>, Reply> {
        let route = request.uri().path().strip_prefix("/.edge-session");
        let is_public_port = caller.port == Port::Public;
        let is_hidden = |route| is_public_port && self.shared.has_admin_port && !admin::is_public(route);
        let problem = match route.filter(|route| route.is_empty() || route.starts_with('/')) {
            None if is_public_port => return proxy::forward(core, &self.sockets, request, caller).await,
            None => Kind::NotFound.because("this port serves only /.edge-session/"),
            Some(route) if is_hidden(route) => Kind::NotFound.because("this port does not serve that route"),
            Some("/ready") if self.is_stopping() => Kind::Stopping.because("it takes no more traffic"),
            Some(route) => {
                let takes_cookie = admin::is_public(route);
                // Boxed, so that the future of each proxied request is not as large as this one.
                return Err(Box::pin(administer(core, request, caller, takes_cookie)).await);
            }
        };
        Err(problem.report())
    }

    fn is_stopping(&self) -> bool {
        self.shared.is_stopping.load(Ordering::Relaxed)
    }
}

impl Service for Worker {
    async fn answer(self: Rc<Self>, request: Request<Upload>, caller: Caller) -> Response<Body> {
        let (is_head, version, worker) = (request.method() == Method::HEAD, request.version(), Rc::clone(&self));
        // Made in its place on the heap, since the scheduler would move all of it a dozen times.
        let work = Box::write(Box::new_uninit(), async move {
            let (core, (head, body)) = (worker.core(), request.into_parts());
            let reception = Reception::open(&head, caller.connection.peer, Some(core.edge.config()));
            spans::begin_request(&reception, &head, caller.connection.peer, core.edge.config());
            let work = pin!(worker.route(&core, Request::from_parts(head, body), &caller));
            let outcome = reception.attend(pin!(isolated(work))).await;
            let (mut head, body) = outcome.unwrap_or_else(|reply| own(reception.present(reply), is_head)).into_parts();
            let summary = reception.close(&mut head);
            spans::end_request(&reception, head.status, summary.problem);
            // With no token nobody could read them.
            if core.settings.config.variables.has_operators() {
                metrics::count(head.status, &summary);
            }
            Response::from_parts(head, body)
        });
        let mut response = tasks::spawn(Box::into_pin(work)).await.unwrap_or_else(|_| own(bug(), is_head));
        if self.is_stopping() && version < Version::HTTP_2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn closing(&self) -> &CancellationToken {
        &self.sockets.closing
    }
}

/// Answers a request under `/.edge-session/`.
async fn administer(core: &Core, request: Request<Upload>, caller: &Caller, takes_cookie: bool) -> Reply {
    let (head, body) = request.into_parts();
    let read = async |limit| {
        let collected = timeout(limits::ADMIN_BODY_TIME, Limited::new(body, limit).collect()).await;
        Some(collected.ok()?.ok()?.to_bytes().into())
    };
    let work = pin!(admin::handle(Ok(Rc::clone(&core.store)), &head, caller.connection, read));
    if !takes_cookie {
        return work.await;
    }
    let load = Load::of(|| core.edge.offered_ids(&head.headers));
    load.run(work, caller.busy.evicted()).await.unwrap_or_else(Problem::report)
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
        let outcomes = tasks::runtime().unwrap().block_on(async {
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
