//! Small texts that expire: how replicas, and instances that live for one request, share a cache or a lock.

use super::{Error, Store};
use crate::args;
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::time::{MINUTE, Millis};

/// How long all replicas keep quiet about what one has logged.
const QUIET_FOR: Millis = 10 * MINUTE;

/// Names one. The key has only a digest of `name`, which may therefore be any text.
#[derive(Clone, Copy)]
pub struct Memo<'a> {
    pub kind: &'static str,
    pub name: &'a str,
}

impl<H: Driver> Store<H> {
    fn on_memo(&self, command: &'static str, memo: Memo, arguments: Vec<Vec<u8>>) -> Command {
        Command::new(command, &self.keys.memo(memo.kind, memo.name), arguments)
    }

    /// Its text, until it expires.
    pub async fn memo(&self, memo: Memo<'_>) -> Result<Option<String>, Error> {
        let reply = self.read_one(self.on_memo("GET", memo, args![])).await?;
        Ok(reply.first().filter(|value| **value != Value::Nil).map(|value| value.text().to_owned()))
    }

    /// Keeps the text for so long.
    pub async fn set_memo(&self, memo: Memo<'_>, text: &str, kept: Millis) -> Result<(), Error> {
        Ok(self.send(self.on_memo("SET", memo, args![text, "PX", kept.to_string()])).await.map(drop)?)
    }

    /// Makes it, to be kept for so long. False if another has.
    pub async fn claim_memo(&self, memo: Memo<'_>, kept: Millis) -> Result<bool, Error> {
        let own = uuid::Uuid::new_v4().simple().to_string();
        let reply = self.send(self.on_memo("SET", memo, args![own, "NX", "PX", kept.to_string()])).await?;
        // A call whose connection broke is sent again, and then finds its own claim.
        Ok(reply != [Value::Nil] || self.memo(memo).await? == Some(own))
    }

    /// How long it is still kept.
    pub async fn memo_time_left(&self, memo: Memo<'_>) -> Result<Option<Millis>, Error> {
        let reply = self.read_one(self.on_memo("PTTL", memo, args![])).await?;
        Ok(reply.first().and_then(Value::int).filter(|left| *left >= 0))
    }

    /// Whether no replica has logged this lately. Instances on Spin don't live long, so Redis remembers it.
    pub async fn is_first_to_say(&self, news: &str) -> bool {
        let memo = Memo { kind: "said", name: &format!("{} {news}", self.config.store.layout.name()) };
        self.claim_memo(memo, QUIET_FOR).await.unwrap_or(false)
    }

    /// Removes it.
    pub async fn drop_memo(&self, memo: Memo<'_>) -> Result<(), Error> {
        Ok(self.send(self.on_memo("DEL", memo, args![])).await.map(drop)?)
    }
}
