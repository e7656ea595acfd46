//! Starts the threads, and stops them in order.
//!
//! The main thread accepts connections and deals them out to the workers in turn. It serves
//! `--admin-listen` itself, and the reaper has a thread of its own, so neither waits behind traffic.
//!
//! At SIGTERM:
//! 1. `ready` fails, and each response closes its connection. The port stays open for `--drain-delay`.
//! 2. The port closes. Idle connections and WebSockets follow, and requests run to their end.
//! 3. The process ends when they have, at `proxy.drain_timeout` after the signal, or at a second signal.

use std::io::{Write, stdout};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use edge_session::config::Config;
use edge_session::store::Store;
use edge_session::{admin, log};
use futures::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::cli::Options;
use crate::client::{self, Accepted, Listener, Port};
use crate::origin::Pending;
use crate::worker::{Shared, Worker};
use crate::{host, limits, reaper, socket, tls};

impl Options {
    /// The certificate and its key, if the flags name them.
    pub fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        files.map(|(chain, key)| tls::acceptor(chain, key)).transpose()
    }
}

/// Serves until a signal, and then drains.
pub fn run(options: Options) -> Result<()> {
    let config = Config::parse(options.sources.read()?)?;
    admin::check_variables(&config)?;
    let tls = options.acceptor()?;
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = options.threads.map_or_else(cores, |threads| threads.get().into());
    let connections = limits::fit_connections(options.max_connections.get() as usize, threads);
    let shared = Arc::new(Shared {
        variables: config.variables.clone(),
        tls,
        pending: Pending::new(&config, connections),
        has_admin_port: options.admin_listen.is_some(),
        is_stopping: false.into(),
    });
    let runtime = host::runtime()?;
    let outcome = runtime.block_on(serve(&options, config, shared, threads, connections));
    // Dropping it would wait for a name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

async fn serve(options: &Options, config: Config, shared: Arc<Shared>, threads: usize, room: usize) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Gives the time for which the port is to stay open. Someone at a terminal has no load balancer to wait for.
    let mut next_signal = async || {
        tokio::select! {
            _ = terminate.recv() => Duration::from_secs(options.drain_delay.into()),
            _ = interrupt.recv() => Duration::ZERO,
        }
    };
    let bind = async |address: &str, port, room| {
        let listener = Listener::bind(address, port, room, shared.tls.is_some()).await;
        listener.with_context(|| format!("can't listen on {address}"))
    };
    let scheme = if shared.tls.is_some() { "https" } else { "http" };
    let mut public = bind(&options.listen, Port::Public, room).await?;
    let own_worker = Rc::new(Worker::new(Arc::clone(&shared))?);
    if let Some(address) = &options.admin_listen {
        let (mut listener, worker) = (bind(address, Port::Admin, limits::ADMIN_CONNECTIONS).await?, own_worker.clone());
        let _ = writeln!(stdout(), "The operator's routes are at {scheme}://{}/.edge-session/", listener.address()?);
        spawn_local(async move { listener.accept(|accepted| take(&worker, accepted)).await });
    }

    let drain_timeout = host::duration(config.proxy.drain_timeout());
    if !options.no_reaper {
        start_thread("reaper", async move || reaper::run(Store::new(config)).await)?;
    }
    let workers = (0..threads).map(|_| start_worker(Arc::clone(&shared)));
    let (queues, ends): (Vec<_>, Vec<_>) = workers.collect::<Result<_>>()?;
    let mut turn = 0;
    let mut deal = move |accepted| {
        turn = (turn + 1) % queues.len();
        let _ = queues[turn].send(accepted);
    };
    let _ = writeln!(stdout(), "Serving {scheme}://{}", public.address()?);

    let delay = tokio::select! {
        delay = next_signal() => delay,
        () = public.accept(&mut deal) => Duration::ZERO,
    };
    shared.is_stopping.store(true, Ordering::Relaxed);
    let drain = async {
        // At least half of the time is left for the last requests.
        let _ = timeout(delay.min(drain_timeout / 2), public.accept(&mut deal)).await;
        // This drops the queues, which tells the workers to drain.
        public.close(deal).await;
        join_all(ends).await;
        own_worker.drain().await;
    };
    tokio::select! {
        () = drain => {}
        () = sleep(drain_timeout) => log::warn("drain-cut-short", "requests were still running at proxy.drain_timeout"),
        _ = next_signal() => log::warn("drain-cut-short", "a second signal came"),
    }
    Ok(())
}

/// Gives the worker's queue, and a channel that closes when the worker has drained.
fn start_worker(shared: Arc<Shared>) -> Result<(mpsc::UnboundedSender<Accepted>, oneshot::Receiver<()>)> {
    // Each connection in the queue holds a place, so the limit on connections bounds it.
    let (queue, mut waiting) = mpsc::unbounded_channel();
    let end = start_thread("worker", async move || {
        let Ok(worker) = Worker::new(shared).map(Rc::new).inspect_err(|error| log::error("bad-configuration", error))
        else {
            return;
        };
        let reviewer = Rc::clone(&worker);
        spawn_local(host::keep_running(move || socket::review_forever(Rc::clone(&reviewer))));
        while let Some(accepted) = waiting.recv().await {
            take(&worker, accepted);
        }
        worker.drain().await;
    })?;
    Ok((queue, end))
}

fn take(worker: &Rc<Worker>, accepted: Accepted) {
    host::spawn(client::serve(Rc::clone(worker), accepted));
}

/// Runs `work` on a new thread with its own runtime. The channel closes when it is done.
fn start_thread(name: &str, work: impl AsyncFnOnce() + Send + 'static) -> Result<oneshot::Receiver<()>> {
    let ((started, start), (running, end)) = (std::sync::mpsc::channel(), oneshot::channel());
    thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(move || match host::runtime() {
        Ok(runtime) => {
            let _ = started.send(Ok(()));
            runtime.block_on(work());
            drop(running);
        }
        Err(error) => drop(started.send(Err(error))),
    })?;
    start.recv()?.context("can't start a thread's scheduler")?;
    Ok(end)
}
