//! The ways to deploy the edge that a suite can run in, and the Redis groups that their tests share.

use std::sync::{Arc, LazyLock};
use std::thread;

use crate::Redis;
use crate::cluster::ELECTION_INTERVAL;

/// A value of `EDGE_MODE`.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// spin.toml, with the reaper, on one Redis.
    Whole,
    /// deploy/hosted.toml, with a new instance for each request and no Redis trigger.
    Hosted,
    /// The middleware, round a component that relays to the origin.
    Middleware,
    /// On a cluster whose slots keep moving and whose masters keep failing over.
    Cluster,
    Sentinel,
    /// The native server, with its reaper, on one Redis.
    Native,
    /// The same on the restless cluster.
    NativeCluster,
    NativeSentinel,
}

impl Mode {
    pub fn current() -> Self {
        match std::env::var("EDGE_MODE").unwrap_or_default().as_str() {
            "" | "whole" => Self::Whole,
            "hosted" => Self::Hosted,
            "middleware" => Self::Middleware,
            "cluster" => Self::Cluster,
            "sentinel" => Self::Sentinel,
            "native" => Self::Native,
            "native-cluster" => Self::NativeCluster,
            "native-sentinel" => Self::NativeSentinel,
            other => panic!("EDGE_MODE={other} is not a mode"),
        }
    }

    /// Whether the host is the native server.
    pub fn is_native(self) -> bool {
        matches!(self, Self::Native | Self::NativeCluster | Self::NativeSentinel)
    }
}

pub(crate) static CLUSTER: LazyLock<Arc<Redis>> = LazyLock::new(|| {
    let cluster = Arc::new(Redis::cluster());
    let restless = Arc::clone(&cluster);
    thread::spawn(move || {
        let _abort = AbortOnPanic;
        for round in 0.. {
            let keys: Vec<_> = restless.keys_by_master("*:sessions:*").into_values().flatten().collect();
            let some = keys.iter().skip(round % 7).step_by(keys.len() / 20 + 1).map(String::as_str);
            let shards = restless.keys_by_master("*}:due").into_values().flatten().collect::<Vec<_>>();
            let shard = shards.get(round % shards.len().max(1)).map(String::as_str);
            some.chain(["{edge}"]).chain(shard).for_each(|key| restless.move_slot_of(key, || {}));
            restless.swap_roles(round);
            // A replica that is asked too soon after its last election keeps its master paused.
            thread::sleep(ELECTION_INTERVAL / restless.nodes.len() as u32);
        }
    });
    cluster
});

/// Tests must not pass on a cluster that has quietly come to rest.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        std::process::abort();
    }
}

pub(crate) static SENTINEL: LazyLock<Arc<Redis>> = LazyLock::new(|| Arc::new(Redis::sentinel()));
