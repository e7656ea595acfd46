//! Sessions in Redis, by intent: load, touch, apply, end. There is no general save.
//!
//! A load has three answers: found, absent, or failed. A write whose guard fails is planned again
//! from a fresh load.

mod apply;
mod commit;
mod error;
mod load;
mod note;
mod script;
mod users;
mod vault;

use futures::future::join_all;

pub use self::apply::{Applied, Requester};
pub use self::error::Error;
pub use self::load::{Entry, Loaded};
pub use self::note::{Hints, Visit};
use self::script::{Input, READ};
pub use self::vault::LateChange;
use crate::config::{Config, Topology};
use crate::layout::Planner;
use crate::layout::keys::Keys;
use crate::layout::plan::Command;
use crate::redis::{self, Driver, Redis, Value, slot};
use crate::session::attribute::Fields;
use crate::time;

/// How often a write is planned before it gives way to the others.
const ATTEMPTS: i64 = 16;
const READS_A_CALL: usize = 100;

pub struct Store<H: Driver> {
    pub config: Config,
    pub keys: Keys,
    pub redis: Redis<H>,
}

impl<H: Driver> Store<H> {
    pub fn new(config: Config) -> Self {
        Self { keys: Keys::new(&config.store), redis: Redis::new(config.store.clone()), config }
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { config: &self.config, keys: &self.keys, now: time::now() }
    }

    pub fn is_cluster(&self) -> bool {
        self.config.store.topology == Topology::Cluster
    }

    /// One command, whose first argument is its key.
    pub async fn command(&self, name: &str, key: &str, mut arguments: Vec<Vec<u8>>) -> redis::Answer {
        arguments.insert(0, key.into());
        self.redis.call(key, name, &arguments).await
    }

    /// As [`Self::command`], for a read that must see every write that has been answered.
    ///
    /// In a cluster's planned failover, the old master goes on answering reads for a moment after
    /// the new one has begun to take writes. Scripts it holds back, and then redirects.
    pub async fn read_one(&self, name: &'static str, key: &str, arguments: Vec<Vec<u8>>) -> redis::Answer {
        if !self.is_cluster() {
            return self.command(name, key, arguments).await;
        }
        let command = Command::new(name, key, arguments);
        let reply = Box::pin(READ.call(&self.redis, &Input::reads(&[&command]))).await?;
        Ok(reply.into_iter().skip(1).collect())
    }

    /// The reply to each command, in as few calls as their slots allow. No reply may be nested.
    pub async fn read(&self, commands: &[Command]) -> Result<Vec<Vec<Value>>, redis::Error> {
        if let [only] = commands {
            return Ok(vec![self.read_one(only.name, &only.key, only.arguments.clone()).await?]);
        }
        let mut groups = Vec::new();
        for (some, first) in commands.chunks(READS_A_CALL).zip((0..).step_by(READS_A_CALL)) {
            let (mut slots, mut places) = (Vec::new(), Vec::<Vec<usize>>::new());
            for (command, place) in some.iter().zip(first..) {
                group(&mut slots, &mut places, if self.is_cluster() { slot(&command.key) } else { 0 }).push(place);
            }
            groups.append(&mut places);
        }
        let calls = groups.iter().map(async |places| {
            let commands: Vec<_> = places.iter().map(|place| &commands[*place]).collect();
            READ.call(&self.redis, &Input::reads(&commands)).await
        });
        let mut replies: Vec<_> = commands.iter().map(|_| Vec::new()).collect();
        for (places, answer) in groups.iter().zip(join_all(calls).await) {
            let mut values = answer?.into_iter();
            for place in places {
                let length = values.next().and_then(|length| length.int()).unwrap_or(0);
                replies[*place] = values.by_ref().take(length as usize).collect();
            }
        }
        Ok(replies)
    }

    pub async fn read_hashes(&self, keys: &[String]) -> Result<Vec<Fields>, redis::Error> {
        let reads: Vec<_> = keys.iter().map(|key| Command::new("HGETALL", key, Vec::new())).collect();
        Ok(self.read(&reads).await?.into_iter().map(fields).collect())
    }

    /// Has Redis look at these keys, which makes it expire those whose time is up.
    pub async fn prompt(&self, keys: Vec<String>) -> Result<(), redis::Error> {
        let look = |some: &[String]| {
            Command::new("EXISTS", &some[0], some[1..].iter().map(|key| key.clone().into()).collect())
        };
        let looks: Vec<_> = keys.chunks(if self.is_cluster() { 1 } else { READS_A_CALL }).map(look).collect();
        self.read(&looks).await.map(drop)
    }

    /// Spreads out writers that keep spoiling each other's guards.
    async fn back_off(&self, attempt: i64) {
        if attempt > 2 {
            let jitter = i64::from(uuid::Uuid::new_v4().as_bytes()[0]);
            H::sleep(1 + jitter % (2 * attempt)).await;
        }
    }
}

/// The reply to `HGETALL`.
pub fn fields(reply: Vec<Value>) -> Fields {
    let mut values = reply.into_iter().map(Value::into_bytes);
    let mut fields = Fields::new();
    while let (Some(name), Some(value)) = (values.next(), values.next()) {
        fields.extend(String::from_utf8(name).ok().map(|name| (name, value)));
    }
    fields
}

/// The group for a slot, which is added if there is none. There are few, and a map is much code.
fn group<'a, T: Default>(slots: &mut Vec<u16>, groups: &'a mut Vec<T>, slot: u16) -> &'a mut T {
    let place = slots.iter().position(|known| *known == slot).unwrap_or(slots.len());
    if place == slots.len() {
        slots.push(slot);
        groups.push(T::default());
    }
    &mut groups[place]
}
