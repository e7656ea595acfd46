//! The doctor names each reason why nobody might be logged in.

use std::sync::Arc;

use edge_session::codec::Encoding;
use edge_support::{Redis, Rig, Setup, each_layout, eventually, free_port};
use serde_json::{Value, json};

/// The findings that are not fine, by check.
fn complaints(rig: &Rig) -> Value {
    let findings = rig.admin("GET", "doctor")["findings"].take();
    let bad = findings.as_array().unwrap().iter().filter(|finding| finding["status"] != "ok");
    bad.map(|finding| (finding["check"].as_str().unwrap(), finding.clone())).collect()
}

/// A session as Spring's plain repository writes it.
fn springs_session(rig: &Rig, namespace: &str, interval: i32) {
    let (key, now) = (format!("{namespace}:sessions:from-spring"), Encoding::Jdk.long(edge_support::now()));
    let fields = [
        ("creationTime", now.clone()),
        ("lastAccessedTime", now),
        ("maxInactiveInterval", Encoding::Jdk.int(interval)),
    ];
    fields.into_iter().for_each(|(field, bytes)| rig.redis.run::<()>("HSET", (&key, field, bytes)));
}

#[test]
fn the_edges_own_sessions_prove_nothing() {
    each_layout(Setup::new("").namespace("shop:sessions").without_reaper(), |rig| {
        rig.logged_in("pat");
        rig.admin("POST", "sweep");
        assert_eq!(complaints(rig), json!({}));
        springs_session(rig, "spring:session", -1);
        let finding = complaints(rig)["sessions"].take();
        assert!(
            finding["status"] == "error"
                && finding["toml"].as_str().unwrap().starts_with("store.namespace = \"spring:session\"\n"),
            "{finding}"
        );
        assert!(!finding.to_string().contains("from-spring"));
    });
}

#[test]
fn a_session_that_is_met_on_two_masters_is_sampled_once() {
    let rig = crate::topology::rig(Redis::cluster(), "");
    springs_session(&rig, "spring:session", -1);
    let key = "spring:session:sessions:from-spring";
    let owner = rig.redis.master_of(key);
    rig.redis.move_slot(rig.redis.node().run("CLUSTER KEYSLOT", key), |_| {
        let importer = rig.redis.masters().find(|node| node.run::<String>("CLUSTER", "NODES").contains("-<-")).unwrap();
        owner.run::<()>("MIGRATE 127.0.0.1", (importer.port, key, 0, 10_000, "COPY"));
        let report = rig.admin("GET", "doctor").to_string();
        assert!(report.contains("1 sampled session that Spring wrote has"), "{report}");
    });
}

#[test]
fn it_says_which_lines_to_change_and_asks_what_redis_cannot_tell() {
    let cases = [
        ("", "Add a [store] table", "[store]\nlayout = \"plain\"\n"),
        (
            "[cookie]\n[store]\ntimeout = 20",
            "add layout = \"plain\" to the store settings that start on line 2",
            "layout = \"plain\"\n",
        ),
        (
            "store.timeout = 20\n\nstore.layout = 'indexed'",
            "change store.layout on line 3 to \"plain\"",
            "store.layout = \"plain\"\n",
        ),
        ("store = { timeout = 20 }", "add layout = \"plain\" to the store settings", "layout = \"plain\""),
    ];
    for (config, steps, toml) in cases {
        let rig = Setup::new("").variable("config", config).without_reaper().start();
        springs_session(&rig, "spring:session", 1800);
        let finding = complaints(&rig)["sessions"].take();
        let message = finding["message"].as_str().unwrap();
        assert!(message.contains(steps) && message.contains("WebFlux? Then the layout is \"reactive\""), "{message}");
        assert_eq!(finding["toml"], toml);
    }
}

#[test]
fn it_finds_what_is_wrong_round_the_sessions() {
    let redis = Arc::new(Redis::single("maxmemory 100mb\nmaxmemory-policy allkeys-lru"));
    let settings = format!(
        "events.sweep_interval = '100ms'\n[[route]]\nprefix = '/a'\norigin = 'http://127.0.0.1:{}'",
        free_port()
    );
    let rig = Setup::new(&settings).on(&redis).without_reaper().start();
    rig.browser_with(json!({"set": {"a": 1}, "timeout": 1}));
    let says =
        |check: &str, words: &str| complaints(&rig)[check]["message"].as_str().is_some_and(|text| text.contains(words));
    assert!(says("eviction", "allkeys-lru") && says("notifications", "Egx") && says("origin", "refused"));
    eventually("the sweep is overdue", || says("sweep", "overdue"));

    redis.node().run::<()>("REPLICAOF 127.0.0.1", free_port());
    assert!(says("redis", "read-only replica"));
    redis.node().kill();
    assert!(says("redis", "connection") && says("origin", "refused"));
}

#[test]
fn it_finds_a_clock_that_is_off() {
    let redis = Arc::new(Redis::single(""));
    let relay = crate::relay::Relay::to(redis.node().port);
    let rig = Setup::new("").on(&redis).variable("redis_url", &relay.url()).without_reaper().start();
    assert_eq!(complaints(&rig).get("clock"), None);
    relay.answer_next("TIME", Some("*2\r\n$10\r\n1000000000\r\n$1\r\n0\r\n"));
    assert!(complaints(&rig)["clock"]["message"].as_str().unwrap().contains("ms from the edge's"));
}

#[test]
fn one_session_of_springs_is_found_among_any_number_of_other_keys() {
    let rig = Setup::new("").form("plain", "json").on(&Arc::new(Redis::single(""))).without_reaper().start();
    let own = rig.key(&format!("sessions:{}", rig.logged_in("pat").id()));
    let fill = "for i = 1, 1000 do redis.call('COPY', KEYS[1], KEYS[1] .. i) end \
        for i = 1, 400000 do redis.call('SET', 'other' .. i, '') end";
    springs_session(&rig, "spring:session", 1800);
    rig.redis.node().run::<()>("EVAL", (fill, 1, own));
    let complaints = complaints(&rig);
    let found = complaints["sessions"]["message"].as_str().unwrap_or_default();
    // A busy machine may not get through all keys, and then the doctor must say so.
    let is_found = found.starts_with("1 sampled session that Spring wrote has") && found.contains("encoding");
    assert!(is_found || complaints["search"]["message"].as_str().unwrap().contains("stopped"), "{complaints}");
}

#[test]
fn what_it_cannot_tell_is_not_fine() {
    let rig = Setup::new("").on(&Arc::new(Redis::single(""))).without_reaper().start();
    rig.logged_in("pat");
    for field in ["creationTime", "lastAccessedTime", "maxInactiveInterval"] {
        rig.put("in-kryo", field, b"\x09\x80\xff");
    }
    assert!(complaints(&rig)["search"]["message"].as_str().unwrap().starts_with("1 session is in no encoding"));
    (0..12).for_each(|number| springs_session(&rig, &format!("app{number}"), 1800));
    assert!(rig.admin("GET", "doctor").to_string().contains("more than ten namespaces"));
    rig.redis.node().exec("ACL SETUSER default -info");
    assert!(complaints(&rig)["redis"]["message"].as_str().unwrap().contains("does not tell"));
}

#[test]
fn a_logout_of_everyone_names_the_namespaces_that_it_did_not_touch() {
    let rig = Setup::new("").namespace("wrong").on(&Arc::new(Redis::single(""))).without_reaper().start();
    let _own = [rig.logged_in("pat"), rig.browser_with(json!({"set": {"a": 1}}))];
    springs_session(&rig, "spring:session", 1800);
    let reply = json!({"revoked": 1, "finished": true, "other_namespaces": ["spring:session"]});
    assert_eq!(rig.admin("POST", "revoke-all"), reply);
}
