//! Stores the edits that wait for one session as one write.
//!
//! An edit is planned anew whenever another comes first, so far from Redis each would take a round trip of its own.
//! Instead, one request of this thread writes at a time. It takes along the edits that have arrived since the last write.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use futures::channel::oneshot;

use super::{Applied, Requester, Sessions};
use crate::redis::{self, Driver};
use crate::session::Session;
use crate::session::edit::Edit;
use crate::session::update::{Step, Update};
use crate::store::Error;

/// The requests that wait, for each session that is being written to.
pub(in crate::store) type Queues = Rc<RefCell<HashMap<Key, Vec<Waiter>>>>;

/// Requests with one key would be decided alike, so one can stand for all.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::store) struct Key {
    id: String,
    user: Option<String>,
    extends: bool,
}

pub(in crate::store) struct Waiter {
    edits: Vec<(String, Edit)>,
    turn: oneshot::Sender<Turn>,
}

/// What a request that waits is told.
enum Turn {
    Lead(Box<Lead>),
    /// Its edits went with another's write.
    Written(Result<(), Error>),
    /// One of the batch was refused, and nothing was stored. Each finds out for itself.
    Alone,
}

/// The right to write next. However its holder ends, it passes to the first that waits.
struct Lead {
    queues: Queues,
    key: Key,
    /// The session as the last write left it.
    latest: Option<Session>,
}

impl Drop for Lead {
    fn drop(&mut self) {
        let mut queues = self.queues.borrow_mut();
        let waiters = queues.entry(self.key.clone()).or_default();
        waiters.retain(|waiter| !waiter.turn.is_canceled());
        if waiters.is_empty() {
            queues.remove(&self.key);
            return;
        }
        let next = waiters.remove(0);
        drop(queues);
        let lead = Self { queues: Rc::clone(&self.queues), key: self.key.clone(), latest: self.latest.take() };
        let _ = next.turn.send(Turn::Lead(Box::new(lead)));
    }
}

impl<H: Driver> Sessions<'_, H> {
    /// As [`Self::apply`]. An update that only edits may share a write, and then its answer has no session.
    pub async fn apply_in_batch(&self, update: &Update, by: &Requester<'_>) -> Result<Applied, Error> {
        let seen = if H::WAKES_OTHER_REQUESTS { by.seen } else { None };
        let Some((key, edits)) = seen.and_then(|seen| Some((key(seen, by)?, only_edits(update)?))) else {
            return self.apply(update, by).await;
        };
        let (turn, told) = oneshot::channel();
        match self.edit_queues.borrow_mut().entry(key.clone()) {
            Entry::Occupied(mut queue) => queue.get_mut().push(Waiter { edits: edits.clone(), turn }),
            Entry::Vacant(place) => {
                place.insert(Vec::new());
                let _ =
                    turn.send(Turn::Lead(Box::new(Lead { queues: Rc::clone(&self.edit_queues), key, latest: None })));
            }
        }
        match told.await {
            Ok(Turn::Lead(lead)) => Box::pin(self.write_batch(*lead, edits, update, by)).await,
            Ok(Turn::Written(outcome)) => outcome.map(|()| Applied::default()),
            Ok(Turn::Alone) => Box::pin(self.apply(update, by)).await,
            // The host has stopped the request that was writing, so nobody knows whether the write was made.
            Err(oneshot::Canceled) => Err(redis::Error::Timeout.into()),
        }
    }

    async fn write_batch(
        &self,
        mut lead: Lead,
        mut edits: Vec<(String, Edit)>,
        own: &Update,
        by: &Requester<'_>,
    ) -> Result<Applied, Error> {
        let waiters = lead.queues.borrow_mut().get_mut(&lead.key).map(std::mem::take).unwrap_or_default();
        let mut others = Vec::new();
        for waiter in waiters {
            edits.extend(waiter.edits);
            others.push(waiter.turn);
        }
        let steps = edits.into_iter().map(|(name, edit)| Step::Edit(name, edit)).collect();
        // Each edited attribute is guarded, so any earlier state of the session is a fit first guess.
        let latest = lead.latest.take().filter(|latest| key(latest, by).as_ref() == Some(&lead.key));
        let by_all = Requester { seen: latest.as_ref().or(by.seen), ..*by };
        let outcome = self.apply(&Update { steps, ..Update::default() }, &by_all).await;
        if matches!(outcome, Err(Error::Refused(_))) && !others.is_empty() {
            others.into_iter().for_each(|other| _ = other.send(Turn::Alone));
            return Box::pin(self.apply(own, by)).await;
        }
        let shared = outcome.as_ref().map(drop).map_err(Error::clone);
        others.into_iter().for_each(|other| _ = other.send(Turn::Written(shared.clone())));
        lead.latest = outcome?.session;
        Ok(Applied::default())
    }
}

/// None where more than the key decides an update: for a session with a vault, or with a login that has no name.
fn key(seen: &Session, by: &Requester) -> Option<Key> {
    let identity = &seen.identity;
    let is_plain =
        !seen.is_copy && seen.vault().next().is_none() && identity.may_be_anyone() == identity.user.is_some();
    is_plain.then(|| Key { id: seen.id.reveal().to_owned(), user: identity.user.clone(), extends: by.visit.extends })
}

fn only_edits(update: &Update) -> Option<Vec<(String, Edit)>> {
    let edit = |step: &Step| match step {
        Step::Edit(name, edit) => Some((name.clone(), edit.clone())),
        _ => None,
    };
    let has_no_cookies = update.cookies.is_empty() && update.redeemed.is_empty();
    if has_no_cookies { update.steps.iter().map(edit).collect() } else { None }
}
