//! Ends the sessions of a job that the ledger's lists and Spring's index name, in bounded steps.
//!
//! Ended sessions leave the lists, so a later call goes on where an earlier one stopped. A job is done only when a whole
//! walk has found nothing to end.

use super::{Progress, Revocations, Step};
use crate::layout::ledger::queries::Queue;
use crate::redis::Driver;
use crate::session::revocation::{Job, Target};
use crate::session::{Handle, Session, SessionId};
use crate::store::Error;
use crate::store::lookup::Entry;
use crate::store::users::STEP;
use crate::time::{self, Millis};

/// Spring changes an id in several calls, and lists the new one last.
const SPRING_DELAY: Millis = 50;

impl<H: Driver> Revocations<'_, H> {
    /// As [`Self::end_listed`], for a job that needs nothing else, and is closed if this finishes.
    pub(super) async fn finish_listed(&self, job: &Job, deadline: Millis) -> Result<Progress, Error> {
        let progress = self.end_listed(job, deadline).await?;
        if progress.finished {
            self.close(Queue::Listed, job).await?;
        }
        Ok(progress)
    }

    /// Works until `deadline`. For a logout of everyone this does nothing: the search walks the whole ledger.
    pub(super) async fn end_listed(&self, job: &Job, deadline: Millis) -> Result<Progress, Error> {
        let mut ended = 0;
        while time::now() < deadline {
            let step = self.walk(job, deadline).await?;
            ended += step.ended;
            if step.ended == 0 && !step.was_outrun {
                return Ok(Progress { ended, finished: true });
            }
        }
        Ok(Progress { ended, finished: false })
    }

    /// A walk that the deadline cuts short counts as outrun.
    async fn walk(&self, job: &Job, deadline: Millis) -> Result<Step, Error> {
        let users = match &job.target {
            None | Some(Target::Everyone) => Vec::new(),
            Some(Target::User(user) | Target::Others(user, _)) => vec![user.clone()],
            Some(Target::Subject(digest)) => {
                let users = self.read_one(self.ledger().users_of_subject(digest)).await?;
                users.iter().map(|user| user.text().to_owned()).collect()
            }
            Some(Target::Session(handle, _)) => {
                return self.end_entries(job, self.entries(std::slice::from_ref(handle)).await?).await;
            }
            Some(Target::Surplus(user)) => {
                return Ok(Step { ended: 0, was_outrun: !self.users().end_surplus(user, None).await? });
            }
        };
        let mut step = Step::default();
        for user in &users {
            step += self.walk_ledger(job, user, deadline).await?;
            step += self.walk_index(job, user, deadline).await?;
        }
        Ok(step)
    }

    async fn walk_ledger(&self, job: &Job, user: &str, deadline: Millis) -> Result<Step, Error> {
        let mut step = Step::default();
        let mut cursor = None::<Handle>;
        while time::now() < deadline {
            let mut handles = self.users().recorded_handles(user, cursor.as_ref().map(Handle::as_str), STEP).await?;
            step += self.end_entries(job, self.users().entries_of(user, &handles).await?).await?;
            if handles.len() < STEP {
                return Ok(step);
            }
            cursor = handles.pop();
        }
        Ok(Step { was_outrun: true, ..step })
    }

    /// A set can only be sampled. So the sample grows until it has something to end, or is the whole set.
    async fn walk_index(&self, job: &Job, user: &str, deadline: Millis) -> Result<Step, Error> {
        let mut step = Step::default();
        let mut count = STEP;
        loop {
            let (ids, is_all) = self.users().indexed_ids(user, count).await?;
            for ids in ids.chunks(STEP) {
                if time::now() >= deadline {
                    return Ok(Step { was_outrun: true, ..step });
                }
                step += self.end_indexed(job, user, ids).await?;
            }
            if is_all || step.ended > 0 || step.was_outrun {
                return Ok(step);
            }
            count *= 4;
        }
    }

    /// Also takes dead ids out of the index.
    async fn end_indexed(&self, job: &Job, user: &str, ids: &[SessionId]) -> Result<Step, Error> {
        let (mut sessions, mut unreadable, mut dead) = (Vec::new(), Vec::new(), Vec::new());
        let mut has_missing = false;
        for (id, hash) in ids.iter().zip(self.hashes(ids).await?) {
            match hash {
                Ok(Some(session)) if !session.was_ended() => sessions.push(session),
                Ok(hash) => {
                    has_missing |= hash.is_none();
                    dead.push(self.planner().delist(id, Some(user)));
                }
                Err(_) => unreadable.push(id.clone()),
            }
        }
        self.commit_each(dead).await?;
        let mut step = self.end_meant(job, sessions).await?;
        step.ended += self.end_unreadable(job, &unreadable, &[]).await?;
        step.was_outrun |= has_missing;
        if step.was_outrun {
            H::sleep(SPRING_DELAY).await;
        }
        Ok(step)
    }

    /// Ends those of these sessions that the job means, and those that can't be read.
    pub(super) async fn end_entries(&self, job: &Job, entries: Vec<Entry>) -> Result<Step, Error> {
        let (entries, mut unreadable): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.hash.is_ok());
        if let Some(Target::Session(_, user @ Some(_))) = &job.target {
            unreadable.retain(|entry| entry.record.user == *user);
        }
        let unreadable: Vec<_> = unreadable.into_iter().map(|entry| entry.record.handle).collect();
        let mut step = self.end_meant(job, entries.into_iter().filter_map(Entry::into_session).collect()).await?;
        step.ended += self.end_unreadable(job, &[], &unreadable).await?;
        Ok(step)
    }

    async fn end_meant(&self, job: &Job, sessions: Vec<Session>) -> Result<Step, Error> {
        let open = sessions.into_iter().filter(|session| !session.was_ended());
        let found = open.filter_map(|session| job.sparing_epoch(&session).map(|epoch| (session, epoch)));
        self.end_unless_later(job, found.collect()).await
    }
}
