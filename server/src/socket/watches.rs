//! Looks at the sessions of a thread's open WebSockets, in batches, every few seconds.
//!
//! Looking does not extend a session. While Redis can't answer, sockets stay open.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use edge_session::log;
use edge_session::proxy::Watch;
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval};

use crate::worker::Worker;

/// Leaves room for one look to fail within the 10 s that are promised.
const EVERY: Duration = Duration::from_secs(4);
const BATCH: usize = 200;

/// The open sockets that have a session. Removing one tells it to close.
#[derive(Default)]
pub struct Watches {
    open: RefCell<BTreeMap<u64, (Watch, oneshot::Sender<()>)>>,
    next: Cell<u64>,
}

/// Removes a socket that has closed by itself.
struct Entry<'a>(&'a Watches, u64);

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.0.open.borrow_mut().remove(&self.1);
    }
}

impl Watches {
    /// Waits until the socket must close, which is never if it has no session.
    pub async fn ended(&self, watch: Option<Watch>) {
        let Some(watch) = watch else {
            return pending().await;
        };
        let (entry, (sender, removed)) = (Entry(self, self.next.replace(self.next.get() + 1)), oneshot::channel());
        self.open.borrow_mut().insert(entry.1, (watch, sender));
        let _ = removed.await;
    }

    fn batch_from(&self, first: u64) -> (Vec<u64>, Vec<Watch>) {
        self.open.borrow().range(first..).take(BATCH).map(|(key, (watch, _))| (*key, watch.clone())).unzip()
    }

    /// Keeps the watch as the review left it, since it follows a change of id.
    fn conclude(&self, key: u64, watch: Watch, may_stay: bool) {
        let mut open = self.open.borrow_mut();
        match open.get_mut(&key) {
            Some((kept, _)) if may_stay => *kept = watch,
            _ => drop(open.remove(&key)),
        }
    }
}

/// Closes the worker's sockets as their sessions end.
pub async fn review_forever(worker: Rc<Worker>) {
    let mut ticks = interval(EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let (mut first, end, mut failure) = (0, worker.watches.next.get(), None);
        while first < end {
            let (keys, mut watches) = worker.watches.batch_from(first);
            let Some(last) = keys.last() else { break };
            first = last + 1;
            match worker.edge.review(&mut watches).await {
                Ok(verdicts) => {
                    for ((key, watch), may_stay) in keys.into_iter().zip(watches).zip(verdicts) {
                        worker.watches.conclude(key, watch, may_stay);
                    }
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.into_iter().for_each(|error| log::warn("sockets-unchecked", error));
    }
}
