//! What the ledger keeps of one session: enough to tell of its end after its hash is gone.

use serde_json::json;

use crate::codec::Encoding;
use crate::session::attribute::{self, Fields};
use crate::session::{Handle, Reason, Session, SessionId};
use crate::time::Millis;

pub(super) const ID: &str = "id";
pub(super) const LOGIN: &str = "login";
pub(super) const ENDING: &str = "ending";
const USER: &str = "user";
const INDEX: &str = "index";
const CREATED: &str = "created";

/// The ledger's copy of a session.
pub struct Record {
    pub handle: Handle,
    pub id: SessionId,
    pub user: Option<String>,
    pub index_name: Option<String>,
    pub created: Millis,
    pub authenticated_at: Option<Millis>,
    /// Why the session ended, should its hash be found dead or gone.
    pub ending: Option<Reason>,
    /// The application's attributes, from the hash or its snapshot.
    pub data: Fields,
    /// Whether the snapshot under `id` is known to be this session's, and so goes with it.
    pub has_snapshot: bool,
}

impl Record {
    /// The fields other than the data.
    pub const HEAD: [&str; 6] = [ID, LOGIN, USER, INDEX, CREATED, ENDING];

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
            data: data.collect(),
            has_snapshot: true,
        }
    }

    /// None for a hash that is missing. One that has not been migrated has the data too.
    pub fn read(handle: &Handle, mut fields: Fields) -> Option<Self> {
        let mut text = |field| String::from_utf8(fields.remove(field)?).ok().filter(|t| !t.is_empty());
        Some(Self {
            handle: handle.clone(),
            id: SessionId::parse(&text(ID)?)?,
            user: text(USER),
            index_name: text(INDEX),
            created: text(CREATED)?.parse().ok()?,
            authenticated_at: text(LOGIN).and_then(|at| at.parse().ok()),
            ending: text(ENDING).and_then(|name| Reason::parse(&name)),
            data: fields,
            has_snapshot: false,
        })
    }

    /// The values of [`Self::HEAD`]. Empty stands for none.
    pub(super) fn head(&self) -> [(&'static str, String); 6] {
        [
            (ID, self.id.reveal().to_owned()),
            (LOGIN, self.authenticated_at.map(|at| at.to_string()).unwrap_or_default()),
            (USER, self.user.clone().unwrap_or_default()),
            (INDEX, self.index_name.clone().unwrap_or_default()),
            (CREATED, self.created.to_string()),
            (ENDING, String::new()),
        ]
    }

    /// An event's id is the same whoever writes it, and a session's ids sort as its events occur.
    pub(super) fn event(&self, kind: &str, reason: Option<Reason>, at: Millis, encoding: Encoding) -> (String, String) {
        let handle = self.handle.as_str();
        let id = match (kind, reason) {
            (_, Some(_)) => format!("{handle}-over"),
            ("login", _) => format!("{handle}-login-{at}"),
            _ => format!("{handle}-{kind}"),
        };
        let event = json!({
            "id": id,
            "type": kind,
            "reason": reason.map(Reason::name),
            "handle": handle,
            "user": self.user,
            "at": at,
        });
        (id, attribute::describe(&event, &self.data, &self.id, encoding))
    }
}
