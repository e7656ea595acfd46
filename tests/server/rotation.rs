//! Every secret is rotated under load on two replicas, by the procedure in docs/operations.md.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use edge_support::{
    Browser, Edge, Message, Provider, Redis, Request, Server, eventually, free_port, gateway_question, server_command,
};
use hmac::{Hmac, Mac};
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use serde_json::{Value, json};
use sha2::Sha256;
use tempfile::TempDir;

use crate::reload::SetOnDrop;

/// One value for each variable that holds a secret.
type Secrets = BTreeMap<&'static str, String>;

fn secrets(age: &str, redis: &Redis) -> Secrets {
    let key = Command::new("openssl").args(["ecparam", "-name", "prime256v1", "-genkey", "-noout"]).output().unwrap();
    let word = |name| format!("the-{age}-s3cret-of-{name}");
    Secrets::from([
        ("admin_token", word("admin")),
        ("operator_tokens", format!("rita read {}", word("rita"))),
        ("sweep_token", word("sweep")),
        ("gateway_token", word("gateway")),
        ("origin_secret", word("origin")),
        ("client_secrets", format!("corp={}", word("client"))),
        ("webhook_secret", format!("whsec_{}", BASE64_STANDARD.encode(word("webhook")))),
        ("encryption_key", BASE64_STANDARD.encode(age.repeat(32).split_at(32).0)),
        ("signing_key", String::from_utf8(key.stdout).unwrap()),
        ("redis_url", format!("redis://default:{}@127.0.0.1:{}", word("redis"), redis.node().port)),
    ])
}

/// The secret in a line such as `corp=…` or `rita read …`.
fn bare(line: &str) -> &str {
    line.trim_start_matches("corp=").trim_start_matches("rita read ")
}

/// What the other parties hold. Each request keeps a lock on it, so that a step waits for those under way.
struct Parties {
    /// Callers, the webhook's receiver and the provider each know one secret.
    held: Secrets,
    /// The origin takes any of these.
    origin_takes: Vec<String>,
    /// The public keys that the origin has fetched.
    jwks: Value,
}

struct Replica {
    edge: Edge,
    directory: TempDir,
}

impl Replica {
    fn start(variables: &BTreeMap<&str, String>, secrets: &Secrets) -> Self {
        let directory = tempfile::tempdir().unwrap();
        secrets.iter().for_each(|(name, value)| fs::write(directory.path().join(name), value).unwrap());
        let mut command = server_command("serve", variables);
        Self { edge: Edge::listening(command.arg("--secrets").arg(directory.path()), free_port()), directory }
    }

    /// Gives each variable these lines, and waits until all are in use. `redis_url` has only the first.
    fn set(&self, lines: &[&Secrets]) {
        for name in lines[0].keys() {
            let count = if *name == "redis_url" { 1 } else { lines.len() };
            let text: Vec<_> = lines[..count].iter().map(|secrets| secrets[name].as_str()).collect();
            fs::write(self.directory.path().join("next"), text.join("\n")).unwrap();
            fs::rename(self.directory.path().join("next"), self.directory.path().join(name)).unwrap();
        }
        // A reload that finds no change shows that the files are in use.
        let settled = || self.edge.log_lines().iter().filter(|line| line["changed"] == json!([])).count();
        let before = settled();
        eventually("the files are in use", || {
            self.edge.process.signal("HUP");
            settled() > before
        });
    }
}

fn has_signature(delivery: &Message, secret: &str) -> bool {
    let mut mac = Hmac::<Sha256>::new_from_slice(&BASE64_STANDARD.decode(&secret["whsec_".len()..]).unwrap()).unwrap();
    let [id, at, signatures] = ["id", "timestamp", "signature"].map(|name| delivery.header(&format!("webhook-{name}")));
    mac.update(format!("{}.{}.{}", id.unwrap(), at.unwrap(), delivery.body).as_bytes());
    let expected = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
    signatures.unwrap().split(' ').any(|signature| signature == expected)
}

/// The user in a request that the origin would accept.
fn user_at_origin(seen: &Message, parties: &Parties) -> Value {
    assert!(parties.origin_takes.iter().any(|secret| seen.header("edge-session-secret") == Some(secret)));
    let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
    let (signed, signature) = seen.header("edge-session").expect("a session").rsplit_once('.').unwrap();
    let verifies = |key: &Value| {
        let point = [vec![4], decode(key["x"].as_str().unwrap()), decode(key["y"].as_str().unwrap())].concat();
        let signature = Signature::from_slice(&decode(signature)).unwrap();
        VerifyingKey::from_sec1_bytes(&point).unwrap().verify(signed.as_bytes(), &signature).is_ok()
    };
    assert!(parties.jwks["keys"].as_array().unwrap().iter().any(verifies));
    serde_json::from_slice::<Value>(&decode(signed.split_once('.').unwrap().1)).unwrap()["user"].take()
}

/// Begins a login on one replica and finishes it on the other.
fn sign_on(provider: &Provider, ports: [u16; 2], user: &str) -> Browser {
    let mut browser = Browser::new(ports[0]);
    let sent = browser.send(Request::get("/.edge-session/oidc/corp/login").header("host", "localhost"));
    let callback = provider.visit(sent.header("location").unwrap(), json!({"sub": user}));
    browser.port = ports[1];
    assert_eq!(browser.send(Request::get(&callback).header("host", "localhost")).status, 303);
    browser
}

#[test]
fn every_secret_is_rotated_under_load_with_no_failure_and_no_logout() {
    let (redis, provider, origin) = (Redis::single(""), Provider::start(), Server::echoing());
    let [old, new] = ["old", "new"].map(|age| secrets(age, &redis));
    let mut redis_admin = redis.node().connect().unwrap();
    let mut set_password = |rule: &str| {
        let line = format!("ACL SETUSER default {rule}\r\n");
        redis_admin.send_packed_command(line.as_bytes()).and_then(|()| redis_admin.recv_response()).unwrap();
    };
    set_password(">the-old-s3cret-of-redis");
    provider.state().client_secret = Some(bare(&old["client_secrets"]).into());

    let receivers_secret = Arc::new(Mutex::new(old["webhook_secret"].clone()));
    let secret = Arc::clone(&receivers_secret);
    let receiver = Server::start(move |call| {
        let call = call.read_body()?;
        let status = if has_signature(&call.request, &secret.lock().unwrap()) { 200 } else { 401 };
        call.answer(status, b"", "")
    });
    let config = format!(
        "store.timeout = '20s'\nevents.webhook = '{}'\nevents.webhook_timeout = '60s'
        provider = [{{name = 'corp', issuer = '{}', client_id = 'edge', allow = 'anyone'}}]
        route = [{{prefix = '/', login_provider = 'corp', relay_token = true}}]",
        receiver.url(),
        provider.issuer
    );
    let variables = BTreeMap::from([("origin", origin.url()), ("config", config)]);
    let replicas = [(); 2].map(|()| Replica::start(&variables, &old));
    let ports = replicas.each_ref().map(|replica| replica.edge.port);
    let jwks = || Request::get("/.edge-session/jwks.json").send(ports[0]).ok().json();
    let parties =
        RwLock::new(Parties { held: old.clone(), origin_takes: vec![old["origin_secret"].clone()], jwks: jwks() });
    let call = |port, route: &str, token: &str| {
        let request = Request::get(&format!("/.edge-session/{route}"));
        request.header("authorization", format!("Bearer {}", bare(token))).send(port)
    };

    // These use a session all along. Tokens that last four seconds are refreshed, and so sealed anew, every few.
    provider.state().life = 4;
    let regulars = ["ann", "bob", "cyd"].map(|user| (user, sign_on(&provider, ports, user)));
    let (rounds, is_done) = ([(); 3].map(|()| AtomicUsize::new(0)), AtomicBool::new(false));
    let round = |number: usize, (user, browser): &(&str, Browser)| {
        let (parties, port) = (parties.read().unwrap(), ports[number % 2]);
        let mut browser = Browser { port, ..browser.clone() };
        let seen = browser.send(Request::post("/").update(json!({"increment": {"posts": 1}}))).ok().seen();
        assert!(user_at_origin(&seen, &parties) == *user && seen.header("authorization").is_some());
        browser.send(gateway_question("nginx", &parties.held["gateway_token"], "GET", "/")).ok();
        for (route, variable) in [("stats", "admin_token"), ("sessions?limit=1", "operator_tokens")] {
            call(port, route, &parties.held[variable]).ok();
        }
        if number.is_multiple_of(5) {
            call(port, "sweep", &parties.held["sweep_token"]).ok();
            let mut newcomer = sign_on(&provider, [port, ports[(number + 1) % 2]], "newcomer");
            assert_eq!(user_at_origin(&newcomer.get("/").ok().seen(), &parties), "newcomer");
        }
    };
    std::thread::scope(|threads| {
        let _stop = SetOnDrop(&is_done);
        let load = |(regular, count): (_, &AtomicUsize)| {
            while !is_done.load(SeqCst) {
                round(count.load(SeqCst), regular);
                count.fetch_add(1, SeqCst);
            }
        };
        let loads: Vec<_> = regulars.iter().zip(&rounds).map(|pair| threads.spawn(move || load(pair))).collect();
        let under_load = || {
            let goals = rounds.each_ref().map(|count| count.load(SeqCst) + 6);
            eventually("each user has made some rounds", || {
                assert!(!loads.iter().any(|load| load.is_finished()), "a request failed");
                rounds.iter().zip(goals).all(|(count, goal)| count.load(SeqCst) >= goal)
            });
        };
        let roll_out = |lines: &[&Secrets]| {
            for replica in &replicas {
                replica.set(lines);
                under_load();
            }
        };
        under_load();

        // 1. Add the new secret.
        set_password(">the-new-s3cret-of-redis");
        roll_out(&[&old, &new]);
        // 2. Give it to the other side.
        let origin_takes = [&old, &new].map(|secrets| secrets["origin_secret"].clone()).into();
        *parties.write().unwrap() = Parties { held: new.clone(), origin_takes, jwks: jwks() };
        receivers_secret.lock().unwrap().clone_from(&new["webhook_secret"]);
        provider.state().client_secret = Some(bare(&new["client_secrets"]).into());
        under_load();
        // 3. Move it to the first line.
        roll_out(&[&new, &old]);
        // 4. Remove the old one, once the regulars' tokens have been sealed anew.
        let token = |(_, browser): &(&str, Browser)| {
            browser.clone().get("/").ok().seen().header("authorization").unwrap().to_owned()
        };
        for regular in &regulars {
            for _ in 0..2 {
                let before = token(regular);
                eventually("the token is refreshed", || token(regular) != before);
            }
        }
        roll_out(&[&new]);
        *parties.write().unwrap() =
            Parties { held: new.clone(), origin_takes: vec![new["origin_secret"].clone()], jwks: jwks() };
        set_password("<the-old-s3cret-of-redis");
        under_load();
    });

    for (replica, port) in replicas.iter().zip(ports) {
        for (route, variable) in [("stats", "admin_token"), ("stats", "operator_tokens"), ("sweep", "sweep_token")] {
            assert_eq!(call(port, route, &old[variable]).status, 401);
        }
        assert_eq!(gateway_question("nginx", &old["gateway_token"], "GET", "/").send(port).status, 401);
        let is_trouble = |line: &Value| line["level"] == "error" || line["type"] == "webhook-failed";
        assert_eq!(replica.edge.log_lines().into_iter().find(is_trouble), None);
    }
    let stats = call(ports[0], "stats", &new["admin_token"]).ok().json();
    assert_eq!(json!([stats["events"]["deleted"], stats["events"]["expired"]]), json!([0, 0]));
    println!(
        "{} rounds, {} logins",
        rounds.iter().map(|count| count.load(SeqCst)).sum::<usize>(),
        stats["events"]["login"]
    );
}

#[test]
fn the_last_operators_token_can_be_taken_away() {
    let redis = Redis::single("");
    let variables = BTreeMap::from([("origin", Server::echoing().url()), ("redis_url", redis.url())]);
    let tokens = |text: &str| Secrets::from([("OPERATOR-TOKENS", text.to_owned())]);
    let replica = Replica::start(&variables, &tokens("ada admin a-leaked-s3cret-token"));
    let status = || {
        let request = Request::get("/.edge-session/stats").header("authorization", "Bearer a-leaked-s3cret-token");
        request.send(replica.edge.port).status
    };
    assert_eq!(status(), 200);
    replica.set(&[&tokens("")]);
    assert_eq!(status(), 404);
}
