//! Has the readers of large sessions take turns, so that other requests never queue behind many of them.
//!
//! A thread has one connection to Redis and one core, and a large session keeps both busy for a while. Its size is not
//! known before it is loaded, so the server remembers which ids were large. Nothing of the session itself is kept.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use edge_session::problem::{Kind, Problem};
use edge_session::redis::Value;
use edge_session::session::SessionId;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// A request that reads this much from Redis has a large session.
const LARGE_BYTES: usize = 32 * 1024;
/// What one thread loads of large sessions at a time. A larger one is loaded alone.
const BUDGET_BYTES: usize = 256 * 1024;
const REMEMBERED_IDS: usize = 16 * 1024;
/// A turn ends after this, since its request is then waiting for something else, such as a provider.
const TURN_TIME: Duration = Duration::from_millis(100);
const QUEUE_TIME: Duration = Duration::from_secs(10);

/// Until a large session is seen, requests pay for none of this.
static ANY_IS_LARGE: AtomicBool = AtomicBool::new(false);
/// Sizes by a keyed hash of the id.
static SIZES: LazyLock<Mutex<HashMap<u64, usize>>> = LazyLock::new(Mutex::default);

thread_local!(static BUDGET: Arc<Semaphore> = Arc::new(Semaphore::new(BUDGET_BYTES)));
tokio::task_local!(static BYTES_READ: Cell<usize>);

/// Counts a reply from Redis towards the request that asked for it.
pub fn count_reply(values: &[Value]) {
    // An item costs about as much as this many bytes do, however short it is.
    const ITEM_BYTES: usize = 32;
    let size = |value: &Value| ITEM_BYTES + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 };
    let _ = BYTES_READ.try_with(|read| read.update(|bytes| bytes + values.iter().map(size).sum::<usize>()));
}

/// The session that a request is about to load.
pub struct Load {
    keys: Vec<u64>,
    size: Option<usize>,
}

impl Load {
    /// `ids` gives those that the request offers.
    pub fn of(ids: impl FnOnce() -> Vec<SessionId>) -> Self {
        if !ANY_IS_LARGE.load(Ordering::Relaxed) {
            return Self { keys: Vec::new(), size: None };
        }
        let (ids, sizes) = (ids(), sizes());
        let keys: Vec<_> = ids.iter().map(|id| sizes.hasher().hash_one(id.reveal())).collect();
        Self { size: keys.iter().filter_map(|key| sizes.get(key)).copied().max(), keys }
    }

    /// Runs the work that loads it, at once unless it was large the last time. The wait for a turn ends at `evicted`.
    pub async fn run<F: Future>(self, mut work: Pin<&mut F>, evicted: impl Future) -> Result<F::Output, Problem> {
        let counted = async {
            let output = match self.size {
                None => work.await,
                Some(size) => match Box::pin(in_turn(size, work.as_mut(), evicted)).await? {
                    Some(output) => output,
                    None => work.await,
                },
            };
            self.remember(BYTES_READ.with(Cell::get));
            Ok(output)
        };
        BYTES_READ.scope(Cell::new(0), counted).await
    }

    fn remember(&self, size: usize) {
        if size >= LARGE_BYTES {
            ANY_IS_LARGE.store(true, Ordering::Relaxed);
            let mut sizes = sizes();
            if sizes.len() >= REMEMBERED_IDS {
                // Any half will do: a forgotten session is learned again at its next request.
                let mut keeps = [true, false].into_iter().cycle();
                sizes.retain(|_, _| keeps.next() == Some(true));
            }
            sizes.extend(self.keys.iter().map(|key| (*key, size)));
        } else if self.size.is_some() && size > 0 {
            let mut sizes = sizes();
            self.keys.iter().for_each(|key| _ = sizes.remove(key));
        }
    }
}

/// None if the work has outlasted its turn.
async fn in_turn<F: Future>(
    size: usize,
    work: Pin<&mut F>,
    evicted: impl Future,
) -> Result<Option<F::Output>, Problem> {
    let turn = BUDGET.with(Arc::clone).acquire_many_owned(size.min(BUDGET_BYTES) as u32);
    let turn = tokio::select! {
        turn = timeout(QUEUE_TIME, turn) => turn.ok(),
        _ = evicted => None,
    };
    let _turn = turn.ok_or_else(|| Kind::Overloaded.because("too many requests with large sessions are waiting"))?;
    Ok(timeout(TURN_TIME, work).await.ok())
}

fn sizes() -> MutexGuard<'static, HashMap<u64, usize>> {
    SIZES.lock().unwrap_or_else(PoisonError::into_inner)
}
