//! What sweeps, deliveries and operators ask of the ledger.

use super::read::fields;
use super::{Error, Store};
use crate::args;
use crate::layout::ledger::queries::{Bookmark, Milestone, Queries, Schedule};
use crate::layout::ledger::{CLOCK_CHANNEL, Shard, Snapshot};
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::revocation::Order;
use crate::session::{Handle, SessionId};
use crate::time::{self, MINUTE, Millis};

/// The ledger's counts, as `GET stats` shows them.
#[derive(Default, serde::Serialize)]
pub struct Figures {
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
    /// Logouts that have been ordered and have not finished.
    pub revocations_pending: i64,
}

impl<H: Driver> Store<H> {
    pub(super) fn ledger(&self) -> Queries<'_> {
        Queries(&self.keys)
    }

    /// Every shard of the ledger.
    pub fn shards(&self) -> impl Iterator<Item = Shard> + use<H> {
        self.keys.shards()
    }

    pub(super) async fn snapshot(&self, id: &SessionId) -> Result<Option<Snapshot>, Error> {
        let reply = self.read_one(self.ledger().snapshot(id)).await?.pop();
        Ok(reply.and_then(|bytes| Snapshot::read(&bytes.into_bytes())))
    }

    /// The handle of the session that had this id when the edge last wrote to it.
    pub async fn handle_of(&self, id: &SessionId) -> Result<Option<Handle>, Error> {
        let mut replies =
            self.read([self.ledger().old_handle_of(id), self.ledger().snapshot(id)]).await?.into_iter().flatten();
        let (old, snapshot) = (replies.next(), replies.next());
        let handle = snapshot.and_then(|bytes| Snapshot::read(&bytes.into_bytes())).map(|snapshot| snapshot.handle);
        Ok(handle.or_else(|| Handle::parse(old?.text())))
    }

    /// Handles from the newest down, starting after `cursor`. Some may be of sessions that have ended.
    pub async fn handles(&self, cursor: Option<&str>, count: usize) -> Result<Vec<Handle>, Error> {
        let replies = self.read(self.shards().map(|shard| self.ledger().handles(shard, cursor, count))).await?;
        let mut handles: Vec<_> = replies.iter().flatten().filter_map(|member| Handle::parse(member.text())).collect();
        handles.sort_unstable_by(|one, other| other.cmp(one));
        handles.truncate(count);
        Ok(handles)
    }

    /// Whether the time has come at which the ledger expects this session to end.
    pub async fn is_due(&self, handle: &Handle) -> Result<bool, Error> {
        let schedule = Schedule::Due(self.keys.shard_of(handle));
        let reply = self.read_one(self.ledger().time_of(schedule, handle.as_str())).await?;
        Ok(reply.first().and_then(Value::int).is_some_and(|due| due <= time::now()))
    }

    /// The shards in whose schedule the time of more than `few` members has come by `until`.
    pub async fn shards_with_work(
        &self,
        schedule: fn(Shard) -> Schedule,
        until: Millis,
        few: usize,
    ) -> Result<Vec<Shard>, Error> {
        let replies =
            self.read(self.shards().map(|shard| self.ledger().scheduled(schedule(shard), until, few, 1))).await?;
        let mut shards: Vec<_> =
            self.shards().zip(replies).filter(|(_, reply)| !reply.is_empty()).map(|(s, _)| s).collect();
        // Workers on several replicas then start apart.
        shards.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        Ok(shards)
    }

    /// Asks other sweeps to leave the shard alone for so long. False if another has asked first.
    pub async fn claim(&self, shard: Shard, length: Millis) -> Result<bool, Error> {
        Ok(self.send(self.ledger().claim(shard, length)).await? != [Value::Nil])
    }

    /// Stores an order with the time at which it was given.
    pub(super) async fn file(&self, schedule: Schedule, order: &Order, given: Millis) -> Result<(), Error> {
        Ok(self.send(self.ledger().schedule(schedule, &order.text(), given)).await.map(drop)?)
    }

    /// For each order, when it was given, if it still waits for a search.
    pub(super) async fn filed_at(&self, orders: &[Order]) -> Result<Vec<Option<Millis>>, Error> {
        let replies =
            self.read(orders.iter().map(|order| self.ledger().time_of(Schedule::Revocations, &order.text()))).await?;
        Ok(replies.iter().map(|reply| reply.first()?.int()).collect())
    }

    /// Empty if the work has not begun.
    pub(super) async fn bookmark(&self, bookmark: Bookmark) -> Result<String, Error> {
        Ok(self.send(self.ledger().bookmark(bookmark)).await?.first().map_or("", Value::text).to_owned())
    }

    /// If another edge has moved it meanwhile, that one's place counts.
    pub(super) async fn move_bookmark(&self, bookmark: Bookmark, from: &str, to: &str) -> Result<(), Error> {
        Ok(self.commit(self.planner().move_bookmark(bookmark, from, to)).await.map(drop)?)
    }

    /// The members whose time has come by `until`, with their times: oldest first, without the first `skip`.
    pub async fn scheduled(
        &self,
        schedule: Schedule,
        until: Millis,
        skip: usize,
        count: usize,
    ) -> Result<Vec<(Vec<u8>, Millis)>, Error> {
        let mut reply = self.send(self.ledger().scheduled(schedule, until, skip, count)).await?.into_iter();
        Ok(std::iter::from_fn(|| Some((reply.next()?.into_bytes(), reply.next()?.int().unwrap_or(0)))).collect())
    }

    /// Removes members whose work is done.
    pub async fn unschedule(&self, schedule: Schedule, members: Vec<Vec<u8>>) -> Result<(), Error> {
        Ok(self.send(self.ledger().unschedule(schedule, members)).await.map(drop)?)
    }

    /// The milestone's number, if a sweep has ever reached it.
    pub async fn milestone(&self, milestone: Milestone) -> Result<Option<Millis>, Error> {
        Ok(self.send(self.ledger().milestone(milestone)).await?.first().and_then(Value::int))
    }

    /// Sets the milestone's number.
    pub async fn set_milestone(&self, milestone: Milestone, at: Millis) -> Result<(), Error> {
        Ok(self.send(self.ledger().set_milestone(milestone, at)).await.map(drop)?)
    }

    /// The counts as they are now, over all shards.
    pub async fn figures(&self) -> Result<Figures, Error> {
        let (now, mut figures) = (time::now(), Figures::default());
        let mut last_failure = None;
        let replies = self.read(self.shards().flat_map(|shard| self.ledger().figures(shard, now))).await?;
        for [live, overdue, first_due, pending, first_pending, failed, counts, searches, backlog, letters] in
            replies.as_chunks().0
        {
            let number = |reply: &[Value], item: usize| reply.get(item)?.int();
            let count = |reply| number(reply, 0).unwrap_or(0);
            let lag = |reply| number(reply, 1).map_or(0, |due| now - due);
            figures.live += count(live);
            figures.overdue += count(overdue);
            figures.sweep_lag = figures.sweep_lag.max(lag(first_due));
            figures.webhooks_pending += count(pending);
            figures.webhook_lag = figures.webhook_lag.max(lag(first_pending));
            figures.webhooks_failed += count(failed);
            figures.webhooks_failing += (count(letters) - count(pending)).max(0);
            figures.webhook_next_attempt =
                figures.webhook_next_attempt.into_iter().chain(number(first_pending, 1)).min();
            last_failure = last_failure.max(counts.get(6).and_then(|failure| failure.text().split_once(' ')));
            figures.events.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count.int().unwrap_or(0));
            figures.webhooks_dropped += number(counts, 4).unwrap_or(0);
            figures.swept_at = figures.swept_at.or(number(counts, 5));
            figures.revocations_pending += count(searches) + count(backlog);
        }
        let is_troubled = figures.webhooks_failing + figures.webhooks_failed > 0;
        figures.webhook_error = last_failure.filter(|_| is_troubled).map(|(_, cause)| cause.to_owned());
        Ok(figures)
    }

    /// For yesterday and today: the start of a minute, a type of event, and how many of it one shard wrote then.
    pub async fn activity(&self, now: Millis) -> Result<Vec<(Millis, String, i64)>, Error> {
        let count = |(field, count): (String, Vec<u8>)| {
            let (minute, kind) = field.split_once(':')?;
            Some((minute.parse::<Millis>().ok()?.checked_mul(MINUTE)?, kind.to_owned(), Value::Bytes(count).int()?))
        };
        Ok(self
            .read(self.shards().flat_map(|shard| self.ledger().activity(shard, now)))
            .await?
            .into_iter()
            .flat_map(fields)
            .filter_map(count)
            .collect())
    }

    /// Sends the message on which a reaper on Spin works its next shift.
    pub async fn wind_clock(&self) -> Result<(), Error> {
        Ok(self.send(Command::new("PUBLISH", CLOCK_CHANNEL, args![time::now().to_string()])).await.map(drop)?)
    }
}
