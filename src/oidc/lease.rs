//! A lock in Redis for work that must not run twice, and whose holder may be killed.
//!
//! The holder writes a heartbeat into the lock each second. A lock that simply lapsed after a few seconds would be lost
//! in any stall of Redis. So another takes it over only after it has watched the heartbeat stand still while Redis answered.

use std::pin::pin;

use futures::channel::oneshot;
use futures::future::join;

use crate::host::Host;
use crate::runtime;
use crate::store::{Error, Memo, Store};
use crate::time::{self, Millis, SECOND};

const HEARTBEAT: Millis = SECOND;
/// A holder that has been silent for this long may be gone.
const SUSPECT_AFTER: Millis = 3 * HEARTBEAT;
/// It is gone if it stays silent for this much longer.
const GRACE: Millis = 2 * HEARTBEAT;

/// One lock. Its text is the holder's name, and how long that had worked at its last heartbeat.
pub struct Lease<'a, H: Host> {
    pub store: &'a Store<H>,
    pub memo: Memo<'a>,
    /// Longer than the work can take.
    pub length: Millis,
}

/// What came of asking for a lease.
pub enum Claim {
    Ours(Right),
    /// Another has held it for this long.
    Held(Millis),
}

/// The right to call [`Lease::hold`].
pub struct Right {
    /// The lock's text, if it is that of a holder who seems to be gone.
    silent: Option<String>,
}

impl Right {
    /// Whether the work begins at once.
    pub fn is_immediate(&self) -> bool {
        self.silent.is_none()
    }
}

impl<H: Host> Lease<'_, H> {
    pub async fn claim(&self) -> Result<Claim, Error> {
        let memos = self.store.memos();
        if memos.lock(self.memo, self.length).await? {
            return Ok(Claim::Ours(Right { silent: None }));
        }
        let (left, text) = join(memos.time_left(self.memo), memos.get(self.memo)).await;
        let Some((left, text)) = left?.zip(text?) else {
            return Ok(Claim::Held(0));
        };
        let held_for = self.length - left;
        let last_heartbeat = text.split_once(' ').and_then(|(_, worked)| worked.parse().ok()).unwrap_or(0);
        let takeover = Memo { kind: "takeover", name: &text };
        if held_for.saturating_sub(last_heartbeat) >= SUSPECT_AFTER
            && memos.lock(takeover, GRACE + SUSPECT_AFTER).await?
        {
            return Ok(Claim::Ours(Right { silent: Some(text) }));
        }
        Ok(Claim::Held(held_for))
    }

    /// Does the work and frees the lock. Does nothing if the silent holder turns out to be alive.
    pub async fn hold(&self, right: Right, work: impl Future<Output = ()>) -> Result<(), Error> {
        let memos = self.store.memos();
        let name = uuid::Uuid::new_v4().simple().to_string();
        if let Some(silent) = right.silent {
            H::sleep(GRACE).await;
            if memos.get(self.memo).await? != Some(silent) {
                return Ok(());
            }
            memos.set(self.memo, &name, self.length).await?;
        }
        let began = time::now();
        let (working, ended) = oneshot::channel::<()>();
        let work = async {
            work.await;
            drop(working);
        };
        // A heartbeat that has begun is waited for, since it would else lock again what has been freed.
        let heartbeats = async {
            let mut ended = pin!(ended);
            while runtime::within::<H, _>(HEARTBEAT, ended.as_mut()).await.is_none() {
                let worked = (time::now() - began).clamp(0, self.length - HEARTBEAT);
                let _ = memos.set(self.memo, &format!("{name} {worked}"), self.length - worked).await;
            }
        };
        join(work, heartbeats).await;
        memos.remove(self.memo).await
    }
}
