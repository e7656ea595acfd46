//! Delivers events at least once, signed as Standard Webhooks.
//!
//! Each event is leased, tried and rescheduled on its own, so one that is refused holds up no
//! other. One that is given up on goes to a stream where the operator can see it.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use hmac::{Hmac, Mac};
use http::Method;
use serde::Serialize;
use sha2::Sha256;

use crate::config::{self, Url};
use crate::host::Host;
use crate::layout::ledger::outbox::{Fate, Letter};
use crate::log;
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};

const AT_ONCE: usize = 32;
/// With the sweep's default budget and one slow answer, this fits a host's limit of 30 s.
const BUDGET: Millis = 5 * SECOND;

/// How the attempts of one round went.
#[derive(Default, Serialize)]
pub struct Delivered {
    pub delivered: usize,
    pub failed: usize,
}

/// The key in `webhook_secret`.
pub fn key(secret: &str) -> Result<Vec<u8>, config::Error> {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok();
    key.filter(|key| key.len() >= 16)
        .ok_or_else(|| config::variable("webhook_secret", "whsec_ and the Base64 of 16 or more random bytes"))
}

/// Tries the deliveries that are due, for a few seconds at most.
pub async fn deliver<H: Host>(store: &Store<H>) -> Result<Delivered, Error> {
    let mut tally = Delivered::default();
    let Some(url) = &store.config.events.webhook else {
        return Ok(tally);
    };
    let started = time::now();
    while time::now() < started + BUDGET {
        let lease_ends = time::now() + 2 * BUDGET + store.config.events.webhook_timeout;
        let letters = store.lease_letters(started, AT_ONCE, lease_ends).await?;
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
            plans.push(store.planner().release(letter, fate(letter, result, &store.config.events.webhook_retries)));
        }
        store.commit_each(plans).await?;
        if tally.delivered == before {
            break;
        }
    }
    Ok(tally)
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
fn fate(letter: &Letter, result: Option<Result<(), String>>, retries: &[Millis]) -> Fate {
    let (id, attempt) = (&letter.id, letter.attempts + 1);
    match (result, retries.get(letter.attempts)) {
        (None, _) => Fate::NotTried,
        (Some(Ok(())), _) => Fate::Delivered,
        (Some(Err(cause)), Some(wait)) => {
            log::warn("webhook-failed", format_args!("event {id}, attempt {attempt}: {cause}"));
            Fate::Retry(*wait)
        }
        (Some(Err(cause)), None) => {
            log::error("webhook-given-up", format_args!("event {id}: {cause}"));
            Fate::GivenUp(cause)
        }
    }
}
