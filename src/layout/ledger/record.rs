//! What the ledger keeps of one session: enough to tell of its end after its hash is gone.

use serde_json::json;

use super::Snapshot;
use crate::codec::Encoding;
use crate::layout::operation::FieldValues;
use crate::session::attribute::{self, Fields};
use crate::session::{Handle, Reason, Session, SessionId};
use crate::time::Millis;

pub(super) const ID: &str = "id";
pub(super) const LOGIN: &str = "login";
pub(super) const ENDING: &str = "ending";
const USER: &str = "user";
const INDEX: &str = "index";
const CREATED: &str = "created";
const EPOCH: &str = "epoch";

/// A reason as it is stored, with the name of the operator who caused it after a space.
pub(super) fn ending_text(reason: Reason, operator: Option<&str>) -> String {
    operator.map_or_else(|| reason.name().to_owned(), |operator| format!("{} {operator}", reason.name()))
}

/// What the ledger has of a live session.
pub enum Standing {
    Recorded(Box<Record>),
    /// Its handle is still due, so its record was evicted and not ended.
    Evicted,
    /// Nothing, or nothing since its handle's ending event.
    Unknown,
}

impl Standing {
    /// The record, if there is one.
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Recorded(record) => Some(record),
            _ => None,
        }
    }
}

/// The ledger's copy of a session.
pub struct Record {
    pub handle: Handle,
    pub id: SessionId,
    pub user: Option<String>,
    pub index_name: Option<String>,
    pub created: Millis,
    pub authenticated_at: Option<Millis>,
    /// Why the session ended, should its hash be found dead or gone. See also [`Self::condemned_for`].
    pub ending: Option<Reason>,
    /// The operator who caused that ending.
    pub operator: Option<String>,
    /// The number of the latest revocation job that was filed before its login.
    pub epoch: Option<i64>,
    /// The application's attributes, from the hash or its snapshot.
    pub data: Fields,
    /// Whether the snapshot under `id` is known to be this session's, and so goes with it.
    pub has_snapshot: bool,
}

impl Record {
    /// The fields other than the data.
    pub const HEAD: [&str; 7] = [ID, LOGIN, USER, INDEX, CREATED, ENDING, EPOCH];

    /// What the record of this session should say.
    pub fn of(session: &Session) -> Self {
        let data = attribute::data(session.fields()).map(|(name, bytes)| (attribute::field(name), bytes.to_vec()));
        Self {
            handle: session.handle.clone(),
            id: session.id.clone(),
            user: session.identity.user.clone(),
            index_name: session.identity.index_name.clone(),
            created: session.created,
            authenticated_at: session.authenticated_at(),
            ending: None,
            operator: None,
            epoch: None,
            data: data.collect(),
            has_snapshot: true,
        }
    }

    /// None for a hash that is missing. One that has not been migrated has the data too.
    pub fn read(handle: &Handle, mut fields: Fields) -> Option<Self> {
        let mut text = |field| String::from_utf8(fields.remove(field)?).ok().filter(|t| !t.is_empty());
        let ending = text(ENDING).unwrap_or_default();
        let mut record = Self {
            handle: handle.clone(),
            id: SessionId::parse(&text(ID)?)?,
            user: text(USER),
            index_name: text(INDEX),
            created: text(CREATED)?.parse().ok()?,
            authenticated_at: text(LOGIN).and_then(|at| at.parse().ok()),
            ending: None,
            operator: None,
            epoch: text(EPOCH).and_then(|epoch| epoch.parse().ok()),
            data: fields,
            has_snapshot: false,
        };
        record.take_ending(&ending);
        Some(record)
    }

    /// Takes a stored reason, unless the text is none.
    pub fn take_ending(&mut self, text: &str) {
        let (name, operator) = text.split_once(' ').map_or((text, None), |(name, operator)| (name, Some(operator)));
        if let Some(reason) = Reason::parse(name) {
            self.ending = Some(reason);
            self.operator = operator.map(str::to_owned);
        }
    }

    /// Takes the data of a snapshot that is this session's. False if there is none.
    pub fn take_snapshot(&mut self, snapshot: Option<Snapshot>) -> bool {
        if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.handle == self.handle) {
            self.data = snapshot.data;
            self.has_snapshot = true;
        }
        self.has_snapshot
    }

    /// Why the session must end even though its hash lives: a revocation has failed to catch it under one id.
    pub fn condemned_for(&self) -> Option<Reason> {
        self.ending.filter(|reason| matches!(reason, Reason::Revoked | Reason::Evicted))
    }

    /// The fields that the planner writes. Empty stands for none. The script itself writes the epoch.
    pub(super) fn head(&self) -> FieldValues {
        let texts = [
            (ID, self.id.reveal().to_owned()),
            (LOGIN, self.authenticated_at.map(|at| at.to_string()).unwrap_or_default()),
            (USER, self.user.clone().unwrap_or_default()),
            (INDEX, self.index_name.clone().unwrap_or_default()),
            (CREATED, self.created.to_string()),
            (ENDING, self.ending.map(|reason| ending_text(reason, self.operator.as_deref())).unwrap_or_default()),
        ];
        texts.map(|(field, text)| (field.to_owned(), text.into_bytes())).into()
    }

    /// An event's id is the same whoever writes it, and a session's ids sort as its events occur.
    pub(super) fn event(&self, kind: &str, reason: Option<Reason>, at: Millis, encoding: Encoding) -> (String, String) {
        let handle = self.handle.as_str();
        let id = match (kind, reason) {
            (_, Some(_)) => format!("{handle}-over"),
            ("login", _) => format!("{handle}-login-{at}"),
            _ => format!("{handle}-{kind}"),
        };
        let mut event = json!({
            "id": id,
            "type": kind,
            "reason": reason.map(Reason::name),
            "handle": handle,
            "user": self.user,
            "at": at,
        });
        if reason == Some(Reason::Revoked) && self.operator.is_some() {
            event["operator"] = self.operator.as_deref().into();
        }
        (id, attribute::describe(&event, &self.data, &self.id, encoding))
    }
}
