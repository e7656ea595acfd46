//! Ends sessions in the background: key events from every master, sweeps and webhooks.
//!
//! - The masters are looked up again every few seconds, so subscriptions follow a failover, a new
//!   shard and a restart.
//! - Key events only make an ending prompt. Those that come faster than they can be handled are
//!   dropped, and the sweep ends those sessions.

use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use edge_session::events::{self, KeyEvent};
use edge_session::redis::{Error, Value};
use edge_session::store::Store;
use edge_session::time::Millis;
use edge_session::{args, log, warn_once};
use futures::{StreamExt, stream};
use tokio::sync::mpsc::{self, Sender};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::host::Native;
use crate::redis::{Link, encode};
use crate::tasks::keep_running;

const LOOK_FOR_MASTERS: Duration = Duration::from_secs(2);
/// How long a subscription may be silent before it is tested, and how long Redis has to answer.
const HEARTBEAT: Duration = Duration::from_secs(5);
const EVENTS_WAITING: usize = 10_000;
const EVENTS_AT_ONCE: usize = 32;

type Queue = Sender<(KeyEvent, String)>;

/// Works until it is dropped.
pub async fn run(store: Store<Native>) {
    let store = Rc::new(store);
    let schedule = |store: Rc<Store<Native>>| async move {
        events::run_schedule(&store, Millis::MAX).await;
    };
    tokio::join!(keep_running(|| schedule(Rc::clone(&store))), keep_running(|| handle_key_events(Rc::clone(&store))));
}

async fn handle_key_events(store: Rc<Store<Native>>) {
    let (queue, mut waiting) = mpsc::channel::<(KeyEvent, String)>(EVENTS_WAITING);
    let handle = async |(event, key): (KeyEvent, String)| {
        store.upkeep().on_key_event(event, &key).await.unwrap_or_else(|error| error.log());
    };
    let handling = stream::poll_fn(|context| waiting.poll_recv(context)).for_each_concurrent(EVENTS_AT_ONCE, handle);
    tokio::join!(follow_masters(&store, queue), handling);
}

/// Keeps one listener on each master. While the masters can't be told, the listeners stay as they are.
async fn follow_masters(store: &Rc<Store<Native>>, queue: Queue) {
    let mut listeners = HashMap::<String, AbortOnDropHandle<()>>::new();
    loop {
        if let Ok(masters) = store.servers().masters().await {
            listeners.retain(|node, listener| masters.contains(node) && !listener.is_finished());
            for node in masters {
                listeners.entry(node).or_insert_with_key(|node| {
                    AbortOnDropHandle::new(spawn_local(keep_listening(Rc::clone(store), node.clone(), queue.clone())))
                });
            }
        }
        sleep(LOOK_FOR_MASTERS).await;
    }
}

/// A failure that lasts is logged once.
async fn keep_listening(store: Rc<Store<Native>>, node: String, queue: Queue) {
    let mut last_failure = None;
    loop {
        let failure = match subscribe(&store, &node).await {
            Ok(subscription) => {
                last_failure = None;
                let Err(failure) = listen(&store, subscription, &queue).await;
                failure
            }
            Err(failure) => failure,
        };
        if last_failure.as_ref() != Some(&failure) {
            log::warn("key-events-lost", format_args!("{node}: {failure}; endings wait for the sweep meanwhile"));
        }
        last_failure = Some(failure);
        sleep(Duration::from_secs(1)).await;
    }
}

async fn subscribe(store: &Store<Native>, node: &str) -> Result<Link, Error> {
    let mut link = in_time(Link::open(&store.config.store.url.at(node))).await?;
    join_channels(store, &mut link).await?;
    in_time(link.replies.next()).await??;
    match turn_key_events_on(store, node).await {
        // Hosted services refuse CONFIG. The sweep and the doctor tell of that.
        Ok(()) | Err(Error::Refused(_)) => Ok(link),
        Err(failure) => Err(failure),
    }
}

/// A master that has restarted, or was a replica, would else send none until the next sweep.
async fn turn_key_events_on(store: &Store<Native>, node: &str) -> Result<(), Error> {
    if !store.config.events.configure_redis {
        return Ok(());
    }
    store.servers().turn_on_key_events(node).await
}

async fn join_channels(store: &Store<Native>, link: &mut Link) -> Result<(), Error> {
    let channel = |event| format!("__keyevent@{}__:{event}", store.config.store.url.database);
    in_time(link.commands.send(&encode("SUBSCRIBE", &args![channel("expired"), channel("del")]))).await
}

/// Queues one master's key events until its connection fails.
async fn listen(store: &Store<Native>, mut link: Link, queue: &Queue) -> Result<Infallible, Error> {
    loop {
        let message = match timeout(HEARTBEAT, link.replies.next()).await {
            Ok(message) => message??,
            Err(_) => {
                // Subscribing again changes nothing, and unlike PING it needs no further right in an ACL.
                join_channels(store, &mut link).await?;
                in_time(link.replies.next()).await??
            }
        };
        // The answer to a subscription has a number in the key's place.
        let [_, channel, key @ Value::Bytes(_)] = message.as_slice() else {
            continue;
        };
        let event = if channel.text().ends_with(":del") { KeyEvent::Deleted } else { KeyEvent::Expired };
        if events::may_concern_a_session(key.text()) && queue.try_send((event, key.text().to_owned())).is_err() {
            warn_once!("key-events-dropped", "key events come too fast, so some endings wait for the sweep");
        }
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(HEARTBEAT, work).await.unwrap_or_else(|_| Err(Error::broken("no answer in time")))
}
