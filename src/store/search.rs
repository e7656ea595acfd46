//! An operator's logout of one user or of everyone, which must also reach the sessions that only
//! Spring has seen.
//!
//! Where no index lists those, all of Redis is searched for them. The order is filed, and a *round*
//! scans each master's keys in small steps. One round serves every order that was filed before it
//! began. Its place is kept in Redis, so any edge's sweep can carry it on. A read pays nothing for this.

use serde::{Deserialize, Serialize};

use super::orders::Progress;
use super::users::STEP;
use super::{Error, Store};
use crate::args;
use crate::layout::ledger::queries::{Bookmark, Milestone, Schedule};
use crate::redis::{Driver, Value};
use crate::session::revocation::Order;
use crate::session::{Handle, Reason, Session};
use crate::time::{self, Millis, SECOND};

/// How long an operator's call works before it leaves the rest to the sweep.
pub const CALL_TIME: Millis = 3 * SECOND;
const KEYS_A_STEP: &str = "500";

/// How far a round has got.
#[derive(Serialize, Deserialize)]
struct Round {
    began: Millis,
    /// A cursor means nothing on another server, so the round begins again if these change.
    masters: Vec<String>,
    /// How many of them have been scanned, and the cursor on the next.
    scanned: usize,
    cursor: String,
    /// A scan can miss a session that changes its id, so the ledger is walked after it, past this handle.
    handle: Option<String>,
    /// The logins met so far whose user has no name that the edge can find.
    unnamed: i64,
}

impl<H: Driver> Store<H> {
    /// Ends the sessions in which that user, or with None anyone, is logged in by now.
    pub async fn revoke(&self, user: Option<&str>) -> Result<Progress, Error> {
        let order = user.map_or(Order::Everyone, |user| Order::User(user.to_owned()));
        let deadline = time::now() + CALL_TIME;
        let needs_search = user.is_none() || !self.index_is_whole().await?;
        if needs_search {
            self.file(Schedule::Revocations, &order, time::now()).await?;
        }
        let mut progress = self.give_order(&order, CALL_TIME).await?;
        if needs_search && progress.finished {
            progress.ended += self.search(Millis::MAX, deadline).await?.ended;
            progress.finished = self.filed_at(&[order]).await? == [None];
        }
        Ok(progress)
    }

    /// Spring does not index the sessions that it made before a move to an indexed layout.
    async fn index_is_whole(&self) -> Result<bool, Error> {
        let all_have_ended = |at: Millis| at + self.config.session.remember_timeout < time::now();
        Ok(self.config.store.layout.is_indexed()
            && self.milestone(Milestone::Unindexed).await?.is_none_or(all_have_ended))
    }

    /// Works on rounds until no order is left that was `given_by` that time, or until `deadline`.
    pub async fn search(&self, given_by: Millis, deadline: Millis) -> Result<Progress, Error> {
        let (mut progress, mut masters) = (Progress::default(), Vec::new());
        loop {
            let oldest = self.scheduled(Schedule::Revocations, given_by, 0, 1).await?.pop();
            progress.finished = oldest.is_none();
            let Some((_, given)) = oldest.filter(|_| time::now() < deadline) else {
                return Ok(progress);
            };
            if masters.is_empty() {
                masters = self.masters().await?;
                masters.sort();
            }
            let stored = self.bookmark(Bookmark::Round).await?;
            let round = serde_json::from_str(&stored).ok().filter(|round: &Round| round.masters == masters);
            let mut round = round.unwrap_or_else(|| Round {
                began: time::now().max(given),
                masters: masters.clone(),
                scanned: 0,
                cursor: "0".into(),
                handle: None,
                unnamed: 0,
            });
            let step = self.advance(&mut round, deadline).await?;
            progress.ended += step.ended;
            let next = serde_json::to_string(&round).ok().filter(|_| !step.finished);
            self.move_bookmark(Bookmark::Round, &stored, &next.unwrap_or_default()).await?;
        }
    }

    /// One step of a round: of its scan, of its walk through the ledger, or of closing its orders.
    async fn advance(&self, round: &mut Round, deadline: Millis) -> Result<Progress, Error> {
        if let Some(node) = round.masters.get(round.scanned) {
            let scan = args![round.cursor, "MATCH", self.keys.hash_pattern(), "COUNT", KEYS_A_STEP, "TYPE", "hash"];
            let reply = self.redis.call_node(node, "SCAN", &scan).await?;
            let ids: Vec<_> = reply.iter().skip(1).filter_map(|key| self.keys.id_in_hash(key.text())).collect();
            let mut ended = 0;
            for some in ids.chunks(STEP / 4) {
                let mut sessions: Vec<_> = self.hashes(some).await?.into_iter().filter_map(|hash| hash.ok()?).collect();
                sessions.retain(|session| self.is_live(session));
                round.unnamed += sessions.iter().filter(|session| session.identity.is_nameless()).count() as i64;
                ended += self.end_all(&self.under_orders(sessions).await?, Reason::Revoked).await?;
            }
            round.cursor = reply.first().map_or("0", Value::text).to_owned();
            round.scanned += usize::from(round.cursor == "0");
            return Ok(Progress { ended, finished: false });
        }

        let Some((text, given)) = self.scheduled(Schedule::Revocations, round.began, 0, 1).await?.pop() else {
            return Ok(Progress { ended: 0, finished: true });
        };
        self.set_milestone(Milestone::Unnamed, round.unnamed).await?;
        let step = match Order::parse(&text) {
            Some(Order::Everyone) => {
                let handles = self.handles(round.handle.as_deref(), STEP).await?;
                let ended = self.revoke_recorded(self.entries(&handles).await?, &Order::Everyone, given).await?;
                round.handle = handles.last().filter(|_| handles.len() == STEP).map(Handle::as_str).map(Into::into);
                Progress { ended, finished: round.handle.is_none() }
            }
            Some(order) => self.carry_out(&order, given, deadline).await?,
            None => Progress { ended: 0, finished: true },
        };
        if step.finished {
            self.commit(self.planner().close_order(Schedule::Revocations, &text, given)).await?;
        }
        let is_last = step.finished && self.scheduled(Schedule::Revocations, round.began, 0, 1).await?.is_empty();
        Ok(Progress { finished: is_last, ..step })
    }

    /// Those of the sessions that a filed order reaches.
    pub(super) async fn under_orders(&self, mut sessions: Vec<Session>) -> Result<Vec<Session>, Error> {
        let name = |session: &Session| session.identity.user.clone().or(session.identity.index_name.clone());
        let mut orders = vec![Order::Everyone];
        orders.extend(sessions.iter().filter_map(name).map(Order::User));
        let filed: Vec<_> =
            orders.iter().zip(self.filed_at(&orders).await?).filter_map(|(o, at)| Some((o, at?))).collect();
        sessions.retain(|session| {
            let is_theirs =
                |order: &Order| *order == Order::Everyone || name(session).map(Order::User).as_ref() == Some(order);
            filed.iter().any(|(order, given)| is_theirs(order) && order.ends(*given, session))
        });
        Ok(sessions)
    }
}
