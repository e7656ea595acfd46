//! The keys in Redis are Spring's. tests/interop has real Spring read them.

use edge_support::{Rig, Setup, each_form, each_layout, eventually};
use serde_json::json;

use crate::{encoding, number};

const INDEX: &str = "index:org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME";

fn springs_keys(rig: &Rig) -> Vec<String> {
    rig.keys("*").into_iter().filter(|key| !key.starts_with("edge:") && !key.starts_with("{edge")).collect()
}

fn members(rig: &Rig, key: &str) -> Vec<String> {
    let members: Vec<Vec<u8>> = match key {
        "sessions:expirations" => rig.redis.run("ZRANGE", (rig.key(key), 0, -1)),
        _ => rig.redis.run("SMEMBERS", rig.key(key)),
    };
    members.iter().map(|member| encoding(rig).read_string(member).unwrap()).collect()
}

#[test]
fn a_login_leaves_exactly_springs_keys() {
    each_layout(Setup::new(""), |rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
        let old = browser.id();
        browser.log_in("kim");
        let id = browser.id();
        let expiry = number(rig, &id, "lastAccessedTime") + 1_800_000;
        let (hash, expires) = (format!("sessions:{id}"), format!("sessions:expires:{id}"));
        let reactive_index = "sessions:index:PRINCIPAL_NAME_INDEX_NAME:kim";
        let sets = match rig.layout {
            "indexed" => vec![
                (format!("expirations:{}", (expiry / 60_000 + 1) * 60_000), format!("expires:{id}")),
                (format!("{INDEX}:kim"), id.clone()),
            ],
            "indexed-sorted" => vec![("sessions:expirations".into(), id.clone()), (format!("{INDEX}:kim"), id.clone())],
            "reactive-indexed" => vec![
                ("sessions:expirations".into(), id.clone()),
                (reactive_index.into(), id.clone()),
                (format!("sessions:{id}:idx"), rig.key(reactive_index)),
            ],
            _ => vec![],
        };
        let mut expected = vec![hash.clone()];
        for (key, member) in sets {
            assert_eq!(members(rig, &key), [member], "{key}");
            expected.push(key);
        }
        // The expiry is at most two minutes old, however slow the machine.
        let lasts = |key: &str, seconds: i64| (seconds - 120..=seconds).contains(&rig.redis.run("TTL", rig.key(key)));
        if rig.is_indexed() {
            assert!(lasts(&expires, 1800) && lasts(&hash, 2100) && lasts(&format!("sessions:{old}"), 300));
            assert_eq!((rig.hash(&old).len(), number(rig, &old, "maxInactiveInterval")), (3, 0));
            expected.extend([expires, format!("sessions:{old}")]);
        } else {
            assert!(lasts(&hash, 1800));
        }
        assert!(rig.keys("expirations:*").iter().all(|bucket| lasts(bucket, 2160)));
        expected.sort();
        assert_eq!(springs_keys(rig), expected);

        browser.update(json!({"logout": true}));
        let mut lingering = if rig.is_indexed() { vec![hash, format!("sessions:{old}")] } else { vec![] };
        lingering.sort();
        assert_eq!(springs_keys(rig), lingering);
        assert!(lingering.iter().all(|key| lasts(key, 300)));
    });
}

#[test]
fn a_touch_moves_the_session_in_the_expiry_index() {
    each_layout(Setup::new("session.touch_interval = 0"), |rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 1}, "timeout": 600}));
        browser.update(json!({"timeout": 7200}));
        let (id, before) = (browser.id(), edge_support::now() + 1);
        eventually("a touch is stored", || {
            browser.context().is_some() && number(rig, &id, "lastAccessedTime") >= before
        });
        eventually("the index agrees with the hash", || {
            let expiry = number(rig, &id, "lastAccessedTime") + 7_200_000;
            match rig.layout {
                "indexed" => rig.keys("expirations:*") == [format!("expirations:{}", (expiry / 60_000 + 1) * 60_000)],
                "plain" | "reactive" => rig.redis.run::<i64>("TTL", rig.key(&format!("sessions:{id}"))) > 7000,
                _ => {
                    rig.redis.run::<i64>("ZSCORE", (rig.key("sessions:expirations"), encoding(rig).string(&id)))
                        == expiry
                }
            }
        });
    });
}

/// On a cluster a touch can reach the index after a logout that it raced with.
#[test]
fn a_touch_does_not_list_a_session_that_a_logout_has_delisted() {
    let rig = Setup::new("session.touch_interval = 0").form("indexed-sorted", "jdk").start();
    let browser = rig.browser_with(json!({"set": {"a": 1}}));
    rig.redis.run::<()>("DEL", rig.key("sessions:expirations"));
    let (id, before) = (browser.id(), edge_support::now() + 1);
    eventually("a touch is stored", || browser.context().is_some() && number(&rig, &id, "lastAccessedTime") >= before);
    assert_eq!(members(&rig, "sessions:expirations"), [""; 0]);
}

#[test]
fn all_that_we_add_to_the_hash_is_string_attributes() {
    each_form(|rig| {
        let browser = rig.browser_with(json!({"login": {"user": "strings"}, "remember": true}));
        for (field, bytes) in rig.hash(&browser.id()) {
            let is_fixed = ["creationTime", "lastAccessedTime", "maxInactiveInterval"].contains(&field.as_str());
            let is_ours = field.starts_with("sessionAttr:edge.") || field.ends_with("PRINCIPAL_NAME_INDEX_NAME");
            assert!(is_fixed || (is_ours && encoding(rig).read_string(&bytes).is_some()), "{field}");
        }
    });
}
