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
use crate::layout::ledger::outbox::{Fate, Letter};
use crate::log;
use crate::runtime::within;
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};

/// How many letters are held at a time, and how many bytes. More are leased when a quarter has gone.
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

/// The key in `webhook_secret`.
pub fn key(secret: &str) -> Result<Vec<u8>, config::Error> {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).ok();
    key.filter(|key| key.len() >= 16)
        .ok_or_else(|| config::variable("webhook_secret", "whsec_ and the Base64 of 16 or more random bytes"))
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
            let (letters, has_more) = store.lease_letters(room, now + 2 * BUDGET + events.webhook_timeout).await?;
            next_look = if has_more { 0 } else { now + LOOK_EVERY };
            let first = letters.into_iter().filter_map(|letter| held.add(letter, now));
            under_way.extend(first.map(|leased| attempt(store, url, leased, end)));
        }
        let mut done = match within::<H, _>(LOOK_EVERY, under_way.next()).await {
            Some(None) => return Ok(tally),
            done => done.flatten(),
        };
        let mut plans = Vec::new();
        while let Some((letter, result)) = done {
            match result {
                Some(Ok(())) => (tally.delivered, failures) = (tally.delivered + 1, 0),
                Some(Err(_)) => (tally.failed, failures) = (tally.failed + 1, failures + 1),
                None => {}
            }
            plans.push(store.planner().release(&letter, fate(&letter, result, &events.webhook_retries)));
            under_way.extend(held.remove(&letter).map(|leased| attempt(store, url, leased, end)));
            done = under_way.next().now_or_never().flatten();
        }
        store.commit_each(plans).await?;
    }
}

/// A letter, and when it was leased.
type Leased = (Letter, Millis);

/// The letters that are held. A session's go one after the other, so that a healthy receiver sees them in order.
#[derive(Default)]
struct Queues {
    /// For each session with a letter under way, those that wait behind it.
    waiting: HashMap<String, VecDeque<Leased>>,
    count: usize,
    bytes: usize,
}

impl Queues {
    /// Gives the letter back if it can go at once.
    fn add(&mut self, letter: Letter, now: Millis) -> Option<Leased> {
        (self.count, self.bytes) = (self.count + 1, self.bytes + letter.event.len());
        if let Some(queue) = self.waiting.get_mut(letter.handle()) {
            queue.push_back((letter, now));
            return None;
        }
        self.waiting.insert(letter.handle().to_owned(), VecDeque::new());
        Some((letter, now))
    }

    /// Forgets a letter that was under way, and gives the one that waited for it.
    fn remove(&mut self, letter: &Letter) -> Option<Leased> {
        (self.count, self.bytes) = (self.count - 1, self.bytes - letter.event.len());
        let next = self.waiting.get_mut(letter.handle())?.pop_front();
        if next.is_none() {
            self.waiting.remove(letter.handle());
        }
        next
    }
}

/// The result is None for a letter that has waited so long that its lease might run out.
async fn attempt<H: Host>(
    store: &Store<H>,
    url: &Url,
    (letter, leased): Leased,
    end: Millis,
) -> (Letter, Option<Result<(), String>>) {
    let is_late = time::now() >= end.min(leased + BUDGET).max(leased + SECOND);
    let result = if is_late { None } else { Some(send(store, url, &letter).await) };
    (letter, result)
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
    match H::fetch(request.map_err(|error| error.to_string())?, store.config.events.webhook_timeout, None)
        .await
        .map(|answer| answer.status().as_u16())
    {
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
            Fate::Retry(*wait, cause)
        }
        (Some(Err(cause)), None) => {
            log::error("webhook-given-up", format_args!("event {id}: {cause}"));
            Fate::GivenUp(cause)
        }
    }
}
