//! A time limit that measures Redis, and not the host.
//!
//! A host can be too busy to read replies: a burst of requests makes Spin start many instances,
//! and each blocks a thread while it sets up TLS. One long timer would then expire for every call,
//! although Redis has answered. So the limit is a chain of short timers. However late one of them
//! fires, it uses up only its own part of the limit.

use std::pin::pin;

use super::Error;
use crate::runtime::{Runtime, within};
use crate::time::Millis;

const PARTS: Millis = 10;

/// Gives up on `work` after `limit`. What it had sent may still take effect.
pub(super) async fn limited<R: Runtime, T>(
    limit: Millis,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let (mut work, mut left) = (pin!(work), limit);
    for parts_left in (1..=PARTS).rev() {
        let part = left / parts_left;
        if let Some(outcome) = within::<R, _>(part, &mut work).await {
            return outcome;
        }
        left -= part;
    }
    Err(Error::Timeout)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::poll_fn;
    use std::task::Poll;

    use futures::FutureExt;

    use super::*;

    thread_local!(static NOW: Cell<Millis> = const { Cell::new(0) });

    /// A host whose first timer fires late.
    struct Late<const BY: Millis>;

    impl<const BY: Millis> Runtime for Late<BY> {
        async fn sleep(length: Millis) {
            NOW.set(NOW.get() + length + if NOW.get() == 0 { BY } else { 0 });
        }

        fn spawn(_: impl Future<Output = ()> + 'static) {}
    }

    /// With a limit of 1,005 ms. Gives the outcome and its time.
    fn wait<R: Runtime>(reply_at: Millis) -> (Option<Result<(), Error>>, Millis) {
        NOW.set(0);
        let reply = poll_fn(|_| if NOW.get() >= reply_at { Poll::Ready(Ok(())) } else { Poll::Pending });
        (limited::<R, _>(1005, reply).now_or_never(), NOW.get())
    }

    #[test]
    fn the_hosts_own_delay_does_not_count_against_redis() {
        assert_eq!(wait::<Late<0>>(500), (Some(Ok(())), 500));
        assert_eq!(wait::<Late<0>>(3000), (Some(Err(Error::Timeout)), 1005));
        assert_eq!(wait::<Late<2500>>(3000), (Some(Ok(())), 3000));
        assert_eq!(wait::<Late<2500>>(9000), (Some(Err(Error::Timeout)), 3505));
    }
}
