//! What operators read of the events: the streams, and the counts.

mod streams;

pub use self::streams::Cursor;
use super::executor::fields;
use super::{Error, Memo};
use crate::redis::{Driver, Value};
use crate::session::Handle;
use crate::time::{self, MINUTE, Millis};

/// How long a session counts as one case, however many requests come with a copy of its cookie.
const ONE_REFUSAL_FOR: Millis = 10 * MINUTE;

face! {
    /// The streams of events and failed deliveries, and the counts.
    Events, events
}

/// The ledger's counts, as `GET stats` shows them.
#[derive(Default, serde::Serialize)]
pub struct Stats {
    pub live: i64,
    /// By type, in the order of `EVENT_TYPES`.
    #[serde(skip)]
    pub events: [i64; 4],
    /// Sessions past their time that no sweep has ended yet, and how late the oldest is.
    pub overdue: i64,
    pub sweep_lag: Millis,
    pub swept_at: Option<Millis>,
    pub webhooks_pending: i64,
    /// Those of them that have failed at least once.
    pub webhooks_failing: i64,
    /// Why the last failed attempt failed, while any delivery is failing or has been given up on.
    pub webhook_error: Option<String>,
    pub webhook_next_attempt: Option<Millis>,
    pub webhook_lag: Millis,
    pub webhooks_failed: i64,
    /// Events that were never queued, because too many deliveries waited.
    pub webhooks_dropped: i64,
    /// Revocation jobs that have not finished.
    pub revocations_pending: i64,
    /// How often a bound session's cookie came without its short cookie.
    pub refused_cookies: i64,
}

impl<H: Driver> Events<'_, H> {
    /// The counts as they are now, over all shards.
    pub async fn stats(&self) -> Result<Stats, Error> {
        let now = time::now();
        let mut stats = Stats::default();
        let mut last_failure = None;
        let replies = self.read(self.keys.shards().flat_map(|shard| self.ledger().stats(shard, now))).await?;
        for [live, overdue, first_due, pending, first_pending, failed, counts, searches, backlog, deliveries] in
            replies.as_chunks().0
        {
            let number = |reply: &[Value], item: usize| reply.get(item)?.int();
            let count = |reply| number(reply, 0).unwrap_or(0);
            let lag = |reply| number(reply, 1).map_or(0, |due| now - due);
            stats.live += count(live);
            stats.overdue += count(overdue);
            stats.sweep_lag = stats.sweep_lag.max(lag(first_due));
            stats.webhooks_pending += count(pending);
            stats.webhook_lag = stats.webhook_lag.max(lag(first_pending));
            stats.webhooks_failed += count(failed);
            stats.webhooks_failing += (count(deliveries) - count(pending)).max(0);
            stats.webhook_next_attempt = stats.webhook_next_attempt.into_iter().chain(number(first_pending, 1)).min();
            last_failure = last_failure.max(counts.get(6).and_then(|failure| failure.text().split_once(' ')));
            stats.events.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count.int().unwrap_or(0));
            stats.webhooks_dropped += number(counts, 4).unwrap_or(0);
            stats.refused_cookies += number(counts, 7).unwrap_or(0);
            stats.swept_at = stats.swept_at.or(number(counts, 5));
            stats.revocations_pending += count(searches) + count(backlog);
        }
        let is_troubled = stats.webhooks_failing + stats.webhooks_failed > 0;
        if is_troubled {
            stats.webhook_error = last_failure.map(|(_, cause)| cause.to_owned());
        }
        Ok(stats)
    }

    /// Counts a refusal of this bound session's cookie. False if one has been counted lately. A failure is no reason
    /// to keep quiet about it.
    pub async fn count_refused_cookie(&self, handle: &Handle) -> bool {
        let memo = Memo { kind: "refused", name: handle.as_str() };
        match self.memos().lock(memo, ONE_REFUSAL_FOR).await {
            Ok(false) => return false,
            Ok(true) => drop(self.commit_once(vec![self.planner().count_refused_cookie()]).await),
            Err(_) => {}
        }
        true
    }

    /// For yesterday and today: the start of a minute, a type of event, and how many of it one shard wrote then.
    pub async fn activity(&self, now: Millis) -> Result<Vec<(Millis, String, i64)>, Error> {
        let count = |(field, count): (String, Vec<u8>)| {
            let (minute, kind) = field.split_once(':')?;
            Some((minute.parse::<Millis>().ok()?.checked_mul(MINUTE)?, kind.to_owned(), Value::Bytes(count).int()?))
        };
        Ok(self
            .read(self.keys.shards().flat_map(|shard| self.ledger().activity(shard, now)))
            .await?
            .into_iter()
            .flat_map(fields)
            .filter_map(count)
            .collect())
    }
}
