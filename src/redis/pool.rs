//! One shared connection for each URL.
//!
//! Opening can cost far more than a call: for each TLS connection, Spin reads the whole trust
//! store. If every waiting request opened its own, and every timeout threw one away, a busy host
//! would do nothing else. So:
//!
//! - A URL has one opening at a time. It goes on when the request that started it gives up.
//! - A connection is replaced when it breaks, or when a call on it times out after it has been
//!   silent for half of `store.timeout`. A timeout alone proves nothing: the call's time may have
//!   gone on the opening, or on another server.
//! - One that leads to a replica is replaced too, since the name may have moved on to the new master, but not
//!   before it is a second old.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::channel::oneshot;

use super::deadline::limited;
use super::{Answer, Driver, Error};
use crate::time::Millis;

/// An opening may take this many times `store.timeout`.
const TIMEOUTS_FOR_OPENING: Millis = 4;
/// The longest pause between two looks at an opening that another request started.
const LONGEST_PAUSE: Millis = 32;
/// The least time between two connections to a server that says it is a replica.
const REPLICA_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Pool<H: Driver> {
    timeout: Millis,
    by_url: RefCell<BTreeMap<String, Rc<Shared<H>>>>,
}

impl<H: Driver> Pool<H> {
    pub fn new(timeout: Millis) -> Self {
        Self { timeout, by_url: RefCell::default() }
    }

    /// Sends one command, once. The caller sets the time limit, and drops the future to give up.
    pub async fn send(&self, url: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let shared = self.get(url).await;
        let (connection, opened_at) = shared.opened().await?;
        let call = Call::start(&shared.health, self.timeout);
        let answer = H::execute(connection, command, arguments).await;
        call.finish(match answer {
            Err(Error::Broken(_)) => true,
            Err(Error::ReadOnly) => opened_at.elapsed() >= REPLICA_PAUSE,
            _ => false,
        });
        answer
    }

    /// When the connection to `url` was made. Opens one if there is none.
    pub async fn opened_at(&self, url: &str) -> Result<Instant, Error> {
        Ok(self.get(url).await.opened().await?.1)
    }

    async fn get(&self, url: &str) -> Rc<Shared<H>> {
        let kept = self.by_url.borrow().get(url).filter(|shared| shared.is_usable()).cloned();
        match kept {
            Some(shared) => shared,
            None => Box::pin(self.open(url)).await,
        }
    }

    async fn open(&self, url: &str) -> Rc<Shared<H>> {
        let shared = Rc::new(Shared { connection: OnceCell::new(), health: Health::default() });
        self.by_url.borrow_mut().retain(|_, kept| kept.is_usable());
        self.by_url.borrow_mut().insert(url.to_owned(), Rc::clone(&shared));

        let (finish, finished) = oneshot::channel();
        let (opening, url) = (Rc::clone(&shared), url.to_owned());
        let limit = self.timeout.saturating_mul(TIMEOUTS_FOR_OPENING);
        H::spawn(async move {
            let outcome = limited::<H, _>(limit, H::open(&url)).await;
            opening.connection.get_or_init(|| outcome.map(|connection| (connection, Instant::now())));
            let _ = finish.send(());
        });
        // Spin's scheduler starts spawned work only when the request next wakes.
        yield_now().await;
        if finished.await.is_err() {
            shared.connection.get_or_init(|| Err(Error::broken("the host cancelled the opening")));
        }
        shared
    }
}

/// A connection, from the start of its opening.
struct Shared<H: Driver> {
    /// The connection and when it was made. Empty while it is being opened.
    connection: OnceCell<Result<(H::Connection, Instant), Error>>,
    health: Health,
}

impl<H: Driver> Shared<H> {
    fn is_usable(&self) -> bool {
        !self.health.is_spoilt.get() && self.connection.get().is_none_or(Result::is_ok)
    }

    /// Looks from time to time, because on Spin one request can't wake another, except with a
    /// feature of wit-bindgen that adds calls to the host to every wait of every request.
    async fn opened(&self) -> Result<&(H::Connection, Instant), Error> {
        let mut pause = 1;
        loop {
            if let Some(outcome) = self.connection.get() {
                return outcome.as_ref().map_err(Error::clone);
            }
            H::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

#[derive(Default)]
struct Health {
    /// The connection has broken or stalled, or leads to a replica.
    is_spoilt: Cell<bool>,
    /// When the first command since the latest reply was sent.
    silent_since: Cell<Option<Instant>>,
}

/// A command that waits for its reply. If it is dropped unfinished, its caller has given up.
struct Call<'a> {
    health: &'a Health,
    longest_silence: Duration,
}

impl<'a> Call<'a> {
    fn start(health: &'a Health, timeout: Millis) -> Self {
        health.silent_since.update(|since| since.or_else(|| Some(Instant::now())));
        Self { health, longest_silence: Duration::from_millis(timeout.unsigned_abs() / 2) }
    }

    fn finish(self, spoils: bool) {
        self.health.silent_since.set(None);
        if spoils {
            self.health.is_spoilt.set(true);
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.health.silent_since.get().is_some_and(|since| since.elapsed() >= self.longest_silence) {
            self.health.is_spoilt.set(true);
        }
    }
}

async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;
    use futures::future::LocalBoxFuture;

    use super::*;
    use crate::redis::Value;
    use crate::runtime::Runtime;
    use crate::time::HOUR;

    thread_local! {
        static OPENINGS: Cell<i64> = const { Cell::new(0) };
        static SPAWNED: RefCell<Vec<LocalBoxFuture<'static, ()>>> = const { RefCell::new(Vec::new()) };
    }

    /// A host whose spawned work waits for [`finish`]. A reply is the number of its connection.
    struct Fake;

    impl Runtime for Fake {
        async fn sleep(_: Millis) {
            yield_now().await;
        }

        fn spawn(work: impl Future<Output = ()> + 'static) {
            SPAWNED.with_borrow_mut(|spawned| spawned.push(work.boxed_local()));
        }
    }

    impl Driver for Fake {
        type Connection = i64;

        async fn open(url: &str) -> Result<i64, Error> {
            OPENINGS.set(OPENINGS.get() + 1);
            if url == "down" { Err(Error::broken("refused")) } else { Ok(OPENINGS.get()) }
        }

        async fn execute(connection: &i64, command: &str, _: &[Vec<u8>]) -> Answer {
            match command {
                "HANG" => pending().await,
                "BREAK" => Err(Error::broken("reset")),
                _ => Ok(vec![Value::Int(*connection)]),
            }
        }
    }

    /// Runs the spawned work and the call in turn, and gives up on a call that hangs.
    fn finish(call: impl Future<Output = Answer>) -> Option<Answer> {
        let mut call = call.boxed_local();
        (0..5).find_map(|_| {
            SPAWNED.take().into_iter().for_each(|work| work.now_or_never().unwrap_or_default());
            (&mut call).now_or_never()
        })
    }

    fn connection_to(pool: &Pool<Fake>, url: &str) -> Option<i64> {
        finish(pool.send(url, "GET", &[]))?.ok()?.first()?.int()
    }

    #[test]
    fn requests_share_an_opening_that_outlives_the_one_that_started_it() {
        let pool = Pool::<Fake>::new(HOUR);
        let mut calls: Vec<_> = (0..3).map(|_| pool.send("a", "GET", &[]).boxed_local()).collect();
        assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
        drop(calls.remove(0));
        for call in calls {
            assert_eq!(finish(call), Some(Ok(vec![Value::Int(1)])));
        }
        assert_eq!(OPENINGS.get(), 1);
    }

    #[test]
    fn a_failed_opening_is_not_remembered() {
        let pool = Pool::<Fake>::new(HOUR);
        for openings in 1..=2 {
            assert_eq!(finish(pool.send("down", "GET", &[])), Some(Err(Error::broken("refused"))));
            assert_eq!(OPENINGS.get(), openings);
        }
    }

    #[test]
    fn only_a_broken_or_stalled_connection_is_replaced() {
        // The timeout, a command that is sent to "a", and whether "a" is then opened again.
        let cases = [(0, "GET", false), (HOUR, "HANG", false), (0, "HANG", true), (HOUR, "BREAK", true)];
        for (timeout, command, is_replaced) in cases {
            let pool = Pool::<Fake>::new(timeout);
            let before = ["a", "b"].map(|url| connection_to(&pool, url));
            finish(pool.send("a", command, &[]));
            let after = ["a", "b"].map(|url| connection_to(&pool, url));
            assert_eq!([after[0] != before[0], after[1] != before[1]], [is_replaced, false], "{command}");
        }
    }

    #[test]
    fn a_connection_that_answers_others_outlives_one_callers_timeout() {
        let pool = Pool::<Fake>::new(0);
        assert_eq!(connection_to(&pool, "a"), Some(1));
        let mut slow = pool.send("a", "HANG", &[]).boxed_local();
        assert!((&mut slow).now_or_never().is_none());
        assert_eq!(connection_to(&pool, "a"), Some(1));
        drop(slow);
        assert_eq!(connection_to(&pool, "a"), Some(1));
    }
}
