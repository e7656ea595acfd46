//! Routes by slot and follows `MOVED` and `ASK`, which a bare connection leaves to its caller.
//!
//! A master that fails costs only the calls for its own slots. Those learn the map again, from other nodes, until a
//! replica has taken over.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crc::{CRC_16_XMODEM, Crc};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::{Answer, Driver, Error, Redis, Value, node};
use crate::args;
use crate::config::RedisUrl;
use crate::runtime::within;
use crate::time::Millis;

/// The pause while a slot's keys are split between two nodes.
const PAUSE: Millis = 15;
/// How long a node has to tell the map before the next is asked as well.
const ASK_NEXT_AFTER: Millis = 50;

/// Which of a cluster's 16,384 slots holds the key.
pub fn slot(key: &str) -> u16 {
    const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    CRC.checksum(hash_tag(key).as_bytes()) % 16384
}

/// The part of a key that decides its slot.
pub fn hash_tag(key: &str) -> &str {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    tag.map(|(tag, _)| tag).filter(|tag| !tag.is_empty()).unwrap_or(key)
}

/// The cluster's map, as last learned. Nodes are `host:port`.
#[derive(Default)]
pub(super) struct Slots {
    /// From the first slot of each range, to its last slot and its master.
    owners: BTreeMap<u16, (u16, String)>,
    /// Replicas too: after a failover they may be all that can tell the new map.
    members: Vec<String>,
    /// The next call learns the map again.
    stale: bool,
    /// The URLs of the nodes whose last call got no answer.
    silent: BTreeSet<String>,
}

/// A call to a node. If it is dropped unanswered, the node counts as silent.
struct Unanswered<'a> {
    slots: &'a RefCell<Slots>,
    url: Option<&'a str>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.slots.borrow_mut().silent.extend(self.url.map(str::to_owned));
    }
}

impl Slots {
    /// Reads `CLUSTER NODES`. The reply of `CLUSTER SLOTS` is ambiguous once flattened.
    fn parse(reply: &[Value], node: impl Fn(&str, &str) -> String) -> Result<Self, Error> {
        let mut slots = Self::default();
        for line in reply.iter().flat_map(|text| text.text().lines()) {
            let columns: Vec<_> = line.split(' ').collect();
            let Some(member) =
                columns.get(1).and_then(|address| endpoint(address)).map(|(host, port)| node(host, port))
            else {
                continue;
            };
            for range in columns.iter().skip(8) {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                if let (Ok(first), Ok(last)) = (first.parse(), last.parse()) {
                    slots.owners.insert(first, (last, member.clone()));
                }
            }
            slots.members.push(member);
        }
        (!slots.owners.is_empty()).then_some(slots).ok_or(Error::TryAgain)
    }

    fn owner(&self, slot: u16) -> Option<String> {
        let (_, (last, master)) = self.owners.range(..=slot).next_back()?;
        (slot <= *last).then(|| master.clone())
    }
}

/// The host and port in `ip:port@bus[,hostname[,…]]`. A certificate is for the host name, where there is one.
fn endpoint(address: &str) -> Option<(&str, &str)> {
    let (socket, rest) = address.split_once('@')?;
    let (ip, port) = socket.rsplit_once(':')?;
    let name = rest.split(',').nth(1).filter(|name| !name.is_empty());
    Some((name.unwrap_or(ip), port))
}

impl<H: Driver> Redis<H> {
    /// Ends by the caller's time limit.
    pub(super) async fn call_slot(&self, key: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        loop {
            let owner = || self.slots.borrow().owner(slot(key)).map(|node| self.config.url.at(&node));
            if self.slots.borrow().stale || owner().is_none_or(|url| self.slots.borrow().silent.contains(&url)) {
                self.learn_slots().await?;
            }
            let asked = owner().ok_or(Error::TryAgain);
            let mut answer = match &asked {
                Ok(url) => self.send_to_node(url, command, arguments).await,
                Err(error) => Err(error.clone()),
            };
            if let (Err(Error::Redirect { node: to, for_good }), Ok(asked)) = (&answer, &asked) {
                let (host, port) = to.rsplit_once(':').unwrap_or_default();
                let url = self.config.url.at(&self.node_named(host, port, asked));
                answer = if *for_good {
                    self.slots.borrow_mut().stale = true;
                    self.send_to_node(&url, command, arguments).await
                } else {
                    // ASKING holds for the next command only, so the connection can't be shared.
                    let connection = H::open(&url).await?;
                    H::execute(&connection, "ASKING", &[]).await?;
                    H::execute(&connection, command, arguments).await
                };
            }
            match answer {
                Err(Error::TryAgain | Error::Redirect { .. }) => {
                    self.slots.borrow_mut().stale = true;
                    H::sleep(PAUSE).await;
                }
                answer => return answer,
            }
        }
    }

    async fn send_to_node(&self, url: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let mut call = Unanswered { slots: &self.slots, url: Some(url) };
        let answer = self.pool.send(url, command, arguments).await;
        if !matches!(answer, Err(Error::Broken(_) | Error::Timeout | Error::ReadOnly)) {
            call.url = None;
            self.slots.borrow_mut().silent.remove(url);
        }
        answer
    }

    pub(super) async fn cluster_masters(&self) -> Result<Vec<String>, Error> {
        self.learn_slots().await?;
        let masters: BTreeSet<_> = self.slots.borrow().owners.values().map(|(_, master)| master.clone()).collect();
        Ok(masters.into_iter().collect())
    }

    /// Where to reach a node that the server at the URL `asked` has named. By Redis's rule, one with
    /// no host, or with `?` for a host name that was never set, is on the host that was asked.
    fn node_named(&self, host: &str, port: &str, asked: &str) -> String {
        let stand_in = match host {
            _ if self.config.keep_host => Some(self.config.url.clone()),
            "" | "?" => RedisUrl::parse(asked),
            _ => None,
        };
        let on_its_host = stand_in.and_then(|url| Some(format!("{}:{port}", url.node.rsplit_once(':')?.0)));
        on_its_host.unwrap_or_else(|| node(host, port))
    }

    /// Takes the map from the first node that tells it. Silent nodes are asked last.
    async fn learn_slots(&self) -> Result<(), Error> {
        let url = &self.config.url;
        let mut urls: Vec<_> = [url.at(&url.node)].into_iter().chain(self.configured_nodes()).collect();
        urls.extend(self.slots.borrow().members.iter().map(|member| url.at(member)));
        urls.sort_by_key(|url| self.slots.borrow().silent.contains(url));

        let ask = async |url: &str| {
            let reply = self.pool.send(url, "CLUSTER", &args!["NODES"]).await?;
            Slots::parse(&reply, |host, port| self.node_named(host, port, url))
        };
        let mut unasked = urls.iter();
        let mut asked = FuturesUnordered::new();
        let mut failure = Error::Timeout;
        loop {
            asked.extend(unasked.next().map(|url| ask(url)));
            match within::<H, _>(ASK_NEXT_AFTER, asked.next()).await {
                Some(Some(Ok(learned))) => {
                    let mut slots = self.slots.borrow_mut();
                    *slots = Slots { silent: std::mem::take(&mut slots.silent), ..learned };
                    return Ok(());
                }
                Some(Some(Err(error))) => failure = error,
                Some(None) => return Err(failure),
                None => {}
            }
        }
    }
}
