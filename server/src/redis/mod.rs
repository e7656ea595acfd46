//! Bare connections to Redis, on which calls overlap. The core does the timing out, the reconnecting, and all that
//! concerns Cluster and Sentinel.
//!
//! The server speaks the protocol itself, since a general client took a quarter of the instructions of a read.

mod link;
mod protocol;

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

use edge_session::redis::{Answer, Driver, Error};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

pub use self::link::Link;
pub use self::protocol::encode;
use crate::host::Native;
use crate::large_sessions;

/// Commands that may wait to be written in one go. Further callers wait their turn.
const PIPELINE: usize = 1024;

/// An encoded command, and where its reply goes.
type Call = (Vec<u8>, oneshot::Sender<Answer>);

/// It closes when it is dropped.
pub struct Connection {
    calls: mpsc::Sender<Call>,
    /// Why it has ended.
    failure: Rc<OnceCell<Error>>,
    _task: AbortOnDropHandle<()>,
}

impl Driver for Native {
    type Connection = Connection;

    async fn open(url: &str) -> Result<Connection, Error> {
        let link = Link::open(url).await?;
        let (calls, queue) = mpsc::channel(PIPELINE);
        let failure = Rc::new(OnceCell::new());
        let cause = Rc::clone(&failure);
        let task = spawn_local(async move {
            let Err(error) = carry(link, queue).await;
            cause.get_or_init(|| error);
        });
        Ok(Connection { calls, failure, _task: AbortOnDropHandle::new(task) })
    }

    async fn execute(connection: &Connection, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let (sender, reply) = oneshot::channel();
        // If the connection has ended, this drops the sender.
        let _ = connection.calls.send((encode(command, arguments), sender)).await;
        let ended = || connection.failure.get().cloned().unwrap_or_else(|| Error::broken("it has ended"));
        let values = reply.await.map_err(|_| ended())??;
        large_sessions::count_reply(&values);
        Ok(values)
    }
}

/// Writes the calls and hands out their replies, which Redis gives in the same order.
async fn carry(Link { mut commands, mut replies }: Link, mut queue: mpsc::Receiver<Call>) -> Result<Infallible, Error> {
    let waiting = RefCell::new(VecDeque::new());
    let write = async {
        let mut calls = Vec::new();
        while queue.recv_many(&mut calls, PIPELINE).await > 0 {
            // A caller that has given up while Redis was stalled must not have its write arrive much later.
            calls.retain(|(_, sender)| !sender.is_closed());
            let mut bytes = Vec::with_capacity(calls.iter().map(|(command, _)| command.len()).sum());
            for (command, sender) in calls.drain(..) {
                bytes.extend(command);
                waiting.borrow_mut().push_back(sender);
            }
            commands.send(&bytes).await?;
        }
        Err(Error::broken("it is no longer used"))
    };
    let read = async {
        loop {
            let answer = replies.next().await?;
            let Some(sender) = waiting.borrow_mut().pop_front() else {
                // Redis says so when it has too many clients, or is in protected mode.
                return Err(Error::broken(
                    &answer.err().map_or("a reply to no command".into(), |error| error.to_string()),
                ));
            };
            let _ = sender.send(answer);
        }
    };
    tokio::select! {
        biased;
        failure = read => failure,
        failure = write => failure,
    }
}
