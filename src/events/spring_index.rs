//! Sweeps Spring's own expiry index, which also lists sessions that the edge has never seen.
//!
//! A live session is never ended on an index's word, and a missing hash ends nothing here: Spring
//! leaves a session's old id in the index when it changes it.

use super::reconcile::{Batch, IfGone};
use super::sweep::{Pass, Walk};
use crate::config::ExpiryIndex;
use crate::host::Host;
use crate::layout::ledger::queries::{Milestone, Schedule};
use crate::session::{SessionId, encoding};
use crate::store::Error;
use crate::time::{DAY, HOUR, MINUTE, Millis};

/// Spring's logout files a session under the minute of its last access, which has passed.
const LOOK_BACK: Millis = 5 * MINUTE;

pub(super) async fn walk<H: Host>(pass: &mut Pass<'_, H>) -> Result<(), Error> {
    match pass.store.config.store.layout.expiry_index() {
        None => Ok(()),
        Some(ExpiryIndex::Buckets) => walk_buckets(pass).await,
        Some(ExpiryIndex::Sorted) => {
            let mut walk = Walk::new(Schedule::Springs, pass.started);
            while let Some(members) = pass.next(&mut walk).await? {
                tidy(pass, members.iter().map(|(member, _)| member), "").await?;
            }
            Ok(())
        }
    }
}

async fn walk_buckets<H: Host>(pass: &mut Pass<'_, H>) -> Result<(), Error> {
    let (store, now) = (pass.store, pass.started);
    let reached = store.milestone(Milestone::BucketsWalked).await?.unwrap_or(now - HOUR);
    let minutes = (reached.clamp(now - DAY, now) - LOOK_BACK) / MINUTE..=now / MINUTE;
    for minute in store.minutes_with_buckets(minutes.map(|minute| minute * MINUTE).collect()).await? {
        loop {
            let members = store.bucket_members(minute, store.config.events.sweep_batch).await?;
            if members.is_empty() {
                break;
            }
            if !pass.has_time() {
                return Ok(());
            }
            tidy(pass, members.iter(), "expires:").await?;
            store.leave_bucket(minute, members).await?;
        }
    }
    store.set_milestone(Milestone::BucketsWalked, now).await
}

async fn tidy<H: Host>(
    pass: &mut Pass<'_, H>,
    members: impl Iterator<Item = &Vec<u8>>,
    prefix: &str,
) -> Result<(), Error> {
    let store = pass.store;
    let texts = members.filter_map(|member| encoding::read_string(member));
    let ids: Vec<_> = texts.filter_map(|text| SessionId::parse(text.strip_prefix(prefix)?)).collect();
    let (mut batch, mut ours) = (Batch::default(), Vec::new());
    for (id, hash) in ids.iter().zip(store.hashes(&ids).await?) {
        let (planner, Ok(hash)) = (store.planner(), hash) else {
            continue;
        };
        match hash.as_ref().map(|s| (s, s.ending(planner.now, &store.config.session))) {
            Some((session, None)) => batch.add(planner.relist(session)),
            Some((session, Some(reason))) if !session.is_adopted => {
                batch.add_ending(id, planner.end(session, reason), false);
            }
            dead => {
                let name = dead.and_then(|(session, _)| session.identity.index_name.as_deref());
                batch.add_ending(id, planner.delist(id, name), false);
                ours.extend(dead.map(|(session, _)| session.handle.clone()));
            }
        }
    }
    for entry in store.entries_with_data(&ours).await? {
        if matches!(entry.hash, Ok(Some(_))) {
            batch.reconcile(store, entry, IfGone::Deleted, false);
        }
    }
    pass.swept.ended += batch.run(store).await?;
    Ok(())
}
