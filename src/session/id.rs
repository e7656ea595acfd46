//! A session's two names: the id, which is a credential, and the handle, which is not.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::time::Millis;

const MAX_ID_BYTES: usize = 256;
/// The first bit of a handle, which its creation time does not reach until the year 6429.
const FOR_CLUSTER: Millis = 1 << 47;

/// Has no `Display`, and its `Debug` hides it, so that it can't reach a log by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct SessionId(String);

impl SessionId {
    /// A version 4 UUID, as Spring makes them.
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    /// Takes what a custom Spring generator might make. The hash's key is `sessions:<id>`, and
    /// Spring keeps other keys under `sessions:`, so an id that would name one of those is refused.
    pub fn parse(text: &str) -> Option<Self> {
        // Braces would choose a cluster's slot. The rest can't stand unescaped in JSON or a cookie.
        let is_legal =
            |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'{' | b'}' | b'"' | b'\\' | b'%' | b';' | b',');
        let names_other_key = text == "expirations"
            || text.starts_with("expires:")
            || text.starts_with("index:")
            || text.ends_with(":idx")
            || text.contains(":sessions:");
        let is_valid = (1..=MAX_ID_BYTES).contains(&text.len()) && text.bytes().all(is_legal) && !names_other_key;
        is_valid.then(|| Self(text.to_owned()))
    }

    /// The credential itself, for a key or a cookie.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("SessionId(..)")
    }
}

/// 32 hex digits, which sort by the session's creation time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(String);

impl Handle {
    /// A digest, so that edges which meet a Spring session at the same moment agree on its handle.
    /// One that is made `for_cluster` has its first bit set, and so has a [`Self::shard_byte`].
    pub fn derive(id: &SessionId, created: Millis, spent: Option<&Handle>, for_cluster: bool) -> Self {
        let created = if for_cluster { created | FOR_CLUSTER } else { created };
        let digest = Sha256::new()
            .chain_update("edge-session handle ")
            .chain_update(&id.0)
            .chain_update(spent.map_or("", Handle::as_str))
            .finalize();
        Self(hex::encode([&created.to_be_bytes()[2..], &digest[..10]].concat()))
    }

    /// Takes only what [`Self::as_str`] could have given.
    pub fn parse(text: &str) -> Option<Self> {
        let valid = text.len() == 32 && text.bytes().all(|b| b.is_ascii_hexdigit());
        valid.then(|| Self(text.to_owned()))
    }

    /// When the session was created.
    pub fn created(&self) -> Millis {
        self.0.get(..12).and_then(|digits| Millis::from_str_radix(digits, 16).ok()).unwrap_or(0) & !FOR_CLUSTER
    }

    /// A random byte, which chooses the session's shard of the ledger. Other handles all share one.
    pub fn shard_byte(&self) -> Option<u8> {
        if self.0.as_str() < "8" {
            return None;
        }
        u8::from_str_radix(self.0.get(30..)?, 16).ok()
    }

    /// The digits, which may be logged.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_names_nothing_but_a_sessions_hash() {
        for id in ["q+Zx/0aK3n1u9Yw7Tt2LbQ==", "eu:42", "a.node1", "expirations1", &"a".repeat(256)] {
            assert!(SessionId::parse(id).is_some(), "{id}");
        }
        let other_keys = ["expirations", "expires:a", "index:PRINCIPAL_NAME_INDEX_NAME:a", "a:idx", "a:sessions:b"];
        for id in other_keys.into_iter().chain(["", "{edge}", "a b", "a;b", "é", &"a".repeat(257)]) {
            assert!(SessionId::parse(id).is_none(), "{id}");
        }
    }
}
