//! Starts the threads, and stops them in order.
//!
//! The main thread accepts connections and deals them out to the workers in turn. It serves
//! `--admin-listen` and reloads by itself, and the reaper has a thread of its own, so neither waits behind traffic.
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
use edge_session::log;
use futures::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::cli::Options;
use crate::client::{Accepted, Listener, Port};
use crate::reload::Reloader;
use crate::settings::Settings;
use crate::worker::{Shared, Worker};
use crate::{limits, logger, origin, otlp, reaper, tasks};

/// Serves until a signal, and then drains.
pub fn run(options: Options) -> Result<()> {
    let options = Arc::new(options);
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = options.threads.map_or_else(cores, |threads| threads.get().into());
    let connections = || limits::fit_connections(options.max_connections.get() as usize, threads);
    let reloader = Reloader::new(Arc::clone(&options), connections)?;
    origin::limit_fetches(reloader.connections());
    let _flush = logger::start()?;
    let _last_spans = otlp::start();
    let runtime = tasks::runtime()?;
    let outcome = runtime.block_on(serve(&options, reloader, threads));
    // Dropping it would wait for a name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

async fn serve(options: &Options, reloader: Reloader, threads: usize) -> Result<()> {
    let shared = Arc::new(Shared {
        settings: reloader.settings.subscribe(),
        tls: reloader.tls.subscribe(),
        idle_timeout: Duration::from_secs(options.keep_alive.get().into()),
        has_admin_port: options.admin_listen.is_some(),
        is_stopping: false.into(),
    });
    let (room, is_tls) = (reloader.connections(), options.tls_cert.is_some());
    spawn_local(reloader.run(signal(SignalKind::hangup())?));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Gives the time for which the port is to stay open. Someone at a terminal has no load balancer to wait for.
    let mut next_signal = async || {
        tokio::select! {
            _ = terminate.recv() => Duration::from_secs(options.drain_delay.into()),
            _ = interrupt.recv() => Duration::ZERO,
        }
    };
    let bind = async |address: &str, port, room| {
        let settings = shared.settings.clone();
        let is_trusted_proxy = move |peer| settings.borrow().config.proxy.trusts(peer);
        let listener = Listener::bind(address, port, room, is_tls, is_trusted_proxy).await;
        listener.with_context(|| format!("can't listen on {address}"))
    };
    let scheme = if is_tls { "https" } else { "http" };
    let mut public = bind(&options.listen, Port::Public, room).await?;
    let own_worker = Worker::new(Arc::clone(&shared))?;
    if let Some(address) = &options.admin_listen {
        let (mut listener, worker) = (bind(address, Port::Admin, limits::ADMIN_CONNECTIONS).await?, own_worker.clone());
        let _ = writeln!(stdout(), "The operator's routes are at {scheme}://{}/.edge-session/", listener.address()?);
        spawn_local(async move { listener.accept(|accepted| worker.take(accepted)).await });
    }

    if !options.no_reaper {
        let settings = shared.settings.clone();
        start_thread("reaper", async move || keep_reaping(settings).await)?;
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
    let drain_timeout = tasks::duration(shared.settings.borrow().config.proxy.drain_timeout());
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
        let Ok(worker) = Worker::new(shared).inspect_err(|error| log::error("bad-configuration", error)) else {
            return;
        };
        let reviewer = Rc::clone(&worker);
        spawn_local(tasks::keep_running(move || Rc::clone(&reviewer).review_sockets()));
        let tender = Rc::clone(&worker);
        spawn_local(tasks::keep_running(move || Rc::clone(&tender).tend_replica()));
        while let Some(accepted) = waiting.recv().await {
            worker.take(accepted);
        }
        worker.drain().await;
    })?;
    Ok((queue, end))
}

/// Starts the reaper anew with each version of the settings. All of its work is safe to cut short.
async fn keep_reaping(mut settings: watch::Receiver<Arc<Settings>>) {
    loop {
        let store = Arc::clone(&settings.borrow_and_update()).store();
        let reaping = async {
            match store {
                Ok(store) => reaper::run(store).await,
                Err(error) => log::error("bad-configuration", error),
            }
            std::future::pending().await
        };
        tokio::select! {
            () = reaping => {}
            changed = settings.changed() => if changed.is_err() { return },
        }
    }
}

/// Runs `work` on a new thread with its own runtime. The channel closes when it is done.
fn start_thread(name: &str, work: impl AsyncFnOnce() + Send + 'static) -> Result<oneshot::Receiver<()>> {
    let ((started, start), (running, end)) = (std::sync::mpsc::channel(), oneshot::channel());
    thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(move || match tasks::runtime() {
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
