//! When a session ends, and when it is extended. Time never moves backwards.

use super::Session;
use super::attribute::{ACCESSED, MARKED_EXPIRED, REQUESTED, TOUCHED};
use crate::config::SessionConfig;
use crate::time::{HOUR, Millis, SECOND};

/// How long after its last HTTP request a socket's messages extend a session. Some libraries send heartbeats as messages.
const MESSAGES_COUNT_FOR: Millis = 8 * HOUR;

/// Why a session ended. docs/events.md says when each applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Logout,
    Revoked,
    Evicted,
    Replaced,
    External,
    Idle,
    Lifetime,
}

impl Reason {
    /// As events spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Logout => "logout",
            Self::Revoked => "revoked",
            Self::Evicted => "evicted",
            Self::Replaced => "replaced",
            Self::External => "external",
            Self::Idle => "idle",
            Self::Lifetime => "lifetime",
        }
    }

    /// The inverse of [`Self::name`].
    pub fn parse(name: &str) -> Option<Self> {
        use Reason::*;
        let all = [Logout, Revoked, Evicted, Replaced, External, Idle, Lifetime];
        all.into_iter().find(|reason| reason.name() == name)
    }

    /// Whether time ended the session, and not someone.
    pub fn is_expiry(self) -> bool {
        matches!(self, Self::Idle | Self::Lifetime)
    }
}

impl Session {
    /// When the session ends if it is not used again, by the idle limit alone.
    pub fn idle_expiry(&self) -> Option<Millis> {
        (self.interval >= 0).then(|| self.accessed + Millis::from(self.interval) * SECOND)
    }

    fn absolute_expiry(&self, config: &SessionConfig) -> Option<Millis> {
        let since = self.authenticated_at().unwrap_or(self.created);
        config.max_lifetime.map(|lifetime| since.saturating_add(lifetime))
    }

    /// The earlier of the idle and the absolute limit.
    pub fn expires(&self, config: &SessionConfig) -> Option<Millis> {
        self.expires_if_accessed(self.accessed, config)
    }

    /// As [`Self::expires`], after a use at that time.
    pub fn expires_if_accessed(&self, at: Millis, config: &SessionConfig) -> Option<Millis> {
        let idle = self.idle_expiry().map(|expiry| expiry + (at - self.accessed).max(0));
        [idle, self.absolute_expiry(config)].into_iter().flatten().min()
    }

    /// Whether someone has ended the session, which makes it dead on any clock.
    pub fn was_ended(&self) -> bool {
        let mark = self.bytes(MARKED_EXPIRED).map(|bytes| self.encoding_of(bytes).decode(bytes));
        self.interval == 0 || mark == Some(Ok(true.into()))
    }

    /// Whether this may be the dead hash that a change of id leaves behind.
    pub fn is_tombstone(&self) -> bool {
        !self.is_adopted && self.interval == 0
    }

    /// Why the session is over, if it is.
    pub fn ending(&self, now: Millis, config: &SessionConfig) -> Option<Reason> {
        if self.was_ended() {
            return Some(Reason::External);
        }
        let expires = self.expires(config).filter(|expires| *expires <= now)?;
        Some(match self.idle_expiry() == Some(expires) {
            true => Reason::Idle,
            false => Reason::Lifetime,
        })
    }

    /// The last access that the ledger knows of. Spring moves `accessed` without telling it.
    pub fn touched(&self) -> Millis {
        let touched = self.text(TOUCHED).and_then(|text| text.parse().ok());
        touched.unwrap_or(0).clamp(0, self.accessed)
    }

    /// Whether a request should extend the session, which not each one does.
    pub fn needs_touch(&self, now: Millis, config: &SessionConfig) -> bool {
        now - self.touched().min(self.last_request()) >= self.touch_interval(config)
    }

    /// Whether a message that the client `sent` on a socket should extend the session now.
    pub fn message_needs_touch(&self, sent: Millis, now: Millis, config: &SessionConfig) -> bool {
        sent > self.accessed
            && sent - self.last_request() <= MESSAGES_COUNT_FOR
            && now - self.touched() >= self.touch_interval(config)
    }

    fn touch_interval(&self, config: &SessionConfig) -> Millis {
        let tenth = self.idle_expiry().map_or(Millis::MAX, |end| (end - self.accessed) / 10);
        config.touch_interval.min(tenth)
    }

    /// The last access that was not a message. A message's touch notes it beside its own time, so any later access,
    /// also one of Spring's, outdates the note.
    fn last_request(&self) -> Millis {
        let noted = self.text(REQUESTED).and_then(|text| {
            let (requested, touched) = text.split_once(' ')?;
            if touched.parse() == Ok(self.accessed) { requested.parse().ok() } else { None }
        });
        noted.unwrap_or(self.accessed).clamp(0, self.accessed)
    }

    /// As [`Self::touch`], for a message on a socket.
    pub fn touch_for_message(&mut self, at: Millis) {
        let requested = self.last_request();
        self.touch(at);
        self.put_text(REQUESTED, &format!("{requested} {}", self.accessed));
    }

    /// Moves the last access up to `at`, without the ledger hearing of it.
    pub fn access(&mut self, at: Millis) {
        if at > self.accessed {
            self.accessed = at;
            self.put(ACCESSED, Some(self.encoding().long(at)));
        }
    }

    /// As [`Self::access`], for an access that the ledger is told of.
    pub fn touch(&mut self, at: Millis) {
        self.access(at);
        self.put_text(TOUCHED, &self.accessed.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Variables};
    use crate::session::SessionId;

    #[test]
    fn messages_extend_a_session_for_eight_hours_after_its_last_request() {
        let config = Config::parse(Variables::default()).expect("valid settings");
        let mut session = Session::new(SessionId::random(), 0, &config);
        let counts = |session: &Session, at| session.message_needs_touch(at, at, &config.session);
        for at in (1..=8).map(|hours| hours * HOUR) {
            assert!(counts(&session, at), "{at}");
            session.touch_for_message(at);
            assert!(!counts(&session, at + 1) && session.needs_touch(at + 1, &config.session));
            // The sweep does this, and it is no request.
            session.touch(session.accessed);
        }
        assert!(!counts(&session, 9 * HOUR));
        session.access(8 * HOUR + 1);
        assert!(counts(&session, 9 * HOUR));
    }

    #[test]
    fn the_earlier_limit_ends_a_session() {
        let config = Config::parse(Variables { config: "session.max_lifetime = 100".into(), ..Variables::default() });
        let config = config.expect("valid settings");
        // The idle limit, the last use and the time now, in seconds after the session was made.
        let cases = [
            (10, 0, 9, None),
            (10, 0, 10, Some(Reason::Idle)),
            (10, 95, 99, None),
            (10, 95, 100, Some(Reason::Lifetime)),
            (10, 0, 500, Some(Reason::Idle)),
            (-1, 0, 99, None),
            (-1, 0, 100, Some(Reason::Lifetime)),
            (0, 50, 0, Some(Reason::External)),
        ];
        for (limit, used, now, expected) in cases {
            let mut session = Session::new(SessionId::random(), 0, &config);
            session.set_idle_limit(limit * SECOND);
            session.touch(used * SECOND);
            assert_eq!(session.ending(now * SECOND, &config.session), expected, "{limit} {used} {now}");
        }
    }
}
