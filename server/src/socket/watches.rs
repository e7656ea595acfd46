//! Looks at the sessions of a thread's open WebSockets, in batches, every few seconds.
//!
//! A look extends a session if the client has sent a message since it was last used. After a reload, each socket's
//! handshake is judged again. While Redis can't answer, sockets stay open.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use edge_session::proxy::{Edge, Handshake, Watch};
use edge_session::time::{self, Millis};
use edge_session::{log, store};
use tokio::sync::{Notify, oneshot};
use tokio::time::{MissedTickBehavior, interval};

use super::frames::Close;
use crate::host::Native;

/// Leaves room for one look to fail within the 10 s that are promised.
const EVERY: Duration = Duration::from_secs(4);
/// Large, since a master that is frozen holds each batch up for `store.timeout`.
const BATCH: usize = 5000;

/// What is looked at of one socket.
pub struct Watched {
    pub handshake: Handshake,
    /// None if it was opened without a session.
    pub session: Option<Watch>,
    /// The version of the settings that last let it pass.
    pub version: u64,
}

struct Open {
    watched: Watched,
    last_message: Option<Millis>,
    /// It has asked for a look ahead of the next regular one.
    is_urgent: bool,
    close: oneshot::Sender<Close>,
}

/// The open sockets.
#[derive(Default)]
pub struct Watches {
    open: RefCell<BTreeMap<u64, Open>>,
    next: Cell<u64>,
    urgent: RefCell<Vec<u64>>,
    has_urgent: Notify,
}

/// Removes a socket that has closed by itself.
pub(super) struct Entry<'a>(&'a Watches, u64);

impl Entry<'_> {
    /// The client has sent a message.
    pub fn note_message(&self) {
        let (Self(watches, key), now) = (self, time::now());
        let mut open = watches.open.borrow_mut();
        let Some(socket) = open.get_mut(key).filter(|socket| socket.watched.handshake.extends_session) else {
            return;
        };
        socket.last_message = Some(now);
        let expiry = socket.watched.session.as_ref().and_then(|watch| watch.idle_expiry);
        let may_end_first = expiry.is_some_and(|expiry| expiry - now < 2 * EVERY.as_millis() as Millis);
        if may_end_first && !std::mem::replace(&mut socket.is_urgent, true) {
            watches.urgent.borrow_mut().push(*key);
            watches.has_urgent.notify_one();
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.0.open.borrow_mut().remove(&self.1);
    }
}

impl Watches {
    /// The channel tells when the socket must close.
    pub(super) fn add(&self, watched: Watched) -> (Entry<'_>, oneshot::Receiver<Close>) {
        let (key, (close, closed)) = (self.next.replace(self.next.get() + 1), oneshot::channel());
        self.open.borrow_mut().insert(key, Open { watched, last_message: None, is_urgent: false, close });
        (Entry(self, key), closed)
    }

    /// Closes sockets as their sessions end. `current` gives the proxy, and the version of its settings.
    pub async fn review_forever(&self, current: impl Fn() -> (Rc<Edge<Native>>, u64)) {
        let mut ticks = interval(EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let keys = tokio::select! {
                _ = ticks.tick() => self.start_round(),
                () = self.has_urgent.notified() => self.urgent.take(),
            };
            let ((edge, version), mut failure) = (current(), None);
            for batch in keys.chunks(BATCH) {
                failure = self.review(&edge, batch).await.err().or(failure);
                failure = self.readmit(&edge, version, batch).await.err().or(failure);
            }
            failure.into_iter().for_each(|error| log::warn("sockets-unchecked", error));
        }
    }

    fn start_round(&self) -> Vec<u64> {
        let mut open = self.open.borrow_mut();
        open.values_mut().for_each(|socket| socket.is_urgent = false);
        open.keys().copied().collect()
    }

    async fn review(&self, edge: &Edge<Native>, batch: &[u64]) -> Result<(), store::Error> {
        let (keys, mut watches) = self.pick(batch, |socket| {
            let mut watch = socket.watched.session.clone()?;
            watch.last_message = socket.last_message;
            Some(watch)
        });
        if keys.is_empty() {
            return Ok(());
        }
        let verdicts = edge.review(&mut watches).await;
        for ((key, watch), verdict) in keys.into_iter().zip(watches).zip(&verdicts) {
            let Ok(may_stay) = verdict else { continue };
            // The watch is kept as the review left it, since it follows a change of id.
            self.conclude(key, (!may_stay).then_some(Close::SessionEnded), |watched| watched.session = Some(watch));
        }
        verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))
    }

    async fn readmit(&self, edge: &Edge<Native>, version: u64, batch: &[u64]) -> Result<(), store::Error> {
        let (keys, mut sockets) = self.pick(batch, |Open { watched, .. }| {
            (watched.version < version).then(|| (watched.handshake.clone(), watched.session.clone()))
        });
        if keys.is_empty() {
            return Ok(());
        }
        let verdicts = edge.readmit(&mut sockets).await;
        for ((key, (handshake, _)), verdict) in keys.into_iter().zip(sockets).zip(&verdicts) {
            let Ok(may_stay) = verdict else { continue };
            let update = |watched: &mut Watched| (watched.handshake, watched.version) = (handshake, version);
            self.conclude(key, (!may_stay).then_some(Close::Refused), update);
        }
        verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))
    }

    /// Copies what a look needs of those sockets that are still open and need it.
    fn pick<T>(&self, batch: &[u64], copy: impl Fn(&Open) -> Option<T>) -> (Vec<u64>, Vec<T>) {
        let open = self.open.borrow();
        batch.iter().filter_map(|key| Some((*key, copy(open.get(key)?)?))).unzip()
    }

    fn conclude(&self, key: u64, close: Option<Close>, update: impl FnOnce(&mut Watched)) {
        let mut open = self.open.borrow_mut();
        match close {
            Some(close) => open.remove(&key).into_iter().for_each(|socket| _ = socket.close.send(close)),
            None => open.get_mut(&key).map(|socket| update(&mut socket.watched)).unwrap_or_default(),
        }
    }
}
