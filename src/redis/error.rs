//! Redis failures. Their texts are logged and shown to clients, so they never hold a key.

/// Why a call to Redis failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The host may not connect to that address. The text says which of its settings to change.
    #[error("{0}")]
    Denied(&'static str),
    /// The command may still take effect.
    #[error("Redis did not answer within store.timeout")]
    Timeout,
    /// The connection could not be made, or has ended.
    #[error("the connection to Redis failed: {0}")]
    Broken(String),
    /// A write reached a replica.
    #[error("Redis is a read-only replica")]
    ReadOnly,
    /// A write was refused because Redis has reached `maxmemory`.
    #[error("Redis is out of memory")]
    Full,
    /// One script named keys in several slots.
    #[error(
        "Redis keeps its keys in shards: for Redis Cluster set store.topology = \"cluster\", and for a sharded Redis Enterprise or Redis Cloud put a hash tag in store.namespace, as in \"{{spring}}:session\""
    )]
    CrossSlot,
    /// `EVALSHA` named a script that must be sent again in full.
    #[error("Redis has lost the script")]
    NoScript,
    /// `MOVED` is for good, and `ASK` for one call.
    #[error("Redis redirected the call; a cluster needs store.topology = \"cluster\"")]
    Redirect { node: String, for_good: bool },
    /// The cluster can't serve the key just now.
    #[error("the cluster is moving a slot, or has no master for it")]
    TryAgain,
    /// Any other error reply, with only its plain words.
    #[error("Redis refused: {0}")]
    Refused(String),
}

impl Error {
    /// For an error reply, given as its first word, such as `MOVED`, and the rest.
    pub fn from_reply(code: &str, detail: &str) -> Self {
        match code {
            "NOSCRIPT" => Self::NoScript,
            "READONLY" => Self::ReadOnly,
            "OOM" => Self::Full,
            "CROSSSLOT" => Self::CrossSlot,
            // Before version 7, Redis wraps what a script's command answered.
            _ if detail.contains("-OOM ") => Self::Full,
            _ if detail.contains("-READONLY ") => Self::ReadOnly,
            "TRYAGAIN" | "CLUSTERDOWN" => Self::TryAgain,
            "MOVED" | "ASK" => Self::Redirect {
                node: detail.rsplit(' ').next().unwrap_or_default().to_owned(),
                for_good: code == "MOVED",
            },
            _ => Self::Refused(words(&format!("{code}: {detail}"))),
        }
    }

    /// For a connection that could not be made or has ended.
    pub fn broken(cause: &str) -> Self {
        Self::Broken(words(cause))
    }

    /// Whether Redis answered a write with a refusal, as it does when it is full or a replica.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::ReadOnly | Self::Full | Self::CrossSlot | Self::Refused(_))
    }
}

/// Redis quotes keys and arguments in some errors, and keys hold session ids. Only words stay.
fn words(text: &str) -> String {
    let is_word = |word: &&str| {
        let bare = word.trim_end_matches([':', ',', '.']);
        bare.len() <= 24 && bare.bytes().all(|b| b.is_ascii_alphabetic())
    };
    let words: Vec<_> = text.split(' ').filter(is_word).take(24).collect();
    words.join(" ").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_an_error_is_not_repeated() {
        let error = Error::from_reply("NOPERM", "no access to the 'spring:session:sessions:abcdefgh' key");
        assert_eq!(error, Error::Refused("NOPERM: no access to the key".into()));
    }
}
