//! Spring's own keys beside the hashes, as the sweep walks them.

use super::read::READS_A_CALL;
use super::{Error, Store};
use crate::args;
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::SessionId;
use crate::time::Millis;

impl<H: Driver> Store<H> {
    /// The session whose end this key's end stands for.
    pub fn session_of_key(&self, key: &str) -> Option<SessionId> {
        self.keys.session_of(key)
    }

    /// Has Redis look at these sessions' expiry keys, which makes it announce those whose time is up.
    pub async fn prompt_expiry(&self, ids: &[SessionId]) -> Result<(), Error> {
        let look = |some: &[SessionId]| {
            let mut keys = some.iter().map(|id| self.keys.expires(id));
            Some(Command::new("EXISTS", &keys.next()?, keys.map(String::into_bytes).collect()))
        };
        let looks = ids.chunks(if self.is_cluster() { 1 } else { READS_A_CALL }).filter_map(look);
        Ok(self.read(looks).await.map(drop)?)
    }

    /// Those of the minutes that have a bucket of expiring sessions.
    pub async fn minutes_with_buckets(&self, minutes: Vec<Millis>) -> Result<Vec<Millis>, Error> {
        let probes = minutes.iter().map(|minute| Command::new("EXISTS", &self.keys.bucket(*minute), args![]));
        let replies = self.read(probes).await?;
        Ok(minutes.into_iter().zip(replies).filter(|(_, reply)| *reply == [Value::Int(1)]).map(|(at, _)| at).collect())
    }

    /// Up to `count` members of that minute's bucket.
    pub async fn bucket_members(&self, minute: Millis, count: usize) -> Result<Vec<Vec<u8>>, Error> {
        let reply = self.send(Command::new("SRANDMEMBER", &self.keys.bucket(minute), args![count.to_string()])).await?;
        Ok(reply.into_iter().map(Value::into_bytes).collect())
    }

    /// Removes them from it.
    pub async fn leave_bucket(&self, minute: Millis, members: Vec<Vec<u8>>) -> Result<(), Error> {
        Ok(self.send(Command::new("SREM", &self.keys.bucket(minute), members)).await.map(drop)?)
    }
}
