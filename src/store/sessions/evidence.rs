//! What Spring's sessions show of its settings.
//!
//! The edge writes the keys of its own layout for every session that it meets, so afterwards they
//! prove nothing. It therefore looks before it adopts a session, and keeps what it saw in the hash.

use super::Sessions;
use crate::config::{ENCODINGS, Layout};
use crate::layout::keys::Keys;
use crate::layout::ledger::queries::Milestone;
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::session::{Session, SessionId, attribute};
use crate::store::Error;
use crate::{args, log, time};

impl<H: Driver> Sessions<'_, H> {
    /// Keeps in a session that is about to be adopted what its keys show, and logs where the settings differ.
    pub(super) async fn note_evidence(&self, session: &mut Session, base64: Option<bool>) -> Result<(), Error> {
        let replies = self.read(probes(&self.keys, session)).await?;
        let layouts =
            replies.as_chunks().0.first().map(|replies| layouts(session, replies, base64)).unwrap_or_default();
        let names: Vec<_> = layouts.iter().map(|layout| layout.name()).collect();
        session.put_text(attribute::LAYOUTS, &names.join(" "));

        let store = &self.config.store;
        if store.layout.is_indexed() && !layouts.iter().any(|layout| layout.is_indexed()) {
            self.commit(self.planner().set_milestone(Milestone::Unindexed, time::now())).await?;
        }
        let encoding = ENCODINGS.iter().find(|(_, other)| *other == session.encoding() && *other != store.encoding);
        let mut differences: Vec<_> =
            encoding.map(|(name, _)| format!("store.encoding = \"{name}\"")).into_iter().collect();
        if !layouts.contains(&store.layout) {
            differences.insert(0, format!("store.layout = \"{}\"", names.join("\" or \"")));
        }
        let differences = differences.join(" and ");
        if !differences.is_empty() && self.memos().is_first_to_say(&differences).await {
            log::warn(
                "spring-differs",
                format_args!("Spring wrote a session that needs {differences}; the doctor says more"),
            );
        }
        Ok(())
    }

    /// Logs that an origin has given out an id whose session is not where the edge looks.
    pub async fn report_missing(&self, id: &SessionId) -> Result<(), Error> {
        if self.hash(id).await?.is_some() || !self.memos().is_first_to_say("store.namespace").await {
            return Ok(());
        }
        let pattern = format!("*:sessions:{}", id.reveal().replace(['*', '?', '['], "?"));
        let cause = match self.servers().scan(&pattern).await.unwrap_or_default().into_keys().next() {
            Some(namespace) => format!("Spring wrote a session that needs store.namespace = {namespace:?}; the doctor says more"),
            None => "an origin set the session cookie, and Redis has no such session: compare store.namespace and redis_url with the app's".into(),
        };
        log::warn("spring-differs", cause);
        Ok(())
    }
}

/// Looks for the keys that tell the layouts apart.
pub fn probes(keys: &Keys, session: &Session) -> [Command; 3] {
    [
        Command::new("EXISTS", &keys.expires(&session.id), args![]),
        Command::new("ZSCORE", &keys.sorted(), vec![session.encoding().string(session.id.reveal())]),
        Command::new("EXISTS", &keys.indexes_of(&session.id), args![]),
    ]
}

/// The layouts that fit what [`probes`] found. Servlet apps put the id in a cookie as `base64`, and WebFlux apps don't.
pub fn layouts(session: &Session, replies: &[Vec<Value>; 3], base64: Option<bool>) -> Vec<Layout> {
    use Layout::*;
    let found = replies.each_ref().map(|reply| !matches!(reply[..], [Value::Nil | Value::Int(0)]));
    let by_keys: &[Layout] = match found {
        [_, _, true] => &[ReactiveIndexed],
        [_, true, _] => &[IndexedSorted, ReactiveIndexed],
        // No index by expiry need list a session that never expires.
        [true, ..] if session.interval < 0 => &[Indexed, IndexedSorted, ReactiveIndexed],
        [false, ..] if session.interval < 0 => &[Plain, Reactive, ReactiveIndexed],
        [true, ..] => &[Indexed],
        [false, ..] => &[Plain, Reactive],
    };
    let fits_cookie = |layout: &Layout| base64.is_none_or(|base64| base64 != layout.is_reactive());
    let by_cookie: Vec<_> = by_keys.iter().copied().filter(fits_cookie).collect();
    if by_cookie.is_empty() { by_keys.to_vec() } else { by_cookie }
}
