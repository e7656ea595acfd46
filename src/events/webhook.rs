//! Delivers events at least once, signed as Standard Webhooks.
//!
//! Each event is leased, tried and rescheduled on its own, so one that is refused holds up no
//! other. One that is given up on goes to a stream where the operator can see it.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use hmac::{Hmac, Mac};
use http::Method;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::config::{self, Url};
use crate::host::Host;
use crate::layout::keys::name;
use crate::layout::plan::{Command, Condition, Phase, Plan};
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};
use crate::{args, log};

const AT_ONCE: usize = 32;
/// With the sweep's default budget and one slow answer, this fits a host's limit of 30 s.
const BUDGET: Millis = 5 * SECOND;
const MAX_FAILED: &str = "10000";

#[derive(Default, Serialize)]
pub struct Delivered {
    pub delivered: usize,
    pub failed: usize,
}

struct Letter {
    id: String,
    event: Vec<u8>,
    /// Before this one.
    attempts: usize,
}

/// The key in `webhook_secret`.
pub fn key(secret: &str) -> Result<Vec<u8>, config::Error> {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok();
    key.filter(|key| key.len() >= 16)
        .ok_or_else(|| config::variable("webhook_secret", "whsec_ and the Base64 of 16 or more random bytes"))
}

pub async fn deliver<H: Host>(store: &Store<H>) -> Result<Delivered, Error> {
    let mut tally = Delivered::default();
    let Some(url) = &store.config.events.webhook else {
        return Ok(tally);
    };
    let started = time::now();
    while time::now() < started + BUDGET {
        let letters = lease(store, started).await?;
        // A session's events go one after the other, so that a healthy receiver sees them in order.
        let mut sessions = std::collections::BTreeMap::<_, Vec<_>>::new();
        for letter in &letters {
            sessions.entry(letter.id.split('-').next()).or_default().push(letter);
        }
        let threads = sessions.values().map(async |letters| {
            let mut results = Vec::new();
            for letter in letters {
                let is_late = time::now() >= started + BUDGET && !results.is_empty();
                results.push((*letter, if is_late { None } else { Some(send(store, url, letter).await) }));
            }
            results
        });
        let (before, mut plans) = (tally.delivered, Vec::new());
        for (letter, result) in join_all(threads).await.into_iter().flatten() {
            tally.delivered += usize::from(matches!(result, Some(Ok(()))));
            tally.failed += usize::from(matches!(result, Some(Err(_))));
            plans.push(conclude(store, letter, result));
        }
        store.commit_each(plans).await?;
        if tally.delivered == before {
            break;
        }
    }
    Ok(tally)
}

/// A lease that runs out, as when its holder dies, makes the event due again.
async fn lease<H: Host>(store: &Store<H>, until: Millis) -> Result<Vec<Letter>, Error> {
    let (outbox, letters) = (store.keys.ledger(name::OUTBOX), store.keys.ledger(name::LETTERS));
    let range = args!["-inf", until.to_string(), "WITHSCORES", "LIMIT", "0", AT_ONCE.to_string()];
    let due = store.command("ZRANGEBYSCORE", &outbox, range).await?;
    let due: Vec<_> = due.as_chunks().0.iter().map(|[id, score]| (id.text(), score.text())).collect();
    let expiry = time::now() + 2 * BUDGET + store.config.events.webhook_timeout;
    let claims = due.iter().map(|(id, score)| {
        let mut plan = Plan::new(outbox.clone());
        plan.guard.push(Condition::Score((*id).to_owned(), (*score).to_owned()).on(&outbox));
        plan.add(Phase::Guarded, vec![Command::new("ZADD", &outbox, args![expiry.to_string(), id])]);
        plan
    });
    let outcomes = store.commit_each(claims.collect()).await?;
    let ids = due.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_done());
    let ids: Vec<_> = ids.map(|((id, _), _)| *id).collect();
    let reads: Vec<_> = ids.iter().map(|id| Command::new("HMGET", &letters, args![id, counter(id)])).collect();
    let read = |(id, reply): (&&str, Vec<crate::redis::Value>)| Letter {
        id: (*id).to_owned(),
        event: reply.first().map(|event| event.text().into()).unwrap_or_default(),
        attempts: reply.get(1).and_then(|count| count.text().parse().ok()).unwrap_or(0),
    };
    Ok(ids.iter().zip(store.read(&reads).await?).map(read).collect())
}

fn counter(id: &str) -> String {
    format!("{id}:attempts")
}

async fn send<H: Host>(store: &Store<H>, url: &Url, letter: &Letter) -> Result<(), String> {
    let key = key(&store.config.variables.webhook_secret).map_err(|error| error.0)?;
    let timestamp = (time::now() / SECOND).to_string();
    let mut mac = Hmac::<Sha256>::new_from_slice(&key).map_err(|error| error.to_string())?;
    mac.update(format!("{}.{timestamp}.", letter.id).as_bytes());
    mac.update(&letter.event);
    let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());

    let request = url
        .request(Method::POST)
        .header("content-type", "application/json")
        .header("webhook-id", &letter.id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", format!("v1,{signature}"))
        .body(letter.event.clone());
    match H::fetch(request.map_err(|error| error.to_string())?, store.config.events.webhook_timeout).await {
        Ok(200..300) => Ok(()),
        Ok(status) => Err(format!("the receiver answered {status}")),
        Err(error) => Err(error.to_string()),
    }
}

/// None is a letter that there was no time to try.
fn conclude<H: Host>(store: &Store<H>, letter: &Letter, result: Option<Result<(), String>>) -> Plan {
    let (outbox, letters) = (store.keys.ledger(name::OUTBOX), store.keys.ledger(name::LETTERS));
    let (id, attempts, now) = (&letter.id, letter.attempts + 1, time::now());
    let retry = |wait: Millis| Command::new("ZADD", &outbox, args![(now + wait).to_string(), id]);
    let remove =
        || vec![Command::new("ZREM", &outbox, args![id]), Command::new("HDEL", &letters, args![id, counter(id)])];
    let commands = match (result, store.config.events.webhook_retries.get(letter.attempts)) {
        (None, _) => vec![retry(0)],
        (Some(Ok(())), _) => remove(),
        (Some(Err(cause)), Some(wait)) => {
            log::warn("webhook-failed", format_args!("event {id}, attempt {attempts}: {cause}"));
            vec![retry(*wait), Command::new("HSET", &letters, args![counter(id), attempts.to_string()])]
        }
        (Some(Err(cause)), None) => {
            log::error("webhook-given-up", format_args!("event {id}: {cause}"));
            let event: Value = serde_json::from_slice(&letter.event).unwrap_or_default();
            let failure = json!({"at": now, "attempts": attempts, "error": cause, "event": event});
            let entry = args!["MAXLEN", "~", MAX_FAILED, "*", "failure", failure.to_string()];
            let keep = Command::new("XADD", &store.keys.ledger(name::FAILED), entry);
            [keep].into_iter().chain(remove()).collect()
        }
    };
    let mut plan = Plan::new(outbox.clone());
    let is_waiting = Condition::Fields(vec![(id.clone(), letter.event.clone())]).on(&letters);
    plan.add(Phase::Ledger, commands).when(is_waiting);
    plan
}
