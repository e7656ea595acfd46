//! Logouts of sessions other than the request's own. An answer that says one has finished is true.
//!
//! A revocation is a job. It is filed before any work, so that the sweep finishes it if this edge runs out of time or
//! dies. `listed` ends what the ledger's and Spring's lists name. Where those may be incomplete, `search` goes through
//! all keys. `logouts` follows the jobs of operators. [`crate::session::revocation`] says which sessions a job ends.

mod listed;
mod logouts;
mod search;

use futures::future::join_all;

pub use self::logouts::{Logout, LogoutState};
use super::lookup::Entry;
use super::users::AT_ONCE;
use super::{ATTEMPTS, Error, Eviction, Memo};
use crate::layout::ledger::queries::{Milestone, Queue, Schedule};
use crate::redis::Driver;
use crate::session::revocation::{Author, Job, Target};
use crate::session::update::Revoke;
use crate::session::{Handle, Reason, Session, SessionId};
use crate::time::{self, Millis, SECOND};

/// How long an operator's call, or a logout that has to search, works before it leaves the rest to the sweep.
const OPERATOR_TIME: Millis = 3 * SECOND;
/// Providers wait only a few seconds for the answer to a logout.
const PROVIDER_TIME: Millis = 2 * SECOND;
/// An origin's update fails if its user's listed sessions take longer than this to end.
const ORIGIN_TIME: Millis = 10 * SECOND;
const ORIGIN_SEARCH_TIME: Millis = SECOND;
/// How many waiting jobs are worked on at a time.
const MAX_JOBS: usize = 1000;
/// Time for a login that is being stored just now to reach its record.
const RECORD_DELAY: Millis = 100;

face! {
    /// Logouts by an operator, a provider or an origin, and the sweep's part in them.
    Revocations, revocations
}

/// How far some work got.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The sessions that it ended.
    pub ended: usize,
    pub finished: bool,
}

/// What one look at some sessions did.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub ended: usize,
    /// A session that was to end changed or went away first, so it may live on under another id.
    pub was_outrun: bool,
}

impl std::ops::AddAssign for Step {
    fn add_assign(&mut self, other: Self) {
        self.ended += other.ended;
        self.was_outrun |= other.was_outrun;
    }
}

impl<H: Driver> Revocations<'_, H> {
    /// For an operator: ends every login of a user, or of everyone.
    ///
    /// A lease keeps sweeps away meanwhile, so that the count is the whole count.
    pub async fn log_out(&self, target: Target, operator: &str) -> Result<Progress, Error> {
        let text = target.text();
        self.memos().set(lease(&text), "", OPERATOR_TIME).await?;
        let progress = self.revoke(target, Author::Operator(operator.to_owned()), OPERATOR_TIME).await;
        self.memos().remove(lease(&text)).await.unwrap_or_else(|error| error.log());
        progress
    }

    /// For an operator: ends the session with that handle.
    pub async fn end_session(&self, handle: &Handle, operator: &str) -> Result<Progress, Error> {
        let target = Target::Session(handle.clone(), None);
        match self.end_if_recorded(&target, handle, Author::Operator(operator.to_owned())).await? {
            Some(ended) => Ok(Progress { ended, finished: true }),
            None => self.log_out(target, operator).await,
        }
    }

    /// For a provider: ends the logins that have this subject digest. False if the sweep has to finish that.
    pub async fn end_subject(&self, digest: &str) -> Result<bool, Error> {
        Ok(self.revoke(Target::Subject(digest.to_owned()), Author::Other, PROVIDER_TIME).await?.finished)
    }

    /// How many logins the last search met whose user has no name that the edge can find.
    pub async fn unnamed_logins(&self) -> Result<i64, Error> {
        Ok(self.milestone(Milestone::Unnamed).await?.unwrap_or(0))
    }

    /// Whether the lists of a user's sessions name all of them, so that no search of all keys is needed.
    pub async fn lists_are_complete(&self) -> Result<bool, Error> {
        Ok(!(self.may_lack_index().await? || self.may_have_evicted().await?))
    }

    /// Whether any job waits.
    pub async fn are_pending(&self) -> Result<bool, Error> {
        let first = |queue| self.ledger().scheduled(Schedule::Jobs(queue), i64::MAX, 0, 1);
        Ok(self.read([Queue::Listed, Queue::Search].map(first)).await?.iter().any(|reply| !reply.is_empty()))
    }

    /// For the sweep: works on the jobs that wait, oldest first, until `deadline`.
    pub async fn carry_on(&self, deadline: Millis) -> Result<Progress, Error> {
        let mut progress = Progress::default();
        for job in self.jobs(Queue::Listed).await? {
            if !self.is_leased(&job).await? {
                progress.ended += self.finish_listed(&job, deadline).await?.ended;
            }
        }
        // An operator's call searches for all jobs, and counts what it ends.
        if let jobs @ [.., newest] = &self.jobs(Queue::Search).await?[..]
            && !self.is_leased(newest).await?
        {
            progress.ended += self.search(jobs, deadline).await?.ended;
        }
        progress.finished = !self.are_pending().await?;
        Ok(progress)
    }

    /// For an origin: ends the sessions that an update revokes, which never include its `own`.
    pub(super) async fn revoke_for_origin(
        &self,
        revocations: &[(String, Revoke)],
        own: Option<&Handle>,
    ) -> Result<(), Error> {
        let master = self.servers().starting_master().await?;
        let deadline = time::now() + ORIGIN_TIME;
        let mut targets = Vec::new();
        for (user, which) in revocations {
            let Revoke::Handles(named) = which else {
                targets.push(own.map_or(Target::User(user.clone()), |own| Target::Others(user.clone(), own.clone())));
                continue;
            };
            for handle in named.iter().filter_map(|text| Handle::parse(text)).filter(|handle| Some(handle) != own) {
                let target = Target::Session(handle.clone(), Some(user.clone()));
                if self.end_if_recorded(&target, &handle, Author::Other).await?.is_none() {
                    targets.push(target);
                }
            }
        }
        let mut searches = Vec::new();
        for target in targets {
            let queue = self.queue_for(&target).await?;
            let job = self.file(queue, target, Author::Other).await?;
            let progress = match queue {
                Queue::Listed => self.finish_listed(&job, deadline).await?,
                Queue::Search => self.end_listed(&job, deadline).await?,
            };
            progress.finished.then_some(()).ok_or(Error::Unfinished)?;
            searches.extend((queue == Queue::Search).then_some(job));
        }
        // A search of a large store takes longer than a page can wait, so that is the sweep's.
        if !searches.is_empty() {
            self.search_small_store(&searches, time::now() + ORIGIN_SEARCH_TIME).await?;
        }
        self.servers().confirm_replicated(master).await
    }

    /// For a logout whose own session has gone from under its id, perhaps to another.
    pub(super) async fn end_if_mislaid(&self, handle: &Handle) -> Result<(), Error> {
        let target = Target::Session(handle.clone(), None);
        if !self.may_be_mislaid(handle).await? || self.end_if_recorded(&target, handle, Author::Other).await?.is_some()
        {
            return Ok(());
        }
        self.revoke(target, Author::Other, OPERATOR_TIME).await?.finished.then_some(()).ok_or(Error::Unfinished)
    }

    /// Files the rest of what `max_per_user` asks for.
    pub(super) async fn leave_surplus_to_sweep(&self, user: &str) -> Result<(), Error> {
        self.file(Queue::Listed, Target::Surplus(user.to_owned()), Author::Other).await.map(drop)
    }

    /// Whether a search that is under way is to end this session.
    pub(super) async fn is_being_searched_for(&self, session: &Session) -> Result<bool, Error> {
        let jobs = self.jobs(Queue::Search).await?;
        let found = search::Matcher::new(&jobs).find(session).map(|(_, epoch)| (session.clone(), epoch));
        Ok(!self.without_later_logins(found.into_iter().collect()).await?.is_empty())
    }

    /// Ends one session at once, and tells how many that ended. None if only a search can find it, since Redis may have
    /// evicted its record, or the pointer to an id that the record does not name yet.
    async fn end_if_recorded(&self, target: &Target, handle: &Handle, author: Author) -> Result<Option<usize>, Error> {
        let entries = self.entries(std::slice::from_ref(handle)).await?;
        let is_dead_end =
            |entry: &Entry| entry.hash.as_ref().is_ok_and(|hash| hash.as_ref().is_none_or(Session::is_tombstone));
        if entries.iter().all(is_dead_end) && self.may_have_evicted().await? {
            return Ok(None);
        }
        let job = Job { author, ..Job::new(target.clone(), None, time::now()) };
        let step = self.end_entries(&job, entries).await?;
        if step.was_outrun && self.sessions().find(handle).await?.is_some() {
            return Err(Error::Contended);
        }
        if step.was_outrun && self.may_be_mislaid(handle).await? {
            return Ok(None);
        }
        Ok(Some(step.ended))
    }

    /// Whether a session that can't be found may still live: it has had no ending, and Redis may have evicted the way to it.
    async fn may_be_mislaid(&self, handle: &Handle) -> Result<bool, Error> {
        Ok(self.is_due(handle).await? && self.may_have_evicted().await?)
    }

    async fn is_leased(&self, job: &Job) -> Result<bool, Error> {
        Ok(self.memos().get(lease(&String::from_utf8_lossy(&job.text))).await?.is_some())
    }

    /// Files a job, and works on it for that long.
    async fn revoke(&self, target: Target, author: Author, length: Millis) -> Result<Progress, Error> {
        let queue = self.queue_for(&target).await?;
        let job = self.file(queue, target.clone(), author.clone()).await?;
        let deadline = time::now() + length;
        if queue == Queue::Listed {
            return self.finish_listed(&job, deadline).await;
        }
        let listed = self.end_listed(&job, deadline).await?;
        let searched = self.search(std::slice::from_ref(&job), deadline).await?;
        // A Redis that evicts any key may have dropped the job itself.
        if !searched.finished && self.score(Schedule::Jobs(queue), &job.text).await?.is_none() {
            self.file(queue, target, author).await?;
        }
        Ok(Progress { ended: listed.ended + searched.ended, finished: searched.finished })
    }

    async fn queue_for(&self, target: &Target) -> Result<Queue, Error> {
        let needs_search = match target {
            Target::Everyone | Target::Session(..) => true,
            Target::User(_) | Target::Others(..) => !self.lists_are_complete().await?,
            Target::Subject(_) => self.may_have_evicted().await?,
            Target::Surplus(_) => false,
        };
        Ok(if needs_search { Queue::Search } else { Queue::Listed })
    }

    /// Whether Spring may have logins that no index lists. Its default layout has none, so the edge relies on an index
    /// only if the settings name the layout. Sessions from before a move to such a layout have none either.
    async fn may_lack_index(&self) -> Result<bool, Error> {
        let store = &self.config.store;
        if !(store.layout.is_indexed() && store.layout_is_stated) {
            return Ok(true);
        }
        let may_still_live = |at: Millis| time::now() <= at + self.config.session.remember_timeout;
        Ok(self.milestone(Milestone::Unindexed).await?.is_some_and(may_still_live))
    }

    async fn may_have_evicted(&self) -> Result<bool, Error> {
        let servers = self.servers();
        let masters = servers.masters().await?;
        let infos = join_all(masters.iter().map(|node| servers.info(node))).await;
        Ok(infos.iter().any(|info| !info.as_ref().is_ok_and(|info| info.eviction() == Eviction::Never)))
    }

    /// Gives the job the next number, and stores it.
    async fn file(&self, queue: Queue, target: Target, author: Author) -> Result<Job, Error> {
        for attempt in 0..4 * ATTEMPTS {
            self.back_off(attempt.min(ATTEMPTS)).await;
            let epoch = self.milestone(Milestone::Epoch).await?;
            let job = Job { author: author.clone(), ..Job::new(target.clone(), epoch, time::now()) };
            if !self.commit(self.planner().file_job(queue, &job, epoch)).await?.skipped() {
                join_all(self.planner().announce_job(&job).into_iter().map(|plan| self.commit(plan))).await;
                return Ok(job);
            }
        }
        Err(Error::Contended)
    }

    /// The oldest jobs in a queue.
    async fn jobs(&self, queue: Queue) -> Result<Vec<Job>, Error> {
        let members = self.scheduled(Schedule::Jobs(queue), i64::MAX, 0, MAX_JOBS).await?;
        Ok(members.into_iter().map(|(text, number)| Job::stored(text, number)).collect())
    }

    /// Ends a job's sessions, each with the least epoch that would spare it, unless it has that.
    async fn end_unless_later(&self, job: &Job, found: Vec<(Session, i64)>) -> Result<Step, Error> {
        let sessions = self.without_later_logins(found).await?;
        if sessions.is_empty() {
            return Ok(Step::default());
        }
        let operator = self.operator_of(job).await?;
        let step = self.end_all(sessions, Reason::Revoked, operator.as_deref()).await?;
        if operator.is_some() && step.ended > 0 {
            self.commit(self.planner().count_endings(job, step.ended)).await?;
        }
        Ok(step)
    }

    /// Ends a job's sessions whose hashes can't be read, by their ids or their handles, and gives their number.
    async fn end_unreadable(&self, job: &Job, ids: &[SessionId], handles: &[Handle]) -> Result<usize, Error> {
        if ids.is_empty() && handles.is_empty() {
            return Ok(0);
        }
        let operator = self.operator_of(job).await?;
        let ended = self.sessions().end_unreadable(ids, handles, Reason::Revoked, operator.as_deref()).await?;
        if operator.is_some() {
            self.commit(self.planner().count_endings(job, ended)).await?;
        }
        Ok(ended)
    }

    async fn without_later_logins(&self, mut found: Vec<(Session, i64)>) -> Result<Vec<Session>, Error> {
        let may_be_spared = found.iter().filter(|(session, epoch)| session.is_adopted && *epoch < i64::MAX);
        let handles: Vec<_> = may_be_spared.map(|(session, _)| session.handle.clone()).collect();
        let mut records = self.records(&handles).await?;
        let index_of =
            |found: &[(Session, i64)], handle: &Handle| found.iter().position(|(session, _)| session.handle == *handle);
        let trails = records.iter().any(|record| {
            index_of(&found, &record.handle).is_some_and(|index| {
                let session = &found[index].0;
                session.is_tracked() && session.authenticated_at() > record.authenticated_at
            })
        });
        if trails {
            H::sleep(RECORD_DELAY).await;
            records = self.records(&handles).await?;
        }
        records.retain(|record| {
            index_of(&found, &record.handle).is_some_and(|index| record.epoch >= Some(found[index].1))
        });
        if !records.is_empty() {
            // An epoch beyond the present one is from a count that Redis has lost, and proves nothing.
            let present = self.milestone(Milestone::Epoch).await?;
            records.retain(|record| record.epoch <= present);
            found.retain(|(session, _)| !records.iter().any(|record| record.handle == session.handle));
        }
        Ok(found.into_iter().map(|(session, _)| session).collect())
    }

    /// Ends the sessions, a few at a time, and counts those that had not ended by then.
    pub(super) async fn end_all(
        &self,
        sessions: Vec<Session>,
        reason: Reason,
        operator: Option<&str>,
    ) -> Result<Step, Error> {
        let face = self.sessions();
        let mut step = Step::default();
        let mut sessions = sessions.into_iter().peekable();
        while sessions.peek().is_some() {
            let endings =
                sessions.by_ref().take(AT_ONCE).map(|session| Box::pin(face.end_by(session, reason, operator)));
            for outcome in join_all(endings).await {
                match outcome {
                    Ok(true) => step.ended += 1,
                    Ok(false) | Err(Error::Contended) => step.was_outrun = true,
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(step)
    }
}

/// Tells sweeps that an operator's call is working on the job with this text.
fn lease(text: &str) -> Memo<'_> {
    Memo { kind: "revoking", name: text }
}
