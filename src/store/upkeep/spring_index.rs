//! Sweeps Spring's own expiry index, which also lists sessions that the edge has never seen.
//!
//! A live session is never ended on an index's word, and a missing hash ends nothing here: Spring
//! leaves a session's old id in the index when it changes it.

use super::sweep::{Sweep, Walk};
use super::{Batch, IfGone};
use crate::args;
use crate::config::ExpiryIndex;
use crate::layout::ledger::queries::{Milestone, Schedule};
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::session::{SessionId, encoding};
use crate::store::Error;
use crate::time::{DAY, HOUR, MINUTE, Millis};

/// Spring's logout files a session under the minute of its last access, which has passed.
const LOOK_BACK: Millis = 5 * MINUTE;

pub(super) async fn walk<H: Driver>(sweep: &mut Sweep<'_, H>) -> Result<(), Error> {
    match sweep.store.config.store.layout.expiry_index() {
        None => Ok(()),
        Some(ExpiryIndex::Buckets) => walk_buckets(sweep).await,
        Some(ExpiryIndex::Sorted) => {
            let mut walk = Walk::new(Schedule::SpringExpirations, sweep.started);
            while let Some(members) = sweep.next(&mut walk).await? {
                tidy(sweep, members.iter().map(|(member, _)| member), "").await?;
            }
            Ok(())
        }
    }
}

async fn walk_buckets<H: Driver>(sweep: &mut Sweep<'_, H>) -> Result<(), Error> {
    let store = sweep.store;
    let now = sweep.started;
    let reached = store.milestone(Milestone::BucketsWalked).await?.unwrap_or(now - HOUR);
    let minutes = (reached.clamp(now - DAY, now) - LOOK_BACK) / MINUTE..=now / MINUTE;
    let buckets: Vec<_> = minutes.map(|minute| store.keys.bucket(minute * MINUTE)).collect();
    let exist = store.read(buckets.iter().map(|bucket| Command::new("EXISTS", bucket, args![]))).await?;
    for (bucket, _) in buckets.iter().zip(exist).filter(|(_, reply)| *reply == [Value::Int(1)]) {
        loop {
            let sample = Command::new("SRANDMEMBER", bucket, args![store.config.events.sweep_batch.to_string()]);
            let members: Vec<_> = store.send(sample).await?.into_iter().map(Value::into_bytes).collect();
            if members.is_empty() {
                break;
            }
            if !sweep.has_time() {
                return Ok(());
            }
            tidy(sweep, members.iter(), "expires:").await?;
            store.send(Command::new("SREM", bucket, members)).await?;
        }
    }
    Ok(store.commit(store.planner().set_milestone(Milestone::BucketsWalked, now)).await.map(drop)?)
}

async fn tidy<H: Driver>(
    sweep: &mut Sweep<'_, H>,
    members: impl Iterator<Item = &Vec<u8>>,
    prefix: &str,
) -> Result<(), Error> {
    let store = sweep.store;
    let texts = members.filter_map(|member| encoding::read_string(member));
    let ids: Vec<_> = texts.filter_map(|text| SessionId::parse(text.strip_prefix(prefix)?)).collect();
    let mut batch = Batch::new(store);
    let mut ours = Vec::new();
    for (id, hash) in ids.iter().zip(store.hashes(&ids).await?) {
        let Ok(hash) = hash else {
            continue;
        };
        let planner = store.planner();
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
            batch.reconcile(entry, IfGone::Deleted, false);
        }
    }
    sweep.progress.ended += batch.run().await?;
    Ok(())
}
