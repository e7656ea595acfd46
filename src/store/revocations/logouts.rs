//! Follows the logouts that operators have asked for. Each has a note beside its job, so that whichever edge carries
//! the job on can name the operator in its events, add to its count, and log its end.

use serde::Serialize;

use super::Revocations;
use crate::layout::ledger::JobNote;
use crate::layout::ledger::queries::{Queue, Schedule};
use crate::log;
use crate::redis::Driver;
use crate::session::revocation::{Author, Job, Target};
use crate::store::Error;
use crate::store::executor::fields;
use crate::time::{self, Millis, SECOND};

/// A reaper takes a job up within 2 s, and then spends up to half of each sweep on other work.
const STALLED_AFTER: Millis = 10 * SECOND;
/// How many unfinished logouts a list has.
const MAX_LISTED: usize = 20;

/// An operator's logout, as `GET logouts/{id}` shows it. With neither a user nor a handle it is of everyone.
#[derive(Serialize)]
pub struct Logout {
    pub id: String,
    pub operator: String,
    pub user: Option<String>,
    pub handle: Option<String>,
    pub state: LogoutState,
    pub began: Millis,
    /// The sessions that it has ended so far.
    pub revoked: i64,
    /// While it searches all keys: the sessions that the search has looked at.
    pub searched: Option<usize>,
}

/// Where a logout stands.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogoutState {
    Running,
    /// It has not finished, and no sweep has worked on it lately.
    Stalled,
    /// Redis has dropped its job, so it must be asked for again.
    Lost,
    Finished,
}

impl<H: Driver> Revocations<'_, H> {
    /// The logout with that id, until an hour after its end.
    pub async fn logout(&self, id: &str) -> Result<Option<Logout>, Error> {
        let Some(first) = self.note(id).await? else {
            return Ok(None);
        };
        let waits = async |queue| self.score(Schedule::Jobs(queue), &first.job.text).await.map(|score| score.is_some());
        let (is_listed, is_searching) = (waits(Queue::Listed).await?, waits(Queue::Search).await?);
        // A job leaves its queue in the step that marks its note, so the note is read after the queues.
        let note = self.note(id).await?.unwrap_or(first);
        let search = if is_searching && note.finished.is_none() { Some(self.search_progress().await?) } else { None };
        let worked = search.map_or(note.worked, |(worked, _)| worked.max(note.worked));
        let state = match note.finished {
            Some(_) => LogoutState::Finished,
            None if time::now() - worked <= STALLED_AFTER => LogoutState::Running,
            None if is_listed || is_searching => LogoutState::Stalled,
            None => LogoutState::Lost,
        };
        let (user, handle) = subject(&note.job);
        let JobNote { operator, began, ended: revoked, .. } = note;
        let searched = search.map(|(_, looked_at)| looked_at);
        Ok(Some(Logout { id: id.to_owned(), operator, user, handle, state, began, revoked, searched }))
    }

    /// The oldest of the operators' logouts that have not finished.
    pub async fn unfinished_logouts(&self) -> Result<Vec<Logout>, Error> {
        let mut jobs = self.jobs(Queue::Search).await?;
        jobs.extend(self.jobs(Queue::Listed).await?);
        jobs.sort_by_key(|job| job.number);
        let notes = self.read(jobs.iter().map(|job| self.ledger().job_note(&job.id()))).await?;
        let is_noted = |(job, note): (&Job, _)| JobNote::read(fields(note))?.is_served_by(job).then(|| job.id());
        let mut logouts = Vec::new();
        for id in jobs.iter().zip(notes).filter_map(is_noted).take(MAX_LISTED) {
            logouts.extend(self.logout(&id).await?);
        }
        Ok(logouts)
    }

    /// The name of the operator for whom this job works, if any.
    pub(super) async fn operator_of(&self, job: &Job) -> Result<Option<String>, Error> {
        Ok(match &job.author {
            Author::Operator(name) => Some(name.clone()),
            Author::Other => None,
            Author::Unknown => self.open_note(job).await?.map(|note| note.operator),
        })
    }

    /// Removes a job that is done. If it outlasted its operator's call, the log gets a line for its end.
    pub(super) async fn close(&self, queue: Queue, job: &Job) -> Result<(), Error> {
        let note = self.open_note(job).await?;
        let was_closed = !self.commit(self.planner().close_job(queue, job, note.is_some())).await?.skipped();
        if let Some(note) = note
            && was_closed
            && !matches!(job.author, Author::Operator(_))
        {
            let (user, handle) = subject(job);
            let members = vec![
                ("operator", note.operator.into()),
                ("logout", job.id().into()),
                ("user", user.as_deref().map(log::shortened).into()),
                ("handle", handle.into()),
                ("revoked", note.ended.into()),
                ("result", "done".into()),
            ];
            log::audit("logout-finished", members);
        }
        Ok(())
    }

    async fn open_note(&self, job: &Job) -> Result<Option<JobNote>, Error> {
        Ok(self.note(&job.id()).await?.filter(|note| note.is_served_by(job)))
    }

    async fn note(&self, id: &str) -> Result<Option<JobNote>, Error> {
        Ok(JobNote::read(fields(self.read_one(self.ledger().job_note(id)).await?)))
    }
}

/// The user or the handle that an operator's job names.
fn subject(job: &Job) -> (Option<String>, Option<String>) {
    match &job.target {
        Some(Target::User(user)) => (Some(user.clone()), None),
        Some(Target::Session(handle, _)) => (None, Some(handle.as_str().to_owned())),
        _ => (None, None),
    }
}
