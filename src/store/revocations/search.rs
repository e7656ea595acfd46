//! Searches all keys for the sessions that no list names: those that only Spring has seen, and those whose records
//! Redis has evicted. A read pays nothing for this.
//!
//! `SCAN` can miss a key that is renamed meanwhile, which is how Spring changes an id. So:
//!
//! - A small store is listed in one call, which misses nothing. If a key has gone when it is read, it is listed again.
//! - A large one is searched in *passes* of small steps, which all jobs share. The place is kept in Redis, so any edge
//!   can carry on. One pass is enough if Redis renamed and moved no key meanwhile. Otherwise it takes [`PASSES`].
//!
//! The ledger follows the edge's own changes of id, so a job ends with a walk through its lists.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Progress, Revocations, Step};
use crate::layout::ledger::queries::{Checkpoint, Milestone, Queue};
use crate::redis::Driver;
use crate::session::revocation::{Job, Target};
use crate::session::{Session, SessionId};
use crate::store::Error;
use crate::store::users::STEP;
use crate::time::{self, Millis};

/// Redis lists so many keys in a few milliseconds.
const SMALL_STORE: usize = 5000;
const KEYS_A_STEP: usize = 500;
/// A session that never stops changing its id slips through about one pass in three, and so through all of these
/// about once in 100,000 times.
const PASSES: usize = 12;

/// How far the shared search has got.
#[derive(Default, Serialize, Deserialize)]
struct Search {
    pass: Option<Pass>,
    /// For each of the latest passes that may have missed a session, the number of the newest job that it served.
    served: Vec<i64>,
    /// The jobs up to this number have had a pass.
    searched_once: i64,
    /// The jobs up to this number need no more passes, and only their walk through the ledger.
    searched: i64,
    /// Where the walk for a logout of everyone is.
    handle: Option<String>,
    /// When its last step was taken.
    #[serde(default)]
    worked: Millis,
    /// The sessions that its passes have looked at.
    #[serde(default)]
    looked_at: usize,
}

/// One scan of each master.
#[derive(Serialize, Deserialize)]
struct Pass {
    /// The newest job that was filed before it began.
    serves: i64,
    /// A cursor means nothing on another server, so the pass begins again if these change.
    masters: Vec<String>,
    /// How many of them have been scanned, and the cursor on the next.
    scanned: usize,
    cursor: String,
    /// What the masters had counted of renamed and moved keys when it began.
    key_moves: Option<String>,
    was_outrun: bool,
    /// The logins met so far whose user has no name that the edge can find.
    unnamed: i64,
}

/// What a look at some of the scanned ids found.
#[derive(Default)]
struct Findings {
    step: Step,
    /// A key had gone by the time it was read.
    has_missing: bool,
    unnamed: i64,
    /// The ids of the sessions that were to end.
    meant: Vec<SessionId>,
}

/// Finds the jobs that mean a session, without trying every job.
pub(super) struct Matcher<'a> {
    by_user: BTreeMap<&'a str, Vec<&'a Job>>,
    by_subject: BTreeMap<&'a str, Vec<&'a Job>>,
    others: Vec<&'a Job>,
    needs_vaults: bool,
}

impl<'a> Matcher<'a> {
    pub fn new(jobs: &'a [Job]) -> Self {
        let needs_vaults = jobs.iter().any(|job| job.target == Some(Target::Everyone));
        let mut matcher =
            Self { by_user: BTreeMap::new(), by_subject: BTreeMap::new(), others: Vec::new(), needs_vaults };
        for job in jobs {
            match &job.target {
                Some(Target::User(user) | Target::Others(user, _)) => {
                    matcher.by_user.entry(user).or_default().push(job)
                }
                Some(Target::Subject(digest)) => matcher.by_subject.entry(digest).or_default().push(job),
                _ => matcher.others.push(job),
            }
        }
        matcher
    }

    /// Of the jobs that mean this session, the one that spares least, with its [`Job::sparing_epoch`].
    pub fn find(&self, session: &Session) -> Option<(&'a Job, i64)> {
        let name = session.identity.user.as_deref().or(session.identity.index_name.as_deref());
        let digests = if self.by_subject.is_empty() { Vec::new() } else { session.subject_digests() };
        let of_user = name.and_then(|name| self.by_user.get(name));
        let of_subjects = digests.iter().filter_map(|digest| self.by_subject.get(digest.as_str()));
        let jobs = of_user.into_iter().chain(of_subjects).flatten().chain(&self.others);
        jobs.filter_map(|job| Some((*job, job.sparing_epoch(session)?))).max_by_key(|(_, epoch)| *epoch)
    }
}

impl<H: Driver> Revocations<'_, H> {
    /// Works until these jobs are done, or until `deadline`.
    pub(super) async fn search(&self, jobs: &[Job], deadline: Millis) -> Result<Progress, Error> {
        if let Some(progress) = self.search_small_store(jobs, deadline).await? {
            return Ok(progress);
        }
        let newest = jobs.iter().map(|job| job.number).max();
        let masters = self.servers().masters().await?;
        let mut ended = 0;
        loop {
            let mut waiting = self.jobs(Queue::Search).await?;
            // That they have left the queue is no proof, since Redis may have evicted it.
            let finished = waiting.first().is_none_or(|oldest| Some(oldest.number) > newest)
                && self.milestone(Milestone::Searched).await? >= newest;
            if finished || waiting.is_empty() || time::now() >= deadline {
                return Ok(Progress { ended, finished });
            }
            let stored = self.checkpoint(Checkpoint::Search).await?;
            let mut search: Search = serde_json::from_str(&stored).unwrap_or_default();
            for job in &mut waiting {
                job.is_repeated = job.number <= search.searched_once;
                if let [own] = jobs
                    && own.number == job.number
                {
                    job.author = own.author.clone();
                }
            }
            ended += match &waiting[..] {
                [oldest, ..] if oldest.number <= search.searched => {
                    self.close_oldest(&mut search, &waiting, deadline).await?
                }
                _ => self.advance(&mut search, &waiting, &masters).await?,
            };
            search.worked = time::now();
            let next = serde_json::to_string(&search).unwrap_or_default();
            self.commit(self.planner().move_checkpoint(Checkpoint::Search, &stored, &next)).await?;
        }
    }

    /// When the shared search took its last step, and how many sessions it has looked at.
    pub(super) async fn search_progress(&self) -> Result<(Millis, usize), Error> {
        let search: Search = serde_json::from_str(&self.checkpoint(Checkpoint::Search).await?).unwrap_or_default();
        Ok((search.worked, search.looked_at))
    }

    /// As [`Self::search`], for these jobs alone. None if one call can't list all keys.
    pub(super) async fn search_small_store(&self, jobs: &[Job], deadline: Millis) -> Result<Option<Progress>, Error> {
        let [node] = &self.servers().masters().await?[..] else {
            return Ok(None);
        };
        let matcher = Matcher::new(jobs);
        let mut seen = BTreeSet::new();
        let (mut ended, mut unnamed) = (0, 0);
        for listing in 0.. {
            let (mut ids, cursor) = self.servers().scan_ids(node, "0", SMALL_STORE).await?;
            if cursor != "0" && listing == 0 {
                return Ok(None);
            }
            if cursor != "0" || time::now() >= deadline {
                return Ok(Some(Progress { ended, finished: false }));
            }
            // Only new names are read again, so the time in which a session can get away is short.
            ids.retain(|id| seen.insert(id.reveal().to_owned()));
            let findings = self.examine(&matcher, &ids).await?;
            ended += findings.step.ended;
            unnamed += findings.unnamed;
            if findings.step.was_outrun {
                findings.meant.iter().for_each(|id| _ = seen.remove(id.reveal()));
            } else if !findings.has_missing {
                break;
            }
        }
        self.commit(self.planner().set_milestone(Milestone::Unnamed, unnamed)).await?;
        for job in jobs {
            let mut handle = None;
            let progress = self.walk_lists(job, &mut handle, deadline).await?;
            ended += progress.ended;
            if !progress.finished {
                return Ok(Some(Progress { ended, finished: false }));
            }
            self.close(Queue::Search, job).await?;
        }
        Ok(Some(Progress { ended, finished: true }))
    }

    /// One step of a pass. Gives the number of sessions that it ended.
    async fn advance(&self, search: &mut Search, jobs: &[Job], masters: &[String]) -> Result<usize, Error> {
        search.handle = None;
        let mut pass = match search.pass.take() {
            Some(pass) if pass.masters == masters => pass,
            _ => Pass {
                serves: jobs.last().map_or(0, |newest| newest.number),
                masters: masters.to_vec(),
                scanned: 0,
                cursor: "0".into(),
                key_moves: self.key_moves(masters).await?,
                was_outrun: false,
                unnamed: 0,
            },
        };
        let Some(node) = masters.get(pass.scanned) else {
            return self.conclude(search, pass).await.map(|()| 0);
        };
        let (ids, cursor) = self.servers().scan_ids(node, &pass.cursor, KEYS_A_STEP).await?;
        let findings = self.examine(&Matcher::new(jobs), &ids).await?;
        search.looked_at += ids.len();
        pass.was_outrun |= findings.step.was_outrun;
        pass.unnamed += findings.unnamed;
        pass.scanned += usize::from(cursor == "0");
        pass.cursor = cursor;
        search.pass = Some(pass);
        Ok(findings.step.ended)
    }

    /// Notes for which jobs a finished pass was the last.
    async fn conclude(&self, search: &mut Search, pass: Pass) -> Result<(), Error> {
        self.commit(self.planner().set_milestone(Milestone::Unnamed, pass.unnamed)).await?;
        search.searched_once = pass.serves;
        if pass.was_outrun {
            return Ok(());
        }
        let masters = self.servers().masters().await?;
        if pass.key_moves.is_some() && masters == pass.masters && pass.key_moves == self.key_moves(&masters).await? {
            search.searched = pass.serves;
            search.served.clear();
        } else {
            search.served.push(pass.serves);
            if search.served.len() >= PASSES {
                search.searched = search.served.remove(0);
            }
        }
        Ok(())
    }

    /// Walks the lists for the oldest job, and closes it if that finishes.
    async fn close_oldest(&self, search: &mut Search, jobs: &[Job], deadline: Millis) -> Result<usize, Error> {
        let Some(job) = jobs.first() else {
            return Ok(0);
        };
        let progress = self.walk_lists(job, &mut search.handle, deadline).await?;
        if progress.finished {
            if self.milestone(Milestone::Searched).await? < Some(job.number) {
                self.commit(self.planner().set_milestone(Milestone::Searched, job.number)).await?;
            }
            self.close(Queue::Search, job).await?;
            if jobs.len() == 1 {
                *search = Search::default();
            }
        }
        Ok(progress.ended)
    }

    /// For a logout of everyone, the walk starts after `handle`, and leaves that where it stops.
    async fn walk_lists(&self, job: &Job, handle: &mut Option<String>, deadline: Millis) -> Result<Progress, Error> {
        if job.target != Some(Target::Everyone) {
            return self.end_listed(job, deadline).await;
        }
        let mut ended = 0;
        while time::now() < deadline {
            let handles = self.handles(handle.as_deref(), STEP).await?;
            let step = self.end_entries(job, self.entries(&handles).await?).await?;
            ended += step.ended;
            match handles.last() {
                _ if step.was_outrun => {}
                Some(last) if handles.len() == STEP => *handle = Some(last.as_str().to_owned()),
                _ => {
                    *handle = None;
                    return Ok(Progress { ended, finished: true });
                }
            }
        }
        Ok(Progress { ended, finished: false })
    }

    /// Ends those of these sessions that a job means. Only those are read whole, unless a kept cookie may count.
    async fn examine(&self, matcher: &Matcher<'_>, ids: &[SessionId]) -> Result<Findings, Error> {
        let mut findings = Findings::default();
        let mut candidates = Vec::new();
        for (id, summary) in ids.iter().zip(self.summaries(ids).await) {
            match summary? {
                None => findings.has_missing = true,
                Some(summary) if summary.was_ended() => findings.has_missing |= summary.is_tombstone(),
                Some(summary) => {
                    findings.unnamed += i64::from(summary.identity.is_nameless() && self.is_live(&summary));
                    let is_meant = matcher.find(&summary).is_some();
                    candidates.extend((is_meant || matcher.needs_vaults).then(|| (id.clone(), is_meant)));
                }
            }
        }
        for candidates in candidates.chunks(STEP / 4) {
            let ids: Vec<_> = candidates.iter().map(|(id, _)| id.clone()).collect();
            let mut by_job = BTreeMap::<_, (_, Vec<_>)>::new();
            for ((_, was_meant), hash) in candidates.iter().zip(self.hashes(&ids).await?) {
                match hash.unwrap_or(None) {
                    Some(session) if !session.was_ended() => {
                        if let Some((job, epoch)) = matcher.find(&session) {
                            findings.meant.push(session.id.clone());
                            by_job.entry(&job.text).or_insert((job, Vec::new())).1.push((session, epoch));
                        }
                    }
                    _ => {
                        findings.has_missing = true;
                        findings.step.was_outrun |= *was_meant;
                    }
                }
            }
            for (job, found) in by_job.into_values() {
                findings.step += self.end_unless_later(job, found).await?;
            }
        }
        Ok(findings)
    }

    /// None if a master does not count its commands.
    async fn key_moves(&self, masters: &[String]) -> Result<Option<String>, Error> {
        let mut moves = Vec::new();
        for node in masters {
            moves.push(self.servers().info(node).await?.key_moves());
        }
        Ok(moves.into_iter().collect())
    }
}
