//! Small texts that expire: how replicas, and instances that live for one request, share a cache or a lock.

use super::Error;
use crate::args;
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::time::{MINUTE, Millis};

/// How long all replicas keep quiet about what one has logged.
const QUIET_FOR: Millis = 10 * MINUTE;

face! {
    /// Caches and locks that all replicas share.
    Memos, memos
}

/// Names one. The key has only a digest of `name`, which may therefore be any text.
#[derive(Clone, Copy)]
pub struct Memo<'a> {
    pub kind: &'static str,
    pub name: &'a str,
}

impl<H: Driver> Memos<'_, H> {
    /// Its text, until it expires.
    pub async fn get(&self, memo: Memo<'_>) -> Result<Option<String>, Error> {
        let reply = self.read_one(Command::new("GET", &self.key(memo), args![])).await?;
        Ok(reply.first().filter(|value| **value != Value::Nil).map(|value| value.text().to_owned()))
    }

    /// Keeps the text for `ttl`, on a full Redis too. So strangers must not be able to choose the name.
    pub async fn set(&self, memo: Memo<'_>, text: &str, ttl: Millis) -> Result<(), Error> {
        Ok(self.commit(self.planner().set_text(self.key(memo), text, ttl).essential()).await.map(drop)?)
    }

    /// Makes it, to be kept for `ttl`. False if another has.
    pub async fn claim(&self, memo: Memo<'_>, ttl: Millis) -> Result<bool, Error> {
        self.claim_as(memo, ttl, false).await
    }

    /// As [`Self::claim`], on a full Redis too. So strangers must not be able to choose the name.
    pub async fn lock(&self, memo: Memo<'_>, ttl: Millis) -> Result<bool, Error> {
        self.claim_as(memo, ttl, true).await
    }

    /// How long it is still kept.
    pub async fn time_left(&self, memo: Memo<'_>) -> Result<Option<Millis>, Error> {
        let reply = self.read_one(Command::new("PTTL", &self.key(memo), args![])).await?;
        Ok(reply.first().and_then(Value::int).filter(|left| *left >= 0))
    }

    /// Removes it.
    pub async fn remove(&self, memo: Memo<'_>) -> Result<(), Error> {
        Ok(self.send(Command::new("DEL", &self.key(memo), args![])).await.map(drop)?)
    }

    /// Whether no replica has logged this lately. Instances on Spin don't live long, so Redis remembers it.
    pub async fn is_first_to_say(&self, news: &str) -> bool {
        let memo = Memo { kind: "said", name: &format!("{} {news}", self.config.store.layout.name()) };
        self.claim(memo, QUIET_FOR).await.unwrap_or(false)
    }

    async fn claim_as(&self, memo: Memo<'_>, ttl: Millis, is_essential: bool) -> Result<bool, Error> {
        let own = uuid::Uuid::new_v4().simple().to_string();
        let mut plan = self.planner().claim(self.key(memo), &own, ttl);
        plan.is_essential = is_essential;
        // A call whose reply was lost is sent again, and then finds its own claim.
        Ok(!self.commit(plan).await?.skipped() || self.get(memo).await? == Some(own))
    }

    fn key(&self, memo: Memo) -> String {
        self.keys.memo(memo.kind, memo.name)
    }
}
