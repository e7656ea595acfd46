//! Sends commands that need no guard: one at a time, or many reads in few calls.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::Store;
use super::script::{Input, READ};
use crate::layout::plan::Command;
use crate::redis::{Answer, Driver, Error, Value, slot};
use crate::session::attribute::Fields;

pub(super) const READS_A_CALL: usize = 100;

impl<H: Driver> Store<H> {
    /// One command with one key.
    pub(super) async fn send(&self, command: Command) -> Answer {
        let arguments: Vec<_> = [command.key.as_bytes().to_vec()].into_iter().chain(command.arguments).collect();
        self.redis.call(&command.key, command.name, &arguments).await
    }

    /// As [`Self::send`], for a read that must see every write that has been answered.
    ///
    /// In a cluster's planned failover, the old master goes on answering reads for a moment after
    /// the new one has begun to take writes. Scripts it holds back, and then redirects.
    pub(super) async fn read_one(&self, command: Command) -> Answer {
        if !self.is_cluster() && !command.name.starts_with('@') {
            return self.send(command).await;
        }
        let reply = Box::pin(READ.call(&self.redis, &Input::reads(&[&command]))).await?;
        Ok(reply.into_iter().skip(1).collect())
    }

    /// The reply to each command, in as few calls as their slots allow. No reply may be nested.
    pub(super) async fn read(&self, commands: impl IntoIterator<Item = Command>) -> Result<Vec<Vec<Value>>, Error> {
        let commands = match <[Command; 1]>::try_from(commands.into_iter().collect::<Vec<_>>()) {
            Ok([only]) => return Ok(vec![self.read_one(only).await?]),
            Err(commands) => commands,
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (place, command) in commands.iter().enumerate() {
            let slot = self.is_cluster().then(|| slot(&command.key));
            groups.entry((place / READS_A_CALL, slot)).or_default().push(place);
        }
        let calls =
            groups.values().map(|places| self.read_in_slot(places.iter().map(|place| &commands[*place]).collect()));
        let mut replies: Vec<_> = commands.iter().map(|_| Vec::new()).collect();
        for (places, answer) in groups.values().zip(join_all(calls).await) {
            places.iter().zip(answer?).for_each(|(place, reply)| replies[*place] = reply);
        }
        Ok(replies)
    }

    /// The script answers only as many as it can without holding Redis up, so this asks until it has all.
    async fn read_in_slot(&self, commands: Vec<&Command>) -> Result<Vec<Vec<Value>>, Error> {
        let mut replies = Vec::new();
        while let Some(rest @ [_, ..]) = commands.get(replies.len()..) {
            let mut values = READ.call(&self.redis, &Input::reads(rest)).await?.into_iter().peekable();
            values.peek().ok_or(Error::Refused("an empty reply".into()))?;
            while let Some(length) = values.next() {
                replies.push(values.by_ref().take(length.int().unwrap_or(0) as usize).collect());
            }
        }
        Ok(replies)
    }
}

/// The command that reads a whole hash.
pub(super) fn whole_hash(key: &str) -> Command {
    Command::new("HGETALL", key, Vec::new())
}

/// The reply to [`whole_hash`].
pub(super) fn fields(reply: Vec<Value>) -> Fields {
    let mut values = reply.into_iter().map(Value::into_bytes);
    let mut fields = Fields::new();
    while let (Some(name), Some(value)) = (values.next(), values.next()) {
        fields.extend(String::from_utf8(name).ok().map(|name| (name, value)));
    }
    fields
}
