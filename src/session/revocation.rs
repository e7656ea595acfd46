//! Which sessions a revocation job ends.
//!
//! A job ends every login that was made before it was filed, and spares those that the edge has seen being made since.
//! No clock decides which is which. Each job has a higher number than the last, and that number becomes the ledger's
//! *epoch*. The record of a new login takes the epoch of that moment, so only a later login can have the job's number.

use sha2::{Digest, Sha256};

use super::{Handle, Session};
use crate::time::{MINUTE, Millis};

/// Numbers start here, above every time. A job of format 2 has the time of its filing instead.
const FIRST_NUMBER: i64 = 1 << 48;
/// By how much a session must seem newer than a job for a repeated search to leave it alone.
const CLOCK_MARGIN: Millis = MINUTE;

/// The sessions that are to end.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// Every login.
    Everyone,
    /// One user's logins.
    User(String),
    /// A user's logins other than the one with this handle.
    Others(String, Handle),
    /// The logins at a provider that have this subject digest.
    Subject(String),
    /// One session, if it is this user's or no user is named.
    Session(Handle, Option<String>),
    /// A user's logins past `max_per_user`.
    Surplus(String),
}

impl Target {
    /// As it is stored.
    pub fn text(&self) -> String {
        match self {
            Self::Everyone => "everyone:".to_owned(),
            Self::User(user) => format!("user:{user}"),
            Self::Others(user, spared) => format!("others:{}:{user}", spared.as_str()),
            Self::Subject(digest) => format!("marked:{digest}:"),
            Self::Session(handle, user) => {
                format!("session:{}:{}", handle.as_str(), user.as_deref().unwrap_or_default())
            }
            Self::Surplus(user) => format!("evict:{user}"),
        }
    }

    /// Names the logout of this target in the API.
    pub fn id(&self) -> String {
        id_of(self.text().as_bytes())
    }

    /// The inverse of [`Self::text`].
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (kind, rest) = str::from_utf8(text).ok()?.split_once(':')?;
        Some(match (kind, rest.split_once(':')) {
            ("everyone", _) => Self::Everyone,
            ("user", _) => Self::User(rest.to_owned()),
            ("others", Some((spared, user))) => Self::Others(user.to_owned(), Handle::parse(spared)?),
            ("marked", Some((digest, _))) => Self::Subject(digest.to_owned()),
            ("session", Some((handle, ""))) => Self::Session(Handle::parse(handle)?, None),
            ("session", Some((handle, user))) => Self::Session(Handle::parse(handle)?, Some(user.to_owned())),
            ("evict", _) => Self::Surplus(rest.to_owned()),
            _ => return None,
        })
    }

    /// Whether it means this session, which for one user's target must have been found under that user's name.
    fn includes(&self, session: &Session) -> bool {
        let identity = &session.identity;
        match self {
            // The edge can't tell whether a kept cookie, or a context that it can't read, is a login.
            Self::Everyone => identity.may_be_anyone() || session.vault().next().is_some(),
            Self::User(user) => identity.may_be(user),
            Self::Others(user, spared) => identity.may_be(user) && session.handle != *spared,
            Self::Subject(digest) => session.subject_digests().contains(digest),
            Self::Session(handle, user) => {
                session.handle == *handle && user.as_ref().is_none_or(|user| identity.may_be(user))
            }
            Self::Surplus(_) => false,
        }
    }
}

fn id_of(text: &[u8]) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Who has asked for a job.
#[derive(Clone, PartialEq)]
pub enum Author {
    Operator(String),
    /// An origin, a provider or the edge itself.
    Other,
    /// The job was read from its queue. If it is an operator's, it has a note that says so.
    Unknown,
}

/// A revocation that has been filed, and that any edge can carry on.
#[derive(Clone)]
pub struct Job {
    /// None for a job that this release does not know.
    pub target: Option<Target>,
    /// As it is stored.
    pub text: Vec<u8>,
    pub number: i64,
    /// A search has been through all keys for it, and is looking again for sessions that changed their ids.
    pub is_repeated: bool,
    pub author: Author,
}

impl Job {
    /// The job that follows `epoch`. The time in its number only helps if Redis has lost the epoch.
    pub fn new(target: Target, epoch: Option<i64>, now: Millis) -> Self {
        let number = (FIRST_NUMBER + now).max(epoch.unwrap_or(0).saturating_add(1));
        Self {
            text: target.text().into_bytes(),
            target: Some(target),
            number,
            is_repeated: false,
            author: Author::Other,
        }
    }

    /// A job as its queue has it.
    pub fn stored(text: Vec<u8>, number: i64) -> Self {
        Self { target: Target::parse(&text), text, number, is_repeated: false, author: Author::Unknown }
    }

    /// As [`Target::id`].
    pub fn id(&self) -> String {
        id_of(&self.text)
    }

    /// None if the job does not mean this session. Otherwise the least epoch with which its login is spared.
    pub fn sparing_epoch(&self, session: &Session) -> Option<i64> {
        let target = self.target.as_ref().filter(|target| target.includes(session))?;
        if self.number < FIRST_NUMBER {
            return (session.earliest_login() <= self.number).then_some(i64::MAX);
        }
        // Without this, each pass of a long search would log out those who come to Spring round the edge.
        if self.is_repeated && session.created > self.number - FIRST_NUMBER + CLOCK_MARGIN {
            return None;
        }
        Some(if matches!(target, Target::Session(..)) { i64::MAX } else { self.number })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Variables};
    use crate::session::SessionId;
    use crate::session::update::Login;

    #[test]
    fn a_target_comes_back_as_it_was_stored() {
        let user = String::from("a:b:é");
        let handle = Handle::derive(&SessionId::random(), 1, None, false);
        for target in [
            Target::Everyone,
            Target::User(user.clone()),
            Target::Others(user.clone(), handle.clone()),
            Target::Subject("0f".into()),
            Target::Session(handle.clone(), None),
            Target::Session(handle, Some(user.clone())),
            Target::Surplus(user),
        ] {
            assert_eq!(Target::parse(target.text().as_bytes()), Some(target));
        }
        assert_eq!(Target::parse(b"marked:0f:ann"), Some(Target::Subject("0f".into())));
    }

    #[test]
    fn numbers_rise_whatever_the_clocks_say() {
        let first = Job::new(Target::Everyone, None, 9_000_000);
        assert!(Job::new(Target::Everyone, Some(first.number), 1000).number > first.number);
    }

    #[test]
    fn only_a_job_of_format_2_or_a_repeated_search_looks_at_a_logins_time() {
        let config = Config::parse(Variables::default()).expect("valid settings");
        let job = Job::new(Target::User("ann".into()), None, 1000);
        let repeated = Job { is_repeated: true, ..job.clone() };
        let old = Job::stored(b"user:ann".into(), 1000);
        let cases = [
            (&job, "ann", 900_000, Some(job.number)),
            (&job, "bob", 0, None),
            (&repeated, "ann", 60_000, Some(job.number)),
            (&repeated, "ann", 900_000, None),
            (&old, "ann", 1000, Some(i64::MAX)),
            (&old, "ann", 1001, None),
        ];
        for (job, user, at, expected) in cases {
            let mut session = Session::new(SessionId::random(), at, &config);
            let login = Login { user: user.into(), roles: Vec::new(), grant: None };
            session.log_in(&login, at, &config.store).expect("a plain login");
            assert_eq!(job.sparing_epoch(&session), expected, "{user} at {at}");
        }
    }
}
