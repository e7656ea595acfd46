//! What `INFO` tells of eviction and of moved keys. Each answer may be "unknown".

use crate::redis::Info;

/// Whether a server drops keys when it is full.
#[derive(Debug, PartialEq)]
pub enum Eviction<'a> {
    Never,
    /// It does not now, but it has since it started.
    Formerly,
    /// It does, by this policy.
    By(&'a str),
    Unknown,
}

impl Info {
    /// None if there is no limit, or none is told.
    pub fn maxmemory(&self) -> Option<usize> {
        self.field("maxmemory")?.parse().ok().filter(|bytes| *bytes > 0)
    }

    /// The count of evicted keys starts anew with each restart and failover, so the policy counts even if that is 0.
    pub fn eviction(&self) -> Eviction<'_> {
        match (self.field("maxmemory_policy"), self.field("maxmemory")) {
            (None, _) => Eviction::Unknown,
            (Some("noeviction"), _) | (_, Some("0")) => match self.field("evicted_keys") {
                None | Some("0") => Eviction::Never,
                Some(_) => Eviction::Formerly,
            },
            (Some(policy), _) => Eviction::By(policy),
        }
    }

    /// A text that changes whenever a key gets another name or arrives from another node, and when the server restarts.
    /// None if the server does not count its commands.
    pub(in crate::store) fn key_moves(&self) -> Option<String> {
        self.field("cmdstat_scan").or(self.field("cmdstat_evalsha"))?;
        let counts = ["cmdstat_rename", "cmdstat_restore", "cmdstat_restore-asking"]
            .map(|command| self.field(command).and_then(|stats| stats.split(',').next()).unwrap_or_default());
        Some(format!("{} {}", self.field("run_id")?, counts.join(" ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_says_so_is_believed_to_evict_nothing() {
        let cases = [
            ("", Eviction::Unknown),
            ("maxmemory:0", Eviction::Unknown),
            ("maxmemory:9\r\nmaxmemory_policy:noeviction\r\nevicted_keys:0", Eviction::Never),
            ("maxmemory:0\r\nmaxmemory_policy:allkeys-lru", Eviction::Never),
            ("maxmemory:0\r\nmaxmemory_policy:noeviction\r\nevicted_keys:3", Eviction::Formerly),
            ("maxmemory:9\r\nmaxmemory_policy:volatile-lru\r\nevicted_keys:0", Eviction::By("volatile-lru")),
            ("maxmemory_policy:volatile-lru", Eviction::By("volatile-lru")),
        ];
        for (text, expected) in cases {
            assert_eq!(Info(text.into()).eviction(), expected, "{text}");
        }
    }
}
