//! A real cluster and a real Sentinel group, and what happens to them in operation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crc::{CRC_16_XMODEM, Crc};

use crate::redis::NONE;
use crate::{Node, Redis, eventually, until};

const REPLICATION: &str = "save ''\nrepl-diskless-sync-delay 0\n";
const SLOTS: usize = 16384;
const NODE_TIMEOUT_MS: u64 = 3000;
/// Redis lets a replica stand for election only once in this time, whether it won or lost.
pub(crate) const ELECTION_INTERVAL: Duration = Duration::from_millis(4 * NODE_TIMEOUT_MS);
const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);

impl Redis {
    /// Three masters, each with a replica.
    pub fn cluster() -> Self {
        let config = format!(
            "{REPLICATION}cluster-enabled yes\ncluster-node-timeout {NODE_TIMEOUT_MS}\ncluster-allow-replica-migration no"
        );
        let nodes: Vec<_> = (0..6).map(|_| Node::start(&config)).collect();
        for (index, node) in nodes.iter().enumerate() {
            node.run::<()>("CLUSTER SET-CONFIG-EPOCH", index + 1);
            if index < 3 {
                node.run::<()>("CLUSTER ADDSLOTS", Vec::from_iter(index * SLOTS / 3..(index + 1) * SLOTS / 3));
            }
        }
        for node in &nodes[1..] {
            node.run::<()>("CLUSTER MEET", ("127.0.0.1", nodes[0].port));
        }
        for (master, replica) in nodes.iter().zip(&nodes[3..]) {
            until("the replica knows its master", || replica.try_run::<()>("CLUSTER REPLICATE", master.id()).ok());
        }
        let seeds: Vec<_> = nodes[1..3].iter().map(|node| format!("redis://127.0.0.1:{}", node.port)).collect();
        let settings = format!("store.topology = 'cluster'\nstore.nodes = {seeds:?}\n");
        let cluster = Self { nodes, sentinels: Vec::new(), settings };
        cluster.await_health();
        cluster
    }

    /// A master, a replica and three sentinels.
    pub fn sentinel() -> Self {
        let master = Node::start(REPLICATION);
        let replica = Node::start(&format!("{REPLICATION}replicaof 127.0.0.1 {}", master.port));
        eventually("the replica is linked", || replica.is_linked());
        let watch = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000",
            master.port
        );
        let sentinels: Vec<_> = (0..3).map(|_| Node::with_flags(&watch, &["--sentinel"])).collect();
        let urls: Vec<_> = sentinels.iter().map(|node| format!("redis://127.0.0.1:{}", node.port)).collect();
        let settings = format!("store.topology = 'sentinel'\nstore.sentinel_master = 'main'\nstore.nodes = {urls:?}\n");
        let group = Self { nodes: vec![master, replica], sentinels, settings };
        group.await_health();
        group
    }

    fn await_health(&self) {
        eventually("each master has a replica", || {
            self.nodes.iter().filter(|node| node.is_linked()).count() == self.nodes.len() / 2
        });
        for sentinel in &self.sentinels {
            eventually("the sentinels know all", || {
                sentinel.run::<String>("INFO", "sentinel").contains("slaves=1,sentinels=3")
            });
        }
        for node in self.nodes.iter().filter(|_| self.sentinels.is_empty()) {
            eventually("the nodes agree", || {
                let (info, map): (String, String) = (node.run("CLUSTER INFO", NONE), node.run("CLUSTER NODES", NONE));
                info.contains("cluster_state:ok") && map.matches("slave ").count() == 3 && !map.contains("fail")
            });
        }
    }

    /// Moves a key's slot to another master, one key at a time. `midway` runs while the slot is
    /// split between the two.
    pub fn move_slot_of(&self, key: &str, midway: impl FnOnce()) {
        self.move_slot(self.node().run("CLUSTER KEYSLOT", key), |migrate| {
            migrate(&[key.to_owned()]);
            midway();
        });
    }

    /// Moves a slot to another master. `first` runs once the move has begun, and can migrate some keys.
    pub fn move_slot(&self, slot: u16, first: impl FnOnce(&dyn Fn(&[String]))) {
        static KEYS: LazyLock<BTreeMap<u16, String>> = LazyLock::new(|| {
            (0..300_000).map(|n: u32| (CRC.checksum(n.to_string().as_bytes()) % SLOTS as u16, n.to_string())).collect()
        });
        let masters: Vec<_> = self.masters().collect();
        let owner = masters.iter().position(|node| node.serves(&KEYS[&slot])).unwrap();
        let (from, to) = (masters[owner], masters[(owner + 1) % masters.len()]);
        to.run::<()>("CLUSTER SETSLOT", (slot, "IMPORTING", from.id()));
        from.run::<()>("CLUSTER SETSLOT", (slot, "MIGRATING", to.id()));
        let migrate =
            |keys: &[String]| from.run::<()>("MIGRATE 127.0.0.1", (to.port, "", 0, 10_000, "REPLACE", "KEYS", keys));
        first(&migrate);
        while let keys @ [_, ..] = &from.run::<Vec<String>>("CLUSTER GETKEYSINSLOT", (slot, 500))[..] {
            migrate(keys);
        }
        // The new owner takes the next epoch that it knows of. With too low a one it would lose the slot again, keys and all.
        let latest = masters.iter().map(|node| node.cluster_epoch()).max();
        eventually("the new owner knows the latest epoch", || Some(to.cluster_epoch()) >= latest);
        for node in [to, from].into_iter().chain(masters) {
            node.run::<()>("CLUSTER SETSLOT", (slot, "NODE", to.id()));
        }
    }

    /// A planned failover in a cluster. docs/faults.md says on which servers it loses nothing. Successive rounds go
    /// through the nodes in turn, so that each is elected once in six.
    pub fn swap_roles(&self, round: usize) {
        self.promote(&self.nodes[(self.nodes.len() / 2 + round) % self.nodes.len()]);
    }

    /// The master takes no writes from the request until the replica is elected, or for five seconds if it is not. Each
    /// further request would begin that pause anew, so there is none until the replica may stand again.
    pub fn promote(&self, replica: &Node) {
        eventually("the replica has taken over", || {
            self.await_one_map();
            let asked = Instant::now();
            if replica.try_run::<()>("CLUSTER FAILOVER", NONE).is_ok() {
                eventually("the election is over", || replica.is_master() || asked.elapsed() > ELECTION_INTERVAL);
            }
            replica.is_master()
        });
        self.await_health();
    }

    /// A replica that has not heard of the latest move of a slot gets no votes, or takes over only some of its master's
    /// slots, which leaves that one a master too.
    fn await_one_map(&self) {
        eventually("all nodes have the same map", || {
            self.nodes.iter().map(Node::cluster_map).collect::<BTreeSet<_>>().len() == 1
        });
    }

    /// Has a sentinel begin a planned failover, and returns once that sentinel names the new master.
    pub fn begin_sentinel_failover(&self) {
        // A sentinel that last saw the replica as a master would undo its promotion at once.
        for sentinel in &self.sentinels {
            eventually("the sentinel has seen the replica follow", || {
                sentinel
                    .known_replicas()
                    .iter()
                    .any(|replica| replica["role-reported"] == "slave" && replica["master-link-status"] == "ok")
            });
        }
        eventually("the replica has caught up", || self.masters().next().unwrap().replicas_in_step() == 1);
        let leader = self.sentinels.last().unwrap();
        let named = || leader.run::<Vec<String>>("SENTINEL get-master-addr-by-name", "main");
        let old = named();
        leader.lead_failover();
        eventually("it names the new master", || named() != old);
    }

    /// Waits until the old master follows the new one, and has lost whatever it took meanwhile.
    pub fn finish_sentinel_failover(&self) {
        eventually("there is one master", || self.masters().count() == 1);
        self.await_health();
    }

    pub fn master_of(&self, key: &str) -> &Node {
        self.masters().find(|node| node.serves(key)).unwrap()
    }

    pub fn replica_of(&self, master: &Node) -> &Node {
        self.nodes.iter().find(|node| node.info("master_port") == Some(master.port.to_string())).unwrap()
    }

    /// Kills the master that holds the key, and brings it back once its replica has taken over.
    /// The replica is let catch up first, so that anything lost is the edge's fault.
    pub fn crash_master_of(&self, key: &str) {
        let master = self.master_of(key);
        let replica = self.replica_of(master);
        master.exec("CLIENT PAUSE 60000 WRITE");
        let offset = |node: &Node| node.info("master_repl_offset").unwrap().parse::<u64>().unwrap();
        let written = offset(master);
        eventually("the replica has caught up", || offset(replica) >= written);
        master.kill();
        eventually("the replica has taken over", || replica.is_master());
        for sentinel in &self.sentinels {
            let address = format!(":{},", replica.port);
            eventually("the sentinels agree", || sentinel.run::<String>("INFO", "sentinel").contains(&address));
        }
        master.revive();
        self.await_health();
    }
}

impl Node {
    fn id(&self) -> String {
        self.run("CLUSTER MYID", NONE)
    }

    fn cluster_epoch(&self) -> u64 {
        let info: String = self.run("CLUSTER INFO", NONE);
        info.lines().find_map(|line| line.strip_prefix("cluster_current_epoch:")).unwrap().parse().unwrap()
    }

    /// Each master's id, epoch and slots, as this node knows them.
    fn cluster_map(&self) -> BTreeSet<String> {
        let map: String = self.run("CLUSTER NODES", NONE);
        let masters = map.lines().map(|line| Vec::from_iter(line.split(' '))).filter(|row| row[2].contains("master"));
        masters.map(|row| format!("{} {} {:?}", row[0], row[6], &row[8..])).collect()
    }

    /// The check that docs/deployment.md asks for before a planned failover. A link that is up proves less: after a full
    /// resynchronization, the master may hold back the writes since its snapshot for another second.
    fn replicas_in_step(&self) -> usize {
        let mut check = redis::pipe();
        check.cmd("PUBLISH").arg(("failover", "check")).ignore().cmd("WAIT").arg((1, 5000));
        check.query::<(usize,)>(&mut self.connect().unwrap()).unwrap().0
    }

    /// What this sentinel says of each replica.
    pub fn known_replicas(&self) -> Vec<BTreeMap<String, String>> {
        self.run("SENTINEL replicas", "main")
    }

    /// Has this sentinel begin a failover as soon as it can, however far behind the replicas are.
    pub fn lead_failover(&self) {
        until("the sentinel has begun", || self.try_run::<()>("SENTINEL FAILOVER", "main").ok());
    }

    fn is_linked(&self) -> bool {
        self.info("master_link_status").is_some_and(|status| status == "up")
    }
}
