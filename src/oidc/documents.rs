//! Caches a provider's discovery document and its keys in Redis.
//!
//! - Strangers can cause a fetch. So all requests on all replicas share one, and after a failure none is made for a while.
//! - With an `encryption_key` a document is encrypted, so that whoever can write to Redis can't name another token
//!   endpoint or another key.

use std::rc::Rc;

use futures::channel::oneshot;
use serde_json::Value;

use super::call::{self, TIMEOUT, unavailable};
use super::issuer::discovery_url;
use super::secrets::Keyring;
use crate::host::Host;
use crate::problem::Problem;
use crate::store::{Memo, Store};
use crate::time::{self, DAY, HOUR, Millis, SECOND};
use crate::trace;

/// How long a document is still used while its provider gives no newer one.
pub const LONGEST_USE: Millis = DAY;
/// The least time between two fetches of a document that strangers can cause.
const INTERVAL: Millis = 5 * SECOND;
/// The pause between two looks of a request that waits for another's fetch grows within these bounds.
const LOOK_EVERY: (Millis, Millis) = (25, 400);
/// Comes before the cause, in place of the lock's own text.
const FAILED: &str = "failed: ";

/// How new a document must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    /// An hour old, or older if a newer one can't be had at once.
    Usual,
    /// A few seconds old.
    Recent,
    /// Fetched for this request. No stranger may ask for that.
    New,
}

/// A JSON object from a provider.
pub struct Document {
    pub fetched_at: Millis,
    pub body: Value,
}

/// Which document, and where it is.
#[derive(Clone)]
pub struct Source {
    /// Names its cache and its lock.
    name: String,
    url: String,
}

impl Source {
    /// The discovery document of the issuer that the settings name.
    pub fn discovery(issuer: &str) -> Self {
        let url = discovery_url(issuer);
        Self { name: url.clone(), url }
    }

    /// That issuer's keys. They are cached by the issuer, so that they can be read before their address is known.
    pub fn keys(issuer: &str, url: &str) -> Self {
        Self { name: format!("keys {issuer}"), url: url.to_owned() }
    }

    fn cache(&self) -> Memo<'_> {
        Memo { kind: "provider", name: &self.name }
    }

    fn lock_name(&self) -> String {
        format!("fetch {}", self.name)
    }
}

/// What the cache held of a document.
pub struct Cached(Option<String>);

/// Reads the cache alone. The source's address plays no part in that.
pub async fn cached<H: Host>(store: &Store<H>, source: &Source) -> Result<Cached, Problem> {
    Ok(Cached(store.memos().get(source.cache()).await?))
}

/// The document. `ahead` is its cache, if the caller has just read that.
pub async fn get<H: Host>(
    store: &Rc<Store<H>>,
    source: &Source,
    age: Age,
    ahead: Option<Cached>,
) -> Result<Document, Problem> {
    let max_age = match age {
        Age::Usual => HOUR,
        Age::Recent => INTERVAL,
        Age::New => return fetch(store, source).await,
    };
    let stale = match read(store, source, ahead).await? {
        Some(cached) if time::now() < cached.fetched_at.saturating_add(max_age) => return Ok(cached),
        stale => stale,
    };
    let seen = stale.as_ref().map(|stale| stale.fetched_at);
    match stale {
        Some(stale) if age == Age::Usual => match store.memos().lock(lock(&source.lock_name()), INTERVAL).await {
            Ok(true) => Ok(fetch_for_all(store, source, seen).await.inspect_err(Problem::log).unwrap_or(stale)),
            _ => Ok(stale),
        },
        _ => Box::pin(await_newer(store, source, seen)).await,
    }
}

fn lock(name: &str) -> Memo<'_> {
    Memo { kind: "provider", name }
}

/// Fetches the document, or waits for the request that does. `seen` is the time of one that is too old.
async fn await_newer<H: Host>(
    store: &Rc<Store<H>>,
    source: &Source,
    seen: Option<Millis>,
) -> Result<Document, Problem> {
    let name = source.lock_name();
    let give_up = time::now() + TIMEOUT;
    let mut pause = LOOK_EVERY.0;
    while time::now() < give_up {
        match store.memos().get(lock(&name)).await? {
            Some(text) => text.strip_prefix(FAILED).map_or(Ok(()), |cause| Err(unavailable(cause)))?,
            None if store.memos().lock(lock(&name), INTERVAL).await? => {
                return fetch_for_all(store, source, seen).await;
            }
            None => {}
        }
        H::sleep(pause).await;
        pause = LOOK_EVERY.1.min(2 * pause);
        if let Some(document) = read_newer(store, source, seen).await? {
            return Ok(document);
        }
    }
    Err(unavailable("the provider does not answer in time"))
}

/// For the lock's holder. The fetch is a task of its own, since others wait for it even if this client leaves.
async fn fetch_for_all<H: Host>(
    store: &Rc<Store<H>>,
    source: &Source,
    seen: Option<Millis>,
) -> Result<Document, Problem> {
    let (sender, outcome) = oneshot::channel();
    let store = Rc::clone(store);
    let source = source.clone();
    H::spawn(trace::beside(async move {
        let outcome = match read_newer(&store, &source, seen).await {
            Ok(None) => fetch(&store, &source).await,
            Ok(Some(document)) => Ok(document),
            Err(problem) => Err(problem),
        };
        let name = source.lock_name();
        let released = match &outcome {
            Ok(_) => store.memos().remove(lock(&name)).await,
            Err(problem) => store.memos().set(lock(&name), &format!("{FAILED}{problem}"), INTERVAL).await,
        };
        released.unwrap_or_else(|error| error.log());
        let _ = sender.send(outcome);
    }));
    outcome.await.unwrap_or_else(|_| Err(unavailable("the call to the provider was given up")))
}

async fn fetch<H: Host>(store: &Store<H>, source: &Source) -> Result<Document, Problem> {
    let body = call::get::<H>(&source.url).await?.into_body();
    let fetched_at = time::now();
    let text = match Keyring::of(&store.config.variables) {
        Ok(keyring) => keyring.seal(&source.url, &(fetched_at, &body)),
        Err(_) => serde_json::to_string(&(fetched_at, &body)).unwrap_or_default(),
    };
    store.memos().set(source.cache(), &text, LONGEST_USE).await?;
    Ok(Document { fetched_at, body })
}

async fn read<H: Host>(store: &Store<H>, source: &Source, ahead: Option<Cached>) -> Result<Option<Document>, Problem> {
    let open = |text: String| match Keyring::of(&store.config.variables) {
        Ok(keyring) => keyring.open(&source.url, &text),
        Err(_) => serde_json::from_str(&text).ok(),
    };
    let Cached(text) = match ahead {
        Some(ahead) => ahead,
        None => cached(store, source).await?,
    };
    Ok(text.and_then(open).map(|(fetched_at, body)| Document { fetched_at, body }))
}

/// Any other than the one that was seen is newer, whatever the clock of the replica that fetched it says.
async fn read_newer<H: Host>(
    store: &Store<H>,
    source: &Source,
    seen: Option<Millis>,
) -> Result<Option<Document>, Problem> {
    Ok(read(store, source, None).await?.filter(|document| Some(document.fetched_at) != seen))
}
