//! All that a released edge left in Redis, as kept in tests/data.
//!
//! Each key is given as its time to live and the commands that restore it, with each character standing for one byte.
//! To record a release, build its server, and run this module's ignored test with `EDGE_MODE=native` and
//! `EDGE_SERVER` set to that program.

use std::sync::Arc;

use edge_support::{Browser, Provider, Redis, Request, Rig, Server, Setup, eventually, free_port};
use serde_json::{Value, json};

use crate::relay::Relay;
use crate::sign_on;

const TEN_YEARS: u64 = 10 * 365 * 24 * 3600;

/// One recording of format 2.
pub struct Recording {
    pub name: &'static str,
    pub layout: &'static str,
    /// A login names its provider's address and a kept cookie its origin's, so those must stay the same.
    provider_port: u16,
    origin_port: u16,
    /// More than one step of the migration takes.
    pub visitors: usize,
}

pub const ON_ONE_REDIS: Recording =
    Recording { name: "format-2", layout: "plain", provider_port: 11_871, origin_port: 11_873, visitors: 55 };
pub const ON_A_CLUSTER: Recording =
    Recording { name: "format-2-cluster", layout: "indexed", provider_port: 11_872, origin_port: 11_874, visitors: 16 };

impl Recording {
    pub fn provider(&self) -> Provider {
        let mut provider = Provider::start();
        provider.issuer = at_port(self.provider_port, &provider.issuer);
        provider
    }

    pub fn setup(&self, provider: &Provider, redis: &Arc<Redis>, webhook: &str) -> Setup {
        let origin = at_port(self.origin_port, &Server::echoing().url());
        let settings = format!(
            "events.webhook = '{webhook}'\nsession.idle_timeout = {TEN_YEARS}\n\
            [[route]]\nprefix = '/app'\norigin = '{origin}'\nvault = '*'\nforward_cookie = true"
        );
        sign_on::setup(provider, &settings).form(self.layout, "jdk").on(redis).without_reaper()
    }

    /// With a webhook whose receiver is down, and no sweep.
    fn record(&self, redis: Redis) {
        let (provider, redis) = (self.provider(), Arc::new(redis));
        let rig = self.setup(&provider, &redis, &format!("http://127.0.0.1:{}", free_port())).start();
        let describe = |browser: &Browser| json!({"cookies": browser.cookies, "handle": browser.handle()});
        let visitors: Vec<_> =
            (0..self.visitors).map(|n| describe(&rig.browser_with(json!({"set": {"n": n}})))).collect();
        let alice = rig.browser_with(json!({"login": {"user": "alice", "roles": ["ROLE_USER"]}, "set": {"cart": [7]}}));
        let signed_on = sign_on::logged_in(&provider, &rig, "ann");
        let mut with_vault = rig.browser();
        with_vault.send(Request::get("/app").answer("Set-Cookie", "sid=kept"));

        // A logout that fails once it has been filed, and a login after it.
        let revoked = rig.logged_in("bob");
        let allow = |rule| redis.nodes.iter().for_each(|node| node.run::<()>("ACL SETUSER default", rule));
        allow("-zrevrangebylex");
        rig.edge.admin("DELETE", "users/bob/sessions", "").problem(503, "store-unavailable");
        allow("+zrevrangebylex");
        let filed = edge_support::now();
        eventually("the clock has moved", || edge_support::now() > filed);
        let spared = rig.logged_in("bob");

        let named = [
            ("alice", alice),
            ("signed_on", signed_on),
            ("with_vault", with_vault),
            ("revoked", revoked),
            ("spared", spared),
        ];
        let mut recorded: Value = named.iter().map(|(name, browser)| (*name, describe(browser))).collect();
        recorded["visitors"] = visitors.into();
        recorded["events"] = rig.events().len().into();
        recorded["keys"] = dump(&rig);
        std::fs::write(format!("tests/data/{}.json", self.name), format!("{recorded}\n")).unwrap();
    }
}

/// Makes the server at `url` answer on that port too, and gives its URL there.
fn at_port(port: u16, url: &str) -> String {
    Relay::at(port, url.rsplit(':').next().unwrap().parse().unwrap());
    format!("http://127.0.0.1:{port}")
}

fn dump(rig: &Rig) -> Value {
    let text = |bytes: &Vec<u8>| bytes.iter().map(|byte| char::from(*byte)).collect::<String>();
    let command = |name: &str, words: Vec<&Vec<u8>>| {
        [name.to_owned()].into_iter().chain(words.into_iter().map(text)).collect::<Value>()
    };
    let entry = |key: &String| {
        let words = |command, more: &[&str]| rig.redis.run::<Vec<Vec<u8>>>(command, (key, more));
        let commands = match rig.redis.run::<String>("TYPE", key).as_str() {
            "string" => vec![command("SET", vec![&rig.redis.run("GET", key)])],
            "hash" => vec![command("HSET", words("HGETALL", &[]).iter().collect())],
            "set" => vec![command("SADD", words("SMEMBERS", &[]).iter().collect())],
            "zset" => vec![command("ZADD", words("ZRANGE", &["0", "-1", "WITHSCORES"]).iter().rev().collect())],
            _ => {
                type Entry = (Vec<u8>, Vec<Vec<u8>>);
                let entries: Vec<Vec<Entry>> = rig.redis.run("XRANGE", (key, "-", "+"));
                entries
                    .iter()
                    .flatten()
                    .map(|(id, fields)| command("XADD", [id].into_iter().chain(fields).collect()))
                    .collect()
            }
        };
        let ttl = Some(rig.redis.run::<i64>("PTTL", key)).filter(|ttl| *ttl > 0);
        (key.clone(), json!({"ttl": ttl, "commands": commands}))
    };
    rig.redis.keys("*").iter().map(entry).collect()
}

/// Puts the recording with this name into Redis, and gives all that was recorded.
pub fn restore(name: &str, redis: &Redis) -> Value {
    let recorded: Value = std::fs::read_to_string(format!("tests/data/{name}.json")).unwrap().parse().unwrap();
    let bytes = |word: &Value| word.as_str().unwrap().chars().map(|letter| letter as u8).collect::<Vec<_>>();
    for (key, entry) in recorded["keys"].as_object().unwrap() {
        for command in entry["commands"].as_array().unwrap() {
            let (name, arguments) = command.as_array().unwrap().split_first().unwrap();
            redis.run::<()>(name.as_str().unwrap(), (key, arguments.iter().map(bytes).collect::<Vec<_>>()));
        }
        entry["ttl"].as_i64().into_iter().for_each(|life| redis.run("PEXPIRE", (key, life)));
    }
    recorded
}

#[test]
#[ignore = "writes tests/data, and needs a released server"]
fn record() {
    ON_ONE_REDIS.record(Redis::single(""));
    ON_A_CLUSTER.record(Redis::cluster());
}
