//! Checks with each replica that Sentinel could promote that it is still a replica, and that a write has reached it.
//!
//! `SENTINEL FAILOVER` promotes a replica as it is, however far behind, and only the sentinel that leads it knows of it.
//! So the replicas themselves are asked. `WAIT` would hold up every other call on the shared connection.
//!
//! A resynchronization can take minutes, and writes go on meanwhile. Only the answer to a logout waits for that.

use futures::future::join_all;

use super::deadline::limited;
use super::{Driver, Effect, Error, Info, Redis};
use crate::args;
use crate::time::{Millis, SECOND};

/// A replica that has been silent for this long is not waited for. Sentinel promotes none that ignores its pings for so long.
pub(super) const LOST_AFTER: Millis = 5 * SECOND;
/// The longest pause between two looks at a replica that is behind.
const LONGEST_PAUSE: Millis = 32;

/// Where a replica stands towards all that its master has written so far.
#[derive(Debug, PartialEq)]
enum Standing {
    /// It has all that, or it is down and can't be promoted.
    Settled,
    Behind,
    /// It is resynchronizing, or cut off from this master, or the master before this one and no replica yet.
    Detached,
    /// It has taken this master's place.
    Promoted,
}

impl Info {
    fn number(&self, name: &str) -> Option<i64> {
        self.field(name)?.parse().ok()
    }

    fn standing_to(&self, master: &Self) -> Standing {
        let Some(history) = master.field("master_replid") else {
            return Standing::Settled;
        };
        if self.field("role") == Some("master") && self.field("master_replid2") == Some(history) {
            return Standing::Promoted;
        }
        let shares_history = self.field("master_replid") == Some(history);
        if shares_history && self.number("master_repl_offset") >= master.number("master_repl_offset") {
            return Standing::Settled;
        }
        // The silence is -1 while the link is down.
        let silence = self.number("master_last_io_seconds_ago");
        match shares_history && silence.is_some_and(|seconds| (0..=LOST_AFTER / SECOND).contains(&seconds)) {
            true => Standing::Behind,
            false => Standing::Detached,
        }
    }
}

impl<H: Driver> Redis<H> {
    /// False if one of the replicas has replaced the master, whose reply may then be stale, and its latest writes lost. Only
    /// a write waits for a replica that is behind. Ends by the caller's time limit.
    pub(super) async fn await_replicas(
        &self,
        effect: Effect,
        master: &str,
        replicas: &[String],
    ) -> Result<bool, Error> {
        let awaited: &[_] = if effect == Effect::Write { &[Standing::Behind] } else { &[] };
        self.wait_while(awaited, master, replicas).await
    }

    /// Whether that node is still the master, and all that it has written reaches every replica within `store.timeout`.
    pub async fn is_replicated(&self, node: &str) -> Result<bool, Error> {
        let master = self.current_master().await?;
        if master.node != node {
            return Ok(false);
        }
        let catch_up = self.wait_while(&[Standing::Behind, Standing::Detached], node, &master.replicas);
        match limited::<H, _>(self.config.timeout, catch_up).await {
            Err(Error::Timeout) => Ok(false),
            outcome => outcome,
        }
    }

    /// Waits until no replica has one of these standings. False if one has been promoted.
    async fn wait_while(&self, awaited: &[Standing], master: &str, replicas: &[String]) -> Result<bool, Error> {
        if replicas.is_empty() {
            return Ok(true);
        }
        let written = self.state_of(master).await?;
        let standings = join_all(replicas.iter().map(|replica| self.await_replica(awaited, replica, &written))).await;
        Ok(!standings.contains(&Standing::Promoted))
    }

    async fn await_replica(&self, awaited: &[Standing], replica: &str, master: &Info) -> Standing {
        let mut pause = 1;
        loop {
            match self.state_of(replica).await.map(|state| state.standing_to(master)) {
                Ok(standing) if awaited.contains(&standing) => H::sleep(pause).await,
                Err(Error::Timeout) => H::sleep(pause).await,
                Ok(standing) => return standing,
                // A replica that is down can't be promoted.
                Err(_) => return Standing::Settled,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn state_of(&self, node: &str) -> Result<Info, Error> {
        let (url, section) = (self.config.url.at(node), args!["replication"]);
        let answer = match self.pool.send(&url, "INFO", &section).await {
            // A promotion closes the server's connections.
            Err(Error::Broken(_)) => self.pool.send(&url, "INFO", &section).await,
            answer => answer,
        };
        Info::from_answer(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_is_catching_up_is_told_from_one_that_is_detached() {
        let master = Info("role:master\r\nmaster_replid:b\r\nmaster_replid2:a\r\nmaster_repl_offset:10".into());
        // The role, its history and the one before, its offset, and the seconds since it heard from its master.
        let cases = [
            (("slave", "b", "a", 10, 0), Standing::Settled),
            (("slave", "b", "a", 9, 5), Standing::Behind),
            (("slave", "b", "a", 10, -1), Standing::Settled),
            (("slave", "b", "a", 9, 6), Standing::Detached),
            (("slave", "b", "a", 9, -1), Standing::Detached),
            (("slave", "x", "0", 99, 0), Standing::Detached),
            (("master", "c", "b", 99, 0), Standing::Promoted),
            // The master before this one, which Sentinel has not made a replica yet.
            (("master", "a", "0", 5, 0), Standing::Detached),
        ];
        for ((role, history, before, offset, silence), expected) in cases {
            let text = format!(
                "role:{role}\r\nmaster_replid:{history}\r\nmaster_replid2:{before}\r\nmaster_repl_offset:{offset}\r\n\
                 master_last_io_seconds_ago:{silence}"
            );
            assert_eq!(Info(text.clone()).standing_to(&master), expected, "{text}");
        }
    }
}
