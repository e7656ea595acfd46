//! The deliveries that wait or were given up on: leasing them, listing them and sending them again.

use serde::{Deserialize, Serialize};

use super::Error;
use crate::layout::ledger::Shard;
use crate::layout::ledger::outbox::{Delivery, DeliveryResult, read_attempts};
use crate::layout::ledger::queries::{Schedule, Stream};
use crate::redis::{Driver, Value};
use crate::time::{self, Millis};

/// How many deliveries one call to Redis moves, and about how many bytes.
const STEP: (usize, usize) = (500, 1_000_000);
/// Events can be large, so only so many are read whole at a time.
const AT_ONCE: usize = 16;

/// A delivery that waits, as `GET webhooks/pending` shows it.
#[derive(Serialize)]
pub struct Waiting {
    id: String,
    #[serde(flatten)]
    event: About,
    attempts: usize,
    error: Option<String>,
    next_attempt: Millis,
}

/// What a waiting event is about, without its attributes.
#[derive(Default, Serialize, Deserialize)]
struct About {
    #[serde(rename = "type")]
    kind: Option<String>,
    handle: Option<String>,
    user: Option<String>,
}

face! {
    /// The webhook's deliveries.
    Outbox, outbox
}

impl<H: Driver> Outbox<'_, H> {
    /// Claims deliveries that are due, up to a count and about a number of bytes, and tells whether more may
    /// be. Each is due again at `until`, should its holder die.
    pub async fn lease(&self, (count, bytes): (usize, usize), until: Millis) -> Result<(Vec<Delivery>, bool), Error> {
        let (now, mut deliveries, mut weight) = (time::now(), Vec::new(), 0);
        for shard in self.upkeep().shards_with_work(Schedule::Deliveries, now, 0).await? {
            let waiting = self.scheduled(Schedule::Deliveries(shard), now, 0, count - deliveries.len()).await?;
            for some in waiting.chunks(AT_ONCE) {
                let some: Vec<_> = some.iter().map(|(id, due)| (String::from_utf8_lossy(id), *due)).collect();
                let claims = some.iter().map(|(id, due)| self.planner().lease(shard, id, *due, until)).collect();
                let won = some.iter().zip(self.commit_each(claims).await?).filter(|(_, outcome)| outcome.is_done());
                let ids: Vec<_> = won.map(|((id, _), _)| id.to_string()).collect();
                let replies = self.read(ids.iter().map(|id| self.ledger().delivery(shard, id))).await?;
                for (id, reply) in ids.into_iter().zip(replies) {
                    let event: Vec<_> = reply.first().map(|event| event.text().into()).unwrap_or_default();
                    weight += event.len();
                    deliveries.push(Delivery {
                        shard,
                        id,
                        event,
                        attempts: read_attempts(reply.get(1).map_or("", Value::text)).0,
                    });
                }
                if deliveries.len() >= count || weight >= bytes {
                    return Ok((deliveries, true));
                }
            }
        }
        Ok((deliveries, false))
    }

    /// Ends these leases.
    pub async fn release(&self, results: Vec<(Delivery, DeliveryResult)>) -> Result<(), Error> {
        let plans = results.into_iter().map(|(delivery, result)| self.planner().release(&delivery, result));
        Ok(self.commit_each(plans.collect()).await.map(drop)?)
    }

    async fn waiting_in(&self, shard: Shard, skip: usize, count: usize) -> Result<Vec<(String, Millis)>, Error> {
        let reply = self.read_one(self.ledger().waiting(shard, skip, count)).await?;
        Ok(reply.as_chunks().0.iter().map(|[id, due]| (id.text().to_owned(), due.int().unwrap_or(0))).collect())
    }

    /// Up to `limit` deliveries, shard by shard and in each the soonest first, and where the next page
    /// starts. A position is the number of a shard, and how many of its deliveries to skip.
    pub async fn waiting(
        &self,
        (first, mut skip): (usize, usize),
        limit: usize,
    ) -> Result<(Vec<Waiting>, Option<(usize, usize)>), Error> {
        let mut page = Vec::new();
        for (number, shard) in self.keys.shards().enumerate().skip(first) {
            let room = limit - page.len();
            let mut found = self.waiting_in(shard, skip, room + 1).await?;
            let has_more = found.len() > room;
            found.truncate(room);
            for some in found.chunks(AT_ONCE) {
                let replies = self.read(some.iter().map(|(id, _)| self.ledger().delivery(shard, id))).await?;
                for ((id, next_attempt), reply) in some.iter().cloned().zip(replies) {
                    let event = serde_json::from_str(reply.first().map_or("", Value::text)).unwrap_or_default();
                    let (attempts, error) = read_attempts(reply.get(1).map_or("", Value::text));
                    page.push(Waiting { id, event, attempts, error: error.map(str::to_owned), next_attempt });
                }
            }
            if has_more {
                return Ok((page, Some((number, skip + room))));
            }
            skip = 0;
        }
        Ok((page, None))
    }

    /// Makes every waiting delivery due now, and puts back those that were given up on. Gives their
    /// number, and whether it got through all by `end`.
    pub async fn retry_all(&self, end: Millis) -> Result<(usize, bool), Error> {
        let (began, mut count) = (time::now(), 0);
        for shard in self.keys.shards() {
            // All are listed first: one that fails again meanwhile must not use up its attempts here.
            let mut ids = Vec::new();
            let mut skip = 0;
            while let found @ [_, ..] = &self.waiting_in(shard, skip, STEP.0).await?[..]
                && time::now() < end
            {
                skip += found.len();
                ids.extend(found.iter().filter(|(_, due)| *due > began).map(|(id, _)| id.clone()));
            }
            for some in ids.chunks(STEP.0) {
                self.commit(self.planner().make_due(shard, some)).await?;
            }
            count += ids.len();
            loop {
                if time::now() >= end {
                    return Ok((count, false));
                }
                let reply =
                    self.read_one(self.ledger().entries(shard, Stream::FailedDeliveries, false, None, STEP)).await?;
                let failures = reply.as_chunks().0.iter().map(|[entry, json]| {
                    (entry.text(), serde_json::from_str::<serde_json::Value>(json.text()).unwrap_or_default())
                });
                let earlier = failures.take_while(|(_, failure)| failure["at"].as_i64().is_none_or(|at| at <= began));
                let plans: Vec<_> =
                    earlier.map(|(entry, failure)| self.planner().requeue(shard, entry, &failure["event"])).collect();
                if plans.is_empty() {
                    break;
                }
                count += self.commit_each(plans).await?.len();
            }
        }
        Ok((count, true))
    }

    /// Forgets the deliveries that were given up on or dropped.
    pub async fn forget_failures(&self) -> Result<(), Error> {
        Ok(self
            .commit_each(self.keys.shards().map(|shard| self.planner().forget_failures(shard)).collect())
            .await
            .map(drop)?)
    }
}
