//! The one way in which the server bounds what clients share: its connections, and each origin's waiting requests.
//!
//! Nothing queues for a place. When all are taken, a newcomer gets that of the first of these, or else is refused:
//!
//! 1. The holder that has been stalled longest, by its [`Pace`].
//! 2. The oldest holder from a client's address that has far more than its share.
//! 3. The oldest safe request for a path that has far more than its share.
//!
//! So a slow client may keep what nobody else needs, and no limit by address has to suit a load balancer's too.

mod pace;

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;

pub use self::pace::{Flow, Pace};
use crate::metrics;

/// A number of places, shared by all threads.
pub struct Places {
    /// The name of the limit, for metrics.
    limit: &'static str,
    state: Mutex<State>,
}

struct State {
    capacity: usize,
    /// The oldest first.
    holders: BTreeMap<u64, (Claim, CancellationToken)>,
    next_key: u64,
}

/// Who asks for a place.
#[derive(Clone)]
pub struct Claim {
    pub pace: Arc<Pace>,
    /// From [`network`]. None for a trusted proxy, which stands for many.
    pub client: Option<IpAddr>,
    /// A hash of the request's path. None for a connection.
    pub path: Option<u64>,
    /// Nothing is lost if the request is cut short at its origin.
    pub is_safe: bool,
}

/// It is free again when this is dropped.
pub struct Place {
    places: Arc<Places>,
    key: u64,
    evicted: CancellationToken,
}

/// The addresses that count as one client's: an IPv4 address, or an IPv6 /64.
pub fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Places {
    /// `limit` names them in metrics.
    pub fn new(limit: &'static str, capacity: usize) -> Self {
        Self { limit, state: Mutex::new(State { capacity, holders: BTreeMap::new(), next_key: 0 }) }
    }

    /// Holders beyond a lower capacity keep their places.
    pub fn resize(&self, capacity: usize) {
        self.state().capacity = capacity;
    }

    /// None if all are taken, and no holder has to give way.
    pub fn take(self: &Arc<Self>, claim: Claim) -> Option<Place> {
        let evicted = CancellationToken::new();
        let mut state = self.state();
        if state.holders.len() >= state.capacity {
            let key = state.holder_to_evict(&claim)?;
            state.holders.remove(&key)?.1.cancel();
            metrics::count_eviction(self.limit);
        }
        let key = state.next_key;
        state.next_key += 1;
        state.holders.insert(key, (claim, evicted.clone()));
        Some(Place { places: Arc::clone(self), key, evicted })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn holder_to_evict(&self, newcomer: &Claim) -> Option<u64> {
        let claims = || self.holders.iter().map(|(key, (claim, _))| (*key, claim));
        let (stalled_from, key) = claims().map(|(key, claim)| (claim.pace.stalled_from(), key)).min()?;
        if stalled_from <= pace::now() {
            return Some(key);
        }
        if let Some(client) = self.over_its_share(newcomer, |claim| claim.client) {
            return claims().find(|(_, claim)| claim.client == Some(client)).map(|(key, _)| key);
        }
        let path = self.over_its_share(newcomer, |claim| claim.path)?;
        claims().find(|(_, claim)| claim.path == Some(path) && claim.is_safe).map(|(key, _)| key)
    }

    /// The largest group, if it has over a quarter of the places, and over twice as many as the newcomer's.
    fn over_its_share<G: Copy + Eq + Hash>(&self, newcomer: &Claim, group: impl Fn(&Claim) -> Option<G>) -> Option<G> {
        let own_group = group(newcomer);
        let groups = || self.holders.values().filter_map(|(claim, _)| group(claim));
        let own = groups().filter(|group| Some(*group) == own_group).count();
        let enough = (2 * own + 1).max(self.capacity / 4);
        // The usual refusal, of the very client that has filled the places, needs no table.
        if self.holders.len() - own <= enough {
            return None;
        }
        let mut counts = HashMap::<G, usize>::new();
        groups().for_each(|group| *counts.entry(group).or_default() += 1);
        counts.into_iter().filter(|(_, count)| *count > enough).max_by_key(|(_, count)| *count).map(|(group, _)| group)
    }
}

impl Place {
    /// Waits until a newcomer has been given this place. Its holder must then let go of all that it stood for.
    pub async fn evicted(&self) {
        self.evicted.cancelled().await;
    }

    /// Those that this is one of.
    pub fn places(&self) -> &Arc<Places> {
        &self.places
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.state().holders.remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word is a client's letter, a path's letter in lower case if the request is safe, and `!` if it has stalled.
    fn claim(word: &str) -> Claim {
        let (pace, word) = (Arc::new(Pace::new()), word.as_bytes());
        pace.work();
        if word.ends_with(b"!") {
            pace.block(Flow::Upload);
        }
        let client = (word[0] != b'-').then(|| IpAddr::from([10, 0, 0, word[0]]));
        Claim { pace, client, path: Some(word[1].to_ascii_lowercase().into()), is_safe: word[1].is_ascii_lowercase() }
    }

    #[test]
    fn a_newcomer_takes_the_place_of_a_stalled_or_greedy_holder_and_of_no_other() {
        let cases = [
            ("ax ax ax ax", "ax", None),
            ("ax ax! ax! ax", "ax", Some(1)),
            ("ax ax ax bx!", "cy", Some(3)),
            ("bx aX aX aX", "cx", Some(1)),
            ("ax ax bx bx", "ax", None),
            ("ax bx cx dx", "ex", None),
            ("-x -x -x -x", "ax", None),
            ("ay aX ax ax", "az", Some(2)),
            ("aX aX aX aX", "az", None),
            ("ax ax ay ay", "ay", None),
        ];
        for (holders, newcomer, expected) in cases {
            let places = Arc::new(Places::new("test", 4));
            let held: Vec<_> = holders.split(' ').filter_map(|word| places.take(claim(word))).collect();
            let taken = places.take(claim(newcomer));
            let evicted = held.iter().position(|place| place.evicted.is_cancelled());
            assert_eq!((evicted, taken.is_some()), (expected, expected.is_some()), "{holders} and {newcomer}");
            drop((held, taken));
            assert!(places.state().holders.is_empty());
        }
    }

    #[test]
    fn one_ipv6_network_is_one_client() {
        let [a, b, c, mapped, plain] =
            ["2001:db8::1", "2001:db8::2:1", "2001:db8:0:1::1", "::ffff:10.0.0.1", "10.0.0.1"]
                .map(|text| network(text.parse().unwrap()));
        assert!(a == b && a != c && mapped == plain);
    }
}
