//! Each origin's instances and its places for waiting requests, shared by all threads.
//!
//! - A request goes to the instance for which the fewest wait, and among equals to each in turn.
//! - An instance that can't be reached is passed over for a pause, which doubles while it stays so. Then one request
//!   tries it. If all are paused, each is tried all the same.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use edge_session::config::{Config, Origin, Url};

use super::connect::Endpoint;
use super::registry::Registry;
use crate::metrics::InstanceSeries;
use crate::places::Places;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

static INSTANCES: Registry<Instance> = Registry::new();
static PENDING: Registry<Places> = Registry::new();

/// The origins of one version of the settings, by name.
pub struct Origins(HashMap<Arc<str>, Upstream>);

/// One origin.
pub struct Upstream {
    pub(super) instances: Vec<Arc<Instance>>,
    /// For the requests that wait for a response's head.
    pub pending: Arc<Places>,
    turn: AtomicUsize,
}

pub(super) struct Instance {
    pub endpoint: Endpoint,
    series: InstanceSeries,
    /// Set while the last try has failed.
    outage: Mutex<Option<Outage>>,
}

#[derive(Clone, Copy)]
struct Outage {
    pause: Duration,
    retry_at: Instant,
}

/// Counts as a request that waits for its instance.
pub(super) struct Attempt<'a> {
    pub instance: &'a Instance,
    pub index: usize,
}

impl Origins {
    /// Gives each origin `proxy.max_pending` places. Among several, none gets over half of `connections`.
    pub fn new(config: &Config, connections: usize) -> Self {
        let origins: Vec<_> = config.routes.iter().filter_map(|route| route.origin.as_ref()).collect();
        // Origins that differ only in their base path are one server, and share its places.
        let servers =
            |origin: &Origin| origin.instances().iter().map(|url| &*url.authority).collect::<Vec<_>>().join(" ");
        let is_alone = origins.iter().map(|origin| servers(origin)).collect::<HashSet<_>>().len() == 1;
        let capacity = config.proxy.max_pending().min(if is_alone { connections } else { connections.div_ceil(2) });
        let upstream = |origin: &Origin| {
            let pending = PENDING.get(&servers(origin), || Places::new("pending", capacity));
            pending.resize(capacity);
            Upstream {
                instances: origin.instances().iter().filter_map(Instance::at).collect(),
                pending,
                turn: 0.into(),
            }
        };
        Self(origins.into_iter().map(|origin| (Arc::clone(origin.name()), upstream(origin))).collect())
    }

    /// None only for an origin of other settings.
    pub fn get(&self, origin: &Origin) -> Option<&Upstream> {
        self.0.get(origin.name())
    }
}

impl Upstream {
    /// The next instance to try. It is none of the `unreachable`, and `broken` only if there is no other.
    pub(super) fn choose(&self, unreachable: &[usize], broken: Option<usize>) -> Option<Attempt<'_>> {
        let (count, now) = (self.instances.len(), Instant::now());
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % count.max(1);
        let candidates = (first..count).chain(0..first).filter(|index| !unreachable.contains(index));
        let index = candidates.min_by_key(|index| {
            let instance = &self.instances[*index];
            let is_paused = instance.outage().is_some_and(|outage| outage.retry_at > now);
            (Some(*index) == broken, is_paused, instance.series.waiting.get())
        })?;
        let instance = &*self.instances[index];
        // Others pass it over while this request finds out.
        instance.outage().iter_mut().for_each(|outage| outage.retry_at = now + outage.pause);
        instance.series.waiting.inc();
        Some(Attempt { instance, index })
    }
}

impl Instance {
    fn at(url: &Url) -> Option<Arc<Self>> {
        let endpoint = Endpoint::of(&url.to_string().parse().ok()?)?;
        let name = endpoint.url.clone();
        Some(INSTANCES.get(&name, || Self { endpoint, series: InstanceSeries::new(&name), outage: None.into() }))
    }

    /// Whether it had been down.
    pub fn record_answer(&self) -> bool {
        self.series.answers.inc();
        let mut outage = self.outage();
        self.series.up.set(1);
        outage.take().is_some()
    }

    /// Whether it had been up.
    pub fn record_failure(&self) -> bool {
        self.series.failures.inc();
        let mut outage = self.outage();
        self.series.up.set(0);
        let pause = outage.map_or(FIRST_PAUSE, |outage| LONGEST_PAUSE.min(outage.pause * 2));
        outage.replace(Outage { pause, retry_at: Instant::now() + pause }).is_none()
    }

    fn outage(&self) -> MutexGuard<'_, Option<Outage>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.instance.series.waiting.dec();
    }
}
