//! tests/data/format-2.json and format-2-cluster.json are what commit 426d4c6 stored for [`Recording::record`].

use std::sync::Arc;

use edge_support::{Browser, Redis, Request, Rig, now};
use serde_json::{Value, json};

use super::recording::{ON_A_CLUSTER, ON_ONE_REDIS, Recording, restore};
use super::{count, kill_halfway, receiver};
use crate::{alive, await_jobs, sign_on};

fn browser(rig: &Rig, recorded: &Value) -> Browser {
    Browser { port: rig.edge.port, cookies: serde_json::from_value(recorded["cookies"].clone()).unwrap() }
}

/// The data in the ending event of a session whose hash has gone, which only its snapshot can give.
fn data_at_expiry(rig: &Rig, browser: &Browser, handle: &Value) -> Value {
    let handle = handle.as_str().unwrap();
    rig.redis.run::<()>("DEL", rig.key(&format!("sessions:{}", browser.id())));
    rig.redis.run::<()>("ZADD", (rig.ledger_key(handle, "due"), now() - 1000, handle));
    rig.await_ending(handle)["data"].take()
}

fn opens_whole(recording: &Recording, redis: Redis) {
    let (provider, redis) = (recording.provider(), Arc::new(redis));
    let recorded = restore(recording.name, &redis);
    let (receiver, received) = receiver();
    let mut rig = recording.setup(&provider, &redis, &receiver.url()).start();
    let live = recording.visitors + 5;
    assert_eq!((&json!(rig.events().len()), count(&rig, "sessions")), (&recorded["events"], live));
    assert!(rig.admin("GET", "stats")["revocations_pending"].as_u64() >= Some(1));

    // Before the migration: a write, a change of id, a logout and an expiry.
    let visitors = recorded["visitors"].as_array().unwrap();
    let mut changed = [0, 1, 2].map(|n| browser(&rig, &visitors[n]));
    changed[0].update(json!({"set": {"more": true}}));
    changed[1].update(json!({"rotate": true}));
    changed[2].update(json!({"logout": true}));
    let expired = visitors[3]["handle"].as_str().unwrap();
    redis.run::<()>("DEL", rig.key(&format!("sessions:{}", browser(&rig, &visitors[3]).id())));
    redis.run::<()>("ZADD", (rig.ledger_key(expired, "due"), now() - 1000, expired));
    let old_snapshots = |rig: &Rig| rig.keys("edge:snapshot:*").len();
    assert_eq!(old_snapshots(&rig), live - 3);

    kill_halfway(&mut rig);
    assert!((1..live - 4).contains(&old_snapshots(&rig)), "{}", old_snapshots(&rig));
    assert_eq!(rig.await_ending(expired)["data"], json!({"n": 3}));
    await_jobs(&rig);
    assert_eq!(old_snapshots(&rig), 0);

    let [alice, mut signed_on, with_vault, revoked, spared] =
        ["alice", "signed_on", "with_vault", "revoked", "spared"].map(|name| browser(&rig, &recorded[name]));
    assert_eq!(alive([&revoked, &spared]), [false, true]);
    let context = alice.context().unwrap();
    assert_eq!([&context["handle"], &context["roles"]], [&recorded["alice"]["handle"], &json!(["ROLE_USER"])]);
    assert_eq!(count(&rig, "users/alice/sessions"), 1);
    let seen = with_vault.clone().send(Request::get("/app")).ok().seen();
    assert!(seen.header("cookie").unwrap().contains("sid=kept"));

    // Its first recheck uses the refresh token that was stored, and the provider's logout still finds it.
    provider.state().refresh_tokens.push("refresh-s3cret-1".into());
    assert!(signed_on.get("/api").ok().seen().header("authorization").unwrap().starts_with("Bearer access-s3cret"));
    edge_support::eventually("it has been rechecked", || provider.calls("refresh_token=refresh-s3cret-1").len() == 1);
    sign_on::log_out(&provider, &rig, "ann").ok();
    assert_eq!(signed_on.context(), None);

    assert_eq!(data_at_expiry(&rig, &alice, &recorded["alice"]["handle"]), json!({"cart": [7]}));
    assert_eq!(data_at_expiry(&rig, &changed[0], &visitors[0]["handle"]), json!({"n": 0, "more": true}));
    assert_eq!(data_at_expiry(&rig, &changed[1], &visitors[1]["handle"]), json!({"n": 1}));
    for (n, visitor) in visitors.iter().enumerate().skip(4) {
        let browser = browser(&rig, visitor);
        assert_eq!((browser.member("handle"), browser.data()), (visitor["handle"].clone(), json!({"n": n})));
        assert_eq!(data_at_expiry(&rig, &browser, &visitor["handle"]), json!({"n": n}));
    }
    let events = rig.events().len();
    rig.with_sweeps("every event is delivered", || (received.lock().unwrap().len() == events).then_some(()));
}

#[test]
fn on_one_redis() {
    opens_whole(&ON_ONE_REDIS, Redis::single(""));
}

#[test]
fn on_a_cluster() {
    opens_whole(&ON_A_CLUSTER, Redis::cluster());
}
