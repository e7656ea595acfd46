//! What the vault keeps beside a session: the state that an old id still sees, and late changes.
//!
//! [`crate::session::vault`] has the rules.

use serde::{Deserialize, Serialize};

use super::{Sessions, Visit};
use crate::layout::operation::Command;
use crate::redis::Driver;
use crate::session::vault::{CookieChange, STRAGGLERS_FOR};
use crate::session::{Handle, Session, SessionId};
use crate::store::Error;
use crate::store::executor::{fields, whole_hash};
use crate::{args, time};

/// A change to a kept cookie that came with an id which had just been replaced. The browser gets its
/// `voucher`. Whoever planted the old id may get one too, but can't show it with the new id.
pub struct LateChange {
    pub voucher: String,
    pub change: CookieChange,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    handle: String,
    change: CookieChange,
}

impl<H: Driver> Sessions<'_, H> {
    /// For an id that a kept cookie has changed: the session as it was, if it still lives under the
    /// same login. It tells the id's holder nothing that they could not see before.
    ///
    /// If the new id has never been shown, the answer that carried it was lost, or is very slow. With a
    /// `visit` that may start a session, the old state then goes on as a session of its own. That keeps the
    /// old id, so that no cookie overwrites the new one. The handle is that of the original in either case.
    pub async fn load_copy(&self, id: &SessionId, visit: Option<&Visit>) -> Result<Option<(Handle, Session)>, Error> {
        let reply = self.read_one(whole_hash(&self.keys.copy(id))).await?;
        let Ok(Some(mut copy)) = self.parse(id, fields(reply)) else {
            return Ok(None);
        };
        let same_login = |s: &Session| s.has_same_user(&copy) && s.authenticated_at() == copy.authenticated_at();
        let Some(successor) = self.find(&copy.handle).await?.filter(same_login) else {
            return Ok(None);
        };
        copy.drop_cookies(|kept| successor.bytes(&kept.field()).is_none());
        copy.take_login_from(&successor);
        copy.is_copy = true;

        let was_lost = successor.previous_id().is_some_and(|(old, at)| old == *id && at + STRAGGLERS_FOR < time::now());
        if was_lost && let Some(visit) = visit {
            // A fork has a new handle, so a search that is under way could miss it.
            if self.revocations().is_being_searched_for(&successor).await? {
                return Ok(None);
            }
            match self.store_under_old_id(copy.fork(id.clone()), visit, Some(&successor)).await {
                Ok(Some(fork)) => return Ok(Some((successor.handle, fork))),
                Err(error) if !error.is_refused_write() => return Err(error),
                _ => {}
            }
        }
        Ok(Some((successor.handle, copy.stored())))
    }

    /// Stores what was put in `next`, a changed copy of `before`. False if the session has moved on.
    pub async fn store_tidied(&self, before: &Session, next: &mut Session) -> Result<bool, Error> {
        Ok(self.commit(self.planner().change(before, next)).await?.is_done())
    }

    /// Keeps the changes for as long as the session may go unused, and gives each a voucher.
    pub(super) async fn keep_late(&self, session: &Session, late: &[CookieChange]) -> Result<Vec<LateChange>, Error> {
        let left = session.idle_expiry().map(|expiry| (expiry - time::now()).max(STRAGGLERS_FOR));
        let left = left.unwrap_or(self.config.session.remember_timeout).to_string();
        let mut kept = Vec::new();
        for change in late {
            let voucher = uuid::Uuid::new_v4().simple().to_string();
            let stored = Stored { handle: session.handle.as_str().to_owned(), change: change.clone() };
            let text = serde_json::to_string(&stored).unwrap_or_default();
            self.send(Command::new("SET", &self.keys.late_change(&voucher), args![text, "PX", left])).await?;
            kept.push(LateChange { voucher, change: stored.change });
        }
        Ok(kept)
    }

    /// The changes behind those vouchers that were given for the session with this handle.
    pub async fn late_changes(&self, handle: &Handle, vouchers: &[&str]) -> Result<Vec<CookieChange>, Error> {
        let read = |voucher: &&str| Command::new("GET", &self.keys.late_change(voucher), args![]);
        let replies = self.read(vouchers.iter().map(read)).await?;
        let stored = replies.iter().filter_map(|reply| serde_json::from_str::<Stored>(reply.first()?.text()).ok());
        Ok(stored.filter(|stored| stored.handle == handle.as_str()).map(|stored| stored.change).collect())
    }
}
