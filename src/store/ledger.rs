//! What sweeps, deliveries and operators ask of the ledger.

use super::read::fields;
use super::{Error, Store};
use crate::args;
use crate::layout::ledger::CLOCK_CHANNEL;
use crate::layout::ledger::outbox::Letter;
use crate::layout::ledger::queries::{Milestone, Queries, Schedule, Stream};
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::{Handle, SessionId};
use crate::time::{self, MINUTE, Millis};

/// The ledger's counts, as `GET stats` shows them.
#[derive(serde::Serialize)]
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
    pub webhook_lag: Millis,
    pub webhooks_failed: i64,
}

impl<H: Driver> Store<H> {
    pub(super) fn ledger(&self) -> Queries<'_> {
        Queries(&self.keys)
    }

    /// The handle of the session that had this id when the ledger last heard of it.
    pub async fn handle_of(&self, id: &SessionId) -> Result<Option<Handle>, Error> {
        Ok(self.read_one(self.ledger().handle_of(id)).await?.first().and_then(|handle| Handle::parse(handle.text())))
    }

    /// Handles from the newest down, starting after `cursor`. Some may be of sessions that have ended.
    pub async fn handles(&self, cursor: Option<&str>, count: usize) -> Result<Vec<Handle>, Error> {
        let reply = self.read_one(self.ledger().handles(cursor, count)).await?;
        Ok(reply.iter().filter_map(|member| Handle::parse(member.text())).collect())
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

    /// The milestone's time, if a sweep has ever reached it.
    pub async fn milestone(&self, milestone: Milestone) -> Result<Option<Millis>, Error> {
        Ok(self.send(self.ledger().milestone(milestone)).await?.first().and_then(Value::int))
    }

    /// Sets the milestone's time.
    pub async fn set_milestone(&self, milestone: Milestone, at: Millis) -> Result<(), Error> {
        Ok(self.send(self.ledger().set_milestone(milestone, at)).await.map(drop)?)
    }

    /// A stream's entries after `cursor`, each as its position and its JSON.
    pub async fn stream(
        &self,
        stream: Stream,
        newest_first: bool,
        cursor: Option<&str>,
        count: usize,
    ) -> Result<Vec<(String, String)>, Error> {
        let reply = self.read_one(self.ledger().entries(stream, newest_first, cursor, count)).await?;
        Ok(reply.as_chunks().0.iter().map(|[id, _, json]| (id.text().to_owned(), json.text().to_owned())).collect())
    }

    /// Claims up to `count` letters that were due by `due`. Each is due again at `until`, should its holder die.
    pub async fn lease_letters(&self, due: Millis, count: usize, until: Millis) -> Result<Vec<Letter>, Error> {
        let waiting = self.scheduled(Schedule::Deliveries, due, 0, count).await?;
        let waiting: Vec<_> = waiting.iter().map(|(id, due)| (String::from_utf8_lossy(id), *due)).collect();
        let claims = waiting.iter().map(|(id, due)| self.planner().lease(id, *due, until)).collect();
        let won = waiting.iter().zip(self.commit_each(claims).await?).filter(|(_, outcome)| outcome.is_done());
        let ids: Vec<_> = won.map(|((id, _), _)| id.to_string()).collect();
        let replies = self.read(ids.iter().map(|id| self.ledger().letter(id))).await?;
        let letter = |(id, reply): (String, Vec<Value>)| Letter {
            id,
            event: reply.first().map(|event| event.text().into()).unwrap_or_default(),
            attempts: reply.get(1).and_then(|count| count.text().parse().ok()).unwrap_or(0),
        };
        Ok(ids.into_iter().zip(replies).map(letter).collect())
    }

    /// The counts as they are now.
    pub async fn figures(&self) -> Result<Figures, Error> {
        let now = time::now();
        let replies = self.read(self.ledger().figures(now)).await?;
        let number = |reply: usize, item: usize| replies.get(reply)?.get(item)?.int();
        let count = |reply| number(reply, 0).unwrap_or(0);
        let lag = |reply| number(reply, 1).map_or(0, |due| (now - due).max(0));
        Ok(Figures {
            live: count(0),
            overdue: count(1),
            sweep_lag: lag(2),
            webhooks_pending: count(3),
            webhook_lag: lag(4),
            webhooks_failed: count(5),
            events: [0, 1, 2, 3].map(|item| number(6, item).unwrap_or(0)),
            swept_at: number(6, 4),
        })
    }

    /// For yesterday and today: the start of a minute, a type of event, and how many of it were written then.
    pub async fn activity(&self, now: Millis) -> Result<Vec<(Millis, String, i64)>, Error> {
        let count = |(field, count): (String, Vec<u8>)| {
            let (minute, kind) = field.split_once(':')?;
            Some((minute.parse::<Millis>().ok()?.checked_mul(MINUTE)?, kind.to_owned(), Value::Bytes(count).int()?))
        };
        Ok(self.read(self.ledger().activity(now)).await?.into_iter().flat_map(fields).filter_map(count).collect())
    }

    /// Sends the message on which a reaper on Spin works its next shift.
    pub async fn wind_clock(&self) -> Result<(), Error> {
        Ok(self.send(Command::new("PUBLISH", CLOCK_CHANNEL, args![time::now().to_string()])).await.map(drop)?)
    }
}
