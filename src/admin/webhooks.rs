//! The deliveries that wait, and the call that sends them again.

use serde_json::{Value, json};

use super::audit::Audit;
use super::page::Page;
use crate::events::webhook;
use crate::host::Host;
use crate::message::Head;
use crate::problem::{Kind, Problem};
use crate::store::Store;
use crate::time::{self, Millis, SECOND};

/// For making deliveries due. Sending them takes a few seconds more.
const RETRY_BUDGET: Millis = 5 * SECOND;

pub async fn pending<H: Host>(store: &Store<H>, request: &Head) -> Result<Value, Problem> {
    let page = Page::of(request, |cursor| place(cursor).is_some())?;
    let (waiting, next) =
        store.outbox().waiting(page.cursor.as_deref().and_then(place).unwrap_or_default(), page.limit).await?;
    Ok(json!({"pending": waiting, "next": next.map(|(shard, skip)| format!("{shard}.{skip}"))}))
}

pub async fn retry<H: Host>(store: &Store<H>, audit: &mut Audit) -> Result<Value, Problem> {
    if store.config.events.webhook.is_none() {
        return Err(Kind::BadRequest.because("events.webhook is not set, so there is nowhere to send to"));
    }
    let (retried, finished) = store.outbox().retry_all(time::now() + RETRY_BUDGET).await?;
    audit.note("retried", retried);
    audit.note("finished", finished);
    Ok(json!({"retried": retried, "finished": finished, "webhooks": webhook::deliver(store).await?}))
}

fn place(cursor: &str) -> Option<(usize, usize)> {
    let (shard, skip) = cursor.split_once('.')?;
    Some((shard.parse::<u8>().ok()?.into(), skip.parse().ok().filter(|skip| *skip < 1 << 30)?))
}
