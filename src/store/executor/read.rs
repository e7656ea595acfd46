//! Sends commands that need no guard: one at a time, or many reads in few calls.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::script::{Input, READ};
use crate::layout::operation::{Command, Read};
use crate::redis::{Answer, Driver, Effect, Error, Redis, Value};
use crate::session::attribute::Fields;
use crate::store::Store;

const READS_A_CALL: usize = 100;

impl<H: Driver> Store<H> {
    /// Sends one command as it is, which may write.
    pub(in crate::store) async fn send(&self, command: Command) -> Answer {
        self.send_as(Effect::Write, command).await
    }

    async fn send_as(&self, effect: Effect, command: Command) -> Answer {
        let keys = [command.key.clone()].into_iter().chain(command.other_keys).map(String::into_bytes);
        let arguments: Vec<_> = keys.chain(command.arguments).collect();
        self.redis.call(effect, &command.key, command.name, &arguments).await
    }

    /// One read, which sees every write that has been answered.
    pub(in crate::store) async fn read_one(&self, read: impl Into<Read>) -> Answer {
        match read.into() {
            Read::Command(command) if self.redis.plain_reads_are_current() => self.send_as(Effect::Read, command).await,
            read => {
                let reply = Box::pin(READ.call(&self.redis, &Input::reads(&[&read]), None)).await?;
                Ok(reply.into_iter().skip(1).collect())
            }
        }
    }

    /// The reply to each read, in as few calls as their slots allow. No reply may be nested.
    pub(in crate::store) async fn read(
        &self,
        reads: impl IntoIterator<Item: Into<Read>>,
    ) -> Result<Vec<Vec<Value>>, Error> {
        self.read_each(reads.into_iter().map(Into::into).collect()).await.into_iter().collect()
    }

    /// As [`Self::read`], where a node that fails costs only the replies that it owed.
    pub(in crate::store) async fn read_each(&self, reads: Vec<Read>) -> Vec<Answer> {
        let reads = match <[Read; 1]>::try_from(reads) {
            Ok([only]) => return vec![self.read_one(only).await],
            Err(reads) => reads,
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, read) in reads.iter().enumerate() {
            groups.entry((index / READS_A_CALL, self.redis.slot_of(read.call().key()))).or_default().push(index);
        }
        let calls = groups.values().map(|group| self.read_in_slot(group.iter().map(|index| &reads[*index]).collect()));
        let mut answers: Vec<_> = reads.iter().map(|_| Ok(Vec::new())).collect();
        for (group, replies) in groups.values().zip(join_all(calls).await) {
            match replies {
                Ok(replies) => group.iter().zip(replies).for_each(|(index, reply)| answers[*index] = Ok(reply)),
                Err(error) => group.iter().for_each(|index| answers[*index] = Err(error.clone())),
            }
        }
        answers
    }

    /// The script answers only as many as it can without holding Redis up, so this asks until it has all.
    async fn read_in_slot(&self, reads: Vec<&Read>) -> Result<Vec<Vec<Value>>, Error> {
        let mut replies = Vec::new();
        while let Some(rest @ [_, ..]) = reads.get(replies.len()..) {
            replies.extend(read_some(&self.redis, rest).await?);
        }
        Ok(replies)
    }
}

/// The replies to the first of these reads, and to as many more as the script has time for.
async fn read_some<H: Driver>(redis: &Redis<H>, reads: &[&Read]) -> Result<Vec<Vec<Value>>, Error> {
    let mut values = READ.call(redis, &Input::reads(reads), None).await?.into_iter().peekable();
    values.peek().ok_or(Error::Refused("an empty reply".into()))?;
    let mut replies = Vec::new();
    while let Some(length) = values.next() {
        replies.push(values.by_ref().take(length.int().unwrap_or(0) as usize).collect());
    }
    Ok(replies)
}

/// The replies of one moment. Only the last may be large.
pub async fn read_together<H: Driver, const N: usize>(
    redis: &Redis<H>,
    reads: [Read; N],
) -> Result<[Vec<Value>; N], Error> {
    let replies = read_some(redis, &reads.each_ref()).await?;
    replies.try_into().map_err(|_| Error::Refused("a short reply".into()))
}

/// The command that reads a whole hash.
pub fn whole_hash(key: &str) -> Command {
    Command::new("HGETALL", key, Vec::new())
}

/// The reply to [`whole_hash`].
pub fn fields(reply: Vec<Value>) -> Fields {
    let mut values = reply.into_iter().map(Value::into_bytes);
    let pairs = std::iter::from_fn(|| values.next().zip(values.next()));
    pairs.filter_map(|(name, value)| Some((String::from_utf8(name).ok()?, value))).collect()
}
