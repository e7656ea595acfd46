//! Delivers events at least once, signed as Standard Webhooks.
//!
//! Each event is leased, tried and rescheduled on its own, so one that is slow or refused holds up
//! no other session's. One that is given up on goes to a stream where the operator can see it.

use std::collections::{HashMap, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use hmac::{Hmac, Mac};
use http::Method;
use serde::Serialize;
use sha2::Sha256;

use crate::config::{self, Url};
use crate::host::Host;
use crate::log;
use crate::runtime::within;
use crate::store::{Delivery, DeliveryResult, Error, Store};
use crate::time::{self, Millis, SECOND};

/// How many deliveries are held at a time, and how many bytes. More are leased when a quarter has gone.
const HELD: usize = 128;
const HELD_BYTES: usize = 16 << 20;
/// After this many failures in a row the receiver counts as down, and the round leases no more.
const GIVE_UP_AFTER: usize = 32;
/// With the sweep's default budget and one slow answer, this fits a host's limit of 30 s.
const BUDGET: Millis = 5 * SECOND;
/// How often the outbox is looked at.
pub(super) const LOOK_EVERY: Millis = SECOND / 2;

/// How the attempts of one round went.
#[derive(Default, Serialize)]
pub struct Delivered {
    pub delivered: usize,
    pub failed: usize,
}

/// The keys in `webhook_secret`. Each signs, so a receiver can change to a new one at any time.
pub fn keys(variable: &str) -> Result<Vec<Vec<u8>>, config::Error> {
    let key = |secret: &str| BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok();
    let keys = config::secrets(variable).map(|secret| key(secret).filter(|key| key.len() >= 16));
    keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()).ok_or_else(|| {
        config::variable("webhook_secret", "whsec_ and the Base64 of 16 or more random bytes, one key a line")
    })
}

/// Tries the deliveries that are due, for a few seconds at most.
pub async fn deliver<H: Host>(store: &Store<H>) -> Result<Delivered, Error> {
    deliver_until(store, time::now() + BUDGET).await
}

/// Works until nothing is due or under way. After `end` it starts no more.
pub(super) async fn deliver_until<H: Host>(store: &Store<H>, end: Millis) -> Result<Delivered, Error> {
    let (mut tally, events) = (Delivered::default(), &store.config.events);
    let Some(url) = &events.webhook else {
        return Ok(tally);
    };
    let (mut held, mut under_way) = (Queues::default(), FuturesUnordered::new());
    let (mut failures, mut next_look) = (0, 0);
    loop {
        let now = time::now();
        let has_room = held.count <= HELD * 3 / 4 && held.bytes <= HELD_BYTES * 3 / 4;
        if has_room && now < end && failures < GIVE_UP_AFTER && (now >= next_look || held.count == 0) {
            let room = (HELD - held.count, HELD_BYTES - held.bytes);
            let (deliveries, has_more) = store.outbox().lease(room, now + 2 * BUDGET + events.webhook_timeout).await?;
            next_look = if has_more { 0 } else { now + LOOK_EVERY };
            let first = deliveries.into_iter().filter_map(|delivery| held.add(delivery, now));
            under_way.extend(first.map(|leased| attempt(store, url, leased, end)));
        }
        let mut done = match within::<H, _>(LOOK_EVERY, under_way.next()).await {
            Some(None) => return Ok(tally),
            done => done.flatten(),
        };
        let mut results = Vec::new();
        while let Some((delivery, result)) = done {
            match result {
                Some(Ok(())) => (tally.delivered, failures) = (tally.delivered + 1, 0),
                Some(Err(_)) => (tally.failed, failures) = (tally.failed + 1, failures + 1),
                None => {}
            }
            under_way.extend(held.remove(&delivery).map(|leased| attempt(store, url, leased, end)));
            let result = conclude(&delivery, result, &events.webhook_retries);
            results.push((delivery, result));
            done = under_way.next().now_or_never().flatten();
        }
        store.outbox().release(results).await?;
    }
}

/// A delivery, and when it was leased.
type Leased = (Delivery, Millis);

/// The deliveries that are held. A session's go one after the other, so that a healthy receiver sees them in order.
#[derive(Default)]
struct Queues {
    /// For each session with a delivery under way, those that wait behind it.
    waiting: HashMap<String, VecDeque<Leased>>,
    count: usize,
    bytes: usize,
}

impl Queues {
    /// Gives the delivery back if it can go at once.
    fn add(&mut self, delivery: Delivery, now: Millis) -> Option<Leased> {
        (self.count, self.bytes) = (self.count + 1, self.bytes + delivery.event.len());
        if let Some(queue) = self.waiting.get_mut(delivery.handle()) {
            queue.push_back((delivery, now));
            return None;
        }
        self.waiting.insert(delivery.handle().to_owned(), VecDeque::new());
        Some((delivery, now))
    }

    /// Forgets a delivery that was under way, and gives the one that waited for it.
    fn remove(&mut self, delivery: &Delivery) -> Option<Leased> {
        (self.count, self.bytes) = (self.count - 1, self.bytes - delivery.event.len());
        let next = self.waiting.get_mut(delivery.handle())?.pop_front();
        if next.is_none() {
            self.waiting.remove(delivery.handle());
        }
        next
    }
}

/// The result is None for a delivery that has waited so long that its lease might run out.
async fn attempt<H: Host>(
    store: &Store<H>,
    url: &Url,
    (delivery, leased): Leased,
    end: Millis,
) -> (Delivery, Option<Result<(), String>>) {
    let is_late = time::now() >= end.min(leased + BUDGET).max(leased + SECOND);
    let result = if is_late { None } else { Some(send(store, url, &delivery).await) };
    (delivery, result)
}

async fn send<H: Host>(store: &Store<H>, url: &Url, delivery: &Delivery) -> Result<(), String> {
    let timestamp = (time::now() / SECOND).to_string();
    let mut signatures = Vec::new();
    for key in keys(&store.config.variables.webhook_secret).map_err(|error| error.0)? {
        let mut mac = Hmac::<Sha256>::new_from_slice(&key).map_err(|error| error.to_string())?;
        mac.update(format!("{}.{timestamp}.", delivery.id).as_bytes());
        mac.update(&delivery.event);
        signatures.push(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())));
    }

    let request = url
        .request(Method::POST)
        .header("content-type", "application/json")
        .header("webhook-id", &delivery.id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signatures.join(" "))
        .body(delivery.event.clone());
    match H::fetch(request.map_err(|error| error.to_string())?, store.config.events.webhook_timeout, None)
        .await
        .map(|answer| answer.status().as_u16())
    {
        Ok(200..300) => Ok(()),
        Ok(status) => Err(format!("the receiver answered {status}")),
        Err(error) => Err(error.to_string()),
    }
}

/// None is a delivery that there was no time to try.
fn conclude(delivery: &Delivery, result: Option<Result<(), String>>, retries: &[Millis]) -> DeliveryResult {
    let (id, attempt) = (&delivery.id, delivery.attempts + 1);
    match (result, retries.get(delivery.attempts)) {
        (None, _) => DeliveryResult::NotTried,
        (Some(Ok(())), _) => DeliveryResult::Delivered,
        (Some(Err(cause)), Some(wait)) => {
            log::warn("webhook-failed", format_args!("event {id}, attempt {attempt}: {cause}"));
            DeliveryResult::Retry(*wait, cause)
        }
        (Some(Err(cause)), None) => {
            log::error("webhook-given-up", format_args!("event {id}: {cause}"));
            DeliveryResult::GivenUp(cause)
        }
    }
}
