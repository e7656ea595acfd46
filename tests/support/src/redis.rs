//! Real Redis servers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;

use redis::{FromRedisValue, RedisResult, ToRedisArgs};
use tempfile::TempDir;

use crate::wait::PATIENCE;
use crate::{Process, free_port, until};

/// One server, which keeps its port and its files across a restart.
pub struct Node {
    pub port: u16,
    directory: TempDir,
    flags: &'static [&'static str],
    process: Mutex<Option<Process>>,
}

fn server() -> Command {
    Command::new(std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()))
}

impl Node {
    /// `config` is lines of redis.conf.
    pub fn start(config: &str) -> Self {
        Self::with_flags(config, &[])
    }

    pub fn with_flags(config: &str, flags: &'static [&'static str]) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        let config = format!("port {port}\nbind 127.0.0.1\n{config}\n");
        std::fs::write(directory.path().join("redis.conf"), config).unwrap();
        let node = Self { port, directory, flags, process: Mutex::default() };
        node.revive();
        node
    }

    pub fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    /// Runs `redis-check-aof --fix`, which is the server under another name.
    pub fn repair_append_only_file(&self) {
        // Redis 6 has one file. Later ones have a manifest, whose last line names the file in use.
        let directory = self.directory.path();
        let file = match std::fs::read_to_string(directory.join("appendonlydir/appendonly.aof.manifest")) {
            Ok(list) => directory.join("appendonlydir").join(list.lines().last().unwrap().split(' ').nth(1).unwrap()),
            Err(_) => directory.join("appendonly.aof"),
        };
        let (consent, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"y\n").unwrap();
        let output = server().arg0("redis-check-aof").arg("--fix").arg(file).stdin(consent).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn revive(&self) {
        let mut command = server();
        let process = Process::spawn(command.arg("redis.conf").args(self.flags).current_dir(&self.directory));
        process.await_port(self.port);
        *self.process.lock().unwrap() = Some(process);
        until("Redis has loaded its data", || self.try_run::<String>("PING", NONE).ok());
    }

    pub fn signal(&self, name: &str) {
        self.process.lock().unwrap().as_ref().unwrap().signal(name);
    }

    pub fn connect(&self) -> RedisResult<redis::Connection> {
        let connection = redis::Client::open(("127.0.0.1", self.port))?.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    pub fn try_run<T: FromRedisValue>(&self, command: &str, arguments: impl ToRedisArgs) -> RedisResult<T> {
        let words: Vec<_> = command.split(' ').collect();
        redis::Cmd::new().arg(words).arg(arguments).query(&mut self.connect()?)
    }

    /// `command` may have several words.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, command: &str, arguments: impl ToRedisArgs) -> T {
        self.try_run(command, arguments).unwrap()
    }

    #[track_caller]
    pub fn exec(&self, command: &str) {
        self.run(command, NONE)
    }

    /// One field of `INFO`, or None while the server is down.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.try_run("INFO", "everything").ok()?;
        info.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// How often the server has run the command, which is named as in `INFO commandstats`.
    pub fn calls(&self, command: &str) -> usize {
        let stats = self.info(&format!("cmdstat_{command}")).unwrap_or("calls=0".into());
        stats.split([',', '=']).nth(1).unwrap().parse().unwrap()
    }

    /// Whether the key's slot is on this node.
    pub fn serves(&self, key: &str) -> bool {
        self.try_run::<()>("EXISTS", key).is_ok()
    }

    pub fn is_master(&self) -> bool {
        self.info("role").is_some_and(|role| role == "master")
    }

    /// The commands that Redis ran during `work`, those inside scripts included, less the greeting
    /// of a new connection.
    pub fn commands_during(&self, work: impl FnOnce()) -> Vec<String> {
        let monitor = self.monitor();
        work();
        self.commands_seen_by(monitor)
    }

    fn monitor(&self) -> redis::Connection {
        let mut monitor = self.connect().unwrap();
        redis::cmd("MONITOR").exec(&mut monitor).unwrap();
        monitor
    }

    fn commands_seen_by(&self, mut monitor: redis::Connection) -> Vec<String> {
        self.exec("ECHO done");
        let next = || String::from_owned_redis_value(monitor.recv_response().unwrap()).unwrap();
        let commands = std::iter::repeat_with(next).map(|line| line.split_once("] ").unwrap().1.replace('"', ""));
        commands.take_while(|command| command != "ECHO done").filter(|command| !command.starts_with("CLIENT")).collect()
    }
}

pub(crate) const NONE: &[&str] = &[];

/// One server, a cluster or a Sentinel group.
pub struct Redis {
    pub nodes: Vec<Node>,
    pub sentinels: Vec<Node>,
    /// What the edge must be told, as dotted keys.
    pub settings: String,
}

impl Redis {
    pub fn single(config: &str) -> Self {
        Self { nodes: vec![Node::start(&format!("save ''\n{config}"))], sentinels: Vec::new(), settings: String::new() }
    }

    pub fn node(&self) -> &Node {
        &self.nodes[0]
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.node().port)
    }

    pub fn masters(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| self.nodes.len() == 1 || node.is_master())
    }

    /// Runs a command on whichever master takes it, once no shard has two: the older would be stale.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, command: &str, arguments: impl ToRedisArgs) -> T {
        if let [only] = &self.nodes[..] {
            return only.run(command, arguments);
        }
        until(command, || {
            let masters = Some(Vec::from_iter(self.masters())).filter(|all| all.len() <= self.nodes.len() / 2)?;
            masters.iter().find_map(|node| node.try_run(command, &arguments).ok())
        })
    }

    /// As [`Node::commands_during`], on every master.
    pub fn commands_during(&self, work: impl FnOnce()) -> Vec<String> {
        let monitors: Vec<_> = self.masters().map(|node| (node, node.monitor())).collect();
        work();
        monitors.into_iter().flat_map(|(node, monitor)| node.commands_seen_by(monitor)).collect()
    }

    /// What each master holds, asked in turn. A key on the move may show twice, or not at all.
    pub fn keys_by_master(&self, pattern: &str) -> BTreeMap<u16, BTreeSet<String>> {
        self.masters().map(|node| (node.port, node.run("KEYS", pattern))).collect()
    }

    /// In order. A cluster is asked until it has one master a shard, and they tell the same twice.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let held = until("the masters' keys hold still", || {
            let held = self.keys_by_master(pattern);
            let is_whole = || held.len() == self.nodes.len() / 2 && held == self.keys_by_master(pattern);
            (self.nodes.len() == 1 || is_whole()).then_some(held)
        });
        let mut keys: Vec<_> = held.into_values().flatten().collect();
        keys.sort();
        keys
    }
}
