//! Small texts that expire: how replicas, and instances that live for one request, share a cache or a lock.

use super::{Error, random_secret};
use crate::args;
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::time::{self, HOUR, MINUTE, Millis, SECOND};

/// How long all replicas keep quiet about what one has logged.
const QUIET_FOR: Millis = 10 * MINUTE;

/// How long a process uses an hour's key without a look at whether Redis still has it.
const KEY_KEPT_FOR: Millis = 2 * SECOND;

/// An hour's key, as this process last read it.
#[derive(Clone)]
pub(super) struct KeptKey {
    hour: i64,
    key: String,
    read_at: Millis,
}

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
        Ok(text_of(&self.read_one(Command::new("GET", &self.key(memo), args![])).await?))
    }

    /// Keeps the text for `ttl`, on a full Redis too. So strangers must not be able to choose the name.
    pub async fn set(&self, memo: Memo<'_>, text: &str, ttl: Millis) -> Result<(), Error> {
        Ok(self.commit(self.planner().set_text(self.key(memo), text, ttl).essential()).await.map(drop)?)
    }

    /// Keeps the text for `ttl`, and gives the one that it replaces.
    pub async fn swap(&self, memo: Memo<'_>, text: &str, ttl: Millis) -> Result<Option<String>, Error> {
        Ok(text_of(&self.send(Command::new("SET", &self.key(memo), args![text, "PX", ttl.to_string(), "GET"])).await?))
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

    /// The random key that all replicas share in this hour since the epoch. The first to ask makes it.
    pub async fn key_of_hour(&self, hour: i64) -> Result<Option<String>, Error> {
        let is_fresh = |kept: &KeptKey| kept.hour == hour && (time::now() - kept.read_at).abs() < KEY_KEPT_FOR;
        if let Some(kept) = self.kept_key.borrow().clone().filter(is_fresh) {
            return Ok(Some(kept.key));
        }
        let mut key = self.stored_key_of_hour(hour).await?;
        if key.is_none() {
            let name = self.key(Memo { kind: "key", name: &hour.to_string() });
            self.commit(self.planner().claim(name, &random_secret(), 2 * HOUR).essential()).await?;
            key = self.stored_key_of_hour(hour).await?;
        }
        self.kept_key.replace(key.clone().map(|key| KeptKey { hour, key, read_at: time::now() }));
        Ok(key)
    }

    /// As [`Self::key_of_hour`], for an hour that a stranger may have named. It makes none.
    pub async fn stored_key_of_hour(&self, hour: i64) -> Result<Option<String>, Error> {
        self.get(Memo { kind: "key", name: &hour.to_string() }).await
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

fn text_of(reply: &[Value]) -> Option<String> {
    reply.first().filter(|value| **value != Value::Nil).map(|value| value.text().to_owned())
}
