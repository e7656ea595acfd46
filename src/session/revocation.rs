//! Which sessions an order to log out reaches, when the work is done after the order was given.

use super::{Handle, Session};
use crate::time::Millis;

/// Work on sessions that can take longer than one request.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// An operator logs everyone out.
    Everyone,
    /// An operator logs one user out.
    User(String),
    /// A user ends their sessions other than this one.
    Others(String, Handle),
    /// A provider logs out those of a user's sessions that have this mark.
    Marked(String, String),
    /// A user has more sessions than `max_per_user`.
    Evict(String),
}

impl Order {
    /// As it is stored.
    pub fn text(&self) -> String {
        match self {
            Self::Everyone => "everyone:".to_owned(),
            Self::User(user) => format!("user:{user}"),
            Self::Others(user, spared) => format!("others:{}:{user}", spared.as_str()),
            Self::Marked(user, mark) => format!("marked:{mark}:{user}"),
            Self::Evict(user) => format!("evict:{user}"),
        }
    }

    /// The inverse of [`Self::text`].
    pub fn parse(text: &[u8]) -> Option<Self> {
        Some(match str::from_utf8(text).ok()?.split_once(':')? {
            ("everyone", _) => Self::Everyone,
            ("user", user) => Self::User(user.to_owned()),
            ("others", rest) => Self::Others(rest.split_once(':')?.1.to_owned(), Handle::parse(rest.get(..32)?)?),
            ("marked", rest) => rest.split_once(':').map(|(mark, user)| Self::Marked(user.into(), mark.into()))?,
            ("evict", user) => Self::Evict(user.to_owned()),
            _ => return None,
        })
    }

    /// Whether this order, given at that time, ends a live session. For one user's order, the session
    /// must have been found under that user's name.
    pub fn ends(&self, given: Millis, session: &Session) -> bool {
        let identity = &session.identity;
        let is_meant = match self {
            // The edge can't tell whether a kept cookie, or a context that it can't read, is a login.
            Self::Everyone => identity.may_be_anyone() || session.vault().next().is_some(),
            Self::User(user) => identity.may_be(user),
            Self::Others(user, spared) => identity.may_be(user) && session.handle != *spared,
            Self::Marked(_, mark) => session.marks().contains(mark),
            Self::Evict(_) => false,
        };
        is_meant && session.earliest_login() <= given
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::SessionId;

    #[test]
    fn an_order_comes_back_as_it_was_stored() {
        let (user, handle) = (String::from("a:b:é"), Handle::derive(&SessionId::random(), 1, None, false));
        for order in [
            Order::Everyone,
            Order::User(user.clone()),
            Order::Others(user.clone(), handle),
            Order::Marked(user.clone(), "0f".into()),
            Order::Evict(user),
        ] {
            assert_eq!(Order::parse(order.text().as_bytes()), Some(order));
        }
    }
}
